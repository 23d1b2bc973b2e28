"""A task's time zone, on a server with no zone tables."""

from zoneinfo import ZoneInfo

import pytest

from engine.executors.mysql import zones
from engine.executors.mysql.connection import MysqlConnection
from engine.model.errors import HeadraceError
from tests.support.loading import Inbox
from tests.support.mariadb import running_mariadb

#: Noon in Shanghai, whose clocks were an hour ahead that summer.
NOON_1988 = 583_729_200
TABLES = """
    CREATE TABLE t (id INTEGER, at TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP);
    CREATE TABLE got (at DATETIME); CREATE VIEW days AS SELECT date(at) AS day FROM t;
"""


async def test_a_task_that_an_offset_could_mislead_is_refused(service):
    await service.sql(TABLES)
    for body, cause in {
        "INSERT INTO got SELECT at FROM t": 'column "t.at"',
        "INSERT INTO t VALUES (1, '2026-07-01')": 'column "t.at"',
        "CREATE TEMPORARY TABLE c AS SELECT * FROM t": 'column "t.at"',
        "INSERT INTO got SELECT day FROM days": 't.at"',
        "INSERT INTO got VALUES (FROM_UNIXTIME(0))": "FROM_UNIXTIME",
        "CALL SYSTEM$SET_RETURN_VALUE(UNIX_TIMESTAMP('2026-07-01'))": "UNIX_TIMESTAMP",
        "BEGIN PREPARE q FROM 'DO 1'; EXECUTE q; END": "built as text",
    }.items():
        await service.sql(f"CREATE OR REPLACE TASK job TIMEZONE = 'Europe/Paris' AS {body}")
        message = (await service.run("job"))["message"]
        assert "does not know Europe/Paris" in message
        assert cause in message


async def test_a_zone_whose_clocks_change_no_more_is_refused_too(service):
    await service.sql(
        f"""{TABLES} INSERT INTO t VALUES (1, FROM_UNIXTIME({NOON_1988}));
        CREATE TASK job TIMEZONE = 'Asia/Shanghai' AS INSERT INTO got SELECT at FROM t"""
    )
    assert "does not know Asia/Shanghai" in (await service.run("job"))["message"]
    await service.sql("ALTER TASK job SET TIMEZONE = 'Etc/GMT-8'; EXECUTE TASK job AWAIT")
    assert await service.column("SELECT hour(at) FROM got") == [11]


async def test_a_stream_is_judged_by_the_columns_that_are_read(service):
    await service.sql(
        f"""{TABLES} CREATE TABLE ids (id INTEGER); CREATE STREAM s ON TABLE t
        STRMPROPERTIES ("read_mode" = "cdc")"""
    )
    for column, status in {"at": "FAILED", "__meta_timestamp": "FAILED", "id": "SUCCEEDED"}.items():
        body = f"INSERT INTO ids (id) SELECT count({column}) FROM s"
        await service.sql(f"CREATE OR REPLACE TASK job TIMEZONE = 'Europe/Paris' AS {body}")
        assert (await service.run("job"))["status"] == status


async def test_one_that_needs_only_the_present_runs_and_follows_the_clocks(service, monkeypatch):
    offsets = iter(["+01:00"] * 3 + ["+02:00"])
    monkeypatch.setattr(zones, "present_offset", lambda zone: next(offsets))
    now = "INSERT INTO hours (n) SELECT TIMESTAMPDIFF(HOUR, UTC_TIMESTAMP(), NOW())"
    await service.sql(
        f"""{TABLES} CREATE TABLE hours (n INTEGER);
        CREATE TASK job TIMEZONE = 'Europe/Paris' AS BEGIN
          INSERT INTO t (id) SELECT count(*) FROM t; {now}; {now};
        END;
        EXECUTE TASK job AWAIT"""
    )
    assert await service.column("SELECT n FROM hours ORDER BY n") == [1, 2]


@pytest.mark.parametrize("session", [{}, {"TimeZone": "Asia/Shanghai"}])
@pytest.mark.parametrize(
    "value", ["$1", "coalesce($2::timestamptz, NOW())", "FROM_UNIXTIME($3)", "trim($1)"]
)
async def test_a_load_gives_a_timestamp_its_exact_instant(connection, tmp_path, session, value):
    inbox = Inbox(tmp_path, connection)
    inbox.context["zone"] = ZoneInfo("Asia/Shanghai")
    await connection.configure(session)
    await inbox.create("at TIMESTAMP NULL, local DATETIME")
    inbox.drop("a.csv", f"a,b,c\n1988-07-01 12:00:00,1988-07-01T03:00:00Z,{NOON_1988}\n")
    await inbox.copy(sql=f"COPY INTO t FROM (SELECT {value}, $2 FROM @inbox)")
    loaded = await inbox.rows("SELECT UNIX_TIMESTAMP(at), local FROM t")
    assert loaded == [(NOON_1988, "1988-07-01 12:00:00")]


async def test_a_transform_is_not_given_a_wrong_local_time(connection, tmp_path):
    inbox = Inbox(tmp_path, connection)
    await connection.configure({"TimeZone": "Asia/Shanghai"})
    await inbox.create("h INTEGER")
    inbox.drop("a.csv", "at\n1988-01-01T03:00:00Z\n1988-07-01T03:00:00Z\n2026-07-01T04:00:00Z\n")
    copy = "COPY INTO t FROM (SELECT hour($1::timestamptz) FROM @inbox)"
    with pytest.raises(HeadraceError, match=r"line 3.*does not know Asia/Shanghai.*1988-07-01"):
        await inbox.copy(sql=copy)
    await inbox.copy("ON_ERROR = CONTINUE", sql=copy)
    assert await inbox.rows() == [(11,), (12,)]


async def test_an_events_bounds_are_spelled_in_the_tasks_zone(service):
    await service.sql(
        f"""{TABLES} CREATE TABLE bounds (low BIGINT, high BIGINT);
        CREATE EVENT e ON TABLE t (at) EVERY = '20ms';
        CREATE TASK job EVENT = e TIMEZONE = 'Etc/GMT-8' AS INSERT INTO bounds
          SELECT UNIX_TIMESTAMP(SYSTEM$EVENT('from')), UNIX_TIMESTAMP(SYSTEM$EVENT('to'));
        ALTER TASK job RESUME; INSERT INTO t VALUES (1, FROM_UNIXTIME({NOON_1988}))"""
    )
    await service.runs("job")
    assert await service.column("SELECT low FROM bounds UNION SELECT high FROM bounds") == [
        NOON_1988
    ]


@pytest.mark.slow
async def test_the_zone_of_the_servers_machine_needs_no_tables(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    with running_mariadb() as server:
        session = await MysqlConnection.open(server.url())
        await session.configure({"TimeZone": "Asia/Shanghai"})
        hours = f"SELECT hour(FROM_UNIXTIME({NOON_1988})), hour(FROM_UNIXTIME(1767225600))"
        assert (await session.fetch(hours), session.unknown_zone) == ([(12, 8)], None)
        await session.configure({"TimeZone": "Asia/Taipei"})
        assert session.unknown_zone == "Asia/Taipei"
        await session.close()
