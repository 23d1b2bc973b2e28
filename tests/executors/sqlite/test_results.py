"""How this database's values and results reach a session."""

import pytest

from engine.model.errors import WarehouseError
from tests.support.marks import on_sqlite


@on_sqlite
async def test_text_that_is_not_utf8_is_spelled_out(connection):
    assert (await connection.show("SELECT CAST(X'61FF' AS TEXT)", 1)).rows == [("a\\xff",)]


@on_sqlite
async def test_sqlite_makes_no_huge_value_for_a_query_but_may_store_one(connection, monkeypatch):
    monkeypatch.setattr("engine.executors.sqlite.connection.MAX_VALUE_BYTES", 1 << 20)
    for run in (connection.run, lambda sql: connection.show(sql, 10)):
        with pytest.raises(WarehouseError, match="at most 1 MB"):
            await run("SELECT zeroblob(900000000)")
    await connection.run("CREATE TABLE t (b BLOB)")
    assert await connection.run("WITH b AS (SELECT zeroblob(2e6)) INSERT INTO t SELECT * FROM b")
