"""A corrected file is refused, reloaded or replaced, and new rows under an old name load."""

import io
import json
import random

import openpyxl
import pytest

from engine.model.errors import HeadraceError
from tests.support.loading import ids, parse, table
from tests.support.marks import everywhere, on_sqlite

COLUMNS = "id INTEGER, name TEXT, file VARCHAR(50)"
NAMED = "INCLUDE_METADATA = (file = METADATA$FILENAME)"
REPLACE = f"{NAMED} ON_CHANGE = REPLACE"


async def refused(inbox, options=NAMED, match="has been rewritten.*ON_CHANGE = REPLACE"):
    before = await inbox.rows()
    with pytest.raises(HeadraceError, match=match):
        await inbox.copy(options)
    assert await inbox.rows() == before


@everywhere
async def test_a_corrected_file_is_refused_until_on_change_says_what_to_do(inbox):
    await inbox.load(COLUMNS, table(1, 2), options=NAMED)
    inbox.drop("A.csv", table(7))
    inbox.drop("a.csv", table(1, 3))
    await refused(inbox)
    await inbox.copy(f"{NAMED} ON_ERROR = CONTINUE")
    assert "ON_CHANGE" in inbox.result.warnings[0].message
    await inbox.copy(f"{NAMED} ON_CHANGE = RELOAD")
    assert await ids(inbox) == [1, 1, 2, 3, 7]
    for numbers in ([4], [4, 5], [4], [1, 2]):
        inbox.drop("a.csv", table(*numbers))
        await inbox.copy(REPLACE)
        assert await ids(inbox) == [*numbers, 7]
    assert await inbox.copy(REPLACE) == []
    await inbox.copy(f"{REPLACE} FORCE = TRUE")
    inbox.drop("a.csv", table(1, "bad"))
    await inbox.copy(f"{REPLACE} ON_ERROR = SKIP_FILE")
    assert await ids(inbox) == [1, 2, 7]


@on_sqlite
@pytest.mark.parametrize(
    ("before", "after", "loads"),
    [
        (range(10), [*range(5), *range(20, 25)], False),
        (range(10), [*range(4), *range(20, 26)], True),
        (range(10), range(9, -1, -1), False),
        (range(10), range(2), False),
        ([1, "a", "b", "c", "d"], range(1, 6), False),
        ([1, 2, 3, "a"], [4], True),
    ],
)
async def test_half_of_the_earlier_rows_make_it_the_same_file(inbox, before, after, loads):
    await inbox.load(COLUMNS, table(*before), options=f"{NAMED} ON_ERROR = CONTINUE")
    inbox.drop("a.csv", table(*after))
    [row] = await inbox.copy(f"{NAMED} ON_ERROR = SKIP_FILE")
    assert row["status"] == ("LOADED" if loads else "LOAD_FAILED")


async def test_a_sample_tells_for_a_long_file(inbox):
    def text(numbers):
        return "id,name\n" + "".join(f'{n},"a, ""b""\n{n % 7}"\n' for n in numbers)

    await inbox.load("id INTEGER, name TEXT", text(range(20_000)))
    for numbers in (range(6_000, 26_000), range(50)):
        inbox.drop("a.csv", text(numbers))
        await refused(inbox, "")
    inbox.drop("a.csv", text(range(16_000, 36_000)))
    assert (await inbox.copy())[0]["rows_loaded"] == 20_000


@pytest.mark.parametrize(
    ("content", "loads"),
    [
        ("b,a\n2,1\n4,3\n7,5\n", False),
        ("c,a,b\n0,1,2\n0,3,4\n0,5,7\n", False),
        ('{"b": 2, "a": 1}\n{"b": 4, "a": 3}\n{"b": 7, "a": 5}\n', False),
        ("a,b\n2,1\n4,3\n6,5\n", True),
    ],
)
async def test_a_correction_is_seen_although_columns_were_moved_or_added(inbox, content, loads):
    options = "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE ON_ERROR = SKIP_FILE"
    await inbox.load("a INT, b INT, c INT", "a,b\n1,2\n3,4\n5,6\n", name="a", options=options)
    inbox.drop("a", content)
    [row] = await inbox.copy(options)
    assert row["status"] == "LOADED" if loads else "ON_CHANGE" in row["first_error"]


TRIPS = "id INTEGER, dock TEXT, fee NUMERIC, day DATE, paid BOOLEAN"


