"""Parquet's types and its damaged files."""

import io
import json
import math
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from pyarrow import parquet

from engine.loading.formats import parquet as parquet_pages
from engine.model.errors import HeadraceError
from tests.support.marks import everywhere, on_postgres, on_sqlite

NOON = datetime(2026, 3, 25, 12, tzinfo=UTC)
NOON_NS = int(NOON.timestamp()) * 10**9
ID = UUID("12345678-1234-5678-1234-567812345678")


def saved(columns, **options):
    parquet.write_table(pa.table(columns), content := io.BytesIO(), **options)
    return content.getvalue()


async def load(inbox, definition, columns, file_format="", **options):
    return await inbox.load(definition, saved(columns, **options), file_format, "a.parquet")


def with_file_count(content, old, new):
    """The file's count of rows is the first 64-bit field after the schema."""
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    field = content.index(bytes([0x16, 2 * old, 0x19]), footer) + 1
    return content[:field] + bytes([2 * new]) + content[field + 1 :]


@everywhere
async def test_spark_s_times_are_instants_in_any_year(inbox, dialect):
    inbox.context["zone"] = ZoneInfo("Asia/Shanghai")
    far = datetime(9999, 12, 31, tzinfo=UTC)
    columns = {"at": [NOON], "wall": [NOON], "ends": [far], "day": [far], "nested": [{"a": [far]}]}
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    definition = "at TIMESTAMPTZ, wall TIMESTAMP, ends TIMESTAMP, day DATE, nested JSON"
    [(at, *rest, nested)] = await load(inbox, definition, columns, **options)
    if dialect == "mysql":
        assert await inbox.rows("SELECT UNIX_TIMESTAMP(at) FROM t") == [(NOON.timestamp(),)]
    else:
        assert datetime.fromisoformat(at) == NOON
    assert rest == ["2026-03-25 20:00:00", "9999-12-31 08:00:00", "9999-12-31"]
    assert json.loads(nested) == {"a": ["9999-12-31 00:00:00+00:00"]}


@everywhere
async def test_each_type_arrives_as_text_and_within_json(inbox):
    paris = pa.timestamp("ns", "Europe/Paris")
    cases = [
        (pa.array([NOON_NS + 1], pa.timestamp("ns")), "2026-03-25 12:00:00.000000001"),
        (pa.array([NOON_NS + 1001], paris), "2026-03-25 13:00:00.000001001+01:00"),
        (pa.array([NOON_NS], paris), "2026-03-25 13:00:00+01:00"),
        (pa.array([-1], pa.timestamp("ns")), "1969-12-31 23:59:59.999999999"),
        (pa.array([3600 * 10**9 + 5], pa.time64("ns")), "01:00:00.000000005"),
        (pa.array([time(1, 2, 3)], pa.time32("ms")), "01:02:03"),
        (pa.array([-90_000 * 10**9 - 5], pa.duration("ns")), "-25:00:00.000000005"),
        (pa.array([86_400 * 10**6], pa.time64("us")), "24:00:00"),
        (pa.array([date(1, 1, 1)]), "0001-01-01"),
        (pa.array([ID.bytes], pa.uuid()), str(ID)),
        (pa.array(["é"]).dictionary_encode(), "é"),
        (pa.array([0.1], pa.float32()), Decimal("0.1")),
        (pa.array([1.5]).cast(pa.float16()), Decimal("1.5")),
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([Decimal("0.000000010")]), Decimal("0.000000010")),
    ]
    columns = {f"c{number}": array for number, (array, _) in enumerate(cases)}
    lists = [pa.ListArray.from_arrays([0, 1], array) for array in columns.values()]
    nested = pa.StructArray.from_arrays(lists, list(columns))
    definition = ", ".join(f"{name} TEXT" for name in [*columns, "nested"])
    [(*texts, within)] = await load(inbox, definition, columns | {"nested": nested})
    values = [value for _, value in cases]
    assert texts == [f"{value:f}" if type(value) is Decimal else str(value) for value in values]
    assert [value for [value] in json.loads(within, parse_float=Decimal).values()] == values


