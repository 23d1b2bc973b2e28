import asyncio
import os
import shutil

import pytest

from tests.support.marks import on_sqlite
from tests.support.service import ManualClock, eventually
from watchers.kernel import Notifier

LOAD = """
    CREATE TABLE trips (n integer);
    CREATE STAGE inbox URL = 'inbox';
    CREATE TASK load EVENT = e AS COPY INTO trips FROM @inbox
"""


@on_sqlite
async def test_a_file_written_in_ten_chunks_is_loaded_by_one_run(inbox):
    await inbox.watch("SETTLE = '1s'", tasks=())
    await inbox.service.sql(LOAD)
    with (inbox.folder / "slow.csv").open("w") as file:
        print("n", file=file)
        for n in range(10):
            print(n, file=file, flush=True)
            await asyncio.sleep(0.15)  # the writer's own pace
    assert len(await inbox.service.runs("load")) == 1
    assert await inbox.service.column("SELECT n FROM trips") == list(range(10))


@on_sqlite
async def test_a_stage_and_an_event_read_a_tilde_alike(inbox, monkeypatch):
    monkeypatch.setenv("HOME", str(inbox.service.folder))
    await inbox.service.sql("CREATE EVENT e ON FOLDER '~/inbox' SETTLE = '0s'")
    await inbox.service.sql(LOAD.replace("'inbox'", "'~/inbox'"))
    inbox.drop("a.csv")
    await inbox.service.runs("load")
    assert await inbox.service.column("SELECT n FROM trips") == [1]


async def test_a_complete_file_does_not_drag_in_its_half_written_neighbour(inbox):
    await inbox.watch("SETTLE = '0s' MARKER = '.done'", tasks=())
    await inbox.service.sql(LOAD)
    inbox.drop("half.csv", "n\n2\n")
    inbox.drop("whole.csv", "n\n1\n")
    await inbox.until("pending_files", 2)
    assert "waits for 2 file(s)" in str(await inbox.service.sql("EXPLAIN TASK load"))
    inbox.drop("whole.done", "n\n99\n")
    await inbox.service.runs("load")
    assert await inbox.service.column("SELECT n FROM trips") == [1]
    inbox.drop("half.csv", "n\n2\n3\n")
    inbox.drop("half.csv.done", "")
    await inbox.service.runs("load", 2)
    assert await inbox.service.column("SELECT n FROM trips") == [1, 2, 3]


@on_sqlite
async def test_a_repair_loads_the_mended_file_but_not_an_unfinished_one(inbox):
    await inbox.watch("SETTLE = '0s' MARKER = '.done'", tasks=())
    await inbox.service.sql(LOAD)
    inbox.drop("a.csv", "n\nnonsense\n")
    inbox.drop("a.done", "")
    assert (await inbox.service.runs("load"))[0]["status"] == "FAILED"
    await inbox.service.sql("ALTER EVENT e SUSPEND")
    inbox.drop("a.csv", "n\n1\n")
    inbox.drop("half.csv", "n\n2\n")
    await inbox.service.run("load", "RETRY LAST")
    assert await inbox.service.column("SELECT n FROM trips") == [1]


async def test_changes_while_the_service_was_down_fire_once(inbox):
    await inbox.watch("SETTLE = '0s' CHANGES = (ADDED, MODIFIED, DELETED)", tasks=())
    for name in ("same.csv", "edited.csv", "gone.csv"):
        await inbox.logged(name)
    await inbox.service.stop()
    inbox.drop("edited.csv")
    inbox.drop(os.fsdecode(b"\xb6\xa9.csv"))
    (inbox.folder / "gone.csv").unlink()
    await inbox.service.start()
    await inbox.service.restart()
    newest, *older = await inbox.service.column("SHOW EVENT HISTORY", "summary")
    assert newest == r"added \xb6\xa9.csv, modified edited.csv, deleted gone.csv"
    assert len(older) == 3


