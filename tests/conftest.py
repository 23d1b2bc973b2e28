import gc
import os
import signal

import pytest
from argon2 import PasswordHasher
from hypothesis import settings

from tests.support import mariadb as mariadb_support
from tests.support.latch import Latch
from tests.support.postgres import MISSING, find_programs, running_postgres
from tests.support.service import Served
from tests.support.streams import Database
from tests.support.warehouses import warehouse_at

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection():
    gc.set_threshold(10_000)  # as `headrace serve` does


def pytest_collection_finish():
    gc.freeze()  # the tests and their imports stay for good


def pytest_sessionfinish(session):
    """On CI, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _forget_other_tests_clocks(monkeypatch):
    monkeypatch.setattr("engine.model.ids._last", 0)


@pytest.fixture(autouse=True)
def _hash_passwords_cheaply(monkeypatch):
    hasher = PasswordHasher(time_cost=1, memory_cost=1024, parallelism=1)
    monkeypatch.setattr("engine.catalog.passwords._hasher", hasher)


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None:
        pytest.skip(MISSING)
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    if mariadb_support.find_server() is None:
        pytest.skip(mariadb_support.MISSING)
    with mariadb_support.running_mariadb() as server:
        yield server


@pytest.fixture(params=os.environ.get("HEADRACE_TEST_DIALECTS", "sqlite postgresql").split())
def dialect(request):
    """Runs a test on SQLite and PostgreSQL. The marks in support/marks.py choose others."""
    return request.param


@pytest.fixture
def address(dialect, request, tmp_path):
    """An empty database: a file's path or a server's URL."""
    if dialect in ("sqlite", "duckdb"):
        yield tmp_path / ("warehouse.db" if dialect == "sqlite" else "warehouse.duckdb")
        return
    server = request.getfixturevalue("mariadb" if dialect == "mysql" else "postgres")
    yield (url := server.new_database())
    if dialect == "postgresql":  # at 8 MB each, a whole run would leave gigabytes
        server.drop_database(url)


@pytest.fixture
async def warehouse(address):
    opened = warehouse_at(address)
    yield opened
    await opened.close()


@pytest.fixture
async def connection(warehouse):
    """A session of the test's own in the warehouse."""
    opened = await warehouse.open()
    yield opened
    await opened.close()


@pytest.fixture
async def serve(tmp_path, address):
    """Start a service on the test's warehouse: `await serve(clock=..., more="[tasks.t] ...")`."""
    started = []

    async def start(clock=None, folder=tmp_path, **sections):
        started.append(Served(folder, address, clock, **sections))
        return await started[-1].start()

    yield start
    for served in started:
        await served.stop()


@pytest.fixture
async def service(serve):
    """A service with the plainest config and the real clock."""
    return await serve()


@pytest.fixture
async def latch(connection):
    shut = Latch(connection)
    await shut.shut()
    return shut


@pytest.fixture
async def db(warehouse, connection):
    ours = await warehouse.open()
    yield Database(connection, ours)
    await ours.close()


@pytest.fixture
async def stocked(db):
    """Table t, with three rows that are older than any stream."""
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)",
        "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')",
    )
    return db
