import re

import pytest

from tests.support.loading import Inbox
from tests.support.warehouses import warehouse_at


class MysqlInbox(Inbox):
    """Makes the tests' tables with MySQL's names for the same types."""

    async def create(self, columns):
        names = {
            "NUMERIC": "DECIMAL(30, 9)",
            "TIMESTAMP": "DATETIME(6)",
            "TIMESTAMPTZ": "TIMESTAMP",
        }
        await super().create(re.sub(r"\b\w+\b(?!\()", lambda m: names.get(m[0], m[0]), columns))


@pytest.fixture(autouse=True)
def _no_wait_for_a_last_line(monkeypatch):
    monkeypatch.setattr("engine.loading.changes.arrival.QUIET_SECONDS", 0)


@pytest.fixture(scope="session")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture
async def inbox(dialect, request, tmp_path):
    """These tests are many and short, so they empty one database instead of each making one."""

    address = request.getfixturevalue("shared_database" if dialect == "postgresql" else "address")
    warehouse = warehouse_at(address)
    connection = await warehouse.open()
    try:
        if dialect == "sqlite":
            await connection.execute("PRAGMA synchronous = OFF")
        elif dialect == "postgresql":
            await connection.execute(
                "DROP SCHEMA IF EXISTS public, headrace CASCADE; CREATE SCHEMA public"
            )
        inbox = (MysqlInbox if dialect == "mysql" else Inbox)(tmp_path, connection)
        inbox.warehouse = warehouse
        yield inbox
    finally:
        await connection.close()
        await warehouse.close()
