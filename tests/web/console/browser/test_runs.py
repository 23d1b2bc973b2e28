"""Runs, graphs and monitors, where only a browser can tell."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.console.browser.steps import node, press

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 390, "height": 800}}
_SPILLING = """nodes => nodes.filter(node => {
    const box = node.querySelector("rect").getBoundingClientRect();
    const texts = [...node.querySelectorAll("text")];
    return texts.some(text => text.getBoundingClientRect().right > box.right);
}).map(node => node.textContent)"""


def test_a_live_page_goes_on_updating_and_keeps_the_selection(visit, shared):
    shared.sql("CREATE TASK picked AS SELECT 'some words'; ALTER TASK picked SET BREAKPOINT")
    run_id = shared.value("EXECUTE TASK picked AWAIT")
    page = visit(f"/runs/{run_id}")
    page.locator("#task pre").select_text()
    # The SQL then moves into the attempt's log, in a new element.
    shared.sql(f"ALTER RUN '{run_id}' CONTINUE")
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    expect(page.locator("#task .step")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == "SELECT 'some words'"


def test_long_names_in_a_graph_are_told_apart_and_stay_in_their_boxes(visit, shared):
    names = [f"load_customer_orders_{end}" for end in ("eu", "us", "apac", "WWWWWWWW", "华东地区")]
    long = [f"{'x' * 30}_{middle}_{'y' * 30}" for middle in ("one", "two", "two_b")]
    children = "".join(f"CREATE TASK {name} AFTER wide AS SELECT 1;" for name in names + long)
    run_id = shared.value(f"CREATE TASK wide AS SELECT 1; {children} EXECUTE TASK wide AWAIT")
    for address in ("/tasks/wide", f"/runs/{run_id}"):
        page = visit(address)
        for name in names:
            expect(node(page, name).locator("text").first).to_have_text(name)
        assert len(set(page.locator(".node text:not(.caption)").all_text_contents())) == 9
        assert page.locator(".node").evaluate_all(_SPILLING) == []


def test_a_phone_shows_a_failure_in_the_history_at_the_cards_width(visit):
    page = visit("/tasks/daily_sales", **PHONE)
    message = page.locator("#history").get_by_text("amount_eur")
    assert message.bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_filters_go_along_to_another_monitor_and_to_a_viewer_in_another_zone(visit, shared):
    shared.sql("""CREATE TASK yearly SCHEDULE = 'USING CRON 0 20 1 1 * UTC' AS SELECT 1;
        EXECUTE TASK yearly BACKFILL FROM '2020-01-01' TO '2021-01-01' AWAIT""")
    page = visit("/monitor/flows", timezone_id="Asia/Shanghai")
    expect(page.get_by_label("Time zone")).to_have_value("Asia/Shanghai")
    page.get_by_label("Flow", exact=True).fill("yearly")
    page.get_by_label("Time to filter by").select_option("planned")
    for label in ("From", "To"):
        page.get_by_label(label, exact=True).fill("2020-01-02")
    expect(page.locator("tbody tr")).to_have_text([re.compile("2020-01-02 04:00:00 UTC\\+8")])
    press(page, "Task runs", "link")
    expect(page).to_have_url(re.compile("/monitor/tasks"))
    expect(page.get_by_label("Flow", exact=True)).to_have_value("yearly")
    elsewhere = visit(page.url, timezone_id="America/New_York")
    expect(elsewhere.locator("tbody tr")).to_have_text([re.compile("2020-01-01 15:00:00 UTC-5")])
