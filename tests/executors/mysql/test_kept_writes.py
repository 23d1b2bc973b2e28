"""Writes to a table that cannot roll back are not repeated, wherever they are made."""

import pytest

TABLES = "CREATE TABLE t (n INTEGER); CREATE TABLE flat (n INTEGER) ENGINE = MyISAM;"
WRITE = "INSERT INTO flat VALUES (1)"
AS_TEXT = f"CREATE PROCEDURE p() BEGIN PREPARE q FROM '{WRITE}'; EXECUTE q; END;"
JOB = "CREATE TASK job RETRIES = 1 RETRY_DELAY = '10ms'"


async def attempts(service):
    return await service.column("SHOW HISTORY FOR TASK job", "message")


@pytest.mark.parametrize(
    ("code", "body", "place"),
    [
        (f"CREATE PROCEDURE p() BEGIN IF 1 THEN {WRITE}; END IF; END", "CALL p", 'routine "p"'),
        (
            f"CREATE FUNCTION f() RETURNS INTEGER DETERMINISTIC BEGIN {WRITE}; RETURN 1; END;"
            "CREATE TRIGGER r BEFORE UPDATE ON t FOR EACH ROW SET NEW.n = f()",
            "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE n = 2",
            'routine "f"',
        ),
        (
            f"CREATE TRIGGER r AFTER DELETE ON t FOR EACH ROW {WRITE}",
            "DELETE FROM t",
            'trigger "r"',
        ),
        ("CREATE VIEW v AS SELECT n FROM flat", "INSERT INTO v VALUES (1)", 'view "v"'),
    ],
)
async def test_a_write_that_the_catalog_shows_is_refused_ahead(service, code, body, place):
    await service.sql(f"{TABLES} {code}; CREATE TASK job AS {body}")
    assert f"which {place} writes, uses MyISAM" in (await service.run("job"))["message"]
    assert await service.column("SELECT n FROM flat") == []


async def test_a_trigger_that_does_not_fire_is_no_obstacle(service):
    await service.sql(
        f"""{TABLES} CREATE TRIGGER r AFTER DELETE ON t FOR EACH ROW {WRITE};
        CREATE TASK job AS INSERT INTO t SELECT count(*) FROM flat; EXECUTE TASK job AWAIT"""
    )


@pytest.mark.parametrize("how", ["error", "timeout", "kill", "restart"])
async def test_an_attempt_that_may_have_made_one_is_not_retried(service, gate, how):
    limit = "USER_TASK_TIMEOUT_MS = 500" if how == "timeout" else ""
    last = "INSERT INTO missing VALUES (1)" if how == "error" else gate.wait
    await service.sql(f"{TABLES} {AS_TEXT} {JOB} {limit} AS BEGIN CALL p(); {last}; END")
    await service.sql("EXECUTE TASK job")
    if how in ("kill", "restart"):
        await gate.holds(1)
        [session] = await gate.waiting()
        await (service.sql(f"KILL {session}") if how == "kill" else service.restart())
    assert [run["status"] for run in await service.runs("job")] == ["FAILED"]
    [message] = await attempts(service)
    assert message.startswith("outcome unknown")
    assert "cannot roll back" in message
    assert await service.column("SELECT n FROM flat") == [1]


async def test_a_consumer_that_lost_a_deadlock_does_not_start_again(service, connection, gate):
    await service.sql(
        f"""{TABLES} {AS_TEXT} CREATE STREAM s ON TABLE t;
        CREATE TABLE k (id INTEGER PRIMARY KEY); INSERT INTO k VALUES (1), (2);
        CREATE TABLE heavy (n INTEGER);
        {JOB} CONSUMES = (s) AS BEGIN
          DELETE FROM k WHERE id = 1; CALL p(); {gate.wait}; DELETE FROM k WHERE id = 2;
        END"""
    )
    # InnoDB spares a transaction that has written such a table, unless both have.
    await connection.execute(
        "BEGIN; INSERT INTO flat VALUES (0); DELETE FROM k WHERE id = 2;"
        f" INSERT INTO heavy VALUES {', '.join(['(1)'] * 200)}"
    )
    await service.sql("EXECUTE TASK job")
    await gate.holds(1)
    await gate.open()
    await connection.execute("DELETE FROM k WHERE id = 1; COMMIT")
    await service.runs("job")
    [message] = await attempts(service)
    assert "cannot roll back" in message
    assert await service.column("SELECT n FROM flat ORDER BY n") == [0, 1]


async def test_an_attempt_that_commits_one_is_not_called_exactly_once(service):
    await service.sql(f"{TABLES} {AS_TEXT} {JOB} AS CALL p()")
    run = await service.run("job")
    assert run["status"] == "SUCCEEDED"
    assert "does not commit exactly once" in run["message"]


async def test_a_temporary_memory_table_is_no_obstacle_to_a_retry(service):
    await service.sql(
        f"""{JOB} AS BEGIN
          CREATE TEMPORARY TABLE scratch ENGINE = MEMORY AS SELECT 1 AS n;
          INSERT INTO scratch VALUES (2); INSERT INTO missing VALUES (1);
        END"""
    )
    await service.run("job")
    assert len(await attempts(service)) == 2
