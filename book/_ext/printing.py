"""The whole book as one PDF, printed by Chromium from the built pages."""

from copy import copy
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import yaml
from bs4 import BeautifulSoup, Tag
from pypdf import PdfReader, PdfWriter

from book._ext import ROOT
from book._ext.browser import chromium, serving, visit

SETTINGS = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
LAYOUT: dict[str, Any] = {
    "format": "A4",
    "margin": {"top": "18mm", "bottom": "20mm", "left": "18mm", "right": "18mm"},
    "scale": 0.82,
    "print_background": True,
    "display_header_footer": True,
    "header_template": "<span></span>",
    "footer_template": '<p class="pageNumber" style="margin: auto; font: 9px serif"></p>',
    "outline": True,
    "tagged": True,
}
BARE: dict[str, Any] = {"display_header_footer": False, "print_background": False}
# Paper cannot scroll. At this layout, a page is as wide as a window of 800 pixels.
SHRINK_TO_FIT = """() => [...document.querySelectorAll("article :is(table, div.math)")]
  .map(wide => [wide, wide.parentElement.clientWidth / wide.scrollWidth])
  .forEach(([wide, room]) => { if (room < 1) wide.style.zoom = 0.97 * room })"""
ONLY_NUMBERS = """starts => {
  document.querySelectorAll("article").forEach(article => article.remove());
  document.querySelectorAll(".book-contents a").forEach((a, i) => a.dataset.page = starts[i] + 1);
  document.body.style.visibility = "hidden" }"""


def contents() -> dict[str, list[str]]:
    """List the pages under each part's caption. The front page has the caption ''."""
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
    parts = {p["caption"]: [c["file"] for c in p["chapters"]] for p in toc["parts"]}
    return {"": [toc["root"]], **parts}


def parse(html: str) -> BeautifulSoup:
    """Parse a page."""
    return BeautifulSoup(html, "html.parser")


def anchor(page: str, fragment: str = "") -> str:
    """Name a place in the book, now that all pages share one set of names."""
    return f"{page.removesuffix('.html')}/{fragment}".replace("/", "-")


def article(page: BeautifulSoup, name: str) -> Tag:
    """Take a page's text, with solutions unfolded and links kept inside the book."""
    body = copy(page.select("article")[0])
    for unwanted in body.select(
        ".launch, .headerlink, .toctree-wrapper, .explorer input, details.hide"
    ):
        unwanted.decompose()
    for solution in body.select("details"):
        solution["open"] = ""
    for element in body.select("[id]"):
        element["id"] = anchor(name, str(element["id"]))
    body["id"] = anchor(name)
    for link in body.select("a[href]"):
        target = urlsplit(urljoin(name, str(link["href"])))
        if not target.scheme:
            link["href"] = "#" + anchor(target.path, target.fragment)
    for picture in body.select("img"):
        picture["src"] = urljoin(f"/{name}", str(picture["src"]))
    return body


def one_page(site: Path) -> str:
    """Join the title, the contents and every page, under the site's style sheets."""
    assets: dict[str, str] = {}
    listing, articles = "", ""
    for caption, names in contents().items():
        listing += f"<p><strong>{escape(caption)}</strong></p>"
        for name in names:
            page = parse((site / f"{name}.html").read_text(encoding="utf-8"))
            for asset in page.select("link[rel=stylesheet], script"):
                if asset.name == "link" or "mathjax" in str(asset).lower():
                    html = str(asset).replace('"' + "../" * name.count("/"), '"/')
                    assets[html] = html
            body = article(page, f"{name}.html")
            title = escape(body.select("h1")[0].text)
            listing += f'<a href="#{anchor(name)}">{title}</a>'
            articles += str(body)
    title = escape(SETTINGS["title"])
    return (
        f'<!doctype html><html lang="en-GB" data-theme="light"><meta charset="utf-8">'
        f'<title>{title}</title>{"".join(assets)}<body class="whole-book">'
        f'<div class="title-page"><p>{title}</p><p>By {escape(SETTINGS["author"])}</p>'
        f"<p>{escape(SETTINGS['html']['extra_footer'])}</p></div>"
        f'<div class="book-contents"><h1>Contents</h1>{listing}</div>{articles}'
    )


def print_book(site: Path, path: Path) -> None:
    """Write the PDF, with bookmarks, working links and a still for each explorer."""
    with serving(site) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 800, "height": 1100})
        html = one_page(site)
        page.route(
            address, lambda route: route.fulfill(body=html, content_type="text/html")
        )
        visit(page, address)
        page.evaluate(SHRINK_TO_FIT)
        book = PdfWriter(BytesIO(page.pdf(**LAYOUT)), incremental=True)
        # Page numbers are known only now. Print them alone, and lay them over the contents.
        marks = [mark for mark in book.outline if not isinstance(mark, list)]
        first, *starts = map(book.get_destination_page_number, marks)
        page.evaluate(ONLY_NUMBERS, starts)
        numbers = PdfReader(BytesIO(page.pdf(**LAYOUT | BARE)))
    for i in range(first or 0, len(numbers.pages)):
        book.pages[i].merge_page(numbers.pages[i])
    book.write(path)
