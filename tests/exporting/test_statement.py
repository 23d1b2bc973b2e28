"""What COPY INTO a stage writes, under which names, and what it refuses."""

import gzip
import json
import os
import re

import pytest

from engine.commands.script import run_script
from engine.commands.sessions.session import Session
from engine.exporting import export
from engine.model.errors import Forbidden, HeadraceError
from engine.model.objects import ADMIN
from tests.exporting.outbox import BOTH_ROWS, SUFFIXES, numbers, on_every_executor
from tests.support.loading import parse
from tests.support.marks import on_postgres, on_sqlite


@on_every_executor
async def test_a_suffix_chooses_the_format(out):
    assert await out.sql("COPY INTO @out/a/b.csv FROM t") == [
        {"file": "a/b.csv", "rows_unloaded": 2, "bytes": len(BOTH_ROWS)}
    ]
    assert out.files() == ["a/b.csv"]
    assert out.text("a/b.csv") == BOTH_ROWS
    assert await out.export("a.TSV", "t") == BOTH_ROWS.replace(",", "\t")
    objects = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    assert json.loads(await out.export("a.json", "t")) == objects
    assert await out.export("a.jsonl", "t") == '{"id":1,"name":"a"}\n{"id":2,"name":"b"}\n'
    await out.sql("COPY INTO '@out/with space.csv.gz' FROM (SELECT * FROM t -- all\n)")
    assert gzip.decompress((out.folder / "with space.csv.gz").read_bytes()).decode() == BOTH_ROWS


@on_every_executor
async def test_a_prefix_is_divided_by_size_and_loses_no_row(out):
    options = "FILE_FORMAT = (COMPRESSION = NONE) MAX_FILE_SIZE = 1000 HEADER = TRUE"
    result = await out.sql(f"COPY INTO @out/n/part FROM ({numbers(1000)}) {options}")
    assert [row["file"] for row in result] == out.files()
    assert out.files() == [f"n/part_0_0_{number}.csv" for number in range(4)]
    texts = [out.text(path) for path in out.files()]
    assert [(len(text), text.count("\n") - 1) for text in texts] == [
        (row["bytes"], row["rows_unloaded"]) for row in result
    ]
    assert all(995 < len(text) <= 1000 for text in texts[:-1])
    assert [int(n) for text in texts for n in text.split()[1:]] == list(range(1, 1001))


@on_every_executor
async def test_overwriting_a_prefix_leaves_no_part_of_the_earlier_export(out):
    options = "FILE_FORMAT = (COMPRESSION = NONE) MAX_FILE_SIZE = 100 OVERWRITE = TRUE"
    out.put("notes.txt", "mine")
    await out.sql(f"COPY INTO @out FROM ({numbers(200)}) {options}")
    await out.sql(f"COPY INTO @out FROM ({numbers(40)}) {options}")
    assert out.files() == ["data_0_0_0.csv", "data_0_0_1.csv", "notes.txt"]
    await out.sql(f"COPY INTO @out FROM ({numbers(0)}) {options}")
    assert out.files() == ["data_0_0_0.csv", "notes.txt"]
    assert out.text("data_0_0_0.csv") == ""


@on_sqlite
async def test_the_names_under_a_prefix(out):
    for rest, name in {
        "/p/ FROM t": "p/data_0_0_0.csv.gz",
        "/p/ FROM t SINGLE = TRUE": "p/data.csv.gz",
        "/report.txt FROM t SINGLE = TRUE HEADER = TRUE": "report.txt",
        "/j FROM t FILE_FORMAT = (TYPE = JSON)": "j_0_0_0.json.gz",
        " FROM t FILE_FORMAT = (TYPE = PARQUET)": "data_0_0_0.snappy.parquet",
        " FROM t FILE_FORMAT = (TYPE = XLSX)": "data_0_0_0.xlsx",
        " FROM t FILE_FORMAT = (COMPRESSION = XZ FILE_EXTENSION = 'dat')": "data_0_0_0.dat",
    }.items():
        assert await out.service.column(f"COPY INTO @out{rest}") == [name]
    assert gzip.decompress((out.folder / "p/data_0_0_0.csv.gz").read_bytes()) == b"1,a\n2,b\n"
    assert out.text("report.txt") == BOTH_ROWS
    twice = [
        await out.service.value("COPY INTO @out/q.csv FROM t INCLUDE_QUERY_ID = TRUE") for _ in "12"
    ]
    assert all(re.fullmatch(r"q_[0-9a-f]{22}\.csv", name) for name in twice)
    assert len(set(twice)) == 2