@everywhere
async def test_each_type_arrives_in_a_column_of_its_kind(inbox, dialect):
    columns = {
        "at": pa.array([NOON_NS + 1001], pa.timestamp("ns")),
        "clock": pa.array([3600 * 10**9 + 5], pa.time64("ns")),
        "n": pa.array([1.234], pa.float32()),
        "id": pa.array([ID.bytes], pa.uuid()),
        "counts": pa.array([[(1, 0.1), (2, None)]], pa.map_(pa.int8(), pa.float32())),
        "tags": pa.array([[]], pa.map_(pa.string(), pa.string())),
        "word": pa.array(['"a"'], pa.json_()),
    }
    binary = "BYTEA" if dialect == "postgresql" else "BLOB"
    kinds = ["TIMESTAMP", "TIME", "NUMERIC", binary, "JSON", "JSON", "JSON"]
    definition = ", ".join(map(" ".join, zip(columns, kinds, strict=True)))
    [(at, clock, *rest)] = await load(inbox, definition, columns, "DECIMAL_SEPARATOR = ','")
    assert (at, str(clock).lstrip("0")) == ("2026-03-25 12:00:00.000001", "1:00:00")
    assert rest[:2] == [1.234, ID.bytes]
    assert list(map(json.loads, rest[2:])) == [{"1": 0.1, "2": None}, {}, "a"]


@on_postgres
@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()])
async def test_nan_and_the_infinities_reach_a_float_column(inbox, kind):
    values = pa.array([math.nan, math.inf, -math.inf], kind)
    rows = await load(inbox, "n DOUBLE PRECISION", {"n": values})
    assert [str(value) for (value,) in rows] == ["-inf", "inf", "nan"]


@on_sqlite
async def test_nan_never_turns_into_null_unasked(inbox):
    with pytest.raises(HeadraceError, match="list 'NaN' in NULL_IF"):
        await load(inbox, "untyped, n REAL", {"untyped": [math.nan], "n": [math.nan]})
    await inbox.copy("FILE_FORMAT = (NULL_IF = ('NaN'))")
    assert await inbox.rows() == [("nan", None)]


