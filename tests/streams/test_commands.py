"""Streams through the statements that users type."""

import errno
from unittest.mock import Mock

import pytest

from engine.model.errors import HeadraceError
from engine.scheduling.streams import upkeep
from engine.stages.folder import Folder
from tests.support.marks import everywhere, on_mysql, on_postgres, on_sqlite
from tests.support.service import ManualClock, eventually

TABLES = """
    CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT);
    CREATE TABLE seen (id INTEGER);
    INSERT INTO t VALUES (1, 'a');
"""


@pytest.fixture
async def service(service):
    await service.sql(f"{TABLES} CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (2, 'b')")
    return service


async def notices(service, sql):
    return " ".join((await service.results(sql))[-1].notices)


async def test_dml_consumes_and_select_does_not(service):
    assert await service.column("SELECT id FROM s; SELECT id FROM s") == [2]
    assert await service.value("SELECT stream_has_data('s')") is True
    with pytest.raises(HeadraceError):
        await service.sql("INSERT INTO t SELECT id, v FROM s")
    await service.sql("BEGIN; INSERT INTO seen SELECT id FROM s; ROLLBACK")
    await service.sql(
        "BEGIN; INSERT INTO seen SELECT id FROM s; INSERT INTO t VALUES (3, 'c');"
        " INSERT INTO seen SELECT -id FROM s; COMMIT"
    )
    assert await service.column("SELECT id FROM seen ORDER BY id") == [-2, 2]
    assert await service.column("CREATE TABLE copy AS SELECT id FROM s; SELECT * FROM copy") == [3]
    await service.sql("DELETE FROM t; INSERT INTO seen SELECT id FROM s WHERE 0 = 1")
    assert await service.value("SELECT SYSTEM$STREAM_HAS_DATA('S') AS waiting", "waiting") is False


@on_sqlite
async def test_a_savepoint_that_is_the_whole_transaction_consumes(service):
    await service.sql("SAVEPOINT a; INSERT INTO seen SELECT id FROM s; RELEASE a")
    assert await service.column("INSERT INTO t VALUES (3, 'c'); SELECT id FROM s") == [3]


@everywhere
async def test_a_failed_consumer_leaves_its_changes_for_the_retry(service):
    await service.sql(
        """INSERT INTO t VALUES (3, 'c'), (4, 'd'), (5, 'e'), (6, 'f');
        CREATE TASK take SCHEDULE = '1 day' WHEN stream_has_data('s') AS BEGIN
          INSERT INTO seen SELECT id FROM s; INSERT INTO later SELECT id FROM s; END"""
    )
    assert (await service.run("take"))["status"] == "FAILED"
    await service.sql("CREATE TABLE later (id INTEGER); EXECUTE TASK take RETRY LAST AWAIT")
    for table in ("seen", "later"):
        assert await service.column(f"SELECT id FROM {table} ORDER BY id") == [2, 3, 4, 5, 6]
    assert (await service.run("take"))["status"] == "SKIPPED"


@everywhere
async def test_consumes_covers_a_read_through_a_view(service):
    await service.sql("CREATE VIEW hidden AS SELECT id FROM s")
    task = "CREATE OR REPLACE TASK take SCHEDULE = '1 day' {} WHEN stream_has_data('s') AS INSERT"
    task += " INTO seen SELECT id FROM hidden"
    assert "nothing in this flow consumes" in await notices(service, task.format(""))
    assert await notices(service, task.format("CONSUMES = (s)")) == ""
    await service.sql("ALTER TABLE t ADD w TEXT; EXECUTE TASK take AWAIT")
    assert await service.column("SELECT id FROM seen UNION ALL SELECT id FROM s") == [2]


@on_postgres
async def test_our_isolation_level_costs_no_retry(service, connection):
    await service.sql("CREATE TASK take AS UPDATE t SET v = t.v || '!' FROM s WHERE s.id = t.id")
    await connection.execute("BEGIN; UPDATE t SET v = 'B' WHERE id = 2")
    await service.sql("EXECUTE TASK take")
    await eventually(lambda: service.column("SELECT 1 FROM pg_locks WHERE NOT granted"))
    await connection.commit()
    assert [run["status"] for run in await service.runs("take")] == ["SUCCEEDED"]
    assert await service.column("SHOW HISTORY FOR TASK take", "attempt") == [1]
    assert await service.value("SELECT v FROM t WHERE id = 2") == "B!"


@everywhere
async def test_replacing_keeps_changes_unless_the_definition_differs(service):
    same = "create or replace stream S on table public.T comment = 'again'"
    assert "are kept" in await notices(service, same)
    await service.sql("CREATE STREAM IF NOT EXISTS s ON TABLE seen")
    await service.restart()
    assert await service.column("SELECT id FROM s") == [2]
    await service.sql("ALTER STREAM s SET STRMPROPERTIES ('read_mode'='cdc')")
    assert await service.column("SELECT __meta_op_type FROM s") == [1]
    await service.sql("CREATE OR ALTER STREAM s ON TABLE t; CREATE STREAM twin CLONE s")
    assert await service.column("SELECT metadata$action FROM twin") == ["INSERT"]
    other = "CREATE OR REPLACE STREAM s ON TABLE t APPEND_ONLY = TRUE"
    assert "1 change(s) that were never consumed" in await notices(service, other)
    assert await service.column("SELECT id FROM s") == []


