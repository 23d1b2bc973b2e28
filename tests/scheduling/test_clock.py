import pytest
from structlog.testing import capture_logs

from tests.support.flows import task
from tests.support.latch import Latch
from tests.support.marks import on_postgres, on_sqlite
from tests.support.service import ManualClock, eventually


@pytest.fixture
def clock():
    return ManualClock("2027-03-01T12:00:01+00:00")


@pytest.fixture
async def service(serve, clock, connection):
    await connection.execute("CREATE TABLE t (x TEXT)")
    return await serve(clock=clock)


def planned(runs):
    return [run["scheduled_time"].strftime("%H:%M") for run in runs]


async def count_reaches(service, count):
    async def probe():
        return len(await service.sql("SHOW RUNS")) == count

    await eventually(probe, f"{count} runs")


@on_sqlite
async def test_ticks_fall_on_multiples_and_survive_a_restart(service, clock):
    await service.sql(task("a SCHEDULE = '10 minutes'"))
    for count in (1, 2):
        due = await service.value("SHOW TASKS", "next_run_time")
        await service.restart()
        assert await service.value("SHOW TASKS", "next_run_time") == due
        clock.advance("10m")
        runs = await service.runs("a", count)
    assert planned(runs) == ["12:10", "12:20"]
    assert {(run["trigger"], run["executor"]) for run in runs} == {("SCHEDULE", "system")}


@on_sqlite
async def test_snowflake_intervals_count_from_resume(serve, clock):
    service = await serve(clock=clock, service='dialect = "snowflake"')
    await service.sql("CREATE TASK a SCHEDULE = '10 minutes' AS SELECT 1")
    assert await service.value("SHOW TASKS", "next_run_time") is None
    clock.set("2027-03-01T13:03:00+00:00")
    await service.sql("ALTER TASK a RESUME")
    await service.restart()
    assert (await service.value("SHOW TASKS", "next_run_time")).strftime("%H:%M") == "13:13"


@on_sqlite
async def test_a_cron_without_a_zone_takes_the_services(serve, clock):
    service = await serve(clock=clock, service='timezone = "Asia/Shanghai"')
    await service.sql("""
        CREATE TASK a SCHEDULE = 'USING CRON 0 0 8 ? * WED' AS SELECT 1;
        CREATE TASK b SCHEDULE = 'using cron 0 8 * * WED wet' AS SELECT 1""")
    times = [time.isoformat() for time in await service.column("SHOW TASKS", "next_run_time")]
    assert times == ["2027-03-03T08:00:00+08:00", "2027-03-03T16:00:00+08:00"]


@on_sqlite
@pytest.mark.parametrize("policy", ["NONE", "LATEST"])
async def test_a_run_that_is_seconds_late_still_runs(service, clock, policy):
    await service.sql(task(f"a SCHEDULE = 'USING CRON 0 13 * * *' CATCHUP = {policy}"))
    clock.set("2027-03-01T13:00:05+00:00")
    [run] = await service.runs("a")
    assert run["status"] == "SUCCEEDED"
    assert (run["start_time"] - run["scheduled_time"]).seconds == 5


@on_sqlite
@pytest.mark.parametrize(
    ("policy", "ran", "missed"), [("NONE", 0, 36), ("LATEST", 1, 35), ("ALL", 36, 0)]
)
async def test_six_hours_down(service, clock, policy, ran, missed):
    await service.sql(task(f"a SCHEDULE = '10 minutes' CATCHUP = {policy}"))
    await service.stop()
    clock.advance("365m")
    await service.start()
    runs = await service.runs("a", ran + bool(missed))
    done = [run for run in runs if run["status"] == "SUCCEEDED"]
    assert len(done) == ran
    assert planned(done) == sorted(planned(done))
    assert [run["missed"] for run in runs if run not in done] == ([missed] if missed else [])


@on_sqlite
async def test_catching_up_all_goes_past_the_queues_limit(service, clock, monkeypatch):
    monkeypatch.setattr("engine.scheduling.clock.MAX_QUEUED_TICKS", 10)
    await service.sql(task("a SCHEDULE = '1 second' CATCHUP = ALL"))
    clock.advance("25s")
    assert len({run["scheduled_time"] for run in await service.runs("a", 25)}) == 25


@on_sqlite
async def test_ticks_that_pass_while_suspended_are_never_caught_up(service, clock):
    await service.sql(task("a SCHEDULE = '10 minutes' CATCHUP = ALL") + "ALTER TASK a SUSPEND")
    clock.advance("6h")
    await service.sql("ALTER TASK a RESUME")
    await service.restart()
    clock.advance("10m")
    assert planned(await service.runs("a")) == ["18:10"]


