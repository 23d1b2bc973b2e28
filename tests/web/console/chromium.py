"""The system's Chromium, for tests and benchmarks. Playwright's own build is never downloaded."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

MISSING = "Chromium is not installed. On Debian: apt-get install chromium"


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def running_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        yield browser
        browser.close()