@everywhere
@pytest.mark.slow
async def test_a_stream_moves_to_a_version_or_a_time(service):
    await service.sql("INSERT INTO t VALUES (3, 'c'); ALTER STREAM s ON TABLE t VERSION AS OF 2")
    assert await service.column("SELECT id FROM s") == [3]
    await service.sql("ALTER STREAM s ON TABLE t VERSION AS OF 1")
    assert await service.column("SELECT id FROM s ORDER BY id") == [1, 2, 3]
    await service.sql("INSERT INTO t VALUES (4, 'd')")
    await service.sql("CREATE STREAM b ON TABLE t BEFORE (TIMESTAMP => GET_LATEST_TIMESTAMP('t'))")
    await service.sql("CREATE STREAM a ON TABLE t AT (TIMESTAMP => GET_LATEST_TIMESTAMP('t'))")
    await service.sql("CREATE STREAM n ON TABLE seen TIMESTAMP AS OF CURRENT_TIMESTAMP")
    assert await service.column("SELECT id FROM b UNION ALL SELECT -id FROM a") == [4]


@on_sqlite
@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("CREATE STREAM s ON TABLE t", 'stream "s" already exists'),
        ("CREATE STREAM seen ON TABLE t", "already called"),
        ("CREATE STREAM x ON TABLE nothing", 'table "nothing" does not exist'),
        ("CREATE STREAM x ON TABLE s", "not an ordinary table"),
        ("CREATE STREAM x ON TABLE t AT (OFFSET => -3600)", "VERSION AS OF 1"),
        ("CREATE STREAM x ON TABLE t TIMESTAMP AS OF '2999-01-01'", "in the future"),
        ("CREATE STREAM x ON TABLE seen AT (STREAM => 's')", "is not on table"),
        ("CREATE STREAM x ON TABLE t STRMPROPERTIES ('read_mode'='cdd')", 'Did you mean "CDC"'),
        ("CREATE STREAM x ON TABLE t APEND_ONLY = TRUE", 'Did you mean "APPEND_ONLY"'),
        ("CREATE OR ALTER STREAM s ON TABLE seen", "Write CREATE OR REPLACE"),
        ("ALTER STREAM s SET APPEND_ONLY = TRUE", "records less"),
        ("BEGIN; DROP STREAM s", "COMMIT first"),
        ("DROP STREAM ss", 'Did you mean "s"'),
        ("CREATE TASK x WHEN\n stream_has_data('zz') AS SELECT 1", r'2:18: .*stream "zz" does not'),
    ],
)
async def test_a_refused_statement_says_why_and_loses_nothing(service, sql, why):
    with pytest.raises(HeadraceError, match=why):
        await service.sql(sql)
    assert await service.column("SHOW STREAMS") == ["s"]
    assert await service.column("SELECT id FROM s") == [2]


async def test_a_gate_that_raises_fails_and_null_skips(service):
    await service.sql("CREATE TASK broken WHEN MAX_PT('nothing') > '' AS SELECT 1")
    await service.sql("CREATE TASK unknown WHEN 1 = NULL AS SELECT 1")
    assert (await service.run("broken"))["status"] == "FAILED"
    assert "MAX_PT: table" in await service.value("SHOW HISTORY FOR TASK broken", "message")
    assert (await service.run("unknown"))["status"] == "SKIPPED"


async def test_functions_can_be_tried(service):
    assert await service.sql("EVALUATE ROUND(125.315, 2) AS r, 1 < 2") == [
        {"r": 125.32, "1 < 2": True}
    ]
    assert await service.value("SELECT DATEDIFF('2024-03-01', '2024-02-01', 'dd')") == 29
    with pytest.raises(HeadraceError, match=r"(?i)datedif"):
        await service.sql("SELECT DATEDIF(1, 2)")


class Recorded:
    def __init__(self):
        self.open = {}

    async def raised(self, incident):
        self.open[incident.subject] = incident

    async def cleared(self, kind, subject):
        self.open.pop(subject, None)


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(upkeep, "ROUND_SECONDS", 0.02)
    monkeypatch.setattr(upkeep, "LISTING_SECONDS", 0.02)
    monkeypatch.setattr(upkeep, "_REST_FACTOR", 1)


