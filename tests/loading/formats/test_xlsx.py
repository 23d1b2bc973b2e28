"""Workbooks as programs other than openpyxl write them."""

import io
import re
import zipfile
from datetime import date

import openpyxl
import pytest
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from engine.model.errors import HeadraceError
from tests.support.marks import everywhere, on_sqlite

SHEET = "xl/worksheets/sheet1.xml"
TEAM = [["name", "city", "role"], ["Ana", "Porto", "pilot"], ["Bo", "Oslo", "cook"]]


def workbook(rows, change=lambda book: None, edits=None):
    """`edits` maps the name of a part to a function that rewrites its XML."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(saved := io.BytesIO())
    edits = edits or {}
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in {*old.namelist(), *edits}:
            xml = old.read(name).decode() if name in old.namelist() else ""
            new.writestr(name, edits.get(name, str)(xml))
    return edited.getvalue()


def with_cells(*cells, **edits):
    """A sheet whose column `a` holds this XML, a cell to a row."""
    rows = "".join(f"<row>{cell}</row>" for cell in cells)
    edits[SHEET] = lambda xml: xml.replace("</sheetData>", f"{rows}</sheetData>")
    return workbook([["a"]], edits=edits)


def embolden(line):
    def change(book):
        for cell in book.active[line]:
            cell.font = Font(bold=True)

    return change


async def column(inbox, content, kind="TEXT"):
    await inbox.load(f"n INTEGER DEFAULT 0, a {kind}", content, name="a.xlsx")
    return [value for (value,) in await inbox.rows("SELECT a FROM t")]


@everywhere
async def test_escapes_are_decoded_once_wherever_text_is_kept(inbox):
    written = "a_x000D_b _x005F_x000D_ _xD83D__xDE00_ x005F_ _x41_"
    part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
    content = with_cells(
        '<c t="s"><v>0</v></c>',
        f'<c t="inlineStr"><is><t>{written}</t></is></c>',
        f'<c t="str"><f>A2</f><v>{written}</v></c>',
        **{
            "[Content_Types].xml": lambda xml: xml.replace("</Types>", f"{part}</Types>"),
            "xl/sharedStrings.xml": lambda _: (
                f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{written}</t></si></sst>'
            ),
        },
    )
    assert await column(inbox, content) == ["a\rb _x000D_ 😀 x005F_ _x41_"] * 3


@on_sqlite
async def test_a_formula_without_a_result_is_refused_however_it_is_spelled(inbox):
    await inbox.create("a TEXT")
    for cell in [
        f'<x:c xmlns:x="{SHEET_MAIN_NS}"><x:f>1+1</x:f></x:c>',
        "<c>\n <f>1+1</f>\n <v />\n</c>",
        '<c t="str"><f>1+1</f></c>',
        "<c>\n <f>1+1</f>\n <v>0.0</v>\n</c>",
    ]:
        inbox.drop("a.xlsx", with_cells(cell))
        with pytest.raises(HeadraceError, match=r'"=1\+1" in cell A2 has never been calculated'):
            await inbox.copy()


@on_sqlite
@pytest.mark.parametrize(
    ("number", "value", "shown"),
    [(31, 46106, "2026-03-25"), (57, 46106, "2026-03-25"), (33, 0.5, "12:00:00")],
)
async def test_a_built_in_format_of_another_locale_is_a_date(inbox, number, value, shown):
    def change(book):
        book.active["A2"].number_format = "mm-dd-yy"  # which is number 14

    edits = {"xl/styles.xml": lambda xml: xml.replace('numFmtId="14"', f'numFmtId="{number}"')}
    assert await column(inbox, workbook([["a"], [value]], change, edits)) == [shown]


@on_sqlite
async def test_a_text_column_gets_what_the_format_shows_and_a_number_column_the_number(inbox):
    def change(book):
        for cell, code in zip(book.active[2], codes, strict=True):
            cell.number_format = code

    codes = [r"000\-00\-0000", r"000\-00\-0000", "[$-zh-CN]yyyy/m/d", "[h]:mm", "000"]
    content = workbook([list("abcde"), [12345678, 12345678, 46106, 1.5, 12345]], change)
    rows = await inbox.load("a TEXT, b INTEGER, c TEXT, d TEXT, e TEXT", content, name="a.xlsx")
    assert rows == [("012-34-5678", 12345678, "2026-03-25", "36:00:00", "12345")]


@on_sqlite
async def test_days_count_from_1904_where_the_workbook_says_so(inbox):
    rows = [["a"], [date(2026, 3, 25)], [46106 - 1462]]
    content = workbook(rows, lambda book: setattr(book, "epoch", MAC_EPOCH))
    assert await column(inbox, content, "DATE") == ["2026-03-25"] * 2


@on_sqlite
async def test_a_long_number_keeps_the_digits_that_the_file_has(inbox):
    assert await column(inbox, with_cells("<c><v>1234567890123456789</v></c>"), "BIGINT") == [
        1234567890123456789
    ]
    inbox.drop("b.xlsx", with_cells("<c><v>1234567890123450</v></c>"))
    with pytest.raises(HeadraceError, match="lost its last digits"):
        await inbox.copy()


@on_sqlite
async def test_cells_out_of_order_are_placed_and_rows_are_never_dropped(inbox):
    swap = {SHEET: lambda xml: re.sub(r'(<c r="A2".*?</c>)(.*?)(</row>)', r"\2\1\3", xml)}
    content = workbook(TEAM, edits=swap)
    rows = await inbox.load("name TEXT, city TEXT, role TEXT", content, name="a.xlsx")
    assert list(map(list, rows)) == TEAM[1:]
    strict = "http://purl.oclc.org/ooxml/spreadsheetml/main"
    for part, old, new, cause in [
        (SHEET, '<row r="3"', '<row r="2"', "in order"),
        ("xl/workbook.xml", SHEET_MAIN_NS, strict, "Strict Open XML"),
    ]:
        edits = {part: lambda xml, old=old, new=new: xml.replace(old, new)}
        inbox.drop("b.xlsx", workbook(TEAM, edits=edits))
        with pytest.raises(HeadraceError, match=cause):
            await inbox.copy()


@on_sqlite
async def test_a_second_table_of_texts_is_known_by_its_looks(inbox):
    await inbox.create("name TEXT, city TEXT, role TEXT")
    ships = [["Ship", "Flag", "Port"], ["Vega", "Malta", "Bergen"]]
    for content in [
        workbook([*TEAM, [], *ships], embolden(5)),
        workbook([*TEAM, [], *(row[:2] for row in ships)]),
        workbook([*TEAM, [], ["Fleet"], *ships]),
    ]:
        inbox.drop("a.xlsx", content)
        with pytest.raises(HeadraceError, match="line 5: a second table"):
            await inbox.copy()
    inbox.drop("a.xlsx", workbook([*TEAM, [], *TEAM[1:]]))
    assert (await inbox.copy())[0]["rows_loaded"] == 4


@on_sqlite
async def test_a_bold_header_that_names_no_column_is_not_loaded_as_a_row(inbox):
    content = workbook(TEAM, embolden(1))
    with pytest.raises(HeadraceError, match="looks like a header, but names no column"):
        await inbox.load("a TEXT, b TEXT, c TEXT", content, name="a.xlsx")
    await inbox.copy("FILE_FORMAT = (SKIP_HEADER = 1)")
    assert list(map(list, await inbox.rows())) == TEAM[1:]
