"""A file appears whole, once, and only if its transaction commits."""

import os
import signal
import time

import pytest

from engine.commands.script import run_script
from engine.commands.sessions.session import Session
from engine.exporting import leftovers, publishing
from engine.model.errors import HeadraceError
from engine.model.objects import ADMIN
from tests.exporting.outbox import (
    BOTH_ROWS,
    STAGE,
    SUFFIXES,
    everywhere,
    files_in,
    on_every_executor,
)
from tests.support.marks import on_mysql, on_postgres, on_sqlite
from tests.support.process import ServiceProcess, config_text, wait_until
from tests.support.service import eventually

EXPORT = "COPY INTO @out/a.csv FROM t"
CHANGES = "(SELECT id FROM changes ORDER BY id)"


@pytest.fixture
async def streaming(out):
    await out.sql("CREATE STREAM changes ON TABLE t; INSERT INTO t VALUES (3, 'c')")
    return out


async def unread(out):
    return await out.service.column("SELECT id FROM changes")


@on_every_executor
async def test_a_typed_transaction_decides(out):
    await out.sql(f"BEGIN; {EXPORT}; ROLLBACK")
    await out.sql(f"BEGIN; {EXPORT}")  # the session ends
    assert out.files() == []
    script = f"BEGIN; INSERT INTO t VALUES (3, 'c'); {EXPORT}; LIST @out; COMMIT"
    assert (await out.service.results(script))[3].rows == []
    assert (out.files(), out.text("a.csv")) == (["a.csv"], f"{BOTH_ROWS}3,c\n")


@everywhere
async def test_a_savepoint_undoes_only_the_exports_after_it(out):
    steps = f"{EXPORT}; SAVEPOINT s; COPY INTO @out/b.csv FROM t; ROLLBACK TO SAVEPOINT s"
    await out.sql(f"BEGIN; {steps}; COMMIT")
    assert out.files() == ["a.csv"]
    await out.sql(f"CREATE TASK x AS BEGIN {steps.replace('a.csv', 'c.csv')}; END")
    await out.service.run("x")
    assert out.files() == ["a.csv", "c.csv"]


@on_sqlite
async def test_two_exports_to_one_name_in_a_transaction(out):
    with pytest.raises(HeadraceError, match="exists already"):
        await out.sql(f"BEGIN; {EXPORT}; {EXPORT}; COMMIT")
    assert out.files() == []
    await out.sql(f"BEGIN; {EXPORT}; DELETE FROM t; {EXPORT} OVERWRITE = TRUE; COMMIT")
    assert (out.files(), out.text("a.csv")) == (["a.csv"], "id,name\n")


@on_mysql
@pytest.mark.slow
async def test_a_statement_that_may_commit_unseen_is_refused_while_a_file_waits(out):
    await out.sql("CREATE PROCEDURE p() ROLLBACK")
    for statement in ("CALL p()", "CREATE TABLE u (n INT)"):
        with pytest.raises(HeadraceError, match="COMMIT or ROLLBACK first"):
            await out.sql(f"BEGIN; {EXPORT}; {statement}; COMMIT")
    assert out.files() == []


@on_every_executor
async def test_a_body_that_fails_exports_nothing_unless_it_has_autocommit(out):
    body = f"BEGIN {EXPORT}; SELECT * FROM nowhere; END"
    await out.sql(f"CREATE TASK x AS {body}; CREATE TASK y AUTOCOMMIT = TRUE AS {body}")
    assert (await out.service.run("x"))["status"] == "FAILED"
    assert out.files() == []
    assert (await out.service.run("y"))["status"] == "FAILED"
    assert (out.files(), out.text("a.csv")) == (["a.csv"], BOTH_ROWS)