@everywhere
async def test_a_backlog_is_shown_and_goes_stale_but_is_never_shortened(brisk, serve):
    clock = ManualClock("2020-01-01T00:00:00+00:00")
    service = await serve(clock)
    service.service.parts.stream_upkeep.incidents = incidents = Recorded()
    await service.sql(
        f"""{TABLES} CREATE STREAM s ON TABLE t STALE_AFTER = '1h' STALE_AFTER_ROWS = 2;
        CREATE TASK take WHEN stream_has_data('s') AS INSERT INTO seen SELECT id FROM s;
        ALTER TASK take SUSPEND; UPDATE t SET v = 'A'; INSERT INTO t VALUES (2, 'b')"""
    )
    [row] = await service.sql("SHOW STREAMS LIKE 'S%'")
    assert (row["backlog_size"], row["stale"], row["table_name"]) == (2, False, "t")
    await service.sql("INSERT INTO t VALUES (3, 'c')")
    await eventually(lambda: incidents.open)
    assert incidents.open["s"].schedules == ("task:take",)
    assert "3 changes wait" in incidents.open["s"].message
    await service.sql("ALTER STREAM s UNSET STALE_AFTER_ROWS")
    await eventually(lambda: not incidents.open)
    clock.set(row["oldest_change_time"].isoformat())
    clock.advance("2h")
    [row] = await service.sql("DESC STREAM s")
    assert (row["backlog_size"], row["backlog_age"], row["stale"]) == (3, 7200, True)
    await service.sql("ALTER TASK take RESUME")
    await service.runs("take")
    assert await service.column("SELECT id FROM seen ORDER BY id") == [1, 1, 2, 3]
    assert await service.value("SHOW STREAMS", "stale") is False


@everywhere
async def test_the_service_follows_a_change_made_elsewhere(brisk, service, connection):
    await connection.execute("ALTER TABLE t ADD w INTEGER DEFAULT 7")

    async def followed():
        return 7 in (await connection.fetch("SELECT * FROM s"))[0]

    await eventually(followed)
    assert await connection.fetch("SELECT w FROM s") == [(7,)]


@everywhere
async def test_a_stream_on_a_stage_shows_files_that_come_change_and_go(brisk, serve, tmp_path):
    inbox = tmp_path / "inbox"
    (inbox / "north").mkdir(parents=True)
    (inbox / "old.csv").write_text("1")
    (inbox / "gone.csv").write_text("1")
    service = await serve()
    await service.sql(
        """CREATE STAGE inbox URL = 'inbox'; CREATE STREAM files ON STAGE inbox;
        CREATE STREAM all_files ON STAGE inbox SHOW_INITIAL_ROWS = TRUE"""
    )
    (inbox / "north" / "新.csv").write_text("12")
    (inbox / "half.csv.tmp").write_text("1")
    (inbox / "old.csv").write_text("123")
    (inbox / "gone.csv").unlink()
    expected = [
        ("gone.csv", 1, "DELETE"),
        ("north/新.csv", 2, "INSERT"),
        ("old.csv", 1, "DELETE"),
        ("old.csv", 3, "INSERT"),
    ]

    async def listed():
        rows = await service.sql("SELECT relative_path, size, METADATA$ACTION FROM files")
        return sorted(tuple(row.values()) for row in rows) == expected

    await eventually(listed)
    await service.sql("CREATE OR REPLACE STREAM files ON STAGE inbox")
    assert await listed()
    assert await service.column("SELECT size FROM all_files") == [1, 1]
    (inbox / "now.csv").write_text("1")
    sql = "ALTER STAGE inbox REFRESH; SELECT relative_path FROM files"
    assert "now.csv" in await service.column(sql)
    expected.insert(2, ("now.csv", 1, "INSERT"))
    inbox.rename(tmp_path / "unmounted")
    await eventually(lambda: service.value("DESC STREAM files", "stale"))
    assert await listed()
    assert await service.column("DROP STREAM files; SHOW STREAMS") == ["all_files"]


async def test_a_file_that_cannot_be_looked_at_is_not_deleted(service, tmp_path, monkeypatch):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "a.csv").write_text("1")
    (tmp_path / "inbox" / "link.csv").symlink_to("a.csv")
    await service.sql("CREATE STAGE inbox URL = 'inbox'; CREATE STREAM files ON STAGE inbox")
    failing = Mock(side_effect=OSError(errno.EIO, "Input/output error"))
    monkeypatch.setattr(Folder, "_describe", failing)
    with pytest.raises(HeadraceError, match="Input/output error"):
        await service.sql("ALTER STAGE inbox REFRESH")
    assert await service.sql("SELECT * FROM files") == []


@everywhere
async def test_a_deploy_script_neither_empties_a_stale_stream_nor_hides_its_gap(service):
    await service.sql("DROP TABLE t; CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    assert "still stale" in await notices(service, "CREATE OR REPLACE STREAM s ON TABLE t")
    [row] = await service.sql("SHOW STREAMS")
    assert (row["stale"], row["backlog_size"]) == (True, 1)


@on_mysql
async def test_a_stage_whose_files_cannot_be_stored_is_stale(service, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "LISTING_SECONDS", 0.01)
    deep = tmp_path.joinpath("inbox", *["x" * 200] * 4)
    deep.mkdir(parents=True)
    await service.sql("CREATE STAGE inbox URL = 'inbox'; CREATE STREAM files ON STAGE inbox")
    (deep / "a.csv").write_text("1")
    reason = await eventually(lambda: service.value("DESC STREAM files", "stale_reason"))
    assert "cannot be stored" in reason
