"""The printed book."""

import re

import pytest
from pypdf import PdfReader

from book._ext.printing import contents, one_page, parse, print_book
from tests.leaks import leaks, squeeze


@pytest.fixture(scope="module")
def book(site):
    return parse(one_page(site))


@pytest.fixture(scope="module")
def pdf(site, has_chromium, tmp_path_factory):
    path = tmp_path_factory.mktemp("printed") / "book.pdf"
    print_book(site, path)
    return path


@pytest.fixture(scope="module")
def pages(pdf):
    return [page.extract_text() for page in PdfReader(pdf).pages]


def test_links_stay_inside_the_book(book):
    places = {f"#{element['id']}" for element in book.select("[id]")}
    links = {link["href"] for link in book.select("a[href]")}
    assert {link for link in links if not link.startswith("http")} - places == set()


def test_it_has_every_page_and_picture_and_its_maths_is_typeset(book, pdf, pages):
    reader = PdfReader(pdf)
    bookmarks = [item.title for item in reader.outline if not isinstance(item, list)]
    assert len(bookmarks) == 1 + sum(map(len, contents().values()))
    (start,) = [m for m in reader.outline if not isinstance(m, list) and m.title[:3] == "17."]
    number = reader.get_destination_page_number(start) + 1
    assert str(number) in pages[1].split()
    assert book.select(".explorer img")
    assert pdf.read_bytes().count(b"/Subtype /Image") >= len(book.select("img"))
    text = "".join(pages[5:40])
    assert "Solution" in text
    assert "code cell source" not in "".join(pages)
    assert not re.search(r"\\\(|\\\[|\\tag", text)


def test_it_holds_no_secret(pages):
    text = "\n".join(pages)
    assert squeeze("Make two Series, indexed by school") in squeeze(text)
    assert leaks(text) == set()
