"""However transactions end or overlap, a file loads once and is purged only after its commit."""

import asyncio
from contextlib import nullcontext

import pytest

from engine.loading import copy
from engine.model.errors import HeadraceError
from engine.steps import copy_in
from tests.support.loading import ids, run_sql
from tests.support.marks import on_mysql, on_postgres, on_servers, on_sqlite

LOAD = "COPY INTO t FROM @inbox PURGE = TRUE"


@pytest.fixture
async def file(service):
    await service.sql("CREATE TABLE t (id INTEGER); CREATE STAGE inbox URL = 'inbox'")
    path = service.folder / "inbox/a.csv"
    path.write_text("id\n1\n")
    return path


async def state(service, file, script):
    """Give the table's rows after a script, and whether the file is still there."""
    await service.sql(script)
    return await service.column("SELECT id FROM t"), file.exists()


@on_postgres
async def test_a_connection_that_is_lost_as_a_load_ends_has_not_committed(
    service, file, monkeypatch
):
    async def then_lost(statement, connection, context):
        loaded, execute = await copy.copy_into(statement, connection, context), connection.execute

        async def last(sql):
            await execute(sql)
            await connection.close()

        connection.execute = last
        return loaded

    monkeypatch.setattr(copy_in, "load_files", then_lost)
    assert await state(service, file, f"BEGIN; {LOAD}") == ([], True)


@on_sqlite
async def test_releasing_an_inner_savepoint_of_the_same_name_is_no_commit(service, file):
    script = f"SAVEPOINT a; {LOAD}; SAVEPOINT a; RELEASE a"
    assert await state(service, file, f"{script}; ROLLBACK") == ([], True)
    assert await state(service, file, f"{script}; RELEASE a") == ([1], False)


@on_mysql
async def test_what_only_looks_like_a_commit_on_mysql_purges_nothing(service, file):
    await service.sql(
        "CREATE PROCEDURE again() BEGIN ROLLBACK; START TRANSACTION; END;"
        "CREATE PROCEDURE idle() DO 0"
    )
    for script in (
        f"BEGIN; {LOAD}; SET autocommit = 0; ROLLBACK",
        f"BEGIN; {LOAD}; UNLOCK TABLES; ROLLBACK",
        f"BEGIN; {LOAD}; CALL again(); COMMIT",
        f"XA START 'x'; {LOAD}; XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x'",
    ):
        assert await state(service, file, script) == ([], True), script
    script = f"BEGIN; {LOAD}; CALL idle(); UNLOCK TABLES; COMMIT"
    assert await state(service, file, script) == ([1], False)


@on_servers
@pytest.mark.slow
async def test_loads_beside_a_streams_snapshot_take_each_file_once(service, file):
    for number in range(4):
        await service.sql(f"""
            CREATE TABLE s{number} (id INTEGER PRIMARY KEY); CREATE TABLE seen{number} (id INTEGER);
            CREATE STREAM c{number} ON TABLE s{number};
            CREATE TASK load{number} AS BEGIN
                INSERT INTO seen{number} SELECT id FROM c{number}; COPY INTO t FROM @inbox;
            END""")
    for last in (1, 2, 3):
        file.write_text("id\n" + "".join(f"{each}\n" for each in range(1, last + 1)))
        await service.sql("; ".join(f"INSERT INTO s{n} VALUES ({last})" for n in range(4)))
        runs = await asyncio.gather(*(service.run(f"load{number}") for number in range(4)))
        assert [run["message"] for run in runs if run["status"] != "SUCCEEDED"] == []
    for table in ("t", "seen0", "seen1", "seen2", "seen3"):
        assert await service.column(f"SELECT id FROM {table} ORDER BY id") == [1, 2, 3]


@on_servers
async def test_a_load_does_not_wait_for_one_into_another_table(inbox):
    for table in "tu":
        await inbox.connection.execute(f"CREATE TABLE {table} (id INTEGER, file VARCHAR(20))")
    options = "INCLUDE_METADATA = (file = METADATA$FILENAME) ON_CHANGE = REPLACE"
    await inbox.copy(options)
    async with inbox.warehouse.connect() as other:
        for content in ("id\n1\n", "id\n1\n2\n", "id\n3\n", "id\n3\n"):
            for name in "abc":
                inbox.drop(f"{name}.csv", content)
            async with other.transaction(), asyncio.timeout(20):
                await inbox.run(f"COPY INTO u FROM @inbox {options}", other)
                await inbox.copy(options)
    assert await ids(inbox) == [3, 3, 3]


@on_servers
async def test_tasks_that_load_two_tables_in_opposite_orders_both_succeed(
    service, file, monkeypatch
):
    await service.sql("""
        CREATE TABLE u (id INTEGER); CREATE TABLE v (id INTEGER); COPY INTO v FROM @inbox;
        CREATE TASK a AS BEGIN COPY INTO t FROM @inbox; COPY INTO u FROM @inbox; END;
        CREATE TASK b AS BEGIN COPY INTO u FROM @inbox; COPY INTO t FROM @inbox; END""")
    loads, both_have_a_turn = [], asyncio.Event()

    async def in_step(*args):
        loads.append(loaded := await copy.copy_into(*args))
        if len(loads) == 2:
            both_have_a_turn.set()
        await both_have_a_turn.wait()
        return loaded

    monkeypatch.setattr(copy_in, "load_files", in_step)
    runs = await asyncio.gather(service.run("a"), service.run("b"))
    assert [run["status"] for run in runs] == ["SUCCEEDED", "SUCCEEDED"]
    assert await service.column("SELECT id FROM t UNION ALL SELECT id FROM u") == [1, 1]


@on_servers
@pytest.mark.parametrize("meanwhile", ["COPY", "TRUNCATE"])
async def test_a_load_is_not_misled_by_an_older_snapshot_of_the_record(inbox, meanwhile):
    await inbox.load("id INTEGER", "id\n1\n")
    await inbox.connection.execute("CREATE TABLE u (id INTEGER)")
    inbox.drop("a.csv", "id\n1\n2\n")
    async with inbox.warehouse.connect() as other:
        if is_mysql := other.dialect == "mysql":
            await other.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        with nullcontext() if is_mysql else pytest.raises(HeadraceError, match="not serialize"):
            async with other.transaction(snapshot=True):
                await other.fetch("SELECT * FROM u")
                if meanwhile == "COPY":
                    await inbox.copy()
                else:
                    await run_sql(inbox.connection, "TRUNCATE TABLE t")
                await inbox.run("COPY INTO t FROM @inbox", other)
    await inbox.copy()
    assert await ids(inbox) == [1, 2]
