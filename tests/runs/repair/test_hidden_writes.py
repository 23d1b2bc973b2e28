"""What a trigger or a function writes counts when a flow has committed only in part."""

import pytest

from tests.runs.repair.test_repeats import (
    HOURS,
    ROWS,
    STAGE,
    TAKE,
    WINDOW,
    facts,
    fail_twice_and_mend,
)
from tests.runs.test_windows import an_hour_on
from tests.support.flows import FAIL, MEND, tasks
from tests.support.marks import everywhere, on_postgres, on_servers, on_sqlite
from tests.support.service import ManualClock, Served

pytestmark = pytest.mark.slow

REFILL = f"DELETE FROM keyed WHERE hour IN ({ROWS}); INSERT INTO keyed {ROWS}"
NEW_ONLY = f"INSERT INTO keyed {ROWS} AND CAST(hour AS DECIMAL) NOT IN (SELECT hour FROM keyed)"
FEED = "INSERT INTO facts VALUES (NEW.hour)"
#: It fails until it is mended, and then needs the staged rows.
TAKER = ("b AFTER a", f"{FAIL}; INSERT INTO t SELECT hour FROM staging")


@pytest.fixture
async def service(serve):
    served = await serve(clock=ManualClock())
    await served.sql(HOURS)
    return served


async def add_trigger(connection, body=FEED, when="AFTER INSERT ON keyed", name="feed"):
    action = f"BEGIN {body}; END"
    if connection.dialect == "postgresql":
        await connection.execute(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN {body}; RETURN NEW; END $$"
        )
        action = f"EXECUTE FUNCTION {name}()"
    await connection.execute(f"CREATE TRIGGER {name} {when} FOR EACH ROW {action}")


@everywhere
async def test_a_task_whose_trigger_appended_is_given_only_what_is_new(service, connection):
    await add_trigger(connection)
    last = await fail_twice_and_mend(service, [("a", REFILL), ("b AFTER a", FAIL)])
    assert last["status"] == "SUCCEEDED"
    assert await facts(service) == await facts(service, "keyed") == [13, 14, 15]


async def add_function(connection):
    body = "BEGIN INSERT INTO facts VALUES (n); RETURN n; END"
    await connection.execute(
        f"CREATE FUNCTION note(n int) RETURNS int LANGUAGE plpgsql AS $$ {body} $$"
        if connection.dialect == "postgresql"
        else f"CREATE FUNCTION note(n int) RETURNS int DETERMINISTIC {body}"
    )


@on_servers
async def test_a_function_that_appended_inside_a_statement_counts(service, connection):
    await add_function(connection)
    number = "hour::int" if connection.dialect == "postgresql" else "hour"
    noted = f"SELECT note({number}) FROM source WHERE {WINDOW}"
    refill = f"DELETE FROM keyed WHERE hour IN ({ROWS}); INSERT INTO keyed {noted}"
    await fail_twice_and_mend(service, [("a", refill), ("b AFTER a", FAIL)])
    assert await facts(service) == [13, 14, 15]


