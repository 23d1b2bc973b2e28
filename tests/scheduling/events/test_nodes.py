"""Events where several nodes share one PostgreSQL state."""

import pytest

from engine.scheduling.events.listener import Listener
from tests.scheduling.events.conftest import Inbox
from tests.support.marks import on_postgres
from tests.support.service import eventually

pytestmark = on_postgres


@pytest.fixture
async def nodes(serve, postgres, tmp_path):
    """Nodes a, which leads, and b. Their inboxes are one folder."""
    state, inboxes = postgres.new_database(), []
    (tmp_path / "inbox").mkdir()
    for name in "ab":
        settings = f'state = "{state}"\nnode = "{name}"\nallowed_folders = ["{tmp_path}"]'
        service = await serve(folder=tmp_path / name, service=settings)
        (service.folder / "inbox").symlink_to(tmp_path / "inbox")
        inboxes.append(Inbox(service))
    return inboxes


@pytest.mark.slow
async def test_one_node_watches_and_the_next_goes_on_from_its_place(nodes):
    a, b = nodes
    await b.watch(tasks=())
    [row] = await b.service.sql("SHOW EVENTS")
    assert (row["health"], row["watched_by"]) == ("WATCHING", "a")
    await b.service.sql(
        "CREATE TABLE trips (n integer); CREATE STAGE inbox URL = 'inbox';"
        "CREATE TASK load EVENT = e AS COPY INTO trips FROM @inbox"
    )
    await b.bind("t")
    b.drop("1.csv", "n\n1\n")
    await b.service.runs("load")
    await b.service.runs("t")
    await a.service.stop()
    b.drop("2.csv", "n\n2\n")
    assert await b.given(runs=2) == [["1.csv"], ["2.csv"]]
    await b.service.runs("load", 2)
    assert await b.service.column("SELECT n FROM trips") == [1, 2]
    assert await b.service.value("SHOW EVENTS", "watched_by") == "b"


@pytest.mark.slow
async def test_two_nodes_that_both_think_it_their_duty_report_a_change_once(nodes, monkeypatch):
    a, b = nodes
    monkeypatch.setattr(Listener, "on_duty", True)
    await a.watch()
    await eventually(lambda: b.service.sql("SHOW EVENTS"))
    await b.until("health", "WATCHING")
    names = [f"{n}.csv" for n in range(8)]
    for name in names:
        await a.logged(name)
    await a.service.runs("t")
    assert await a.service.column("SHOW EVENT HISTORY", "summary") == [
        f"added {name}" for name in reversed(names)
    ]
    assert sorted(name for given in await a.given() for name in given) == names


async def test_a_pinned_event_waits_for_its_node(nodes):
    a, b = nodes
    await a.watch("SETTLE = '0s' NODE = 'b'")
    await b.service.stop()
    await a.until("health", "NODE_AWAY")
    assert 'waits for node "b"' in str(await a.service.sql("EXPLAIN TASK t"))
    a.drop("1.csv")
    assert await a.service.sql("SHOW EVENT HISTORY") == []
    await b.service.start()
    assert await a.given() == [["1.csv"]]
    assert await a.service.env.store.read("SELECT node FROM runs") == [{"node": "b"}]


async def test_another_node_waits_for_the_first_look_and_shows_a_fault(nodes):
    service = nodes[1].service
    await service.sql(
        "CREATE TABLE orders (at timestamptz);"
        "CREATE EVENT e ON TABLE orders (at) EVERY = '20ms';"
        "INSERT INTO orders VALUES (now());"
        "CREATE TASK t EVENT = e AS SELECT 1"
    )
    assert [run["status"] for run in await service.runs("t")] == ["SUCCEEDED"]
    await service.sql("DROP TABLE orders")
    assert "does not exist" in (await nodes[1].until("health", "BROKEN"))["error"]
