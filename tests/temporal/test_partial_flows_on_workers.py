"""A service with no URL judges a flow that committed in part through its workers."""

import pytest

from tests.runs.repair.test_repeats import HOURS
from tests.support.marks import on_servers, on_sqlite
from tests.support.partial_flows import PartialFlows
from tests.support.service import ManualClock

pytestmark = pytest.mark.slow


@pytest.fixture
async def pair(fleet):
    await fleet.worker()
    service = await fleet.service(clock=ManualClock())
    await service.sql(f"{HOURS} CREATE TABLE t (x TEXT)")
    return service, service


@on_sqlite
class TestOnWorkers(PartialFlows):
    pass


@on_servers
async def test_a_worker_reads_a_servers_triggers(pair, connection):
    await PartialFlows().test_a_flow_is_blocked_until_it_is_repaired(pair, connection)