@on_servers
async def test_a_function_that_a_view_calls_counts(service, connection):
    await add_function(connection)
    await connection.execute("CREATE VIEW near AS SELECT note(hour) AS hour FROM staging")
    await connection.execute("CREATE VIEW far AS SELECT hour FROM near")
    refill = f"{STAGE}; DELETE FROM keyed; INSERT INTO keyed SELECT hour FROM far"
    refused = await fail_twice_and_mend(service, [("a", refill), ("b AFTER a", FAIL)])
    assert 'through function "note"' in refused["message"]
    await service.sql("EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
    assert await facts(service) == [13, 14, 15]


@on_postgres
async def test_a_function_that_a_default_calls_counts(service, connection):
    await add_function(connection)
    await connection.execute("ALTER TABLE keyed ADD noted int DEFAULT note(0)")
    await fail_twice_and_mend(service, [("a", REFILL), ("b AFTER a", FAIL)])
    assert await facts(service) == [0, 0, 0]


@on_sqlite
async def test_a_trigger_is_not_fired_again_for_a_task_that_its_when_skips(service, connection):
    await add_trigger(connection, when="AFTER INSERT ON staging")
    await service.sql(tasks(("a", STAGE), ("b AFTER a WHEN FALSE", TAKE)))
    assert [(await an_hour_on(service))["status"] for _ in range(2)] == ["SUCCEEDED"] * 2
    assert await facts(service) == [13, 14]


@on_servers
async def test_a_write_is_followed_through_a_view_and_a_second_trigger(service, connection):
    await connection.execute("CREATE VIEW shown AS SELECT hour FROM keyed")
    await add_trigger(connection, "UPDATE staging SET hour = NEW.hour", name="first")
    await add_trigger(connection, when="AFTER UPDATE ON staging")
    await connection.execute("INSERT INTO staging VALUES (0)")
    await fail_twice_and_mend(
        service, [("a", REFILL.replace("keyed", "shown")), ("b AFTER a", FAIL)]
    )
    assert await facts(service) == [13, 14, 15]


@on_postgres
@pytest.mark.parametrize("way", ["partition", "rule", "text"])
async def test_postgresql_has_other_ways_to_append(service, connection, way):
    if way == "partition":
        await service.sql(
            "DROP TABLE keyed; CREATE TABLE keyed (hour int) PARTITION BY LIST (hour);"
            "CREATE TABLE part PARTITION OF keyed DEFAULT"
        )
        await add_trigger(connection, when="AFTER INSERT ON part")
    elif way == "rule":
        await connection.execute(f"CREATE RULE feed AS ON INSERT TO keyed DO ALSO {FEED}")
    else:
        await add_trigger(connection, "EXECUTE format('INSERT INTO facts VALUES (%s)', NEW.hour)")
    await fail_twice_and_mend(service, [("a", REFILL), ("b AFTER a", FAIL)])
    assert await facts(service) == [13, 14, 15]


@on_postgres
async def test_a_delete_is_followed_through_a_foreign_key(service, connection):
    await service.sql("CREATE TABLE lines (hour INTEGER REFERENCES keyed ON DELETE CASCADE)")
    await add_trigger(connection, FEED.replace("NEW", "OLD"), "AFTER DELETE ON lines")
    refill = f"{REFILL}; {NEW_ONLY.replace('keyed', 'lines')}"
    await fail_twice_and_mend(service, [("a", refill), ("b AFTER a", FAIL)])
    assert (await facts(service), await facts(service, "lines")) == ([], [13, 14, 15])


@everywhere
async def test_a_flow_stops_where_a_trigger_appended_and_rows_are_staged(service, connection):
    await add_trigger(connection, when="AFTER INSERT ON staging")
    refused = await fail_twice_and_mend(service, [("a", STAGE), TAKER])
    assert 'must be repaired first: task "a" has committed' in refused["message"]
    first = (await service.runs("a", 3))[0]["message"]
    assert "does not run again" in first
    assert 'through trigger "feed"' in first
    await service.sql("EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
    assert await facts(service) == [13, 14, 15]


@everywhere
async def test_triggers_that_repeat_no_rows_do_not_stop_a_flow(service, connection):
    await service.sql(
        "ALTER TABLE staging ADD touched TIMESTAMP NULL; CREATE TABLE mirror (hour INTEGER);"
        "CREATE TABLE child (hour INTEGER, FOREIGN KEY (hour) REFERENCES keyed (hour));"
        "CREATE STREAM changes ON TABLE staging"
    )
    touch = {
        "sqlite": ("UPDATE staging SET touched = datetime() WHERE rowid = NEW.rowid", "AFTER"),
        "postgresql": ("NEW.touched = now()", "BEFORE"),
        "mysql": ("SET NEW.touched = now()", "BEFORE"),
    }[connection.dialect]
    await add_trigger(connection, touch[0], f"{touch[1]} INSERT ON staging", "touch")
    copy = "DELETE FROM mirror WHERE hour = NEW.hour; INSERT INTO mirror VALUES (NEW.hour)"
    await add_trigger(connection, copy, "AFTER INSERT ON staging", "copied")
    await add_trigger(connection)  # a row that is there already is not inserted again
    await add_trigger(connection, FEED.replace("NEW", "OLD"), "AFTER DELETE ON keyed", "unfired")
    stage = f"DELETE FROM staging; INSERT INTO staging (hour) {ROWS}; {NEW_ONLY}"
    assert (await fail_twice_and_mend(service, [("a", stage), TAKER]))["status"] == "SUCCEEDED"
    assert await facts(service) == await facts(service, "mirror") == [13, 14, 15]


@on_sqlite
async def test_rows_that_a_trigger_staged_once_are_not_lost(service, connection):
    await add_trigger(connection, "INSERT INTO staging VALUES (NEW.hour)")
    flow = [("a", f"DELETE FROM staging; {NEW_ONLY}"), ("b AFTER a", f"{FAIL}; {TAKE}")]
    await fail_twice_and_mend(service, flow)
    await service.sql("EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
    assert await facts(service) == [13, 14, 15]


@on_sqlite
async def test_a_trigger_does_not_get_an_events_changes_twice(serve, connection):
    service = await serve()
    await service.sql(f"{HOURS} CREATE TABLE orders (id INTEGER PRIMARY KEY)")
    await add_trigger(connection)
    rows = "SELECT id FROM orders WHERE id BETWEEN SYSTEM$EVENT('from') AND SYSTEM$EVENT('to')"
    await service.sql(
        "CREATE EVENT e ON TABLE orders (id) EVERY = '20ms';"
        + tasks(("a EVENT = e", f"INSERT OR REPLACE INTO keyed {rows}"), ("b AFTER a", FAIL))
    )
    for count in (1, 2):
        await service.sql(f"INSERT INTO orders VALUES ({count})")
        await service.runs("a", count)
    assert await facts(service) == [1, 2]


@on_sqlite
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_trigger_is_not_fired_again_for_a_suspended_task(service, connection, restarts):
    await add_trigger(connection, when="AFTER INSERT ON staging")
    await service.sql(f"{tasks(('a', STAGE), TAKER)} {MEND}; ALTER TASK b SUSPEND")
    await service.sql("ALTER TASK a SET BREAKPOINT")
    first = (await an_hour_on(service))["run_id"]
    if restarts:
        await service.restart()
    await service.sql(f"ALTER TASK a UNSET BREAKPOINT; ALTER RUN '{first}' CONTINUE")
    await an_hour_on(service)
    assert [run["status"] for run in await service.runs("a", 2)] == ["FAILED"] * 2
    await service.sql("ALTER TASK b RESUME; EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
    assert await facts(service) == [13, 14]


async def take_turns(first_node, second_node):
    """Start a second run of `a` while the first is paused before `b`."""
    await first_node.sql("ALTER TASK b SET BREAKPOINT")
    first = (await an_hour_on(first_node))["run_id"]
    first_node.clock.advance("1h")
    second = await second_node.value("ALTER TASK b UNSET BREAKPOINT; EXECUTE TASK a")
    assert "take turns" in str(await second_node.sql("EXPLAIN TASK a"))
    await second_node.sql(f"ALTER RUN '{first}' CONTINUE AWAIT; WAIT '{second}'")
    assert await facts(second_node) == [13, 14]


@everywhere
async def test_runs_whose_trigger_appends_take_turns(service, connection):
    await service.sql(tasks(("a OVERLAP_POLICY = ALLOW_ALL_OVERLAP", REFILL), "b AFTER a"))
    await service.run("a")
    assert "take turns" not in str(await service.sql("EXPLAIN TASK a"))
    await add_trigger(connection)
    await take_turns(service, service)


@on_postgres
@pytest.mark.parametrize("has_trigger", [False, True])
async def test_a_warehouse_that_was_away_is_asked_by_the_next_run(
    proxy, tmp_path, connection, has_trigger
):
    service = await Served(tmp_path, proxy.url, ManualClock()).start()
    try:
        await service.sql(HOURS + tasks(("a", STAGE), TAKER) + MEND)
        if has_trigger:
            await add_trigger(connection, when="AFTER INSERT ON staging")
        await service.sql("ALTER TASK b SET BREAKPOINT")
        first = (await an_hour_on(service))["run_id"]
        proxy.down = True
        proxy.cut_all()
        await service.sql(f"ALTER TASK b UNSET BREAKPOINT; ALTER RUN '{first}' CONTINUE")
        await service.runs("a")
        assert "could not be asked" in (await an_hour_on(service))["message"]
        proxy.down = False
        await service.restart()
        assert (await an_hour_on(service))["status"] == ("FAILED" if has_trigger else "SUCCEEDED")
        if has_trigger:
            await service.sql("EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
            assert await facts(service) == [13, 14, 15]
        taken = await service.column("SELECT x FROM t WHERE x > '1' AND x < '2' ORDER BY x")
        assert taken == ["13", "14", "15"]
    finally:
        await service.stop()
