"""Fixtures for the tests that need the built site or a browser."""

import os

import matplotlib
import pytest

from book._ext import SITE
from book._ext.browser import NO_CHROMIUM, chromium, find_chromium

matplotlib.use("agg")


def require(present, reason):
    """Skip a test that cannot run, except in CI, where that would hide a failure."""
    if not present:
        (pytest.fail if os.getenv("CI") else pytest.skip)(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "site" in getattr(item, "fixturenames", ()):
            item.add_marker("site")


@pytest.fixture(scope="session")
def site():
    require((SITE / "lite" / "index.html").exists(), "The site is not built: run `make book`.")
    return SITE


@pytest.fixture(scope="session")
def has_chromium():
    require(find_chromium(), NO_CHROMIUM)


@pytest.fixture(scope="module")
def browser(has_chromium):
    with chromium() as running:
        yield running