@on_sqlite
@pytest.mark.parametrize("notified", [True, False])
async def test_a_folder_that_is_made_again_is_still_watched(open_inbox, monkeypatch, notified):
    if not notified:  # as on a network mount
        monkeypatch.setattr(Notifier, "subscribe", lambda *_: None)
    inbox = await open_inbox()
    await inbox.watch(f"SETTLE = '0s' EVERY = '{'1h' if notified else '50ms'}'")
    await inbox.logged("a.csv")
    await inbox.service.runs("t")
    shutil.rmtree(inbox.folder)
    inbox.folder.mkdir()
    await inbox.logged("b.csv")
    await inbox.service.runs("t", 2)
    inbox.drop("c.csv")
    assert await inbox.given(runs=3) == [["a.csv"], ["b.csv"], ["c.csv"]]


@on_sqlite
async def test_a_missing_folder_shows_and_is_picked_up_when_it_comes(inbox):
    inbox.folder.rmdir()
    [result] = await inbox.service.results("CREATE EVENT e ON FOLDER 'inbox' SETTLE = '0s'")
    assert "inbox does not exist" in result.notices[0]
    assert await inbox.service.value("SHOW EVENTS", "health") == "BROKEN"
    inbox.folder.mkdir()
    await inbox.logged("a.csv")
    assert (await inbox.until("health", "WATCHING"))["error"] is None


@on_sqlite
async def test_new_subfolders_are_notified_too(inbox):
    await inbox.watch("SETTLE = '0s' RECURSIVE = TRUE EVERY = '1h'")
    (inbox.folder / "2027/03").mkdir(parents=True)
    await inbox.logged("2027/03/a.csv")
    assert (await inbox.logged("2027/03/b.csv"))["summary"] == "added 2027/03/b.csv"


@on_sqlite
async def test_a_file_event_follows_each_replacement(inbox):
    await inbox.service.sql("CREATE EVENT e ON FILE 'inbox/rates.csv' SETTLE = '0s' EVERY = '1h'")
    for count in (1, 2, 3):
        inbox.drop("other.csv")
        inbox.drop("rates.csv", "x" * count)

        async def is_logged(count=count):
            return len(await inbox.service.sql("SHOW EVENT HISTORY")) == count

        await eventually(is_logged)
    summaries = await inbox.service.column("SHOW EVENT HISTORY", "summary")
    assert summaries == ["modified rates.csv", "modified rates.csv", "added rates.csv"]


@on_sqlite
async def test_the_services_own_files_start_nothing(inbox):
    await inbox.service.sql("CREATE TABLE x (n integer)")
    inbox.drop("a.csv")
    await inbox.service.sql("CREATE EVENT e ON FOLDER '.' RECURSIVE = TRUE SETTLE = '0s'")
    assert await inbox.service.column("SHOW EVENT HISTORY", "summary") == ["added inbox/a.csv"]


@on_sqlite
async def test_a_change_outside_a_window_fires_when_the_next_opens(open_inbox):
    clock = ManualClock("2027-03-01T12:00:00+08:00")
    inbox = await open_inbox(clock=clock, service='timezone = "Asia/Shanghai"')
    inbox.drop("a.csv")
    await inbox.watch("SETTLE = '0s' WINDOWS = ('06:00-08:00', '22:00-02:00 every 1h')")
    assert await inbox.service.value("SHOW EVENTS", "health") == "OUTSIDE_WINDOW"
    assert "22:00-02:00 every 1h" in str(await inbox.service.sql("EXPLAIN TASK t"))
    assert await inbox.service.sql("SHOW EVENT HISTORY") == []
    clock.set("2027-03-02T01:00:00+08:00")
    await inbox.service.runs("t")
    clock.set("2027-03-02T02:00:00+08:00")
    inbox.drop("b.csv")
    await inbox.service.restart()
    assert len(await inbox.service.sql("SHOW EVENT HISTORY")) == 1
    clock.set("2027-03-02T06:00:00+08:00")
    assert await inbox.given(runs=2) == [["a.csv"], ["b.csv"]]
