"""The Sphinx extension, which makes `jupyter-book build .` build the whole site."""

import re
from hashlib import sha256
from inspect import isclass, ismodule
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util.logging import getLogger

from book._ext import BOOK, HANDOUTS, citations, execute, launch, lite, pages, site
from vatools.display import Report

API_ENTRY = re.compile(r"^- `(vatools[\w.]*)`$", re.MULTILINE)


def source_of(app: Sphinx, docname: str) -> Path:
    """Find a page's file. A handout comes from the fresh release, not a reader's copy."""
    path = Path(app.env.doc2path(docname))
    return site.RELEASED / path.name if path.parent == HANDOUTS else path


def notebooks_of(app: Sphinx) -> dict[str, Path]:
    """Map each notebook's place under ``book/`` to its file."""
    paths = {name: source_of(app, name) for name in sorted(app.env.found_docs)}
    return {
        f"{name.removeprefix('book/')}.ipynb": path
        for name, path in paths.items()
        if path.suffix == ".ipynb"
    }


def configure(app: Sphinx, config: Config) -> None:
    """Release the handouts, and find the repository."""
    if not config.book_preview:
        site.release_handouts()
    config.book_repository = launch.repository(
        config.html_theme_options["repository_url"]
    )


def everything(app: Sphinx, env: BuildEnvironment, *changes: set[str]) -> set[str]:
    """Read every page each time, since a change in vatools can change any of them."""
    return env.found_docs


def run_notebooks(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    """Execute the notebooks together, before Sphinx reads them one by one."""
    paths = [path for path in notebooks_of(app).values() if path.is_relative_to(BOOK)]
    execute.execute_all(paths, app.config.book_reuse)


def cited(markdown: str, docname: str) -> str:
    """Link citations to their entries, and warn of any that has none."""
    markdown, missing = citations.link(markdown, citations.entries())
    for text in missing:
        getLogger(__name__).warning(f"No reference matches {text!r}", location=docname)
    return markdown


def documented(found: re.Match[str]) -> str:
    """Replace a name listed on the API page by its docstring."""
    target = resolve_name(found[1])
    directive = (
        "class" if isclass(target) else "module" if ismodule(target) else "function"
    )
    options = "" if directive == "function" else "   :members:\n"
    if isclass(target) and issubclass(target, Report):
        options += "   :inherited-members:\n"
    return f"```{{eval-rst}}\n.. auto{directive}:: {found[1]}\n{options}```"


def untyped(
    app: Sphinx, what: str, name: str, obj: object, options: object, lines: list[str]
) -> None:
    """Stop napoleon reading the words before a property's first colon as its type."""
    if what in ("property", "attribute", "data") and lines:
        lines[0] = f": {lines[0]}"


def prepare(app: Sphinx, docname: str, source: list[str]) -> None:
    """Give Sphinx a page with its outputs and its dress in place."""
    path = source_of(app, docname)
    if path.suffix == ".md":
        text = (
            citations.with_anchors(source[0])
            if path == citations.REFERENCES
            else source[0]
        )
        source[0] = cited(
            API_ENTRY.sub(documented, text) if path.stem == "api" else text, docname
        )
        return

    def save(picture: bytes, suffix: str) -> str:
        name = f"_images/{sha256(picture).hexdigest()[:12]}.{suffix}"
        Path(app.outdir, "_images").mkdir(parents=True, exist_ok=True)
        Path(app.outdir, name).write_bytes(picture)
        return "../" * docname.count("/") + name

    notebook = execute.read(path)
    if path.is_relative_to(BOOK):
        notebook = execute.executed(notebook, path.stem, reuse=True)
    pages.dress(notebook, path.stem, save)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = cited(cell.source, docname)
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/markdown" in data:
                data["text/markdown"] = cited(data["text/markdown"], docname)
    source[0] = nbformat.writes(notebook)


def mark_callouts(app: Sphinx, doctree: nodes.document) -> None:
    """Style a block quote that starts with a bold word as a call-out of that kind."""
    for quote in doctree.findall(nodes.block_quote):
        bold = quote.next_node(nodes.strong)
        if bold is not None and quote.astext().startswith(bold.astext()):
            quote["classes"] += ["callout", nodes.make_id(f"callout-{bold.astext()}")]


def keep_maths_as_written(app: Sphinx, doctree: nodes.document) -> None:
    """Stop Sphinx wrapping equations of several lines in ``split``, which forbids tags."""
    for equation in doctree.findall(nodes.math_block):
        equation[:] = [nodes.Text(rf"\[{equation.astext()}\]")]
        equation["nowrap"] = True


def keep_punctuation_with_maths(app: Sphinx, doctree: nodes.document) -> None:
    """Stop a line from starting with the full stop or comma that follows a formula."""
    for maths in list(doctree.findall(nodes.math)):
        line, place = maths.parent, maths.parent.index(maths) + 1
        after = line[place] if place < len(line) else None
        if isinstance(after, nodes.Text) and (marks := re.match(r"[.,;:?)]+", after)):
            together = nodes.inline(
                "", "", maths, nodes.Text(marks[0]), classes=["unbroken"]
            )
            line[place - 1 : place + 1] = [together, nodes.Text(after[marks.end() :])]


def finish_page(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Add the launch buttons under a title, and drop scripts that nothing uses."""
    unused = ("thebe", "togglebutton", "design")
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            asset
            for asset in context[kind]
            if not any(
                word in f"{asset.filename}{asset.attributes}".lower() for word in unused
            )
        ]
    if pages.chapter_number(Path(docname).name) or docname.startswith("book/handouts/"):
        path = f"{docname.removeprefix('book/')}.ipynb"
        bar = launch.buttons(
            path, "../" * docname.count("/"), app.config.book_repository
        )
        context["body"] = context["body"].replace("</h1>", f"</h1>{bar}", 1)


def publish(app: Sphinx, error: Exception | None) -> None:
    """Add the downloads and JupyterLite to a finished site."""
    if error is None and app.builder.name == "html" and not app.config.book_preview:
        lite.publish(notebooks_of(app), Path(app.outdir), app.config.book_repository)


def setup(app: Sphinx) -> None:
    """Register the extension."""
    app.add_config_value("book_reuse", False, "")
    app.add_config_value("book_preview", False, "")
    app.add_config_value("book_repository", None, "html", types=(str, type(None)))
    app.connect("config-inited", configure, priority=100)
    app.connect("env-get-outdated", everything)
    app.connect("env-before-read-docs", run_notebooks)
    app.connect("autodoc-process-docstring", untyped, priority=100)
    app.connect("source-read", prepare)
    app.connect("doctree-read", mark_callouts)
    app.connect("doctree-read", keep_maths_as_written)
    app.connect("doctree-read", keep_punctuation_with_maths)
    app.connect("html-page-context", finish_page, priority=900)
    app.connect("build-finished", publish)
