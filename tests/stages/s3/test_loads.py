"""LIST, COPY INTO and streams on a real server."""

import copy
import gzip
import io
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from engine.model.errors import HeadraceError
from engine.stages.s3 import bucket as reader
from engine.stages.s3 import bucket as s3_files
from tests.support.marks import on_sqlite
from tests.support.s3 import PUBLIC, READER, WRITER, stage_table
from tests.support.service import eventually

COPY = "COPY INTO t FROM @inbox"
IDS = "SELECT id FROM t ORDER BY id"


def in_every_format(rows):
    records = [{"id": id, "name": name} for id, name in rows]
    text = "\ufeffid,name\r\n" + "".join(f"{id},{name}\r\n" for id, name in rows)
    book, workbook, columns = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [("id", "name"), *rows]:
        book.active.append(row)
    book.save(workbook)
    parquet.write_table(pyarrow.Table.from_pylist(records), columns, row_group_size=200)
    return {
        "a.csv": text,
        "a.csv.gz": gzip.compress(text.encode()),
        "a.json": json.dumps(records),
        "a.ndjson": "\n".join(map(json.dumps, records)),
        "a.parquet": columns.getvalue(),
        "a.xlsx": workbook.getvalue(),
    }


@pytest.mark.parametrize("in_blocks", [False, True])
async def test_every_format_gives_the_same_rows(service, bucket, monkeypatch, in_blocks):
    if in_blocks:
        monkeypatch.setattr(s3_files, "_SMALL", 0)
        monkeypatch.setattr(reader, "MAX_BLOCK", 2_000)
        monkeypatch.setattr(reader, "_MIN_BLOCK", 500)
    rows = [(number, f"泊位 {number * 7919}") for number in range(500)]
    bucket.put_all(in_every_format(rows))
    assert await service.column(COPY, "status") == ["LOADED"] * 6
    counted = await service.sql("SELECT id, name, count(*) FROM t GROUP BY 1, 2 ORDER BY 1")
    assert [tuple(row.values()) for row in counted] == [(*row, 6) for row in rows]


@on_sqlite
async def test_an_object_is_known_by_its_key_and_content(staged, bucket):
    inner = stage_table(f"{bucket.url}/north/", bucket.endpoint, name="north")
    service = await staged(bucket.stage(), inner)
    bucket.put("north/a.csv", "1,x\n")
    assert await service.column(COPY) == ["north/a.csv"]
    bucket.put("north/a.csv", "1,x\n")
    await service.restart()
    assert await service.sql(COPY) == []
    assert await service.sql("COPY INTO t FROM @north") == []
    bucket.put("north/a.csv", "2,x\n")
    assert "content has changed" in await service.value(COPY, "note")
    await service.sql(f"{COPY} FORCE = TRUE")
    assert await service.column(IDS) == [1, 2, 2]


@on_sqlite
@pytest.mark.slow
async def test_prefixes_patterns_and_names_choose_as_in_a_folder(service, bucket):
    odd = "week 7/新 #1%20?+&'<.csv"
    shown = ["north.csv", "north/a.csv", "north/deep/b.json", "northeast/c.csv", odd]
    hidden = ["north/a.csv.tmp", "north/_SUCCESS", "_temporary/0/a.csv", ".a.csv"]
    bucket.put_all(dict.fromkeys([*shown, *hidden], "1,x\n"))
    beside = copy.copy(bucket)
    beside.prefix = bucket.prefix.replace("in/", "in2/")
    beside.put("beside.csv", "1,x\n")
    assert await service.column("LIST @inbox") == shown
    assert await service.column("LIST @inbox/north") == shown[:4]
    assert await service.column("LIST @inbox/north/") == shown[1:3]
    assert await service.column("LIST @inbox/north PATTERN = '.*[.]json'") == shown[2:3]
    assert await service.column("LIST @inbox/south/") == []
    [row] = await service.sql("LIST '@inbox/week 7/'")
    assert (row["name"], row["size"], row["problem"]) == (odd, 4, None)
    await service.sql("COPY INTO t FROM (SELECT $1, METADATA$FILENAME FROM '@inbox/week 7/')")
    assert await service.column("SELECT name FROM t") == [odd]
    named = await service.sql(
        "COPY INTO t FROM @inbox/north FILES = ('a.csv', 'a.csv.tmp', 'z.csv') ON_ERROR = SKIP_FILE"
    )
    assert [row["status"] for row in named] == ["LOADED", "LOAD_FAILED", "LOAD_FAILED"]
    assert "no such file" in named[2]["first_error"]
    for sql in ("LIST '@inbox/../in2/'", f"{COPY} FILES = ('../in2/beside.csv')"):
        with pytest.raises(HeadraceError, match="would leave the stage"):
            await service.sql(sql)


@on_sqlite
async def test_a_stage_s_own_options_apply_to_bad_rows(staged, bucket):
    options = 'file_format = { encoding = "GB18030" }\ncopy_options = { on_error = "continue" }'
    service = await staged(bucket.stage(more=options))
    bucket.put_all({"a.csv": "id,name\n1,泊\nx,位\n".encode("gb18030"), "empty.csv": ""})
    assert await service.column(f"{COPY} VALIDATION_MODE = RETURN_ERRORS", "line") == [3]
    assert await service.column(COPY, "status") == ["PARTIALLY_LOADED", "LOAD_SKIPPED"]
    assert await service.column("SELECT name FROM t") == ["泊"]


