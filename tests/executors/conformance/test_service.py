"""Tasks, sessions, loads, table events and WHEN, through a service on each executor."""

import pytest

from engine.model.errors import HeadraceError
from tests.executors.conformance.test_connections import endless
from tests.support.marks import on_every_executor
from tests.support.service import eventually

pytestmark = on_every_executor

GOOD, BAD = "id,n\n1,10\n2,20\n", "id,n\n3,30\n1,40\n4,-1\n5,x\n6,60\n"


@pytest.fixture
async def service(serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    served = await serve()
    await served.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER CHECK (n > 0), file VARCHAR(50));"
        "CREATE STAGE inbox URL = 'inbox'"
    )
    return served


async def ids(service):
    return await service.column("SELECT id FROM t ORDER BY id")


def drop(service, **files):
    for name, text in files.items():
        (service.folder / "inbox" / f"{name}.csv").write_text(text)


async def test_a_body_commits_whole_and_gives_its_value_to_the_next(service):
    await service.sql(
        "CREATE TASK a AS BEGIN INSERT INTO t (id) VALUES (1);"
        " CALL SYSTEM$SET_RETURN_VALUE(2); END;"
        "CREATE TASK b AFTER a AS"
        " INSERT INTO t (id) VALUES (SYSTEM$GET_PREDECESSOR_RETURN_VALUE());"
        "CREATE TASK c AFTER b AS BEGIN INSERT INTO t (id) VALUES (3);"
        " INSERT INTO t (id) VALUES (1); END"
    )
    run = await service.run("a")
    statuses = {"a": "SUCCEEDED", "b": "SUCCEEDED", "c": "FAILED"}
    assert await service.statuses(run["run_id"]) == statuses
    assert await ids(service) == [1, 2]


@pytest.mark.parametrize("how", ["timeout", "cancel"])
async def test_a_stopped_task_leaves_nothing(service, connection, how):
    limit = 200 if how == "timeout" else 60_000
    await service.sql(
        f"CREATE TASK a USER_TASK_TIMEOUT_MS = {limit} AS BEGIN INSERT INTO t (id) VALUES (1);"
        f" {endless(connection)} SELECT sum(i) FROM n; END"
    )
    run_id = await service.value("EXECUTE TASK a")
    if how == "cancel":

        async def is_executing():
            return (await service.statuses(run_id)).get("a") == "EXECUTING"

        await eventually(is_executing)
        await service.sql(f"ALTER RUN '{run_id}' CANCEL")
    [run] = await service.runs("a")
    assert run["status"] == ("FAILED" if how == "timeout" else "CANCELLED")
    await service.sql("INSERT INTO t (id) VALUES (1)")
    assert await ids(service) == [1]


async def test_a_session_commits_and_rolls_back(service):
    await service.sql(
        "BEGIN; INSERT INTO t (id) VALUES (1); ROLLBACK; BEGIN; INSERT INTO t (id) VALUES (2);"
        "COMMIT; BEGIN; INSERT INTO t (id) VALUES (3)"
    )
    assert await ids(service) == [2]


@pytest.mark.parametrize(
    ("on_error", "loaded"),
    [
        ("CONTINUE", [1, 2, 3, 6, 7]),
        ("SKIP_FILE", [1, 2, 7]),
        ("SKIP_FILE_3", [1, 2, 7]),
        ("SKIP_FILE_4", [1, 2, 3, 6, 7]),
        ("'SKIP_FILE_50%'", [1, 2, 7]),
        ("'SKIP_FILE_70%'", [1, 2, 3, 6, 7]),
    ],
)
async def test_bad_rows_cost_what_on_error_says_and_nothing_loads_twice(service, on_error, loaded):
    drop(service, a=GOOD, b=BAD, c="id,n\n7,70\n")
    await service.sql(
        f"CREATE TASK a AS BEGIN INSERT INTO t (id) VALUES (0);"
        f" COPY INTO t (id, n) FROM @inbox ON_ERROR = {on_error}; END"
    )
    assert (await service.run("a"))["status"] == "SUCCEEDED"
    assert await ids(service) == [0, *loaded]
    await service.restart()
    await service.sql(f"COPY INTO t (id, n) FROM @inbox ON_ERROR = {on_error}")
    assert await ids(service) == [0, *loaded]


async def test_by_default_a_refused_row_is_named_and_nothing_loads(service):
    drop(service, a=GOOD, b="id,n\n3,30\n1,40\n")
    with pytest.raises(HeadraceError, match=r'b\.csv.*line 3.*column "?id.*Nothing was loaded'):
        await service.sql("COPY INTO t (id, n) FROM @inbox")
    assert await ids(service) == []


async def test_validation_loads_and_records_nothing(service):
    drop(service, a=GOOD)
    copy = "COPY INTO t (id, n) FROM @inbox"
    await service.sql(f"BEGIN; {copy} VALIDATION_MODE = RETURN_ERRORS; COMMIT")
    assert await ids(service) == []
    await service.sql(copy)
    assert await ids(service) == [1, 2]


async def test_a_rewritten_file_replaces_its_rows_only_if_it_loads(service):
    copy = (
        "COPY INTO t FROM (SELECT $1, $2 * 2, METADATA$FILENAME FROM @inbox)"
        " FILE_FORMAT = (SKIP_HEADER = 1) ON_CHANGE = REPLACE ON_ERROR = SKIP_FILE"
    )
    for content, numbers in ((GOOD, [20, 40]), ("id,n\n1,-1\n", [20, 40]), ("id,n\n2,5\n", [10])):
        drop(service, a=content)
        await service.sql(copy)
        assert await service.column("SELECT n FROM t ORDER BY id") == numbers


async def test_the_record_follows_a_rename_and_goes_with_a_truncate(service):
    drop(service, a=GOOD)
    copy = "COPY INTO u (id, n) FROM @inbox"
    await service.sql(f"COPY INTO t (id, n) FROM @inbox; ALTER TABLE t RENAME TO u; {copy}")
    await service.sql(f"TRUNCATE TABLE u; {copy}")
    assert await service.column("SELECT id FROM u ORDER BY id") == [1, 2]


async def test_a_new_row_starts_a_flow_that_is_given_its_bounds(service):
    await service.sql(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, made TIMESTAMP);"
        "INSERT INTO orders VALUES (1, '2020-01-01 00:00:00');"
        "CREATE EVENT placed ON TABLE orders (made) EVERY = '100ms';"
        "CREATE TASK a EVENT = placed AS INSERT INTO t (id) SELECT id FROM orders"
        " WHERE made BETWEEN SYSTEM$EVENT('from') AND SYSTEM$EVENT('to');"
        "ALTER TASK a RESUME;"
        "INSERT INTO orders VALUES (2, '2020-01-02 00:00:00')"
    )
    assert (await service.runs("a"))[0]["status"] == "SUCCEEDED"
    assert await ids(service) == [2]


async def test_when_asks_about_tables_and_partitions(service):
    await service.sql(
        "CREATE TABLE p (id BIGINT, v STRING) PARTITIONED BY (day STRING);"
        "INSERT INTO p VALUES (1, 'x', '20270101'), (2, 'y', '20270102')"
    )
    [row] = await service.sql(
        "EVALUATE TABLE_EXISTS('P'), TABLE_EXISTS('q'), MAX_PT('p'),"
        " PARTITION_EXISTS('p', '20270101'), PARTITION_EXISTS('p', '1'), (SELECT max(id) FROM p)"
    )
    assert list(row.values()) == [True, False, "20270102", True, False, 2]
