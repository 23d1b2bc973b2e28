"""A task's WHEN may name streams in warehouses other than its own."""

import pytest

from engine.model.errors import HeadraceError
from engine.streams import signals
from tests.support.marks import everywhere, on_every_executor, on_postgres, on_sqlite
from tests.support.service import ManualClock, eventually

OTHERS = """
    [warehouses.east]\nurl = "sqlite:///east.db"
    [warehouses.west]\nurl = "sqlite:///west.db"
"""
TABLE = "USE WAREHOUSE {0}; CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE STREAM {0}s ON TABLE t"
EAST, WEST, MAIN = (f"SYSTEM$STREAM_HAS_DATA('{each}s')" for each in ("east", "west", "main"))


@pytest.fixture
async def service(serve, monkeypatch):
    monkeypatch.setattr(signals, "POLL_SECONDS", 0.02)
    service = await serve(ManualClock(), service='default_warehouse = "main"', more=OTHERS)
    await service.sql(f"{TABLE.format('east')}; {TABLE.format('west')}")
    return service


async def insert(service, warehouse, key):
    await service.sql(f"USE WAREHOUSE {warehouse}; INSERT INTO t VALUES ({key})")


async def holds(service, warehouse, keys):
    async def probe():
        return await service.column(f"USE WAREHOUSE {warehouse}; SELECT * FROM seen ORDER BY 1")

    async def complete():
        return await probe() == keys

    await eventually(complete, f"{keys} in {warehouse}")


@pytest.mark.slow
@on_every_executor
async def test_either_of_two_warehouses_starts_a_task_in_a_third(service):
    await service.sql(f"""
        CREATE TABLE seen (id INTEGER PRIMARY KEY);
        CREATE TASK take WHEN {EAST} OR {WEST} AS BEGIN
            COPY INTO seen FROM WAREHOUSE east easts; COPY INTO seen FROM WAREHOUSE west wests;
        END
    """)
    await insert(service, "west", 1)
    await holds(service, "main", [1])
    await insert(service, "east", 2)
    await holds(service, "main", [1, 2])
    runs = await service.runs("take", 2)
    assert [(run["trigger"], run["status"]) for run in runs] == [("STREAM", "SUCCEEDED")] * 2


@pytest.mark.slow
@everywhere
async def test_and_waits_for_both_warehouses(service):
    await service.sql(TABLE.format("main"))
    await service.sql(f"""
        USE WAREHOUSE west; CREATE TABLE seen (id INTEGER PRIMARY KEY);
        CREATE TASK witness WAREHOUSE = west WHEN {MAIN} AS SELECT 1;
        CREATE TASK take WAREHOUSE = west WHEN {MAIN} AND {EAST} AS BEGIN
            COPY INTO seen FROM WAREHOUSE main mains; COPY INTO seen FROM WAREHOUSE east easts;
        END
    """)
    await insert(service, "main", 1)
    await service.runs("witness")
    assert await service.sql("SHOW RUNS FOR take") == []
    await insert(service, "east", 2)
    await holds(service, "west", [1, 2])
    assert [run["status"] for run in await service.runs("take")] == ["SUCCEEDED"]


@pytest.mark.slow
@on_sqlite
async def test_a_stream_that_someone_else_empties_no_longer_holds_a_task_back(service):
    await insert(service, "west", 1)
    await service.sql(f"""
        CREATE TASK take WHEN {EAST} AND NOT {WEST} AS SELECT 1;
        CREATE TASK witness WHEN {WEST} AS SELECT 1
    """)
    await service.runs("witness")
    await service.sql("USE WAREHOUSE west; CREATE TABLE seen AS SELECT id FROM wests")
    await insert(service, "east", 2)

    async def has_run():
        service.clock.advance("5s")
        return await service.sql("SHOW RUNS FOR take")

    await eventually(has_run)
    assert (await service.runs("take"))[0]["status"] == "SUCCEEDED"


@pytest.mark.slow
@on_postgres
async def test_a_warehouse_that_hangs_holds_up_no_other(service, connection):
    await service.sql(TABLE.format("main"))
    await service.sql("USE WAREHOUSE west; CREATE TABLE seen (id INTEGER PRIMARY KEY)")
    async with connection.transaction():
        await connection.execute("LOCK TABLE headrace.streams")
        await service.sql(f"""
            CREATE TASK take WAREHOUSE = west WHEN {EAST} OR {MAIN}
            AS COPY INTO seen FROM WAREHOUSE east easts
        """)
        await insert(service, "east", 1)
        await holds(service, "west", [1])


@on_sqlite
async def test_asking_takes_usage_on_the_streams_warehouse(service):
    await insert(service, "east", 1)
    await service.sql("""
        CREATE USER ann; CREATE ROLE etl; GRANT ROLE etl TO USER ann;
        GRANT CREATE TASK TO ROLE etl; GRANT USAGE ON WAREHOUSE main TO ROLE etl
    """)
    create = f"CREATE TASK take SCHEDULE = '60 minutes' WHEN {EAST} AS SELECT 1"
    for statement in (create, f"EVALUATE {EAST}"):
        with pytest.raises(HeadraceError, match='"easts" does not exist'):
            await service.sql(statement, "ann")
    await service.sql("GRANT USAGE ON WAREHOUSE east TO ROLE etl")
    assert await service.sql(f"EVALUATE {EAST} AS a; SELECT {EAST} AS a", "ann") == [{"a": True}]
    await service.sql(create, "ann")
    assert (await service.run("take"))["status"] == "SUCCEEDED"
    await service.sql("REVOKE USAGE ON WAREHOUSE east FROM ROLE etl")
    assert (await service.run("take"))["status"] == "FAILED"


@on_sqlite
async def test_create_task_says_when_nothing_consumes_the_stream(service):
    async def notices(body, more=""):
        statement = (
            f"CREATE OR REPLACE TASK take SCHEDULE = '60 minutes' {more} WHEN {EAST} AS {body}"
        )
        return " ".join((await service.results(statement))[-1].notices)

    await service.sql("CREATE STAGE out URL = 'out'")
    assert "COPY INTO .. FROM WAREHOUSE east easts" in await notices("SELECT 1")
    assert "nothing in this flow consumes" in await notices("COPY INTO u FROM WAREHOUSE east t")
    assert "nothing in this flow consumes" in await notices("INSERT INTO u SELECT * FROM easts")
    assert await notices("COPY INTO u FROM WAREHOUSE east easts") == ""
    assert await notices("COPY INTO u FROM WAREHOUSE East (SELECT id FROM easts)") == ""
    for source in ("easts", "(SELECT id FROM easts)"):
        assert await notices(f"COPY INTO @out/a.csv FROM {source}", "WAREHOUSE = east") == ""
    await notices("SELECT 1")
    await service.sql(
        "CREATE TASK later WAREHOUSE = east AFTER take AS INSERT INTO u SELECT * FROM easts"
    )
    assert not (await service.results(f"ALTER TASK take MODIFY WHEN {EAST}"))[-1].notices
    with pytest.raises(HeadraceError, match='is in warehouse "east", and the task runs in "main"'):
        await notices("SELECT 1", "CONSUMES = (easts)")
