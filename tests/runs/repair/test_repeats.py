"""A window's rows reach their tables once, whichever task fails or is skipped."""

import random
from contextlib import suppress

import pytest

from engine.model.errors import HeadraceError
from engine.store.queries import failures
from tests.runs.test_windows import INFO, an_hour_on
from tests.support.flows import FAIL, MEND, ran, tasks
from tests.support.marks import everywhere, on_postgres, on_sqlite
from tests.support.service import ManualClock

#: The source has a row for each hour of the afternoon in which the clock starts.
HOURS = (
    "CREATE TABLE source (hour CHAR(2)); INSERT INTO source VALUES ('13'), ('14'), ('15'), ('16');"
    "CREATE TABLE staging (hour INTEGER); CREATE TABLE facts (hour INTEGER);"
    "CREATE TABLE keyed (hour INTEGER PRIMARY KEY);"
)
WINDOW = (
    f"hour > coalesce({INFO.format('LAST_SUCCESSFUL')}, '') AND hour <= {INFO.format('CURRENT')}"
)
ROWS = f"SELECT CAST(hour AS DECIMAL) FROM source WHERE {WINDOW}"
APPEND = f"INSERT INTO facts {ROWS}"
STAGE = f"DELETE FROM staging; INSERT INTO staging {ROWS}"
TAKE = "INSERT INTO facts SELECT hour FROM staging"
UPSERT = "INSERT INTO keyed SELECT hour FROM staging WHERE hour NOT IN (SELECT hour FROM keyed)"


@pytest.fixture
async def service(serve):
    served = await serve(clock=ManualClock())
    await served.sql(HOURS)
    return served


async def facts(service, table="facts"):
    return await service.column(f"SELECT hour FROM {table} ORDER BY hour")


async def fail_twice_and_mend(service, flow):
    await service.sql(tasks(*flow))
    assert [(await an_hour_on(service))["status"] for _ in range(2)] == ["FAILED"] * 2
    await service.sql(MEND)
    return await an_hour_on(service)


@everywhere
async def test_a_task_that_appended_above_a_failure_goes_on(service):
    await fail_twice_and_mend(service, [("a", APPEND), ("b AFTER a", FAIL)])
    assert await facts(service) == [13, 14, 15]


@on_sqlite
@pytest.mark.parametrize(
    "flow",
    [
        [("a", STAGE), ("b AFTER a", f"{FAIL}; {TAKE}")],
        [("a", STAGE), ("b AFTER a", TAKE), ("c AFTER b", FAIL)],
        [("a", f"INSERT INTO staging {ROWS}"), ("b AFTER a", f"{FAIL}; {TAKE}; TRUNCATE staging")],
        [
            ("a", f"INSERT INTO staging {ROWS}"),
            ("b AFTER a", f"{FAIL}; {TAKE}"),
            ("z FINALIZE = a", "DELETE FROM staging"),
        ],
        [("a", STAGE), ("b AFTER a", UPSERT), ("c AFTER a", f"{FAIL}; {TAKE}")],
        [
            ("a", f"DELETE FROM facts WHERE hour IN ({ROWS})"),
            ("b AFTER a", APPEND),
            ("c AFTER a", FAIL),
        ],
        [("a", FAIL), ("z FINALIZE = a", APPEND)],
    ],
    ids=["staged", "taken", "queued", "cleaned up", "upserted", "replaced", "finalizer"],
)
async def test_the_next_run_makes_up_for_a_failure(service, flow):
    assert (await fail_twice_and_mend(service, flow))["status"] == "SUCCEEDED"
    assert await facts(service) == [13, 14, 15]


@on_sqlite
async def test_a_run_whose_append_was_kept_is_resumed_without_it(service):
    await service.sql(tasks(("a", APPEND), ("b AFTER a", FAIL)))
    await an_hour_on(service)
    await service.sql(f"{MEND}; EXECUTE TASK a RETRY LAST AWAIT")
    await an_hour_on(service)
    assert await facts(service) == [13, 14]


@on_sqlite
@pytest.mark.parametrize("repair", ["EXECUTE TASK a RETRY LAST", "ALTER RUN '{}' REDO c"])
async def test_a_flow_waits_for_a_repair_where_neither_way_is_safe(service, repair):
    second = "INSERT INTO keyed SELECT hour FROM staging"
    flow = [("a", STAGE), ("b AFTER a", TAKE), ("c AFTER a", f"{FAIL}; {second}")]
    refused = await fail_twice_and_mend(service, flow)
    first = (await service.runs("a", 3))[0]
    assert "does not run again until this run is repaired" in first["message"]
    assert f"ALTER RUN '{first['run_id']}' RETRY" in refused["message"]
    await service.restart()
    assert f"until run {first['run_id']} is repaired" in str(await service.sql("EXPLAIN TASK a"))
    with pytest.raises(HeadraceError, match="must be repaired first"):
        await service.sql(f"ALTER RUN '{refused['run_id']}' RETRY")
    await service.sql(f"{repair.format(first['run_id'])} AWAIT")
    await an_hour_on(service)
    assert await facts(service) == await facts(service, "keyed") == [13, 14, 15, 16]


