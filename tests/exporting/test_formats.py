"""How each format spells its values, and what it refuses."""

import io
import json
import zipfile
from datetime import date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import openpyxl
import pytest
from pyarrow import parquet

from engine.model.errors import HeadraceError
from engine.warehouse.types import ColumnType, Kind
from tests.exporting.outbox import on_every_executor, written
from tests.support.marks import on_duckdb, on_postgres, on_sqlite

moment = datetime.fromisoformat


def sheet_of(data):
    return openpyxl.load_workbook(io.BytesIO(data)).active


async def fill(out, texts):
    literals = (
        "NULL" if text is None else "'{}'".format(text.replace("'", "''")) for text in texts
    )
    values = ", ".join(f"({n}, {literal})" for n, literal in enumerate(literals))
    await out.sql(f"DELETE FROM t; INSERT INTO t VALUES {values}")


@on_every_executor
async def test_empty_text_null_and_the_word_null_stay_distinct_in_csv(out):
    await fill(out, texts := ["", None, "NULL", " padded ", 'a,"b"\nc'])
    text = await out.export("a.csv", "t")
    assert text == 'id,name\n0,""\n1,\n2,NULL\n3," padded "\n4,"a,""b""\nc"\n'
    await out.sql("DELETE FROM t; COPY INTO t FROM @out")
    assert await out.service.column("SELECT name FROM t ORDER BY id") == texts


async def test_only_what_a_spreadsheet_would_run_is_escaped_and_that_is_counted(out):
    run = ["=1+1", "+SUM(A1)", "-2+cmd|x", "@HYPERLINK(1,2)", "-\nlog10(5)"]
    harmless = ["-5", "+49 (30) 1234", "@ann", "- see (a)", "a=b", "'=1"]
    await fill(out, run + harmless)
    [result] = await out.service.results(
        'COPY INTO @out/a.csv FROM (SELECT -id AS n, name AS "=x" FROM t ORDER BY id)'
    )
    assert "6 texts that a spreadsheet would run got a leading apostrophe" in result.message
    assert out.text("a.csv") == (
        "n,'=x\n0,'=1+1\n-1,'+SUM(A1)\n-2,'-2+cmd|x\n-3,\"'@HYPERLINK(1,2)\"\n-4,\"'-\nlog10(5)\"\n"
        + "".join(f"-{n},{text}\n" for n, text in enumerate(harmless, 5))
    )
    assert "\n0,=1+1\n" in await out.export("a.csv", "t", "ESCAPE_FORMULAS = FALSE")


@on_postgres
async def test_a_formats_options_shape_the_csv(out):
    source = """(SELECT 1.5 AS n, date '2026-03-04' AS d, timestamp '2026-03-04 15:06:07' AS at,
        NULL AS z, '-' AS dash, 'é"' AS s, 'ab'::bytea AS b)"""
    options = """FIELD_DELIMITER = ';' RECORD_DELIMITER = '\\r\\n' DECIMAL_SEPARATOR = ','
        DATE_FORMAT = 'DD.MM.YYYY' TIMESTAMP_FORMAT = 'D MON YY HH:MM AM' NULL_IF = ('-')
        ESCAPE = '!' BINARY_FORMAT = BASE64 ENCODING = 'WINDOWS1252'"""
    await out.sql(f"COPY INTO @out/a.csv FROM {source} FILE_FORMAT = ({options}) HEADER = FALSE")
    expected = '1,5;04.03.2026;4 Mar 26 03:06 PM;-;"-";"é!"";YWI=\r\n'
    assert (out.folder / "a.csv").read_bytes() == expected.encode("cp1252")
    assert (await out.export("b.csv", "t", "FILE_FORMAT = (ENCODING = 'UTF-8-SIG')")).count(
        "\ufeff"
    ) == 1
    await fill(out, ["a", "你,好"])
    for option, cause in {
        "ENCODING = 'WINDOWS1252'": "has a character that cp1252 lacks",
        "FIELD_OPTIONALLY_ENCLOSED_BY = NONE": "holds a delimiter",
    }.items():
        with pytest.raises(HeadraceError, match=f'column "name", row 2: "你,好" {cause}'):
            await out.export("c.csv", "t", f"FILE_FORMAT = ({option})")


