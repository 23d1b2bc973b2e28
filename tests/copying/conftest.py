import pytest

from tests.copying.support import Pair, Side
from tests.support.service import Served
from tests.support.warehouses import url_of, warehouse_at


@pytest.fixture
def new_address(request, tmp_path):
    """Make an empty database of a kind: `new_address("mysql", "shop")`."""
    made = []

    def make(dialect, name):
        if dialect in ("sqlite", "duckdb"):
            return tmp_path / f"{name}.{'db' if dialect == 'sqlite' else 'duckdb'}"
        server = request.getfixturevalue("mariadb" if dialect == "mysql" else "postgres")
        url = server.new_database()
        made.extend([(server, url)] * (dialect == "postgresql"))
        return url

    yield make
    for server, url in made:
        server.drop_database(url)


@pytest.fixture
async def paired(new_address, tmp_path):
    """Start a service whose own warehouse is the target, beside the source `shop`."""
    pairs = []

    async def start(source, target, *, clock=None, more="", through=lambda url: url, **sections):
        theirs, ours = new_address(source, "shop"), new_address(target, "dw")
        served = Served(
            tmp_path / "service",
            ours,
            clock,
            service='default_warehouse = "main"',
            more=f'[warehouses.shop]\nurl = "{through(url_of(theirs))}"\n{more}',
            **sections,
        )
        sides = [Side(await warehouse_at(each).open(), each) for each in (theirs, ours)]
        pairs.append(Pair(served, *sides))
        await served.start()
        return pairs[-1]

    yield start
    for pair in pairs:
        await pair.service.stop()
        await pair.shop.connection.close()
        await pair.dw.connection.close()


@pytest.fixture
async def pair(paired, source, target):
    return await paired(source, target)


@pytest.fixture
async def warehouse_like(pair):
    """Open one more session in a side's database."""
    sides = []

    async def another(side):
        sides.append(Side(await warehouse_at(side.address).open(), side.address))
        return sides[-1]

    yield another
    for side in sides:
        await side.connection.close()
