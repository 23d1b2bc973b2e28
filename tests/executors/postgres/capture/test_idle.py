"""The upkeep passes over an idle stream, and over no other."""

import pytest

from engine.executors.postgres.capture import backend
from engine.scheduling.streams import upkeep
from tests.executors.postgres.capture.cases import PARTITIONED
from tests.support.marks import on_postgres
from tests.support.service import eventually

pytestmark = on_postgres


async def test_each_change_gives_a_new_version_and_other_tables_give_none(db):
    await db.write(*PARTITIONED)
    await db.stream()
    before = await backend.versions(db.ours)
    await db.write("CREATE TABLE other AS SELECT 1 AS id", "ANALYZE")
    assert await backend.versions(db.ours) == before != {}
    for change in (
        "ALTER TABLE t ADD w TEXT",
        "ALTER TABLE t RENAME w TO x",
        "ALTER TABLE t ALTER x TYPE INTEGER USING 1",
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        "ALTER TABLE t DETACH PARTITION rest",
        "ALTER TABLE t DISABLE TRIGGER USER",
        "ALTER TABLE t RENAME TO t_old",
        "DROP TABLE t_old",
    ):
        await db.write(change)
        before, earlier = await backend.versions(db.ours), before
        assert before != earlier, change


async def test_a_stream_with_changes_is_not_idle_until_they_are_consumed(stocked):
    await stocked.stream()
    await stocked.write("DELETE FROM t")
    assert await backend.versions(stocked.ours) == {}
    await stocked.take("id")
    assert len(await backend.versions(stocked.ours)) == 1


@pytest.mark.parametrize("change", ["ALTER TABLE t DISABLE TRIGGER USER", "DROP TABLE t"])
async def test_an_idle_stream_is_left_alone_until_its_table_changes(
    serve, connection, monkeypatch, change
):
    monkeypatch.setattr(upkeep, "ROUND_SECONDS", 0.01)
    monkeypatch.setattr(upkeep, "_REST_FACTOR", 0)
    steps = []

    def record(module, name):
        real = getattr(module, name)

        async def spy(*args):
            steps.append((name, answer := await real(*args)))
            return answer

        monkeypatch.setattr(module, name, spy)

    record(backend, "versions")
    record(upkeep, "status")
    service = await serve()
    await service.sql("CREATE TABLE t (id INTEGER); CREATE STREAM s ON TABLE t")
    await eventually(lambda: [name for name, _ in steps[-3:]] == ["versions"] * 3)
    await connection.execute(change)
    await eventually(lambda: any(name == "status" and said.stale_reason for name, said in steps))
