"""What is particular to this database's connections."""

import pytest

from engine.model.errors import ConnectionLost, WarehouseError
from tests.support.marks import on_postgres


@on_postgres
@pytest.mark.parametrize("last", [True, False])
async def test_settings_roles_and_locks_do_not_reach_the_next_borrower(warehouse, last):
    look = (
        "SELECT pg_backend_pid(), current_user::text, current_setting('work_mem'),"
        " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"
    )
    async with warehouse.connect() as borrowed:
        before = await borrowed.fetch(look)
        await borrowed.begin()
        await borrowed.execute(
            "SET work_mem = '77MB'; SELECT pg_advisory_lock(1); SET ROLE pg_monitor"
        )
        await borrowed.commit(last=last)
    async with warehouse.connect() as borrowed:
        assert await borrowed.fetch(look) == before


@on_postgres
async def test_a_foreign_servers_refusal_is_no_lost_connection(connection):
    [(port,)] = await connection.fetch("SHOW port")
    for sql in (
        "CREATE EXTENSION postgres_fdw",
        "CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw"
        f" OPTIONS (host '127.0.0.1', port '{port}', dbname 'no_such')",
        "CREATE USER MAPPING FOR PUBLIC SERVER far",
        "CREATE FOREIGN TABLE t (i integer) SERVER far",
    ):
        await connection.execute(sql)
    with pytest.raises(WarehouseError, match='could not connect to server "far"') as caught:
        await connection.fetch("SELECT * FROM t")
    assert not isinstance(caught.value, ConnectionLost)


@on_postgres
async def test_rows_of_a_type_that_the_driver_must_look_up(connection):
    await connection.execute("CREATE TYPE mood AS ENUM ('calm')")
    result = await connection.query("SELECT ARRAY['calm'::mood] AS moods", 10)
    assert result.rows == [(["calm"],)]
