"""What users drop: CSV, JSON, workbooks and Parquet.

An input's first line is the end of a COPY INTO statement, and the rest is the file. It is read and
converted as for PostgreSQL and for SQLite, and written to neither.
"""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow
from pyarrow import parquet

from engine.language.grammar import parse
from engine.language.options.copy import LoadOptions
from engine.language.options.copy_select import Metadata
from engine.language.statements.copy import CopyInto
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source as Text
from engine.loading.batches import Cells, as_csv
from engine.loading.formats.choose import open_contents
from engine.loading.plan import make_plan
from engine.loading.source import Source
from engine.loading.values.converter import Converter
from engine.loading.values.readers import typed
from engine.model.names import TableName
from engine.stages.folder import Folder
from engine.warehouse.connection import Column, Table
from engine.warehouse.databases import executor_of

_ZONE = ZoneInfo("Europe/Paris")
_MOMENT = datetime.fromisoformat("2026-03-25 14:30:05")
#: Each column's type, and a value as a program holds it and as people in two places write it.
_COLUMNS: dict[str, tuple[str, Any, str, str]] = {
    "id": ("integer", 7, "1,234", "12"),
    "dock": ("varchar(20)", "harbour", 'the "old" mill', "Gare; nord"),
    "fee": ("numeric", Decimal("2.50"), "($1,234.50)", "1.234,5 €"),
    "ratio": ("real", 0.125, "1.2e3", "0,5"),
    "day": ("date", date(2026, 3, 25), "25 Mar 2026", "25.03.2026"),
    "at": ("timestamp", _MOMENT, "3/25/2026 2:30 PM", "2026年3月25日 14:30"),
    "seen": ("timestamptz", _MOMENT, "1774449005", "2026-03-25T14:30:05.25+01:00"),
    "opens": ("time", time(8, 30), "8:30 am", "08:30:00"),
    "paid": ("boolean", True, "yes", "WAHR"),
    "extra": ("jsonb", '{"a": [1]}', "[1.5, null]", "{}"),
    "code": ("bytea", "00ff", "0x1f", ""),
    "tags": ("text[]", "{a,b}", "{}", "\\N"),
    "other": ("", "x", "1", "2"),
}
_TABLE = Table(
    TableName("t"),
    tuple(Column(name, kind, True, name == "seen", False) for name, (kind, *_) in _COLUMNS.items()),
    primary_key=(),
    is_view=False,
)
_RECORD = {name: value for name, (_, value, *_) in _COLUMNS.items()}
_FACTS = dict.fromkeys(Metadata, str(_MOMENT))
_WHOLE = b"FROM @s\n"
_PICKED = b"(id, day) FROM (SELECT $1:a.b[0]::int, TRY_TO_DATE($1:day, 'DD/MM/YY') FROM @s)\n"
_PART = b"\n\0PART "


def _with(options: str, columns: str = "") -> bytes:
    return f"{columns} FROM @s FILE_FORMAT = ({options})\n".encode()


