"""Random values of every mapped type, between every pair of databases and back."""

import json
import math
import random
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from engine.model.names import TableName
from engine.warehouse.bulk import as_single
from engine.warehouse.types import Kind
from tests.copying.support import every_pair

ROWS = 60
AWKWARD = [
    "",
    " ",
    "\\",
    "\\N",
    "\\.",
    "NULL",
    "\t",
    "\n",
    "\r\n",
    '"',
    "'",
    ",",
    "é",
    "数",
    "😀",
    "1e3",
    "007",
]
DIALECTS = ("postgresql", "mysql", "sqlite", "duckdb")


def whole(low, high):
    return lambda r: r.choice([low, high, 0, r.randint(low, high)])


def decimal(digits, scale):
    most = 10**digits - 1
    return lambda r: Decimal(f"{whole(-most, most)(r)}e-{scale}")


def floating(code):
    def draw(r):
        [value] = struct.unpack(code, r.randbytes(struct.calcsize(code)))
        return r.choice([value if math.isfinite(value) else 0.0, 0.5, -1.0, 16777216.0])

    return draw


def text(r):
    return "".join(r.choices(AWKWARD, k=r.randrange(4)))


def moment(r, first=1, last=9999):
    start = datetime(r.randint(first, last - 1), 1, 1)  # noqa: DTZ001
    return start + timedelta(microseconds=r.randrange(365 * 86_400 * 10**6))


def span(r):
    fraction = f".{r.randrange(1, 10**6):06}"
    return f"{r.choice(['', '-'])}{r.randrange(1, 838):02}:{r.randrange(60):02}:00{fraction}"


def document(r):
    return json.dumps(r.choice([None, 1.5, text(r), {"k": [text(r), True, 2**53]}]))


#: How a value is drawn, and its type on each of DIALECTS that has one.
TYPES = [
    (whole(-128, 127), None, "TINYINT", None, "TINYINT"),
    (whole(0, 255), None, "TINYINT UNSIGNED", None, "UTINYINT"),
    (whole(-(2**15), 2**15 - 1), "SMALLINT", "SMALLINT", None, "SMALLINT"),
    (whole(-(2**23), 2**23 - 1), None, "MEDIUMINT", None, None),
    (whole(-(2**31), 2**31 - 1), "INTEGER", "INTEGER", None, "INTEGER"),
    (whole(0, 2**32 - 1), None, "INTEGER UNSIGNED", None, "UINTEGER"),
    (whole(-(2**63), 2**63 - 1), "BIGINT", "BIGINT", "INTEGER", "BIGINT"),
    (whole(0, 2**64 - 1), None, "BIGINT UNSIGNED", None, "UBIGINT"),
    (whole(0, 2**64 - 1), None, "BIT(64)", None, None),
    (whole(-(2**127) + 1, 2**127 - 1), None, None, None, "HUGEINT"),
    (decimal(15, 4), *["DECIMAL(15, 4)"] * 4),
    (decimal(38, 10), "DECIMAL(38, 10)", "DECIMAL(38, 10)", None, "DECIMAL(38, 10)"),
    (decimal(65, 30), "DECIMAL(65, 30)", "DECIMAL(65, 30)", None, None),
    (decimal(30, 12), "NUMERIC", None, None, None),
    (floating("f"), "REAL", "FLOAT", None, "FLOAT"),
    (floating("d"), "DOUBLE PRECISION", "DOUBLE", "REAL", "DOUBLE"),
    (lambda r: r.random() < 0.5, "BOOLEAN", "BIT(1)", "BOOLEAN", "BOOLEAN"),
    (text, *["TEXT"] * 4),
    (text, *["VARCHAR(12)"] * 4),
    (lambda r: r.randbytes(r.randrange(9)), "BYTEA", "BLOB", "BLOB", "BLOB"),
    (lambda r: moment(r).date(), *["DATE"] * 4),
    (lambda r: moment(r).time(), "TIME", None, "TIME", "TIME"),
    (moment, "TIMESTAMP", "DATETIME(6)", "TIMESTAMP", "TIMESTAMP"),
    (
        lambda r: moment(r, 1971, 2038).replace(tzinfo=UTC),
        *("TIMESTAMPTZ", "TIMESTAMP(6) NULL", "TIMESTAMPTZ", "TIMESTAMPTZ"),
    ),
    (span, "INTERVAL", "TIME(6)", None, "INTERVAL"),
    (lambda r: str(uuid.UUID(bytes=r.randbytes(16))), "UUID", None, None, "UUID"),
    (document, "JSONB", "JSON", "JSON TEXT", "JSON"),
]


def cell(value):
    if isinstance(value, bool):
        return int(value)
    return (
        format(value, "f")
        if isinstance(value, Decimal)
        else (str(value) if isinstance(value, date | time) else value)
    )


def comparable(value, column, wanted):
    """Read a value as the kind that was written, where its new column is of another."""
    if value is None:
        return None
    if isinstance(wanted, float):
        return as_single(value) if column.bits == 32 else value
    if isinstance(wanted, Decimal | int):
        return Decimal(value)
    if isinstance(wanted, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    if column.kind is Kind.INTERVAL or isinstance(wanted, time):
        return str(value).rstrip("0").rstrip(".") if "." in str(value) else str(value)
    return json.loads(value) if column.kind is Kind.JSON else value


@every_pair
async def test_every_value_arrives_exactly_and_comes_back(pair, source, target):
    chance, shop = random.Random(f"{source} {target}"), pair.shop.connection
    usable = [(draw, kind) for draw, *kinds in TYPES if (kind := kinds[DIALECTS.index(source)])]
    declared = ", ".join(f"c{number} {kind}" for number, (_, kind) in enumerate(usable))
    for table in ("t", "back"):
        await pair.shop.run(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {declared})")
    types = await shop.tables.types(await shop.describe(TableName("t")))
    rows = [
        [number, *(draw(chance) if chance.random() < 0.9 else None for draw, _ in usable)]
        for number in range(ROWS)
    ]

    async def cells():
        yield dict(
            zip(types, ([*map(cell, each)] for each in zip(*rows, strict=True)), strict=True)
        )

    async with shop.transaction():
        await shop.bulk.write(TableName("t"), {n: each.kind for n, each in types.items()}, cells())
    await pair.copy("t", "SCHEMA_EVOLUTION = TRUE")
    await pair.copy("(SELECT * FROM t)", "SCHEMA_EVOLUTION = TRUE", "queried")
    assert await pair.copy("t", "MERGE_ON = (id) SCHEMA_EVOLUTION = TRUE") == (ROWS, 0, 0, 0)
    await pair.service.sql("USE WAREHOUSE shop; COPY INTO back FROM WAREHOUSE main t")
    for side, table in [(pair.dw, "t"), (pair.dw, "queried"), (pair.shop, "back")]:
        for found, written in zip(await side.values(table), rows, strict=True):
            for value, wanted, (name, column) in zip(found, written, types.items(), strict=True):
                pairs = [comparable(each, column, wanted) for each in (value, wanted)]
                assert pairs[0] == pairs[1], (table, name, column.native)
