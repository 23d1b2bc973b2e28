"""The console in Chromium, against a real service. An error in the browser's console fails a test.

Playwright holds the thread's event loop while its browser lives, so each module has a browser of
its own, and no async test.
"""

import pytest
from playwright.sync_api import expect

from tests.web.console.chromium import MISSING, find_chromium, running_chromium
from tests.web.console.showroom import bare_service, furnish

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if find_chromium() is None:
        pytest.skip(MISSING)
    with running_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """No test changes what another looks at."""
    with bare_service(tmp_path_factory.mktemp("showroom")) as service:
        service.failed = furnish(service)
        yield service


@pytest.fixture
def visit(browser, shared):
    """Open a page in a browser of its own, as admin unless `logged_in` is False.

    With `refusals`, the test expects requests that fail, which the browser's console reports.
    """
    contexts, errors = [], []

    def open_page(path="/", logged_in=True, refusals=False, **options):
        options = {"timezone_id": "UTC", "locale": "en-GB"} | options
        contexts.append(context := browser.new_context(base_url=shared.url, **options))
        page = context.new_page()
        if not refusals:
            page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(shared.url) or errors.append(sent.url))
        if logged_in:
            bearer = {"Authorization": f"Bearer {shared.token}"}
            link = context.request.post("/api/v1/login-links", headers=bearer).json()["url"]
            context.request.get(link, max_redirects=0)
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
