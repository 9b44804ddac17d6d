"""Headless browsers. `WARPSIFT` names the program, and `chromium` and `firefox-esr` are on the path."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

# The size on the screen of the smallest text that is shown, in pixels.
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text, .item *")]
    .filter((it) => it.checkVisibility() && (it.closest(".chart, .items")?.clientHeight ?? 1))
    .map((it) => parseFloat(getComputedStyle(it).fontSize) * (it.getScreenCTM?.().a ?? 1)))"""


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def chromium(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="session")
def firefox(playwright):
    """An ordinary Firefox, driven through WebDriver BiDi."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program)


@pytest.fixture
def warpsift(tmp_path):
    """Runs the command in a folder that holds these files."""
    program = Path(os.environ["WARPSIFT"]).resolve()

    def run(*words, files=None):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
        command = [program, *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def assert_readable():
    """The page needs no sideways scroll, and none of its drawings has been shrunk past reading."""

    def check(page):
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert 10 <= page.evaluate(SMALLEST_TEXT) < 20

    return check