@on_sqlite
async def test_names_with_a_query_id_sort_in_the_order_of_their_exports(out):
    export = "COPY INTO @out/feed/ FROM t INCLUDE_QUERY_ID = TRUE"
    names = [await out.service.value(export) for _ in range(12)]
    assert out.files() == names


@on_every_executor
async def test_with_no_rows_a_named_file_has_its_header_and_a_prefix_has_no_file(out):
    await out.sql("DELETE FROM t")
    assert await out.sql("COPY INTO @out/p/ FROM t") == []
    assert out.files() == []
    assert await out.export("a.csv", "t") == "id,name\n"
    assert json.loads(await out.export("a.json", "t")) == []
    for suffix in ("xlsx", "parquet"):
        await out.sql(f"COPY INTO @out/a.{suffix} FROM t")
        assert await out.service.column(f"COPY INTO t FROM @out/a.{suffix}", "rows_loaded") == [0]


@on_every_executor
async def test_each_partition_has_a_folder_and_keeps_the_querys_order(out):
    await out.sql(
        "INSERT INTO t VALUES (3, 'a'), (4, NULL), (5, 'A'), (6, 'x/y'), (7, ''), (8, 'a')"
    )
    source = "(SELECT * FROM t ORDER BY id DESC)"
    await out.sql(f"COPY INTO @out/by/t.csv FROM {source} PARTITION BY name HEADER = FALSE")
    assert {path: out.text(path) for path in out.files()} == {
        "by/A/t.csv": "5,A\n",
        "by/__EMPTY__/t.csv": '7,""\n',
        "by/__NULL__/t.csv": "4,\n",
        "by/a/t.csv": "8,a\n3,a\n1,a\n",
        "by/b/t.csv": "2,b\n",
        "by/x/y/t.csv": "6,x/y\n",
    }
    expression = "CASE WHEN t.id = 1 THEN 'one' ELSE 'more' END"
    result = await out.sql(f"COPY INTO @out/p FROM t PARTITION BY {expression} OVERWRITE = TRUE")
    assert [(row["file"], row["rows_unloaded"]) for row in result] == [
        ("p/more/data_0_0_0.csv.gz", 7),
        ("p/one/data_0_0_0.csv.gz", 1),
    ]


@on_every_executor
async def test_a_partition_keeps_the_order_of_rows_of_any_size(out):
    rows = (f"({n}, {n % 2}, '{'x' * (n * 977 % 3000)}')" for n in range(300))
    await out.sql("CREATE TABLE k (id INTEGER, odd INTEGER, v TEXT)")
    await out.sql(f"INSERT INTO k VALUES {', '.join(rows)}")
    await out.sql("COPY INTO @out/k.csv FROM (SELECT * FROM k ORDER BY id DESC) PARTITION BY odd")
    written = [int(line.split(",")[0]) for line in out.text("1/k.csv").splitlines()[1:]]
    assert written == list(range(299, 0, -2))


@on_every_executor
async def test_an_existing_file_is_replaced_only_with_overwrite_and_keeps_its_mode(out):
    out.put("a.csv", "old")
    (out.folder / "a.csv").chmod(0o600)
    with pytest.raises(HeadraceError, match=r'"a\.csv" exists already\. Set OVERWRITE'):
        await out.sql("COPY INTO @out/a.csv FROM t")
    assert out.text("a.csv") == "old"
    assert await out.export("a.csv", "t") == BOTH_ROWS
    assert (out.folder / "a.csv").stat().st_mode & 0o777 == 0o600


