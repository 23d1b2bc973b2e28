"""What a serverless task's size does, how it moves, and what it counts as."""

from engine.model.names import Name
from engine.model.tasks import TaskDef
from engine.model.time import SECOND
from engine.runs.attempts.sizing import ACCOUNTING, Sizes
from tests.support.marks import on_postgres, on_sqlite
from tests.support.service import eventually

INITIAL = "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE"
SETTINGS = {
    "postgresql": "current_setting('work_mem') || ' ' || "
    "current_setting('max_parallel_workers_per_gather')",
    "sqlite": "(SELECT cache_size FROM pragma_cache_size)",
}


async def settings(service, options, dialect="postgresql"):
    body = f"CALL SYSTEM$SET_RETURN_VALUE({SETTINGS[dialect]})"
    await service.sql(f"CREATE OR REPLACE TASK t {options} AS {body}; EXECUTE TASK t AWAIT")
    return await service.value("SHOW HISTORY FOR TASK t", "return_value")


async def take(service, clock, connection, duration):
    """Run a task that waits for a lock while the clock moves on."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(1)")
        run_id = await service.value("EXECUTE TASK t")
        await eventually(lambda: connection.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"))
        clock.advance(duration)
    await service.sql(f"WAIT '{run_id}'")


@on_postgres
async def test_a_size_sets_memory_and_workers_within_the_bounds(serve):
    service = await serve(warehouse="max_work_mem_mb = 100\nmax_parallel_workers = 5")
    found = [
        await settings(service, f"{INITIAL} = {size}") for size in ("S", "M", "L", "XXL", "XS")
    ]
    assert found == ["16MB 2", "32MB 3", "64MB 4", "100MB 5", "4MB 2"]
    assert await settings(service, f"WAREHOUSE = main {INITIAL} = L") == "4MB 2"


@on_postgres
async def test_a_size_never_takes_from_a_tuned_server(serve, connection, address):
    for setting in ("work_mem = '48MB'", "max_parallel_workers_per_gather = 6"):
        await connection.execute(f"ALTER DATABASE {address.rpartition('/')[2]} SET {setting}")
    service = await serve()
    found = [await settings(service, f"{INITIAL} = {size}") for size in ("XS", "S", "L")]
    assert found == ["48MB 6", "48MB 6", "64MB 6"]


@on_sqlite
async def test_on_sqlite_a_size_sets_the_page_cache_for_that_task_alone(service):
    assert await settings(service, f"{INITIAL} = MEDIUM", "sqlite") == "-32768"
    assert await settings(service, "", "sqlite") == "-2000"


def test_only_a_streak_moves_a_size_and_only_within_its_bounds():
    options = {
        INITIAL.lower(): "MEDIUM",
        "serverless_task_min_statement_size": "SMALL",
        "serverless_task_max_statement_size": "LARGE",
    }
    task, sizes = TaskDef(Name("t"), "", options=options), Sizes()

    def after(*seconds):
        for each in seconds:
            sizes.learn(task, each * SECOND)
        return sizes.of(task)

    assert after(90, 90, 30, 90, 90, 1, 90, 90) == "MEDIUM"
    assert after(90) == "LARGE"
    assert after(*[90] * 9) == "LARGE"
    assert after(1, 1, 1) == "MEDIUM"
    assert after(*[1] * 9) == "SMALL"
    assert sizes.of(TaskDef(Name("t"), "", options={INITIAL.lower(): "XLARGE"})) == "XLARGE"


@on_postgres
async def test_a_size_follows_successes_across_restarts_until_its_task_is_dropped(
    serve, state, clock, connection
):
    service = await serve(clock, service=state)
    create = "CREATE TASK t AS SELECT pg_advisory_xact_lock(1), (SELECT 1 / n FROM divisor)"
    await service.sql(f"CREATE TABLE divisor AS SELECT 1 AS n; {create}")
    await take(service, clock, connection, "2m")
    await take(service, clock, connection, "2m")
    await service.sql("UPDATE divisor SET n = 0")
    await take(service, clock, connection, "2m")
    assert await service.value("DESC EXTENDED TASK t", "size") == "XSMALL"
    await service.restart()
    await service.sql("UPDATE divisor SET n = 1")
    await take(service, clock, connection, "2m")
    await service.restart()
    assert await service.value("DESC EXTENDED TASK t", "size") == "SMALL"
    await service.sql(f"DROP TASK t; {create}")
    await service.restart()
    assert await service.value("DESC EXTENDED TASK t", "size") == "XSMALL"


@on_postgres
async def test_credits_follow_time_rate_and_size(serve, state, clock, connection):
    service = await serve(clock, service=state, warehouse="credits_per_hour = 4")
    for options in ("WAREHOUSE = main", "", f"{INITIAL} = MEDIUM"):
        await service.sql(f"CREATE OR REPLACE TASK t {options} AS SELECT pg_advisory_xact_lock(1)")
        await take(service, clock, connection, "30m")
    usage = "SELECT credits_used FROM snowflake.account_usage.{} ORDER BY instance_id".format
    assert await service.column(usage("task_history")) == [2, 3, 12]
    [serverless] = await service.results(usage("serverless_task_history"))
    assert (serverless.rows, serverless.notices) == ([[3], [12]], [ACCOUNTING])

    # A failed attempt counts too, and the total outlasts the history.
    await service.reload(
        service=f'{state}\nserverless_rate = 2\nhistory_retention = "1h"',
        warehouse='credits_per_hour = "4"',
    )
    await service.sql("""CREATE OR REPLACE TASK t RETRIES = 1 RETRY_DELAY = '0s'
        AS BEGIN SELECT pg_advisory_xact_lock(1); SELECT 1 / 0; END""")
    await take(service, clock, connection, "15m")
    clock.advance("1d")

    async def pruned():
        return not await service.sql("SHOW RUNS")

    await eventually(pruned)
    assert await service.value("SHOW WAREHOUSES", "credits_used") == 2 + 3 + 12 + 2
