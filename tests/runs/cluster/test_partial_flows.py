"""What one node learns of a flow that committed in part holds on the others."""

import pytest

from tests.runs.repair.test_hidden_writes import TAKER, add_trigger
from tests.runs.repair.test_repeats import APPEND, HOURS, STAGE, facts
from tests.runs.test_windows import an_hour_on
from tests.support.flows import FAIL, MEND, tasks
from tests.support.partial_flows import PartialFlows
from tests.support.service import ManualClock


@pytest.mark.slow
class TestOnNodes(PartialFlows):
    @pytest.fixture
    async def pair(self, node):
        clock = ManualClock()
        a, b = [await node(name, clock=clock) for name in "ab"]
        await a.sql(HOURS)
        return a, b

    async def test_the_node_that_takes_a_run_over_judges_it(self, pair, connection):
        await add_trigger(connection, when="AFTER INSERT ON staging")
        await pair[0].sql(f"{tasks(('a', STAGE), TAKER, 'c AFTER a')} {MEND}; ALTER TASK b SUSPEND")
        await pair[0].sql("ALTER TASK c SET BREAKPOINT")
        first = (await an_hour_on(pair[0]))["run_id"]
        gone, left = sorted(pair, key=lambda each: not each.service.runner.drivers[first].task)
        await gone.service.runner.drain()
        await gone.stop()
        await left.sql(f"ALTER TASK c UNSET BREAKPOINT; ALTER RUN '{first}' CONTINUE")
        assert 'task "b" failed: it was suspended' in (await left.runs("a"))[0]["message"]
        await left.sql("ALTER TASK b RESUME; EXECUTE TASK a RETRY LAST AWAIT")
        await an_hour_on(left)
        assert await facts(left) == [13, 14]

    async def test_ticks_on_either_node_append_each_row_once(self, pair):
        a, b = pair
        root = "a SCHEDULE = '1 hour' OVERLAP_POLICY = ALLOW_ALL_OVERLAP CATCHUP = ALL"
        await a.sql(tasks((root, APPEND), ("b AFTER a", FAIL)))
        await b.sql("SHOW TASKS")
        a.clock.advance("181m")
        assert [run["status"] for run in await b.runs("a", 3)] == ["FAILED"] * 3
        assert await facts(a) == [13, 14, 15]
