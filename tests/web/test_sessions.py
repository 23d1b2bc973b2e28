"""How sessions share a warehouse's connections, and how their results reach a client."""

import asyncio
import json

import pytest

from tests.support.latch import Latch
from tests.support.marks import everywhere, on_mysql, on_postgres, on_sqlite
from tests.support.ports import free_port
from tests.support.service import eventually

LOCKED = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 42"
NDJSON = {"Accept": "application/x-ndjson"}
WIDE = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
    " SELECT i, printf('%.5000c', 'x') AS t FROM n"
)


@pytest.fixture
def limit():
    return 2


@pytest.fixture
async def service(serve, limit):
    return await serve(warehouse=f"max_session_connections = {limit}")


async def post(client, sql, session=None, **more):
    return await client.post("/api/v1/sql", json={"sql": sql, "session": session, **more})


async def opened(client, sql, **more):
    reply = await post(client, sql, **more)
    assert reply.status_code == 200, reply.text
    return reply.json()["session"]


async def result(client, sql, session):
    reply = await post(client, sql, session)
    assert reply.status_code == 200, reply.text
    return reply.json()["results"][-1]


@on_postgres
@pytest.mark.parametrize("limit", [3])
async def test_a_crowd_of_statements_queues_and_holds_up_no_task(client, service, latch):
    key = await opened(client, "BEGIN")
    await service.sql("CREATE TASK t AS SELECT 1")
    crowd = [asyncio.create_task(post(client, Latch.WAIT)) for _ in range(20)]
    await latch.holds(2)
    assert (await service.run("t"))["status"] == "SUCCEEDED"
    assert await latch.waiting() == 2
    await latch.open()
    assert {reply.status_code for reply in await asyncio.gather(*crowd)} == {200}
    assert (await result(client, "COMMIT", key))["message"] == "COMMIT"


@on_postgres
async def test_a_session_keeps_what_no_word_of_its_statement_shows(client, connection):
    await connection.execute("CREATE FUNCTION grab() RETURNS bool RETURN pg_try_advisory_lock(42)")
    key = await opened(client, "SELECT grab()")
    for _ in range(4):
        await opened(client, "SELECT 1")
    assert await connection.fetch(LOCKED) == [(1,)]
    unlocked = await result(client, "SELECT pg_advisory_unlock(42) AS done", key)
    assert (unlocked["rows"], unlocked["notices"]) == ([{"done": True}], [])


@everywhere
async def test_an_idle_session_is_told_that_it_gave_up_its_connection(client):
    await opened(client, "CREATE TABLE t (i INTEGER)", keep_session=False)
    plain = await opened(client, "SELECT 1")
    first, second, _ = [await opened(client, "CREATE TEMPORARY TABLE s (i INT)") for _ in range(3)]
    assert (await post(client, "SELECT * FROM t", first)).status_code == 410
    assert (await result(client, "SELECT * FROM s", second))["rows"] == []
    [notice] = (await result(client, "SELECT * FROM t", plain))["notices"]
    assert "given to another session" in notice


@on_postgres
@pytest.mark.parametrize("limit", [1])
async def test_an_abandoned_transaction_gives_way_after_a_pause(client, monkeypatch):
    key = await opened(client, "CREATE TABLE t (i INTEGER); BEGIN; INSERT INTO t VALUES (1)")
    body = {"sql": "SELECT count(*) AS n FROM t"}
    monkeypatch.setattr("engine.commands.sessions.pool.GRACE_SECONDS", 3600)
    async with client.stream("POST", "/api/v1/sql", json=body, headers=NDJSON) as reply:
        lines = reply.aiter_lines()
        await anext(lines)
        assert "waiting for a connection" in await anext(lines)
        monkeypatch.setattr("engine.commands.sessions.pool.GRACE_SECONDS", 0)
        assert json.loads(await anext(lines))["result"]["rows"] == [{"n": 0}]
    assert (await post(client, "COMMIT", key)).status_code == 410


@on_postgres
async def test_a_failed_first_script_does_not_lose_its_settings_in_silence(client):
    for sql, status in (("SET search_path = other; nonsense", 410), ("nonsense", 200)):
        key = (await post(client, sql)).json()["session"]
        assert (await post(client, "SELECT 1", key)).status_code == status


