"""A run that left work undone says so, however it came to its end."""

import asyncio

import httpx
import pytest

from engine.model.results import RunWarning
from engine.runs.attempts.body_run import BodyRun
from engine.runs.warnings import MAX_WARNINGS, bounded
from tests.support.marks import everywhere, on_postgres, on_sqlite
from tests.support.skipping import COPY, SKIPPED, with_a_bad_file


@pytest.fixture
async def loader(service):
    return await with_a_bad_file(service)


async def warnings_in(service, run):
    [result] = await service.results(f"DESC RUN '{run['run_id']}'")
    assert len(result.warnings) == run["warnings"]
    return [warning.message for warning in result.warnings]


@everywhere
async def test_a_skipped_file_shows_wherever_the_run_does(loader):
    await loader.sql(f"CREATE TASK load AS {COPY}; CREATE TASK publish AFTER load AS SELECT 1")
    run = await loader.run("load")
    assert (run["status"], run["warnings"], run["comment"]) == ("SUCCEEDED", 1, None)
    [told] = await warnings_in(loader, run)
    text = told.removeprefix("load: ")
    assert SKIPPED.fullmatch(text)
    assert run["message"] == f'task "load" warned: {text}'
    assert await loader.column(f"DESC RUN '{run['run_id']}'", "warnings") == [1, 0]
    assert await loader.column(f"SHOW LOG FOR '{run['run_id']}'", "warnings") == [[text], []]


@on_sqlite
async def test_the_api_and_the_history_views_give_warnings(loader):
    await loader.sql(f"CREATE TASK load AS {COPY}")
    headers = {"Authorization": f"Bearer {loader.service.token}"}
    async with httpx.AsyncClient(
        base_url=f"{loader.service.url}/api/v1", headers=headers, trust_env=False
    ) as client:
        reply = await client.post("/sql", json={"sql": "EXECUTE TASK load AWAIT"})
        [result] = reply.json()["results"]
        run = (await client.get(f"/runs/{result['rows'][0]['run_id']}")).json()
    [awaited], [detail] = result["warnings"], run["warning_details"]
    assert awaited == {"subject": detail["subject"], "message": f"load: {detail['message']}"}
    assert (run["warnings"], run["attempts"][0]["warnings"], detail["task"]) == (1, 1, "load")
    for view in ("task_history", "complete_task_graphs"):
        assert await loader.column(f"SELECT warnings FROM snowflake.account_usage.{view}") == [1]


@everywhere
@pytest.mark.slow
async def test_a_crash_after_the_commit_loses_no_warning(loader, monkeypatch):
    committed = asyncio.Event()

    async def hang(self, failure):
        committed.set()
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(BodyRun, "result", hang)
        await loader.sql(f"CREATE TASK load AS {COPY}; EXECUTE TASK load")
        await committed.wait()
        await loader.stop()
    (loader.folder / "inbox" / "bad.csv").unlink()
    await loader.start()
    [run] = await loader.runs("load")
    assert "committed before" in await loader.value("SHOW HISTORY FOR TASK load", "message")
    assert len(await warnings_in(loader, run)) == 1


@on_sqlite
async def test_a_restart_in_mid_run_keeps_the_earlier_tasks_warnings(loader):
    await loader.sql(
        f"""CREATE TASK load AS {COPY}; CREATE TASK again AFTER load AS {COPY};
        ALTER TASK again SET BREAKPOINT; EXECUTE TASK load AWAIT"""
    )
    await loader.restart()
    [paused] = await loader.sql("SHOW RUNS")
    assert (paused["status"], paused["warnings"]) == ("PAUSED", 1)
    await loader.sql(f"ALTER RUN '{paused['run_id']}' CONTINUE")
    [run] = await loader.runs("load")
    assert [text.partition(":")[0] for text in await warnings_in(loader, run)] == ["load", "again"]
    assert run["message"].endswith("(and 1 more)")


@everywhere
@pytest.mark.slow
async def test_an_attempt_that_was_rolled_back_has_no_warnings_and_no_row_counts(loader):
    body = f"BEGIN INSERT INTO ids VALUES (7); {COPY}; DELETE FROM nowhere; END"
    await loader.sql(f"CREATE TASK load AS {body}")
    run = await loader.run("load")
    assert (run["status"], await warnings_in(loader, run)) == ("FAILED", [])
    log = await loader.sql(f"SHOW LOG FOR '{run['run_id']}'")
    assert [(row["rows"], row["warnings"], row["rolled_back"]) for row in log] == [
        (None, [], True),
        (None, [], True),
        (None, [], False),
    ]


