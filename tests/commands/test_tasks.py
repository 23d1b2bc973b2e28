import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import on_sqlite

pytestmark = on_sqlite

FLOW = """CREATE TASK load SCHEDULE = '1 hour' AS SELECT 1;
          CREATE TASK "check" AFTER load AS SELECT 1;
          CREATE TASK tidy FINALIZE = load AS SELECT 1;
          CREATE TASK other AS SELECT 1"""
MISTAKES = [
    (
        "CREATE TASK publish\n  AFTER chek AS SELECT 1",
        '2:9: task "publish" runs AFTER "chek", which does not exist. Did you mean "check"?',
    ),
    ("ALTER TASK load ADD AFTER check", "would make a cycle"),
    ("CREATE TASK x AFTER x AS SELECT 1", "cycle"),
    ("CREATE TASK x AFTER check, other AS SELECT 1", "two roots"),
    ("CREATE TASK x SCHEDULE = '1 m' AFTER load AS SELECT 1", '1:15: task "x": only the root'),
    ("ALTER TASK load ADD AFTER other", "not the root of a flow"),
    ("CREATE TASK x AFTER tidy AS SELECT 1", "finalizer"),
    ("CREATE TASK x FINALIZE = load AS SELECT 1", 'already has the finalizer "tidy"'),
    ("CREATE TASK LOAD AS SELECT 1", "already exists"),
    ("CREATE TASK x SCHEDUL = '1 m' AS SELECT 1", '1:15: "SCHEDUL" is not an option here. Did you'),
    ("CREATE TASK x SCHEDULE = '0 4 * * *' AS SELECT 1", "'USING CRON 0 4 * * *'"),
    ("CREATE TASK x SCHEDULE = 'USING CRON 0 0 30 2 *' AS SELECT 1", "never"),
    ("CREATE TASK x SCHEDULE = 'USING CRON 0 0 0 1 1 ? 2001' AS SELECT 1", "never"),
    ("CREATE TASK x SCHEDULE = 'USING CRON 0 4 * * * Europe/Pari' AS SELECT 1", "Europe/Paris"),
    ("CREATE TASK x SCHEDULE = '10 ms' AS SELECT 1", "at least 1 second"),
    ("CREATE TASK x WAREHOUSE = mian AS SELECT 1", '1:27: task "x": warehouse "mian" is not in'),
    ("CREATE TASK x EVENT = e AS SELECT 1", 'event "e" does not exist'),
    ("CREATE TASK x NOTIFY = (ops) AS SELECT 1", 'sink "ops" is not in'),
    ("CREATE TASK x WHEN stream_has_data('s') AS SELECT 1", '1:36: task "x": stream "s" does not'),
    ("CREATE TASK x AUTOCOMMIT = TRUE CONSUMES = (s) AS SELECT 1", "cannot go with AUTOCOMMIT"),
    ("CREATE TASK x CONFIG = '{1}' AS SELECT 1", "not valid JSON"),
    ("CREATE TASK x SCHEDULE = '1 m' SELECT 1", "expected AS"),
    ("CREATE TASK x COMMENT = ‘a’ AS SELECT 1", "plain ASCII"),
    ("CREATE TASK x AS BEGIN SELECT 1;", "1:18: this BEGIN is never closed"),
    ("CREATE TASK elsewhere.public.x AS SELECT 1", 'project is "default"'),
    ("ALTER TASK load MODIFY AS $$ SELECT 1; COMMIT; SELECT 2 $$", "AUTOCOMMIT"),
    ("ALTER TASK check REMOVE AFTER other", "does not run AFTER"),
    ("DROP TASK lod", '1:11: task "lod" does not exist. Did you mean "load"?'),
    ("SELECT 'a，b'，'c'", "fullwidth comma at line 1, column 13"),
    ("CREATE TAKS x AS SELECT 1", 'Did you mean "TASK"?'),
    ("CREATE TASK nightly-tidy AS SELECT 1", "1:13: write a name in double quotes"),
    ("CREATE WAREHOUSE w", "declared in its config, as [warehouses.NAME]"),
    ("CREATE OR REPLACE NOTIFICATION INTEGRATION n", "[sinks.NAME]"),
    ("SHOW SCHEDULES FOR lod", 'task "lod" does not exist'),
    ("SHOW BACKFILLS FOR TASK lod", 'task "lod" does not exist'),
    ("SHOW HISTORY FOR lod", 'task "lod" does not exist'),
    ("CREATE SCHEDULE s FOR TASK tidy SCHEDULE = '1 m'", 'task "tidy" is not a root'),
    ("SHOW HISTORY FOR TASK load LIMIT 0", "above 0"),
    ("SELECT SYSTEM$EVENT('files')", "only in a task"),
]


async def test_a_mistake_gets_its_place_and_cause_and_changes_nothing(service):
    await service.sql(FLOW)
    before = await service.sql("SHOW TASKS")
    for statement, message in MISTAKES:
        with pytest.raises(HeadraceError) as refusal:
            await service.sql(statement)
        assert message in str(refusal.value)
        assert str(refusal.value).startswith("<sql>:")
    await service.restart()
    assert await service.sql("SHOW TASKS") == before


