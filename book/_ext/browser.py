"""Serving the built site on this computer, and looking at it with Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

DESKTOP: ViewportSize = {"width": 1360, "height": 900}
PHONE: ViewportSize = {"width": 375, "height": 740}
NO_CHROMIUM = (
    "Chromium was not found: install it, or set CHROMIUM to its path (or Chrome's)."
)


class Files(SimpleHTTPRequestHandler):
    """Serves a folder without logging each request."""

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing."""


@contextmanager
def serving(folder: Path, port: int = 0) -> Iterator[str]:
    """Serve a folder on loopback, by default at any free port, and yield its address."""
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no site in {folder}: run `make book` first.")
    with ThreadingHTTPServer(
        ("127.0.0.1", port), partial(Files, directory=folder)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def find_chromium() -> str | None:
    """Look for a browser in the CHROMIUM variable, or else on the path."""
    chosen = os.getenv("CHROMIUM")
    names = [chosen] if chosen else ["chromium", "google-chrome", "chromium-browser"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    """Start a headless Chromium."""
    if not (path := find_chromium()):
        raise FileNotFoundError(NO_CHROMIUM)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def visit(page: Page, address: str) -> None:
    """Open a page of the site, and wait for its maths and fonts."""
    page.goto(address, timeout=180_000)
    page.evaluate(
        "async () => { await window.MathJax?.startup?.promise; await document.fonts.ready }"
    )


def screenshots(
    site: Path, name: str, folder: Path, phone: bool, dark: bool
) -> list[Path]:
    """Photograph a page from top to bottom, with its solutions unfolded."""
    for old in folder.glob("page-*.png"):
        old.unlink()
    paths = []
    with serving(site) as address, chromium() as browser:
        size = PHONE if phone else DESKTOP
        page = browser.new_page(viewport=size, color_scheme="dark" if dark else "light")
        visit(page, address + name)
        page.evaluate(
            "document.querySelectorAll('details').forEach(d => d.open = true)"
        )
        for error in page.locator("mjx-merror").all():
            print("FIX maths:", error.get_attribute("data-mjx-error"))
        # A full-page screenshot resizes the window, and the column can move meanwhile.
        height = page.evaluate("document.documentElement.scrollHeight")
        page.set_viewport_size({"width": size["width"], "height": height})
        box = page.locator("article").bounding_box()
        assert box
        for i, top in enumerate(range(0, int(box["y"] + box["height"]), 1800), start=1):
            paths.append(folder / f"page-{i:02}.png")
            page.screenshot(path=paths[-1], clip={**box, "y": top, "height": 1800})
    return paths
