import asyncio

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import StateUnavailable, WarehouseError
from engine.runs.attempts import eviction
from tests.support.service import Served, eventually
from tests.support.warehouses import warehouse_at

SETTINGS = """
    SELECT current_setting('search_path'), current_setting('work_mem'), current_user::text,
    current_setting('TimeZone'), current_setting('application_name'),
    coalesce(current_setting('app.tenant', true), ''), current_setting('tcp_keepalives_idle')
"""
TWO_SCHEMAS = "CREATE TABLE t (n text); CREATE SCHEMA other; CREATE TABLE other.t (n text)"
roomy = pytest.mark.parametrize("pool_size", [4])


async def say(connection, *statements):
    return [await connection.show(sql, 100) for sql in statements][-1]


@pytest.mark.parametrize("autocommit", ["FALSE", "TRUE"])
async def test_a_task_has_its_own_settings_and_leaves_none(service, application, autocommit):
    await application.execute(TWO_SCHEMAS)
    await application.execute("SET search_path = other; SET default_transaction_read_only = on")
    before = tuple(await application.fetchrow(SETTINGS))
    await service.sql(f"""
        CREATE TASK big USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE = 'XLARGE'
          TIMEZONE = 'Asia/Shanghai' QUERY_TAG = 'tagged' AUTOCOMMIT = {autocommit}
          WHEN (SELECT current_schema()) = 'public'
        AS BEGIN
          SET app.tenant = 7;
          INSERT INTO t SELECT concat_ws(' ', current_setting('work_mem'),
            current_setting('TimeZone'), current_setting('app.tenant'));
          SET ROLE pg_monitor;
        END""")
    run = await service.run("big")
    assert run["status"] == "SUCCEEDED", run
    assert await application.fetchval("SELECT n FROM public.t") == "128MB Asia/Shanghai 7"
    assert tuple(await application.fetchrow(SETTINGS)) == before


async def test_a_session_keeps_its_settings_to_itself(connection, application):
    await application.execute(TWO_SCHEMAS)
    before = tuple(await application.fetchrow(SETTINGS))
    await say(connection, 'SET search_path = "No Such", other', "SET app.tenant = '7'")
    await say(connection, "BEGIN", "SET work_mem = '9MB'", "SET LOCAL TimeZone = 'Japan'", "COMMIT")
    await say(connection, "BEGIN", "SET work_mem = '1MB'", "ROLLBACK", "COMMIT")
    await say(connection, "INSERT INTO t VALUES ('x')", "SET ROLE pg_monitor")
    assert tuple(await application.fetchrow(SETTINGS)) == before
    assert await application.fetchval("SELECT count(*) FROM other.t") == 1
    [row] = (await say(connection, SETTINGS)).rows
    assert row[:6] == ('"No Such", other', "9MB", "pg_monitor", "UTC", "headrace", "7")


