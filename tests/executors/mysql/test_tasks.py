"""Tasks commit exactly once on MySQL, or say that they cannot."""

import asyncio
import json

import pytest

from engine.executors.mysql.reach import written_tables
from engine.executors.mysql.wire import Wire
from engine.language.syntax.lexer import Source, tokenize
from engine.model.errors import ConnectionLost, HeadraceError
from engine.runs.attempts import eviction
from engine.warehouse.receipts import Effects

TABLE = "CREATE TABLE t (n INTEGER);"


async def history(service, task="job"):
    return (await service.sql(f"SHOW HISTORY FOR TASK {task}"))[0]


async def test_a_body_is_one_transaction_that_leaves_a_value(service):
    await service.sql(
        f"""{TABLE}
        CREATE TASK job AS BEGIN
          CREATE TEMPORARY TABLE scratch AS SELECT 1 AS n;
          INSERT INTO t SELECT n FROM scratch;
          INSERT INTO later VALUES (1);
          CALL SYSTEM$SET_RETURN_VALUE(concat("it's ", 7));
        END;
        CREATE TASK child AFTER job AS
        INSERT INTO said VALUES (SYSTEM$GET_PREDECESSOR_RETURN_VALUE())"""
    )
    assert (await service.run("job"))["status"] == "FAILED"
    assert await service.column("SELECT n FROM t") == []
    await service.sql("CREATE TABLE later (n INTEGER); CREATE TABLE said (v TEXT)")
    await service.sql("EXECUTE TASK job RETRY LAST AWAIT")
    assert await service.column("SELECT n FROM t") == [1]
    assert await service.column("SELECT v FROM said") == ["it's 7"]


async def test_a_receipt_waits_for_its_holder_however_soon_the_server_gives_up(
    warehouse, connection
):
    assert await connection.receipts.claim("key") is None
    await connection.receipts.carry("key", Effects("值"))
    async with warehouse.connect() as other:
        await other.execute("SET innodb_lock_wait_timeout = 1")
        second = asyncio.ensure_future(other.receipts.claim("key"))
        assert (await asyncio.wait([second], timeout=1.3))[1]
        await connection.commit()
        assert (await second).return_value == "值"
        await other.receipts.prune("a", "z")
        assert await other.receipts.claim("key") is None


async def test_a_frozen_holder_of_a_receipt_is_evicted(warehouse, connection, monkeypatch):
    monkeypatch.setattr(eviction, "GRACE_SECONDS", 0.05)
    await connection.receipts.claim("key")
    await eviction.evict(warehouse, "key")
    async with warehouse.connect() as heir:
        assert await heir.receipts.claim("key") is None
    with pytest.raises(HeadraceError, match="connection was lost"):
        await connection.commit()


@pytest.mark.parametrize("how", ["cancel", "timeout", "kill"])
async def test_a_statement_that_is_stopped_commits_nothing(service, connection, gate, how):
    limit = "USER_TASK_TIMEOUT_MS = 300" if how == "timeout" else ""
    await service.sql(
        f"{TABLE} CREATE TASK job {limit} AS BEGIN INSERT INTO t VALUES (1); {gate.wait}; END"
    )
    run = await service.value("EXECUTE TASK job")
    if how != "timeout":
        await gate.holds(1)
        [session] = await gate.waiting()
        stop = f"ALTER RUN '{run}' CANCEL" if how == "cancel" else f"KILL {session}"
        await service.sql(stop)
    [ended] = await service.runs("job")
    assert ended["status"] == ("CANCELLED" if how == "cancel" else "FAILED")
    await gate.holds(0)
    await gate.open()
    assert await service.column("SELECT n FROM t") == []
    await service.sql("EXECUTE TASK job RETRY LAST AWAIT")
    assert await service.column("SELECT n FROM t") == [1]


