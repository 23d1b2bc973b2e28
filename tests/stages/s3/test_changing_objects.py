"""An object's rows are in the table once, although it is extended, moved or corrected."""

import pytest

from engine.loading.changes import recognition
from engine.model.errors import HeadraceError
from engine.stages.s3.bucket import Bucket
from tests.support.marks import on_sqlite
from tests.support.s3 import stage_table
from tests.support.s3_mock import refusal

pytestmark = on_sqlite

COPY = "COPY INTO t FROM @inbox"
IDS = "SELECT id FROM t ORDER BY id"


@pytest.fixture(autouse=True)
def _no_wait_for_a_delete(monkeypatch):
    monkeypatch.setattr("engine.loading.changes.arrival.QUIET_SECONDS", 0)


@pytest.mark.slow
async def test_an_object_may_grow_and_be_moved_by_a_copy_and_a_delete(staged, bucket):
    archive = stage_table(f"{bucket.url}/archive/", bucket.endpoint, name="archive")
    service = await staged(bucket.stage(), archive)
    for old, new, content in [
        (None, "new/a.csv", "1,x\n2,x"),
        (None, "new/a.csv", "1,x\n2,x\n3,x\n"),
        ("new/a.csv", "new/done/a.csv", "1,x\n2,x\n3,x\n"),
        ("new/done/a.csv", "archive/a.csv", "1,x\n2,x\n3,x\n4,x\n"),
    ]:
        bucket.put(new, content)
        if old:
            bucket.delete(old)
        await service.sql("COPY INTO t FROM @archive" if "archive" in new else COPY)
    assert await service.column(IDS) == [1, 2, 3, 4]
    bucket.put("archive/a.csv", "1,x\n2,mended\n3,x\n4,x\n")
    with pytest.raises(HeadraceError, match="has been rewritten"):
        await service.sql(COPY)


@pytest.mark.parametrize("copy", ["done/a.csv", "a.csv.done"])
@pytest.mark.parametrize("was_loaded", [True, False])
@pytest.mark.slow
async def test_a_load_between_a_copy_and_its_delete_repeats_nothing(
    service, bucket, copy, was_loaded
):
    bucket.put("a.csv", "1,x\n")
    if was_loaded:
        await service.sql(COPY)
    bucket.put(copy, "1,x\n")
    assert "may be about to be deleted" in (await service.column(COPY, "note"))[-1]
    bucket.delete("a.csv")
    await service.sql(COPY)
    assert await service.column(IDS) == [1]


async def test_a_load_waits_for_the_delete_that_ends_a_rename(service, bucket, monkeypatch):
    bucket.put("a.csv", "1,x\n")
    await service.sql(COPY)
    bucket.put("other.csv", "1,x\n")
    monkeypatch.setattr(recognition, "wait_for_quiet", lambda *_, **__: bucket.delete("a.csv"))
    with pytest.raises(HeadraceError, match=r"a\.csv, which was loaded and is gone.*FORCE"):
        await service.sql(COPY)
    assert await service.column(IDS) == [1]


async def test_an_equal_object_that_stays_loads_unless_its_key_shows_a_copy(
    service, bucket, monkeypatch
):
    monkeypatch.setattr(recognition, "STALLED_SECONDS", 0)
    monkeypatch.setattr(recognition, "wait_for_quiet", lambda *_, **__: None)
    bucket.put_all(dict.fromkeys(["north/a.csv", "south/a.csv", "south/old/a.csv"], "1,x\n"))
    statuses = await service.column(f"{COPY} ON_ERROR = SKIP_FILE", "status")
    assert statuses == ["LOADED", "LOADED", "LOAD_FAILED"]
    await service.sql(f"{COPY} FILES = ('south/old/a.csv') FORCE = TRUE")
    await service.sql(COPY)
    assert await service.column(IDS) == [1, 1, 1]


async def test_an_object_loads_at_once_if_its_equal_was_purged_or_is_another_days(service, bucket):
    bucket.put("a.csv", "1,x\n")
    await service.sql(f"{COPY} PURGE = TRUE")
    for key in ("day1/b.csv", "day2/b.csv"):
        bucket.put(key, "1,x\n")
        assert await service.column(COPY, "note") == [None]
    assert await service.column(IDS) == [1, 1, 1]


@pytest.mark.parametrize("key", ["a.csv", "é +%41&?.csv"])
async def test_purge_spares_an_object_that_lands_after_its_look(service, bucket, monkeypatch, key):
    remove = Bucket.remove
    bucket.put(key, "1,x\n")
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "remove", lambda *args: bucket.put(key, "2,x\n") or remove(*args))
        await service.sql(f"{COPY} PURGE = TRUE")
    await service.sql(f"{COPY} PURGE = TRUE")
    assert (await service.column(IDS), bucket.paths()) == ([1, 2], [])


@pytest.mark.parametrize("answer", [(501, "NotImplemented"), (403, "AccessDenied")])
async def test_purge_does_without_a_condition_that_the_service_refuses(staged, mock, answer):
    mock.objects["in/a.csv"] = b"1,x\n"
    mock.before = lambda r: r.method == "DELETE" and "if-match" in r.headers and refusal(*answer)
    await (await staged(mock.stage())).sql(f"{COPY} PURGE = TRUE")
    assert mock.objects == {}
