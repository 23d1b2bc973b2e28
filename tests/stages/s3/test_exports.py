"""COPY INTO a stage on S3. SeaweedFS takes some 15 s before it accepts writes."""

import hashlib
import time

import pytest

from engine.exporting import leftovers, publishing
from engine.model.errors import HeadraceError
from engine.stages.s3 import destination
from tests.exporting.outbox import BOTH_ROWS, SUFFIXES
from tests.support.marks import on_postgres, on_sqlite
from tests.support.s3 import READER

pytestmark = pytest.mark.slow

EXPORT = "COPY INTO @inbox/a.csv FROM t"
#: About 20 MB, so three parts of an upload.
LARGE = "SELECT n, repeat(md5(n::text), 30) AS s, {} AS x FROM generate_series(1, 20000) n"


@pytest.fixture
async def filled(service):
    await service.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return service


def content(bucket, path):
    return bytes(bucket.store.get(bucket.prefix + path).bytes())


@pytest.fixture
def unpublished(monkeypatch):
    """Keep exports from being published, as a crash would. Give them, and the way to publish."""
    exports, publish = [], publishing.publish
    monkeypatch.setattr(publishing, "publish", lambda each, *_, **__: exports.extend(each) or [])
    return exports, publish


@on_sqlite
async def test_each_format_arrives_and_loads_back(filled, bucket):
    for number, suffix in enumerate(SUFFIXES):
        rows = f"SELECT id + {10 * number} AS id, name FROM t"
        await filled.sql(f"COPY INTO @inbox/{number}.{suffix} FROM ({rows})")
    assert bucket.paths() == [f"{number}.{suffix}" for number, suffix in enumerate(SUFFIXES)]
    assert content(bucket, "0.csv").decode() == BOTH_ROWS
    await filled.sql("DELETE FROM t; COPY INTO t FROM @inbox")
    assert await filled.value("SELECT count(DISTINCT id) FROM t") == 2 * len(SUFFIXES)


@on_sqlite
async def test_an_object_appears_at_the_commit_and_replaces_one_only_if_asked(filled, bucket):
    assert (await filled.results(f"BEGIN; {EXPORT}; LIST @inbox; ROLLBACK"))[2].rows == []
    assert bucket.paths() == []
    bucket.put("a.csv", "earlier")
    with pytest.raises(HeadraceError, match="exists already"):
        await filled.sql(EXPORT)
    await filled.sql(f"{EXPORT} OVERWRITE = TRUE")
    assert (bucket.paths(), content(bucket, "a.csv").decode()) == (["a.csv"], BOTH_ROWS)


@on_postgres
@pytest.mark.parametrize("max_copy", [destination.MAX_COPY, 1 << 20])
async def test_a_large_object_goes_in_parts_and_a_failure_leaves_none(
    service, bucket, monkeypatch, max_copy
):
    monkeypatch.setattr(destination, "MAX_COPY", max_copy)
    with pytest.raises(HeadraceError, match="division by zero"):
        await service.sql(f"COPY INTO @inbox/a.csv FROM ({LARGE.format('1 / (19000 - n)')})")
    assert bucket.paths() == []
    await service.sql(f"COPY INTO @inbox/a.csv FROM ({LARGE.format(0)})")
    lines = (f"{n},{hashlib.md5(b'%d' % n).hexdigest() * 30},0\n" for n in range(1, 20_001))
    assert bucket.paths() == ["a.csv"]
    assert content(bucket, "a.csv").decode().splitlines(keepends=True) == ["n,s,x\n", *lines]


@on_sqlite
@pytest.mark.parametrize("overwrite", [True, False])
async def test_a_rename_that_was_cut_short_is_finished(filled, bucket, unpublished, overwrite):
    exports, publish = unpublished
    await filled.sql(f"{EXPORT} OVERWRITE = {overwrite}")
    bucket.store.copy(bucket.prefix + bucket.paths()[0], f"{bucket.prefix}a.csv")
    for _ in range(2):
        assert publish(exports, filled.env.config, is_late=True) == []
        assert (bucket.paths(), content(bucket, "a.csv").decode()) == (["a.csv"], BOTH_ROWS)


@on_sqlite
@pytest.mark.parametrize("overwrite", [True, False])
async def test_a_late_rename_spares_a_newer_object(filled, bucket, unpublished, overwrite):
    exports, publish = unpublished
    await filled.sql(f"{EXPORT} OVERWRITE = {overwrite}")
    bucket.put("a.csv", newer := BOTH_ROWS.upper())
    if overwrite:
        assert "a later export" in publish(exports, filled.env.config, is_late=True)[0]
    else:
        with pytest.raises(HeadraceError, match=r"exists already\. Its rows wait in"):
            publish(exports, filled.env.config, is_late=True)
    assert content(bucket, "a.csv").decode() == newer
    assert len(bucket.paths()) == (1 if overwrite else 2)


@on_sqlite
async def test_an_old_hidden_object_is_deleted_by_a_later_export(filled, bucket, monkeypatch):
    bucket.put(f".headrace-exports/{leftovers.hidden_name('')}.ready", "left")
    await filled.sql(EXPORT)
    assert len(bucket.paths()) == 2
    later = time.time() + 31 * 86_400
    monkeypatch.setattr(leftovers, "time", lambda: later)
    await filled.sql(f"{EXPORT} OVERWRITE = TRUE")
    assert bucket.paths() == ["a.csv"]


@on_sqlite
async def test_a_folder_event_passes_over_a_hidden_object(filled, bucket, unpublished):
    await filled.sql(
        "CREATE EVENT e ON FOLDER '@inbox' RECURSIVE = TRUE SETTLE = '0s' EVERY = '1s';"
        "CREATE TASK x EVENT = e AS INSERT INTO t VALUES (9, SYSTEM$EVENT('files'));"
        f"{EXPORT}"
    )
    bucket.put("b.csv", "theirs")
    await filled.runs("x")
    [files] = await filled.column("SELECT name FROM t WHERE id = 9")
    assert "b.csv" in files
    assert "headrace" not in files


@on_sqlite
async def test_keys_that_may_only_read_are_named_as_the_cause(staged, bucket):
    service = await staged(bucket.stage(READER))
    with pytest.raises(HeadraceError, match="access was denied") as refusal:
        await service.sql(EXPORT)
    assert not any(key in str(refusal.value) for key in READER)
    assert bucket.paths() == []
