"""What a session is shown of a statement's rows, and the limits on them."""

import threading
from io import BytesIO
from queue import SimpleQueue

import pytest

from engine.model.errors import WarehouseError
from engine.runtime.spool import Spool
from tests.support.marks import on_every_executor


def repeated(connection, count):
    """An expression for so many letters."""
    if connection.dialect == "sqlite":
        return f"printf('%.{count}c', 'x')"
    return f"repeat('x', {count})"


def numbers(count):
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) "


@on_every_executor
async def test_a_large_result_comes_back_whole_from_disk(connection):
    sql = numbers(900) + f"SELECT i, {repeated(connection, 2000)} FROM n"
    rows = (await connection.show(sql, 900)).rows
    assert list(rows) == [(i, "x" * 2000) for i in range(1, 901)]
    assert (len(rows), rows[-1][0], [row[0] for row in rows[500:502]]) == (900, 900, [501, 502])


@on_every_executor
async def test_a_result_past_a_limit_is_refused_and_changes_nothing(connection, monkeypatch):
    monkeypatch.setattr("engine.warehouse.rows.MAX_ROW_BYTES", 1 << 20)
    await connection.execute("CREATE TABLE t (i INTEGER)")
    wide = numbers(900) + f"SELECT {repeated(connection, 5000)} FROM n"
    refused = {
        "the result is over 2 MB": wide,
        "a row of the result is over 1 MB": f"SELECT {repeated(connection, 2_000_000)}",
    }
    if connection.dialect != "mysql" or connection.is_mariadb:  # MySQL has no RETURNING
        refused["over 1 MB"] = f"INSERT INTO t VALUES (1) RETURNING {repeated(connection, 2**21)}"
    for cause, sql in refused.items():
        with pytest.raises(WarehouseError, match=cause):
            await connection.show(sql, 1000, 2 << 20)
        assert (await connection.show("SELECT count(*) FROM t", 1)).rows == [(0,)]
    monkeypatch.setattr("engine.runtime.spool.MAX_SPOOLED_BYTES", 1 << 20)
    with pytest.raises(WarehouseError, match="wait for their clients"):
        await connection.show(wide, 1000)
    assert len((await connection.show(f"{wide} LIMIT 100", 1000)).rows) == 100


def test_a_large_results_file_is_freed_in_another_thread(monkeypatch):
    closers = SimpleQueue()

    class File(BytesIO):
        def close(self):
            closers.put(threading.current_thread())

    monkeypatch.setattr("tempfile.TemporaryFile", File)
    spool = Spool()
    spool.append(bytes(17 << 20))
    del spool
    assert closers.get(timeout=30) is not threading.current_thread()