async def test_purge_deletes_after_the_commit_and_only_what_was_loaded(service, bucket):
    bucket.put_all({"a.csv": "1,x\n", "b.csv": "2,x\n", "bad.csv": "id,name\nx,x\n"})
    purging = f"{COPY} PURGE = TRUE ON_ERROR = SKIP_FILE"
    await service.sql(f"BEGIN; {purging}; ROLLBACK")
    assert len(bucket.paths()) == 3
    await service.sql(f"BEGIN; {purging} PATTERN = 'a.csv'; COMMIT")
    assert bucket.paths() == ["b.csv", "bad.csv"]
    await service.sql(f"CREATE TASK load AS {purging}")
    await service.sql("EXECUTE TASK load AWAIT")
    assert bucket.paths() == ["bad.csv"]
    assert await service.column(IDS) == [1, 2]


@on_sqlite
async def test_keys_that_only_read_load_but_cannot_purge(staged, bucket):
    service = await staged(bucket.stage(READER))
    bucket.put("a.csv", "1,x\n")
    [result] = await service.results(f"{COPY} PURGE = TRUE")
    assert (
        "a.csv was loaded, but PURGE could not delete it: access was denied"
        in result.warnings[0].message
    )
    assert (await service.column(IDS), bucket.paths()) == ([1], ["a.csv"])


@on_sqlite
async def test_wrong_keys_and_buckets_are_named(staged, bucket):
    causes = {
        "secret": (bucket.url, (WRITER[0], "wrong"), "Check secret_access_key"),
        "id": (bucket.url, ("UNKNOWN", "wrong"), "does not know this access_key_id"),
        "unsigned": (bucket.url, None, "the stage has no keys"),
        "absent": ("s3://absent", WRITER, "no such bucket"),
    }
    service = await staged(
        *(stage_table(url, bucket.endpoint, keys, name) for name, (url, keys, _) in causes.items())
    )
    bucket.put("a.csv", "1,x\n")
    for name, (_, _, cause) in causes.items():
        for sql in ("LIST @{}", "COPY INTO t FROM @{} FILES = ('a.csv') ON_ERROR = SKIP_FILE"):
            with pytest.raises(HeadraceError, match=f'stage "{name}" .*{cause}'):
                await service.sql(sql.format(name))


@on_sqlite
async def test_a_public_bucket_needs_no_keys(staged, seaweedfs):
    bucket = seaweedfs.bucket(PUBLIC)
    service = await staged(stage_table(f"s3://{PUBLIC}", bucket.endpoint, None))
    bucket.put("a.csv", "1,x\n")
    assert await service.column(COPY) == [f"{bucket.prefix}a.csv"]


@on_sqlite
@pytest.mark.slow
async def test_a_renewed_key_file_needs_no_reload(staged, bucket, tmp_path):
    (secret := tmp_path / "secret").write_text("outdated\n")
    service = await staged(bucket.stage((WRITER[0], "${file:secret}")))
    with pytest.raises(HeadraceError, match="signature"):
        await service.sql("LIST @inbox")
    secret.write_text(f"\ufeff{WRITER[1]}\r\n")
    assert await service.sql("LIST @inbox") == []


@pytest.mark.slow
async def test_a_stream_shows_objects_that_come_change_and_go(staged, bucket, monkeypatch):
    monkeypatch.setattr("engine.scheduling.streams.upkeep.LISTING_SECONDS", 0.02)
    monkeypatch.setattr("engine.scheduling.streams.upkeep._REST_FACTOR", 0)
    service = await staged(bucket.stage(more='list_every = "50ms"'))
    bucket.put_all({"old.csv": "1", "gone.csv": "1"})
    await service.sql("CREATE STREAM files ON STAGE inbox")
    bucket.put_all({"old.csv": "2", "new 1.csv": "1"})  # as large, and perhaps in the same second
    bucket.delete("gone.csv")
    expected = [
        (f"{bucket.url}/gone.csv", "DELETE"),
        (f"{bucket.url}/new%201.csv", "INSERT"),
        (f"{bucket.url}/old.csv", "DELETE"),
        (f"{bucket.url}/old.csv", "INSERT"),
    ]

    async def listed():
        rows = await service.sql("SELECT file_url, METADATA$ACTION FROM files")
        return sorted(tuple(row.values()) for row in rows) == expected

    await eventually(listed)


@pytest.mark.slow
async def test_a_merge_follows_an_object_that_is_corrected_and_put_back(service, bucket):
    merge = f"{COPY} MERGE_ON = (id)"
    bucket.put("b.csv", "id,name\n2,later\n")
    await service.sql(merge)
    for name in ("old", "new", "old", "new"):  # a content that returns has the ETag that it had
        bucket.put("a.csv", f"id,name\n1,{name}\n")
        assert await service.column(merge) == ["a.csv"]
        assert await service.column("SELECT name FROM t ORDER BY id") == [name, "later"]
        assert await service.sql(merge) == []

    columns = io.BytesIO()
    parquet.write_table(pyarrow.table({"id": [2, 3], "places": [20, 30]}), columns)
    bucket.put("c.parquet", columns.getvalue())
    await service.sql("COPY INTO t FROM @inbox/c MERGE_ON = (id) SCHEMA_EVOLUTION = TRUE")
    rows = [tuple(row.values()) for row in await service.sql("SELECT * FROM t ORDER BY id")]
    assert rows == [(1, "new", None), (2, "later", 20), (3, None, 30)]
