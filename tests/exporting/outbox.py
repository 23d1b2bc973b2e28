"""A stage named `out`, as the recipient of its files sees it."""

import io
from datetime import UTC

import pytest

from engine.exporting.formats.base import Shape
from engine.exporting.formats.choose import format_for
from engine.language.options.export import FormatOptions
from engine.warehouse.databases import DATABASES
from engine.warehouse.types import ColumnType

STAGE = '[stages.out]\nurl = "out"\n'
BOTH_ROWS = "id,name\n1,a\n2,b\n"
SUFFIXES = ("csv", "tsv", "csv.gz", "json", "jsonl", "xlsx", "parquet")


def _on(dialects):
    """Run a test on each of these databases, and on SQLite alone among the quick tests."""
    marks = {each: [pytest.mark.slow] * (each != "sqlite") for each in dialects}
    return pytest.mark.parametrize("dialect", [pytest.param(d, marks=m) for d, m in marks.items()])


on_every_executor = _on(DATABASES)
#: On each database that has streams and savepoints.
everywhere = _on(["sqlite", "postgresql", "mysql"])


def numbers(count):
    """A query, for any of the databases, of `n` from 1 to at most 10,000."""
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    tables = ", ".join(f"({digits}) AS {name}" for name in "abce")
    every = f"SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS n FROM {tables}"
    return f"SELECT n FROM ({every}) AS every WHERE n <= {count} ORDER BY n"


def files_in(folder):
    """List every file, hidden ones too."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def written(name, kinds, rows, zone=UTC):
    """Give the bytes of a file with no stage and no database. `kinds` go by column."""
    columns = [(n, k if isinstance(k, ColumnType) else ColumnType(k)) for n, k in kinds.items()]
    encoder = format_for(FormatOptions.for_name(name), Shape(columns, zone, rows[:100]))
    writer = encoder.open(output := io.BytesIO())
    writer.write(encoder.encode(rows))
    writer.close()
    return output.getvalue()


class Outbox:
    def __init__(self, service):
        self.service = service
        self.sql = service.sql
        self.folder = service.folder / "out"

    def files(self):
        return files_in(self.folder)

    def text(self, path):
        return (self.folder / path).read_bytes().decode()

    def put(self, path, content):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(content)

    async def export(self, name, source, options=""):
        """Export to one file, and return its text."""
        await self.sql(f"COPY INTO @out/{name} FROM {source} {options} OVERWRITE = TRUE")
        return self.text(name)
