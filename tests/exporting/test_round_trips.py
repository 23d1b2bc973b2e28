"""Random values of every type go through each format, and load back as they were."""

import gzip
import json
import random
import struct
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from engine.exporting import export
from tests.exporting.outbox import STAGE, SUFFIXES, Outbox
from tests.support.marks import on_every_executor, on_postgres

PIECES = [
    *"ab ,;|\t\n\r\"'\\=+-@(é汉😀\v\xa0",
    "NULL",
    "\\N",
    "\\.",
    "_x000A_",
    "SUM(",
    "007",
    "1e5",
]
#: Without these, a load of CSV or of a sheet trims text, and takes \N for NULL.
AS_WRITTEN = "NULL_IF = () TRIM_SPACE = FALSE"
#: The column's type on PostgreSQL, MySQL, SQLite and DuckDB.
TYPES = {
    "small": ("smallint",) * 4,
    "big": ("bigint",) * 4,
    "huge": ("numeric(20)", "bigint unsigned", None, "ubigint"),
    "price": ("decimal(12, 2)",) * 4,
    "fine": ("decimal(38, 20)", "decimal(38, 20)", None, "decimal(38, 20)"),
    "single": ("real", "float", None, "real"),
    "wide": ("double precision", "double", "real", "double"),
    "flag": ("boolean",) * 4,
    "words": ("text",) * 4,
    "data": ("bytea", "blob", "blob", "blob"),
    "day": ("date",) * 4,
    "clock": ("time", "time(6)", "time", "time"),
    "stamp": ("timestamp", "datetime(6)", "timestamp", "timestamp"),
    "instant": ("timestamptz", "timestamp(6) NULL", "timestamptz", "timestamptz"),
    "span": ("interval", "time(6)", None, "interval"),
    "uid": ("uuid", "uuid", None, "uuid"),
    "doc": ("jsonb", "json", "json", "json"),
    "list": ("integer[]", None, None, "integer[]"),
}
DIALECTS = ("postgresql", "mysql", "sqlite", "duckdb")


class Values:
    """Each method gives a value for the column of its name, as the text of a literal."""

    def __init__(self, seed, dialect, suffix=""):
        self.chance = random.Random(seed)
        self.dialect = dialect
        #: A spreadsheet shows 15 digits of a float, and milliseconds.
        self.in_workbook = suffix == "xlsx"
        #: A load reads every line break in a CSV file as a line feed.
        self.pieces = [each for each in PIECES if each != "\r" or "sv" not in suffix]

    def whole(self, low, high):
        near_zero = self.chance.randint(max(low, -999), 999)
        return self.chance.choice([low, high, near_zero, *[self.chance.randint(low, high)] * 3])

    def number(self, code):
        bits = struct.unpack(code, self.chance.randbytes(struct.calcsize(code)))[0]
        usual = round(self.chance.uniform(-1, 1) * 10 ** self.chance.randrange(25), 2)
        value = self.chance.choice([bits if bits == bits else 0.0, usual, float(f"{usual:.0e}")])
        return f"{usual:.15g}" if self.in_workbook else repr(value)

    def moment(self, first=1, last=9999):
        start = datetime(
            self.chance.choice([self.chance.randint(first, last), 2026]), 1, 3, tzinfo=UTC
        )
        micros = self.chance.choice([0, 120_000, self.chance.randrange(10**6)])
        micros -= micros % 1000 * self.in_workbook
        return start + timedelta(seconds=self.chance.randrange(360 * 86_400), microseconds=micros)

    def small(self):
        return self.whole(-(2**15), 2**15 - 1)

    def big(self):
        return self.whole(-(2**63), 2**63 - 1)

    def huge(self):
        return self.whole(0, 2**64 - 1)

    def price(self):
        return f"{Decimal(self.whole(1 - 10**12, 10**12 - 1)).scaleb(-2):f}"

    def fine(self):
        return f"{Decimal(f'{self.whole(1 - 10**38, 10**38 - 1)}e-20'):f}"

    def single(self):
        return self.number("f")

    def wide(self):
        if self.dialect in ("postgresql", "duckdb") and self.chance.random() < 0.1:
            return self.chance.choice(["NaN", "Infinity", "-Infinity"])
        return self.number("d")

    def flag(self):
        return self.chance.randrange(2)

    def words(self):
        return "".join(
            self.chance.choices(self.pieces, k=self.chance.randrange(self.in_workbook, 5))
        )

    def data(self):
        return self.chance.randbytes(self.chance.randrange(5))

    def day(self):
        return self.moment().date()

    def clock(self):
        return self.moment().time()

    def stamp(self):
        return self.moment().replace(tzinfo=None)

    def instant(self):
        is_narrow = self.dialect == "mysql"
        return self.moment(1971, 2036).replace(tzinfo=None) if is_narrow else self.moment()

    def span(self):
        if self.dialect == "mysql":
            return f"{self.chance.randrange(24)}:15:30"  # a load takes only a time of day
        return f"{self.small()} months {self.small()} days {self.small()} seconds"

    def uid(self):
        return uuid.UUID(int=self.chance.getrandbits(128), version=4)

    def doc(self):
        inner = {"k": [self.words(), self.big(), None, True]}
        return json.dumps(self.chance.choice([inner, [], [inner]]), separators=(",", ":"))

    def list(self):
        items = ",".join(self.chance.choices(["1", "-20", "NULL"], k=self.chance.randrange(4)))
        return f"{{{items}}}" if self.dialect == "postgresql" else f"[{items}]"

    def literal(self, name, connection):
        value = None if self.chance.random() < 0.1 else getattr(self, name)()
        if isinstance(value, bytes):
            forms = {"postgresql": "decode('{}', 'hex')", "duckdb": "unhex('{}')"}
            return forms.get(self.dialect, "X'{}'").format(value.hex())
        return connection.literal(None if value is None else str(value))