@on_every_executor
async def test_a_body_exports_with_its_runs_values_and_logs_the_file(out):
    await out.sql(
        """CREATE TASK x CONFIG = '{"who": "o''hara"}' AS COPY INTO @out/a.csv
        FROM (SELECT id, SYSTEM$GET_TASK_GRAPH_CONFIG('who') AS who FROM t WHERE id = 1)
        PARTITION BY SYSTEM$CURRENT_USER_TASK_NAME()"""
    )
    await out.service.run("x")
    [path] = out.files()
    assert path.endswith("x/a.csv")
    assert out.text(path) == "id,who\n1,o'hara\n"
    [attempt] = await out.sql("SHOW HISTORY FOR TASK x")
    assert attempt["message"] == f'Exported 1 row to "{path}".'


@everywhere
async def test_a_stream_is_consumed_with_the_commit(streaming):
    out = streaming
    await out.sql("BEGIN; COPY INTO @out/a.csv FROM changes; ROLLBACK")
    with pytest.raises(HeadraceError, match="MAX_FILE_SIZE"):
        await out.sql("COPY INTO @out/a.csv FROM changes MAX_FILE_SIZE = 1")
    assert (out.files(), await unread(out)) == ([], [3])
    assert (await out.export("a.csv", "changes")).splitlines()[1].startswith("3,c,INSERT")
    assert await unread(out) == []
    await out.sql("INSERT INTO t VALUES (4, 'd')")
    await out.sql(f"CREATE TASK x AS COPY INTO @out/b.csv FROM {CHANGES}")
    await out.service.run("x")
    assert (out.text("b.csv"), await unread(out)) == ("id\n4\n", [])


@everywhere
async def test_a_commit_after_a_failed_export_does_not_consume_its_stream(streaming):
    async def run(sql):
        return [result async for result in run_script(session, sql)]

    session = Session(streaming.service.service.parts, ADMIN, keeps_connections=True)
    try:
        with pytest.raises(HeadraceError, match="MAX_FILE_SIZE"):
            await run("BEGIN; COPY INTO @out/a.csv FROM changes MAX_FILE_SIZE = 1")
        await run("COMMIT")
    finally:
        await session.close()
    assert (streaming.files(), await unread(streaming)) == ([], [3])


@everywhere
async def test_a_stream_behind_a_view_is_refused_since_it_would_not_be_consumed(streaming):
    await streaming.sql("CREATE VIEW v AS SELECT id FROM changes")
    with pytest.raises(HeadraceError, match="would not be consumed"):
        await streaming.sql("COPY INTO @out/a.csv FROM v")


@on_postgres
async def test_a_waiting_file_is_unseen_and_a_name_taken_meanwhile_rolls_back(streaming, latch):
    out = streaming
    await out.sql(
        "CREATE STAGE s URL = 'out'; CREATE STREAM arrivals ON STAGE s;"
        f"CREATE TASK x AS BEGIN COPY INTO @out/a.csv FROM {CHANGES}; {latch.WAIT}; END;"
        "EXECUTE TASK x"
    )
    await latch.holds(1)
    assert len(out.files()) == 1
    assert await out.sql("LIST @out") == await out.sql("COPY INTO t FROM @out") == []
    assert await out.sql("ALTER STAGE s REFRESH; SELECT * FROM arrivals") == []
    out.put("a.csv", "theirs")
    await latch.open()
    assert "exists already" in (await out.service.runs("x"))[0]["message"]
    assert (out.files(), out.text("a.csv"), await unread(out)) == (["a.csv"], "theirs", [3])


@on_postgres
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.slow
async def test_a_cancel_stops_the_query_and_removes_the_partial_file(out, latch, suffix):
    held = "CASE n WHEN 9000 THEN pg_advisory_xact_lock_shared(7)::text END"
    rows = f"SELECT repeat('x', 900) AS s, {held} AS h FROM generate_series(1, 10000) n"
    await out.sql(f"CREATE TASK x AS COPY INTO @out/a.{suffix} FROM ({rows})")
    run = await out.service.value("EXECUTE TASK x")
    await latch.holds(1)
    await eventually(out.files)
    await out.sql(f"ALTER RUN '{run}' CANCEL")
    assert (await out.service.runs("x"))[0]["status"] == "CANCELLED"
    assert out.files() == []
    await latch.holds(0)


