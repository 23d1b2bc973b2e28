import pytest

from tests.support.proxy import proxied
from tests.support.service import Served


@pytest.fixture(autouse=True)
async def _tables(connection):
    """`t` takes each task's name. A task that inserts into `missing` fails until it is created."""
    await connection.execute("CREATE TABLE t (x TEXT)")


@pytest.fixture
async def proxy(address, postgres):
    async with proxied(address, postgres.port) as running:
        yield running


@pytest.fixture
async def behind(proxy, tmp_path):
    """A service that reaches its warehouse through the proxy."""
    served = await Served(tmp_path, proxy.url).start()
    await served.sql("CREATE TASK warm AS SELECT 1; EXECUTE TASK warm AWAIT")
    yield served
    await served.stop()
