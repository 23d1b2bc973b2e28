"""COPY INTO .. FROM HISTORY keeps the history in an ordinary table."""

import asyncio
import json
import threading
from datetime import UTC, date, datetime

import pytest

from engine.catalog.access import Access
from engine.history import limits
from engine.history.relations.viewer import Viewer
from engine.history.table import TypedQuery
from engine.model.errors import HeadraceError
from engine.model.objects import ADMIN
from engine.warehouse.types import Kind
from tests.manual.pages import examples
from tests.support.marks import on_every_executor, on_sqlite
from tests.support.service import eventually, instant

VIEW = "snowflake.account_usage.task_history"
ENDLESS = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n {}) SELECT {} FROM n"


async def copy(service, query, options="SCHEMA_EVOLUTION = TRUE", user=None, into="kept"):
    [row] = await service.sql(f"COPY INTO {into} FROM HISTORY ({query}) {options}", user)
    return tuple(row.values())


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        *(
            (each, Kind.INTEGER)
            for each in (
                *("rows_affected", "-warnings * 2 + 1", "count(*)", "sum(warnings)"),
                *("count_if(state = 'FAILED')", "max(attempt_number)", "round(credits_used)"),
                *("datediff(second, scheduled_time, completed_time)", "hour(scheduled_time)"),
                *("coalesce(rows_affected, 0)", "iff(warnings > 0, 1, NULL)", "length(name)"),
                *("row_number() OVER (ORDER BY name)", "(SELECT count(*) FROM query_history)"),
                "return_value::int",
            )
        ),
        *(
            (each, Kind.FLOAT)
            for each in (
                *("credits_used", "warnings / 1", "avg(warnings)", "median(warnings)"),
                *("sum(credits_used)", "coalesce(rows_affected, 0.5)", "warnings::float"),
                *("round(credits_used, 2)", "return_value + 1", "abs(warnings - 0.5)"),
                *("iff(warnings > 0, 1, credits_used)", "cume_dist() OVER (ORDER BY name)"),
            )
        ),
        ("scheduled_time", Kind.INSTANT),
        ("scheduled_time::date", Kind.DATE),
        ("warnings > 0", Kind.BOOLEAN),
        ("config", Kind.JSON),
        ("name", Kind.TEXT),
        ("NULL", Kind.TEXT),
    ],
)
def test_a_columns_type_follows_from_the_query_alone(expression, kind):
    [(_, found)] = TypedQuery(f"SELECT * FROM (SELECT {expression} AS x FROM {VIEW})").columns
    assert found.kind is kind


def test_a_union_is_whole_only_if_both_sides_are():
    columns = TypedQuery("SELECT 1, 1 UNION ALL SELECT 2, 0.5").columns
    assert [each.kind for _, each in columns] == [Kind.INTEGER, Kind.FLOAT]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        (f'SELECT NAME, state AS Outcome, run_id AS "Run Id" FROM {VIEW}', "name,outcome,Run Id"),
        (
            f"SELECT count(*), MAX(completed_time), 1 FROM {VIEW}",
            "count,max_completed_time,column3",
        ),
        ('SELECT *, b FROM (SELECT 1 AS "A", 2 AS "B" UNION SELECT 3, 4)', "A,B,B"),
        ('SELECT * FROM (VALUES (1, 2)) v (Low, "High")', "low,High"),
    ],
)
def test_names_are_in_lower_case_unless_quoted(query, names):
    assert ",".join(name for name, _ in TypedQuery(query).columns) == names


@pytest.mark.slow
@on_every_executor
async def test_the_manuals_task_keeps_each_attempt_once(serve, clock):
    service = await serve(clock)
    [recipe] = [each for each in examples("history", "sql") if "FROM HISTORY" in each]
    await service.sql(f"{recipe}; ALTER TASK keep_history UNSET SCHEDULE")
    await service.sql("""
        CREATE TASK good CONFIG = '{"a": 1}' AS SELECT 1; CREATE TASK bad AS SELECT * FROM nowhere;
        CREATE TASK slow AS SELECT 1; ALTER TASK slow SET BREAKPOINT
    """)

    async def kept():
        run = await service.run("keep_history")
        assert run["status"] == "SUCCEEDED", run["message"]
        rows = await service.sql("SELECT name, state FROM task_runs WHERE name <> 'keep_history'")
        return sorted(tuple(row.values()) for row in rows)

    assert await kept() == []
    await service.run("good")
    paused = await service.value("EXECUTE TASK slow AWAIT")
    assert await kept() == await kept() == [("good", "SUCCEEDED")]
    clock.advance("1d")
    failed = await service.run("bad")
    await kept()
    clock.advance("1d")  # it was created long before the position, and ends after it
    await service.sql(f"ALTER RUN '{paused}' CONTINUE AWAIT")
    await service.sql(f"ALTER RUN '{failed['run_id']}' FORCE SUCCESS bad AWAIT")
    ended = [("bad", "FAILED"), ("bad", "SUCCEEDED"), ("good", "SUCCEEDED"), ("slow", "SUCCEEDED")]
    assert await kept() == ended
    [position] = await service.sql("SHOW COPY POSITIONS")
    assert position["source_warehouse"] is None
    assert position["position"] == "2027-03-03 12:00:00+00:00"