@on_sqlite
async def test_sqlite_is_given_no_decimal_that_it_would_cut(inbox):
    await inbox.create("id INTEGER, n NUMERIC")
    texts = ["12345678901234567.00", "0.33333333333333333333", "12345678901234567.89", "9" * 20]
    inbox.drop("a.parquet", saved({"id": [0, 1, 2, 3], "n": list(map(Decimal, texts))}))
    inbox.drop("b.csv", "id,n\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)))
    for file in await inbox.copy("ON_ERROR = CONTINUE"):
        assert "more digits than SQLite keeps" in file["first_error"]
    assert await inbox.rows() == [(0, 12345678901234567)] * 2 + [(1, 1 / 3)] * 2


@on_sqlite
async def test_the_row_groups_count_and_not_the_footer(inbox):
    content = with_file_count(saved({"id": [1, 2, 3]}), 3, 0)
    assert parquet.read_metadata(io.BytesIO(content)).num_rows == 0
    assert await inbox.load("id INTEGER", content, name="a.parquet") == [(1,), (2,), (3,)]


@on_sqlite
async def test_a_value_that_cannot_be_decoded_spoils_only_a_row_that_loads_it(inbox):
    columns = {
        "day": pa.array([0, 2**31 - 1, 0], pa.date32()),
        "doc": [None, None, {"metadata": b"\x01", "value": b"\x04"}],
        "unused": pa.array([2**31 - 1] * 3, pa.date32()),
    }
    await inbox.create("day DATE, doc JSON")
    inbox.drop("a.parquet", saved(columns))
    late, variant = await inbox.copy("VALIDATION_MODE = RETURN_ERRORS")
    assert ("years 1 to 9999" in late["error"], "VARIANT" in variant["error"]) == (True, True)
    await inbox.copy("ON_ERROR = CONTINUE")
    assert await inbox.rows() == [("1970-01-01", None)]


@on_postgres
async def test_an_interval_keeps_its_months(inbox):
    packed = pa.array([struct.pack("<III", 1, 2, 3_500)], pa.binary(12))
    content = saved({"span": packed}, store_schema=False)
    # pyarrow cannot write the type, so its number is put after the column's name in the footer.
    content = content.replace(b"\x04span\x00", b"\x04span\x25\x2a\x00", 1)
    size = int.from_bytes(content[-8:-4], "little") + 2
    content = content[:-8] + size.to_bytes(4, "little") + b"PAR1"
    await inbox.load("span INTERVAL", content, name="a.parquet")
    assert await inbox.rows("SELECT span::text FROM t") == [("1 mon 2 days 00:00:03.5",)]


@on_sqlite
async def test_what_would_be_lost_or_changed_is_refused(inbox):
    await inbox.create("a TEXT")
    checked = saved({"a": ["right"]}, compression="none", write_page_checksum=True)
    for content, cause in [
        (with_file_count(saved({"a": [1, 2, 3]}), 3, 4), "3 rows, fewer than its footer"),
        (checked.replace(b"right", b"wrong", 1), "checksum"),
        (saved(pa.table([[1], [2]], ["a", "a"])), 'more than one column named "a"'),
        (saved({"a": pa.array([[(1, 1), (1, 2)]], pa.map_(pa.int8(), pa.int8()))}), "key twice"),
    ]:
        inbox.drop("a.parquet", content)
        with pytest.raises(HeadraceError, match=cause):
            await inbox.copy()


@on_sqlite
@pytest.mark.parametrize("version", ["1.0", "2.0"])
async def test_a_large_row_group_is_read_by_pages(inbox, monkeypatch, version):
    monkeypatch.setattr(parquet_pages, "_READ_AT_ONCE", 0)
    columns = {"id": range(900), "tags": [["x" * (n % 300)] * (n % 3) for n in range(900)]}
    pages = {"data_page_size": 100, "write_batch_size": 50, "row_group_size": 500}
    rows = await load(inbox, "id INTEGER, tags JSON", columns, data_page_version=version, **pages)
    assert [json.loads(tags) for _, tags in rows] == columns["tags"]


@on_sqlite
@pytest.mark.parametrize(("at_once", "cause"), [(2**25, "Page was smaller"), (0, "larger than")])
async def test_a_page_is_not_given_the_room_that_it_claims(inbox, monkeypatch, at_once, cause):
    monkeypatch.setattr(parquet_pages, "_READ_AT_ONCE", at_once)
    whole = saved(
        {"id": range(6)}, compression="none", use_dictionary=False, write_statistics=False
    )
    two_gigabytes = bytes.fromhex("feffffff0f")  # byte 9 is the first page's size, a Thrift varint
    damaged = whole[:9] + two_gigabytes + whole[10:40] + whole[44:]
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    with pytest.raises(HeadraceError, match=cause):
        await inbox.load("id INTEGER", damaged, name="a.parquet")
    assert pool.total_bytes_allocated() - before < 2**25


@on_sqlite
@pytest.mark.parametrize("at_once", [2**25, 0])
async def test_a_column_s_damaged_metadata_ends_no_process(inbox, monkeypatch, at_once):
    monkeypatch.setattr(parquet_pages, "_READ_AT_ONCE", at_once)
    optional, required = b"\x25\x02\x18\x02id", b"\x25\x00\x18\x02id"
    # The column's statistics then count two levels, and its schema allows one.
    damaged = saved({"id": [1, None]}, store_schema=False).replace(optional, required)
    with pytest.raises(HeadraceError, match="histogram size mismatch"):
        await inbox.load("id INTEGER", damaged, name="a.parquet")
