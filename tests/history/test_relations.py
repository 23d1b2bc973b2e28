"""What each function and view holds, and for whom, on both kinds of state."""

from datetime import datetime

import pytest

from engine.history.relations import stored
from engine.model.errors import Forbidden
from tests.support.marks import on_sqlite

pytestmark = on_sqlite

USAGE = "snowflake.account_usage"


def call(function, arguments=""):
    return f"table(information_schema.{function}({arguments}))"


async def rows(service, sql, user=None):
    return [tuple(row) for row in (await service.results(sql, user))[-1].rows]


async def test_task_history_and_its_arguments(past):
    async def days(arguments):
        sql = f"SELECT day(scheduled_time) FROM {call('task_history', arguments)}"
        return await past.column(sql)

    assert await days("") == [12] * 3 + [10] * 3
    assert await days("task_name => 'GATHER'") == [12, 10]
    assert await days("task_name => 'publish'") == [12, 10]
    assert await days("task_name => 'public.publish'") == []
    assert await days("schema_name => 'MART', database_name => 'shop'") == [12, 10]
    assert await days("database_name => 'other'") == []
    assert await days("error_only => true, root_task_id => 'gather'") == [12]
    assert await days("result_limit => 4") == [12, 12, 12, 10]
    assert await days("scheduled_time_range_end => '2027-03-02'") == [1] * 3
    since = "dateadd(day, -20, current_timestamp())"
    assert await days(f"{since}, '2027-03-10 13:00', 100, 'tidy'") == [10, 1]

    [failed] = await past.sql(f"SELECT * FROM {call('task_history', 'error_only => true')}")
    [shown, *_] = await past.sql("SHOW HISTORY FOR TASK tidy")
    assert failed["query_id"] == failed["instance_id"] == shown["instance_id"]
    assert failed["completed_time"].isoformat() == "2027-03-12T13:00:00+01:00"
    assert "nowhere" in failed["error_message"]
    assert (failed["name"], failed["database_name"], failed["schema_name"]) == (
        "tidy",
        "shop",
        "public",
    )
    assert (failed["condition_text"], failed["scheduled_from"]) == ("1 = 1", "EXECUTE_TASK")
    texts = f"SELECT query_text FROM {USAGE}.task_history WHERE name = 'tidy'"
    assert await past.column(texts) == ["DELETE FROM nowhere", *["DELETE FROM sales"] * 2]

    [slip] = await past.results(f"SELECT 1 FROM {call('task_history', 'task_name => $$tidi$$')}")
    assert slip.notices == ['No task is called "tidi". Did you mean "tidy"?']


async def test_retries_and_repairs_are_numbered_within_their_group(past):
    await past.sql("ALTER TASK tidy SET RETRIES = 1 RETRY_DELAY = '0s'")
    await past.run("gather", "RETRY LAST")
    found = f"""SELECT attempt_number, scheduled_from FROM {USAGE}.task_history
        WHERE name = 'tidy' AND day(scheduled_time) = 12 ORDER BY 1"""
    assert await rows(past, found) == [
        (1, "EXECUTE_TASK"),
        (2, "MANUAL RETRY"),
        (3, "AUTOMATIC RETRY"),
    ]


async def test_upcoming_runs_and_graphs(past, clock):
    await past.sql("""
        CREATE TASK hourly SCHEDULE = 'USING CRON 0 * * * *' AS SELECT 1;
        CREATE TASK resting SCHEDULE = '5 minutes' AS SELECT 1; ALTER TASK resting SUSPEND;
        CREATE TASK held AS SELECT 1; ALTER TASK held SET BREAKPOINT; EXECUTE TASK held AWAIT;
    """)
    two = datetime.fromisoformat("2027-03-12T14:00:00+01:00")
    planned = f"SELECT name, scheduled_time, query_id FROM {call('task_history')}"
    assert await rows(past, f"{planned} WHERE state = 'SCHEDULED'") == [("hourly", two, None)]
    current = f"SELECT root_task_name, state FROM {call('current_task_graphs')}"
    assert await rows(past, current) == [("held", "PAUSED"), ("hourly", "SCHEDULED")]
    complete = "SELECT root_task_name, state, first_error_task_name FROM {}".format
    failed = ("Gather", "FAILED", "tidy")
    assert await rows(past, complete(call("complete_task_graphs"))) == [failed]
    clock.advance("50m")
    await past.runs("hourly")
    hourly = ("hourly", "SUCCEEDED", None)
    assert await rows(past, complete(call("complete_task_graphs"))) == [hourly, failed]
    assert await rows(past, complete(call("complete_task_graphs", "error_only => true"))) == [
        failed
    ]
    clock.advance("1m")
    assert (
        await rows(past, complete(call("complete_task_graphs", "root_task_name => 'gather'"))) == []
    )
    assert len(await rows(past, complete(f"{USAGE}.complete_task_graphs"))) == 4
    ticks = "SELECT hour(scheduled_time), hour(next_scheduled_time), scheduled_from FROM {}".format
    found = await rows(past, ticks(call("task_history", "task_name => 'hourly'")))
    assert found == [(15, 16, "SCHEDULE"), (14, 15, "SCHEDULE")]


async def test_task_dependents(past):
    await past.sql("CREATE TASK sweep FINALIZE = gather AS SELECT 1")
    listed = "SELECT name, predecessors FROM {}".format
    everything = [("Gather", []), ("tidy", ["Gather"]), ("publish", ["tidy"])]
    assert await rows(past, listed(call("task_dependents", "'shop.public.gather'"))) == everything
    near = call("task_dependents", "task_name => 'gather', recursive => false")
    assert await rows(past, listed(near)) == everything[:2]