@on_sqlite
async def test_a_step_back_fires_nothing_twice_and_is_logged(service, clock):
    await service.sql(task("a SCHEDULE = 'USING CRON * * * * *'"))
    for count in (1, 2):
        clock.advance("1m")
        await service.runs("a", count)
    with capture_logs() as logs:
        clock.set("2027-03-01T12:00:01+00:00")
        for _ in range(3):
            await service.sql("ALTER TASK a SET COMMENT = 'x'; ALTER TASK a UNSET COMMENT")
            clock.advance("1m")
        runs = await service.runs("a", 3)
    assert planned(runs) == ["12:01", "12:02", "12:03"]
    assert any(entry["event"] == "the clock stepped" for entry in logs)


@on_sqlite
async def test_ten_years_forward_is_one_run_and_coming_back_stalls_nothing(service, clock):
    await service.sql(task("a SCHEDULE = '1 second'"))
    clock.advance("3650d")
    missed, run = await service.runs("a", 2)
    assert (missed["missed"], run["status"]) == (3650 * 86_400 - 1, "SUCCEEDED")
    clock.set("2027-03-01T12:05:00+00:00")

    async def replanned():
        return (await service.value("DESC TASK a", "next_run_time")).year == 2027

    await eventually(replanned)
    clock.advance("1s")
    assert "12:05" in planned(await service.runs("a", 3))


@on_postgres
async def test_ticks_behind_a_slow_run_are_recorded_and_never_burst(service, clock, latch):
    await service.sql(task("a SCHEDULE = '1 minute'", Latch.WAIT))
    for count in range(1, 12):
        clock.advance("1m")
        await count_reaches(service, count)
    await latch.holds(1)
    assert await service.value("SHOW TASKS", "last_run_status") == "EXECUTING"
    await latch.open()
    first, *skips = await service.runs("a", 11)
    assert [run["status"] for run in skips] == ["SKIPPED"] * 10
    assert all(first["run_id"] in run["message"] for run in skips)
    assert (await service.column("SHOW HISTORY FOR TASK a", "status")).count("SKIPPED") == 10
    assert await service.value("SELECT count(*) FROM t") == 1


@on_postgres
@pytest.mark.parametrize(
    ("option", "slow", "at_once"),
    [
        ("OVERLAP_POLICY = ALLOW_ALL_OVERLAP", "a", 2),
        ("ALLOW_OVERLAPPING_EXECUTION = TRUE", "a", 1),
        ("OVERLAP_POLICY = ALLOW_CHILD_OVERLAP", "b", 2),
        ("", "b", 1),
    ],
)
async def test_overlap_policies(service, clock, latch, option, slow, at_once):
    waits = {slow: Latch.WAIT}
    await service.sql(
        task(f"a SCHEDULE = '1 minute' {option}", waits.get("a"))
        + task("b AFTER a", waits.get("b"))
    )
    clock.advance("1m")
    await latch.holds(1)
    clock.advance("1m")
    await count_reaches(service, 2)
    await latch.holds(at_once)
    assert (await service.column("SHOW RUNS", "status")).count("EXECUTING") == at_once


@on_postgres
async def test_twenty_tasks_due_together_share_two_connections(service, clock):
    await service.reload(warehouse="max_concurrency = 2")
    await service.sql("".join(task(f"a{n} SCHEDULE = '1 minute'") for n in range(20)))
    clock.advance("1m")
    for n in range(20):
        assert (await service.runs(f"a{n}"))[0]["status"] == "SUCCEEDED"


@on_postgres
async def test_the_rest_of_a_burst_does_not_wait_for_slow_runs(service, clock, latch, monkeypatch):
    monkeypatch.setattr("engine.scheduling.clock._TICKS_AT_ONCE", 2)
    await service.sql("".join(task(f"a{n} SCHEDULE = '1 minute'", Latch.WAIT) for n in range(7)))
    clock.advance("1m")
    await count_reaches(service, 7)
    await latch.open()
    for n in range(7):
        assert (await service.runs(f"a{n}"))[0]["status"] == "SUCCEEDED"


@on_sqlite
async def test_a_flow_is_made_ready_before_its_tick(service):
    await service.sql(task("a SCHEDULE = '10 minutes'"))

    async def has_its_version():
        return "version" in vars(service.env.catalog.flow("a"))

    await eventually(has_its_version, "the flow to be ready")
    assert await service.sql("SHOW RUNS") == []
