"""Stages, formats and loads through a running service."""

import json
import os
import re

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import Forbidden, HeadraceError
from tests.manual.pages import ROOT
from tests.support.marks import everywhere, on_sqlite

FORMS = (ROOT / "tests" / "cases" / "forms.sql").read_text(encoding="utf-8")
INBOX = "CREATE TABLE t (id INTEGER, name TEXT); CREATE STAGE inbox URL = 'inbox'"


def form(mark):
    return re.search(rf"^-- @{mark}\b.*?\n(.*?)(?=^-- @)", FORMS, re.MULTILINE | re.DOTALL)[1]


def drop(service, name, text, encoding="utf-8"):
    path = service.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)
    return path


async def test_the_forms_that_migrating_users_type(serve):
    service = await serve(service='project = "hire"')
    await service.sql(form("fixture") + form("07") + form("08"))
    header = "编号;站点;零件\n"
    drop(service, "workshop/north/a.csv", header + '1;"港口;北";n/a\nx;y;z\n', "gb18030")
    [row] = await service.sql(form("10"))
    assert (row["status"], row["rows_loaded"], row["first_error_line"]) == (
        "PARTIALLY_LOADED",
        1,
        3,
    )

    week = drop(service, "workshop/week_01.csv", 'no,where,what\n2,museum,"bell, brass"\n')
    await service.sql(form("11"))
    assert not week.exists()

    for number, part in (("07", "链条"), ("08", "seat")):
        drop(service, f"workshop/week_{number}.csv", f"{header}9;museum;{part}\n", "gb18030")
    await service.sql(form("12") + form("12"))
    assert await service.column("SELECT source || ' ' || note FROM journal ORDER BY source") == [
        *["week_07.csv 链条"] * 2,
        *["week_08.csv seat"] * 2,
    ]

    drop(service, "workshop/tablets/a.json", json.dumps([{"Repair_ID": 3, "DOCK": "x", "by": 1}]))
    drop(service, "workshop/tablets/b.json", json.dumps([{"repair_id": 4}, {"repair_id": "?"}]))
    assert await service.column(form("13"), "status") == ["LOADED", "LOAD_FAILED"]
    rows = await service.sql("SELECT * FROM repairs_inbox ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [
        (1, "港口;北", None),
        (2, "museum", "bell, brass"),
        (3, "x", None),
    ]


@everywhere
async def test_a_task_that_fails_later_keeps_neither_rows_nor_record_nor_purges(service):
    await service.sql(INBOX)
    path = drop(service, os.fsdecode(b"inbox/\xb6\xa9.csv"), "1,x\n")  # a name in GBK
    await service.sql(
        "CREATE TASK load AS BEGIN COPY INTO t FROM @inbox PURGE = TRUE;"
        " INSERT INTO u SELECT id FROM t; END"
    )
    assert (await service.run("load"))["status"] == "FAILED"
    assert path.exists()
    await service.sql("CREATE TABLE u (id INTEGER); EXECUTE TASK load AWAIT")
    assert await service.column("SELECT id FROM u") == [1]
    assert not path.exists()


@everywhere
async def test_purge_waits_for_a_commit_that_keeps_the_rows(service):
    await service.sql(INBOX)
    path = drop(service, "inbox/a.csv", "1,x\n")
    load = "COPY INTO t FROM @inbox PURGE = TRUE"
    for script in (
        f"BEGIN; {load}; ROLLBACK; BEGIN; COMMIT",
        f"BEGIN; SAVEPOINT a; {load}; ROLLBACK TO a; COMMIT",
    ):
        await service.sql(script)
        assert path.exists(), script
    await service.sql(f"BEGIN; {load}; COMMIT")
    assert await service.column("SELECT id FROM t") == [1]
    assert not path.exists()


@everywhere
async def test_truncate_in_a_body_loads_every_file_afresh(service):
    await service.sql(INBOX)
    drop(service, "inbox/a.csv", "1,x\n")
    await service.sql("CREATE TASK load AS BEGIN TRUNCATE t; COPY INTO t FROM @inbox; END")
    await service.sql("EXECUTE TASK load AWAIT; EXECUTE TASK load AWAIT")
    assert await service.column("SELECT id FROM t") == [1]