async def test_a_tasks_statements_are_found_through_its_session(past):
    [body] = await past.sql(f"""
        SELECT q.session_id, q.query_id, q.query_type, t.query_start_time, t.completed_time
        FROM {call("task_history", "task_name => 'gather', result_limit => 1")} t
        INNER JOIN {USAGE}.query_history q ON t.query_id = q.query_id""")
    assert body["query_type"] == "MULTI_STATEMENT"
    found = f"""SELECT query_type, rows_affected, execution_status FROM query_history
        WHERE session_id = {body["session_id"]} AND parent_query_id = '{body["query_id"]}'
        AND start_time >= '{body["query_start_time"]}' AND start_time <= '{body["completed_time"]}'
        ORDER BY query_id"""
    assert await rows(past, found) == [("INSERT", 2, "SUCCESS"), ("DELETE", 1, "SUCCESS")]
    failed = "SELECT query_text, task_name FROM query_history WHERE execution_status = 'FAIL'"
    assert await rows(past, failed) == [("DELETE FROM nowhere", "tidy")]


FILTERS = {
    "task_history": [
        *("name = 'TIDY'", "name IN ('publish', 'x')", "schema_name = 'mart'", "state = 'FAILED'"),
        *("scheduled_time > '2027-03-10 13:00'", "'2027-03-10 13:00' >= scheduled_time"),
        *("completed_time BETWEEN '2027-03-02' AND '2027-03-11'", "attempt_number = 1"),
        *("rows_affected > 1.5", "credits_used <= 1", "state = NULL", "state > 'G'", "true"),
        *("scheduled_time BETWEEN '2027-03-02' AND next_scheduled_time", "name = schema_name"),
        "query_id IN (SELECT query_id FROM table(task_history(error_only => true)))",
        "warehouse_name = 'MAIN' AND name = 'gather'",
    ],
    "query_history": [
        *("task_name = 'gather'", "execution_status = 'SUCCESS'", "rows_affected = 2", "true"),
        *("start_time >= '2027-03-10 13:00'", "end_time > '2027-03-12 13:00'"),
        "query_id IN (SELECT query_id || '-2' FROM table(task_history()))",
    ],
}


@pytest.mark.slow
async def test_fetching_fewer_rows_never_changes_an_answer(past, monkeypatch):
    """A subquery hides the view from the filters around it, so all its rows are fetched."""
    monkeypatch.setattr(stored, "_PAGE", 2)
    for view, filters in FILTERS.items():
        time = "start_time" if view == "query_history" else "query_start_time"
        ends = [
            "LIMIT 2",
            *(f"ORDER BY {time} {way}, 1, 2 LIMIT 2 OFFSET 1" for way in ("", "DESC")),
        ]
        for where, end in ((where, end) for where in filters for end in ends):
            sql = f"SELECT instance_id, query_id FROM {{}} WHERE {where} {end}".format
            whole = await rows(past, sql(f"(SELECT * FROM {USAGE}.{view})"))
            assert await rows(past, sql(f"{USAGE}.{view}")) == whole, sql(view)
    for side in ("", "LEFT", "RIGHT", "FULL"):
        sql = f"""SELECT t.instance_id, q.query_id FROM table(task_history()) t {side} JOIN {{}} q
            ON q.query_id = t.query_id AND q.task_name = 'tidy' ORDER BY 1, 2""".format
        whole = await rows(past, sql(f"(SELECT * FROM {USAGE}.query_history)"))
        assert await rows(past, sql(f"{USAGE}.query_history")) == whole, side


async def test_each_user_sees_what_they_may_monitor(past):
    await past.sql("""
        ALTER TASK gather SET SCHEDULE = '1 hour';
        CREATE USER nobody; CREATE USER part; CREATE USER whole;
        CREATE ROLE parts; CREATE ROLE wholes;
        GRANT ROLE parts TO USER part; GRANT MONITOR ON TASK mart.publish TO ROLE parts;
        GRANT ROLE wholes TO USER whole; GRANT MONITOR ON TASK gather TO ROLE wholes;
    """)
    functions = ("task_history", "serverless_task_history", "complete_task_graphs")
    for source in (
        *(f"{USAGE}.{name}" for name in (*functions, "query_history")),
        *(call(name) for name in (*functions, "current_task_graphs")),
    ):
        sql = f"SELECT * FROM {source}"
        everything = await rows(past, sql)
        assert everything
        assert await rows(past, sql, "whole") == everything
        assert await rows(past, sql, "nobody") == []
        some = await past.sql(sql, "part")
        assert all(row.get("name", row.get("task_name")) == "publish" for row in some)
        assert "gather" not in str(some).lower()
        assert "limits" not in str(some)
    assert len(await rows(past, "SELECT 1 FROM task_history", "part")) == 3
    alone = await rows(
        past, "SELECT name, predecessors FROM table(task_dependents('publish'))", "part"
    )
    assert alone == [("publish", [])]
    for name in ("gather", "missing"):
        for source in (f"task_history(task_name => '{name}')", f"task_dependents('{name}')"):
            with pytest.raises(Forbidden, match=f'lacks MONITOR on task "{name}"'):
                await past.sql(f"SELECT * FROM table({source})", "part")