@on_sqlite
async def test_a_path_cannot_leave_its_stage_or_touch_headraces_own_files(out, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "theirs.csv").write_text("theirs")
    out.put("folder.csv/plain", "")
    (out.folder / "door").symlink_to(elsewhere)
    (out.folder / "link.csv").symlink_to(elsewhere / "theirs.csv")
    await out.service.reload(more='[stages.out]\nurl = "out"\n[stages.home]\nurl = "."')
    config = (tmp_path / "config.toml").read_text()
    for rest, cause in {
        "@out/../a.csv FROM t": "would leave the stage",
        "@out/a/../../a FROM t": "would leave the stage",
        "@out/door/a.csv FROM t": "leads through a link",
        "@out/link.csv FROM t": "leads through a link",
        "@out/a.csv FROM t PARTITION BY 'door'": "leads through a link",
        "@out/a.csv FROM t PARTITION BY '../' || name": "would leave its folder",
        "@out/a.csv FROM t PARTITION BY name || char(10)": "control character",
        "@out/a.csv FROM t PARTITION BY '.' || name": "hidden or temporary",
        "@out/.a.csv FROM t": "hidden or temporary",
        "@out/folder.csv FROM t": "is a folder",
        "@out/folder.csv/plain/a.csv FROM t": "is a file or a link, and not a folder",
        f"@out/{'n' * 300}.csv FROM t": "File name too long",
        "@home/config.toml FROM t SINGLE = TRUE": "belongs to Headrace",
        "@home/warehouse.db FROM t SINGLE = TRUE": "belongs to Headrace",
        "@home/warehouse.db-journal FROM t SINGLE = TRUE": "belongs to Headrace",
        "@home/data/a.csv FROM t": "belongs to Headrace",
    }.items():
        with pytest.raises(HeadraceError, match=cause):
            await out.sql(f"COPY INTO {rest} OVERWRITE = TRUE")
    assert out.files() == ["folder.csv/plain", "link.csv"]
    assert [path.read_text() for path in elsewhere.iterdir()] == ["theirs"]
    assert (tmp_path / "config.toml").read_text() == config


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("", "expected FROM"),
        ("FROM @other", "expected a table, a stream, or a query"),
        ("FROM (DELETE FROM t)", "expected a query"),
        ("FROM (SELECT 1", "never closed"),
        ("FROM WAREHOUSE shop t", "own warehouse"),
        ("FROM t PARTITION BY", "expected an expression"),
        ("FROM t PARTITION BY a, b", "takes one expression"),
        ("FROM t PARTITION BY a OVERWRIT = TRUE", 'Did you mean "OVERWRITE"'),
        ("FROM t HEADER = TRUE PARTITION BY a", "straight after the source"),
        ("FROM t MAX_FILE_SIZE = 0", "MAX_FILE_SIZE: expected a whole number"),
        ("FROM t FILE_FORMAT = (TYPE = JSON)", "TYPE = JSON contradicts the suffix"),
        ("FROM t PURGE = TRUE", '"PURGE" is not an option'),
    ],
)
def test_a_wrong_statement_is_refused_as_it_is_read(rest, cause):
    with pytest.raises(HeadraceError, match=cause):
        parse(f"COPY INTO @out/a.csv {rest}")


@on_every_executor
async def test_a_failed_export_names_its_cause_and_leaves_nothing(out):
    for rest, cause in {
        "a.csv FROM nowhere": "nowhere",
        "a.csv FROM (SELECT missing FROM t)": "missing",
        "a.csv FROM (WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d)": "only reads",
        "a.csv FROM t FILE_FORMAT = (COMPRESSION = GZIP)": "contradicts the suffix",
        "a.csv FROM t FILE_FORMAT = nowhere": 'file format "nowhere"',
        "a.csv FROM t SINGLE = FALSE": "is one file",
        "a.csv FROM t MAX_FILE_SIZE = 12": "larger than MAX_FILE_SIZE",
        "a FROM t FILE_FORMAT = (COMPRESSION = SNAPPY)": "COMPRESSION for CSV is one of",
        "a.xlsx FROM t FILE_FORMAT = (SHEET = 'a/b')": "SHEET is a name",
    }.items():
        with pytest.raises(HeadraceError, match=cause):
            await out.sql(f"COPY INTO @out/{rest}")
    assert out.files() == []
    assert await out.service.value("SELECT count(*) FROM t") == 2


