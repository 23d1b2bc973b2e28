"""The failures and the refused alerts that version 0.1.0 stored are taken up."""

import json

import pytest

from engine.model.time import SECOND
from engine.store.base import SCHEMA
from engine.store.queries import failures
from tests.sinks.chat_services import WebhookReceiver
from tests.support.service import ManualClock, eventually
from tests.upgrade.dumps import restore
from tests.upgrade.installation import RELEASES, serve, state_for

#: The fixture's pending alert is refused, and one of its runs is a backfill's failed instant.
TROUBLE = """
    UPDATE {0}outbox SET status = 'FAILED', due_time = NULL, code = 'HTTP 410';
    UPDATE {0}runs SET status = 'FAILED', backfill = id, schedule = 'task:closing'
    WHERE schedule = 'schedule:year_end';
"""


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
@pytest.mark.slow
async def test_failing_flows_stay_failing_and_a_refused_alert_goes_out(
    dialect, address, tmp_path, request
):
    files = {f.name: f.read_text("utf-8") for f in (RELEASES / "0.1.0" / dialect).iterdir()}
    facts = json.loads(files["facts.json"])
    postgres = request.getfixturevalue("postgres") if dialect == "postgresql" else None
    state = state_for(dialect, tmp_path, postgres)
    restore(files["state.sql"] + TROUBLE.format(f"{SCHEMA}." if postgres else ""), state)
    restore(files["warehouse.sql"], address)
    (tmp_path / "inbox").mkdir()
    clock = ManualClock(facts["time"])
    with WebhookReceiver(lambda: clock.now() / SECOND) as hook:
        service = await serve(tmp_path, address, state, clock, hook).start()
        try:
            failing = await failures.by_flow(service.env.store)
            assert {(row["flow"], row["backfilling"]) for row in failing} == {
                ("extract", 0),
                ("closing", 1),
            }
            await eventually(lambda: hook.events)
            assert hook.events[0]["data"]["run_id"] == facts["failed_run"]
            assert set(await service.column("SHOW RUNS", "warnings")) == {0}
        finally:
            await service.stop()
