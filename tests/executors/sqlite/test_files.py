"""Closing a file anywhere in a process drops all of that process's locks on it.

Another client then takes itself for the last one, and deletes a write-ahead log that is in use.
"""

import subprocess
import sys

from tests.support.marks import on_sqlite
from tests.support.service import eventually

pytestmark = on_sqlite

_COUNT = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
print(connection.execute("SELECT count(*) FROM t").fetchone()[0])
connection.close()
"""


def count_from_another_process(path):
    return int(subprocess.check_output([sys.executable, "-c", _COUNT, path]))


async def test_a_stage_that_holds_the_warehouse_loses_no_write(serve, address, connection):
    await connection.fetch("PRAGMA journal_mode = WAL")
    await connection.execute("CREATE TABLE t (i INTEGER)")
    service = await serve(more='[stages.here]\nurl = "."')
    await service.sql("COPY INTO t FROM @here ON_ERROR = CONTINUE")
    assert count_from_another_process(address) == 0
    await connection.execute("INSERT INTO t VALUES (1)")
    assert count_from_another_process(address) == 1
    assert address.name not in str(await service.sql("LIST @here"))


async def test_an_event_on_the_warehouses_file_loses_no_write(serve, address, connection):
    await connection.fetch("PRAGMA journal_mode = WAL")
    await connection.execute("CREATE TABLE t (i INTEGER)")
    service = await serve()
    await service.sql(f"CREATE EVENT e ON FILE '{address.name}' SETTLE = '0s'")
    await eventually(lambda: service.sql("SHOW EVENT HISTORY"))
    assert count_from_another_process(address) == 0
    await connection.execute("INSERT INTO t VALUES (1)")
    assert count_from_another_process(address) == 1
