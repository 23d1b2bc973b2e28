"""What SHOW, EXPLAIN and the metrics say of copies, mirrors and exports."""

import pytest

from engine.model.errors import Forbidden
from engine.model.names import Name
from engine.streams.registry import capture_of
from tests.copying.support import WITH_STREAMS, between, into_each
from tests.history.test_metrics import scrape
from tests.support.service import ManualClock, eventually

TABLE = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER)"
MIRROR = "CREATE TASK mirror AS COPY INTO t FROM WAREHOUSE shop s SCHEMA_EVOLUTION = TRUE"
INCREMENTAL = "COPY INTO t FROM WAREHOUSE shop t INCREMENTAL_BY = id SCHEMA_EVOLUTION = TRUE"
VIEWER = "CREATE USER ann; CREATE ROLE r; GRANT ROLE r TO USER ann;"
one_pair = between("sqlite", "sqlite")


async def explained(service, task, topic="copies", user=None):
    rows = await service.sql(f"EXPLAIN TASK {task}", user)
    return [row["explanation"] for row in rows if row["topic"] == topic]


@between(sorted(WITH_STREAMS, reverse=True), "sqlite")
async def test_lag_is_the_age_of_the_oldest_change_that_would_be_delivered(paired, source, target):
    pair = await paired(source, target, clock=ManualClock())  # far from the source's own
    service, shop = pair.service, pair.shop

    async def lag():
        return await service.value("SHOW STREAMS", "lag")

    async def age_by_a_minute():
        changes = capture_of(shop.connection, Name("s")).changes
        await shop.run(f"UPDATE {changes} SET _at = _at - 60000000")

    await shop.run(TABLE, "INSERT INTO t VALUES (1, 1)")
    await pair.stream()
    await service.sql(MIRROR)
    await eventually(lag, "the initial rows to count")
    assert await lag() < 60
    await service.run("mirror")
    assert await lag() == 0

    await shop.run("INSERT INTO t VALUES (2, 2)", "DELETE FROM t WHERE id = 2")
    await age_by_a_minute()
    [row] = await service.sql("DESC STREAM s")
    assert (row["backlog_size"], row["lag"]) == (2, 0)
    await service.run("mirror")

    await shop.run("DELETE FROM t WHERE id = 1")
    await age_by_a_minute()
    await shop.run("INSERT INTO t VALUES (3, 3)")
    assert 60 <= await lag() < 120
    assert 60 <= (await scrape(service))["stream_lag_seconds", "s"] < 120
    await service.run("mirror")
    assert await lag() == (await scrape(service))["stream_lag_seconds", "s"] == 0


@one_pair
async def test_a_stream_names_the_mirrors_that_its_viewer_may_monitor(pair):
    await pair.shop.run(TABLE)
    await pair.stream()
    await pair.service.sql(f"""
        {MIRROR}; CREATE TASK other AS COPY INTO log.u FROM WAREHOUSE SHOP (SELECT id FROM s);
        CREATE TASK plain AS COPY INTO t FROM WAREHOUSE shop t; {VIEWER}
        GRANT USAGE ON WAREHOUSE shop TO ROLE r; GRANT MONITOR ON TASK other TO ROLE r
    """)
    for user, tasks, targets in (
        (None, ["mirror", "other"], ["main.t", "main.log.u"]),
        ("ann", ["other"], ["main.log.u"]),
    ):
        [row] = await pair.service.sql("SHOW STREAMS", user)
        assert (row["mirrored_by"], row["mirrored_to"]) == (tasks, targets)
    assert (await scrape(pair.service))["stream_mirror", "s", "main.t", "mirror"] == 1


