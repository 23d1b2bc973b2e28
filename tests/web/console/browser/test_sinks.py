"""Sinks that hang or refuse, as an operator's browser shows them."""

import pytest
from playwright.sync_api import expect

from tests.sinks.chat_services import WebhookReceiver, WeComApp
from tests.support.process import ServiceProcess, config_text
from tests.web.console.browser.steps import press

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def providers():
    with WebhookReceiver() as hook, WeComApp() as chat:
        yield hook, chat


@pytest.fixture(scope="module")
def shared(tmp_path_factory, providers):
    folder, (hook, chat) = tmp_path_factory.mktemp("health"), providers
    sinks = hook.toml("hook", timeout="90s") + chat.toml("chat", timeout="80s")
    with ServiceProcess(folder, config_text(folder / "warehouse.db", more=sinks)) as service:
        yield service


def test_testing_a_sink_that_hangs_shows_progress_until_it_answers(visit, providers):
    hook, _ = providers
    hook.open.clear()
    page = visit("/sinks")
    row = page.get_by_role("row").filter(has_text="webhook")
    progress = row.get_by_text("The sink has 90 s to answer")
    expect(progress).to_be_hidden()
    press(row, "Test")
    expect(progress).to_be_visible()
    page.evaluate(
        "new Promise((done) => { document.addEventListener('refreshed', () => done());"
        " document.dispatchEvent(new Event('changed')); })"
    )
    expect(progress).to_be_visible()  # the page's refresh has left it there
    hook.open.set()
    expect(page.get_by_role("alert")).to_contain_text("504")
    expect(progress).to_be_hidden()


def test_the_dialog_that_tests_a_sink_shows_progress_too(visit, providers):
    _, chat = providers
    chat.open.clear()
    page = visit("/sinks")
    press(page.get_by_role("row").filter(has_text="wecom_app"), "Test")
    dialog = page.get_by_role("dialog")
    progress = dialog.get_by_text("The sink has 80 s to answer")
    expect(progress).to_be_hidden()
    press(dialog, "Test")
    expect(progress).to_be_visible()
    chat.open.set()
    expect(dialog.get_by_role("alert")).to_contain_text("504")
    expect(progress).to_be_hidden()


def test_the_outcome_is_shown_though_the_dialog_was_closed_meanwhile(visit, providers):
    _, chat = providers
    chat.open.clear()
    page = visit("/sinks")
    press(page.get_by_role("row").filter(has_text="wecom_app"), "Test")
    dialog = page.get_by_role("dialog")
    press(dialog, "Test")
    press(dialog, "Close")
    expect(page.locator("#dialog")).to_be_empty()
    chat.open.set()
    expect(page.get_by_role("alert")).to_contain_text("504")


def test_a_resent_alert_is_seen_to_arrive(visit, shared, providers):
    hook, _ = providers
    hook.outage = (410, "gone")
    shared.sql("CREATE TASK a NOTIFY = (hook) AS DELETE FROM nowhere; EXECUTE TASK a")
    page = visit("/sinks")
    row = page.get_by_role("row").filter(has_text="run.failed")
    expect(row).to_contain_text("410")
    hook.outage = None
    press(row, "Resend")
    expect(row).to_contain_text("Delivered")
    assert hook.types == ["run.failed"]