@on_postgres
async def test_json_keeps_every_digit_and_nests_documents(out):
    source = """(SELECT 0.12345678901234567891 AS d, 2::float8 AS f, 'NaN'::float8 AS nan,
        E'{"p":\\n0.12345678901234567891}'::json AS j, '{{1,2},{3,NULL}}'::int[] AS a, true AS b,
        timestamptz '2025-06-01 00:30+02' AS at)"""
    assert await out.export("a.jsonl", source) == (
        '{"d":0.12345678901234567891,"f":2.0,"nan":"NaN","j":{"p": 0.12345678901234567891},'
        '"a":[[1,2],[3,null]],"b":true,"at":"2025-05-31T22:30:00+00:00"}\n'
    )
    options = "SINGLE = TRUE FILE_FORMAT = (TYPE = JSON)"
    assert (
        await out.export("docs", "(SELECT to_json(t) FROM t LIMIT 1)", options)
        == '{"id":1,"name":"a"}\n'
    )
    for suffix in ("json", "parquet"):
        with pytest.raises(HeadraceError, match='two columns are named "id"'):
            await out.export(f"a.{suffix}", "(SELECT id, id FROM t)")


@on_duckdb
async def test_duckdbs_huge_and_endless_values_are_not_changed(out):
    huge = 12345678901234567890123
    await out.sql(f"COPY INTO @out/a.parquet FROM (SELECT {huge}::HUGEINT AS n)")
    assert duckdb.connect().execute(f"FROM '{out.folder}/a.parquet'").fetchall() == [(huge,)]
    source = "(SELECT 'NaN'::DOUBLE AS f, 'infinity'::DATE AS d, ['NaN'::DOUBLE] AS a)"
    [row] = json.loads(await out.export("a.json", source), parse_constant=pytest.fail)
    assert (row["f"], row["d"]) == ("NaN", "infinity")
    assert (await out.export("a.csv", source)).startswith("f,d,a\nNaN,infinity,")
    with pytest.raises(HeadraceError, match='column "d", row 1: "infinity" does not fit Parquet'):
        await out.sql(f"COPY INTO @out/b.parquet FROM {source}")
    with pytest.raises(HeadraceError, match=r'column "n", row 1: .* does not fit Parquet'):
        await out.sql(f"COPY INTO @out/b.parquet FROM (SELECT {2**127 - 1}::HUGEINT AS n)")


@on_postgres
async def test_a_decimal_of_no_declared_size_is_a_number_in_parquet_if_one_holds_it(out):
    source = f"(SELECT sum(id * 0.00000004) AS small, {10**44}::numeric AS large FROM t)"
    [result] = await out.service.results(f"COPY INTO @out/a.parquet FROM {source}")
    assert parquet.read_table(out.folder / "a.parquet").to_pylist() == [
        {"small": Decimal("0.00000012"), "large": str(10**44)}
    ]
    assert 'Column "large" is written as text' in result.notices[0]


@on_sqlite
async def test_a_sqlite_column_of_mixed_values_is_text_or_refused_and_never_rounded(out):
    await out.sql("CREATE TABLE m (n INTEGER); INSERT INTO m VALUES (1), (2.5), ('n/a')")
    await out.sql("COPY INTO @out/a.parquet FROM m")
    assert parquet.read_table(out.folder / "a.parquet")["n"].to_pylist() == ["1", "2.5", "n/a"]
    assert json.loads(await out.export("a.json", "m")) == [{"n": 1}, {"n": 2.5}, {"n": "n/a"}]
    with pytest.raises(HeadraceError, match=r'column "n", row 201: "2\.5" does not fit'):
        written("a.parquet", {"n": Kind.INTEGER}, [(1,)] * 200 + [(2.5,)])


def test_a_workbook_has_real_numbers_and_dates_and_text_stays_text():
    cells = {
        "n": (Kind.INTEGER, 999_999_999_999_999, "0"),
        "price": (ColumnType(Kind.DECIMAL, length=9, scale=2), Decimal("12.50"), "0.00"),
        "f": (Kind.FLOAT, 0.1 + 0.2, "General"),
        "b": (Kind.BOOLEAN, True, "General"),
        "at": (Kind.TIMESTAMP, moment("2026-03-04 05:06:07.250"), "yyyy-mm-dd hh:mm:ss.000"),
        "t": (Kind.TIME, time(5, 6), "hh:mm:ss"),
        **{text: (Kind.TEXT, text, "General") for text in ("=1+1", "007", " <a&b> ", "#N/A")},
    }
    kinds, row, formats = zip(*cells.values(), strict=True)
    sheet = sheet_of(written("a.xlsx", dict(zip(cells, kinds, strict=True)), [row]))
    assert list(sheet.values) == [tuple(cells), row]
    assert tuple(cell.number_format for cell in sheet[2]) == formats
    assert {cell.data_type for cell in (*sheet[1], *sheet[2][6:])} == {"s"}
    assert (sheet["A1"].font.b, sheet.freeze_panes, sheet.auto_filter.ref) == (True, "A2", "A1:J2")


