"""The built site in a real browser, served from a sub-path as GitHub Pages serves it."""

import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from book._ext import ROOT
from book._ext.browser import DESKTOP, PHONE, serving, visit
from book._ext.pages import chapter_number
from book._ext.printing import contents, parse

PAGES = [name for part in contents().values() for name in part]
CHAPTERS = [name for name in PAGES if chapter_number(Path(name).name)]

# Text that should have been typeset or dressed, outside code and maths.
LEFT_OVER = """() => {
  const article = document.querySelector("article").cloneNode(true);
  article.querySelectorAll("pre, code, script, mjx-container, .dataframe, .py")
    .forEach(e => e.remove());
  return article.textContent.match(/.{0,30}(\\$\\$|\\\\[a-z]{3}|\\*\\*|\\]\\(|```).{0,30}/g) }"""

# Anything that reaches past the screen's edge and is in no box that scrolls.
CUT_OFF = """() => [...document.querySelectorAll("article :is(p, table, pre, img, mjx-math, a)")]
  .filter(e => e.getBoundingClientRect().right > innerWidth + 1)
  .filter(e => {
    for (let box = e.parentElement; box.tagName != "ARTICLE"; box = box.parentElement)
      if (getComputedStyle(box).overflowX == "auto") return false;
    return true })
  .map(e => e.parentElement.textContent.slice(0, 60))"""

# Code and equations that a reader at a desk would have to scroll sideways.
CLIPPED = """() => [...document.querySelectorAll("article :is(.cell_input pre, div.math)")]
  .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent.slice(0, 60))"""


@cache
def parsed(path):
    return parse(path.read_text(encoding="utf-8"))


@cache
def anchors(path):
    return {element["id"] for element in parsed(path).select("[id]")}


@pytest.fixture(scope="module")
def address(site):
    with serving(site.parent) as top:
        yield f"{top}{site.name}/"


@pytest.fixture
def page(browser, address):
    """A page that fails its test on any outside request, missing file or script error."""
    trouble = []
    with browser.new_context(viewport=DESKTOP) as context:
        page = context.new_page()
        page.route(
            lambda url: not url.startswith(address),
            lambda route: trouble.append(route.request.url) or route.abort(),
        )
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("console", lambda said: said.type == "error" and trouble.append(said.text))
        page.on("response", lambda reply: reply.status >= 400 and trouble.append(reply.url))
        yield page
    assert trouble == []


def drag_and_press(page, explorer):
    picture = explorer.locator("img")
    for slider in explorer.get_by_role("slider").all():
        expect(slider).to_have_accessible_name(re.compile(r"\S"))
        ticks = json.loads(slider.get_attribute("data-ticks"))
        slider.press("Home")
        expect(slider).to_have_attribute("aria-valuetext", ticks[0])
        before = picture.evaluate("i => i.decode().then(() => i.src)")
        slider.evaluate("s => s.scrollIntoView({block: 'center', behavior: 'instant'})")
        box = slider.bounding_box()
        page.mouse.move(box["x"] + 5, box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"], box["y"] + box["height"] / 2, steps=2)
        page.mouse.up()
        expect(slider).to_have_attribute("aria-valuetext", ticks[-1])
        # A frame is named by a hash of its bytes, so a new name is a new picture.
        assert picture.evaluate("i => i.decode().then(() => i.src)") != before
        slider.press("ArrowLeft")
        expect(slider).to_have_attribute("aria-valuetext", ticks[-2])
        slider.press("End")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_loads_cleanly_and_its_sliders_work_and_it_fits_a_phone(page, address, name):
    visit(page, f"{address}{name}.html")
    expect(page.locator("details.solution[open]")).to_have_count(0)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    # MathJax shows a command that it does not know in red, and raises no error.
    assert page.locator("mjx-merror, mjx-mtext[style*=red]").count() == 0
    assert page.locator(".math:not(:has(mjx-container))").count() == 0
    assert page.evaluate(LEFT_OVER) is None
    for image in page.locator("article img").all():
        assert image.evaluate("i => i.naturalWidth > 0 && i.alt.length > 10")

    assert page.evaluate(CLIPPED) == []

    explorers = page.locator(".explorer").all()
    (source,) = ROOT.glob(f"{name}.*")
    assert len(explorers) == source.read_text(encoding="utf-8").count("<Explorer with")
    for explorer in explorers:
        drag_and_press(page, explorer)

    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere_and_the_page_is_light(site, name):
    path = site / f"{name}.html"
    for link in parsed(path).select("a[href]"):
        to = urlsplit(link["href"])
        if not to.scheme:
            target = (path.parent / unquote(to.path)).resolve() if to.path else path
            assert target.is_file(), link
            assert not to.fragment or unquote(to.fragment) in anchors(target), link
    pictures = {image["src"] for image in parsed(path).select("article img")}
    for explorer in parsed(path).select(".explorer"):
        pictures.update(explorer["data-frames"].split())
    assert sum((path.parent / file).stat().st_size for file in [path, *pictures]) < 2_000_000


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_has_its_own_buttons(site, name):
    links = {a.text: a["href"] for a in parsed(site / f"{name}.html").select(".launch a")}
    notebook = f"{name.removeprefix('book/')}.ipynb"
    assert links["Run in your browser"].endswith(f"?path={notebook}")
    assert links["Download notebook"].endswith(notebook)
    assert (site / "lite" / "files" / notebook).is_file()


def test_the_front_page_shows_the_ledgers_totals(page, address):
    page.goto(address)
    expect(page.locator("article table", has_text="within simulation error")).to_be_visible()


def test_search_finds_a_chapter(page, address):
    visit(page, f"{address}{CHAPTERS[0]}.html")
    page.get_by_role("button", name="Search").click()
    page.keyboard.type("Hausman\n")
    page.locator("#search-results a[href*='04_sorting']").first.click()
    expect(page.locator("article h1")).to_contain_text("4. ")


def test_the_menus_open_on_a_phone(page, address):
    page.set_viewport_size(PHONE)
    visit(page, f"{address}{CHAPTERS[0]}.html")
    page.locator(".bd-header-article .primary-toggle").click()
    page.locator(".bd-docs-nav a[href*='04_sorting']").click(timeout=10_000)
    page.wait_for_url("**/04_sorting.html")
    page.locator(".bd-header-article .secondary-toggle").click()
    expect(page.locator("dialog[open] a[href='#exercises']")).to_be_in_viewport()


def test_the_dark_theme_keeps_text_light_on_dark(page, address):
    page.emulate_media(color_scheme="dark")
    visit(page, f"{address}{CHAPTERS[1]}.html")
    brightness = "(e, part) => Math.max(...getComputedStyle(e)[part].match(/\\d+/g).slice(0, 3))"
    assert page.locator("body").evaluate(brightness, "backgroundColor") < 60
    for text in ("figcaption p", ".dataframe td", ".explorer label", "summary", "mjx-math"):
        assert page.locator(f"article {text}").first.evaluate(brightness, "color") > 160
