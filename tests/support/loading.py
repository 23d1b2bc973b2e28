"""A stage named `inbox` and a warehouse, with no service between them."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest

from engine.copying.files.load import load_files
from engine.language import grammar
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, tokenize
from engine.loading.context import LoadContext
from engine.loading.purge import purge
from engine.model.names import Name
from engine.model.stages import StageDef

NOW = 1_774_449_000_000_000  # 2026-03-25 14:30 UTC
#: On every database, and among the quick tests on the two that are quickest.
on_each = pytest.mark.parametrize(
    "dialect",
    [
        "sqlite",
        "postgresql",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("mysql", "duckdb")),
    ],
)


def parse(sql):
    return grammar.parse(Cursor.over(Source(sql)))


def table(*ids):
    return "id,name\n" + "".join(f"{each},x\n" for each in ids)


async def ids(inbox):
    return [row[0] for row in await inbox.rows()]


async def run_sql(connection, sql):
    """Run a statement as Headrace does, so that the record of loaded files follows it."""
    tokens = list(tokenize(Source(sql)))
    if await connection.records.run_own(tokens) is None:
        async with connection.records.keeping(tokens):
            await connection.execute(sql)


def comparable(value):
    """Bring both warehouses' values to the forms in which SQLite gives them."""
    if isinstance(value, datetime):
        return value.isoformat(" ")
    if isinstance(value, date | time):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else value


class Inbox:
    def __init__(self, base: Path, connection):
        self.base = base
        self.connection = connection
        self.folder = base / "inbox"
        self.folder.mkdir(exist_ok=True)
        self.stage = StageDef(Name("inbox"), "inbox")
        self.formats = {}
        self.context = {"zone": UTC, "now": NOW}

    def drop(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    async def create(self, columns):
        await self.connection.execute(f"CREATE TABLE t ({columns})")

    async def run(self, sql, connection=None):
        """Run the statement and no more: nothing is purged."""
        context = LoadContext(
            lambda _: self.stage, lambda name: self.formats[name.key], self.base, **self.context
        )
        return await load_files(parse(sql), connection or self.connection, context)

    async def copy(self, options="", sql="COPY INTO t FROM @inbox"):
        """Return the result's rows, as dicts."""
        loaded = await self.run(f"{sql} {options}")
        await purge(loaded.purge)
        self.result = loaded.result
        return [dict(zip(self.result.columns, row, strict=True)) for row in self.result.rows]

    async def rows(self, query="SELECT * FROM t ORDER BY 1"):
        return [tuple(map(comparable, row)) for row in await self.connection.fetch(query)]

    async def load(self, columns, content, file_format="", name="a.csv", options=""):
        """Create the table, load one file, and return the table's rows."""
        await self.create(columns)
        self.drop(name, content)
        await self.copy(f"FILE_FORMAT = ({file_format}) {options}")
        return await self.rows()
