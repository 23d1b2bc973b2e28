"""The sums of pairs show an exchange of values, and nothing of the columns that are left out."""

import random

from engine.streams import postgres_pairs as pairs
from engine.streams.layout import Field
from tests.support.marks import on_postgres

pytestmark = on_postgres


async def sums_of(connection, rows):
    fields = [Field(slot, "", "", "integer") for slot in rows[0]]
    values = ", ".join(f"({', '.join(map(str, row.values()))})" for row in rows)
    hashes = f"SELECT * FROM (VALUES {values}) r ({', '.join(each.column for each in fields)})"
    totals = ", ".join(f"sum({each})" for each in pairs.NAMES)
    [found] = await connection.fetch(
        f"SELECT {totals} FROM ({pairs.with_totals(fields, hashes)}) r"
    )
    return map(int, found)


async def test_an_exchange_is_found_whichever_columns_come_and_go(connection):
    chance = random.Random(0)

    def some_hash():
        return chance.randrange(-(2**31), 2**31)

    for _ in range(60):
        slots = chance.sample(range(1, 1601), chance.randint(9, 40))
        changed = slots[: chance.randrange(8)]
        dropped, added = changed[::2], changed[1::2]
        moved, other = chance.sample(slots[len(changed) :], 2)
        shared = {slot: some_hash() for slot in slots if slot not in changed}
        rows = [shared | {moved: some_hash(), other: some_hash()} for _ in range(3)]
        before = [row | {slot: some_hash() for slot in dropped} for row in rows]
        after = [row | {slot: some_hash() for slot in added} for row in rows]
        if is_swapped := chance.random() < 0.5:
            after[0][moved], after[1][moved] = after[1][moved], after[0][moved]
        both = [await sums_of(connection, each) for each in (before, after)]
        surpluses = {name: new - old for name, old, new in zip(pairs.NAMES, *both, strict=True)}
        assert pairs.differ(surpluses, changed) is is_swapped