@pytest.mark.slow
@on_every_executor
async def test_rows_are_appended_merged_and_given_new_columns(serve, clock, dialect):
    service = await serve(clock, service='timezone = "Asia/Shanghai"')
    await service.sql("""CREATE TASK a CONFIG = '{"k": [1, "é"]}' AS SELECT 1""")
    await service.run("a")
    typed = f"""
        SELECT name, count(*) AS n, count(*) / 4 AS share, max(scheduled_time) AS last_time,
        last_time::date AS last_day, n > 0 AS ran, max(config) AS config FROM {VIEW} GROUP BY name
    """
    assert await copy(service, typed) == await copy(service, typed, "") == (1, 1, 0, 0)
    async with (
        service.env.warehouse(None).connect() as connection,
        connection.bulk.read("SELECT * FROM kept") as stream,
    ):
        first, second = [list(row) async for batch in stream for row in batch]
    name, n, share, time, day, ran, config = first
    assert (name, n, share, ran, json.loads(config)) == ("a", 1, 0.25, True, {"k": [1, "é"]})
    assert first == second
    assert str(day) == str(date(2027, 3, 1))
    moment = datetime.fromisoformat(str(time))
    assert moment.replace(tzinfo=moment.tzinfo or UTC) == datetime(2027, 3, 1, 12, tzinfo=UTC)

    counts = f"SELECT name, count(*) AS n {{}} FROM {VIEW} GROUP BY name"
    options = "MERGE_ON = (name) SCHEMA_EVOLUTION = TRUE"
    assert await copy(service, counts.format(""), options, into="totals") == (1, 1, 0, 0)
    await service.run("a")
    wider = counts.format(", min(state) AS state")
    assert await copy(service, wider, options, into="totals") == (1, 0, 1, 0)
    assert await service.sql("SELECT * FROM totals") == [
        {"name": "a", "n": 2, "state": "SUCCEEDED"}
    ]
    await copy(service, "SELECT 7, 'b'", "", into="totals (n, name)")
    assert await service.column("SELECT n FROM totals ORDER BY name") == [2, 7]


@pytest.mark.slow
@on_sqlite
async def test_a_floor_spares_older_rows_only_where_that_changes_no_other(past):
    await past.sql("ALTER TASK gather SET BREAKPOINT; EXECUTE TASK gather AWAIT")
    floor = instant("2027-03-12T00:00:00+00:00") / 1e6

    async def read(text, skips):
        query = TypedQuery(text)
        if skips:
            query.skip_below(0, floor)
        viewer = Viewer(past.env, Access(past.env.catalog, ADMIN), lambda _: None)
        return await asyncio.to_thread(list, query.rows(viewer))

    def wanted(rows):
        return [row for row in rows if row[0] is None or row[0].timestamp() >= floor]

    for text, is_spared in (
        (f"SELECT completed_time AS ended, name FROM {VIEW} WHERE name <> 'x' ORDER BY 1, 2", True),
        (f"SELECT scheduled_time, name FROM {VIEW} ORDER BY 1, 2", True),
        ("SELECT end_time, query_id FROM query_history ORDER BY 2", True),
        (f"SELECT completed_time, count(*) OVER () FROM {VIEW} ORDER BY 1", False),
        (f"SELECT completed_time FROM {VIEW} ORDER BY 1 LIMIT 2", False),
        (f"SELECT dateadd(day, 5, completed_time) FROM {VIEW} ORDER BY 1", False),
        (f"SELECT * FROM (SELECT completed_time FROM {VIEW} ORDER BY 1 LIMIT 2)", False),
    ):
        whole = await read(text, skips=False)
        assert wanted(whole) != whole, text
        assert await read(text, skips=True) == (wanted(whole) if is_spared else whole), text


