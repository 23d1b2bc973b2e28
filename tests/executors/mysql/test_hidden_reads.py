"""A write that reads a stream which it does not consume is refused, however it gets there."""

import pytest

from engine.model.errors import HeadraceError

SETUP = """
    CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE got (id INTEGER);
    CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1);
"""
COPY = "INSERT INTO {db}.got SELECT id FROM {db}.s"
FUNCTION = f"CREATE FUNCTION f() RETURNS INTEGER DETERMINISTIC BEGIN {COPY}; RETURN 1; END"
WAYS = {
    "a trigger": (
        f"CREATE TABLE ping (n INTEGER); CREATE TRIGGER r AFTER INSERT ON ping FOR EACH ROW {COPY}",
        "INSERT IGNORE INTO ping VALUES (1)",
    ),
    "text": (
        "CREATE PROCEDURE p(name TEXT) BEGIN"
        " SET @q = CONCAT('INSERT INTO got SELECT id FROM ', name); PREPARE q FROM @q; EXECUTE q;"
        " END",
        "CALL p('s')",
    ),
    "another database's view": (
        "CREATE VIEW {db}_far.v AS SELECT id FROM {db}.s",
        "INSERT INTO got SELECT id FROM {db}_far.v",
    ),
    "another database's procedure": (
        f"CREATE PROCEDURE {{db}}_far.p() {COPY}",
        "CALL {db}_far.p()",
    ),
    "another database's function": (
        f"CREATE FUNCTION {{db}}_far.f() RETURNS INTEGER DETERMINISTIC BEGIN {COPY}; RETURN 1; END",
        "SELECT {db}_far.f()",
    ),
    "a view's function": (
        f"{FUNCTION}; CREATE VIEW near AS SELECT f() AS n; CREATE VIEW far AS SELECT n FROM near",
        "SELECT * FROM far",
    ),
    "a variable's value": (FUNCTION, "SET @n = f()"),
    "a procedure's trigger": (
        f"CREATE TABLE ping (n INTEGER); CREATE TRIGGER r AFTER INSERT ON ping FOR EACH ROW {COPY};"
        " CREATE PROCEDURE p() INSERT INTO ping VALUES (1)",
        "CALL p()",
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow
async def test_it_is_refused_until_the_task_consumes_the_stream(service, connection, way):
    code, body = (sql.format(db=connection.database) for sql in WAYS[way])
    await service.sql(SETUP)
    await connection.execute(f"CREATE DATABASE {connection.database}_far; {code}")
    await service.sql(f"CREATE TASK job AS {body}")
    with pytest.raises(HeadraceError, match=r'stream "s" is read inside .* CONSUMES'):
        await service.sql(body)
    # A procedure commits as it goes unless it is in a transaction, so text is refused too late.
    assert await service.column("SELECT id FROM got") == [1] * (way == "text")
    await service.sql("DELETE FROM got")
    assert "CONSUMES = (s)" in (await service.run("job"))["message"]
    assert await service.column("SELECT id FROM got") == []
    await service.sql("ALTER TASK job SET CONSUMES = (s); EXECUTE TASK job AWAIT")
    await service.sql("EXECUTE TASK job AWAIT")
    assert await service.column("SELECT id FROM got") == [1]


@pytest.mark.parametrize("then", ["", "; SELECT * FROM missing"])
async def test_a_write_that_stays_stops_its_flow(service, connection, then):
    await service.sql(SETUP)
    await connection.execute(WAYS["text"][0].replace("EXECUTE q", f"EXECUTE q{then}"))
    await service.sql(
        "CREATE TASK job AUTOCOMMIT = TRUE RETRIES = 2 RETRY_DELAY = '0s' AS CALL p('s')"
    )
    run = await service.run("job")
    assert run["status"] == "FAILED"
    assert await service.column("SELECT id FROM got") == [1]
    assert "CONSUMES = (s)" in run["message"]
    assert "has committed" in run["message"]
    assert "must be repaired first" in (await service.run("job"))["message"]
    await service.sql(
        "DELETE FROM got; CREATE OR ALTER TASK job AS INSERT INTO got SELECT id FROM s;"
        "EXECUTE TASK job RETRY LAST AWAIT; EXECUTE TASK job AWAIT"
    )
    assert await service.column("SELECT id FROM got") == [1]


async def test_a_write_that_cannot_roll_back_is_said_to_stay(service, connection):
    await service.sql(f"{SETUP} ALTER TABLE got ENGINE = MyISAM")
    code, body = (sql.format(db=connection.database) for sql in WAYS["a trigger"])
    await connection.execute(code)
    with pytest.raises(HeadraceError, match="cannot roll back"):
        await service.sql(body)


async def test_a_prepared_statement_is_undone_if_it_writes(service):
    await service.sql(f"{SETUP} PREPARE q FROM 'SELECT id FROM s'; EXECUTE q")
    with pytest.raises(HeadraceError, match="is read inside") as refusal:
        await service.sql("PREPARE q FROM 'INSERT INTO got SELECT id FROM s'; EXECUTE q")
    assert "has committed" not in refusal.value.message
    await service.sql("PREPARE q FROM 'INSERT INTO got VALUES (7)'; EXECUTE q; ROLLBACK")
    assert await service.column("SELECT id FROM got") == [7]


async def test_found_rows_is_that_of_the_users_last_query(service):
    await service.sql(
        f"""{SETUP} INSERT INTO t VALUES (2), (3);
        SELECT SQL_CALC_FOUND_ROWS id FROM t LIMIT 1; SELECT FOUND_ROWS() INTO @n;
        INSERT INTO got VALUES (@n)"""
    )
    assert await service.column("SELECT id FROM got") == [3]


async def test_reads_that_write_nothing_go_on_between_writes(service):
    await service.sql(
        f"""{SETUP} CREATE PROCEDURE report() SELECT count(*) FROM s;
        CREATE TASK job AS BEGIN
          INSERT INTO got VALUES (7), (8);
          SELECT count(*) INTO @waiting FROM s;
          INSERT INTO got VALUES (@waiting);
          CALL report();
          INSERT INTO got SELECT 9 FROM DUAL WHERE stream_has_data('s');
        END;
        EXECUTE TASK job AWAIT"""
    )
    assert await service.column("SELECT id FROM got ORDER BY id") == [1, 7, 8, 9]
    assert await service.column("SELECT id FROM s") == [1]


async def test_row_count_is_that_of_the_users_last_statement(service):
    await service.sql(
        f"""{SETUP} CREATE TASK job AS BEGIN
          INSERT INTO got VALUES (7), (8), (9);
          INSERT INTO got SELECT ROW_COUNT() FROM t WHERE 'row_count()' <> '3';
          INSERT IGNORE INTO t VALUES (1), (2), (3);
          SET @added = row_count();
          INSERT INTO got VALUES (@added);
        END;
        EXECUTE TASK job AWAIT"""
    )
    assert await service.column("SELECT id FROM got ORDER BY id") == [2, 3, 7, 8, 9]


async def test_last_insert_id_outlasts_the_copy_of_a_stream(service):
    await service.sql(
        f"""{SETUP} CREATE TABLE batch (id INTEGER AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 50;
        BEGIN; INSERT INTO batch VALUES (); INSERT INTO t SELECT LAST_INSERT_ID() FROM s; COMMIT"""
    )
    assert await service.column("SELECT id FROM t ORDER BY id") == [1, 50]


async def test_a_write_keeps_the_sessions_table_locks_and_its_own_transaction(service):
    await service.sql(f"{SETUP} SET autocommit = 0; INSERT INTO got VALUES (1); ROLLBACK")
    with pytest.raises(HeadraceError, match="was not locked"):
        await service.sql("LOCK TABLES got WRITE; INSERT INTO got VALUES (2); SELECT * FROM t")
    assert await service.column("SELECT id FROM got") == [2]


async def test_a_table_that_is_made_from_a_stream_without_as_consumes_it(service):
    await service.sql(f"{SETUP} CREATE TEMPORARY TABLE scratch SELECT id FROM s")
    assert await service.column("SELECT id FROM s") == []


async def test_another_client_is_refused_nothing(service, connection):
    await service.sql(SETUP)
    assert await connection.execute("INSERT INTO got SELECT id FROM s") == 1


async def test_a_warehouse_cannot_write_from_another_databases_stream(serve, mariadb, connection):
    service = await serve(more=f'[warehouses.far]\nurl = "{mariadb.new_database()}"')
    await service.sql(f"USE WAREHOUSE main; {SETUP}")
    with pytest.raises(HeadraceError, match="a stream of another database"):
        await service.sql(f"USE WAREHOUSE far; {COPY.format(db=connection.database)}")
