"""With workers, WHEN reaches another warehouse's stream from wherever its task runs."""

import pytest

from tests.support.marks import on_sqlite

pytestmark = [pytest.mark.slow, on_sqlite]

DEFAULT = 'default_warehouse = "main"'
STREAM = "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE STREAM s ON TABLE t"
MIRROR = """
    CREATE TASK mirror WHEN SYSTEM$STREAM_HAS_DATA('s')
    AS COPY INTO t FROM WAREHOUSE shop s SCHEMA_EVOLUTION = TRUE
"""


async def explanation(service, task):
    return " ".join(await service.column(f"EXPLAIN TASK {task}", "explanation"))


async def test_a_mirror_whose_warehouses_only_a_worker_reaches(fleet):
    shop = f'[warehouses.shop]\ntask_queue = "{fleet.queue}"\n'
    await fleet.worker(service=DEFAULT, more=f'{shop}url = "sqlite:///shop.db"')
    service = await fleet.service(service=DEFAULT, more=shop)
    await service.sql(f"USE WAREHOUSE shop; {STREAM}; INSERT INTO t VALUES (1); {MIRROR}")
    assert [run["status"] for run in await service.runs("mirror")] == ["SUCCEEDED"]
    assert await service.column("SELECT id FROM t") == [1]
    assert await service.value("EVALUATE SYSTEM$STREAM_HAS_DATA('s')") is False
    assert await service.value("SHOW STREAMS", "lag") == 0
    assert f'on a worker of task queue "{fleet.queue}"' in await explanation(service, "mirror")
    await service.sql("""
        CREATE TASK pull AS COPY INTO t FROM WAREHOUSE shop t INCREMENTAL_BY = id;
        EXECUTE TASK pull AWAIT
    """)
    assert await service.column("SHOW COPY POSITIONS", "position") == ["1"]
    assert 'Its position is "1"' in await explanation(service, "pull")

    await service.sql("""
        CREATE ROLE r; GRANT USAGE ON WAREHOUSE main TO ROLE r;
        CREATE TASK ask SCHEDULE = '60 minutes' WHEN NOT SYSTEM$STREAM_HAS_DATA('s') AS SELECT 1;
        GRANT OWNERSHIP ON TASK ask TO ROLE r
    """)
    assert (await service.run("ask"))["status"] == "FAILED"
    await service.sql("GRANT USAGE ON WAREHOUSE shop TO ROLE r")
    assert (await service.run("ask"))["status"] == "SUCCEEDED"


async def test_a_task_in_the_service_asks_a_worker_about_a_stream(fleet):
    await fleet.worker()
    local = '[warehouses.local]\nurl = "sqlite:///local.db"'
    service = await fleet.service(service=DEFAULT, more=local)
    await service.sql(f"""
        {STREAM}; INSERT INTO t VALUES (1);
        CREATE TASK told WAREHOUSE = local WHEN SYSTEM$STREAM_HAS_DATA('s') AS SELECT 1
    """)
    assert [run["status"] for run in await service.runs("told")] == ["SUCCEEDED"]
