"""What each bound schedule is given, and when."""

import json

import pytest

from tests.support.marks import on_sqlite
from tests.support.service import eventually


async def hold(inbox, task="t"):
    """Drop a.csv, and keep the run that it starts from going on."""
    await inbox.service.sql(f"ALTER TASK {task} SET BREAKPOINT")
    [run_id] = (await inbox.logged("a.csv"))["runs"][:1]

    async def is_paused():
        return await inbox.service.value(f"SHOW RUNS FOR {task}", "status") == "PAUSED"

    await eventually(is_paused)
    await inbox.service.sql(f"ALTER TASK {task} UNSET BREAKPOINT")
    return run_id


async def fail_on(inbox, name):
    await inbox.service.sql("ALTER TABLE seen RENAME TO away")
    await inbox.logged(name)
    assert (await inbox.service.runs("t"))[-1]["status"] == "FAILED"
    await inbox.service.sql("ALTER TABLE away RENAME TO seen")


async def test_a_file_starts_every_bound_flow_and_the_log_says_so(inbox):
    await inbox.watch(tasks=["t", "u"])
    inbox.drop("it's a.csv")
    runs = [*await inbox.service.runs("t"), *await inbox.service.runs("u")]
    assert [run["trigger"] for run in runs] == ["EVENT", "EVENT"]
    files = [{"path": "it's a.csv", "change": "added"}]
    assert [*map(json.loads, await inbox.service.column("SELECT files FROM seen"))] == [files] * 2
    [entry] = await inbox.service.sql("SHOW EVENT HISTORY")
    assert entry["runs"] == [run["run_id"] for run in runs]
    assert (entry["summary"], entry["details"]["files"]) == ("added it's a.csv", files)
    assert entry["message"] == "t: SUCCEEDED; u: SUCCEEDED"


async def test_changes_during_a_run_make_one_more_and_hold_up_no_other_flow(inbox):
    await inbox.watch(tasks=["t", "u"])
    held = await hold(inbox)
    for count, name in enumerate(["b.csv", "c.csv"], 1):
        await inbox.service.runs("u", count)
        await inbox.logged(name)
    assert await inbox.given("u", 3) == [["a.csv"], ["b.csv"], ["c.csv"]]
    await inbox.service.restart()
    await eventually(lambda: inbox.service.service.runner.drivers[held].work)
    await inbox.service.sql(f"ALTER RUN '{held}' CONTINUE")
    assert await inbox.given("t", 2) == [["a.csv"], ["b.csv", "c.csv"]]


async def test_what_a_failed_run_was_given_is_given_again(inbox):
    await inbox.watch()
    await fail_on(inbox, "a.csv")
    await inbox.service.restart()
    assert "wait for the next run" in str(await inbox.service.sql("EXPLAIN TASK t"))
    await inbox.logged("b.csv")
    await inbox.service.runs("t", 2)
    await inbox.logged("c.csv")
    assert await inbox.given(runs=3) == [["a.csv", "b.csv"], ["c.csv"]]


@on_sqlite
@pytest.mark.parametrize("clause", ["", "RETRY LAST"])
async def test_a_run_by_hand_settles_what_failed(inbox, clause):
    await inbox.watch()
    await fail_on(inbox, "a.csv")
    await inbox.service.run("t", clause)
    await inbox.service.run("t")
    assert await inbox.given(runs=3) == [["a.csv"], []]


@on_sqlite
async def test_a_run_cancelled_as_it_waited_loses_nothing(inbox):
    await inbox.watch()
    held = await hold(inbox)
    [waiting] = (await inbox.logged("b.csv"))["runs"]
    await inbox.service.sql(f"ALTER RUN '{waiting}' CANCEL; ALTER RUN '{held}' CONTINUE")
    await inbox.service.runs("t", 2)
    await inbox.logged("c.csv")
    assert await inbox.given(runs=3) == [["a.csv"], ["b.csv", "c.csv"]]


@on_sqlite
async def test_overlapping_runs_share_no_file(inbox):
    await inbox.watch(tasks=())
    await inbox.bind("t", "OVERLAP_POLICY = ALLOW_ALL_OVERLAP")
    held = await hold(inbox)
    [second] = (await inbox.logged("b.csv"))["runs"]
    await inbox.service.sql(f"WAIT '{second}'; ALTER RUN '{held}' CONTINUE")
    assert await inbox.given(runs=2) == [["b.csv"], ["a.csv"]]


async def test_a_suspended_flow_gets_its_changes_when_it_is_resumed(inbox):
    await inbox.watch()
    held = await hold(inbox)
    await inbox.logged("b.csv")
    await inbox.service.sql(f"ALTER TASK t SUSPEND; ALTER RUN '{held}' CONTINUE")
    assert [run["status"] for run in await inbox.service.runs("t", 2)] == ["SUCCEEDED", "SKIPPED"]
    assert (await inbox.logged("c.csv"))["message"] == "t: no run while it is suspended"
    await inbox.service.sql("ALTER TASK t RESUME")
    assert await inbox.given(runs=3) == [["a.csv"], ["b.csv", "c.csv"]]
    assert await inbox.service.column("SHOW EVENT HISTORY", "message") == ["t: SUCCEEDED"] * 3


async def test_the_first_flow_to_bind_gets_what_came_before_and_later_ones_do_not(inbox):
    inbox.drop("old.csv")
    await inbox.watch(tasks=())
    assert "no schedule binds" in await inbox.service.value("SHOW EVENT HISTORY", "message")
    await inbox.bind("t")
    assert await inbox.given() == [["old.csv"]]
    await inbox.bind("u")
    inbox.drop("new.csv")
    assert await inbox.given("u") == [["new.csv"]]


@on_sqlite
async def test_a_named_schedule_binds_an_event(inbox):
    await inbox.watch()
    await inbox.service.sql("ALTER TASK t UNSET EVENT; CREATE SCHEDULE s FOR t EVENT = e")
    inbox.drop("a.csv")
    assert await inbox.given() == [["a.csv"]]
    assert await inbox.service.value("SHOW EVENTS", "schedules") == ["s"]


async def test_pruning_keeps_the_cursor_and_the_backlog(inbox):
    await inbox.watch()
    await inbox.logged("a.csv")
    await inbox.service.runs("t")
    await fail_on(inbox, "b.csv")
    for part in inbox.service.service.parts.all:
        await part.prune(inbox.service.env.clock.now() + 1)
    await inbox.service.restart()
    assert await inbox.service.sql("SHOW EVENT HISTORY") == []
    inbox.drop("c.csv")
    assert await inbox.given() == [["a.csv"], ["b.csv", "c.csv"]]
