"""Warnings, summaries and refused alerts, whichever node ran the task or took the statement."""

import time

import pytest

from tests.sinks.chat_services import WebhookReceiver
from tests.support.service import eventually
from tests.support.skipping import COPY, with_a_bad_file

pytestmark = pytest.mark.slow


@pytest.fixture
def hook():
    with WebhookReceiver(time.time) as receiver:
        yield receiver


@pytest.fixture
async def pair(node, hook):
    return [await node(name, more=hook.toml("ops")) for name in "ab"]


async def test_a_run_that_is_taken_over_keeps_its_warnings_and_tells_them_once(pair, hook):
    a, b = pair
    await with_a_bad_file(a)
    await a.sql(
        f"""CREATE TASK load NODE = a NOTIFY = (ops) AS {COPY};
        CREATE TASK publish AFTER load AS SELECT 1; ALTER TASK publish SET BREAKPOINT"""
    )
    run_id = await b.value("EXECUTE TASK load AWAIT")
    [described] = await b.results(f"DESC RUN '{run_id}'")
    assert len(described.warnings) == 1
    await a.sql("ALTER TASK load UNSET NODE")
    await a.stop()
    await b.sql(f"ALTER RUN '{run_id}' CONTINUE")
    [run] = await b.runs("load")
    assert (run["warnings"], "bad.csv" in run["message"]) == (1, True)
    await eventually(lambda: hook.types)
    assert await b.column("SHOW NOTIFICATIONS", "type") == ["run.warned"]


async def test_a_backfill_on_two_nodes_has_one_summary_and_either_can_resend_it(pair, hook):
    a, b = pair
    hook.outage = (410, "gone")
    await b.sql(
        """CREATE TASK daily SCHEDULE = 'USING CRON 0 4 1 1 * UTC' NOTIFY = (ops) AS DELETE FROM u;
        EXECUTE TASK daily BACKFILL FROM '2015-01-01' TO '2020-06-01' CONCURRENCY = 4"""
    )

    async def is_refused():
        return "backfill.failed" in await a.column("SHOW FAILED NOTIFICATIONS", "type")

    await eventually(is_refused)
    hook.outage = None
    await b.sql("RESEND NOTIFICATIONS FOR SINK ops")
    await eventually(lambda: len(hook.types) == 2)
    assert hook.types == ["run.failed", "backfill.failed"]
    assert len(hook.events[1]["data"]["failed_times"]) == 6