@on_every_executor
@pytest.mark.slow
async def test_a_timeout_ends_a_long_export(out):
    await out.sql(f"INSERT INTO t VALUES {', '.join(f'({n}, NULL)' for n in range(3, 100))}")
    rows = "SELECT a.id FROM t a, t b, t c, t d, t e"
    await out.sql(
        f"CREATE TASK x USER_TASK_TIMEOUT_MS = 200 AS COPY INTO @out/a.json FROM ({rows})"
    )
    assert "timed out" in (await out.service.run("x"))["message"]
    assert out.files() == []
    assert await out.export("a.csv", "(SELECT 1 AS n)") == "n\n1\n"


@pytest.fixture
async def unrenamed(streaming, monkeypatch):
    """Task `x` has consumed its stream and committed, and then could not rename its file."""

    def refuse(*args, **keywords):
        raise PermissionError(13, "Permission denied")

    out = streaming
    out.put("a.csv", "earlier")
    await out.sql(f"CREATE TASK x AS COPY INTO @out/a.csv FROM {CHANGES} OVERWRITE = TRUE")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        run = await out.service.run("x")
    assert run["status"] == "FAILED"
    assert 'has committed, but "a.csv" cannot be written: Permission denied' in run["message"]
    assert (out.text("a.csv"), await unread(out)) == ("earlier", [])
    return out


async def retried(out):
    await out.sql("EXECUTE TASK x RETRY LAST")
    return (await out.service.runs("x", 2))[-1]


@everywhere
async def test_a_retry_renames_the_file_and_does_not_run_the_body_again(unrenamed):
    assert (await retried(unrenamed))["status"] == "SUCCEEDED"
    assert (unrenamed.files(), unrenamed.text("a.csv")) == (["a.csv"], "id\n3\n")


@on_sqlite
async def test_a_typed_commit_whose_rename_fails_says_so_and_is_audited_as_done(out, monkeypatch):
    def refuse(*args, **keywords):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(HeadraceError, match="has committed, but") as failure:
        await out.sql(f"BEGIN; {EXPORT}; COMMIT")
    [hidden] = out.files()
    assert hidden in failure.value.message
    assert out.text(hidden) == BOTH_ROWS
    await out.service.env.store.write()
    assert await out.service.column("SHOW AUDIT LOG LIKE 'COPY%'", "outcome") == ["DONE"]


@on_sqlite
async def test_a_late_rename_does_not_replace_a_newer_export(unrenamed):
    newer = await unrenamed.export("a.csv", "t")
    run = await retried(unrenamed)
    assert "a later export has replaced it" in run["message"]
    assert (unrenamed.files(), unrenamed.text("a.csv")) == (["a.csv"], newer)


@on_sqlite
async def test_a_hidden_file_that_was_deleted_does_not_pass_for_renamed(unrenamed):
    (unrenamed.folder / unrenamed.files()[0]).unlink()
    run = await retried(unrenamed)
    assert run["status"] == "FAILED"
    assert "has been deleted" in run["message"]


@on_sqlite
@pytest.mark.parametrize("overwrite", [True, False])
async def test_publishing_again_changes_nothing(out, monkeypatch, overwrite):
    exports, publish = [], publishing.publish
    monkeypatch.setattr(publishing, "publish", lambda each, *_, **__: exports.extend(each) or [])
    await out.sql(f"{EXPORT} OVERWRITE = {overwrite}")
    config = out.service.env.config
    if not overwrite:  # as after a crash between the link and the unlink
        os.link(out.folder / out.files()[0], out.folder / "a.csv")
    assert publish(exports, config, is_late=True) == publish(exports, config, is_late=True) == []
    assert (out.files(), out.text("a.csv")) == (["a.csv"], BOTH_ROWS)
    (out.folder / "a.csv").unlink()
    [warning] = publish(exports, config, is_late=True)
    assert "is not in the stage now" in warning
    assert out.files() == []


