import asyncio

import pytest

from engine.model.errors import HeadraceError
from engine.store import opening
from tests.support.flows import FAIL, MEND, ran, task, tasks
from tests.support.latch import Latch
from tests.support.service import ManualClock, eventually

DECLARED = '[tasks.a]\nsql = "SELECT {}"'


async def nodes_of_runs(service):
    return [
        row["node"] for row in await service.env.store.read("SELECT node FROM runs ORDER BY id")
    ]


async def test_a_change_on_one_node_is_seen_on_the_next_request_to_another(node):
    a, b = await node("a"), await node("b")
    for n in range(10):
        (a, b) = b, a
        await a.sql(task(f"c{n} AFTER c{n - 1}" if n else "c0"))
        assert len(await b.sql("SHOW TASKS")) == n + 1
    await a.sql("DROP TASK c9; EXECUTE TASK c0 AWAIT")
    assert await b.value("SELECT count(*) FROM t") == 9
    assert await b.column("SHOW NODES") == ["a", "b"]


async def test_edits_that_race_on_two_nodes_cannot_make_a_cycle(node):
    a, b = await node("a"), await node("b")
    await a.sql(tasks("x", "y"))
    edits = a.sql("ALTER TASK x ADD AFTER y"), b.sql("ALTER TASK y ADD AFTER x")
    answers = await asyncio.gather(*edits, return_exceptions=True)
    assert sorted("cycle" in str(answer) for answer in answers) == [False, True]


@pytest.mark.slow
async def test_three_nodes_fire_each_tick_once_and_share_the_runs(node):
    clock = ManualClock()
    nodes = [await node(name, 'lease = "1m"', clock=clock) for name in "abc"]
    await nodes[0].sql("".join(task(f"t{n} SCHEDULE = '1 minute'") for n in range(200)))
    await nodes[1].sql("SHOW NODES"), await nodes[2].sql("SHOW NODES")
    clock.advance("61s")  # past every node's turn, so all three race for each tick

    async def done():
        return await nodes[2].column("SHOW RUNS", "status") == ["SUCCEEDED"] * 200

    await eventually(done, timeout=60)
    assert await nodes[1].sql("SELECT count(*) n, count(DISTINCT x) d FROM t") == [
        {"n": 200, "d": 200}
    ]
    assert set(await nodes_of_runs(nodes[0])) == {"a", "b", "c"}


@pytest.mark.slow
async def test_overlap_and_warehouse_limits_hold_across_nodes(node, latch):
    a, b = [await node(name, warehouse="max_concurrency = 3") for name in "ab"]
    await a.sql(
        task("one", Latch.WAIT) + task("many OVERLAP_POLICY = ALLOW_ALL_OVERLAP", Latch.WAIT)
    )
    await asyncio.gather(*(each.sql("EXECUTE TASK one") for each in (a, b, a, b)))
    await latch.holds(1)
    await asyncio.gather(*(each.sql("EXECUTE TASK many") for each in (a, b) * 4))
    await latch.holds(3)
    await eventually(
        lambda: a.env.warehouse(None).slots.running + b.env.warehouse(None).slots.running > 4
    )
    assert await latch.waiting() == 3
    assert (await a.column("SHOW RUNS FOR one", "status")).count("EXECUTING") == 1
    await latch.open()
    await a.runs("many", 8)
    runs = sorted(await b.runs("one", 4), key=lambda run: run["start_time"])
    assert all(x["end_time"] <= y["start_time"] for x, y in zip(runs, runs[1:], strict=False))  # noqa: RUF007


async def test_any_node_can_cancel_continue_and_repair_a_run_on_another(node, latch):
    a, _ = await node("a"), await node("b")
    await a.sql(
        tasks("r NODE = b", ("s AFTER r", Latch.WAIT), ("u AFTER s", FAIL), "z FINALIZE = r")
    )
    await a.sql("ALTER TASK s SET BREAKPOINT")
    run_id = await a.value("EXECUTE TASK r AWAIT")
    assert await a.value(f"ALTER RUN '{run_id}' CONTINUE", "status") == "EXECUTING"
    await latch.holds(1)
    assert await a.value(f"ALTER RUN '{run_id}' CANCEL AWAIT", "status") == "CANCELLED"
    await latch.open()
    await a.sql(f"{MEND}; ALTER TASK s UNSET BREAKPOINT; EXECUTE TASK r RETRY LAST AWAIT")
    assert await ran(a) == "r s u z z"
    assert await nodes_of_runs(a) == ["b", "b"]


@pytest.mark.slow
async def test_a_pinned_flow_waits_for_its_node_and_can_be_cancelled_meanwhile(node):
    a = await node("a")
    await a.sql(task("r NODE = b"))
    first, second = await a.value("EXECUTE TASK r"), await a.value("EXECUTE TASK r")
    assert await a.value(f"ALTER RUN '{first}' CANCEL", "status") == "CANCELLED"
    await node("b")
    assert await a.value(f"WAIT '{second}'", "status") == "SUCCEEDED"


@pytest.mark.slow
async def test_a_begun_run_whose_node_is_away_says_so_and_can_be_cancelled(node):
    a, b = await node("a"), await node("b")
    await a.sql(tasks("r NODE = b OVERLAP_POLICY = ALLOW_ALL_OVERLAP", "s AFTER r"))
    await a.sql("ALTER TASK s SET BREAKPOINT")
    first, second = await a.value("EXECUTE TASK r AWAIT"), await a.value("EXECUTE TASK r AWAIT")
    await b.stop()
    assert 'need node "b"' in " ".join(await a.column("EXPLAIN TASK s", "explanation"))
    async with asyncio.timeout(20):
        assert await a.value(f"ALTER RUN '{first}' CANCEL", "status") == "CANCELLED"
        with pytest.raises(HeadraceError, match='needs node "b"'):
            await a.sql(f"ALTER RUN '{second}' CONTINUE")
    await b.start()
    assert [run["status"] for run in await a.runs("r", 2)] == ["CANCELLED", "SUCCEEDED"]


