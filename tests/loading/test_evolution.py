"""SCHEMA_EVOLUTION for Parquet files."""

import asyncio
import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from engine.model.errors import HeadraceError
from engine.model.names import TableName
from tests.support.loading import on_each, run_sql
from tests.support.marks import on_servers, on_sqlite
from tests.support.service import eventually

EVOLVE = "SCHEMA_EVOLUTION = TRUE"
MOMENT = datetime(2026, 3, 25, 12, 0, 0, 123456, tzinfo=UTC)
ID = UUID("12345678-1234-5678-1234-567812345678")


def saved(**columns):
    parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def decimals(text, precision, scale):
    return pa.array([Decimal(text)], pa.decimal128(precision, scale))


async def described(inbox):
    return await inbox.connection.describe(TableName("t"))


@on_each
async def test_a_table_is_made_for_files_of_differing_schemas(inbox):
    inbox.drop("a.parquet", saved(id=pa.array([1], pa.int16()), n=[1], code=[7], later=[None]))
    inbox.drop("b.parquet", saved(ID=[2**40], n=[2.5], code=["007"], day=[date(2026, 3, 25)]))
    options = f"{EVOLVE} MERGE_ON = (id) INCLUDE_METADATA = (source = METADATA$FILENAME)"
    await inbox.copy(options)
    table = await described(inbox)
    assert [each.name for each in table.columns] == ["id", "n", "code", "day", "source"]
    assert table.primary_key == ("id",)
    assert inbox.result.notices[0] == 'Table "t" was created.'
    assert await inbox.rows() == [
        (1, 1, "7", None, "a.parquet"),
        (2**40, 2.5, "007", "2026-03-25", "b.parquet"),
    ]
    assert await inbox.copy(options) == []


@on_each
async def test_columns_are_added_and_widened_and_files_stay_loaded(inbox, dialect):
    inbox.drop(
        "a.parquet", saved(id=pa.array([1], pa.int32()), fee=decimals("1.25", 8, 2), x=["x"])
    )
    await inbox.copy(EVOLVE)
    if dialect == "mysql":  # the server gives a table's time of creation in seconds
        [(created,)] = await inbox.rows("SELECT unix_timestamp()")
        await eventually(lambda: inbox.rows(f"SELECT 1 FROM t WHERE unix_timestamp() > {created}"))
    inbox.drop("b.parquet", saved(id=[2**40], fee=decimals("1.2345", 10, 4), y=["y"]))
    assert [each["file"] for each in await inbox.copy(EVOLVE)] == ["b.parquet"]
    assert 'Column "y" was added.' in inbox.result.notices
    assert await inbox.rows() == [(1, 1.25, "x", None), (2**40, 1.2345, None, "y")]
    assert await inbox.copy(EVOLVE) == []


@on_sqlite
async def test_names_match_loosely_and_a_loaded_file_brings_no_column_back(inbox, monkeypatch):
    monkeypatch.setattr("engine.stages.folder._TIME_GRAIN_NS", -(10**9))
    await inbox.create('order_id INTEGER, "fee (EUR)" REAL')
    inbox.drop("a.parquet", saved(**{"Order ID": [1], "fee (USD)": [2.0], "x": [3]}))
    await inbox.copy(EVOLVE)
    assert await inbox.rows() == [(1, None, 2.0, 3)]
    await run_sql(inbox.connection, "ALTER TABLE t DROP COLUMN x")
    await inbox.copy(EVOLVE)
    assert await inbox.rows() == [(1, None, 2.0)]


@on_each
async def test_a_dropped_table_is_made_again_and_takes_its_files_again(inbox):
    inbox.drop("a.parquet", saved(id=[1]))
    await inbox.copy(EVOLVE)
    await inbox.connection.execute("DROP TABLE t")
    await inbox.copy(EVOLVE)
    assert await inbox.rows() == [(1,)]


@on_each
async def test_each_type_arrives_exactly(inbox, dialect):
    inbox.context["zone"] = ZoneInfo("Europe/Berlin")
    columns = {
        "id": pa.array([2**64 - 1], pa.uint64()),
        "exact": decimals("12345678901234567890.123456789012345678", 38, 18),
        "single": pa.array([0.1], pa.float32()),
        "fine": [1.7976931348623157e308],
        "yes": [True],
        "words": pa.array([" \\N é😀"]).dictionary_encode(),
        "nothing": [""],
        "raw": [b"\xff\0\\"],
        "local": [MOMENT.replace(tzinfo=None)],
        "instant": [MOMENT],
        "clock": [time(1, 2, 3, 4)],
        "span": [timedelta(hours=30, minutes=15)],
        "nested": [{"a": [Decimal("0.12345678901234567891"), None]}],
        "document": pa.array(['"[1]"'], pa.json_()),
        "token": pa.array([ID.bytes], pa.uuid()),
    }
    if not getattr(inbox.connection, "is_mariadb", True):  # MySQL's JSON has doubles
        columns["nested"] = [{"a": [Decimal("0.25"), None]}]
    inbox.drop("a.parquet", saved(**columns))
    await inbox.copy(f"{EVOLVE} MERGE_ON = (id)")
    async with inbox.connection.bulk.read("SELECT * FROM t") as stream:
        [[row]] = [batch async for batch in stream]
    got = dict(zip(columns, row, strict=True))
    assert json.loads(got.pop("nested"), parse_float=Decimal) == columns["nested"][0]
    assert got.pop("instant") == (MOMENT.replace(tzinfo=None) if dialect == "mysql" else MOMENT)
    assert {name: str(value) for name, value in got.items()} == {
        "id": "18446744073709551615",
        "exact": "12345678901234567890.123456789012345678",
        "single": "0.1",
        "fine": "1.7976931348623157e+308",
        "yes": "1" if dialect == "mysql" else "True",
        "words": " \\N é😀",
        "nothing": "",
        "raw": str(b"\xff\0\\"),
        "local": "2026-03-25 12:00:00.123456",
        "clock": "01:02:03.000004",
        "span": "30:15:00",
        "document": '"[1]"',
        "token": str(ID),
    }


