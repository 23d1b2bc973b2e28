"""MariaDB hides a table from a transaction while another client's DDL holds it."""

import asyncio

import pytest

from engine.steps.warehouse_session import despite_conflicts
from engine.streams import registry
from tests.support.marks import on_mysql

pytestmark = on_mysql


@pytest.mark.slow
async def test_a_table_under_ddl_seems_neither_gone_nor_unfit(stocked):
    db = stocked
    stream = await db.stream()
    entry = await registry.get(registry.capture_of(db.ours, stream.name), stream.name)

    async def look():
        async with db.ours.transaction():
            await registry.hold(entry.capture, stream.name)
            return await entry.survey()

    altering = asyncio.create_task(db.write(*["TRUNCATE t", "ALTER TABLE t FORCE"] * 50))
    try:
        while not altering.done():
            found = await despite_conflicts(db.ours, look)
            assert found.shape or found.behind
    finally:
        await altering


async def test_a_table_that_is_gone_does_not_stop_its_last_changes(stocked):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "DROP TABLE t")
    assert await db.take("id") == [(4,)]