@pytest.mark.slow
async def test_a_node_that_missed_a_runs_start_and_handover_does_not_start_it_again(node):
    a = await node("a", service='lease = "2s"')
    await a.sql(tasks("r NODE = b OVERLAP_POLICY = ALLOW_ALL_OVERLAP", "s AFTER r"))
    await a.sql("ALTER TASK s SET BREAKPOINT")
    run_id = await a.value("EXECUTE TASK r")
    async with a.env.node.channel._delivering:  # it hears nothing meanwhile
        b = await node("b", service='lease = "2s"')
        await b.sql(f"WAIT '{run_id}'; ALTER TASK r UNSET NODE")
        await b.service.drain()
        await b.stop()
        await a.env.catalog.refresh()
        a.service.runner.advance("r")
        await a.env.store.write()
    await a.sql(f"WAIT '{run_id}'; ALTER RUN '{run_id}' CONTINUE AWAIT")
    assert await ran(a) == "r s"


async def test_a_node_can_tell_what_another_is_doing(node, latch):
    a, _ = await node("a"), await node("b")
    run_id = await a.value(task("r NODE = b", Latch.WAIT) + "EXECUTE TASK r")
    await latch.holds(1)
    assert list(await a.service.runner.drivers[run_id].open_attempts()) == ["r"]
    assert [await a.env.node.slots_taken(name) for name in ("main", "other")] == [1, 0]


@pytest.mark.slow
async def test_a_draining_node_hands_over_without_waiting_for_its_slowest_task(node, latch):
    a = await node("a", service='lease = "1h"')
    await a.sql(
        tasks(("slow", Latch.WAIT), "then AFTER slow", "idle") + "ALTER TASK idle SET BREAKPOINT"
    )
    paused = await a.value("EXECUTE TASK slow; EXECUTE TASK idle AWAIT")
    await latch.holds(1)
    b = await node("b", service='lease = "1h"')
    draining = asyncio.create_task(a.service.drain())

    async def handed_over():
        return await nodes_of_runs(b) == ["a", "b"]

    await eventually(handed_over)
    assert await b.value(f"ALTER RUN '{paused}' CONTINUE AWAIT", "status") == "SUCCEEDED"
    assert await b.column("SHOW NODES", "is_leader") == [False, True]
    await latch.open()
    await draining
    await b.runs("slow")
    assert await ran(b) == "idle slow then"


@pytest.mark.slow
async def test_a_draining_node_takes_no_slot_for_a_task_that_it_will_not_start(
    node, latch, connection
):
    limit = "max_concurrency = 2"
    a = await node("a", warehouse=limit)
    await a.sql(
        tasks(
            "r",
            ("slow AFTER r", Latch.WAIT),
            ("mid AFTER r", "SELECT pg_advisory_xact_lock_shared(8)"),
            "next AFTER mid",
        )
    )
    await connection.execute("SELECT pg_advisory_lock(8)")
    await a.sql("EXECUTE TASK r")
    await latch.holds(2)
    b = await node("b", warehouse=limit)
    draining = asyncio.create_task(a.service.drain())
    await eventually(lambda: b.env.node.leads)
    await connection.execute("SELECT pg_advisory_unlock(8)")

    async def next_is_ready():
        return await b.sql("SHOW HISTORY FOR TASK next")

    await eventually(next_is_ready)
    async with asyncio.timeout(20):
        await b.sql(task("other") + "EXECUTE TASK other AWAIT; EXECUTE TASK other AWAIT")
    await latch.open()
    await draining
    assert [run["status"] for run in await b.runs("r")] == ["SUCCEEDED"]


async def test_nodes_with_different_configs_never_overwrite_each_other(node, state):
    a, b = [await node(name, more=DECLARED.format(1)) for name in "ab"]
    with pytest.raises(HeadraceError, match=r'differs .* node\(s\) a, b, in task "a"'):
        await node("c", more=DECLARED.format(2))
    await a.reload(service=f'state = "{state}"\nnode = "a"', more=DECLARED.format(2))
    assert await b.value("DESC TASK a", "definition") == "SELECT 2"
    assert await b.column("SHOW NODES", "config") == ["current", "differs"]
    with pytest.raises(HeadraceError, match="differs"):
        await b.service.reload()
    await b.reload(service=f'state = "{state}"\nnode = "b"', more=DECLARED.format(2))
    assert await a.column("SHOW NODES", "config") == ["current", "current"]


async def test_a_namesake_and_a_version_that_cannot_share_are_refused(
    node, serve, state, tmp_path, monkeypatch
):
    await node("a", service='lease = "2s"')
    with pytest.raises(HeadraceError, match='"a" is already running'):
        await serve(folder=tmp_path / "other", service=f'state = "{state}"\nnode = "a"')
    newer = opening.migrations() | {9000: ["ALTER TABLE ticks ADD COLUMN note TEXT"]}
    monkeypatch.setattr(opening, "migrations", lambda: newer)
    with pytest.raises(HeadraceError, match=r"older nodes are using: a \(version"):
        await node("b")
