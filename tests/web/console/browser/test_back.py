"""Back with the browser's cache of whole pages, which Playwright turns off and users have on."""

import pytest
from playwright.sync_api import expect

from tests.web.console.browser.steps import press
from tests.web.console.chromium import find_chromium

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser(browser):
    caching = browser.browser_type.launch(
        executable_path=find_chromium(), ignore_default_args=["--disable-back-forward-cache"]
    )
    yield caching
    caching.close()


def test_a_change_is_undone_by_going_back_to_its_form(visit, shared):
    shared.sql("CREATE USER promoted")
    page = visit("/edit/user?name=promoted")
    page.evaluate("window.isFirstLoad = true")
    page.get_by_label("admin").check()
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("is saved")
    page.evaluate("history.back()")
    page.wait_for_function("() => location.pathname === '/edit/user' && !window.isFirstLoad")
    page.get_by_label("admin").uncheck()
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("is saved")
    assert shared.sql("DESC USER promoted")[0]["roles"] == []