async def fill(connection, values, count):
    """Create `source`, with random rows, and an empty `back`."""
    place = DIALECTS.index(values.dialect)
    types = {name: each[place] for name, each in TYPES.items() if each[place]}
    if not getattr(connection, "is_mariadb", True):
        del types["uid"]
    columns = ", ".join(f"{name} {kind}" for name, kind in types.items())
    for table in ("source", "back"):
        await connection.run(f"CREATE TABLE {table} (id integer, {columns})")
    rows = (
        ", ".join([str(n), *(values.literal(name, connection) for name in types)])
        for n in range(count)
    )
    await connection.run(f"INSERT INTO source VALUES ({'), ('.join(rows)})")


async def contents(connection, table):
    def comparable(name, value):
        if name == "doc" and value is not None:
            return json.loads(value)
        return "NaN" if value != value else value

    async with connection.bulk.read(f"SELECT * FROM {table} ORDER BY id") as stream:
        names = [name for name, _ in stream.columns]
        rows = [row async for batch in stream for row in batch]
    return {(row[0], n): comparable(n, v) for row in rows for n, v in zip(names, row, strict=True)}


@on_every_executor
@pytest.mark.slow
async def test_values_come_back_from_every_format(out, connection, dialect):
    changed = {}
    for seed, suffix in enumerate(SUFFIXES):
        await fill(connection, Values(seed, dialect, suffix), 300)
        options = "" if suffix in ("json", "jsonl", "parquet") else AS_WRITTEN
        await out.sql(
            f"COPY INTO @out/{seed}.{suffix} FROM source ESCAPE_FORMULAS = FALSE;"
            f"COPY INTO back FROM @out/{seed}.{suffix} FILE_FORMAT = ({options})"
        )
        sent, back = await contents(connection, "source"), await contents(connection, "back")
        assert sent.keys() == back.keys()
        await out.sql("DROP TABLE source; DROP TABLE back")
        changed |= {(suffix, k[1]): (v, back[k]) for k, v in sent.items() if v != back[k]}
    assert changed == {}


@on_postgres
@pytest.mark.parametrize(
    ("zone", "servers_zone"),
    [
        ("America/St_Johns", "UTC"),
        *(
            pytest.param(*zones, marks=pytest.mark.slow)
            for zones in [("UTC", "UTC"), ("UTC", "Asia/Tokyo"), ("Europe/Berlin",) * 2]
        ),
    ],
)
async def test_the_servers_csv_has_the_same_bytes_as_ours(
    serve, connection, monkeypatch, zone, servers_zone
):
    out = Outbox(await serve(service=f'timezone = "{zone}"', more=STAGE))
    await fill(connection, Values(len(zone + servers_zone), "postgresql"), 400)
    odd = """SELECT 'infinity'::timestamptz, '0044-03-15 BC'::date, '24:00'::time, 1e23::float8,
        '-0'::float8, 'NaN'::numeric, 'a'::char(3), 1.5::money, '(1,2)'::point, '12:00+02'::timetz,
        '10.0.0.0/8'::inet, B'101', ' "x" '::json,
        '0001-01-01 00:00+00'::timestamptz - '1 day'::interval"""

    async def exports(folder):
        sources = ["source", "(SELECT words FROM source)", f"({odd})"]
        targets = ["a.csv FROM {}", "a.tsv FROM {}", "a FROM {} MAX_FILE_SIZE = 9000"]
        script = ["BEGIN", f"SET LOCAL TimeZone = '{servers_zone}'"]
        script += [
            f"COPY INTO @out/{folder}/{number}{target.format(source)}"
            for number, source in enumerate(sources)
            for target in targets
        ]
        results = await out.service.results(";".join([*script, "COMMIT"]))
        files = {path.name: path.read_bytes() for path in (out.folder / folder).iterdir()}
        unpacked = {n: gzip.decompress(d) if n.endswith("gz") else d for n, d in files.items()}
        messages = [result.message.replace(folder, "") for result in results[2:-1]]
        return {name: data.split(b"\n") for name, data in unpacked.items()}, messages

    with monkeypatch.context() as patch:
        patch.delattr(export.Exporter, "_from_rows")
        servers = await exports("theirs")
    monkeypatch.setattr(export, "suits_server", lambda options: False)
    assert servers == await exports("ours")