@pytest.mark.slow
@on_postgres
@pytest.mark.parametrize("suffix", SUFFIXES)
async def test_a_failure_near_the_end_leaves_the_earlier_file_as_it_was(out, suffix):
    out.put(name := f"sales.{suffix}", "earlier")
    rows = "SELECT n / (9000 - n) AS n, repeat('x', 900) AS s FROM generate_series(1, 10000) n"
    with pytest.raises(HeadraceError, match="division by zero"):
        await out.export(name, f"({rows})")
    assert (out.files(), out.text(name)) == ([name], "earlier")


@on_sqlite
async def test_a_full_disk_is_named_and_the_earlier_file_stays(out, monkeypatch):
    def on_full_disk(descriptor, mode):
        with open("/dev/full", "wb") as full:  # noqa: PTH123
            os.dup2(full.fileno(), descriptor)
        return fdopen(descriptor, mode)

    fdopen = os.fdopen
    monkeypatch.setattr(os, "fdopen", on_full_disk)
    monkeypatch.setattr(os, "fchmod", lambda *args: None)  # it would be the device's
    monkeypatch.setattr(os, "fchown", lambda *args: None)
    for suffix in SUFFIXES:
        out.put(name := f"a.{suffix}", "earlier")
        with pytest.raises(HeadraceError, match=f'"{name}" cannot be written: the disk is full'):
            await out.export(name, f"({numbers(5000)})")
    assert {out.text(name) for name in out.files()} == {"earlier"}


@on_sqlite
async def test_a_stages_format_applies_unless_the_suffix_or_the_statement_has_another(out):
    await out.sql(
        "CREATE FILE FORMAT semi TYPE = CSV FIELD_DELIMITER = ';';"
        "CREATE STAGE s URL = 'out' FILE_FORMAT = semi;"
        "COPY INTO @s/a.csv FROM t; COPY INTO @s/a.tsv FROM t;"
        "COPY INTO @s/b.csv FROM t FILE_FORMAT = (FIELD_DELIMITER = '|')"
    )
    assert [out.text(name)[:7] for name in out.files()] == ["id;name", "id\tname", "id|name"]


@on_sqlite
async def test_write_on_a_stage_exports_and_usage_reads(out):
    await out.sql(
        "CREATE USER ann; CREATE ROLE r; GRANT ROLE r TO USER ann; GRANT CREATE TASK TO ROLE r;"
        "GRANT USAGE ON WAREHOUSE main TO ROLE r; GRANT WRITE ON STAGE out TO ROLE r"
    )
    await out.sql("CREATE TASK report AS COPY INTO @out/a.csv FROM t OVERWRITE = TRUE", "ann")
    assert (await out.service.run("report"))["status"] == "SUCCEEDED"
    assert [row["privilege"] for row in await out.sql("SHOW GRANTS ON STAGE out", "ann")] == [
        "WRITE"
    ]
    assert [row["name"] for row in await out.sql("SHOW STAGES", "ann")] == ["out"]
    for reading in ("LIST @out", "COPY INTO t FROM @out"):
        with pytest.raises(Forbidden, match='lacks USAGE on stage "out"'):
            await out.sql(reading, "ann")
    await out.sql("REVOKE WRITE ON STAGE out FROM ROLE r; GRANT USAGE ON STAGE out TO ROLE r")
    assert 'lacks WRITE on stage "out"' in (await out.service.run("report"))["message"]


async def test_a_session_is_told_how_many_rows_are_out(out, monkeypatch):
    monkeypatch.setattr(export, "_PROGRESS_SECONDS", 0)
    session, told = Session(out.service.service.parts, ADMIN), []
    session.progress = told.append
    rows = f"SELECT a.n, t.id, '{'x' * 200}' AS s FROM ({numbers(10_000)}) AS a, t"
    async for _ in run_script(session, f"COPY INTO @out/a.csv FROM ({rows})"):
        assert told[-1] == "20,000 rows exported"
    assert len(told) > 1