@on_sqlite
async def test_it_sees_what_its_user_or_its_tasks_owner_may_monitor(service):
    await service.sql("""
        CREATE TASK open AS SELECT 1; CREATE TASK secret AS SELECT 1; CREATE TABLE kept (name TEXT);
        CREATE USER ann; CREATE ROLE etl; GRANT ROLE etl TO USER ann; GRANT CREATE TASK TO ROLE etl;
        GRANT USAGE ON WAREHOUSE main TO ROLE etl; GRANT MONITOR ON TASK open TO ROLE etl
    """)
    await service.run("open")
    await service.run("secret")
    query = f"SELECT name FROM {VIEW} WHERE name <> SYSTEM$CURRENT_USER_TASK_NAME()"
    await copy(service, f"SELECT name FROM {VIEW}", "", "ann")
    await service.sql(f"CREATE TASK keep AS COPY INTO kept FROM HISTORY ({query})", "ann")
    await service.run("keep")  # by the admin
    assert await service.column("SELECT name FROM kept") == ["open", "open"]


@on_sqlite
async def test_a_query_that_could_never_run_is_refused_as_the_task_is_defined(service):
    def body(query, options=""):
        return f"COPY INTO kept FROM HISTORY ({query}) {options}"

    await service.sql(f"CREATE TASK keep AS {body('SELECT 1')}")
    for wrong, said, place in (
        (body(f"SELECT nme FROM {VIEW}"), 'no column "nme". Did you mean', "nme"),
        (body("SELECT * FROM orders"), "reaches no table in a warehouse", "orders"),
        (body("SELECT 1 + FROM x"), "cannot be read", "HISTORY"),
        (body("SELECT 1 AS id", "MERGE_ON = (key)"), 'has no column "key"', "key"),
        (body("SELECT 1 AS id", "INCREMENTAL_BY = at"), 'has no column "at"', "at"),
    ):
        for statement in (f"CREATE TASK other AS {wrong}", f"ALTER TASK keep MODIFY AS {wrong}"):
            with pytest.raises(HeadraceError, match=said) as refused:
                await service.sql(statement)
            assert statement[refused.value.where.column - 1 :].startswith(place)
    with pytest.raises(HeadraceError, match='task "declared": there is no column "nme"'):
        await service.reload(more=f'[tasks.declared]\nsql = "{body("SELECT nme")}"')
    zoned = body("SELECT convert_timezone(SYSTEM$GET_TASK_GRAPH_CONFIG('zone'), getdate())")
    [result] = await service.results(f"ALTER TASK keep MODIFY AS {zoned}")
    assert "With NULL for its SYSTEM$ functions" in result.notices[0]


@on_sqlite
async def test_no_row_is_left_out_or_rounded_in_silence(service, monkeypatch):
    monkeypatch.setattr("engine.history.relations.task_runs.result_limit", lambda *_: 1)
    await service.sql("CREATE TASK a AS SELECT 1; EXECUTE TASK a AWAIT; EXECUTE TASK a AWAIT")
    with pytest.raises(HeadraceError, match="the copy would miss the rest"):
        await copy(service, "SELECT name FROM TABLE(task_history())")
    assert (await copy(service, "SELECT name FROM TABLE(task_history(result_limit => 1))"))[0] == 1
    with pytest.raises(HeadraceError, match=r'column "n" holds whole numbers.*Cast it'):
        await copy(service, "SELECT 9000000000000000001 * 3 AS n", into="other")


@pytest.mark.slow
@on_sqlite
async def test_it_has_no_limit_on_rows_or_on_time(service, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", -1)
    assert (await copy(service, ENDLESS.format("WHERE i < 100001", "i")))[:2] == (100_001, 100_001)


@pytest.mark.slow
@on_sqlite
@pytest.mark.parametrize("selected", ["i", "max(i) AS i"])
async def test_cancelling_stops_its_thread_and_keeps_no_row(service, selected):
    def is_reading():
        return any(each.name.startswith("history-copy") for each in threading.enumerate())

    query = ENDLESS.format("", selected)
    await service.sql(f"""
        CREATE TABLE kept (i INTEGER); CREATE TASK keep AS COPY INTO kept FROM HISTORY ({query})
    """)
    run = await service.value("EXECUTE TASK keep")
    await eventually(is_reading)
    await service.sql(f"ALTER RUN '{run}' CANCEL")
    assert (await service.runs("keep"))[0]["status"] == "CANCELLED"
    await eventually(lambda: not is_reading())
    assert await service.value("SELECT count(*) FROM kept") == 0
