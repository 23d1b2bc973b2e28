"""A write that reads a stream in a trigger, or in SQL built as text, is refused or consumes it."""

import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import everywhere, on_postgres, on_sqlite

SETUP = """
    CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE seen (id INTEGER);
    CREATE TABLE kicks (id INTEGER); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1)
"""
TAKE = "INSERT INTO seen SELECT id FROM s"
KICK = "INSERT INTO kicks VALUES (1)"
ROUTINES = f"""
    CREATE PROCEDURE take(source text) LANGUAGE plpgsql AS
        $$ BEGIN EXECUTE format('INSERT INTO seen SELECT id FROM %I', source); END $$;
    CREATE FUNCTION run(sql text) RETURNS int LANGUAGE plpgsql AS
        $$ DECLARE n int; BEGIN EXECUTE sql INTO n; RETURN n; END $$;
    CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {TAKE}; RETURN NULL; END $$
"""
REFUSAL = r"is read inside .* CONSUMES = \(s\)"


async def refused_unless_consumed(service, writes):
    for write in writes:
        with pytest.raises(HeadraceError, match=REFUSAL):
            await service.sql(write)
        await service.sql(f"CREATE OR REPLACE TASK blind AS {write}")
        assert (await service.run("blind"))["status"] == "FAILED", write
    assert await service.column("SELECT id FROM seen") == []
    await service.sql(f"CREATE TASK take CONSUMES = (s) AS BEGIN {'; '.join(writes)}; END")
    for _ in range(2):
        assert (await service.run("take"))["status"] == "SUCCEEDED"
    assert await service.column("SELECT id FROM seen") == [1] * len(writes)


async def staged_load(service):
    (service.folder / "inbox").mkdir()
    (service.folder / "inbox" / "a.csv").write_text("1\n")
    await service.sql("CREATE STAGE inbox URL = 'inbox'")
    return "COPY INTO kicks FROM @inbox"


@on_postgres
@pytest.mark.slow
async def test_sql_that_is_built_as_text_and_triggers(service):
    await service.sql(
        f"""{SETUP}; {ROUTINES};
        CREATE TRIGGER f AFTER INSERT OR TRUNCATE ON kicks EXECUTE FUNCTION fire()"""
    )
    writes = [
        "CALL take('s')",
        f"DO $$ BEGIN EXECUTE '{TAKE}'; END $$",
        f"SELECT run('{TAKE} RETURNING id')",
        "INSERT INTO seen SELECT * FROM run('SELECT id FROM s') n WHERE n > 0",
        KICK,
        "TRUNCATE kicks",
        await staged_load(service),
    ]
    await refused_unless_consumed(service, writes)


@on_postgres
async def test_a_trigger_that_is_deferred(service):
    await service.sql(
        f"""{SETUP}; {ROUTINES}; CREATE CONSTRAINT TRIGGER f AFTER INSERT ON kicks
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fire()"""
    )
    with pytest.raises(HeadraceError, match=REFUSAL):
        await service.sql(f"BEGIN; {KICK}; COMMIT")
    await refused_unless_consumed(service, [KICK])


@on_postgres
async def test_a_procedure_may_commit_unless_it_reads_a_stream(service):
    await service.sql(
        f"""{SETUP}; {ROUTINES}; CREATE TRIGGER f AFTER INSERT ON kicks EXECUTE FUNCTION fire();
        CREATE PROCEDURE commits(letter int, note text) LANGUAGE plpgsql AS $$ BEGIN
            COMMIT; EXECUTE 'INSERT INTO seen SELECT id FROM ' || chr(letter); COMMIT;
        END $$;
        CALL commits(ascii('t'), 's')"""
    )
    for write in ("CALL commits(115, '')", f"DO $$ BEGIN {KICK}; COMMIT; END $$"):
        with pytest.raises(HeadraceError, match=r"code that commits.* CONSUMES = \(s\)"):
            await service.sql(write)
    assert await service.column("SELECT id FROM seen") == [1]
    assert await service.column("SELECT id FROM s") == [1]


@on_postgres
@pytest.mark.slow
async def test_a_query_that_writes_without_naming_a_function(service):
    await service.sql(
        f"""{SETUP}; CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS '{TAKE} RETURNING id';
        CREATE VIEW near AS SELECT f(0); CREATE VIEW far AS SELECT * FROM near;
        CREATE OPERATOR ### (FUNCTION = f, RIGHTARG = int)"""
    )
    with pytest.raises(HeadraceError, match=REFUSAL):
        await service.sql("BEGIN; DECLARE c CURSOR FOR TABLE far; FETCH c; COMMIT")
    writes = ["SELECT * FROM far", "TABLE far", "VALUES (### 1)", "EXPLAIN ANALYZE TABLE far"]
    await refused_unless_consumed(service, writes)