async def test_a_definition_is_shown_as_it_was_given_and_altered(service):
    await service.sql(FLOW)
    [created] = await service.results("""
        create task default.Etl."夜间 Job" comment 'c', after load, "CHECK", retries = 1
        with tag (a = 'b') log_level = 'WARN' when 1 = 1 as select 'x'""")
    assert [notice.split()[0] for notice in created.notices] == ["TAG", "LOG_LEVEL"]
    await service.sql("""
        ALTER TASK etl."夜间 job" SET TASKPROPERTIES('schedule_strategy'='5', 'k'='v') COMMENT "d";
        ALTER TASK etl."夜间 job" SET TAG c = 'd';
        ALTER TASK etl."夜间 job" UNSET TAG a;
        ALTER TASK etl."夜间 job" UNSET LOG_LEVEL;
        ALTER TASK etl."夜间 job" REMOVE AFTER load;
        ALTER TASK etl."夜间 job" MODIFY WHEN 2 > 1;
        ALTER TASK IF EXISTS nothing SUSPEND; DROP TASK IF EXISTS nothing;
        CREATE TASK IF NOT EXISTS etl."夜间 job" AS SELECT 'not this'""")
    await service.restart()
    [row] = await service.sql("SHOW TASKS IN SCHEMA etl")
    assert (
        row
        | {
            "name": "Etl.夜间 Job",
            "predecessors": ["check"],
            "condition": "2 > 1",
            "definition": "select 'x'",
            "comment": "d",
            "owner": "admin",
            "status": "ACTIVE",
            "options": {"retries": 5, "tag": {"c": "d"}, "taskproperties": {"k": "v"}},
        }
        == row
    )


@pytest.mark.parametrize(
    ("clause", "names"),
    [
        ("LIKE '%O%'", ["load", "other"]),
        ("LIKE '_i_y'", ["tidy"]),
        ("ROOT ONLY LIMIT 1", ["load"]),
        ("STARTS WITH 'ch'", ["check"]),
        ("LIMIT 1 FROM 'load'", ["other"]),
    ],
)
async def test_show_tasks_filters(service, clause, names):
    await service.sql(FLOW)
    assert await service.column(f"SHOW TERSE TASKS {clause}") == names


async def test_dropping_a_root_cuts_links_and_suspends_new_roots(service):
    await service.sql("""
        CREATE TASK a AS SELECT 1; CREATE TASK b AFTER a AS SELECT 1;
        CREATE TASK c AFTER a AS SELECT 1; CREATE TASK d AFTER b, c AS SELECT 1""")
    [dropped] = await service.results("DROP TASK a")
    assert 'Task "d" now descends from both' in dropped.notices[-1]
    assert await service.column("SHOW TASKS", "status") == ["SUSPENDED", "SUSPENDED", "ACTIVE"]
    assert await service.statuses((await service.run("b"))["run_id"]) == {
        "b": "SUCCEEDED",
        "d": "SKIPPED",
    }
    await service.sql("ALTER TASK c ADD AFTER b; SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('b')")
    assert set((await service.statuses((await service.run("b"))["run_id"])).values()) == {
        "SUCCEEDED"
    }


async def test_replacing_a_task_keeps_its_children_and_its_status(service):
    await service.sql(f"{FLOW}; ALTER TASK load SUSPEND; CREATE OR REPLACE TASK load AS SELECT 2")
    [row] = await service.sql("DESC EXTENDED TASK load")
    assert (row["status"], row["schedule"], row["children"]) == (
        "SUSPENDED",
        None,
        ["check", "tidy"],
    )


async def test_the_snowflake_dialect(serve):
    service = await serve(service='dialect = "snowflake"')
    await service.sql("CREATE TASK a SCHEDULE = '8 days' AS CREATE TABLE t (x INT)")
    assert await service.value("DESC TASK a", "status") == "SUSPENDED"
    *_, altered = await service.results("ALTER TASK a RESUME; ALTER TASK a SET COMMENT = 'x'")
    assert "suspended" in altered.notices[0]
    assert await service.value("DESC TASK a", "status") == "SUSPENDED"
    await service.sql("".join(f"CREATE TASK c{n} AFTER a AS SELECT 1;" for n in range(100)))
    for statement, cause in [
        ("CREATE TASK b SCHEDULE = '9 seconds' AS SELECT 1", "10 seconds to 8 days"),
        ("CREATE TASK b WHEN (SELECT 1) = 1 AS SELECT 1", "1:21: .*subquery"),
        ("CREATE TASK b AFTER a AS SELECT 1", "more than 100 children"),
    ]:
        with pytest.raises(HeadraceError, match=cause):
            await service.sql(statement)
    await service.sql("CREATE TASK f AS SELECT * FROM missing; ALTER TASK f RESUME")
    for _ in range(10):
        assert await service.value("DESC TASK f", "status") == "ACTIVE"
        await service.run("f")
    assert await service.value("DESC TASK f", "last_suspended_reason") == "SUSPENDED_DUE_TO_ERRORS"


