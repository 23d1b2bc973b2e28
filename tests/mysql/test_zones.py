"""A task's time zone, on a server with no zone tables."""

import pytest

from engine.executors import mysql_zones
from engine.executors.mysql import MysqlConnection
from tests.support.mariadb import running_mariadb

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
    monkeypatch.setattr(mysql_zones, "present_offset", lambda zone: next(offsets))
    now = "INSERT INTO hours (n) SELECT TIMESTAMPDIFF(HOUR, UTC_TIMESTAMP(), NOW())"
    await service.sql(
        f"""{TABLES} CREATE TABLE hours (n INTEGER);
        CREATE TASK job TIMEZONE = 'Europe/Paris' AS BEGIN
          INSERT INTO t (id) SELECT count(*) FROM t; {now}; {now};
        END;
        EXECUTE TASK job AWAIT"""
    )
    assert await service.column("SELECT n FROM hours ORDER BY n") == [1, 2]


@pytest.mark.slow
async def test_the_zone_of_the_servers_machine_needs_no_tables(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    with running_mariadb() as server:
        session = await MysqlConnection.open(server.url())
        await session.configure({"TimeZone": "Europe/Paris"})
        hours = "SELECT hour(FROM_UNIXTIME(1767225600)), hour(FROM_UNIXTIME(1782864000))"
        assert (await session.fetch(hours), session.unknown_zone) == ([(1, 2)], None)
        await session.configure({"TimeZone": "Europe/London"})
        assert session.unknown_zone == "Europe/London"
        await session.close()
