"""Searching any kind of file for the parts of the assignments that students must not see."""

import gzip
import html
import io
import re
import unicodedata
import zipfile
from functools import cache

from pypdf import PdfReader

from book._ext import BOOK, ROOT
from book._ext.course.masters import grade_id, read_masters, student_copy

MASTERS = read_masters()
COPIES = {name: student_copy(master) for name, master in MASTERS.items()}
NOT_TEXT = {".png", ".webp", ".jpg", ".ico", ".woff", ".woff2", ".ttf", ".eot", ".otf", ".wasm"}
NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


def squeeze(text):
    """Keep letters and digits only, so that quoting and line breaks cannot hide a match."""
    return unicodedata.normalize("NFKC", text).encode().translate(None, NOT_ALPHANUMERIC)


def text_of(notebook):
    return "\n".join(cell.source for cell in notebook.cells)


@cache
def public_text():
    """All that is published on purpose. A line that a chapter also holds is no secret."""
    files = [p for top in (BOOK, ROOT / "vatools") for p in top.rglob("*")]
    private = {"assignments", "handouts", ".ipynb_checkpoints"}
    files = [p for p in files if not private & set(p.relative_to(ROOT).parts)]
    kinds = {".py", ".md", ".ipynb", ".toml", ".csv"}
    texts = [p.read_text("utf-8") for p in files if p.suffix in kinds]
    return "\n".join([*texts, *map(text_of, COPIES.values())])


@cache
def secrets():
    """Map each telling line or sentence that release removes to the cell it came from."""
    public, found = squeeze(public_text()), {}
    for master in MASTERS.values():
        for cell in master.cells:
            for piece in map(squeeze, re.split(r"\n|(?<=\.) ", cell.source)):
                if len(piece) >= 25 and piece not in public:
                    found[piece] = grade_id(cell)
    return found


def readable(name, content):
    """Yield the text of a file, or of each file in an archive."""
    suffix = name[name.rfind(".") :]
    if zipfile.is_zipfile(io.BytesIO(content)):
        archive = zipfile.ZipFile(io.BytesIO(content))
        for member in archive.namelist():
            yield from readable(member, archive.read(member))
    elif suffix == ".gz":
        yield from readable(name.removesuffix(".gz"), gzip.decompress(content))
    elif suffix == ".pdf":
        yield "\n".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    elif suffix not in NOT_TEXT:
        yield (text := content.decode(errors="ignore"))
        if suffix == ".html":
            yield html.unescape(re.sub(r"<[^>]*>", "", text))


def leaks(text):
    haystack = squeeze(text)
    return {cell for secret, cell in secrets().items() if secret in haystack}