@on_every_executor
async def test_a_quotient_is_a_number_in_a_workbook_so_that_sums_include_it(out):
    await out.sql("CREATE TABLE m (amount DECIMAL(12, 2)); INSERT INTO m VALUES (0.1 + 0.2), (1)")
    await out.sql("COPY INTO @out/a.xlsx FROM (SELECT amount, amount / 3.0 AS third FROM m)")
    _, *rows = sheet_of((out.folder / "a.xlsx").read_bytes()).values
    assert rows == [pytest.approx(row, abs=1e-6) for row in [(0.3, 0.1), (1, 1 / 3)]]


def test_a_decimal_is_text_in_a_workbook_if_a_cell_would_round_places_that_count():
    fine, unsized = ColumnType(Kind.DECIMAL, length=38, scale=18), ColumnType(Kind.DECIMAL)
    texts = ("1.000000000000000001", "12345678901234.567", "4000000000000017")
    kinds = {"fine": fine, "large": unsized, "id": unsized}
    assert list(sheet_of(written("a.xlsx", kinds, [tuple(map(Decimal, texts))])).values)[1] == texts


def test_a_workbooks_columns_are_as_wide_as_their_contents():
    kinds = dict.fromkeys(["a", "a long column name", "b", "c"], Kind.TEXT) | {"d": Kind.DATE}
    sheet = sheet_of(written("a.xlsx", kinds, [("x", "x", "汉" * 20, "x" * 999, None)]))
    assert [sheet.column_dimensions[letter].width for letter in "ABCDE"] == [8, 23, 42, 60, 12]


@pytest.mark.parametrize(
    ("zone", "shown", "stated"),
    [("UTC", "2025-05-31 22:30", '"UTC"'), ("Asia/Kolkata", "2025-06-01 04:00", '"UTC+05:30"')],
)
def test_a_long_id_is_text_and_an_instant_is_a_date_in_a_stated_zone(zone, shown, stated):
    row = (4000000000000017, moment("2025-06-01 00:30+02:00"), date(1899, 12, 31))
    kinds = {"id": Kind.INTEGER, "at": Kind.INSTANT, "old": Kind.DATE}
    cells = sheet_of(written("a.xlsx", kinds, [row], ZoneInfo(zone)))[2]
    assert [cell.value for cell in cells] == ["4000000000000017", moment(shown), "1899-12-31"]
    assert cells[1].number_format.endswith(stated)


def test_a_cell_refuses_too_long_a_text_and_escapes_control_characters():
    document = json.dumps("x" * 32_766)
    with pytest.raises(HeadraceError, match=r'column "j", row 2: .* the 32,767 characters'):
        written("a.xlsx", {"j": Kind.JSON}, [(document[1:],), (document,)])
    data = written("a.xlsx", {"s": Kind.TEXT}, [("a\vb _x000B_",)])
    assert b">a_x000B_b _x005F_x000B_<" in zipfile.ZipFile(io.BytesIO(data)).read(
        "xl/worksheets/sheet1.xml"
    )
    assert sheet_of(data).max_row == 2


@pytest.mark.slow
@on_postgres
async def test_a_sheet_takes_as_many_rows_as_it_holds_and_no_more(out):
    export = "COPY INTO @out/a.xlsx FROM (SELECT generate_series(1, {}) AS n)"
    with pytest.raises(HeadraceError, match="at most 1,048,576 rows"):
        await out.sql(export.format(1_048_576))
    assert out.files() == []
    await out.sql(export.format(1_048_575))
    sheet = zipfile.ZipFile(out.folder / "a.xlsx").read("xl/worksheets/sheet1.xml")
    assert b'<c r="A1048576" s="3"><v>1048575</v></c></row></sheetData>' in sheet
