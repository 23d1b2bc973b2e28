"""Where Linux cannot say who has a file open, a load goes by what the file shows."""

import os
import time

import pytest

from engine.model.time import SECOND
from tests.support.loading import NOW, ids, table
from tests.support.marks import everywhere, on_sqlite

COLUMNS = "id INTEGER, name TEXT"
PURGE = "PURGE = TRUE"


@pytest.fixture(autouse=True)
def _as_on_a_share(monkeypatch):
    for module in ("changes.arrival", "purge"):
        monkeypatch.setattr(f"engine.loading.{module}.has_writer", lambda _: None)
    monkeypatch.setattr("engine.stages.folder._TIME_GRAIN_NS", -1)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def an_hour_old(path):
    os.utime(path, (time.time() - 3_600,) * 2)


@on_sqlite
@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("id,name\n1,x\n2", "5,x\n"),
        ("id;name\r\n1;x\r\n2", "5;x\r\n"),
        ('id,name\n1,x\n25,"a,', ' b"\n'),
        ('{"id": 1}\n{"id": 2', "5}\n"),
        ("id,name\n" + "1,2026-03-01\n" * 8 + "25,2026-03-1", "5\n"),
        ("id,name\n" + "1,7.50\n1,120.25\n" * 4 + "25,12.5", "5\n"),
        ("id,name\n" + "1,17\n" * 8 + "25,", "5\n"),
    ],
)
async def test_a_last_line_that_falls_short_of_those_above_it_waits(inbox, start, rest):
    await inbox.load(COLUMNS, start, name="a")
    assert set(await ids(inbox)) == {1}
    append(inbox.folder / "a", rest)
    await inbox.copy()
    assert set(await ids(inbox)) == {1, 25}


@on_sqlite
@pytest.mark.parametrize(
    "content",
    [
        "2,x",
        "id,name\n1,x\n2,",
        "id;name\n" + "1;2,5\n1;7\n" * 4 + "2;3",
        'id,name\n1,"a\nb"\n2,"c\nd"',
        "id,name\n" + '1,"a,b"\n' * 8 + "2,x",
        '{"id": 1}\n{"id": 2}',
    ],
)
async def test_a_script_that_ends_no_last_line_gets_it_at_once(inbox, content):
    await inbox.load(COLUMNS, content, name="a")
    assert 2 in await ids(inbox)


@everywhere
async def test_a_writer_that_has_ended_its_lines_is_waited_for_however_long(inbox):
    await inbox.load(COLUMNS, table(1))
    append(path := inbox.folder / "a.csv", "2,x\n3,ha")
    await inbox.copy()
    assert not inbox.result.warnings
    an_hour_old(path)
    await inbox.copy()
    assert "If it is whole, add a line end" in inbox.result.warnings[0].message
    append(path, "lf\n")
    await inbox.copy()
    assert await inbox.rows() == [(1, "x"), (2, "x"), (3, "half")]


@on_sqlite
async def test_a_writer_that_ends_no_last_line_is_not_waited_for(inbox):
    await inbox.load(COLUMNS, "id,name\n1,x")
    append(inbox.folder / "a.csv", "\n2,x")
    await inbox.copy()
    assert await ids(inbox) == [1, 2]


@on_sqlite
@pytest.mark.parametrize(
    ("first", "second"), [("id,name\n1,x\n2", "id,name\n1,x\n2,x"), (table(1), "id,name\n2,x")]
)
async def test_weaker_signs_hold_a_line_for_ten_minutes(inbox, first, second):
    await inbox.load(COLUMNS, first)
    path = inbox.drop("a.csv", second)
    await inbox.copy()
    assert await ids(inbox) == [1]
    an_hour_old(path)
    await inbox.copy()
    assert await ids(inbox) == [1, 2]


@on_sqlite
async def test_a_run_that_an_event_started_warns_of_a_line_that_it_leaves(inbox):
    inbox.context["admits"] = lambda path: path.name == "a.csv"
    await inbox.load(COLUMNS, "id,name\n1,x\n2")
    assert "seems unfinished" in inbox.result.warnings[0].message


@everywhere
async def test_purge_waits_until_a_writer_has_been_silent_for_long(inbox):
    async def left_after(minutes, options=PURGE):
        inbox.context["now"] = NOW + minutes * 60 * SECOND
        await inbox.copy(options)
        return sorted(path.name for path in inbox.folder.iterdir())

    await inbox.create(COLUMNS)
    inbox.drop("a.csv", table(1))
    an_hour_old(inbox.drop("old.csv", table(2)))
    log = inbox.drop("log.csv", table(3))
    assert await left_after(0) == ["a.csv", "log.csv"]
    assert "left for the first load after 2026-03-25 14:39" in inbox.result.notices[0]
    append(log, "4,x\n")
    assert await left_after(9) == ["a.csv", "log.csv"]
    for options in ("", f"{PURGE} VALIDATION_MODE = RETURN_ERRORS"):
        assert await left_after(11, options) == ["a.csv", "log.csv"]
    assert await left_after(11) == ["log.csv"]
    assert await left_after(25 * 60) == []
    assert await ids(inbox) == [1, 2, 3, 4]
