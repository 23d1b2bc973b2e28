"""Here a test's warehouse is reached through PgBouncer in transaction mode."""

from contextlib import ExitStack

import asyncpg
import pytest

from tests.support.pgbouncer import MISSING, find_pgbouncer, running_pgbouncer


@pytest.fixture
def start_pgbouncer(postgres):
    if find_pgbouncer() is None:
        pytest.skip(MISSING)
    with ExitStack() as stack:
        yield lambda **more: stack.enter_context(running_pgbouncer(postgres.port, **more))


@pytest.fixture
def pool_size():
    """With one session in the pool, whatever a client leaves there meets the next."""
    return 1


@pytest.fixture
def direct(postgres):
    yield (url := postgres.new_database())
    postgres.drop_database(url)


@pytest.fixture
def address(direct, start_pgbouncer, pool_size):
    return start_pgbouncer(default_pool_size=pool_size).url(direct)


@pytest.fixture
async def application(address):
    """Another client of the pooler's, which knows nothing of Headrace."""
    client = await asyncpg.connect(f"{address}?application_name=shop", statement_cache_size=0)
    yield client
    client.terminate()
