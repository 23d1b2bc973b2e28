"""Events that poll a bucket."""

import asyncio
import json

import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import on_sqlite
from tests.support.s3_mock import refusal
from tests.support.service import eventually

pytestmark = on_sqlite

IDS = "SELECT id FROM t ORDER BY id"
QUICKLY = "EVERY = '20ms' SETTLE = '0s'"
NOTE = """
    CREATE TABLE seen (files TEXT);
    CREATE TASK note EVENT = e AS INSERT INTO seen VALUES (SYSTEM$EVENT('files'))
"""


async def reported(service, count):
    """Wait for so many changes to have been given to runs, and return them."""

    async def probe():
        texts = await service.column("SELECT files FROM seen")
        changes = [(each["path"], each["change"]) for text in texts for each in json.loads(text)]
        return len(changes) >= count and changes

    return await eventually(probe, f"{count} changes")


async def shows(service, column, value):
    async def probe():
        return await service.value("DESC EVENT e", column) == value

    await eventually(probe, f"{column} to be {value}")


@pytest.mark.slow
async def test_1500_objects_each_load_once_across_a_crash(staged, bucket):
    event = '[events.e]\nkind = "folder"\npath = "@inbox"\nevery = "500ms"\nsettle = "300ms"'
    service = await staged(bucket.stage(), event)
    await service.sql(f"{NOTE}; CREATE TASK load AFTER note AS COPY INTO t FROM @inbox")
    objects = {f"{number:04}.csv": f"{number},x\n" for number in range(1_500)}
    dropping = asyncio.create_task(asyncio.to_thread(bucket.put_all, objects))
    await reported(service, 1)
    await service.restart()
    await dropping

    async def all_loaded():
        await asyncio.sleep(0.1)
        await service.sql(f"WAIT '{await service.value('SHOW RUNS FOR note LIMIT 1')}'")
        return len(await service.column(IDS)) >= 1_500

    await eventually(all_loaded, timeout=150)
    assert await service.column(IDS) == list(range(1_500))
    assert sorted(await reported(service, 1_500)) == [(path, "added") for path in objects]
    assert len(await service.sql("LIST @inbox")) == 1_500
    assert await service.sql("COPY INTO t FROM @inbox") == []


@pytest.mark.parametrize("stage", ["@inbox", "{}"], ids=["name", "url"])
async def test_a_run_is_given_what_came_changed_and_went(service, bucket, stage):
    bucket.put_all({"north/deep/a.csv": "1", "north/a.txt": "1", "north.csv": "1"})
    await service.sql(
        f"CREATE EVENT e ON FOLDER '{stage.format(bucket.url)}/north/' PATTERN = '*.csv' {QUICKLY}"
        f" CHANGES = (ADDED, MODIFIED, DELETED); {NOTE}"
    )
    bucket.put("north/新 1.csv", "1")
    await reported(service, 1)
    bucket.put("north/新 1.csv", "2")
    await reported(service, 2)
    bucket.delete("north/新 1.csv")
    await reported(service, 3)
    await service.sql("ALTER EVENT e SET RECURSIVE = TRUE")
    assert await reported(service, 4) == [
        *(("新 1.csv", change) for change in ("added", "modified", "deleted")),
        ("deep/a.csv", "added"),
    ]


async def test_a_load_takes_only_what_a_marker_vouches_for(service, bucket):
    bucket.put_all({"monday/a.csv": "1,x\n", "tuesday/a.csv": "2,x\n"})
    await service.sql(
        f"CREATE EVENT e ON FOLDER '@inbox' RECURSIVE = TRUE MARKER = '_SUCCESS' {QUICKLY};"
        "CREATE TASK load EVENT = e AS COPY INTO t FROM @inbox PURGE = TRUE"
    )
    await shows(service, "pending_files", 2)
    bucket.put("monday/_SUCCESS")
    await service.runs("load")
    assert await service.column(IDS) == [1]
    bucket.put("tuesday/_SUCCESS")
    await service.runs("load", 2)
    assert await service.column(IDS) == [1, 2]
    assert bucket.paths() == ["monday/_SUCCESS", "tuesday/_SUCCESS"]


async def test_a_file_event_watches_one_object(service, bucket):
    bucket.put_all({"day/a.csv": "1", "day/b.csv": "1", "day/b.done": ""})
    await service.sql(f"CREATE EVENT e ON FILE '@inbox/day/a.csv' MARKER = '.done' {QUICKLY}")
    await service.sql(NOTE)
    await shows(service, "pending_files", 1)
    bucket.put("day/a.done")
    assert await reported(service, 1) == [("a.csv", "added")]


async def test_an_outage_breaks_the_watcher_and_deletes_nothing(staged, mock):
    mock.objects = {"in/a.csv": b"1", "in/": b"", "in/folder/": b""}
    mock.objects |= {"in/v1.2/": b"", "in/v1.2/a.csv": b"1"}
    service = await staged(mock.stage())
    await service.sql(
        f"CREATE EVENT e ON FOLDER '@inbox' RECURSIVE = TRUE CHANGES = (ADDED, DELETED) {QUICKLY};"
        + NOTE
    )
    await reported(service, 2)
    mock.before = lambda _: refusal(404, "NoSuchBucket")
    await shows(service, "error", 'stage "inbox" (s3://data/in/): there is no such bucket.')
    mock.objects["in/b.csv"] = b"1"
    mock.before = lambda _: None
    assert await reported(service, 3) == [(p, "added") for p in ("a.csv", "v1.2/a.csv", "b.csv")]
    await service.reload()
    await shows(service, "health", "BROKEN")
    assert 'declares no stage "inbox"' in await service.value("DESC EVENT e", "error")


async def test_a_path_must_lie_in_a_declared_stage(staged, mock, tmp_path):
    service = await staged(mock.stage(), '[stages.local]\nurl = "files"')
    for target, cause in {
        "FOLDER '@inbx'": 'Did you mean "inbox"',
        "FOLDER '@inbox/../other'": "would leave the stage",
        "FOLDER '@inbox/*.csv'": "Choose files with PATTERN",
        "FOLDER 's3://data/inner'": "within no stage",
        "FILE '@inbox'": "names no file",
    }.items():
        with pytest.raises(HeadraceError, match=cause):
            await service.sql(f"CREATE EVENT e ON {target}")
    assert mock.requests == []
    (tmp_path / "files" / "north").mkdir(parents=True)
    (tmp_path / "files" / "north" / "a.csv").write_text("1")
    await service.sql(f"CREATE EVENT e ON FOLDER '@local/north' {QUICKLY}; {NOTE}")
    assert await reported(service, 1) == [("a.csv", "added")]
