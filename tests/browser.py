"""Headless Chromium for tests. Import the `browser` fixture into a conftest."""

import shutil
from functools import cache

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def browser(pytestconfig):
    return _launch(pytestconfig)


@cache  # each import makes a fixture of its own, and Playwright starts only once in a thread
def _launch(config):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on the PATH")
    playwright = pytest.importorskip("playwright.sync_api").sync_playwright().start()
    config.add_cleanup(playwright.stop)
    chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
    config.add_cleanup(chromium.close)
    return chromium
