"""An attempt on a worker ends as it would have on the service."""

import os

import pytest

from engine.model.errors import HeadraceError
from tests.executors.mysql.test_kept_writes import AS_TEXT, TABLES
from tests.support.latch import Latch
from tests.support.marks import everywhere, on_mysql, on_postgres, on_sqlite
from tests.support.service import eventually

FLOW = """
    CREATE TABLE t (n integer, said text);
    CREATE TASK other AS INSERT INTO t VALUES (9, 'started');
    CREATE TASK a CONFIG = '{"who": "o''hara"}' AS BEGIN
        INSERT INTO t VALUES (1, SYSTEM$GET_TASK_GRAPH_CONFIG('who'));
        CALL SYSTEM$SET_RETURN_VALUE('from a');
    END;
    CREATE TASK b AFTER a WHEN (SELECT count(*) FROM t) = 1 AS BEGIN
        INSERT INTO t VALUES (2, SYSTEM$GET_PREDECESSOR_RETURN_VALUE());
        EXECUTE TASK other;
    END;
    CREATE TASK c AFTER b WHEN SYSTEM$GET_PREDECESSOR_RETURN_VALUE(lower('A')) = 'from a'
        AS INSERT INTO t VALUES (3, SYSTEM$TASK_RUNTIME_INFO('CURRENT_ROOT_TASK_NAME'));
    CREATE TASK shut AFTER a WHEN 1 = 2 AS INSERT INTO t VALUES (4, 'never');
    CREATE TASK bad AFTER c RETRIES = 1 RETRY_DELAY = '0s' AS BEGIN
        INSERT INTO t VALUES (5, 'undone'); INSERT INTO missing VALUES (1);
    END;
    CREATE TASK lost AFTER c AS SELECT SYSTEM$GET_PREDECESSOR_RETURN_VALUE('shut');
    CREATE TASK last FINALIZE = a
        AS INSERT INTO t VALUES (6, SYSTEM$GET_PREDECESSOR_RETURN_VALUE('a'));
"""
SHOWN = ("status", "attempt", "rows_affected", "return_value", "message")


async def account(service):
    await service.sql(FLOW)
    run = await service.run("a")
    await service.runs("other")
    rows = await service.env.store.read("SELECT * FROM attempts ORDER BY task_key, attempt")
    return (
        run["status"],
        [[row[key] for key in ("task", "error_code", "warehouse", *SHOWN)] for row in rows],
        [
            [
                (line["statement"], line["error"])
                for line in await service.sql(f"SHOW LOG FOR '{id}'")
            ]
            for id in (row["id"] for row in rows)
        ],
        await service.sql("SELECT * FROM t ORDER BY n"),
    )


@everywhere
@pytest.mark.slow
async def test_a_flow_leaves_the_same_rows_history_and_logs(remote, serve, connection, tmp_path):
    on_a_worker = await account(remote)
    assert [row["said"] for row in on_a_worker[-1]] == [
        "o'hara",
        "from a",
        "a",
        "from a",
        "started",
    ]
    await connection.execute("DROP TABLE t")
    assert on_a_worker == await account(await serve(folder=tmp_path / "local"))


@on_postgres
@pytest.mark.slow
async def test_streams_are_created_watched_and_consumed_through_workers(remote):
    await remote.sql(
        """CREATE TABLE src (id integer PRIMARY KEY); CREATE TABLE dst (id integer);
        CREATE STREAM s ON TABLE src; INSERT INTO src VALUES (1), (2);
        CREATE TASK take WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO dst SELECT id FROM s"""
    )
    [run] = await remote.runs("take")
    assert (run["trigger"], run["status"]) == ("STREAM", "SUCCEEDED")
    assert await remote.column("SELECT id FROM dst ORDER BY id") == [1, 2]
    assert (await remote.run("take"))["status"] == "SKIPPED"


@on_sqlite
@pytest.mark.slow
async def test_a_worker_guards_the_streams_of_other_warehouses(fleet, address):
    await fleet.worker()
    near = f'[warehouses.near]\nurl = "sqlite:///{address}"'
    service = await fleet.service(service='default_warehouse = "near"', more=near)
    await service.sql(
        """CREATE TABLE src (id integer PRIMARY KEY); CREATE TABLE dst (id integer);
        CREATE STREAM changes ON TABLE src; INSERT INTO src VALUES (1);
        CREATE VIEW v AS SELECT id FROM changes;
        CREATE TASK take WAREHOUSE = main AS INSERT INTO dst SELECT id FROM v"""
    )
    assert "CONSUMES = (changes)" in ((await service.run("take"))["message"] or "")
    await service.sql(
        """CREATE OR REPLACE TASK take WAREHOUSE = main AS BEGIN
        INSERT INTO dst SELECT id FROM changes WHERE 0 = 1; INSERT INTO dst SELECT id FROM v; END"""
    )
    for _ in range(2):
        assert (await service.run("take"))["status"] == "SUCCEEDED"
    assert await service.column("SELECT id FROM dst") == [1]


