import os
import shutil
import time
from contextlib import contextmanager

import pytest

from watchers import scan
from watchers.admission import Admission
from watchers.base import SECOND, WatchError, advance
from watchers.folder import FolderWatcher
from watchers.scan import Selection, is_temporary, spell

GBK = os.fsdecode("订单.csv".encode("gbk"))


class Watched:
    """A folder, its watcher and its cursor, on a clock that the test moves."""

    def __init__(self, folder, settle=0, reported=("added", "modified"), **selection):
        self.folder, self.settle, self.now, self.cursor = folder, settle, 0, {}
        self.selection = Selection(folder, **selection)
        self.watcher = FolderWatcher(self.selection, settle, reported, lambda: self.now)

    def write(self, *paths, text="a\n"):
        for path in paths:
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (self.folder / path).open("a") as file:
                file.write(text)

    async def changes(self, after=0):
        self.now += int(after * SECOND)
        self.look = await self.watcher.look(self.cursor)
        advance(self.cursor, self.look.moves)
        return self.look.change.changes if self.look.change else {}

    def admits(self, path, **options):
        return Admission(self.selection, self.settle, self.cursor, **options)(self.folder / path)


async def test_each_change_is_reported_once(tmp_path):
    watched = Watched(tmp_path)
    watched.write("a.csv")
    assert await watched.changes() == {"a.csv": "added"}
    (tmp_path / "a.csv").chmod(0o600)
    assert await watched.changes() == {}
    watched.write("a.csv")
    assert await watched.changes() == {"a.csv": "modified"}
    (tmp_path / "a.csv").unlink()
    assert (await watched.changes(), watched.cursor) == ({}, {})


async def test_a_change_is_reported_again_until_the_cursor_moves(tmp_path):
    watched = Watched(tmp_path, SECOND)
    watched.write("a.csv")
    await watched.changes()
    watched.now += SECOND
    assert (await watched.watcher.look(watched.cursor)).change.changes == {"a.csv": "added"}
    assert await watched.changes() == {"a.csv": "added"}


async def test_a_file_that_was_reported_open_is_reported_again_once_closed(tmp_path):
    watched = Watched(tmp_path)
    with (tmp_path / "a.csv").open("wb", buffering=0) as writer:
        writer.write(b"1,25")
        assert await watched.changes() == {"a.csv": "added"}
        assert (await watched.changes(), watched.look.pending) == ({}, 0)
        assert watched.admits("a.csv")
    assert await watched.changes() == {"a.csv": "modified"}
    assert await watched.changes() == {}


async def test_a_file_written_in_ten_chunks_counts_once_it_rests(tmp_path):
    watched = Watched(tmp_path, SECOND)
    for _ in range(10):
        watched.write("slow.csv")
        assert await watched.changes(after=0.3) == {}
    assert (watched.look.pending, watched.look.again_in) == (1, SECOND)
    assert await watched.changes(after=0.9) == {}
    assert await watched.changes(after=0.1) == {"slow.csv": "added"}
    assert (watched.look.pending, watched.look.again_in) == (0, None)


async def test_files_dropped_together_are_due_together(tmp_path):
    watched = Watched(tmp_path, SECOND)
    watched.write("a.csv")
    await watched.changes()
    watched.write("b.csv")
    await watched.changes(after=0.1)
    assert watched.look.again_in == SECOND


@pytest.mark.parametrize("mtime", [0, 4_000_000_000])
async def test_an_old_or_future_mtime_neither_hurries_nor_holds_a_file(tmp_path, mtime):
    watched = Watched(tmp_path, SECOND)
    watched.write("a.csv")
    os.utime(tmp_path / "a.csv", (mtime, mtime))
    assert [await watched.changes(), await watched.changes(after=1)] == [{}, {"a.csv": "added"}]


async def test_a_replacement_of_the_same_size_and_mtime_is_seen(tmp_path):
    watched = Watched(tmp_path, name="rates.csv")
    for expected in ("added", "modified", "modified"):
        watched.write("next", "other.csv")
        os.utime(tmp_path / "next", (5, 5))
        (tmp_path / "next").rename(tmp_path / "rates.csv")
        assert await watched.changes() == {"rates.csv": expected}


