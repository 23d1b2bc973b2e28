"""Whatever goes wrong while streams are looked after, the service goes on, and can be stopped."""

import asyncio

from engine.model.errors import WarehouseError
from engine.scheduling.streams import triggers, upkeep
from engine.streams import registry
from tests.support.marks import on_sqlite
from tests.support.service import eventually

SETUP = "CREATE TABLE t (id INTEGER); CREATE TABLE seen (id INTEGER); CREATE STREAM s ON TABLE t"


def failing_once(monkeypatch, module, name):
    """Give a list that has an item for each call."""
    real, calls = getattr(module, name), []

    async def stand_in(*args, **options):
        calls.append(name)
        if len(calls) == 1:
            raise ValueError("a bug")
        return await real(*args, **options)

    monkeypatch.setattr(module, name, stand_in)
    return calls


async def test_a_bug_in_one_round_does_not_end_the_service(serve, monkeypatch):
    monkeypatch.setattr(upkeep, "ROUND_SECONDS", 0.01)
    monkeypatch.setattr(triggers, "RECONNECT_SECONDS", 0.01)
    rounds = failing_once(monkeypatch, upkeep, "status")
    polls = failing_once(monkeypatch, triggers.Signals, "poll")
    service = await serve()
    await service.sql(
        f"{SETUP}; CREATE TASK take WHEN stream_has_data('s') AS INSERT INTO seen SELECT id FROM s"
    )

    async def went_on():
        return len(rounds) > 1 and len(polls) > 1

    await eventually(went_on)
    await service.sql("INSERT INTO t VALUES (1)")
    assert await eventually(lambda: service.column("SELECT id FROM seen")) == [1]


async def test_an_error_in_a_clean_up_does_not_keep_the_service_from_stopping(serve, monkeypatch):
    entered = asyncio.Event()

    async def interrupted(*args):
        entered.set()
        try:
            await asyncio.Event().wait()
        finally:
            raise WarehouseError("the clean-up failed", "55P03")

    monkeypatch.setattr(upkeep, "status", interrupted)
    service = await serve()
    await service.sql(SETUP)
    await entered.wait()
    stopped, _ = await asyncio.wait([asyncio.ensure_future(service.stop())], timeout=30)
    assert stopped


@on_sqlite
async def test_on_sqlite_a_survey_sees_one_schema(db, monkeypatch):
    await db.write("PRAGMA journal_mode = WAL", "CREATE TABLE t (id INTEGER)")
    stream = await db.stream()
    entry = await registry.get(registry.capture_of(db.ours, stream.name), stream.name)
    fetch = db.ours.fetch

    async def racing(sql, *args):
        if "pragma_table_xinfo" in sql:
            await db.write("DROP TABLE IF EXISTS t")
        return await fetch(sql, *args)

    monkeypatch.setattr(db.ours, "fetch", racing)
    assert (await entry.survey()).shape == entry.layout.shape
    assert (await entry.survey()).shape is None