@pytest.mark.parametrize("dialect", ["postgresql", "duckdb"])
async def test_an_interval_keeps_its_months(inbox):
    span = "INTERVAL '1 month 2 days 3.5 seconds'"
    duckdb.sql(f"COPY (SELECT {span} AS span) TO '{inbox.folder / 'a.parquet'}'")
    await inbox.copy(EVOLVE)
    assert await inbox.rows(f"SELECT span::text = ({span})::text FROM t") == [(True,)]


@on_each
async def test_a_value_that_would_be_rounded_is_a_bad_row(inbox):
    await inbox.create("id INTEGER, fee DECIMAL(8, 2), seen TIMESTAMP")
    at = pa.array([1_000, 1_000, 1_001, 1_000], pa.timestamp("ns"))
    fees = ["1.25", "1.23456789012345678901", "1", "1"]
    inbox.drop("a.parquet", saved(id=[1.0, 2.0, 3.0, 4.5], fee=fees, seen=at))
    with pytest.raises(HeadraceError, match=r'line 2: column "fee": .* would be rounded'):
        await inbox.copy(EVOLVE)
    [file] = await inbox.copy(f"{EVOLVE} ON_ERROR = CONTINUE")
    assert file["errors_seen"] == 3
    assert await inbox.rows() == [(1, 1.25, "1970-01-01 00:00:00.000001")]


@on_sqlite
@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("t FROM @inbox", "a.csv: it is read as CSV. SCHEMA_EVOLUTION takes .* from Parquet"),
        ("t FROM @inbox FILE_FORMAT = (TYPE = JSON)", "TYPE is JSON. SCHEMA_EVOLUTION takes"),
        ("t FROM (SELECT $1:id FROM @inbox)", "neither a transform nor a list"),
        ("t FROM @inbox VALIDATION_MODE = RETURN_ERRORS", "would change the table"),
        ("t FROM @inbox FILES = ('gone.parquet')", "no such file"),
        ("t FROM @inbox/b MERGE_ON = (key)", 'has no column "key"'),
    ],
)
async def test_what_cannot_make_a_table_is_refused(inbox, sql, said):
    inbox.drop("a.csv", "id\n1\n")
    inbox.drop("b.parquet", saved(id=[1]))
    with pytest.raises(HeadraceError, match=said):
        await inbox.copy(EVOLVE, f"COPY INTO {sql}")
    assert await described(inbox) is None


@on_sqlite
async def test_no_table_is_made_until_a_file_can_be_read(inbox):
    with (inbox.folder / "a.parquet").open("wb", buffering=0) as unfinished:
        unfinished.write(saved(id=[1])[:-9])
        assert await inbox.copy(EVOLVE) == []
    assert "was not created" in inbox.result.notices[0]
    statuses = []
    for _ in range(2):
        statuses += [each["status"] for each in await inbox.copy(f"{EVOLVE} ON_ERROR = SKIP_FILE")]
        inbox.drop("b.parquet", saved(id=[2]))
    assert statuses == ["LOAD_FAILED", "LOAD_FAILED", "LOADED"]


@on_servers
async def test_two_loads_at_once_make_one_table_and_load_once(inbox):
    inbox.drop("a.parquet", saved(id=[1]))
    other = await inbox.warehouse.open()
    try:
        sql = f"COPY INTO t FROM @inbox {EVOLVE}"
        await asyncio.gather(inbox.run(sql), inbox.run(sql, other))
    finally:
        await other.close()
    assert await inbox.rows() == [(1,)]


@on_each
async def test_a_change_to_the_table_does_not_commit_the_body(serve):
    service = await serve(more='[stages.inbox]\nurl = "inbox"')
    await service.sql("CREATE TABLE log (n INTEGER CHECK (n > 0))")
    await service.sql(
        f"""CREATE TASK load AS BEGIN
            INSERT INTO log VALUES (1);
            COPY INTO t FROM @inbox {EVOLVE};
            COPY INTO t FROM @inbox {EVOLVE};
            INSERT INTO log SELECT min(id) FROM t;
        END"""
    )
    (folder := service.folder / "inbox").mkdir(exist_ok=True)
    (folder / "a.parquet").write_bytes(saved(id=[2]))
    await service.sql("EXECUTE TASK load AWAIT")
    (folder / "b.parquet").write_bytes(saved(id=[0], name=["x"]))
    with pytest.raises(HeadraceError, match=r"(?i)check|constraint"):
        await service.sql("EXECUTE TASK load AWAIT")
    assert await service.column("SELECT n FROM log ORDER BY n") == [1, 2]
    assert await service.column("SELECT id FROM t") == [2]
