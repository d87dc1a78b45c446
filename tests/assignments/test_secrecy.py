"""No solution, hidden test or rubric reaches a student."""

import io
import json
import re
import zipfile

import nbformat
import pytest
import snowballstemmer
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from book._ext.course.masters import grade_id
from tests.leaks import COPIES, MASTERS, leaks, public_text, readable, text_of


def hidden_cells():
    pairs = [pair for name in MASTERS for pair in zip(MASTERS[name].cells, COPIES[name].cells)]
    return {grade_id(a) for a, b in pairs if a.source != b.source} - {"student-id"}


def test_the_search_would_find_any_solution_or_test_in_any_format():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, master in MASTERS.items():
            archive.writestr(f"{name}.ipynb", nbformat.writes(master))
    everything = "\n".join(map(text_of, MASTERS.values()))
    page = highlight(everything, PythonLexer(), HtmlFormatter()).encode()
    assert len(hidden_cells()) > 80
    for name, content in [("a.whl", packed.getvalue()), ("a.html", page)]:
        assert leaks("\n".join(readable(name, content))) == hidden_cells()


@pytest.mark.parametrize("name", MASTERS)
def test_a_student_copy_is_blank_and_needs_only_vatools(name):
    copy = COPIES[name]
    nbformat.validate(copy)
    assert not re.search(r"(BEGIN|END) (SOLUTION|HIDDEN)|Rubric|Model answer", text_of(copy))
    assert not any(cell.get("outputs") for cell in copy.cells)
    assert "s001" not in text_of(copy)
    imported = set(re.findall(r"(?m)^\s*(?:import|from) (\w+)", text_of(copy)))
    assert imported <= {"vatools", "numpy", "pandas", "scipy", "matplotlib", "warnings"}


def test_the_site_its_sources_and_its_lite_files_hold_no_secret(site):
    files = [path for path in site.rglob("*") if path.is_file()]
    for name in MASTERS:
        offered = [p.relative_to(site).parts[0] for p in files if p.name == f"{name}.ipynb"]
        assert {"lite", "notebooks"} <= set(offered)
    texts = {p: "\n".join(readable(p.name, p.read_bytes())) for p in files}
    assert any("YOUR CODE HERE" in text for p, text in texts.items() if p.suffix == ".html")
    assert {path: found for path, text in texts.items() if (found := leaks(text))} == {}


def test_the_search_index_holds_no_word_found_only_in_a_secret(site):
    text = (site / "searchindex.js").read_text("utf-8")
    index = json.loads(text[text.index("(") + 1 : text.rindex(")")])
    stemmer = snowballstemmer.stemmer("porter")

    def terms(text):
        return set(stemmer.stemWords(set(re.findall(r"[a-z_]{8,}", text.lower()))))

    secret = terms("\n".join(map(text_of, MASTERS.values()))) - terms(public_text())
    names = {term for term in secret if "_" in term}
    assert len(names) > 20 and terms("places_gained") <= set(index["terms"])
    assert not names & set(index["terms"])
    assert not any("/assignments/" in name for name in index["docnames"])
