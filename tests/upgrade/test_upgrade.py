"""This version opens what each release stored, and carries on from there.

The clock starts where the fixture's stopped, so today's date plays no part.
"""

import json
import re
from importlib.metadata import version

import pytest

from engine.model.errors import HeadraceError
from engine.model.time import SECOND
from engine.store.opening import open_store
from tests.manual.pages import ROOT
from tests.sinks.chat_services import WebhookReceiver
from tests.support.marks import everywhere
from tests.support.service import ManualClock, eventually
from tests.upgrade.dumps import restore
from tests.upgrade.installation import PASSWORD, RELEASES, drop_file, serve, start_once, state_for
from tests.web.console.visitor import Visitor

each_release = pytest.mark.parametrize("release", sorted(each.name for each in RELEASES.iterdir()))


def test_each_release_in_the_changelog_has_a_fixture():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    versions = dict(re.findall(r"(?m)^## (\S+)( \(unreleased\))?$", changelog))
    assert next(iter(versions)) == version("headrace")
    released = {number for number, unreleased in versions.items() if not unreleased}
    assert released == {each.name for each in RELEASES.iterdir()}, "run tests.upgrade.make"


@each_release
async def test_an_upgraded_state_has_the_schema_of_a_new_one(release, tmp_path):
    """It has not if a migration was edited after its release."""
    restore((RELEASES / release / "sqlite" / "state.sql").read_text("utf-8"), tmp_path / "old.db")
    schemas = []
    for name in ("old.db", "new.db"):
        async with open_store(tmp_path / name) as store:
            rows = await store.read("SELECT name, sql FROM sqlite_master")
        schemas.append({row["name"]: row["sql"] for row in rows})
    assert schemas[0] == schemas[1]


@everywhere
@each_release
async def test_a_releases_state_and_warehouse_carry_on(
    release, dialect, address, tmp_path, request
):
    files = {f.name: f.read_text("utf-8") for f in (RELEASES / release / dialect).iterdir()}
    facts = json.loads(files["facts.json"])
    postgres = request.getfixturevalue("postgres") if dialect == "postgresql" else None
    state = state_for(dialect, tmp_path, postgres)
    restore(files["state.sql"], state)
    restore(files["warehouse.sql"], address)
    drop_file(tmp_path, 1)
    clock = ManualClock(facts["time"])
    clock.advance("3h")
    with WebhookReceiver(lambda: clock.now() / SECOND) as hook:
        service = await serve(tmp_path, address, state, clock, hook).start()
        try:
            await history_is_kept(service, facts)
            await alerts_go_out(service, facts, hook)
            await missed_ticks_run(service)
            await a_paused_run_goes_on_and_repeats_nothing(service, facts)
            await people_get_in(service, facts)
            await only_new_files_load(service)
            await waiting_changes_are_handled(service)
        finally:
            await service.stop()


async def notes(service, task):
    return await service.column(f"SELECT note FROM notes WHERE task = '{task}'")


async def history_is_kept(service, facts):
    assert await service.statuses(facts["failed_run"]) == {
        "extract": "SUCCEEDED",
        "publish": "FAILED",
        "sweep": "SUCCEEDED",
    }
    log = await service.sql(f"SHOW LOG FOR '{facts['failed_run']}'")
    assert "INSERT INTO reports VALUES (1)" in [row["statement"] for row in log]
    dropped = "SELECT scheduled_from FROM snowflake.account_usage.task_history WHERE name = 'past'"
    assert await service.column(dropped) == ["BACKFILL"]
    assert await service.column("SHOW AUDIT LOG LIKE 'DROP TASK past'", "user") == ["admin"]
    assert await service.column("SHOW EVENTS", "name") == ["new_files", "rates", "touched"]


async def alerts_go_out(service, facts, hook):
    await eventually(lambda: len(hook.events) == 2, "the alert that waited, and the deadline's")
    assert {event["type"]: event["data"]["run_id"] for event in hook.events} == {
        "run.failed": facts["failed_run"],
        "run.late": facts["paused_run"],
    }
    await service.sql("CREATE TABLE reports (id INTEGER); EXECUTE TASK extract RETRY LAST AWAIT")
    assert await notes(service, "extract") == ["ran"]
    await eventually(lambda: "run.recovered" in hook.types, "the recovery")


async def missed_ticks_run(service):
    runs = [run["run_id"] for run in await service.runs("hourly", 4)]
    told = await notes(service, "hourly")
    assert len(told) == 4
    assert set(told) == {None, *runs[:3]}  # each hears of the success before it


async def a_paused_run_goes_on_and_repeats_nothing(service, facts):
    for status in ("PAUSED", "SUCCEEDED"):
        go_on = f"ALTER RUN '{facts['paused_run']}' CONTINUE AWAIT"
        assert await service.value(go_on, "status") == status
    assert [await notes(service, task) for task in ("prepare", "pay", "confirm")] == [
        ["ran"],
        ["ran"],
        ["42 paid"],
    ]


async def people_get_in(service, facts):
    again = await start_once(service, facts["token"])
    assert (again.status_code, again.json()["run_id"]) == (200, facts["requested_run"])
    await service.sql("EXECUTE SCHEDULE year_end AWAIT", "ann")
    assert sorted(await notes(service, "closing")) == ["december", "december", "march", "none"]
    with pytest.raises(HeadraceError, match="lacks OPERATE"):
        await service.sql("EXECUTE TASK extract", "ann")
    assert await service.sql("CREATE TASK draft AS SELECT 2; SHOW RUNS FOR draft", "ann")
    browser = Visitor(service.service.url)
    async with browser.client:
        browser.client.cookies.update(facts["cookies"])
        assert "hourly" in (await browser.get("/tasks")).text()
        browser.client.cookies.clear()
        assert (await browser.log_in("ann", PASSWORD)).status == 303


async def only_new_files_load(service):
    drop_file(service.folder, 2)
    await service.runs("load", 2)
    history = await service.column("SHOW EVENT HISTORY FOR new_files", "summary")
    assert history == ["added 2.csv", "added 1.csv"]
    (service.folder / "berlin").mkdir()
    (service.folder / "berlin" / "3.csv").write_text("id;dock\n3;k.A.\n")
    await service.sql("COPY INTO trips FROM @berlin", "ann")
    docks = await service.column("SELECT dock FROM trips ORDER BY id")
    assert docks == ["Écluse 1", "Écluse 2", None]
    await service.sql("ALTER STAGE inbox REFRESH")
    assert set(await service.column("SELECT relative_path FROM arrivals")) == {"1.csv", "2.csv"}


async def waiting_changes_are_handled(service):
    await service.sql("ALTER TASK on_touch RESUME")
    await service.runs("on_touch")
    assert await notes(service, "on_touch") == ["2026-01-06 09:00:00"]
    await service.sql("INSERT INTO orders VALUES (4, 400, '2026-01-07 08:00:00')")
    await service.sql("ALTER TASK keep_mirror RESUME")
    await service.runs("keep_mirror", 2)
    assert await service.column("SELECT cents FROM mirror ORDER BY id") == [250, 300, 400]
    assert await service.column("SELECT id FROM new_orders ORDER BY id") == [3, 4]
    assert sorted(await service.column("SELECT cents FROM order_log")) == [100, 200, 250, 300, 400]
    assert not any(await service.column("SHOW STREAMS", "stale"))
