import asyncio
import re

from engine.web import flows_api, mirror_api, sql_api
from engine.web.console import routes as console
from tests.support.marks import on_sqlite

pytestmark = on_sqlite

FLOW = """CREATE TABLE t (x TEXT);
          CREATE TASK "a/b" AS INSERT INTO t VALUES (SYSTEM$GET_TASK_GRAPH_CONFIG('k'))"""


def start(client, key, value="v"):
    headers = {"Idempotency-Key": key}
    return client.post("/api/v1/flows/A%2Fb/runs", json={"config": {"k": value}}, headers=headers)


async def test_a_key_starts_one_run_however_often_it_is_sent(client, service):
    await service.sql(FLOW)
    replies = await asyncio.gather(*(start(client, "once") for _ in range(5)))
    assert sorted(reply.status_code for reply in replies) == [200, 200, 200, 200, 201]
    [run] = await service.runs('"a/b"')
    assert {reply.json()["run_id"] for reply in replies} == {run["run_id"]}
    assert (await start(client, "once", "other")).status_code == 409
    assert await service.column("SELECT x FROM t") == ["v"]
    read = (await client.get(replies[0].headers["Location"])).json()
    assert (read["status"], read["attempts"][0]["rows_affected"]) == ("SUCCEEDED", 1)


async def test_mistakes_are_named(client, service):
    await service.sql(FLOW)
    for reply, status, cause in [
        (await client.post("/api/v1/flows/nothing/runs"), 404, "does not exist"),
        (await client.get("/api/v1/runs/0"), 404, "does not exist"),
        (await client.post("/api/v1/flows/a%2Fb/runs", json={"config": [1]}), 400, "JSON object"),
        (await client.post("/api/v1/flows/a%2Fb/runs", json={"confg": {}}), 400, "confg"),
        (await start(client, "k" * 256), 400, "255"),
    ]:
        assert reply.status_code == status
        assert cause in reply.json()["error"]["message"]


async def test_the_description_matches_the_routes_and_their_replies(client, service):
    description = (await client.get("/api/v1/openapi.json")).json()
    described = {(path, m.upper()) for path, item in description["paths"].items() for m in item}
    routed = {
        (re.sub(r":\w+", "", route.path), method)
        for route in [*flows_api.ROUTES, *console.ROUTES, *mirror_api.ROUTES, *sql_api.ROUTES]
        if route.path.startswith("/api/")
        for method in route.methods - {"HEAD"}
    }
    assert {each for each in described if each[0].startswith("/api/")} == routed
    await service.sql(FLOW)
    run = (await start(client, "k")).json()
    [result] = (await client.post("/api/v1/sql", json={"sql": "SELECT 1"})).json()["results"]
    for name, reply in (("Run", run), ("Attempt", run["attempts"][0]), ("Result", result)):
        assert list(reply) == description["components"]["schemas"][name]["required"]