@on_postgres
@pytest.mark.parametrize(
    ("statements", "stands"),
    [
        (f"{COPY};", True),
        (f"BEGIN TRANSACTION; {COPY}; COMMIT;", True),
        (f"BEGIN TRANSACTION; {COPY}; ROLLBACK;", False),
        (f"BEGIN TRANSACTION; {COPY};", False),
    ],
)
@pytest.mark.slow
async def test_with_autocommit_a_failure_keeps_what_had_committed(loader, statements, stands):
    body = f"BEGIN {statements} DELETE FROM nowhere; END"
    await loader.sql(f"CREATE TASK load AUTOCOMMIT = TRUE AS {body}")
    run = await loader.run("load")
    log = await loader.sql(f"SHOW LOG FOR '{run['run_id']}'")
    [copy] = [row for row in log if row["statement"] == COPY]
    assert (run["status"], run["warnings"]) == ("FAILED", int(stands))
    assert (copy["rows"], copy["rolled_back"]) == ((1, False) if stands else (None, True))


@on_sqlite
async def test_a_repair_keeps_the_warnings_of_what_it_does_not_run_again(loader):
    await loader.sql(f"CREATE TASK load AS {COPY}; CREATE TASK publish AFTER load AS DELETE FROM u")
    failed = await loader.run("load")
    await loader.sql("CREATE TABLE u (id INTEGER)")
    (loader.folder / "inbox" / "bad.csv").unlink()
    resumed = await loader.run("load", "RETRY LAST")
    assert await warnings_in(loader, resumed) == await warnings_in(loader, failed) != []
    assert await loader.column(f"DESC RUN '{resumed['run_id']}'", "warnings") == [1, 0]
    await loader.sql(f"ALTER RUN '{resumed['run_id']}' REDO load AWAIT")
    assert await loader.column("SHOW RUNS", "warnings") == [0, 1, 1]


@on_sqlite
async def test_an_inner_flows_warning_is_the_outer_runs_once_despite_retries(loader):
    await loader.sql(
        f"""CREATE TASK load AS {COPY}; CREATE TASK publish AFTER load AS DELETE FROM u;
        CREATE TASK nightly RETRIES = 1 RETRY_DELAY = '0s' AS EXECUTE FLOW load"""
    )
    [told] = await warnings_in(loader, await loader.run("nightly"))
    assert told.startswith("nightly: load: bad.csv")
    await loader.sql("CREATE TABLE u (id INTEGER)")
    resumed = await loader.run("nightly", "RETRY LAST")
    assert (resumed["status"], await warnings_in(loader, resumed)) == ("SUCCEEDED", [told])


@on_sqlite
@pytest.mark.parametrize("options", ["", "AUTOCOMMIT = TRUE"])
async def test_a_file_that_purge_could_not_delete_is_a_warning(loader, monkeypatch, options):
    def refuse(self, path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("engine.stages.folder.Folder.remove", refuse)
    (loader.folder / "inbox" / "bad.csv").unlink()
    await loader.sql(f"CREATE TASK load {options} AS {COPY} PURGE = TRUE")
    assert await warnings_in(loader, await loader.run("load")) == [
        "load: good.csv was loaded, but PURGE could not delete it: Permission denied."
    ]


@on_postgres
async def test_a_flow_that_was_dropped_before_it_could_be_started_is_a_warning(service, latch):
    await service.sql(
        f"""CREATE TASK other AS SELECT 1;
        CREATE TASK first AS BEGIN EXECUTE TASK other; {latch.WAIT}; END; EXECUTE TASK first"""
    )
    await latch.holds(1)
    await service.sql("DROP TASK other")
    await latch.open()
    [run] = await service.runs("first")
    assert await warnings_in(service, run) == [
        'first: "other" was not started: it was dropped, or is no longer a root.'
    ]


def test_past_the_limit_one_warning_stands_for_the_rest_and_changes_with_them():
    many = [RunWarning(f"{n}\udc80.csv", "x" * 2_000) for n in range(MAX_WARNINGS + 5)]
    kept = bounded(many)
    assert (len(kept), len(kept[0].message), kept[0].subject) == (1_000, 1_000, "0\\udc80.csv")
    assert kept[-1].message.startswith("6 more warnings are not listed.")
    assert kept[-1].subject == bounded(many)[-1].subject != bounded(many[:-1])[-1].subject