def _csv(delimiter: str, *spellings: int) -> bytes:
    rows = [list(_COLUMNS), *([str(c[n]) for c in _COLUMNS.values()] for n in spellings)]

    def field(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if {delimiter, '"'} & set(text) else text

    return "".join(delimiter.join(map(field, row)) + "\r\n" for row in rows).encode()


def csv_samples() -> Iterator[bytes]:
    plain = _csv(",", 1, 2)
    for content in (plain, _csv(";", 3, 3), b"Trips\n\n" + _csv("\t", 1), _csv(",", *[1] * 90)):
        yield _WHOLE + content
    for compress in (gzip.compress, bz2.compress, lzma.compress):
        yield _WHOLE + compress(plain)
    few = "(id, dock, fee)"
    yield _with("", few) + b"sep=|\n1|a|2.5\n2|b|1\nTotal||3.5\n"
    yield _with("SKIP_HEADER = 1 SKIP_FOOTER = 1", few) + b'a,b,c\n1,"x\ny",2\nend\n'
    yield _with(r"ESCAPE = '\' ESCAPE_UNENCLOSED_FIELD = '^'", few) + b'1,"a\\"",2\n2,b^,c,3\n'
    yield _with("FIELD_DELIMITER = '::' RECORD_DELIMITER = '~'", few) + b"1::a::2~2::b::3~"
    yield _with("ENCODING = 'UTF16' NULL_IF = ('-')", few) + "1\tä\t-\n".encode("utf-16")
    yield _with("DATE_FORMAT = 'DD-MON-YY'", "(day, at)") + b"25-Mar-26,25-Mar-26 14:30\n"
    yield _with("DATE_FORMAT = 'EXCEL' DECIMAL_SEPARATOR = ','", "(at, fee)") + b"46106,5;2,5\n"
    yield b"(id, dock) FROM (SELECT $2 * 2, METADATA$FILE_ROW_NUMBER FROM @s)\na,1\nb,2\n"


def json_samples() -> Iterator[bytes]:
    record = json.dumps(_RECORD | {"extra": {"a": [1.5]}, "tags": ["a"]}, default=str).encode()
    for content in (b"[%b]", b"%b\n{}\n", b'{"data": [%b], "page": 1}'):
        yield _WHOLE + content % record
    yield (
        _with("TYPE = JSON", "(id, fee, day, other)") + b'{"id": 1e2, "fee": 2.5, "day": 20260325}'
    )
    yield _with("TYPE = JSON STRIP_OUTER_ARRAY = FALSE", "(extra)") + b'[1, "\\u00e9", {"a": null}]'
    yield _PICKED + b'{"a": {"b": [1]}, "day": "25/03/26"}\n{"a": 1}\n'


def workbook_samples() -> Iterator[bytes]:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row in (["Trips"], list(_RECORD), list(_RECORD.values()), [8, "mill"]):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    saved = io.BytesIO()
    book.save(saved)
    yield _WHOLE + saved.getvalue()
    # Almost any change breaks an archive's checksums, so its parts are mutated unpacked too.
    with zipfile.ZipFile(saved) as archive:
        names = [name for name in archive.namelist() if not name.startswith(("doc", "xl/theme"))]
        parts = b"".join(_PART + name.encode() + b"\n" + archive.read(name) for name in names)
    yield _WHOLE + parts
    yield _with("SHEET = 1") + parts.replace(b"<v>8</v>", b"<f>A3+1</f><v>8</v>")


def parquet_samples() -> Iterator[bytes]:
    nested = {"a": {"b": [1]}, "day": "25/03/26", "extra": {"k": 1.5}, "tags": ["a"]}
    for head, record in ((_WHOLE, _RECORD), (_PICKED, nested), (_WHOLE, {"id": 1, "at": _MOMENT})):
        for compression in ("none", "snappy"):
            saved = io.BytesIO()
            table = pyarrow.Table.from_pylist([record] * 3)
            parquet.write_table(table, saved, compression=compression, store_schema=False)
            yield head + saved.getvalue()


def _packed(parts: bytes) -> bytes:
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        named = (part.partition(b"\n") for part in parts.split(_PART)[1:])
        for name, content in {name[:99].split(b"\0")[0]: rest for name, _, rest in named}.items():
            archive.writestr(name.decode("ascii", "ignore") or "part", content)
    return saved.getvalue()


def read_file(data: bytes, folder: Path) -> None:
    tail, _, content = data.partition(b"\n")
    statement = parse(Cursor.over(Text(f"COPY INTO t {tail.decode(errors='ignore')}")))
    assert isinstance(statement, CopyInto)
    options = LoadOptions.of(statement.options.get("file_format", {}) | statement.options)
    is_unpacked = (b"\n" + content).startswith((_PART, b"\n" + _PART))
    (folder / "file").write_bytes(_packed(b"\n" + content) if is_unpacked else content)
    storage = Folder(folder, folder)
    for dialect in ("postgresql", "sqlite"):
        plan = make_plan(statement, _TABLE, options, executor_of(dialect), _ZONE)
        with closing(Source(storage, storage.look("file"), options)) as source:
            contents = open_contents(source, plan.wanted)
            for batch in Converter(plan, contents, _FACTS).batches(clean=dialect == "postgresql"):
                if not isinstance(batch, Cells):
                    continue
                for key, values in batch.columns.items():
                    for value in values:
                        typed(value, plan.inputs[key].target.kind)
                if dialect == "postgresql" and batch.lines:
                    as_csv(batch.columns, contents.delimiter)
                "".join(problem.text for problem in batch.problems).encode()
            "".join(contents.notes).encode()
