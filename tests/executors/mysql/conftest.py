import pytest

from tests.support.service import eventually


@pytest.fixture
def dialect():
    return "mysql"


class Gate:
    """A body that runs `gate.wait` stops there until the gate is opened."""

    wait = "DO GET_LOCK(DATABASE(), 100), RELEASE_LOCK(DATABASE())"

    def __init__(self, connection):
        self._connection = connection

    async def holds(self, count):
        async def probe():
            return len(await self.waiting()) == count

        await eventually(probe, f"{count} statement(s) at the gate")

    async def waiting(self):
        rows = await self._connection.fetch(
            "SELECT id FROM information_schema.processlist"
            " WHERE db = DATABASE() AND state = 'User lock'"
        )
        return [session for (session,) in rows]

    async def open(self):
        await self._connection.execute("DO RELEASE_LOCK(DATABASE())")


@pytest.fixture
async def gate(connection):
    await connection.execute("DO GET_LOCK(DATABASE(), 0)")
    return Gate(connection)
