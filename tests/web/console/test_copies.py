"""The console shows mirrors, copy positions, and what kind of work each task does."""

import pytest

from engine.web.console.pages import warehouses

SHOP = '[warehouses.shop]\nurl = "sqlite:///shop.db"'


@pytest.fixture
async def service(serve):
    service = await serve(service='default_warehouse = "main"', more=SHOP)
    await service.sql("""
        USE WAREHOUSE shop; CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (42);
        CREATE STREAM s ON TABLE t SHOW_INITIAL_ROWS = TRUE; USE WAREHOUSE main;
        CREATE STAGE out URL = 'out';
        CREATE TASK mirror AS COPY INTO "<b>t" FROM WAREHOUSE shop s SCHEMA_EVOLUTION = TRUE;
        CREATE TASK report AFTER mirror AS COPY INTO @out/t.csv FROM "<b>t";
        COPY INTO u FROM WAREHOUSE shop (SELECT id, '<i>' AS mark FROM t)
        INCREMENTAL_BY = id MERGE_ON = (id) SCHEMA_EVOLUTION = TRUE
    """)
    return service


async def test_a_stream_shows_its_mirror_and_its_lag(service, admin):
    page = await admin.get("/streams")
    assert "Mirrored to main.<b>t · mirror" in page.rows[0]
    assert page.find(tag="a", href="/tasks/mirror")
    [lag] = page.find(**{"data-label": "Lag"})
    assert lag["text"].split()[1] in ("ms", "s")
    await service.run("mirror")
    assert "Caught up" in (await admin.get("/streams")).rows[0]


async def test_a_warehouse_shows_its_positions_or_that_they_could_not_be_read(admin, monkeypatch):
    [row] = (await admin.get("/warehouses")).rows
    assert row == "u shop · SELECT id, '<i>' AS mark FROM t id 42 just now"
    monkeypatch.setattr(warehouses, "_POSITION_SECONDS", 0)
    assert "copy positions could not be read" in (await admin.get("/warehouses")).text()


async def test_the_graph_and_explain_say_what_a_task_moves(admin):
    graph = (await admin.get("/tasks/mirror")).text("graph")
    assert "Data copy · shop" in graph
    assert "File export · @out" in graph
    explanation = (await admin.get("/task-explanation", name="report")).response.text
    assert "Moves data" in explanation
    assert "&lt;b&gt;t" in explanation


async def test_a_task_that_a_stream_starts_says_so(service, admin):
    await service.sql("ALTER TASK mirror MODIFY WHEN SYSTEM$STREAM_HAS_DATA('s')")
    assert "On changes in s" in (await admin.get("/tasks")).rows[0]
    assert "On changes in s" in (await admin.get("/tasks/mirror")).text("starts")