@on_sqlite
async def test_stages_and_formats_are_altered_shown_kept_and_dropped(service):
    await service.sql(
        "CREATE FILE FORMAT f SKIP_HEADER = 1; ALTER FILE FORMAT f SET TYPE = TSV;"
        "CREATE STAGE s COMMENT = 'c'; ALTER STAGE s SET FILE_FORMAT = f; ALTER STAGE s REFRESH;"
        "CREATE STAGE IF NOT EXISTS s URL = 'elsewhere'; ALTER STAGE s UNSET COMMENT"
    )
    drop(service, "stages/s/a.csv", "abc")
    await service.restart()
    [stage] = await service.sql("SHOW STAGES LIKE 'S%'")
    assert (stage["file_format"], stage["comment"]) == ({"format_name": "f"}, None)
    assert await service.sql("DESC STAGE s") == [stage]
    assert not (service.folder / "elsewhere").exists()
    options = await service.value("DESC FILE FORMAT f", "options")
    assert options == {"skip_header": 1, "type": "TSV"}
    assert [(row["name"], row["size"]) for row in await service.sql("LIST @s")] == [("a.csv", 3)]
    [dropped] = await service.results("DROP FILE FORMAT f")
    assert 'Stage "s" names it' in dropped.notices[0]
    await service.sql("DROP STAGE s; DROP STAGE IF EXISTS s")
    assert await service.sql("SHOW STAGES") == await service.sql("SHOW FILE FORMATS") == []


@on_sqlite
async def test_a_statement_names_only_folders_that_the_config_allows(service, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (service.folder / "link").symlink_to(outside)
    await service.sql(INBOX)
    for url in ("..", outside, f"file://{outside}", "link", "data", "data/x", "config.toml", "~"):
        for sql in ("CREATE STAGE s URL = '{}'", "ALTER STAGE inbox SET URL = '{}'"):
            with pytest.raises(HeadraceError, match="outside the folders"):
                await service.sql(sql.format(url))
    names = await service.column("CREATE STAGE here URL = '.'; LIST @here")
    assert not [name for name in names if name.startswith(("data/", "config.toml"))]
    (service.folder / "inbox").rmdir()
    (service.folder / "inbox").symlink_to(outside)
    for sql in ("LIST @inbox", "COPY INTO t FROM @inbox"):
        with pytest.raises(HeadraceError, match="outside the folders"):
            await service.sql(sql)


@on_sqlite
async def test_a_load_takes_usage_on_the_warehouse_and_the_stage(service):
    await service.sql(f"{INBOX}; CREATE USER u; CREATE ROLE r; GRANT ROLE r TO USER u")
    drop(service, "inbox/a.csv", "1,x\n")
    await service.sql("GRANT USAGE ON WAREHOUSE main TO ROLE r")
    for sql in ("COPY INTO t FROM @inbox", "LIST @inbox", "CREATE STAGE s", "DROP STAGE inbox"):
        with pytest.raises(Forbidden):
            await service.sql(sql, "u")
    assert await service.sql("SHOW STAGES", "u") == []
    await service.sql("GRANT USAGE ON STAGE inbox TO ROLE r")
    await service.sql("CREATE FILE FORMAT f; COPY INTO t FROM @inbox FILE_FORMAT = f", "u")
    assert await service.column("SELECT id FROM t") == [1]


@on_sqlite
async def test_the_config_declares_stages_and_formats(serve):
    more = """
        [file_formats.german]
        encoding = "windows-1252"
        decimal_separator = ","
        [stages.inbox]
        url = "inbox"
        file_format = "german"
        copy_options = { purge = true }
    """
    service = await serve(more=more)
    findings = [each async for each in check(load_config(service.folder / "config.toml"))]
    assert [each.level for each in findings if each.subject == "stage inbox"] == ["warning"]
    path = drop(service, "inbox/a.csv", "1.234;Käse\n", "cp1252")
    await service.sql("CREATE TABLE t (n NUMERIC, name TEXT); COPY INTO t FROM @inbox")
    assert await service.sql("SELECT * FROM t") == [{"n": 1234, "name": "Käse"}]
    assert not path.exists()
    with pytest.raises(HeadraceError, match="declared in the config"):
        await service.sql("ALTER STAGE inbox SET URL = 'other'")
    with pytest.raises(HeadraceError, match=r'config.toml:\d+.*Did you mean "encoding"'):
        await service.reload(more=more.replace("encoding", "encodeing"))


async def test_a_tasks_time_zone_is_that_of_its_loads_and_its_condition(serve):
    service = await serve(service='timezone = "Europe/Paris"')
    drop(service, "inbox/a.csv", "seen\n2027-01-01T00:00:00Z\n")
    await service.sql("""
        CREATE TABLE t (seen TIMESTAMP); CREATE STAGE inbox URL = 'inbox';
        CREATE TASK a TIMEZONE = 'Asia/Tokyo' WHEN hour('2027-01-01T00:00:00Z') = 9
            AS COPY INTO t FROM @inbox;
        EXECUTE TASK a AWAIT;
        COPY INTO t FROM @inbox FORCE = TRUE""")
    assert await service.column("SELECT CAST(seen AS TEXT) FROM t ORDER BY seen") == [
        "2027-01-01 01:00:00",
        "2027-01-01 09:00:00",
    ]
