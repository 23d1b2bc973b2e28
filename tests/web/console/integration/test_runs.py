"""Repair, cancel and follow runs on two nodes, on MySQL and on a worker.

Buttons are pressed on one node, and pages are watched on the other. The clock stands still, so a
page's version changes only when something that it shows does.
"""

from contextlib import AsyncExitStack

import pytest

from tests.support.flows import FAIL, MEND, ran, tasks
from tests.web.console.integration.buttons import buttons, complaint, press, watching

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        ("layout", "dialect"),
        [
            ("node a", "postgresql"),  # the operator's node drives the run
            ("node b", "postgresql"),  # the watcher's does
            ("alone", "mysql"),
            ("worker", "postgresql"),
        ],
    ),
]


async def define(site, *others):
    """Create the flow `sales`, with these tasks after its root."""
    await site.service.sql(tasks(f"sales NODE = '{site.node}'" if site.node else "sales", *others))


async def start(site, address, text, typed=None, **values):
    """Press a button that starts a run, and return the address of the run's page."""
    reply = await press(site.operator, await site.operator.get(address), text, typed, **values)
    assert not complaint(reply)
    return reply.response.headers["hx-redirect"]


def status(word):
    return lambda page: word in page.text("run-status")


def listed(section):
    return lambda page: "sales" in page.text(section)


def has_row(*words):
    return lambda page: any(all(word in row for word in words) for row in page.rows)


async def ends(site, address, word):
    async with watching(site.watcher, address) as run:
        page = await run.shows(status(word))
    if site.node:
        assert await site.service.env.store.read("SELECT DISTINCT node FROM runs") == [
            {"node": site.node}
        ]
    return page


async def failed_run(site):
    await define(site, ("load AFTER sales", FAIL), "publish AFTER load")
    address = await start(site, "/tasks/sales", "Run now")
    assert "missing" in (await ends(site, address, "Failed")).text("run-message")
    return address


async def test_a_failed_run_is_resumed_from_the_overview(site):
    failed = await failed_run(site)
    async with watching(site.watcher, "/") as overview, watching(site.watcher, failed) as old:
        await overview.shows(listed("failing"))
        await site.service.sql(MEND)
        stale = await site.watcher.get(failed)
        resumed = await start(site, "/", "Resume")
        await ends(site, resumed, "Succeeded")
        await overview.shows(lambda page: "Nothing needs your attention" in page.text())
        page = await old.shows(lambda page: page.find(href=resumed))
    assert not buttons(page, "Resume from the failure")
    assert complaint(await press(site.watcher, stale, "Resume from the failure"))
    assert await ran(site.service) == "load publish sales"


async def test_a_task_is_forced_and_then_another_is_redone(site):
    failed = await failed_run(site)
    async with watching(site.watcher, "/tasks/sales") as history:
        forced = await start(site, failed, "Force success", {"comment": "by hand"}, name="load")
        assert "by hand" in (await ends(site, forced, "Succeeded")).text()
        assert await ran(site.service) == "publish sales"
        await history.shows(has_row("Succeeded", "by hand"))

        task = f"{forced}?task=publish"
        redone = await start(site, task, "Redo", {"comment": "late rows"}, name="publish")
        assert "late rows" in (await ends(site, redone, "Succeeded")).text()
        assert await ran(site.service) == "publish publish sales"
        await history.shows(has_row("Succeeded", "late rows"))


async def test_a_running_task_is_cancelled_and_rolled_back_and_then_resumed(site):
    held = f"INSERT INTO t VALUES ('half'); {site.wait}"
    await define(site, ("load AFTER sales", held), "publish AFTER load")
    async with watching(site.watcher, "/") as overview:
        address = await start(site, "/tasks/sales", "Run now")
        await site.hold.holds(1)
        await overview.shows(listed("running"))
        async with watching(site.watcher, f"{address}?view=list") as run:
            await run.shows(has_row("load", "Running"))
            reply = await press(site.operator, await site.operator.get(address), "Cancel the run")
            assert not complaint(reply)
            page = await run.shows(status("Cancelled"))
        assert has_row("load", "Cancelled")(page)
        assert not buttons(page, "Cancel the run")
        await overview.shows(lambda page: not page.find(id="running"))
    await site.hold.holds(0)  # the statement has stopped in the warehouse too
    await site.hold.open()
    assert await ran(site.service) == "sales"
    await ends(site, await start(site, address, "Resume from the failure"), "Succeeded")
    assert await ran(site.service) == "half load publish sales"


async def test_open_pages_follow_a_run_through_a_breakpoint_to_its_end(site):
    await define(site, ("load AFTER sales", site.wait), "publish AFTER load")
    await site.service.sql("ALTER TASK publish SET BREAKPOINT")
    async with AsyncExitStack() as stack:
        overview, history, listing = [
            await stack.enter_async_context(watching(site.watcher, address))
            for address in ("/", "/tasks/sales", "/tasks")
        ]
        address = await start(site, "/tasks/sales", "Run now")
        run = await stack.enter_async_context(watching(site.watcher, f"{address}?view=list"))

        async def all_show(word, section):
            await run.shows(status(word))
            await overview.shows(listed(section))
            await history.shows(has_row(word))
            await listing.shows(lambda page: word in str(page.find(href=address)))

        await run.shows(has_row("load", "Running"))
        await all_show("Running", "running")
        await site.hold.open()
        await all_show("Paused", "paused")
        assert await ran(site.service) == "load sales"

        page = await site.operator.get(address)
        [button] = [each for each in page.find(tag="button") if "Continue" in each["text"]][:1]
        assert not complaint(await press(site.operator, page, button["text"].strip()))
        await all_show("Succeeded", "finished")
    assert await ran(site.service) == "load publish sales"
