"""One suite for the state on both databases."""

import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from engine.model.errors import HeadraceError, StateConflict
from engine.model.runs import Attempt, Run, Status, Trigger
from engine.store import opening
from engine.store.base import Write
from engine.store.opening import open_store
from engine.store.queries import runs
from tests.support.marks import on_sqlite

RUN = Run("r", "F", "f", "task:f", "F", Trigger.SCHEDULE, "system", 2**52, 1, "r", tick=5)


@pytest.fixture
async def store(address):
    async with open_store(address) as opened:
        yield opened


def tick(name, value=1):
    return Write("INSERT INTO ticks VALUES (?, ?)", (name, value))


async def names(store):
    return sorted(row["schedule"] for row in await store.read("SELECT * FROM ticks"))


async def test_rows_come_back_as_they_went_in(store):
    run = replace(RUN, config={"汉": [1, None]}, message="it's ? $1")
    log = [{"sql": "SELECT 1", "start": 1}]
    attempt = Attempt("a", "r", "f", "F", "f", 1, Status.FAILED, 1, 2, "a", credits=0.5, log=log)
    await store.write(runs.insert(run), runs.insert(attempt))
    assert await runs.find_run(store, "r") == run
    assert await runs.attempts_of(store, "r") == [attempt]


async def test_a_refused_unit_leaves_nothing_and_spares_those_that_shared_its_commit(store):
    units = [
        [tick("a")],
        [tick("b"), tick("a")],
        [tick("c"), Write("DELETE FROM audit", expect_row=True)],
        [tick("d")],
    ]
    answers = await asyncio.gather(*map(store.submit, units), return_exceptions=True)
    assert [isinstance(answer, StateConflict) for answer in answers] == [False, True, True, False]
    assert await names(store) == ["a", "d"]


async def test_a_tick_fires_once_and_history_is_never_rewritten(store):
    await store.write(runs.insert(RUN), runs.update(replace(RUN, end_time=9), "end_time"))
    for write in (runs.insert(replace(RUN, id="again")), runs.update(RUN, "status")):
        with pytest.raises(StateConflict):
            await store.write(write)
    await store.write(runs.insert(replace(RUN, id="backfill", tick=None)))


async def test_waiting_writes_commit_as_the_store_closes(address):
    async with open_store(address) as store:
        first_id = store.id
        store.submit([tick("a")]).cancel()
    async with open_store(address) as store:
        assert (await names(store), store.id) == (["a"], first_id)


def test_migrations_are_numbered_from_one_with_no_gap_or_twin():
    files = list(Path(opening.__file__).with_name("migrations").glob("*.sql"))
    assert list(opening.migrations()) == list(range(1, len(files) + 1))


async def test_migrations_go_forward_only_and_whole(address, monkeypatch):
    known = opening.migrations()
    async with open_store(address) as store:
        await store.write(tick("kept"))
    later = ["ALTER TABLE ticks ADD COLUMN note TEXT"]
    monkeypatch.setattr(opening, "migrations", lambda: known | {9000: [*later, "nonsense"]})
    with pytest.raises(HeadraceError, match="syntax error"):
        await open_store(address).__aenter__()
    monkeypatch.setattr(opening, "migrations", lambda: known | {9000: later})
    async with open_store(address) as store:
        assert await store.read("SELECT schedule, note FROM ticks") == [
            {"schedule": "kept", "note": None}
        ]
    monkeypatch.setattr(opening, "migrations", lambda: known)
    with pytest.raises(HeadraceError, match="newer than this program"):
        await open_store(address).__aenter__()


@on_sqlite
async def test_a_closed_state_is_one_file(address):
    async with open_store(address) as store:
        await store.write(tick("a"))
        await names(store)
    assert not list(address.parent.glob("*-wal"))


@on_sqlite
async def test_a_second_service_cannot_open_the_file(store, address):
    with pytest.raises(HeadraceError, match="already running"):
        await open_store(address).__aenter__()


@on_sqlite
@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM attempts WHERE task_key = 't' ORDER BY id DESC LIMIT 1",
        "SELECT * FROM attempts WHERE run_id = 'r'",
        "SELECT * FROM runs WHERE flow_key = 'f' ORDER BY id DESC LIMIT 1",
        "SELECT * FROM runs WHERE end_time IS NULL ORDER BY id",
        "SELECT * FROM runs WHERE continues = 'r'",
        "SELECT * FROM runs WHERE parent_receipt = 'p' ORDER BY id DESC LIMIT 1",
    ],
)
async def test_hot_queries_use_their_own_index(store, query):
    [step] = await store.read(f"EXPLAIN QUERY PLAN {query}")
    assert "USING INDEX runs_" in step["detail"] or "USING INDEX attempts_" in step["detail"]
