"""A file's rows are in the table once, although it grows, moves or is still being written."""

import asyncio
import gzip
import os
import shutil
from dataclasses import replace

import pytest

from engine.loading.changes import arrival
from engine.loading.purge import purge
from engine.model.errors import HeadraceError
from tests.support.loading import ids, table
from tests.support.marks import everywhere, on_sqlite

COLUMNS = "id INTEGER, name TEXT"


def append(path, content):
    with path.open("ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def move(inbox, old, new):
    (inbox.folder / new).parent.mkdir(parents=True, exist_ok=True)
    return (inbox.folder / old).rename(inbox.folder / new)


async def loaded(inbox, content=None, name="a.csv", options=""):
    await inbox.create(COLUMNS)
    path = inbox.drop(name, content or table(1, 2))
    await inbox.copy(options)
    return path


@everywhere
async def test_only_the_rest_of_a_file_that_has_grown_is_loaded(inbox):
    path = await loaded(inbox)
    append(path, "3,x\n")
    [row] = await inbox.copy()
    assert (row["status"], row["rows_loaded"]) == ("LOADED", 1)
    assert "only what follows line 3" in row["note"]
    assert await inbox.copy() == []
    inbox.drop("a.csv", table(1, 2))
    assert await inbox.copy() == []
    assert await ids(inbox) == [1, 2, 3]


@on_sqlite
@pytest.mark.parametrize(
    ("name", "start", "rest", "file_format"),
    [
        ("a.jsonl", '{"id": 1}\n{"id": 2}\n', '{"id": 3}\n', ""),
        ("a.jsonl", '{"id": 1}\n{"id": 2}', '\n{"id": 3}', ""),
        ("a.json", '[{"id": 1},\n{"id": 2}]\n', '[{"id": 3}]\n', ""),
        ("a.csv", "id,name\n1,x\n2,x", "\n3,x", ""),
        ("a.csv", "id,name\r\n1,x\r\n2,x\r", "\n3,x\r\n", ""),
        ("a.csv", '\ufeffTitle\n\nid,name\n1,"a\nb"\n\n2,"c\n\nd"\n', '3,"e\nf"\n', ""),
        ("a.csv", "id,name\n1,x\n2,x\n", "id,name\n3,x\n", ""),
        ("a.csv", "id,name\n", "1,x\n2,x\n3,x\n", ""),
        ("a.csv", "1,a\nb##2,x##", "3,x##", "RECORD_DELIMITER = '##'"),
        (
            "a.csv",
            "id,name\n1,上\n2,ਊ\n".encode("utf-16"),
            "3,x\n".encode("utf-16-le"),
            "ENCODING = UTF16",
        ),
        ("a.csv.gz", gzip.compress(table(1, 2).encode()), gzip.compress(b"3,x\n"), ""),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
async def test_every_kind_of_text_file_may_grow(inbox, name, start, rest, file_format):
    options = f"FILE_FORMAT = ({file_format})"
    append(await loaded(inbox, start, name, options), rest)
    await inbox.copy(options)
    assert await ids(inbox) == [1, 2, 3]


async def test_a_long_file_goes_on_at_its_line_with_its_conventions_and_numbers(inbox):
    await inbox.create("id INTEGER, name TEXT, day DATE")
    rows = [f'{n},"two\nlines",2026-03-01\n' for n in range(30_000)]
    path = inbox.drop("a.csv", "id,name,day\n-1,x,13/02/2026\n" + "".join(rows[:17_001]))
    await inbox.copy()
    append(path, "".join(rows[17_001:]) + "30000,x,01/02/2026\nbad,x,\n")
    [row] = await inbox.copy("ON_ERROR = CONTINUE")
    assert (row["rows_loaded"], row["first_error_line"]) == (13_000, 60_004)
    assert await ids(inbox) == list(range(-1, 30_001))
    assert await inbox.rows("SELECT day FROM t WHERE id = 30000") == [("2026-02-01",)]


@on_sqlite
async def test_row_numbers_go_on_and_earlier_bad_rows_are_not_counted_again(inbox):
    await inbox.create(f"{COLUMNS}, n INTEGER")
    options = "INCLUDE_METADATA = (n = METADATA$FILE_ROW_NUMBER) PURGE = TRUE"
    path = inbox.drop("a.csv", table(1, "bad"))
    await inbox.copy(f"{options} ON_ERROR = CONTINUE")
    append(path, "3,x\n")
    [row] = await inbox.copy(options)
    assert await inbox.rows("SELECT id, n FROM t") == [(1, 1), (3, 3)]
    assert "PURGE left it" in row["note"]
    assert path.exists()


@on_sqlite
async def test_a_file_that_is_packed_anew_is_known_by_what_it_holds(inbox):
    await loaded(inbox, gzip.compress(table(1, 2).encode(), mtime=1), "a.csv.gz")
    inbox.drop("a.csv.gz", gzip.compress(table(1, 2).encode(), mtime=2))
    assert await inbox.copy() == []
    inbox.drop("a.csv.gz", gzip.compress(table(1, 2, 3).encode()))
    await inbox.copy()
    assert await ids(inbox) == [1, 2, 3]


@everywhere
async def test_a_file_that_is_moved_or_renamed_is_not_loaded_again(inbox):
    await loaded(inbox)
    move(inbox, "a.csv", "done/a.csv")
    assert await inbox.copy() == []
    assert inbox.result.notices == ["done/a.csv: It was loaded before, as inbox/a.csv."]
    os.utime(inbox.folder / "done/a.csv", (5, 5))
    assert await inbox.copy() == []
    shutil.copy2(inbox.folder / "done/a.csv", inbox.folder / "other.csv")  # as to another disk
    (inbox.folder / "done/a.csv").unlink()
    assert await inbox.copy() == []
    append(move(inbox, "other.csv", "last.csv"), "3,x\n")
    await inbox.copy()
    assert await ids(inbox) == [1, 2, 3]


@on_sqlite
@pytest.mark.parametrize("name", ["b.csv", "2026-03-02/a.csv", "2026-03-01/a_2.csv"])
@pytest.mark.parametrize("rest", ["", "3,x\n"])
async def test_another_days_file_loads_although_it_is_equal_or_starts_alike(inbox, name, rest):
    await inbox.create(COLUMNS)
    os.utime(path := inbox.drop("2026-03-01/a.csv", table(1, 2)), (5, 5))
    await inbox.copy()
    path.unlink()
    inbox.drop(name, table(1, 2) + rest)
    await inbox.copy()
    assert await ids(inbox) == [1, 1, 2, 2, *[3] * bool(rest)]


@on_sqlite
@pytest.mark.parametrize("copy", [shutil.copy2, os.link])
async def test_a_copy_beside_its_original_is_a_new_file(inbox, copy):
    copy(await loaded(inbox), inbox.folder / "b.csv")
    await inbox.copy()
    assert await ids(inbox) == [1, 1, 2, 2]


@everywhere
@pytest.mark.parametrize("name", ["done/a.csv", "a.csv.bak"])
async def test_a_copy_in_a_subfolder_or_with_a_suffix_waits_and_is_then_refused(inbox, name):
    original, copy = await loaded(inbox), inbox.drop(name, table(1, 2))
    assert [row["status"] for row in await inbox.copy()] == ["LOAD_SKIPPED"]
    os.utime(copy, (5, 5))
    with pytest.raises(HeadraceError, match=r"is equal to inbox/a\.csv, which was loaded"):
        await inbox.copy()
    original.unlink()
    assert await inbox.copy() == []
    assert await ids(inbox) == [1, 2]


@on_sqlite
async def test_a_stages_folder_may_be_renamed_or_copied_elsewhere(inbox):
    await loaded(inbox)
    inbox.folder = inbox.folder.rename(inbox.base / "renamed")
    inbox.stage = replace(inbox.stage, url="renamed")
    assert await inbox.copy() == []
    shutil.copytree(inbox.folder, inbox.base / "disk/drop")
    shutil.rmtree(inbox.folder)
    append(inbox.base / "disk/drop/a.csv", "3,x\n")
    inbox.stage = replace(inbox.stage, url="disk/drop")
    await inbox.copy()
    assert await ids(inbox) == [1, 2, 3]


@on_sqlite
@pytest.mark.parametrize("how", ["rename", "copytruncate", "compress"])
@pytest.mark.parametrize("options", ["", "ON_CHANGE = REPLACE"])
async def test_a_log_may_be_rotated(inbox, how, options):
    await inbox.create(f"{COLUMNS}, file TEXT")
    options += " INCLUDE_METADATA = (file = METADATA$FILENAME)"
    log, suffix = inbox.drop("app.log", table(0)), ".gz" * (how == "compress")
    for day in range(3):
        await inbox.copy(options)
        append(log, f"{2 * day + 1},x\n")
        for number in range(day, 0, -1):
            move(inbox, f"app.log.{number}{suffix}", f"app.log.{number + 1}{suffix}")
        if how == "rename":
            move(inbox, "app.log", "app.log.1")
        else:
            content = log.read_bytes()
            inbox.drop(f"app.log.1{suffix}", gzip.compress(content) if suffix else content)
        inbox.drop("app.log", table(2 * day + 2))
    await inbox.copy(options)
    assert await ids(inbox) == list(range(7))


@everywhere
async def test_a_line_that_a_writer_has_not_finished_waits(inbox):
    await inbox.create("id INTEGER, amount INTEGER")
    with (inbox.folder / "a.csv").open("wb", buffering=0) as writer:
        writer.write(b"id,amount\n1,100\n2,25")
        [row] = await inbox.copy("PURGE = TRUE")
        assert "last line is still being written" in row["note"]
        assert [row["status"] for row in await inbox.copy()] == ["LOAD_SKIPPED"]
        assert not inbox.result.warnings
        os.utime(writer.name, (5, 5))
        await inbox.copy()
        assert "unfinished for over 10 minutes" in inbox.result.warnings[0].message
        assert await inbox.rows() == [(1, 100)]
        writer.write(b"00")
    await inbox.copy()
    assert await inbox.rows() == [(1, 100), (2, 2500)]


@on_sqlite
@pytest.mark.parametrize(
    ("content", "file_format"),
    [
        ('id,name\n1,"é\r\n上"\r\n2,ਊ\r\n'.encode("utf-16"), "ENCODING = UTF16"),
        ('id,name\n1,"é\nb"\n2,xy\nTotal\n'.encode(), "SKIP_FOOTER = 1"),
        (b'{"id":1,"name":{"a":1}}\n{"id":2,"name":"}"}', ""),
        (b'[\n{"id": 1},\n{"id": 2}\n]', ""),
        (gzip.compress(table(1, 2).encode()), ""),
    ],
    ids=["utf16", "footer", "lines", "array", "gzip"],
)
async def test_a_load_after_each_byte_that_a_writer_adds_gives_each_row_whole(
    inbox, content, file_format
):
    await inbox.create(COLUMNS)
    with (inbox.folder / ("a.json" if content.startswith(b"[") else "a")).open(
        "wb", buffering=0
    ) as writer:
        for byte in content:
            writer.write(bytes([byte]))
            await inbox.copy(f"FILE_FORMAT = ({file_format})")
    await inbox.copy(f"FILE_FORMAT = ({file_format})")
    rows = await inbox.rows()
    await inbox.connection.execute("DELETE FROM t")
    await inbox.copy(f"FILE_FORMAT = ({file_format}) FORCE = TRUE")
    assert rows == await inbox.rows()
    assert await ids(inbox) == [1, 2]


@on_sqlite
@pytest.mark.parametrize("knows_writers", [True, False])
async def test_a_fresh_file_with_no_last_line_end_is_watched_for_a_moment(
    inbox, monkeypatch, knows_writers
):
    await inbox.create("id INTEGER, amount INTEGER")
    path = inbox.drop("a.csv", "id,amount\n1,100\n2,25")
    if not knows_writers:  # as for another user's file
        monkeypatch.setattr("engine.loading.changes.arrival.has_writer", lambda _: None)
    with monkeypatch.context() as patch:
        patch.setattr(arrival, "wait_for_quiet", lambda *_, **__: append(path, "00"))
        await inbox.copy()
    assert await inbox.rows() == ([] if knows_writers else [(1, 100)])
    os.utime(path, (5, 5))
    await inbox.copy()
    assert await inbox.rows() == [(1, 100), (2, 2500)]


@on_sqlite
async def test_another_users_file_that_stops_where_a_buffer_ends_is_unfinished(inbox, monkeypatch):
    monkeypatch.setattr("engine.loading.changes.arrival.has_writer", lambda _: None)
    content = table(1) + "2," + "x" * 5_000 + "\n"
    append(await loaded(inbox, content[:4_096]), content[4_096:])
    await inbox.copy()
    assert await inbox.rows() == [(1, "x"), (2, "x" * 5_000)]


@on_sqlite
async def test_a_loaded_line_that_goes_on_after_all_stops_the_file(inbox):
    append(await loaded(inbox, "id,name\n1,x\n2,ha"), "lf\n3,x\n")
    with pytest.raises(HeadraceError, match=r"a.csv, line 3: this line had no line end.*ON_CHANGE"):
        await inbox.copy()


@on_sqlite
async def test_a_file_that_is_appended_to_during_each_load_still_loads(inbox):
    path = await loaded(inbox)
    numbers = iter(range(4, 9))
    append(path, "3,x\n")
    inbox.context["admits"] = lambda _: append(path, f"{next(numbers)},x\n") or True
    await inbox.copy()
    await inbox.copy()
    assert await ids(inbox) == [1, 2, 3, 4]


@on_sqlite
async def test_purge_leaves_a_file_that_has_grown_or_has_a_writer(inbox):
    await inbox.create(COLUMNS)
    grown, held = inbox.drop("a.csv", table(1)), inbox.drop("b.csv", table(2))
    done = await inbox.run("COPY INTO t FROM @inbox PURGE = TRUE")
    append(grown, "3,x\n")
    with held.open("a") as writer:
        [notice] = await purge(done.purge)
        assert notice.endswith("a program has it open for writing.")
        writer.write("4,x\n")
    await inbox.copy("PURGE = TRUE")
    assert await ids(inbox) == [1, 2, 3, 4]
    assert not list(inbox.folder.iterdir())


@everywhere
@pytest.mark.parametrize("change", ["grows", "moves"])
async def test_a_load_that_waits_for_another_takes_only_what_that_left(inbox, change):
    await loaded(inbox, table(0), "first.csv")
    path = inbox.drop("a.csv", table(1))
    await inbox.connection.begin()
    await inbox.copy()
    append(path if change == "grows" else move(inbox, "a.csv", "b.csv"), "2,x\n")
    async with inbox.warehouse.connect() as other:
        second = asyncio.ensure_future(inbox.run("COPY INTO t FROM @inbox", other))
        assert not (await asyncio.wait([second], timeout=0.1))[0]
        await inbox.connection.commit()
        await second
    assert await ids(inbox) == [0, 1, 2]