@pytest.mark.parametrize(
    "name", ["a.csv.part", "a.TMP", "~$a.xlsx", ".a.csv.Xy12", ".~lock.a.csv#", "a.csv~", "#a#"]
)
async def test_a_temporary_name_counts_only_after_its_rename(tmp_path, name):
    watched = Watched(tmp_path)
    watched.write(name)
    assert is_temporary(f"sub/{name}")
    assert await watched.changes() == {}
    (tmp_path / name).rename(tmp_path / "a.csv")
    assert await watched.changes() == {"a.csv": "added"}


@pytest.mark.parametrize(
    ("patterns", "recursive", "expected"),
    [
        (["*.csv"], False, ["B.CSV", "a.csv"]),
        (["a.*", "*.json"], False, ["a.csv", "c.json"]),
        (["*.csv"], True, ["B.CSV", "a.csv", "eu/2027/e.csv", "us/d.csv"]),
        (["**/[ad].csv"], True, ["a.csv", "us/d.csv"]),
        (["eu/*.csv"], True, ["eu/2027/e.csv"]),
    ],
)
async def test_patterns(tmp_path, patterns, recursive, expected):
    watched = Watched(tmp_path, patterns=patterns, recursive=recursive)
    watched.write("a.csv", "B.CSV", "c.json", "us/d.csv", "eu/2027/e.csv", ".git/f.csv")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dead.csv").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.csv")
    assert list(await watched.changes()) == expected


@pytest.mark.parametrize(
    ("marker", "name"), [(".done", "a.csv.done"), (".ok", "a.ok"), ("_SUCCESS", "_SUCCESS")]
)
async def test_a_file_waits_for_a_marker_that_is_no_older(tmp_path, marker, name):
    watched = Watched(tmp_path, marker=marker)
    for expected in ("added", "modified"):
        watched.write("a.csv")
        assert (await watched.changes(), watched.look.pending) == ({}, 1)
        watched.write(name)
        assert await watched.changes() == {"a.csv": expected}
        assert not watched.admits(name)
        time.sleep(0.02)  # the kernel stamps files from a clock that moves in steps


async def test_deletions_are_reported_on_request_and_a_brief_absence_is_none(tmp_path):
    watched = Watched(tmp_path, SECOND, reported=["deleted"])
    watched.write("a.csv", "b.csv")
    assert [await watched.changes(), await watched.changes(after=1)] == [{}, {}]
    (tmp_path / "a.csv").unlink()
    (tmp_path / "b.csv").rename(tmp_path / "b.tmp")
    assert await watched.changes() == {}
    (tmp_path / "b.tmp").rename(tmp_path / "b.csv")
    assert await watched.changes(after=1) == {"a.csv": "deleted"}


async def test_a_missing_folder_is_an_error_and_forgets_nothing(tmp_path):
    watched = Watched(tmp_path / "inbox")
    watched.write("a.csv")
    await watched.changes()
    watched.folder.rename(tmp_path / "away")
    with pytest.raises(WatchError, match="inbox does not exist"):
        await watched.changes()
    (tmp_path / "away").rename(watched.folder)
    assert await watched.changes() == {}
    shutil.rmtree(watched.folder)
    watched.write("b.csv")
    assert await watched.changes() == {"b.csv": "added"}


async def test_a_folder_that_goes_during_a_scan_forgets_nothing(tmp_path, monkeypatch):
    watched = Watched(tmp_path / "inbox")
    watched.write("a.csv", "b.csv")
    await watched.changes()
    with monkeypatch.context() as patch:
        # The folder goes as soon as its first file has been read.
        patch.setattr(scan, "signature", lambda _: watched.folder.rename(tmp_path / "away"))
        with pytest.raises(WatchError, match="inbox does not exist"):
            await watched.changes()
    (tmp_path / "away").rename(watched.folder)
    assert await watched.changes() == {}


async def test_the_wrong_kind_of_path_names_the_right_event(tmp_path):
    Watched(tmp_path).write("sub/a.csv")
    with pytest.raises(WatchError, match="use a file event"):
        await Watched(tmp_path / "sub/a.csv").changes()
    with pytest.raises(WatchError, match="Use a folder event"):
        await Watched(tmp_path, name="sub").changes()