def trips(columns, count, seed=0, mended=None):
    """Each seed gives another day's file, with the same ids and the same few docks."""
    chance, lines = random.Random(seed), [columns]
    for number in range(count):
        row = {"id": number, "dock": chance.choice("NS"), "fee": chance.randrange(10**5) / 100}
        row |= {"day": "2026-03-25", "paid": int(chance.random() < 0.6)}
        row |= {"dock": "W"} if number == mended else {}
        lines.append(",".join(str(row[name]) for name in columns.split(",")))
    return "\n".join(lines) + "\n"


@everywhere
@pytest.mark.parametrize("count", [60, pytest.param(3_000, marks=pytest.mark.slow)])
async def test_a_file_that_has_lost_a_column_is_told_from_another_days(inbox, count):
    await inbox.load(TRIPS, trips("id,dock,fee,day,paid", count))
    lesser = ["dock,fee,day,paid", "fee,id", "id,dock,day,paid", "id,dock", "dock,day,paid"]
    for columns in lesser:
        inbox.drop("a.csv", trips(columns, count, mended=1))
        await refused(inbox, "")
    for columns in [*lesser, "id,dock,fee,day,paid"]:
        inbox.drop("a.csv", trips(columns, count, seed=1))
        assert await inbox.copy("VALIDATION_MODE = RETURN_ERRORS") == [], columns


@everywhere
async def test_a_key_that_is_lost_or_a_column_that_is_emptied_hides_no_correction(inbox):
    await inbox.load("id INTEGER, name TEXT, fee INTEGER", "id,name,fee\n1,a,5\n2,b,6\n", name="a")
    for content in ['{"id":1,"name":"a"}\n{"id":2,"name":"b"}', "id,name,fee\n1,,5\n2,,6\n"]:
        inbox.drop("a", content)
        await refused(inbox, "")


@everywhere
@pytest.mark.parametrize("is_typed", [True, False])
async def test_a_correction_is_seen_however_its_values_are_respelled(inbox, is_typed):
    kinds = ["INTEGER", "TEXT", "NUMERIC", "DATE", "BOOLEAN", "TIMESTAMP"]
    columns = (
        f"{c} {kind if is_typed else 'TEXT'}" for c, kind in zip("abcdef", kinds, strict=True)
    )
    header = "a,b,c,d,e,f\n"
    content = header + "1250,Écluse é,1234.50,2026-03-04,1,2026-03-25 14:30:00\n"
    await inbox.load(", ".join(columns), content)
    for row, encoding, options in [
        ('"1,250",ÉCLUSE É,"$1,234.5",4 Mar 2026,TRUE,3/25/2026 2:30 PM', "utf-8", ""),
        ('1 250,écluse  é,"1.234,5",04.03.2026,wahr,2026-03-25T14:30Z', "utf-16", "UTF16"),
        ('01250,Écluse é,1.2345e3,"March 4, 2026",yes,25/03/2026 14:30', "cp1252", "WINDOWS1252"),
        ("1250,Écluse é,1234.5,3/4/2026,t,2026-03-25T15:30:00+01:00", "utf-8", "WINDOWS1252"),
    ]:
        inbox.drop("a.csv", f"{header}{row}\n".encode(encoding))
        await refused(inbox, f"FILE_FORMAT = (ENCODING = {options or 'UTF8'})")
    inbox.drop("a.csv", content.replace("03-04", "03-05"))
    assert (await inbox.copy())[0]["rows_loaded"] == 1


@everywhere
async def test_a_correction_is_seen_although_its_times_have_lost_their_seconds(inbox):
    await inbox.load("id INTEGER, seen TIMESTAMP", "id,seen\n1,2026-03-25 14:30:17\n")
    inbox.drop("a.csv", "id,seen\n1,3/25/2026 14:30\n")
    await refused(inbox, "")
    inbox.drop("a.csv", "id,seen\n1,2026-03-25 14:31:00\n")
    assert (await inbox.copy())[0]["rows_loaded"] == 1


def workbook(numbers):
    book = openpyxl.Workbook()
    for row in [("id", "name"), *((number, "x") for number in numbers)]:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def array(numbers):
    return json.dumps([{"id": number, "name": "x"} for number in numbers])