@on_sqlite
async def test_copy_reads_the_folder_that_the_workers_config_gives(fleet, connection, tmp_path):
    (inbox := tmp_path / "far" / "drop").mkdir(parents=True)
    (inbox / "a.csv").write_text("1|x\n2|y\n")
    await fleet.worker(inbox.parent, more='[stages.inbox]\nurl = "drop"')
    service = await fleet.service(
        more=f'[stages.inbox]\nurl = "in"\n[stages.own]\nurl = "{tmp_path}"'
    )
    await connection.execute("CREATE TABLE t (n integer, s text)")
    await service.sql(
        """CREATE FILE FORMAT pipes TYPE = CSV FIELD_DELIMITER = '|' SKIP_HEADER = 0;
        CREATE TASK load AS COPY INTO t FROM @inbox FILE_FORMAT = pipes PURGE = TRUE;
        CREATE TASK stray AS COPY INTO t FROM @own; EXECUTE TASK load AWAIT"""
    )
    assert await connection.fetch("SELECT * FROM t") == [(1, "x"), (2, "y")]
    assert not list(inbox.iterdir())
    assert "outside the folders" in (await service.run("stray"))["message"]
    with pytest.raises(HeadraceError, match="Put the COPY INTO in a task"):
        await service.sql("COPY INTO t FROM @inbox")


