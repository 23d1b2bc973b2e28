import pytest


@pytest.fixture
def dialect():
    return "postgresql"


@pytest.fixture
def state(postgres):
    return postgres.new_database()


@pytest.fixture(autouse=True)
async def _tables(connection):
    await connection.execute("CREATE TABLE t (x TEXT)")


@pytest.fixture
def node(serve, state, tmp_path):
    """Start a node of this name on the shared state, inside the test's event loop."""

    def start(name, service="", **sections):
        own = f'state = "{state}"\nnode = "{name}"\n{service}'
        return serve(folder=tmp_path / name, service=own, **sections)

    return start