@into_each
async def test_a_position_is_shown_and_explained(pair):
    service = pair.service
    await pair.shop.run(TABLE, "INSERT INTO t VALUES (1, 1), (42, 2)")
    await service.sql(f"CREATE TASK pull AS {INCREMENTAL}")
    assert await service.sql("SHOW COPY POSITIONS") == []
    assert await explained(service, "pull") == [
        'It copies "t" in warehouse "shop" to table "t" in warehouse "main". Rows are merged on '
        "the table's primary key. The table is created or widened to fit. It is incremental by "
        'column "id". It has no position, so it will read every row.',
        "It runs in the service.",
    ]
    await service.run("pull")
    [row] = await service.sql("USE WAREHOUSE shop; SHOW COPY POSITIONS IN WAREHOUSE main")
    assert row.pop("table_name").rpartition(".")[2] == "t"
    assert row.pop("copy_time").tzinfo
    assert row == {
        "source_warehouse": "shop",
        "source": "t",
        "incremental_by": "id",
        "position": "42",
    }
    assert 'Its position is "42", as of 20' in (await explained(service, "pull"))[0]
    await pair.dw.run("DELETE FROM t")
    assert "It has no position" in (await explained(service, "pull"))[0]


@one_pair
async def test_a_position_is_for_those_who_may_use_the_target(pair):
    service = pair.service
    await pair.shop.run(TABLE, "INSERT INTO t VALUES (42, 2)")
    await service.sql(f"""
        {INCREMENTAL}; CREATE TASK pull AS {INCREMENTAL}; {VIEWER}
        GRANT OWNERSHIP ON TASK pull TO ROLE r; GRANT USAGE ON WAREHOUSE shop TO ROLE r
    """)
    assert await service.sql("SHOW COPY POSITIONS IN WAREHOUSE shop", "ann") == []
    for clause in ("", "IN WAREHOUSE main", "IN WAREHOUSE mian"):
        with pytest.raises(Forbidden):
            await service.sql(f"SHOW COPY POSITIONS {clause}", "ann")
    assert "position" not in (await explained(service, "pull", user="ann"))[0]
    await service.sql("""
        GRANT USAGE ON WAREHOUSE main TO ROLE r; REVOKE USAGE ON WAREHOUSE shop FROM ROLE r
    """)
    assert '"42"' in (await explained(service, "pull", user="ann"))[0]
    assert await explained(service, "pull", "now") == [
        'It would fail: role "r" lacks USAGE on warehouse "shop".'
    ]


@one_pair
async def test_each_copy_and_export_is_explained_and_its_committed_rows_are_counted(pair):
    service = pair.service
    await pair.shop.run(TABLE, "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    await pair.stream()
    await service.sql("""
        CREATE STAGE out URL = 'out';
        CREATE TASK moves AS BEGIN
            COPY INTO t FROM WAREHOUSE shop s SCHEMA_EVOLUTION = TRUE;
            COPY INTO t FROM WAREHOUSE shop (SELECT * FROM t) MERGE_ON = (id) DELETE_MISSING = TRUE;
            /* a comment */ copy into h FROM HISTORY (SELECT 1 AS n) SCHEMA_EVOLUTION = TRUE;
            DELETE FROM t WHERE id = 3;
            COPY INTO @out/t.csv FROM t;
            COPY INTO '@out' FROM (SELECT * FROM t WHERE id > 1);
        END
    """)
    to, fits = 'in warehouse "main".', "The table is created or widened to fit."
    assert await explained(service, "moves") == [
        f'It copies "s" in warehouse "shop" to table "t" {to} Rows are merged on the table\'s '
        f'primary key. {fits} It consumes stream "s".',
        f'It copies a query in warehouse "shop" to table "t" {to} Rows are merged on (id). '
        "Rows that the source lacks are deleted.",
        f'It copies a query of the history to table "h" {to} Rows are appended. {fits}',
        'It exports "t" in warehouse "main" to "@out/t.csv".',
        'It exports a query in warehouse "main" to "@out".',
        "It runs in the service.",
    ]
    # The second run fails, since the file is there.
    assert [(await service.run("moves"))["status"] for _ in range(2)] == ["SUCCEEDED", "FAILED"]
    found = await scrape(service)
    assert (found["rows_copied_total", "moves"], found["rows_exported_total", "moves"]) == (4, 3)


@one_pair
async def test_explain_names_a_source_that_is_down(paired, source, target):
    pair = await paired(source, target, more='[warehouses.gone]\nurl = "sqlite:///no/where.db"')
    await pair.service.sql("CREATE TASK pull AS COPY INTO t FROM WAREHOUSE gone t")
    [line] = await explained(pair.service, "pull", "now")
    assert line.startswith('It would fail: warehouse "gone" cannot be reached')