@on_sqlite
async def test_an_export_deletes_old_hidden_files_and_spares_those_that_may_wait(out):
    def left(folder, suffix, days):
        out.put(path := f"{folder}/{leftovers.hidden_name('')}{suffix}", "")
        os.utime(out.folder / path, (then := time.time() - days * 86_400, then))
        return path

    left("x", ".part", 2), left("x/y", ".ready", 31)
    kept = [left("x", ".part", 0.5), left("x", ".ready", 29)]
    await out.sql(EXPORT)
    assert out.files() == sorted(["a.csv", *kept])


@pytest.mark.slow
@on_postgres
async def test_a_kill_in_the_middle_leaves_earlier_files_and_the_restart_finishes(
    tmp_path, address, latch
):
    folder = tmp_path / "out"
    folder.mkdir()
    names = sorted(f"sales.{suffix}" for suffix in SUFFIXES)
    held = "CASE n WHEN 9000 THEN pg_advisory_xact_lock_shared(7)::text END"
    rows = f"SELECT n, repeat('x', 900) AS s, {held} AS h FROM generate_series(1, 10000) n"
    config = config_text(address, warehouse="max_concurrency = 10", more=STAGE)
    with ServiceProcess(tmp_path, config) as service:
        for number, name in enumerate(names):
            (folder / name).write_text("earlier")
            export = f"COPY INTO @out/{name} FROM ({rows}) OVERWRITE = TRUE"
            service.sql(f"CREATE TASK x{number} AS {export}; EXECUTE TASK x{number}")
        await latch.holds(len(names))
        wait_until(lambda: len(files_in(folder)) == 2 * len(names), "the partial files")
        service.kill()
        assert {path.read_text() for path in folder.glob("*.*") if path.suffix != ".part"} == {
            "earlier"
        }
        await latch.open()
        service.start()
        runs = [service.finished_run(f"x{number}", 90) for number in range(len(names))]
        assert {run["status"] for run in runs} == {"SUCCEEDED"}
    assert files_in(folder) == names
    assert (folder / "sales.csv").read_text().count("\n") == 10_001


@pytest.mark.slow
@on_postgres
async def test_a_kill_between_the_commit_and_the_rename_loses_no_row(
    tmp_path, address, connection, latch
):
    with ServiceProcess(tmp_path, config_text(address, more=STAGE)) as service:
        service.sql(
            """CREATE TABLE t (id int PRIMARY KEY);
            INSERT INTO t VALUES (3); CREATE TABLE log (n int);
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NULL; END $$;
            CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON log INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION hold();
            CREATE TASK x AS BEGIN
                COPY INTO @out/a.csv FROM t; DELETE FROM t; INSERT INTO log VALUES (1);
            END;
            EXECUTE TASK x"""
        )
        await latch.holds(1)
        service.signal(signal.SIGSTOP)
        await latch.open()
        await eventually(lambda: connection.fetch("SELECT * FROM log"), "the commit")
        service.kill()
        assert not (tmp_path / "out" / "a.csv").exists()
        service.start()
        assert service.finished_run("x")["status"] == "SUCCEEDED"
    assert files_in(tmp_path / "out") == ["a.csv"]
    assert (tmp_path / "out" / "a.csv").read_text() == "id\n3\n"
    assert await connection.fetch("SELECT * FROM log") == [(1,)]


@on_sqlite
async def test_a_flow_that_exports_its_window_is_repaired_without_a_second_export(out):
    since = "SYSTEM$TASK_RUNTIME_INFO('LAST_SUCCESSFUL_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP')"
    await out.sql(
        f"CREATE TASK x AS COPY INTO @out/a.csv FROM (SELECT id, {since} AS since FROM t)"
        " INCLUDE_QUERY_ID = TRUE; CREATE TASK y AFTER x AS DELETE FROM later"
    )
    assert (await out.service.run("x"))["status"] == "FAILED"
    await out.sql("CREATE TABLE later (n INTEGER)")
    assert (await retried(out))["status"] == "SUCCEEDED"
    assert len(out.files()) == 1
