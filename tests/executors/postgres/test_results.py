"""How this database's values and results reach a session."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.executors.postgres.tap import Discard, Tap
from engine.model.errors import WarehouseError
from tests.support.marks import on_postgres

POSTGRES_VALUES = {
    "time '24:00'": "24:00:00",
    "timetz '24:00+08'": "24:00:00+08",
    "time '12:00:01.5'": time(12, 0, 1, 500_000),
    "date '0044-03-15 BC'": "0044-03-15 BC",
    "date '12000-01-01'": "12000-01-01",
    "date 'infinity'": "infinity",
    "date '9999-12-31'": date(9999, 12, 31),
    "timestamp '-infinity'": "-infinity",
    "timestamptz '0044-03-15 BC'": "0044-03-15 00:00:00+00 BC",
    "timestamptz '2027-03-01 12:00+08'": datetime(2027, 3, 1, 4, tzinfo=UTC),
    "interval '1 month'": "1 mon",
    "interval '1 year 2 days 3 s'": "1 year 2 days 00:00:03",
    "interval '-1 day 1 ms'": timedelta(days=-1, milliseconds=1),
    "interval '2 days -100 hours'": timedelta(hours=-52),
    "0.1::real": 0.1,
    "12.50": Decimal("12.50"),
    "int4range(1, 5)": "[1,5)",
    "'{[1,2),[4,5)}'::int4multirange": "{[1,2),[4,5)}",
    "B'0101'": "0101",
    "point(1, 2)": "(1,2)",
    "ARRAY[box '(0,0),(1,1)', box '(0,0),(2,2)']": "{(1,1),(0,0);(2,2),(0,0)}",
    "ROW(1, 'a b', NULL)": '(1,"a b",)',
    "'pg_class'::regclass": "pg_class",
    "'16/B374D848'::pg_lsn": "16/B374D848",
    "'(0,1)'::tid": "(0,1)",
    "'a'::\"char\"": "a",
    "to_tsvector('simple', 'a b')": "'a':1 'b':2",
    "'10.0.0.1'::inet": "10.0.0.1",
    "'{\"a\": 1.0}'::jsonb": '{"a": 1.0}',
    "'\\x00ff'::bytea": b"\x00\xff",
    "ARRAY[['a,b', NULL], ['NULL', '\"\\{']]": [["a,b", None], ["NULL", '"\\{']],
    "ARRAY[date 'infinity', date '2027-03-01']": ["infinity", date(2027, 3, 1)],
    "ARRAY['', ' ']": ["", " "],
    "ARRAY[0.1::real]": [0.1],
    "ARRAY[int4range(1, 5)]": ["[1,5)"],
    "'{}'::int[]": [],
    "'[0:1]={1,2}'::int[]": "[0:1]={1,2}",
    "ARRAY['calm'::mood]": ["calm"],
    "ARRAY[7::amount]": [7],
    "7::amount": 7,
    "false": False,
    "''": "",
    "NULL::int": None,
}


@on_postgres
async def test_a_value_is_exact_or_else_what_psql_shows(connection):
    await connection.execute("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN amount AS int")
    [row] = (await connection.show(f"SELECT {', '.join(POSTGRES_VALUES)}", 1)).rows
    assert dict(zip(POSTGRES_VALUES, row, strict=True)) == POSTGRES_VALUES
    if (await connection.fetch("SHOW server_version_num"))[0][0] >= "170000":
        assert (await connection.show("SELECT interval 'infinity'", 1)).rows == [("infinity",)]
    with pytest.raises(WarehouseError, match="out of range"):
        await connection.query("SELECT time '24:00'", 1)


@on_postgres
async def test_a_statement_that_is_only_a_comment_to_postgres_does_nothing(connection):
    assert await connection.run("/*!40101 SET x = 1 */") is None
    assert not (await connection.show("/*!40101 SET x = 1 */", 1)).columns


@on_postgres
async def test_copy_gives_its_lines_and_never_waits_for_input(connection):
    copy = "COPY (SELECT 1 AS n, E'a\\nb' AS t) TO STDOUT (FORMAT csv, HEADER)"
    result = await connection.show(copy, 10)
    assert (result.columns, result.rows) == (["line"], [("n,t",), ('1,"a\nb"',)])
    await connection.execute("CREATE TABLE t (i int)")
    for run in (connection.run, lambda sql: connection.show(sql, 10)):
        with pytest.raises(WarehouseError, match="COPY INTO"):
            await run("COPY t FROM STDIN")
    with pytest.raises(WarehouseError, match="in a task"):
        await connection.run("COPY t TO STDOUT")
    assert await connection.fetch("SELECT 1") == [(1,)]


@on_postgres
async def test_a_refused_result_fails_the_open_transaction(connection):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    await connection.show("BEGIN", 1)
    with pytest.raises(WarehouseError, match="more than 1 rows"):
        await connection.show("INSERT INTO t VALUES (1), (2) RETURNING i", 1)
    assert (await connection.show("COMMIT", 1)).message == "ROLLBACK"


@on_postgres
async def test_notices_and_errors_are_bounded(connection):
    flood = (
        "DO $$ BEGIN FOR i IN 1..50 LOOP RAISE NOTICE '%', repeat('数', 99999); END LOOP; END $$"
    )
    await connection.run(flood)
    assert connection.notices[0].startswith("NOTICE: 数数")
    assert "left out" in connection.notices[-1]
    assert sum(map(len, connection.notices)) < 300_000
    with pytest.raises(WarehouseError, match="invalid input syntax") as raised:
        await connection.run("SELECT repeat('x', 1000000)::int")
    assert (raised.value.code, len(raised.value.message) < 70_000) == ("22P02", True)


class Recorder:
    """Stands for the transport, the driver and the receiver of a tap."""

    kinds = b"D"

    def __init__(self):
        self.passed, self.taken = b"", []

    def get_protocol(self):
        return self

    def set_protocol(self, tap):
        pass

    def data_received(self, data):
        self.passed += data

    def wants(self, kind, size):
        return size % 2

    def take(self, kind, body):
        self.taken.append(body)


def framed(messages):
    return b"".join(bytes([kind]) + (len(body) + 4).to_bytes(4) + body for kind, body in messages)


@given(st.lists(st.tuples(st.sampled_from(b"TDCZN"), st.binary(max_size=9))), st.integers(1, 60))
def test_the_tap_drops_unwanted_rows_however_the_bytes_are_cut(messages, step):
    tap = Tap(recorder := Recorder())
    tap.receiver, data = Discard(), framed(messages)
    for at in range(0, len(data), step):
        tap.data_received(data[at : at + step])
    assert recorder.passed == framed(each for each in messages if each[0] not in b"TD")


@given(st.lists(st.tuples(st.sampled_from(b"DCN2"), st.binary(max_size=9))), st.integers(1, 20))
def test_the_tap_finds_each_message_however_the_bytes_are_cut(messages, step):
    tap = Tap(recorder := Recorder())
    tap.receiver, data = recorder, framed(messages)
    for at in range(0, len(data), step):
        tap.data_received(data[at : at + step])
    assert recorder.passed == framed(each for each in messages if each[0] != ord("D"))
    assert recorder.taken == [body for kind, body in messages if kind == ord("D") and len(body) % 2]