async def test_an_unreadable_entry_is_told_of_and_stops_no_other(tmp_path):
    watched = Watched(tmp_path, reported=["added", "deleted"])
    watched.write("a.csv")
    await watched.changes()
    (tmp_path / "a.csv").unlink()
    (tmp_path / "a.csv").symlink_to("a.csv")
    watched.write("b.csv")
    assert await watched.changes() == {"b.csv": "added"}
    assert watched.look.notice.startswith("cannot read a.csv: Too many levels")


async def test_a_name_that_is_not_utf8_is_spelled_apart_from_every_other(tmp_path):
    watched = Watched(tmp_path)
    watched.write(GBK, spell(GBK), "订单.csv")
    found = await watched.changes()
    assert len(found) == 3
    assert {r"\xb6\xa9\xb5\xa5.csv", "订单.csv"} < set(found)
    assert watched.admits(GBK)


async def test_hidden_paths_are_never_reported(tmp_path):
    hidden = frozenset([tmp_path / "data", tmp_path / "config.toml"])
    watched = Watched(tmp_path, recursive=True, hidden=hidden)
    watched.write("data/state.db", "config.toml", "a.csv")
    assert list(await watched.changes()) == ["a.csv"]


async def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILES", 2)
    watched = Watched(tmp_path)
    watched.write("a", "b", "c")
    with pytest.raises(WatchError, match="limit of 2 matching files"):
        await watched.changes()


async def test_only_a_file_that_is_as_reported_is_admitted(tmp_path):
    watched = Watched(tmp_path / "inbox", 60 * SECOND, patterns=["*.csv"])
    watched.write("whole.csv", "regrown.csv")
    await watched.changes()
    watched.write("half.csv", "fresh.json", "../elsewhere.csv")
    await watched.changes(after=60)
    watched.write("regrown.csv")
    names = ["whole.csv", "regrown.csv", "half.csv", "fresh.json", "gone.csv", "../elsewhere.csv"]
    assert list(filter(watched.admits, names)) == ["whole.csv", "../elsewhere.csv"]
    assert watched.admits("regrown.csv", mended=["regrown.csv"])
    assert not watched.admits("half.csv", by_age=True)
    watched.settle = 0
    assert watched.admits("fresh.json")
    assert (watched.admits("half.csv"), watched.admits("half.csv", by_age=True)) == (False, True)


async def test_a_folder_that_is_away_during_a_listing_has_lost_no_file(tmp_path, monkeypatch):
    watched = Watched(tmp_path / "inbox", reported=("added", "deleted"))
    watched.write("a.csv")
    await watched.changes()
    scandir = os.scandir

    @contextmanager
    def while_away(path):
        def entries():
            found = list(scandir(path))
            watched.folder.rename(tmp_path / "away")
            yield from found
            (tmp_path / "away").rename(watched.folder)

        yield entries()

    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", while_away)
        assert await watched.changes() == {}
    assert await watched.changes() == {}


async def test_a_share_that_is_unmounted_for_a_while_brings_no_file_again(tmp_path, monkeypatch):
    watched = Watched(tmp_path)
    watched.write("a.csv")
    await watched.changes()
    mount_point = scan.Listing(folders={tmp_path: os.stat_result((0,) * 10)})
    with monkeypatch.context() as patched:
        patched.setattr(Selection, "scan", lambda self: mount_point)
        with pytest.raises(WatchError, match="not the folder that held"):
            await watched.changes()
    assert await watched.changes() == {}


@pytest.mark.parametrize("unmounted", [True, False])
async def test_an_empty_folder_at_a_start_is_told_from_a_bare_mount_point(tmp_path, unmounted):
    share, bare = tmp_path / "share", tmp_path / "bare"
    bare.mkdir()
    before = Watched(share)
    while not before.cursor or (share / "a.csv").stat().st_mtime_ns <= bare.stat().st_ctime_ns:
        before.write("a.csv")
        await before.changes()
    after = Watched(bare if unmounted else share, reported=("deleted",))
    after.cursor = before.cursor
    if unmounted:
        with pytest.raises(WatchError, match="not the folder that held"):
            await after.changes()
    else:
        (share / "a.csv").unlink()
        assert await after.changes() == {"a.csv": "deleted"}
