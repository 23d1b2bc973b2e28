"""A copy runs where both warehouses' URLs are."""

import sqlite3
from contextlib import closing

import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import on_sqlite
from tests.support.service import eventually

pytestmark = [pytest.mark.slow, on_sqlite]

DEFAULT = 'default_warehouse = "main"'
COPY = "COPY INTO t FROM WAREHOUSE shop s SCHEMA_EVOLUTION = TRUE"
SHOP = """USE WAREHOUSE shop; CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1);
    CREATE STREAM s ON TABLE t SHOW_INITIAL_ROWS = TRUE"""


def shop(queue=None, file=None):
    url = f'url = "sqlite:///{file}"' if file else ""
    return f"[warehouses.shop]\n{url}\n" + (f'task_queue = "{queue}"' if queue else "")


async def test_a_worker_that_has_both_mirrors_with_the_owners_grants(fleet, tmp_path):
    await fleet.worker(service=DEFAULT, more=shop(fleet.queue, tmp_path / "shop.db"))
    service = await fleet.service(service=DEFAULT, more=shop(fleet.queue))
    await service.sql(SHOP)
    with pytest.raises(HeadraceError, match="they copy in tasks alone"):
        await service.sql(COPY)
    await service.sql(f"CREATE TASK m WHEN SYSTEM$STREAM_HAS_DATA('s') AS {COPY}")
    await service.runs("m")
    await service.sql("USE WAREHOUSE shop; UPDATE t SET id = 2")

    async def is_level():
        return await service.column("SELECT id FROM t") == [2]

    await eventually(is_level)
    await service.sql(
        "CREATE ROLE r; GRANT USAGE ON WAREHOUSE main TO ROLE r;"
        "CREATE TASK x AS COPY INTO t FROM WAREHOUSE shop t; GRANT OWNERSHIP ON TASK x TO ROLE r"
    )
    assert 'USAGE on warehouse "shop"' in (await service.run("x"))["message"]


@pytest.mark.parametrize("has_url", [True, False])
async def test_create_task_says_when_no_queue_has_both(fleet, tmp_path, has_url):
    theirs = shop(file=tmp_path / "shop.db") if has_url else shop("elsewhere")
    service = await fleet.service(service=DEFAULT, more=theirs)
    with pytest.raises(HeadraceError, match='no task queue has both warehouse "main"'):
        await service.sql(f"CREATE TASK m AS {COPY}")
    with pytest.raises(HeadraceError, match="only the service has the history"):
        await service.sql("CREATE TASK h AS COPY INTO t FROM HISTORY (SELECT 1 AS n)")


async def test_the_service_runs_it_if_only_the_service_has_both(fleet, tmp_path, address):
    url = f'url = "sqlite:///{address}"'
    service = await fleet.service(service=DEFAULT, warehouse=url, more=shop(file=tmp_path / "s.db"))
    await service.sql(SHOP)
    [created] = await service.results(f"CREATE TASK m AS {COPY}")
    assert "runs in the service" in " ".join(created.notices)
    assert (await service.run("m"))["status"] == "SUCCEEDED"
    with closing(sqlite3.connect(address)) as target:
        assert target.execute("SELECT id FROM t").fetchall() == [(1,)]
