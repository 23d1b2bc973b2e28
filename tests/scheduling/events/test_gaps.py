"""What a skipped task, or a failed run, has missed of an event's changes."""

import json

import pytest

from engine.model.errors import HeadraceError
from tests.scheduling.events.conftest import RECORD
from tests.scheduling.events.test_backlog import fail_on
from tests.scheduling.events.test_tables import COPY, ORDERS, order, watch
from tests.support.marks import on_sqlite


async def files_of(inbox, task):
    found = await inbox.service.column(f"SELECT files FROM seen WHERE task = '{task}'")
    return [[file["path"] for file in json.loads(files)] for files in found]


@pytest.mark.parametrize(
    ("skip", "mend"),
    [
        ("ALTER TASK c SUSPEND", "ALTER TASK c RESUME"),
        ("ALTER TASK c MODIFY WHEN FALSE", "ALTER TASK c REMOVE WHEN"),
    ],
)
@pytest.mark.slow
async def test_a_skipped_child_is_given_what_it_missed(inbox, skip, mend):
    service = inbox.service
    await inbox.watch()
    await service.sql(f"CREATE TASK c AFTER t AS {RECORD}; {skip}")
    for count, name in enumerate(["a.csv", "b.csv", "c.csv", "d.csv"], 1):
        if name == "c.csv":
            assert "skipped for 2 file(s)" in str(await service.sql("EXPLAIN TASK c"))
            await service.sql(mend)
        inbox.drop(name)
        await service.runs("t", count)
    assert await files_of(inbox, "t") == [["a.csv"], ["b.csv"], ["c.csv"], ["d.csv"]]
    assert await files_of(inbox, "c") == [["a.csv", "b.csv", "c.csv"], ["d.csv"]]


@on_sqlite
async def test_a_child_that_is_redone_in_the_run_that_skipped_it_has_missed_nothing(inbox):
    service = inbox.service
    await inbox.watch()
    await service.sql(f"CREATE TASK c AFTER t AS {RECORD}; ALTER TASK c SUSPEND")
    inbox.drop("a.csv")
    [run] = await service.runs("t")
    await service.sql(f"ALTER TASK c RESUME; ALTER RUN '{run['run_id']}' REDO c AWAIT")
    await service.run("t")
    assert await files_of(inbox, "c") == [["a.csv"], []]


@on_sqlite
async def test_dropping_a_child_says_what_it_had_missed(inbox):
    await inbox.watch()
    await inbox.service.sql(f"CREATE TASK c AFTER t AS {RECORD}; ALTER TASK c SUSPEND")
    inbox.drop("a.csv")
    await inbox.service.runs("t")
    [dropped] = await inbox.service.results("DROP TASK c")
    # For a moment after its end is stored, there is also a notice that the run has begun.
    assert any("had missed 1 file(s)" in notice for notice in dropped.notices)


NAMES = "SELECT value ->> 'path' FROM json_each(SYSTEM$EVENT('files'))"


@on_sqlite
@pytest.mark.parametrize("child", ["AFTER t", "FINALIZE = t"])
async def test_a_task_that_appended_a_failed_runs_changes_is_not_given_them_again(inbox, child):
    service = inbox.service
    await inbox.watch(tasks=())
    await service.sql(
        f"CREATE TABLE names (path text); CREATE TASK t EVENT = e AS INSERT INTO names {NAMES};"
        f"CREATE TASK c {child} AS BEGIN INSERT INTO missing VALUES (1); {RECORD}; END"
    )
    for count, name in enumerate(["a.csv", "b.csv"], 1):
        inbox.drop(name)
        await service.runs("t", count)
    await service.restart()
    await service.sql("CREATE TABLE missing (n integer); EXECUTE TASK t AWAIT")
    assert await service.column("SELECT path FROM names") == ["a.csv", "b.csv"]
    assert await files_of(inbox, "c") == [["a.csv", "b.csv"]]


