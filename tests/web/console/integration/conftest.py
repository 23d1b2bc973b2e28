from dataclasses import dataclass

import pytest

from tests.executors.mysql.conftest import Gate
from tests.support.latch import Latch
from tests.support.service import ManualClock, Served
from tests.temporal.conftest import (
    Fleet,
    shared_temporal,  # noqa: F401 (a fixture)
)
from tests.web.console.visitor import Visitor


@dataclass
class Site:
    """An installation, with one operator who presses buttons and another who only watches."""

    service: Served
    operator: Visitor
    watcher: Visitor
    #: A task whose body has `wait` stops there until `hold` is opened.
    hold: Latch | Gate
    wait: str
    #: The node that is to drive the runs, where there are several.
    node: str | None


@pytest.fixture
async def services(layout, request, serve, address, tmp_path):
    """The services that the operator and the watcher use. Their clock stands still."""
    clock = ManualClock()
    if layout.startswith("node"):
        state = request.getfixturevalue("postgres").new_database()
        own = f'state = "{state}"\nlease = "1m"\nnode = "{{}}"'
        yield [await serve(clock, tmp_path / name, service=own.format(name)) for name in "ab"]
    elif layout == "worker":
        fleet = Fleet(tmp_path, request.getfixturevalue("shared_temporal"), address)
        try:
            await fleet.worker()
            yield [await fleet.service(clock=clock)] * 2
        finally:
            await fleet.close()
    else:
        yield [await serve(clock)] * 2


@pytest.fixture
async def site(layout, dialect, services, connection, browse):
    await connection.execute("CREATE TABLE t (x TEXT)")
    if dialect == "mysql":
        await connection.execute("DO GET_LOCK(DATABASE(), 0)")
        hold, wait = Gate(connection), Gate.wait
    else:
        hold, wait = Latch(connection), Latch.WAIT
        await hold.shut()
    operator, watcher = [await browse(each) for each in services]
    operator.client.timeout = watcher.client.timeout = 60
    node = layout.removeprefix("node ") if layout.startswith("node") else None
    return Site(services[0], operator, watcher, hold, wait, node)