@on_sqlite
@pytest.mark.parametrize("finalizer", [[], [("z FINALIZE = a", "DELETE FROM staging")]])
async def test_a_run_whose_staged_rows_are_gone_is_only_redone(service, finalizer):
    await service.sql(tasks(("a", STAGE), ("b AFTER a", f"{FAIL}; {TAKE}"), *finalizer))
    first = (await an_hour_on(service))["run_id"]
    if not finalizer:
        await an_hour_on(service)
    with pytest.raises(HeadraceError, match=f"were staged.*'{first}' REDO a"):
        await service.sql(f"{MEND}; ALTER RUN '{first}' RETRY")
    await service.sql(f"ALTER RUN '{first}' REDO a AWAIT")
    assert await facts(service) == [13]


@on_postgres
async def test_a_routine_that_committed_above_a_failure_stops_its_flow(service):
    await service.sql(
        "CREATE PROCEDURE load(low text, high text) LANGUAGE sql AS $$ INSERT INTO facts "
        "SELECT hour::int FROM source WHERE hour > coalesce(low, '') AND hour <= high $$"
    )
    call = f"CALL load({INFO.format('LAST_SUCCESSFUL')}, {INFO.format('CURRENT')})"
    refused = await fail_twice_and_mend(service, [("a", call), ("b AFTER a", FAIL)])
    assert "must be repaired first" in refused["message"]
    await service.sql("EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
    assert await facts(service) == [13, 14, 15]


@on_sqlite
@pytest.mark.parametrize(
    ("skip", "mend"),
    [
        ("ALTER TASK b SUSPEND", "ALTER TASK b RESUME"),
        ("ALTER TASK b MODIFY WHEN FALSE", "ALTER TASK b REMOVE WHEN"),
    ],
)
async def test_rows_are_staged_again_for_a_task_that_was_skipped(service, skip, mend):
    await service.sql(tasks(("a", STAGE), ("b AFTER a", TAKE)))
    for step in (skip, mend, mend):
        await service.sql(step)
        await an_hour_on(service)
    assert await facts(service) == [13, 14, 15]


@on_sqlite
@pytest.mark.parametrize(
    "below",
    [
        [("b AFTER a WHEN (SELECT count(*) FROM staging) > 1", TAKE)],
        [("b AFTER a WHEN FALSE", TAKE), ("c AFTER a", UPSERT)],
    ],
    ids=["it looked at them", "another took them"],
)
async def test_rows_that_a_when_turned_away_are_not_staged_again(service, below):
    await service.sql(tasks(("a", STAGE), *below))
    for _ in range(2):
        await an_hour_on(service)
    assert await facts(service, "staging") == [14]


SHARED = [("a", STAGE), ("b AFTER a", TAKE), ("c AFTER a", UPSERT)]


@on_sqlite
@pytest.mark.parametrize(
    "flow",
    [
        SHARED,
        [("a TASK_AUTO_RETRY_ATTEMPTS = 2", STAGE), *SHARED[1:], "z FINALIZE = a"],
        [*SHARED[:2], "c AFTER a", ("d AFTER c", UPSERT)],
        [*SHARED, ("d AFTER b", FAIL)],
    ],
    ids=["its own", "retried", "those of one after it", "another has failed"],
)
async def test_a_flow_stops_to_keep_rows_for_a_suspended_task(service, flow):
    await service.sql(f"{tasks(*flow)} ALTER TASK c SUSPEND")
    first, second = [await an_hour_on(service) for _ in range(2)]
    assert (await service.statuses(first["run_id"]))["c"] == "FAILED"
    assert f"run {first['run_id']} must be repaired first" in second["message"]
    assert [row["id"] for row in await failures.by_flow(service.env.store)] == [first["run_id"]]
    with pytest.raises(HeadraceError, match="First: ALTER TASK c RESUME"):
        await service.sql("EXECUTE TASK a RETRY LAST")
    await service.sql(f"{MEND}; ALTER TASK c RESUME; EXECUTE TASK a RETRY LAST AWAIT")
    await an_hour_on(service)
    assert await facts(service) == await facts(service, "keyed") == [13, 14, 15]


@on_sqlite
async def test_a_repair_keeps_rows_for_a_task_that_has_since_been_resumed(service):
    await service.sql(tasks(SHARED[0], ("b AFTER a", f"{FAIL}; {TAKE}"), SHARED[2]))
    await service.sql("ALTER TASK c SUSPEND")
    await an_hour_on(service)
    await service.sql(f"{MEND}; ALTER TASK c RESUME")
    with pytest.raises(HeadraceError, match='task "c" failed: it was suspended'):
        await service.sql("EXECUTE TASK a RETRY LAST AWAIT")
    await service.sql("EXECUTE TASK a RETRY LAST AWAIT")
    assert await facts(service) == await facts(service, "keyed") == [13]


@on_sqlite
async def test_a_suspended_task_that_is_forced_goes_without_until_it_is_resumed(service):
    await service.sql(f"{tasks(*SHARED, 'd AFTER c')} ALTER TASK c SUSPEND")
    message = (await an_hour_on(service))["message"]
    await service.sql(message.partition("stays suspended: ")[2].partition("\n")[0] + " AWAIT")
    await service.restart()
    run = await an_hour_on(service)
    assert (run["status"], run["warnings"]) == ("SUCCEEDED", 1)
    assert await ran(service) == "a a b b"
    await service.sql(run["message"].partition("Before the next run: ")[2] + " AWAIT")
    await service.sql("ALTER TASK c SUSPEND")
    assert (await an_hour_on(service))["status"] == "FAILED"
    assert (await facts(service), await facts(service, "keyed")) == ([13, 14, 15], [14])


@on_sqlite
async def test_a_task_that_was_created_suspended_does_not_stop_its_flow(serve):
    service = await serve(clock=ManualClock(), service='dialect = "snowflake"')
    await service.sql(f"{HOURS} {tasks(*SHARED)} ALTER TASK b RESUME")
    run = await an_hour_on(service)
    assert (run["status"], run["warnings"]) == ("SUCCEEDED", 1)


@on_sqlite
@pytest.mark.parametrize("policy", ["ALLOW_CHILD_OVERLAP", "ALLOW_ALL_OVERLAP"])
@pytest.mark.parametrize(("body", "overlaps"), [(APPEND, False), (f"{STAGE}; {UPSERT}", True)])
async def test_runs_overlap_only_if_that_repeats_no_rows(service, policy, body, overlaps):
    await service.sql(tasks((f"a OVERLAP_POLICY = {policy}", body), "b AFTER a"))
    await service.sql("ALTER TASK b SET BREAKPOINT")
    first = (await an_hour_on(service))["run_id"]
    service.clock.advance("1h")
    second = await service.value("ALTER TASK b UNSET BREAKPOINT; EXECUTE TASK a")
    assert ("take turns" not in str(await service.sql("EXPLAIN TASK a"))) == overlaps
    if overlaps:
        await service.sql(f"WAIT '{second}'")
    await service.sql(f"ALTER RUN '{first}' CONTINUE AWAIT; WAIT '{second}'")
    assert await facts(service, "keyed" if overlaps else "facts") == [13, 14]


def random_flow(pick):
    """Return the statements of a flow, and the tables in which every row must end up."""
    statements, targets, stagers = [], [], []
    for n in range(pick.randint(2, 6)):
        own, parents = (
            f"table{n}",
            {f"t{p}" for p in pick.sample(range(n), min(n, pick.randint(1, 2)))},
        )
        kind, rows = pick.choice(["append", "upsert", "replace", "stage", "stage", "none"]), ROWS
        if stagers and pick.random() < 0.7:
            parents.add(f"t{(stager := pick.choice(stagers))}")
            rows = f"SELECT hour FROM table{stager} WHERE TRUE"
        insert = f"INSERT INTO {own} {rows}"
        body = {
            "append": insert,
            "upsert": f"{insert} AND hour NOT IN (SELECT hour FROM {own})",
            "replace": f"DELETE FROM {own} WHERE hour IN ({rows}); {insert}",
            "stage": f"DELETE FROM {own}; {insert}",
            "none": "SELECT 1",
        }[kind]
        stagers += [n] * (kind == "stage")
        targets += [own] * (kind not in ("stage", "none"))
        check = f"UPDATE health SET is_ok = {n} NOT IN (SELECT task FROM broken)"
        after = f"AFTER {', '.join(sorted(parents))}" if parents else ""
        statements += [
            f"CREATE TABLE {own} (hour INTEGER)",
            f"CREATE TASK t{n} {after} AS BEGIN {check}; {body}; END",
        ]
    return statements, targets


@on_sqlite
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
async def test_each_row_arrives_once_through_any_failures_and_repairs(service, seed):
    pick = random.Random(seed)
    statements, targets = random_flow(pick)
    await service.sql(
        "INSERT INTO source VALUES ('17'), ('18'), ('19'); CREATE TABLE broken (task INTEGER);"
        "CREATE TABLE health (is_ok BOOLEAN CHECK (is_ok)); INSERT INTO health VALUES (1);"
        + ";".join(statements)
    )
    runs = []
    for _ in range(6):
        await service.sql(f"DELETE FROM broken; INSERT INTO broken VALUES ({pick.randrange(7)})")
        runs.append((await an_hour_on(service, "t0"))["run_id"])
        if pick.random() < 0.4:
            await service.sql(f"UPDATE broken SET task = {pick.randrange(12)}")
            with suppress(HeadraceError):
                await service.sql(
                    f"EXECUTE TASK t0 RETRY GRAPH RUN GROUP '{pick.choice(runs)}' AWAIT"
                )
    with suppress(HeadraceError):
        await service.sql("DELETE FROM broken; EXECUTE TASK t0 RETRY LAST AWAIT")
    assert (await an_hour_on(service, "t0"))["status"] == "SUCCEEDED"
    for table in targets:
        assert await facts(service, table) == list(range(13, 20)), "\n".join(statements)
