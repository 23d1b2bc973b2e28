"""JSON, Excel and Parquet."""

import gzip
import io
import json
import re
import sys
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from engine.model.errors import HeadraceError
from engine.runtime.extras import install_command
from tests.support.marks import everywhere, on_postgres, on_sqlite

COLUMNS = "id INTEGER, name TEXT, amount NUMERIC, day DATE"
ROWS = [(1, "Zoë", 0.3, "2026-03-25"), (2, None, -2, "2026-04-03")]
RECORDS = [
    {"ID": 1, "Name": "Zoë", "amount": 0.3, "day": "25/03/2026"},
    {"day": "03/04/2026", "amount": "-2", "id": 2.0},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SHEET = [
    ["Id", "Name", "Amount", "Day"],
    [1, " Zoë ", 0.1 + 0.2, date(2026, 3, 25)],
    ["2", None, "-2", 46115],
]


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def with_result(content, saved):
    """Give the workbook's one formula a saved result, as openpyxl cannot."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(changed := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(rb"><f>(.*?)</f><v ?(/>|></v>)", saved, old.read(name)))
    return changed.getvalue()


def needing_zip_version_11(content):
    return re.sub(rb"(?s)(PK\x01\x02..).", rb"\1o", content)


def parquet_file(**columns):
    parquet.write_table(pyarrow.table(columns), saved := io.BytesIO())
    return saved.getvalue()


@everywhere
async def test_every_format_gives_the_same_rows(inbox):
    await inbox.create(COLUMNS)
    for name, content in {
        "array.json": json.dumps(RECORDS),
        "indented.JSON": "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        "lines.jsonl": LINES,
        "lines.json.gz": gzip.compress(LINES.encode()),
        "no suffix": LINES,
        "run together.json": "".join(json.dumps(record, indent=1) for record in RECORDS),
        "reply.json": json.dumps({"page": 1, "data": RECORDS}),
        "plain.xlsx": workbook(data=SHEET),
        "titled.xlsx": workbook(data=[["Sales"], [], *[[None, *row] for row in SHEET]]),
        "headless.xlsx": workbook(data=SHEET[1:]),
        "notes.xlsx": workbook(notes=[["Name"], ["Read me"]], data=SHEET, empty=[]),
        "a.parquet": parquet_file(
            day=pyarrow.array([1774396800 * 10**9, 1775174400 * 10**9], pyarrow.timestamp("ns")),
            ID=[1, 2],
            name=pyarrow.array(["Zoë", None]).dictionary_encode(),
            amount=pyarrow.array([0.3, -2], pyarrow.float32()),
        ),
    }.items():
        inbox.drop(name, content)
        await inbox.copy()
        assert await inbox.rows() == ROWS, name
        await inbox.connection.execute("DELETE FROM t")


@on_sqlite
@pytest.mark.slow
async def test_what_cannot_be_read_is_refused(inbox):
    await inbox.create(COLUMNS)
    for number, (suffix, content, message) in enumerate(
        [
            ("json", '[{"id": 1},\n{"id": 2}\n{"id": 3}]', "line 3.*comma"),
            ("json", '[{"id": 1},\n{"id": 2}', "line 2.*cut short"),
            ("json", '{\n "id": 1,\n "name": x\n}', "line 3.*not JSON"),
            ("json", '{"id": 1, "id": 2}', "ALLOW_DUPLICATE"),
            ("json", '{"id": 1, "ID": 2}', "all name the column"),
            ("json", '{"key": 1}', "none of the keys"),
            ("json", '{"id": 1, "title": "x"}', 'has "title".*lacks "name"'),
            ("json", '{"id": {"0": 1}, "name": {"0": "x"}}', "a list for each column"),
            ("json", '[{"id": 1}, 2]', "not an object"),
            ("json", '{"id": [1]}', "not a whole number"),
            ("json", '{"id": 1e999999}', "too large"),
            ("json", '{"amount": NaN}', "not a number"),
            ("json", '{"day": NaN}', "not a date"),
            ("json", r'{"name": "\ud800"}', "half a Unicode character"),
            ("json", '{"name": ' + "[" * 100_000, "nests too deeply"),
            ("json", '{"name": ' + "[" * 200 + "]" * 200 + "}", "100 levels"),
            ("json", '{"name": "' + "x" * 9_000_000, "longer than the limit"),
            ("xlsx", workbook(a=SHEET, b=SHEET), '"a", "b".*SHEET'),
            ("xlsx", workbook(a=[*SHEET, [3, "x", "=C2+C3"]]), "line 4.*C4.*never been calculated"),
            ("xlsx", workbook(a=[*SHEET, [3, "x", "#DIV/0!"]]), "line 4.*not a number"),
            ("xlsx", workbook(a=[*SHEET, [3, "x", "1,234"]]), "line 4.*DECIMAL_SEPARATOR"),
            ("xlsx", workbook(a=SHEET)[:-100], "cannot be read as an .xlsx"),
            ("xlsx", needing_zip_version_11(workbook(a=SHEET)), "cannot be read as an .xlsx"),
            ("parquet", parquet_file(id=[1])[:-10], "cannot be read as Parquet"),
        ]
    ):
        inbox.drop(f"{number}.{suffix}", content)
        with pytest.raises(HeadraceError, match=message):
            await inbox.copy(f"FILES = ('{number}.{suffix}')")


@on_sqlite
async def test_a_broken_line_of_json_spoils_only_its_row(inbox):
    good = "".join(f'{{"id": {number}, "name": "{"x" * 50}"}}\n' for number in range(9_000))
    content = '{"id": 1,\n' + good + 'oops\n{"id": "one"}\n{"id": 5, "na'
    await inbox.create(COLUMNS)
    inbox.drop("a.jsonl", content)
    errors = await inbox.copy("VALIDATION_MODE = RETURN_ERRORS")
    assert [error["line"] for error in errors] == [1, 9_002, 9_003, 9_004]
    await inbox.copy("ON_ERROR = CONTINUE")
    assert [row[0] for row in await inbox.rows()] == list(range(9_000))


async def test_an_absent_key_takes_the_default_and_null_does_not(inbox):
    content = '[{"id": 1}, {"id": 2, "n": null}, {"id": 3, "n": 4, "a": " "}, {"id": 4, "a": ""},]'
    rows = await inbox.load("id INTEGER, n INTEGER DEFAULT 7, a TEXT", content, name="a.json")
    assert rows == [(1, 7, None), (2, None, None), (3, 4, " "), (4, 7, "")]


async def test_a_table_of_one_column_takes_each_record_whole(inbox):
    content = '[{"n":0.12345678901234567890123},{"a":["é"]}]'
    await inbox.create("raw JSON")
    inbox.drop("a.json", content)
    await inbox.copy()
    await inbox.copy("FILE_FORMAT = (STRIP_OUTER_ARRAY = FALSE) FORCE = TRUE")
    rows = await inbox.rows("SELECT raw FROM t")
    assert rows == [('{"n":0.12345678901234567890123}',), ('{"a":["é"]}',), (content,)]


@on_sqlite
async def test_cells_load_as_the_sheet_shows_them(inbox):
    def change(book):
        book["b"]["A2"].number_format = "00000"
        book["b"]["B2"].number_format = "yyyy-mm-dd"

    rows = [
        ["zip", "day", "at"],
        [123, date(2026, 3, 25), datetime.fromisoformat("2026-03-25 14:30")],
    ]
    content = workbook(change, a=rows[:1], b=rows)
    loaded = await inbox.load("zip TEXT, day TEXT, at TIMESTAMP", content, "SHEET = 'B'", "a.xlsx")
    assert loaded == [("00123", "2026-03-25", "2026-03-25 14:30:00")]


@on_sqlite
async def test_a_formula_gives_its_saved_result(inbox):
    await inbox.create("id INTEGER, n INTEGER")
    content = workbook(a=[["id", "n"], [1, "=A2+1"]])
    inbox.drop("number.xlsx", with_result(content, rb"><f>\1</f><v>2</v>"))
    inbox.drop("text.xlsx", with_result(content, rb' t="str"><f>\1</f><v></v>'))
    inbox.drop("zero.xlsx", with_result(content, rb"><f>\1</f><v>0</v>"))
    *_, placeholder = await inbox.copy("ON_ERROR = SKIP_FILE")
    assert "never been calculated" in placeholder["first_error"]
    assert await inbox.rows("SELECT n FROM t") == [(2,), (None,)]


@on_sqlite
async def test_a_cell_that_is_merged_across_rows_of_data_is_refused_until_told(inbox):
    content = workbook(lambda book: book["a"].merge_cells("B2:B3"), a=SHEET)
    with pytest.raises(HeadraceError, match=r"line 2: cells B2:B3 are merged.*EMPTY_FIELD_AS_NULL"):
        await inbox.load(COLUMNS, content, name="a.xlsx")
    await inbox.copy("FILE_FORMAT = (EMPTY_FIELD_AS_NULL = TRUE)")
    assert await inbox.rows() == ROWS


@on_sqlite
@pytest.mark.parametrize("cells", ["A1:A2", "B4:B5", "E3:E4"])
async def test_a_merged_cell_that_hides_no_loaded_value_is_harmless(inbox, cells):
    rows = [["Report"], *SHEET] if cells != "A1:A2" else [SHEET[0], [], *SHEET[1:]]
    content = workbook(lambda book: book["a"].merge_cells(cells), a=rows)
    assert await inbox.load(COLUMNS, content, name="a.xlsx") == ROWS


@on_postgres
async def test_parquet_keeps_every_digit_and_nested_values(inbox):
    exact = Decimal("12345678901234567890.123456789")
    content = parquet_file(n=[exact], tags=[["a", 'b"']], who=[{"born": date(2026, 3, 25)}])
    await inbox.load("n NUMERIC, tags TEXT[], who JSON", content, name="a.parquet")
    rows = await inbox.connection.fetch("SELECT * FROM t")
    assert rows == [(exact, ["a", 'b"'], '{"born":"2026-03-25"}')]


@on_sqlite
async def test_a_missing_extra_is_named(inbox, monkeypatch):
    monkeypatch.setitem(sys.modules, "engine.loading.formats.xlsx", None)
    with pytest.raises(HeadraceError, match=re.escape(install_command("xlsx"))):
        await inbox.load(COLUMNS, workbook(a=SHEET), name="a.xlsx")


@on_postgres
async def test_an_array_that_nests_too_deeply_spoils_its_row(inbox):
    with pytest.raises(HeadraceError, match="100 levels"):
        await inbox.load("tags TEXT[]", '{"tags": ' + "[" * 600 + "]" * 600 + "}")


@on_sqlite
@pytest.mark.parametrize(
    ("spelled", "mark"), [(r"'\''", "'"), ("''''", "'"), (r"'\047'", "'"), (r"""'\"'""", '"')]
)
async def test_a_quote_may_be_spelled_as_snowflake_spells_it(inbox, spelled, mark):
    options = f"field_optionally_enclosed_by={spelled} NULL_IF = ('x')"
    rows = await inbox.load("id INTEGER, name TEXT", f"1,{mark}a,b{mark}\n2,x\n", options)
    assert rows == [(1, "a,b"), (2, None)]
