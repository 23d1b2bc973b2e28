"""`"stream_rows": true`, which `headrace sql --format csv` asks for."""

import json
from contextlib import asynccontextmanager

import pytest

from engine.runtime import spool
from engine.warehouse.outlet import Outlet
from tests.support.marks import on_every_executor, on_postgres, on_sqlite
from tests.support.service import eventually

LINES = {"Accept": "application/x-ndjson"}
DIGITS = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))


def numbers(places, more=""):
    """Select the numbers below 10 ** places, in any order."""
    total = " + ".join(f"t{place}.d * {10**place}" for place in range(places))
    tables = ", ".join(f"({DIGITS}) t{place}" for place in range(places))
    return f"SELECT {total} AS n{more} FROM {tables}"


def endless(dialect):
    return {
        "sqlite": "WITH c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT {} AS v FROM c",
        "postgresql": "SELECT {} AS v, generate_series(1, 1000000000000)",
        "mysql": "SELECT {} AS v FROM seq_1_to_1000000000000",
        "duckdb": "SELECT {} AS v FROM range(1000000000000)",
    }[dialect].format(f"'{'x' * 2000}'")


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("engine.warehouse.outlet.PART_BYTES", 1)


@asynccontextmanager
async def streamed(client, sql, **more):
    body = {"sql": sql, "stream_rows": True, **more}
    async with client.stream("POST", "/api/v1/sql", json=body, headers=LINES) as reply:
        yield (next(iter(json.loads(line).items())) async for line in reply.aiter_lines())


async def read(client, sql):
    """Give the keys of the lines, with no repeats, then the rows, then the last line's value."""
    async with streamed(client, sql) as lines:
        events = [event async for event in lines]
    kinds = [kind for at, (kind, _) in enumerate(events) if kind != events[at - 1][0]]
    return kinds, [row for kind, rows in events if kind == "rows" for row in rows], events[-1][1]


@on_every_executor
async def test_a_result_may_pass_the_limits_that_other_requests_keep(client, monkeypatch):
    monkeypatch.setattr("engine.commands.sessions.session.MAX_ROWS", 100)
    sql = numbers(4, f", '{'x' * 50}' AS filler") + " ORDER BY 1"
    async with streamed(client, "SELECT 1") as lines:
        key = dict([event async for event in lines])["session"]
    kinds, rows, result = await read(client, sql)
    assert kinds == ["session", "columns", "rows", "result"]
    assert [n for n, _ in rows] == list(range(10_000))
    assert (result["columns"], result["rows"]) == (["n", "filler"], [])
    refused = await client.post("/api/v1/sql", json={"sql": sql, "session": key})
    assert "more than 100 rows" in refused.json()["error"]["message"]


@on_postgres
async def test_values_are_spelled_as_in_a_whole_result(client, service):
    await service.sql("CREATE TYPE mood AS ENUM ('sad', 'glad')")
    sql = """SELECT 1.50 a, 'NaN'::float8 a, ARRAY['sad']::mood[] b, 'glad'::mood c, NULL d, true e,
             '2027-03-01 12:00+00'::timestamptz f, '\\x00ff'::bytea g, interval '100 s' h,
             repeat('é"', CASE n WHEN 7 THEN 100000 ELSE 50 END) i FROM generate_series(1, 900) n"""
    [whole] = (await client.post("/api/v1/sql", json={"sql": sql})).json()["results"]
    _, rows, result = await read(client, sql)
    assert result["columns"] == whole["columns"]
    assert rows == [list(row.values()) for row in whole["rows"]]
    assert rows[0][2] == ["sad"]


@pytest.mark.slow
@on_every_executor
async def test_a_query_waits_for_its_client_and_stops_when_that_leaves(
    client, service, dialect, monkeypatch
):
    monkeypatch.setattr("engine.warehouse.outlet.MAX_AHEAD_BYTES", 1 << 20)
    monkeypatch.setattr(spool, "MAX_SPOOLED_BYTES", 8 << 20)
    waits, is_behind = [], Outlet.is_behind

    def watched(outlet, more):
        waits.append(answer := is_behind(outlet, more))
        return answer

    async def has_waited():
        return waits[-10:] == [True] * 10

    monkeypatch.setattr(Outlet, "is_behind", watched)
    async with streamed(client, endless(dialect), keep_session=True) as lines:
        _, key = await anext(lines)
        assert (await anext(lines))[0] == "columns"
        await eventually(has_waited)
        count = 0
        while count < 15_000:  # far more than may wait on disk
            kind, rows = await anext(lines)
            assert kind == "rows", rows
            count += len(rows)
    after = await client.post("/api/v1/sql", json={"sql": "SELECT 1 AS n", "session": key})
    assert after.json()["results"][0]["rows"] == [{"n": 1}]


@on_sqlite
async def test_the_rows_of_a_write_are_sent_only_once_it_stands(client, service):
    await service.sql("CREATE TABLE t (n INT)")
    filler = "printf('%100d', n), abs(-9223372036854775807 - (n = 9999))"
    sql = f"INSERT INTO t {numbers(4)} ORDER BY 1 RETURNING {filler}"
    kinds, _, error = await read(client, sql)
    assert kinds == ["session", "error"]
    assert "overflow" in error["message"]


@on_sqlite
async def test_each_statement_has_its_own_columns_and_one_without_has_none(client):
    async with streamed(client, "SELECT 1 a WHERE 0; CREATE TABLE t (x); SELECT 2 B") as lines:
        events = [(kind, None if kind == "result" else item) async for kind, item in lines]
    assert events[1:] == [
        *(("columns", ["a"]), ("result", None), ("result", None)),
        *(("columns", ["b"]), ("rows", [[2]]), ("result", None)),
    ]


@on_sqlite
async def test_it_needs_a_reply_in_lines(client):
    reply = await client.post("/api/v1/sql", json={"sql": "SELECT 1", "stream_rows": True})
    assert reply.status_code == 400
    assert "application/x-ndjson" in reply.json()["error"]["message"]
