"""A write that reads a stream in a trigger, or in SQL built as text, is refused or consumes it."""

import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import on_postgres, on_sqlite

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
async def test_a_procedure_may_commit_unless_its_text_names_a_stream(service):
    await service.sql(
        f"""{SETUP}; CREATE PROCEDURE take(source text) LANGUAGE plpgsql AS
        $$ BEGIN EXECUTE format('INSERT INTO seen SELECT id FROM %s', source); COMMIT; END $$;
        CALL take('t')"""
    )
    with pytest.raises(HeadraceError, match="builds as text"):
        await service.sql("CALL take('s')")
    assert await service.column("SELECT id FROM seen") == [1]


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
    assert await service.column("SELECT id FROM s") == [1]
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
