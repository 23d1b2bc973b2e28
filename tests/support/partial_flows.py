"""Flows that commit in part, as tests for any two services that share a state and a clock."""

import pytest

from engine.model.errors import HeadraceError
from tests.runs.repair.test_hidden_writes import REFILL, TAKER, add_trigger, take_turns
from tests.runs.repair.test_repeats import APPEND, SHARED, STAGE, UPSERT, facts
from tests.runs.test_windows import an_hour_on
from tests.support.flows import FAIL, MEND, tasks
from tests.support.service import eventually


class PartialFlows:
    """A subclass has a fixture `pair`, whose warehouse has the tables of HOURS, and `t`."""

    @pytest.mark.parametrize("body", [APPEND, REFILL], ids=["appends", "fires a trigger"])
    async def test_each_task_keeps_its_own_window(self, pair, connection, body):
        a, b = pair
        await add_trigger(connection)
        late = f"{FAIL}; {APPEND.replace('facts', 'staging')}"
        await a.sql(tasks(("a", body), ("b AFTER a", late)))
        assert [(await an_hour_on(each))["status"] for each in pair] == ["FAILED"] * 2
        await b.sql(MEND)
        assert [(await an_hour_on(each))["status"] for each in pair] == ["SUCCEEDED"] * 2
        assert await facts(a) == await facts(b, "staging") == [13, 14, 15, 16]

    async def test_a_flow_is_blocked_until_it_is_repaired(self, pair, connection):
        a, b = pair
        await add_trigger(connection, when="AFTER INSERT ON staging")
        await a.sql(tasks(("a", STAGE), TAKER))
        first = (await an_hour_on(a))["run_id"]
        await b.sql(MEND)
        for each in pair:
            assert f"run {first} must be repaired first" in (await an_hour_on(each))["message"]
        await b.sql("EXECUTE TASK a RETRY LAST AWAIT")
        await an_hour_on(a)
        assert await facts(a) == [13, 14, 15, 16]

    async def test_a_flow_stops_once_for_a_suspended_task(self, pair):
        a, b = pair
        await a.sql(f"{tasks(*SHARED)} ALTER TASK c SUSPEND")
        first = (await an_hour_on(b))["run_id"]
        with pytest.raises(HeadraceError, match="must be repaired first"):
            await a.sql("EXECUTE TASK a AWAIT")
        await a.sql(f"ALTER RUN '{first}' FORCE SUCCESS c AWAIT")
        assert [(await an_hour_on(each))["status"] for each in pair] == ["SUCCEEDED"] * 2
        assert await facts(a) == [13, 14, 15]

    @pytest.mark.parametrize("body", [APPEND, REFILL], ids=["appends", "fires a trigger"])
    async def test_runs_that_would_repeat_rows_take_turns(self, pair, connection, body):
        await add_trigger(connection)
        await pair[0].sql(tasks(("a OVERLAP_POLICY = ALLOW_ALL_OVERLAP", body), "b AFTER a"))
        await take_turns(*pair)

    async def test_runs_that_repeat_no_rows_overlap(self, pair):
        a, b = pair
        flow = tasks(("a OVERLAP_POLICY = ALLOW_ALL_OVERLAP", f"{STAGE}; {UPSERT}"), "b AFTER a")
        await a.sql(f"{flow} ALTER TASK b SET BREAKPOINT")
        await an_hour_on(a)
        assert (await an_hour_on(b))["status"] == "PAUSED"
        assert await facts(a, "keyed") == [13, 14]

    async def test_an_events_changes_wait_for_the_repair(self, pair, connection):
        a, b = pair
        await add_trigger(connection, when="AFTER INSERT ON staging")
        rows = "SELECT id FROM orders WHERE id BETWEEN SYSTEM$EVENT('from') AND SYSTEM$EVENT('to')"
        await a.sql(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY);"
            "CREATE EVENT e ON TABLE orders (id) EVERY = '20ms';"
            + tasks(("a EVENT = e", f"DELETE FROM staging; INSERT INTO staging {rows}"), TAKER)
        )

        async def reaches(count):
            a.clock.advance("1s")
            return len(await b.sql("SHOW RUNS FOR a")) >= count

        for count in (1, 2):
            await b.sql(f"INSERT INTO orders VALUES ({count})")
            await eventually(lambda count=count: reaches(count))
            last = (await b.runs("a", count))[-1]
        assert "must be repaired first" in last["message"]
        await b.sql(f"{MEND}; EXECUTE TASK a RETRY LAST AWAIT")
        await a.runs("a", 4)
        assert await facts(a) == [1, 2]
