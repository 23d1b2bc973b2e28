"""A root with a stream in its WHEN and no schedule runs when changes arrive."""

import asyncio

import pytest

from engine.model.names import Name
from engine.model.time import SECOND
from engine.scheduling.streams import triggers
from engine.scheduling.streams.triggers import LastRun, next_run
from engine.streams import signals
from engine.streams.registry import capture_of
from engine.streams.status import Mark, has_data, mark, status
from tests.support.marks import everywhere, on_postgres, on_servers
from tests.support.service import ManualClock, eventually

pytestmark = pytest.mark.slow

SETUP = """
    CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE u (id INTEGER PRIMARY KEY);
    CREATE TABLE seen (id INTEGER);
    CREATE STREAM s ON TABLE t; CREATE STREAM z ON TABLE u;
    CREATE TASK witness WHEN stream_has_data('z') AS INSERT INTO seen SELECT id FROM z WHERE 0 = 1;
"""
TAKE = "CREATE TASK take {} WHEN stream_has_data('s') AS INSERT INTO seen SELECT id FROM s"


@pytest.fixture
async def service(serve, monkeypatch):
    monkeypatch.setattr(signals, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(signals, "SWEEP_SECONDS", 600)  # it would hide a commit that a poll missed
    service = await serve(ManualClock())
    await service.sql(SETUP)
    return service


async def settled_runs(service, flow):
    """Count a flow's runs once the watcher has gone round, which another task's run proves."""
    for _ in range(2):
        count = len(await service.sql("SHOW RUNS FOR witness"))
        await service.sql(f"INSERT INTO u VALUES ({count})")
        await service.runs("witness", count + 1)
    return len(await service.sql(f"SHOW RUNS FOR {flow}"))


@everywhere
async def test_each_change_is_taken_once_while_writers_go_on(service, warehouse):
    await service.sql(TAKE.format(""))
    await service.sql(TAKE.format("").replace("TASK take", "TASK rival"))

    async def write(first):
        async with warehouse.connect() as connection:
            for key in range(first, first + 40):
                await connection.execute(f"INSERT INTO t VALUES ({key})")

    await asyncio.gather(write(0), write(40))

    async def done():
        return await service.value("SELECT count(*) FROM seen") >= 80

    await eventually(done)
    assert await service.column("SELECT id FROM seen ORDER BY id") == list(range(80))
    runs = await service.sql("SHOW RUNS")
    assert {run["trigger"] for run in runs} == {"STREAM"}
    assert "FAILED" not in {run["status"] for run in runs}


@everywhere
async def test_changes_from_while_it_was_stopped_or_suspended_start_it(service, connection):
    await service.sql(TAKE.format(""))
    await service.stop()
    await connection.execute("INSERT INTO t VALUES (1)")
    await service.start()
    await service.runs("take")
    await service.sql("ALTER TASK take SUSPEND; INSERT INTO t VALUES (2)")
    assert await settled_runs(service, "take") == 1
    await service.sql("ALTER TASK take RESUME")
    await service.runs("take", 2)
    assert await service.column("SELECT id FROM seen ORDER BY id") == [1, 2]


async def test_a_schedule_makes_when_a_gate_alone(service):
    await service.sql(TAKE.format("") + "; CREATE SCHEDULE daily FOR take SCHEDULE = '1 day'")
    await service.sql("INSERT INTO t VALUES (1)")
    assert await settled_runs(service, "take") == 0
    await service.sql("DROP SCHEDULE daily")
    await service.runs("take")
    assert "gets changes" in str(await service.sql("EXPLAIN TASK take"))


async def test_a_body_that_does_not_consume_does_not_spin_even_if_it_feeds_itself(service):
    await service.sql(
        """CREATE TASK idle WHEN stream_has_data('s') AS SELECT * FROM s;
        CREATE TABLE w (id INTEGER); CREATE STREAM y ON TABLE w;
        CREATE TASK feeds WHEN stream_has_data('y') AS INSERT INTO w VALUES (1);
        INSERT INTO t VALUES (1); INSERT INTO w VALUES (1)"""
    )
    await service.runs("feeds")
    assert await settled_runs(service, "feeds") == 1
    service.clock.advance("1h")
    assert await settled_runs(service, "idle") == 1
    await service.sql("INSERT INTO t VALUES (2)")
    assert await settled_runs(service, "idle") == 2


async def test_a_failed_run_is_tried_again_later(service):
    await service.sql(TAKE.format("SUSPEND_TASK_AFTER_NUM_FAILURES = 9").replace("seen", "later"))
    await service.sql("INSERT INTO t VALUES (1)")
    await service.runs("take")
    await service.reload()
    await service.sql("CREATE TABLE later (id INTEGER)")
    assert await settled_runs(service, "take") == 1
    service.clock.advance("30s")
    assert await settled_runs(service, "take") == 2
    assert [run["status"] for run in await service.runs("take")] == ["FAILED", "SUCCEEDED"]


@everywhere
async def test_and_waits_for_both_streams_without_a_skipped_run(service):
    await service.sql(
        """CREATE TABLE w (id INTEGER); CREATE STREAM y ON TABLE w;
        CREATE TASK pair WHEN stream_has_data('s') AND stream_has_data('y')
        AS INSERT INTO seen SELECT s.id + y.id FROM s, y; INSERT INTO t VALUES (1)"""
    )
    assert await settled_runs(service, "pair") == 0
    await service.sql("INSERT INTO w VALUES (2)")
    await service.runs("pair")
    assert await service.column("SELECT id FROM seen") == [3]


@on_postgres
async def test_polling_goes_on_after_a_lost_connection(service, connection, monkeypatch):
    monkeypatch.setattr(triggers, "RECONNECT_SECONDS", 0.01)
    await service.sql(TAKE.format(""))
    await settled_runs(service, "take")
    await connection.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    await connection.execute("INSERT INTO t VALUES (1)")
    assert (await service.runs("take"))[0]["status"] == "SUCCEEDED"


@everywhere
async def test_changes_that_cancel_out_drain_without_a_run(service):
    await service.sql("INSERT INTO t VALUES (1), (2); DELETE FROM t")
    assert await service.value("DESC STREAM s", "backlog_size") == 4
    await service.sql(TAKE.format(""))
    assert await settled_runs(service, "take") == 0
    assert await service.value("DESC STREAM s", "backlog_size") == 0


@on_postgres
async def test_looking_takes_no_lock_that_could_abort_a_serializable_writer(stocked):
    db = stocked
    stream = await db.stream()
    await db.ours.execute("SET default_transaction_isolation = serializable")
    await db.write("INSERT INTO t VALUES (4, 'd')", "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")
    assert await signals.Signals(db.ours, asyncio.Event()).poll([stream.name]) == {"s"}
    assert (await mark(stream, db.ours)).size == 1
    assert await has_data(stream, db.ours)
    assert (await status(stream, db.ours, 0)).backlog.size == 1
    changes = capture_of(db.ours, stream.name).changes
    assert not await db.ours.fetch(
        f"SELECT FROM pg_locks WHERE mode = 'SIReadLock' AND relation = '{changes}'::regclass"
    )


@on_servers
async def test_a_commit_long_after_its_write_starts_it(service, connection):
    await service.sql(TAKE.format(""))
    async with connection.transaction():
        await connection.execute("INSERT INTO t VALUES (1)")
        assert await settled_runs(service, "take") == 0
    await service.runs("take")
    assert await service.column("SELECT id FROM seen") == [1]


async def test_a_broken_stream_holds_up_no_other(service, connection):
    await service.sql(TAKE.format(""))
    await connection.execute(f"ALTER TABLE {capture_of(connection, Name('s')).changes} RENAME TO x")
    assert await settled_runs(service, "take") == 0
    assert "cannot be read" in str(await service.sql("EXPLAIN TASK take"))


@pytest.mark.parametrize(
    "task",
    [
        TAKE.format("USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS = 600"),
        "CREATE TASK take WHEN stream_has_data('s') AS SELECT 1",
    ],
)
async def test_a_commit_does_not_have_the_backlog_counted(service, connection, monkeypatch, task):
    counts = []

    async def counting(stream, connection):
        counts.append(str(stream.name))
        return await mark(stream, connection)

    await service.sql(f"{task}; INSERT INTO t VALUES (0)")
    assert await settled_runs(service, "take") == 1
    await service.sql("INSERT INTO t VALUES (-1)")
    assert await settled_runs(service, "take") == 1
    monkeypatch.setattr(triggers, "mark", counting)
    # As if each image were a few million.
    monkeypatch.setattr(triggers, "_REST_SECONDS_PER_IMAGE", 100)
    await service.sql("DROP TASK witness")
    for key in range(1, 11):
        await connection.execute(f"INSERT INTO t VALUES ({key})")
        await asyncio.sleep(signals.POLL_SECONDS)
    assert counts.count("s") <= 1
    service.clock.advance("10m")
    await service.runs("take", 2)


@pytest.mark.parametrize(
    ("now", "succeeded", "idle_runs", "interval", "seconds"),
    [
        (Mark(1, 1, 9, 8), True, 0, 0, 100),  # new changes after a run that consumed
        (Mark(1, 1, 9, 8), True, 0, 30, 130),
        (Mark(1, 1, 5, None), True, 0, 0, None),
        (Mark(2, 2, 5, None), True, 0, 0, 102),  # a late commit is news too
        (Mark(2, 2, 9, None), True, 99, 0, 161),
        (Mark(1, 1, 5, None), False, 1, 0, 161),
        (Mark(1, 1, 5, None), False, 99, 0, 401),
    ],
)
def test_pace(now, succeeded, idle_runs, interval, seconds):
    last = LastRun({"s": Mark(1, 1, 5, None)}, 100 * SECOND, 101 * SECOND, succeeded, idle_runs)
    assert next_run(last, {"s": now}, ["s"], interval * SECOND) == (seconds and seconds * SECOND)