async def test_the_maxcompute_dialect(serve):
    service = await serve(service='dialect = "maxcompute"')
    flag = "SET odps.sql.periodic.task.enabled=true;"
    await service.sql(flag + 'CREATE TASK a SCHEDULE = "59 minutes" AS SELECT 1')
    await service.sql("ALTER TASK a SET SCHEDULE = '10 second'")
    assert await service.value("DESC TASK a", "status") == "ACTIVE"
    for statement, cause in [
        ("DROP TASK a", "SET odps.sql.periodic.task.enabled=true"),
        (flag + "CREATE TASK b SCHEDULE = '90 seconds' AS SELECT 1", "1 to 59 minutes"),
        (flag + "CREATE TASK b SCHEDULE = '60 seconds' AS SELECT 1", "1 to 59 minutes"),
        (flag + "CREATE TASK b SCHEDULE = '60 minutes' AS SELECT 1", "1 to 59 minutes"),
        (flag + "CREATE TASK b AS DROP TABLE t", "no DDL"),
    ]:
        with pytest.raises(HeadraceError, match=cause):
            await service.sql(statement)


async def test_use_warehouse_chooses_where_statements_run(serve):
    more = '[warehouses.Second]\nurl = "sqlite:///second.db"'
    service = await serve(more=more)
    with pytest.raises(HeadraceError, match="no default warehouse"):
        await service.sql("SELECT 1")
    await service.reload(service='default_warehouse = "main"', more=more)
    await service.sql("""
        USE WAREHOUSE second; CREATE TABLE t (x INT);
        CREATE TASK a WAREHOUSE = 'SECOND' AS INSERT INTO t VALUES (1); EXECUTE TASK a AWAIT""")
    assert await service.column("USE WAREHOUSE second; SELECT x FROM t") == [1]
    with pytest.raises(HeadraceError, match="no such table"):
        await service.sql("SELECT x FROM t")


async def test_explain_says_what_holds_a_task_back(service):
    await service.sql(f"{FLOW}; CREATE TASK gated AFTER check WHEN 1 = 2 AS SELECT 1")
    said = " ".join(await service.column("EXPLAIN TASK check", "explanation"))
    assert all(part in said for part in ('runs after "load"', "Next: 20", "Nothing holds it back"))
    await service.sql("ALTER TASK check SUSPEND")
    said = " ".join(await service.column("EXPLAIN TASK gated", "explanation"))
    assert 'predecessor "check" is suspended' in said
    assert "WHEN condition is false" in said


async def test_a_body_that_no_transaction_can_hold_is_pointed_out_at_once(service):
    for rest, warned in {
        "AS VACUUM": True,
        "AS BEGIN SELECT 1; CREATE UNIQUE INDEX CONCURRENTLY i ON t (x); END": True,
        "AUTOCOMMIT = TRUE AS VACUUM": False,
        "AS REFRESH MATERIALIZED VIEW CONCURRENTLY v": False,
    }.items():
        [created] = await service.results(f"CREATE OR REPLACE TASK t {rest}")
        assert any("AUTOCOMMIT = TRUE" in notice for notice in created.notices) == warned, rest


async def test_comments_around_a_body_and_a_condition_are_kept(service):
    body, condition = "-- Why.\nSELECT 1 /* one */\n-- The end.", "/* a */ 1 > 0 -- b"
    await service.sql(f"CREATE TASK t WHEN {condition}\nAS {body}\n; -- not this")
    await service.sql(f"CREATE TASK u AS SELECT 1; ALTER TASK u MODIFY WHEN {condition}")
    await service.sql(f"ALTER TASK u MODIFY AS\n{body}")
    for task in await service.sql("SHOW TASKS"):
        assert (task["definition"], task["condition"]) == (body, condition)
        assert (await service.run(task["name"]))["status"] == "SUCCEEDED"


async def test_one_alter_makes_changes_that_would_each_be_refused_alone(service):
    await service.sql("""
        CREATE TASK a AS SELECT 1; CREATE TASK z AS SELECT 1;
        CREATE TASK t AFTER a AUTOCOMMIT = TRUE AS COMMIT;
        ALTER TASK t UNSET AUTOCOMMIT SET RETRIES = 1 ADD AFTER z REMOVE AFTER a
            MODIFY WHEN 1 > 0 MODIFY AS TEXT 'SELECT 1; SELECT 2;'""")
    [task] = await service.sql("DESC TASK t")
    assert (task["flow"], task["status"], task["options"]) == ("z", "ACTIVE", {"retries": 1})
    assert (task["condition"], task["definition"]) == ("1 > 0", "SELECT 1; SELECT 2;")
    with pytest.raises(HeadraceError, match="RETRIES is given twice"):
        await service.sql("ALTER TASK t SET RETRIES = 2 UNSET RETRIES")
