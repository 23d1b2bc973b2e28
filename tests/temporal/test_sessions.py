"""Results and sessions on a warehouse that only workers can reach."""

import asyncio

import pytest

from engine.model.errors import HeadraceError, WarehouseError
from tests.support.marks import on_duckdb, on_postgres
from tests.support.process import headrace
from tests.support.service import eventually
from tests.web.console.visitor import Visitor
from tests.web.console.worksheet import Sheet


@on_postgres
async def test_values_and_limits_are_those_of_a_direct_connection(remote):
    [result] = await remote.results("SELECT date 'infinity', interval '1 month', 0.1::real")
    assert result.rows == [("infinity", "1 mon", 0.1)]
    wide = "SELECT i, repeat('x', 5000) FROM generate_series(1, {}) i"
    assert await remote.column(wide.format(100)) == list(range(1, 101))
    with pytest.raises(WarehouseError, match="over 16 MB"):
        await remote.sql(wide.format(100_000))
    async with remote.env.warehouse(None).connect() as connection:
        assert not await connection.has_state()
        await connection.show("SELECT pg_try_advisory_lock(42)", 1)
        assert await connection.has_state()


@on_postgres
async def test_status_is_unknown_until_a_worker_can_be_asked(fleet, monkeypatch):
    monkeypatch.setattr("engine.temporal.warehouses.TROUBLE_KEPT_SECONDS", 0)
    service = await fleet.service()

    async def is_up():
        return await service.value("SHOW WAREHOUSES", "status") == "UP"

    assert await service.value("SHOW WAREHOUSES", "status") == "UNKNOWN"
    await fleet.worker()
    await eventually(is_up)


@on_postgres
async def test_a_worksheet_on_a_worker_previews_and_keeps_its_session_after_stop(remote, latch):
    visitor = Visitor(remote.service.url)
    async with visitor.client:
        await visitor.log_in("admin", remote.service.token)
        sheet = await Sheet(visitor).open()
        many = "SELECT i, interval '36 hours' FROM generate_series(1, 100001) i"
        assert "The first 1,000 of 100,001 rows" in await sheet.run(f"BEGIN; SAVEPOINT s; {many}")
        assert sheet.cells[:2] == ["1", "36:00:00"]
        running = asyncio.create_task(sheet.run(latch.WAIT))
        await latch.holds(1)
        await sheet.send("/stop")
        await running
        assert sheet.state == ("main", "Failed in main")
        assert "was committed" in await sheet.run("ROLLBACK TO s; COMMIT")


@on_duckdb
async def test_a_session_uses_a_file_that_only_its_worker_holds(remote):
    await remote.sql("CREATE TABLE u (d DATE); BEGIN; INSERT INTO u VALUES ('infinity'); COMMIT")
    await remote.sql("BEGIN; DELETE FROM u; ROLLBACK; ALTER TABLE u RENAME TO v")
    assert await remote.column("FROM v") == ["infinity"]
    with pytest.raises(HeadraceError, match="cannot have streams"):
        await remote.sql("CREATE STREAM s ON TABLE v")


@on_postgres
async def test_csv_keeps_the_limits_and_says_why(remote):
    args = ("sql", "--format=csv", "-e", "SELECT 1 AS n; SELECT generate_series(0, 100000)")
    done = await asyncio.to_thread(headrace, *args, cwd=remote.folder)
    assert (done.returncode, done.stdout) == (1, "n\n1\n")
    assert "more than 100,000 rows" in done.stderr
    assert 'Only workers reach warehouse "main"' in done.stderr


@on_postgres
async def test_mirror_reads_a_schema_through_a_worker(fleet):
    await fleet.worker()
    copies = '[warehouses.dw]\nurl = "sqlite:///dw.db"'
    service = await fleet.service(service='default_warehouse = "main"', more=copies)
    await service.sql("CREATE TABLE u (code text NOT NULL UNIQUE)")
    done = await asyncio.to_thread(headrace, "mirror", "--from=main", "--to=dw", cwd=service.folder)
    assert 'ON TABLE "u" WAREHOUSE = "main" SHOW_INITIAL_ROWS = TRUE KEY = ("code");' in done.stdout