@on_postgres
@pytest.mark.slow
async def test_a_query_that_writes_only_a_foreign_table(service, postgres):
    database = await service.value("SELECT current_database()")
    await service.sql(
        f"""{SETUP}; {ROUTINES}; CREATE EXTENSION postgres_fdw;
        CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '127.0.0.1', port '{postgres.port}', dbname '{database}');
        CREATE FOREIGN TABLE far (id INTEGER) SERVER self OPTIONS (table_name 'seen');
        DO $$ BEGIN CREATE USER MAPPING FOR PUBLIC SERVER self OPTIONS (user 'postgres'); END $$"""
    )
    assert await service.column("SELECT id FROM s EXCEPT SELECT id FROM far") == [1]
    write = "SELECT run('INSERT INTO far SELECT id FROM s RETURNING id')"
    await refused_unless_consumed(service, [write])


@everywhere
@pytest.mark.slow
async def test_asking_whether_it_has_data_hides_no_read(service, connection, dialect):
    await service.sql(f"{SETUP}; CREATE VIEW waits AS SELECT stream_has_data('s') AS answer")
    asking = "INSERT INTO kicks SELECT id FROM t WHERE stream_has_data('s')"
    await service.sql(asking)
    action = f"BEGIN {TAKE}; END"
    if dialect == "postgresql":
        await service.sql(ROUTINES)
        action = "EXECUTE FUNCTION fire()"
    await connection.execute(f"CREATE TRIGGER f AFTER INSERT ON kicks FOR EACH ROW {action}")
    assert await service.value("SELECT answer FROM waits")
    await refused_unless_consumed(service, [asking])
    assert await service.column("SELECT id FROM kicks") == [1, 1]
    assert not await service.value("SELECT answer FROM waits")


@on_postgres
async def test_a_read_is_noticed_where_the_server_counts_no_scans(service):
    await service.sql(
        f"""{SETUP}; {ROUTINES}; CREATE TRIGGER f AFTER INSERT ON kicks EXECUTE FUNCTION fire();
        CREATE TABLE other (id INTEGER); CREATE CONSTRAINT TRIGGER g AFTER DELETE ON other
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fire()"""
    )
    blind = "BEGIN; SET LOCAL track_counts = off"
    for write in (KICK, "CALL take('s')", f"SELECT * FROM s; {KICK}"):
        with pytest.raises(HeadraceError, match=r"track_counts is off.* CONSUMES = \(s\)"):
            await service.sql(f"{blind}; {write}; COMMIT")
        await service.sql("ROLLBACK")
    await service.sql(
        f"""{blind}; SELECT run('SELECT id FROM s'); COMMIT;
        {blind}; INSERT INTO other SELECT 1 WHERE stream_has_data('s'); CALL take('other'); COMMIT;
        {blind}; {TAKE}; {KICK}; COMMIT"""
    )
    assert await service.column("SELECT id FROM seen") == [1, 1, 1]


@on_postgres
async def test_a_return_value_that_writes(service):
    await service.sql(
        f"""{SETUP}; {ROUTINES};
        CREATE TASK job AS CALL SYSTEM$SET_RETURN_VALUE(run('{TAKE} RETURNING id'))"""
    )
    assert "CONSUMES = (s)" in (await service.run("job"))["message"]
    assert await service.column("SELECT id FROM seen") == []


@on_postgres
async def test_a_read_that_writes_nothing_is_neither_refused_nor_consumed(service):
    await service.sql(
        f"""{SETUP}; {ROUTINES}; CREATE STREAM z ON TABLE kicks;
        CREATE TASK peek WHEN stream_has_data('s') AS BEGIN
            {KICK}; SELECT * FROM s; SELECT run('SELECT id FROM s'); {KICK};
            INSERT INTO seen SELECT 7 WHERE stream_has_data('s');
            INSERT INTO seen SELECT id FROM z WHERE false; DO $$ BEGIN TRUNCATE seen; END $$;
        END"""
    )
    assert (await service.run("peek"))["status"] == "SUCCEEDED"
    assert await service.column("SELECT id FROM t WHERE id IN (SELECT id FROM s) FOR UPDATE") == [1]
    await service.sql(
        """BEGIN ISOLATION LEVEL REPEATABLE READ; DO 'BEGIN TRUNCATE t; END';
        SELECT * FROM s; TRUNCATE t; COMMIT"""
    )


@on_sqlite
async def test_only_a_write_that_fires_the_trigger_is_refused(service):
    await service.sql(
        f"""{SETUP}; CREATE VIEW near AS SELECT id FROM s; CREATE TABLE far (id INTEGER);
        CREATE TRIGGER f AFTER INSERT ON kicks BEGIN INSERT INTO seen SELECT id FROM near; END;
        CREATE TRIGGER g AFTER INSERT ON far BEGIN {KICK}; END;
        DELETE FROM kicks; INSERT INTO seen SELECT id FROM kicks"""
    )
    writes = [KICK, "INSERT INTO far VALUES (1)", await staged_load(service)]
    await refused_unless_consumed(service, writes)
