import pytest

from tests.web.console.visitor import Visitor


@pytest.fixture
def dialect():
    """The console does not care what the warehouse is."""
    return "sqlite"


@pytest.fixture
async def browse():
    """Make a visitor of a service: its admin, unless `logged_in` is False."""
    visitors = []

    async def make(served, logged_in=True):
        visitors.append(visitor := Visitor(served.service.url))
        if logged_in:
            await visitor.log_in("admin", served.service.token)
        return visitor

    yield make
    for visitor in visitors:
        await visitor.client.aclose()


@pytest.fixture
async def admin(browse, service):
    return await browse(service)