@on_sqlite
async def test_a_folder_events_run_takes_only_files_that_have_settled(fleet, connection, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    await connection.execute("CREATE TABLE t (n integer)")
    service = await fleet.service()
    await service.sql(
        """CREATE STAGE inbox URL = 'inbox';
        CREATE EVENT e ON FOLDER 'inbox' SETTLE = '50ms' MARKER = '.done';
        CREATE TASK load EVENT = e AS COPY INTO t FROM @inbox PATTERN = '.*csv'"""
    )
    (inbox / "unmarked.csv").write_text("n\n2\n")
    (inbox / "ready.csv").write_text("n\n1\n")
    (inbox / "ready.csv.done").touch()
    await eventually(lambda: fleet.scheduled(service))
    (inbox / "later.csv").write_text("n\n3\n")
    await fleet.worker()
    await service.runs("load")
    assert await connection.fetch("SELECT n FROM t") == [(1,)]


@on_sqlite
async def test_the_owners_grants_hold_on_a_worker(remote, tmp_path):
    (tmp_path / "inbox").mkdir()
    await remote.sql(
        f"""CREATE TABLE t (n integer); CREATE STAGE inbox URL = 'inbox';
        CREATE TASK theirs AS SELECT 1; CREATE USER u; CREATE ROLE r; GRANT ROLE r TO USER u;
        GRANT CREATE TASK TO ROLE r; GRANT USAGE ON WAREHOUSE main TO ROLE r;
        GRANT USAGE ON STAGE inbox TO ROLE r; GRANT OPERATE ON TASK theirs TO ROLE r;
        CREATE TASK admins AUTOCOMMIT = TRUE AS ATTACH '{tmp_path}/other.db' AS other"""
    )
    await remote.sql(
        f"""CREATE TASK loads AS COPY INTO t FROM @inbox; CREATE TASK starts AS EXECUTE TASK theirs;
        CREATE TASK attaches AUTOCOMMIT = TRUE AS ATTACH '{tmp_path}/other.db' AS other""",
        user="u",
    )
    await remote.sql(
        "REVOKE USAGE ON STAGE inbox FROM ROLE r; REVOKE OPERATE ON TASK theirs FROM ROLE r"
    )
    assert "lacks USAGE on stage" in (await remote.run("loads"))["message"]
    assert "lacks OPERATE" in (await remote.run("starts"))["message"]
    assert (await remote.run("attaches"))["status"] == "FAILED"
    assert (await remote.run("admins"))["status"] == "SUCCEEDED"
    await remote.sql("REVOKE USAGE ON WAREHOUSE main FROM ROLE r")
    assert "lacks USAGE on warehouse" in (await remote.run("loads"))["message"]


@on_sqlite
async def test_sql_on_a_worker_does_not_open_a_duckdb_file_of_that_worker(fleet, tmp_path):
    lake = f'[warehouses.lake]\nurl = "duckdb:///lake.duckdb"\ntask_queue = "{fleet.queue}"'
    await fleet.worker(more=lake)
    service = await fleet.service()
    attach = f"ATTACH '{tmp_path}/lake.duckdb' AS lake"
    with pytest.raises(HeadraceError, match="closed even to it"):
        await service.sql(attach)
    await service.sql(f"CREATE TASK t AUTOCOMMIT = TRUE AS {attach}")
    assert "closed even to it" in (await service.run("t"))["message"]
    assert not (tmp_path / "lake.duckdb").exists()


@on_mysql
async def test_ddl_on_mysql_is_not_run_again_when_its_worker_stops(fleet, connection):
    first = await fleet.worker()
    service = await fleet.service()
    await service.sql(
        """CREATE TASK a RETRIES = 1 AS BEGIN CREATE TABLE made (n integer); DO SLEEP(60); END;
        EXECUTE TASK a"""
    )
    await eventually(lambda: connection.fetch("SHOW TABLES LIKE 'made'"))
    await first.drain()
    await service.runs("a")
    [message] = await service.column("SHOW HISTORY FOR TASK a", "message")
    assert message.startswith("outcome unknown: its worker stopped")


@on_mysql
async def test_a_write_that_may_outlast_a_lost_worker_is_not_made_again(fleet, connection):
    first = await fleet.worker()
    service = await fleet.service()
    await service.sql(
        f"{TABLES} {AS_TEXT} CREATE TASK a AS BEGIN CALL p(); DO SLEEP(60); END; EXECUTE TASK a"
    )
    await eventually(lambda: connection.fetch("SELECT n FROM flat"))
    await first.drain()
    await fleet.worker()
    [run] = await service.runs("a")
    assert "outcome unknown: its worker was lost" in run["message"]
    assert await connection.fetch("SELECT n FROM flat") == [(1,)]


@on_postgres
async def test_a_timeout_stops_the_statement(remote, latch):
    await remote.sql(f"CREATE TASK slow USER_TASK_TIMEOUT_MS = 300 AS {Latch.WAIT}")
    run = await remote.run("slow")
    assert "timed out after 300ms (timeout: USER_TASK_TIMEOUT_MS = 300)" in run["message"]
    await latch.holds(0)


@on_sqlite
async def test_with_no_worker_attempts_wait_and_explain_says_why(fleet, connection, monkeypatch):
    monkeypatch.setattr("engine.temporal.warehouses.TROUBLE_KEPT_SECONDS", 0)
    service = await fleet.service()
    await connection.execute("CREATE TABLE t (n integer)")
    await service.sql(
        """CREATE TASK kept USER_TASK_TIMEOUT_MS = 200 AS INSERT INTO t VALUES (1);
        CREATE TASK dropped AUTOCOMMIT = TRUE AS INSERT INTO t VALUES (2); EXECUTE TASK kept"""
    )
    dropped = await service.value("EXECUTE TASK dropped")
    await eventually(lambda: fleet.scheduled(service, 2))
    said = " ".join(await service.column("EXPLAIN TASK kept", "explanation"))
    assert f'no worker is polling task queue "{fleet.queue}"' in said
    assert "It is waiting for a worker" in said
    await service.sql(f"ALTER RUN '{dropped}' CANCEL")
    await service.runs("dropped")
    assert await service.column("SHOW HISTORY FOR TASK dropped", "status") == ["CANCELLED"]
    await fleet.worker()
    assert (await service.runs("kept"))[0]["status"] == "SUCCEEDED"
    assert await connection.fetch("SELECT n FROM t") == [(1,)]
    assert "Nothing holds it back." in await service.column("EXPLAIN TASK kept", "explanation")


@on_sqlite
async def test_what_cannot_go_to_a_worker_fails_with_its_cause(fleet, monkeypatch):
    await fleet.worker(warehouse="receipts = false")
    service = await fleet.service(more=f'[warehouses.other]\ntask_queue = "{fleet.queue}"')
    await service.sql(
        f"""CREATE TASK a WAREHOUSE = main AS SELECT 1; CREATE TASK b WAREHOUSE = other AS SELECT 1;
        CREATE TASK big WAREHOUSE = main AS SELECT '{os.urandom(40_000).hex()}'"""
    )
    assert 'disagree about "receipts"' in (await service.run("a"))["message"]
    assert 'has no warehouse "other"' in (await service.run("b"))["message"]
    monkeypatch.setattr("engine.temporal.wire.MAX_BYTES", 20_000)
    assert "Temporal carries 20,000" in (await service.run("big"))["message"]
