"""Two warehouses, and a service that copies from one to the other."""

from itertools import product
from typing import NamedTuple

import pytest

from engine.model.errors import HeadraceError
from engine.warehouse.databases import DATABASES

WITH_STREAMS = ("postgresql", "mysql", "sqlite")


def between(sources, targets, quick=1):
    """Run a test on each pair. All but the first `quick` of them are slow tests."""
    sources, targets = ([each] if isinstance(each, str) else each for each in (sources, targets))
    pairs = [
        pytest.param(*each, marks=[pytest.mark.slow] * (number >= quick))
        for number, each in enumerate(product(sources, targets))
    ]
    return pytest.mark.parametrize(("source", "target"), pairs)


every_pair = between(DATABASES, DATABASES)
into_each = between("sqlite", DATABASES)
from_each = between(DATABASES, "postgresql")


class Side(NamedTuple):
    connection: object
    address: object

    @property
    def dialect(self):
        return self.connection.dialect

    async def run(self, *statements):
        """A name may be in double quotes on every database."""
        for statement in statements:
            await self.connection.execute(statement)

    async def rows(self, table, columns="*"):
        return await self.connection.fetch(f"SELECT {columns} FROM {table} ORDER BY 1")

    async def values(self, table):
        """Give a table's rows with the values that a copy would read from it."""
        async with self.connection.bulk.read(f"SELECT * FROM {table} ORDER BY 1") as stream:
            return [tuple(row) async for batch in stream for row in batch]


class Pair(NamedTuple):
    service: object
    shop: Side
    dw: Side

    async def copy(self, source, options="", into="t"):
        """Give how many rows were read, inserted, updated and deleted."""
        [row] = await self.service.sql(f"COPY INTO {into} FROM WAREHOUSE shop {source} {options}")
        return tuple(row.values())

    async def refusal(self, source, options="", into="t"):
        with pytest.raises(HeadraceError) as refused:
            await self.copy(source, options, into)
        return refused.value.message

    async def both(self, *statements):
        await self.shop.run(*statements)
        await self.dw.run(*statements)

    async def stream(self, options="SHOW_INITIAL_ROWS = TRUE", table="t"):
        await self.service.sql(f"CREATE STREAM s ON TABLE {table} WAREHOUSE = shop {options}")