@on_sqlite
@pytest.mark.parametrize("spell", [workbook, array])
async def test_a_correction_is_seen_in_formats_that_have_no_lines(inbox, spell):
    await inbox.load(COLUMNS, spell([1, 2, 3]), name="a", options=NAMED)
    inbox.drop("a", spell([1, 2, 4]))
    await refused(inbox)
    inbox.drop("a", spell([5, 6, 7]))
    await inbox.copy(NAMED)
    assert await ids(inbox) == [1, 2, 3, 5, 6, 7]


@on_sqlite
async def test_a_correction_is_seen_after_a_spreadsheet_has_saved_the_file(inbox):
    content = 'id,day,fee,ok\n"1",2026-03-20,1.50,true\n"2",2026-03-21,2.00,true\n3,,,\n'
    await inbox.load("id INTEGER, day DATE, fee NUMERIC, ok BOOLEAN", content)
    inbox.drop("a.csv", "\ufeffid,day,fee,ok\r\n1,3/20/2026,1.5,TRUE\r\n2,3/21/2026,2,TRUE\r\n4,,,")
    await refused(inbox, "")
    inbox.drop("a.csv", "id;day;fee;ok\n1;20.03.2026;1,5;true\n2;21.03.2026;2,00;true\n4;;;\n")
    await refused(inbox, "")


@on_sqlite
@pytest.mark.parametrize("is_corrected_in_place", [True, False])
async def test_a_correction_is_seen_although_the_file_was_moved(inbox, is_corrected_in_place):
    await inbox.load(COLUMNS, table(1, 2), options=NAMED)
    (inbox.folder / "done").mkdir()
    (inbox.folder / "a.csv").rename(inbox.folder / "done/a.csv")
    if not is_corrected_in_place:
        await inbox.copy(NAMED)
    inbox.drop("done/a.csv" if is_corrected_in_place else "a.csv", table(0, 2))
    await refused(inbox)
    await inbox.copy(REPLACE)
    assert await inbox.copy(REPLACE) == []
    assert await ids(inbox) == [0, 2]


@on_sqlite
async def test_a_correction_is_seen_although_another_file_had_the_name_meanwhile(inbox):
    await inbox.load(COLUMNS, table(1, 2), options=NAMED)
    away = inbox.drop("a.csv", table(0, 2)).rename(inbox.base / "away")
    inbox.drop("a.csv", table(7))
    await inbox.copy(NAMED)
    away.rename(inbox.folder / "a.csv")
    await refused(inbox)


@on_sqlite
async def test_the_name_of_a_purged_file_is_free(inbox):
    await inbox.load(COLUMNS, table(1, 2), options=f"{NAMED} PURGE = TRUE")
    inbox.drop("a.csv", table(1, 3))
    await inbox.copy(NAMED)
    assert await ids(inbox) == [1, 1, 2, 3]
    for content in ("id\n5", "id\n57"):
        inbox.drop("b.csv", content)
        await inbox.copy(f"{NAMED} PURGE = TRUE")
    assert await ids(inbox) == [1, 1, 2, 3, 5, 57]


@on_sqlite
async def test_replace_deletes_no_rows_of_another_file_and_misses_none(inbox):
    await inbox.load(COLUMNS, table(1, 2), options=NAMED)
    inbox.drop("a.csv", table(3, 4))
    await inbox.copy(NAMED)
    inbox.drop("a.csv", table(3, 5))
    await refused(inbox, REPLACE, "4 rows have its name in .file., but only 2 came from it")
    await inbox.connection.execute("UPDATE t SET file = NULL")
    await refused(inbox, REPLACE, "some rows have no file's name")
    await refused(inbox, "ON_CHANGE = REPLACE", "needs a column that says which file")


@everywhere
@pytest.mark.parametrize("name", ["METADATA$FILENAME", "upper(METADATA$FILENAME)"])
async def test_a_stage_may_ask_to_replace_by_a_transforms_column(inbox, name):
    await inbox.create(COLUMNS)
    inbox.stage.copy_options.update(parse("COPY INTO t FROM @s ON_CHANGE = replace").options)
    for content in ("id,name\n1,x\n2,ha", "id,name\n1,x\n2,half\n"):
        inbox.drop("a.csv", content)
        await inbox.copy(sql=f"COPY INTO t FROM (SELECT $1, lower($2), {name} FROM @inbox)")
    assert await inbox.rows("SELECT id, name FROM t ORDER BY 1") == [(1, "x"), (2, "half")]
