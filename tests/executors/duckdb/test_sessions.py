"""What users type at a DuckDB warehouse."""

import asyncio
from datetime import UTC, date, datetime

import pytest

from engine.model.errors import HeadraceError, WarehouseError
from tests.support.service import eventually


async def test_values_that_python_cannot_hold_are_text(connection):
    await connection.configure({"TimeZone": "Asia/Shanghai"})
    result = await connection.query(
        "SELECT DATE '2027-01-02' AS a, 'infinity'::DATE AS a, INTERVAL 1 MONTH, 0.1::FLOAT,"
        " '2027-01-01 00:00:00.123456789'::TIMESTAMP_NS, TIMESTAMPTZ '2027-01-01 08:00', [1, 2]",
        1,
    )
    assert result.columns[:2] == ["a", "a"]
    instant, fine = datetime(2027, 1, 1, tzinfo=UTC), "2027-01-01 00:00:00.123456789"
    assert result.rows == [(date(2027, 1, 2), "infinity", "1 month", 0.1, fine, instant, [1, 2])]


async def test_its_own_kinds_of_statement_run(service):
    await service.sql("CREATE TABLE t AS SELECT 1 AS \"Count\", DATE '2027-01-01' AS d")
    assert await service.column("FROM t") == [1]
    assert await service.column('SELECT count(*) AS "Count" FROM t') == [1]
    assert await service.column("DESCRIBE t") == ["Count", "d"]
    assert await service.column("SHOW TABLES") == ["t"]
    assert await service.column('PIVOT t ON d USING sum("Count")') == [1]
    [result] = await service.results(
        "INSERT INTO t VALUES (2, NULL) -- returning nothing\n, (3, NULL)"
    )
    assert result.rows_affected == 2


async def test_an_error_points_into_the_script(service):
    with pytest.raises(HeadraceError, match=r"^<sql>:2:13: .*nowhere"):
        await service.sql("SELECT 1; SELECT *\n       FROM nowhere")


@pytest.mark.parametrize(
    "sql",
    ["SELECT 7 // 2", "SELECT 7 // 2\n AS n", "SELECT 7\n// 2;", "EVALUATE (SELECT 7 // 2\n)"],
)
async def test_two_slashes_are_neither_taken_for_a_division_nor_dropped(service, sql):
    with pytest.raises(HeadraceError, match=r"divide\(a, b\)"):
        await service.sql(sql)


async def test_slashes_that_can_only_be_text_or_a_comment_are_left_alone(service):
    assert await service.value("// a\nSELECT 'a//b' -- //\n /* // */; // b") == "a//b"
    assert await service.value("SELECT divide(7, 2)") == 3


@pytest.mark.parametrize(
    "sql",
    [
        "FROM read_text('{folder}/config.toml')",
        "FROM '{folder}/private.csv'",
        "FROM glob('{folder}/*')",
        "COPY (SELECT 1) TO '{folder}/out.csv'",
        "EXPORT DATABASE '{folder}/out'",
        "ATTACH '{folder}/other.duckdb'",
        "ATTACH ':memory:' AS shared",
        "INSTALL httpfs",
        "LOAD httpfs",
        "SET enable_external_access = true",
        "SET GLOBAL TimeZone = 'Asia/Tokyo'",
        "SET threads = 1",
        # DuckDB's settings would allow these, since they name the warehouse's own file.
        "FROM read_blob('{own}')",
        "FROM system.main.\"READ_BLOB\" /* */ ('{own}')",
        "FROM read_blob\u200b('{own}')",
        ";/* */ \u00a0COPY (SELECT 1) TO '{own}' (FORMAT csv)",
        "FROM query('FROM read_' || 'blob(''{own}'')')",
        "CREATE MACRO m() AS TABLE FROM read_blob('{own}')",
        "COPY (SELECT 1) TO '{own}' (FORMAT csv)",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{own}.wal' (FORMAT csv)",
        "PREPARE p AS COPY (SELECT 1) TO '{own}.wal' (FORMAT csv)",
    ],
)
async def test_sql_reaches_no_file_and_no_extension(connection, address, sql):
    (address.parent / "private.csv").write_text("a\n1\n")
    with pytest.raises(WarehouseError, match=r"switched off|disabled|locked|every session"):
        await connection.run(sql.format(folder=address.parent, own=address))
    assert not list(address.parent.glob("o*"))


async def test_such_words_may_be_names_and_text(service):
    await service.sql(
        "CREATE TABLE query (copy TEXT, load TEXT);"
        "INSERT INTO query (copy, load) VALUES ('read_text(''x'')', 'COPY t TO x')"
    )
    assert await service.column("SELECT upper(copy) AS copy, load FROM query") == ["READ_TEXT('X')"]


async def test_a_stream_is_refused_with_the_reason(service):
    await service.sql("CREATE TABLE t (i INTEGER)")
    with pytest.raises(HeadraceError, match="cannot have streams, since it has no trigger"):
        await service.sql("CREATE STREAM s ON TABLE t")
    assert await service.sql("SHOW STREAMS") == []


async def test_a_task_has_its_zone_and_leaves_it_to_nobody(service):
    usual = await service.value("SELECT current_setting('TimeZone')")
    await service.sql(
        "CREATE TASK t TIMEZONE = 'Asia/Tokyo' AS"
        " CREATE TABLE z AS SELECT current_setting('TimeZone')"
    )
    await service.run("t")
    assert await service.value("FROM z") == "Asia/Tokyo"
    assert await service.value("SELECT current_setting('TimeZone')") == usual


async def test_a_task_outlasts_a_conflict_with_an_open_transaction(service, connection):
    await service.sql(
        "CREATE TABLE t AS SELECT 0 AS n; CREATE SEQUENCE tries;"
        "CREATE TASK a AS BEGIN SELECT nextval('tries'); UPDATE t SET n = n + 1; END"
    )
    await connection.begin()
    await connection.execute("UPDATE t SET n = n + 10")
    await service.sql("EXECUTE TASK a")
    await eventually(lambda: service.sql("FROM duckdb_sequences() WHERE last_value > 1"))
    await connection.commit()
    assert (await service.runs("a"))[0]["status"] == "SUCCEEDED"
    assert await service.value("FROM t") == 11


async def test_the_event_loop_goes_on_while_a_statement_runs(connection):
    running = asyncio.ensure_future(connection.run("SELECT sum(i) FROM range(10000000000000) r(i)"))
    while not running.done():
        await asyncio.sleep(0.01)
        await connection.interrupt()
    with pytest.raises(WarehouseError) as error:
        await running
    assert error.value.code in connection.executor.interrupt_codes


async def test_times_of_every_precision_are_read_as_times(connection):
    moment = "'2027-01-02 03:04:05'"
    query = f"SELECT {moment}::TIMESTAMP_S, {moment}::TIMESTAMP_MS, '03:04:05'::TIME_NS"
    async with connection.bulk.read(query) as stream:
        [row] = [row async for batch in stream for row in batch]
    expected = datetime.fromisoformat("2027-01-02 03:04:05")
    assert row == (expected, expected, expected.time())
