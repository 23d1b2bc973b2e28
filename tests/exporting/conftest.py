import pytest

from tests.exporting.outbox import STAGE, Outbox


@pytest.fixture
async def out(serve):
    """A service whose stage `out` is a folder, and whose table `t` has two rows."""
    outbox = Outbox(await serve(more=STAGE))
    await outbox.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
    await outbox.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return outbox