@pytest.mark.parametrize("arrives", [True, False])
@pytest.mark.parametrize("body", ["INSERT INTO t VALUES (1)", "CALL p()"])
async def test_an_unanswered_commit_is_settled_by_the_receipt(service, monkeypatch, arrives, body):
    await service.sql(
        f"""{TABLE} CREATE PROCEDURE p() INSERT INTO t VALUES (1);
        CREATE TASK job RETRIES = 1 RETRY_DELAY = '10ms' AS {body}"""
    )
    ask = Wire.ask

    async def cut_at_commit(wire, sql, keep=0):
        if not sql.endswith(("COMMIT", "ONE PHASE")):
            return await ask(wire, sql, keep)
        monkeypatch.setattr(Wire, "ask", ask)
        if arrives:
            await ask(wire, sql, keep)
        wire.close()
        raise ConnectionLost("the connection was lost.")

    monkeypatch.setattr(Wire, "ask", cut_at_commit)
    await service.sql("EXECUTE TASK job AWAIT")
    assert (await history(service))["attempt"] == (1 if arrives else 2)
    assert await service.column("SELECT n FROM t") == [1]


async def test_a_pooled_connection_that_the_server_ended_costs_no_attempt(service, connection):
    await service.sql(f"{TABLE} CREATE TASK job AS INSERT INTO t VALUES (1)")
    others = "information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
    sessions = await connection.fetch(f"SELECT id FROM {others}")
    assert sessions
    for (session,) in sessions:
        await connection.execute(f"KILL {session}")
    await service.sql("EXECUTE TASK job AWAIT")
    assert await service.column("SELECT n FROM t") == [1]


async def test_a_body_with_ddl_gets_the_autocommit_rules_and_says_so(service, gate):
    results = await service.results(
        f"""{TABLE} CREATE TASK job RETRIES = 2 AS
        BEGIN TRUNCATE t; INSERT INTO t VALUES (1); {gate.wait}; END"""
    )
    assert "MySQL commits at TRUNCATE" in results[-1].notices[0]
    await service.sql("EXECUTE TASK job")
    await gate.holds(1)
    await service.restart()
    assert [run["status"] for run in await service.runs("job")] == ["FAILED"]
    assert "outcome unknown" in (await history(service))["message"]
    assert await service.column("SHOW HISTORY FOR TASK job", "attempt") == [1]
    assert await service.column("SELECT n FROM t") == [1]


@pytest.mark.parametrize(("write", "attempts"), [("INSERT INTO t VALUES (1);", 1), ("", 2)])
async def test_a_body_with_ddl_is_not_retried_once_it_has_written(service, write, attempts):
    await service.sql(
        f"""{TABLE} CREATE TASK job RETRIES = 1 RETRY_DELAY = '10ms' AS
        BEGIN CREATE TABLE IF NOT EXISTS u (n INTEGER); {write} TRUNCATE missing; END"""
    )
    assert (await service.run("job"))["status"] == "FAILED"
    assert len(await service.sql("SHOW HISTORY FOR TASK job")) == attempts


@pytest.mark.parametrize("step", ["TRUNCATE u", "COMMIT"])
async def test_a_procedure_cannot_commit_half_a_body(service, step):
    await service.sql(
        f"""{TABLE} CREATE TABLE u (n INTEGER);
        CREATE PROCEDURE fine() BEGIN
          CREATE TEMPORARY TABLE scratch (n INTEGER); INSERT INTO t VALUES (1); SELECT 1;
        END;
        CREATE PROCEDURE commits() BEGIN INSERT INTO t VALUES (2); {step}; END;
        CREATE TASK good AS CALL fine();
        CREATE TASK job AS BEGIN CALL fine(); CALL commits(); END"""
    )
    assert (await service.run("job"))["status"] == "FAILED"
    assert "set AUTOCOMMIT = TRUE" in (await history(service))["message"]
    await service.sql("EXECUTE TASK good AWAIT")
    assert await service.column("SELECT n FROM t") == [1]
    await service.sql("ALTER TASK job SET AUTOCOMMIT = TRUE; EXECUTE TASK job AWAIT")
    assert await service.column("SELECT n FROM t ORDER BY n") == [1, 1, 2]