async def test_failures_leave_nothing_behind(connection, application):
    await application.execute("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    before = tuple(await application.fetchrow(SETTINGS))
    await say(connection, "SET work_mem = '9MB'")
    with pytest.raises(WarehouseError, match="duplicate key"):
        await say(connection, "INSERT INTO t VALUES (1), (1)")
    assert tuple(await application.fetchrow(SETTINGS)) == before
    with pytest.raises(WarehouseError, match="division"):
        await say(connection, "BEGIN", "SELECT 1 / 0")
    assert (await say(connection, "COMMIT")).message == "ROLLBACK"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(say(connection, "SELECT pg_sleep(60)"), 0.3)
    assert tuple(await application.fetchrow(SETTINGS)) == before
    assert (await say(connection, "SHOW work_mem")).rows == [("9MB",)]


async def test_what_cannot_outlive_a_transaction_is_dropped_and_said_to_be(connection, application):
    for sql, cause in (
        ("SELECT pg_try_advisory_lock(42)", "an advisory lock cannot outlive"),
        ("CREATE TEMP TABLE scratch (n int)", "a temporary table cannot outlive"),
        ("PREPARE p AS SELECT 1", "PREPARE"),
    ):
        with pytest.raises(WarehouseError, match=cause):
            await say(connection, sql)
    left = "SELECT to_regclass('scratch'), count(*) FROM pg_locks WHERE objid = 42"
    assert tuple(await application.fetchrow(left)) == (None, 0)
    await say(connection, "BEGIN", "CREATE TEMP TABLE scratch (n int)", "TABLE scratch", "COMMIT")
    assert "a temporary table" in connection.notices[-1]
    await application.execute("SELECT pg_advisory_lock(42)")
    await say(connection, "SELECT 1")
    assert tuple(await application.fetchrow(left)) == (None, 1)


async def test_what_cannot_run_in_a_transaction_runs_only_if_it_needs_no_setting(connection):
    await say(connection, "CREATE TABLE t (n int)", "SET work_mem = '9MB'")
    await connection.fetch("SELECT ARRAY[t] FROM t")  # a type that the driver must look up
    assert (await say(connection, "VACUUM t")).message == "VACUUM"
    with pytest.raises(WarehouseError, match="search_path"):
        await say(connection, "SET search_path = other", "VACUUM t")


@roomy
async def test_a_load_and_a_stream_feed_tasks_that_commit_once(service, application, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "a.csv").write_text("id,city\n1,上海\n2,Lyon\n", encoding="utf-8")
    await service.sql("""
        CREATE TABLE trips (id int PRIMARY KEY, city text);
        CREATE TABLE seen (id int, city text);
        CREATE STAGE inbox URL = 'inbox';
        CREATE STREAM changes ON TABLE trips;
        CREATE TASK mirror WHEN SYSTEM$STREAM_HAS_DATA('changes')
          AS INSERT INTO seen SELECT id, city FROM changes;
        CREATE TASK load AS COPY INTO trips FROM @inbox FILE_FORMAT = (TYPE = CSV SKIP_HEADER = 1)
    """)
    for _ in range(2):
        assert (await service.run("load"))["status"] == "SUCCEEDED"
    await application.execute("INSERT INTO trips VALUES (3, 'Oslo')")
    await eventually(lambda: application.fetchval("SELECT count(*) >= 3 FROM seen"))
    runs = await service.runs("mirror")
    assert await service.column("SELECT city FROM seen ORDER BY id") == ["上海", "Lyon", "Oslo"]
    committed = sum(run["status"] == "SUCCEEDED" for run in runs)
    assert await application.fetchval("SELECT count(*) FROM headrace.receipts") >= 2 + committed


@roomy
async def test_a_receipt_is_found_and_a_frozen_holder_is_ended(warehouse, connection):
    assert await connection.receipts.claim("done") is None
    await connection.commit(last=True)
    assert await connection.receipts.claim("frozen") is None
    async with warehouse.connect() as other:
        assert await eviction.look(warehouse, other, "done") is not None
        assert await eviction.look(warehouse, other, "frozen") is None


@pytest.mark.parametrize(
    ("settings", "is_pooled"),
    [
        ({}, True),
        ({"server_round_robin": 1, "min_pool_size": 2}, True),
        ({"pool_mode": "session"}, False),
    ],
)
async def test_only_a_pooler_that_shares_sessions_counts(
    direct, start_pgbouncer, settings, is_pooled
):
    connection = await warehouse_at(start_pgbouncer(**settings).url(direct), "w").open()
    await connection.close()
    assert connection.is_pooled is is_pooled


@pytest.mark.parametrize("mode", ["transaction", "session"])
async def test_check_names_the_pooler_and_refuses_it_for_the_state(
    address, direct, start_pgbouncer, tmp_path, mode
):
    ignored = "search_path,plan_cache_mode,idle_in_transaction_session_timeout"
    state = start_pgbouncer(pool_mode=mode, ignore_startup_parameters=ignored).url(direct)
    served = Served(tmp_path, address, service=f'state = "{state}"')
    found = {each.subject: each async for each in check(load_config(tmp_path / "config.toml"))}
    assert (found["warehouse main"].level, found["state"].level) == ("ok", "error")
    assert all("pooler" in found[subject].message for subject in ("warehouse main", "state"))
    with pytest.raises(StateUnavailable, match="pooler"):
        await served.start()