@on_sqlite
async def test_a_session_follows_its_warehouse_to_a_new_url(client, service, tmp_path):
    plain, set_up = (
        await opened(client, "CREATE TABLE t (i)"),
        await opened(client, "PRAGMA threads"),
    )
    service.address = tmp_path / "moved.db"
    await service.reload()
    moved = await result(client, "SELECT name FROM sqlite_master", plain)
    assert (moved["rows"], "url has changed" in moved["notices"][0]) == ([], True)
    assert "was not run" in (await post(client, "SELECT 1", set_up)).json()["error"]["message"]


@on_mysql
async def test_nothing_of_a_borrower_stays_on_mysql(warehouse):
    look = "SELECT CONNECTION_ID(), DATABASE(), @x, @@sql_mode, @@time_zone, IS_USED_LOCK('l')"
    async with warehouse.connect() as borrowed:
        before = await borrowed.fetch(look)
        for sql in ("USE information_schema", "SET @x = GET_LOCK('l', 0), sql_mode = 'ANSI'"):
            await borrowed.run(sql)
        await borrowed.configure({"TimeZone": "Asia/Shanghai"})
    async with warehouse.connect() as borrowed:
        assert await borrowed.fetch(look) == before


@on_sqlite
async def test_large_results_arrive_whole_in_both_forms(client):
    script = f"{WIDE.format(300)}; SELECT 1 AS n WHERE 0; {WIDE.format(2)}; nonsense"
    reply = await post(client, script)
    results = reply.json()["results"]
    assert (reply.status_code, "nonsense" in reply.json()["error"]["message"]) == (400, True)
    assert results[0]["rows"] == [{"i": i, "t": "x" * 5000} for i in range(1, 301)]
    assert [len(each["rows"]) for each in results] == [300, 0, 2]
    lines = (await client.post("/api/v1/sql", json={"sql": script}, headers=NDJSON)).iter_lines()
    assert [json.loads(line).get("result") for line in lines] == [None, *results, None]


@on_sqlite
async def test_long_values_arrive_whole(client):
    long = "SELECT replace(hex(zeroblob(99999)), '0', '数\"') AS t, zeroblob(200000) AS b, '' AS e"
    short = "SELECT 1, NULL, 2"
    rows = (await result(client, " UNION ALL ".join([long, short, long, long]), None))["rows"]
    whole = {"t": '数"' * 199_998, "b": "\\x" + "00" * 200_000, "e": ""}
    assert rows == [whole, {"t": 1, "b": None, "e": 2}, whole, whole]


@on_sqlite
async def test_a_client_that_stops_reading_stops_its_script_and_loses_its_session(client, service):
    await service.reload(service='transaction_timeout = "200ms"')
    await service.sql("CREATE TABLE t (i INTEGER)")
    body = {"sql": f"BEGIN; INSERT INTO t VALUES (1); {WIDE.format(6000)}; COMMIT"}
    async with client.stream("POST", "/api/v1/sql", json=body, headers=NDJSON) as reply:
        lines = reply.aiter_lines()
        key = json.loads(await anext(lines))["session"]
        await anext(lines), await anext(lines)
        await service.sql("INSERT INTO t VALUES (2)")  # this waits for the session's lock
    assert await service.column("SELECT i FROM t") == [2]
    assert (await post(client, "SELECT 1", key)).status_code == 410


@on_postgres
async def test_status_says_whether_a_warehouse_answers(serve, connection, monkeypatch):
    held = []
    async with await asyncio.start_server(lambda *ends: held.append(ends), "127.0.0.1") as silent:
        ports = {"stopped": free_port(), "silent": silent.sockets[0].getsockname()[1]}
        others = "".join(
            f'[warehouses.{name}]\nurl = "postgresql://u@127.0.0.1:{port}/d"\n'
            for name, port in ports.items()
        )
        service = await serve(more=others)
        monkeypatch.setattr("engine.warehouse.pool.STATUS_SECONDS", 0.1)

        async def shown(expected):
            return await service.column("SHOW WAREHOUSES", "status") == expected

        await eventually(lambda: shown(["UP", "DOWN", "UNKNOWN"]))
        await connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert await service.value("SHOW WAREHOUSES LIKE 'main'", "status") != "DOWN"
        for _, writer in held:
            writer.transport.abort()