@pytest.mark.parametrize(
    "mode", ["", "NO_BACKSLASH_ESCAPES", "ANSI", "EMPTY_STRING_IS_NULL", "ORACLE"]
)
async def test_a_system_value_stays_a_value_in_any_mode(service, connection, mode):
    if mode in ("EMPTY_STRING_IS_NULL", "ORACLE") and not connection.is_mariadb:
        mode = "TRADITIONAL"
    values = {"a": "\\'); DROP TABLE t; # \\", "b": 'it\'s "数据" 🚲', "c": "", "n": -3}
    await service.sql(
        f"""CREATE TABLE t (a TEXT, b TEXT, c TEXT, n INTEGER, yes BOOLEAN);
        CREATE TASK job AS BEGIN
          SET sql_mode = '{mode}';
          INSERT INTO t SELECT SYSTEM$GET_TASK_GRAPH_CONFIG('a'), SYSTEM$GET_TASK_GRAPH_CONFIG('b'),
            SYSTEM$GET_TASK_GRAPH_CONFIG('c'), SYSTEM$GET_TASK_GRAPH_CONFIG('n') + 1, TRUE;
        END;
        EXECUTE TASK job USING CONFIG = $${json.dumps(values)}$$ AWAIT"""
    )
    assert await connection.fetch("SELECT * FROM t") == [(values["a"], values["b"], "", -2, 1)]


async def test_a_time_zone_applies_to_its_task_alone(service):
    await service.sql(
        """CREATE TABLE t (at DATETIME); CREATE TASK utc AS INSERT INTO t VALUES (FROM_UNIXTIME(0));
        CREATE TASK job TIMEZONE = 'Etc/GMT-8' AS INSERT INTO t VALUES (FROM_UNIXTIME(0));
        EXECUTE TASK job AWAIT; EXECUTE TASK utc AWAIT"""
    )
    assert await service.column("SELECT hour(at) FROM t ORDER BY 1") == [0, 8]


async def test_a_body_that_writes_a_table_with_no_rollback_is_refused_before_it_starts(service):
    await service.sql(
        f"""{TABLE} CREATE TABLE flat (n INTEGER) ENGINE = MyISAM;
        CREATE TASK job AS BEGIN INSERT INTO flat VALUES (1); INSERT INTO t SELECT n FROM flat; END;
        CREATE TASK reader AS INSERT INTO t SELECT n FROM flat"""
    )
    assert (await service.run("job"))["status"] == "FAILED"
    assert "uses MyISAM, which cannot roll back" in str(await history(service))
    await service.sql("ALTER TASK job SET AUTOCOMMIT = TRUE; EXECUTE TASK job AWAIT")
    await service.sql("EXECUTE TASK reader AWAIT")
    assert await service.column("SELECT n FROM t") == [1, 1]


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("INSERT IGNORE INTO db.`A b` (n) SELECT n FROM r", ["db.A b"]),
        ("REPLACE a SET n = 1, m = 2", ["a"]),
        ("UPDATE LOW_PRIORITY a SET n = (SELECT 1 FROM r) WHERE n IN (1, 2)", ["a"]),
        ("UPDATE r JOIN db.a AS x USING (n), b SET x.n = r.n, b.n = 1", ["db.a", "b"]),
        ("WITH r AS (SELECT 1) DELETE FROM a WHERE n = 1 ORDER BY n, m", ["a"]),
        ("DELETE x FROM r JOIN a x ON x.n = r.n", ["a"]),
        ("DELETE FROM a USING a JOIN r USING (n)", ["a"]),
        ("WITH r AS (SELECT 1) SELECT n FROM a FOR UPDATE", []),
    ],
)
def test_the_tables_that_a_statement_writes(sql, tables):
    assert list(map(str, written_tables(list(tokenize(Source(sql)))))) == tables