@on_sqlite
async def test_changes_that_wait_for_a_repair_run_once_it_succeeds(inbox):
    service = inbox.service
    inbox.drop("a.csv")
    inbox.drop("b.csv")
    await inbox.watch(tasks=())
    await service.sql(
        "CREATE TABLE names (path text); CREATE TABLE staging (path text);"
        "CREATE TASK t AS BEGIN DELETE FROM staging;"
        f"INSERT INTO staging {NAMES}; INSERT INTO names {NAMES}; END;"
        "CREATE TASK c AFTER t AS INSERT INTO missing SELECT * FROM staging;"
        "ALTER TASK t SET EVENT = e"
    )
    await service.runs("t")
    (inbox.folder / "a.csv").unlink()
    inbox.drop("c.csv")
    assert "must be repaired first" in (await service.runs("t", 2))[-1]["message"]
    await service.sql("CREATE TABLE missing (path text); EXECUTE TASK t RETRY LAST AWAIT")
    statuses = [run["status"] for run in await service.runs("t", 4)]
    assert statuses == ["FAILED", "FAILED", "SUCCEEDED", "SUCCEEDED"]
    for table in ("names", "missing"):
        assert await service.column(f"SELECT path FROM {table}") == ["a.csv", "b.csv", "c.csv"]


@on_sqlite
async def test_a_task_stages_changes_again_for_a_child_that_was_skipped(inbox):
    service = inbox.service
    await inbox.watch(tasks=())
    await service.sql(
        "CREATE TABLE names (path text); CREATE TABLE staging (path text);"
        f"CREATE TASK t EVENT = e AS BEGIN DELETE FROM staging; INSERT INTO staging {NAMES}; END;"
        "CREATE TASK c AFTER t AS INSERT INTO names SELECT * FROM staging; ALTER TASK c SUSPEND"
    )
    for count, name in enumerate(["a.csv", "b.csv", "c.csv"], 1):
        inbox.drop(name)
        await service.runs("t", count)
        await service.sql("ALTER TASK c RESUME")
    assert await service.column("SELECT path FROM names") == ["a.csv", "b.csv", "c.csv"]


async def test_a_task_that_would_append_rows_twice_is_stopped(inbox):
    service = inbox.service
    await service.sql(ORDERS)
    await watch(service)
    for count, time in enumerate(["10:00:10", "10:00:30", "10:00:20", "10:00:30"], 1):
        await order(service, count, time)
        last = (await service.runs("t", count))[-1]
    assert '"got" would get twice' in last["message"]
    assert await service.column("SELECT id FROM got ORDER BY id") == [1, 2, 3]
    mended = COPY.replace("CREATE", "CREATE OR REPLACE") + "AND id NOT IN (SELECT id FROM got)"
    await service.sql(f"{mended}; EXECUTE TASK t RETRY LAST AWAIT")
    assert await service.column("SELECT id FROM got ORDER BY id") == [1, 2, 3, 4]


@on_sqlite
async def test_a_run_whose_changes_a_later_one_took_is_not_resumed(inbox):
    await inbox.watch()
    await fail_on(inbox, "a.csv")
    inbox.drop("b.csv")
    failed, later = await inbox.service.runs("t", 2)
    with pytest.raises(HeadraceError, match=f"run {later['run_id']} has since been given"):
        await inbox.service.sql(f"ALTER RUN '{failed['run_id']}' RETRY")


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.slow
async def test_deleting_the_bad_file_lets_the_good_one_load(inbox, while_down):
    service = inbox.service
    inbox.drop("bad.csv", "n\nnone\n")
    inbox.drop("good.csv", "n\n1\n")
    await inbox.watch(tasks=())
    await service.sql(
        "CREATE TABLE numbers (n integer); CREATE STAGE inbox URL = 'inbox';"
        "CREATE TASK t EVENT = e AS COPY INTO numbers FROM @inbox"
    )
    [failed] = await service.runs("t")
    explained = {row["topic"]: row["explanation"] for row in await service.sql("EXPLAIN TASK t")}
    assert f"Run {failed['run_id']} did not succeed" in explained["now"]
    if while_down:
        await service.stop()
    (inbox.folder / "bad.csv").unlink()
    if while_down:
        await service.start()
    assert [run["status"] for run in await service.runs("t", 2)] == ["FAILED", "SUCCEEDED"]
    assert await service.column("SELECT n FROM numbers") == [1]


@on_sqlite
async def test_one_deletion_makes_one_more_run_even_if_that_fails_too(inbox):
    service = inbox.service
    inbox.drop("a.csv")
    inbox.drop("b.csv")
    await inbox.watch(tasks=())
    await service.sql("CREATE TASK t EVENT = e AS SELECT * FROM missing")
    await service.runs("t")
    (inbox.folder / "a.csv").unlink()
    await service.runs("t", 2)
    await service.restart()
    await service.run("t")
    assert [run["trigger"] for run in await service.runs("t")] == ["EVENT", "EVENT", "MANUAL"]
