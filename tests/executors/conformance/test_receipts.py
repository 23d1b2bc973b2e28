"""A receipt commits with its transaction, and a second claim waits for the first."""

import asyncio

import pytest

from engine.warehouse.receipts import Effects
from tests.support.marks import on_every_executor

pytestmark = on_every_executor


@pytest.mark.parametrize("commits", [True, False])
async def test_a_second_claim_learns_what_became_of_the_first(warehouse, connection, commits):
    assert await connection.receipts.claim("key") is None
    await connection.receipts.carry("key", Effects("值"))
    async with warehouse.connect() as other:
        second = asyncio.ensure_future(other.receipts.claim("key"))
        assert not (await asyncio.wait([second], timeout=0.2))[0]
        await (connection.commit() if commits else connection.rollback())
        assert await second == (Effects("值") if commits else None)


async def test_receipts_are_found_and_pruned_between_bounds(connection):
    receipts = connection.receipts
    assert await receipts.between("a", "z") == []
    for key in ("a1", "b1", "b2", "c1"):
        await receipts.claim(key)
        await connection.commit()
    assert sorted(await receipts.between("a", "c", "%1")) == ["a1", "b1"]
    await receipts.prune("b", "c")
    assert sorted(await receipts.between("a", "z")) == ["a1", "c1"]
