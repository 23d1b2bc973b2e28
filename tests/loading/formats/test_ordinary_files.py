"""A file as people save it gives the rows of a clean one, or an error that names the cause."""

import bz2
import gzip
import lzma

import pytest

from engine.model.errors import HeadraceError
from tests.support.loading import run_sql
from tests.support.marks import everywhere, on_sqlite

COLUMNS = "id INTEGER, full_name TEXT, amount NUMERIC(10, 2), day DATE, paid BOOLEAN"
HEADER = "id,full_name,amount,day,paid\n"
BODY = "1,Zoë,1234.50,2026-03-25,true\n2,李雷,-0.75,2026-04-03,false\n3,,,,\n"
CLEAN = HEADER + BODY
ROWS = [
    (1, "Zoë", 1234.5, "2026-03-25", True),
    (2, "李雷", -0.75, "2026-04-03", False),
    (3, None, None, None, None),
]
SEMICOLONS = CLEAN.replace(",", ";")


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and no header": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "full-width commas": CLEAN.replace(",", "，"),
    "tabs and no header": BODY.replace(",", "\t"),
    "a sep line": "sep=;\r\n" + SEMICOLONS,
    "names as words": "ID,Full Name,Amount (EUR),Day ,PAID?\n" + BODY,
    "a commented header": "# " + CLEAN,
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "padding": each_line(lambda line: " " + line.replace(",", " ,\xa0") + " "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted and padded": each_line(lambda line: '" ' + line.replace(",", ' ", "') + '"'),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,,,\n2") + ',,,,\n"","","","",""\n\n',
    "a title": "Sales, March\n\n" + CLEAN,
    "a padded title": "Sales; March,,,,\n,,,,\n" + CLEAN,
    "a title with a stray quote": '"Sales" for "March\n' + CLEAN,
    "export details": "Exported,2026-03-25\nBy,Zoë\nRows,3\n" + SEMICOLONS,
    "group names": "Who,Who,What,When,What\n" + CLEAN,
    "a last empty column": each_line(lambda line: line + ","),
    "a delimiter after each row only": HEADER + each_line(lambda line: line + ",", BODY),
    "an index column": "," + HEADER + each_line(lambda line: "7," + line, BODY),
    "an extra column": "note," + HEADER + each_line(lambda line: "x," + line, BODY),
    "two files joined": CLEAN.replace("\n2", "\n\ufeff" + HEADER + "2"),
    "German": SEMICOLONS.replace("1234.50", "1.234,50")
    .replace("0.75", "0,75")
    .replace("2026-03-25", "25.03.2026")
    .replace("2026-04-03", "03.04.2026")
    .replace("true", "WAHR")
    .replace("false", "FALSCH"),
    "German and no header": BODY.replace(",", ";").replace(".", ","),
    "French": SEMICOLONS.replace("1234.50", "1\u202f234,50 €")
    .replace("-0.75", "−0,75 €")
    .replace("2026-03-25", "25/03/2026")
    .replace("2026-04-03", "03/04/2026"),
    "American": CLEAN.replace("1234.50", '"$1,234.50 "')
    .replace("-0.75", "($0.75)")
    .replace("2026-03-25", "3/25/2026")
    .replace("2026-04-03", "4/3/2026 12:00:00 AM"),
    "Chinese": CLEAN.replace("2026-03-25", "2026年3月25日")
    .replace("2026-04-03", "2026/4/3")
    .replace("true", "是"),
    "whole numbers with a point": CLEAN.replace("\n1,", "\n1.0,"),
    "NULL as PostgreSQL writes it": CLEAN.replace("3,,,,", r"3,\N,\N,\N,\N"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.slow
async def test_every_way_of_saving_gives_the_same_rows(inbox):
    await inbox.create(COLUMNS)
    for name, content in SAME.items():
        inbox.drop(f"{name}.csv", content)
        await inbox.copy()
        assert await inbox.rows() == ROWS, name
        await inbox.connection.execute("DELETE FROM t")


async def test_a_byte_order_mark_does_not_null_the_first_column(inbox):
    rows = await inbox.load(
        "id INTEGER, name TEXT",
        "\ufeffid,name\n1,a\n",
        options="MATCH_BY_COLUMN_NAME = CASE_SENSITIVE",
    )
    assert rows == [(1, "a")]


SUBTOTALS = "a,n\nx,1\nx,2\nx Total,3\ny,4\ny Total,4\nGrand Total,7\n"
REFUSED = [
    (
        "day DATE",
        "day\n2026-01-01\n04/03/2026\n",
        'line 3: column "day": "04/03/2026" could be 4 March 2026 or 3 April 2026.*DATE_FORMAT',
    ),
    (
        "day DATE",
        "day\n13/03/2026\n04/03/2026\n03/13/2026\n",
        'line 3.*also has "13/03/2026" and "03/13/2026"',
    ),
    ("day DATE", "day\n3/25/26\n", "two digits.*DATE_FORMAT = 'MM/DD/YY'"),
    ("day DATE", "day\n46106\n", "DATE_FORMAT = 'EXCEL'"),
    ("day DATE", "day\n2026-02-30\n", '"2026-02-30" is not a date'),
    ("day DATE", "day\n2026-03-25 14:30\n", "time of day"),
    ("day DATE", "day\ntoday\n", '"today" is not a date'),
    (
        "n NUMERIC",
        'n\n"1,234"\n',
        'line 2: column "n": "1,234" could be 1234 or 1.234.*DECIMAL_SEPARATOR',
    ),
    ("a TEXT, n NUMERIC", "a;n\nx;1.234\n", "could be 1.234 or 1234"),
    ("a NUMERIC, n NUMERIC", 'a,n\n"1,5",1.234\n', 'also has "1,5"'),
    ("n NUMERIC", "n\n12%\n", "percentages"),
    ("n NUMERIC", "n\n$5\n€5\n", "another currency"),
    ("n NUMERIC", "n\n#N/A\n", "NULL_IF"),
    ("n NUMERIC", "n\nNaN\n", "is not a number"),
    ("n INTEGER", "n\n1.5\n", "not a whole number"),
    ("n BIGINT", "n\n1.23457E+15\n", "lost its last digits"),
    ("n BIGINT", "n\n9223372036854775808\n", "too large"),
    ("id INTEGER PRIMARY KEY, a TEXT", "id,a\n,x\n", "must have a value"),
    ("a TEXT, b TEXT", "a,b\nx,y\nx,y,z\n", "line 3.*has 3 fields, but the header has 2"),
    ("a TEXT, b TEXT", "a,b\nx,y\nSmith, J,\n", "line 3.*has 3 fields"),
    ("a TEXT, b TEXT", "a,b\nx\n", "line 2.*has 1 field"),
    ("a TEXT, b TEXT", 'a,b\nx,"y\nx,z\n', "line 2.*never closed"),
    ("a TEXT, b TEXT", 'a,b\nx,"say "hi" now"\n', "line 2.*quote out of place"),
    ("a TEXT, b TEXT", 'a,b\nx,"y\nx,"z"\n', "line 2.*quote"),
    ("a TEXT, b TEXT", "a,b\nx,y\0\n", "line 2.*NUL"),
    (
        "a TEXT, b TEXT",
        "a,b\nx,y\nx,Zoë\n".encode("cp1252"),
        r'line 3: "x,Zo\\\\xeb" is not UTF-8.*ENCODING',
    ),
    ("a TEXT, b TEXT", "a\tb\nx\ty\n".encode("utf-16"), "line 1.*ENCODING"),
    ("a TEXT, b TEXT", "a\tb\nx\ty\n".encode("utf-16-le"), "line 1.*ENCODING"),
    ("a TEXT, b TEXT", "x,y;z\n", "FIELD_DELIMITER"),
    ("a TEXT, b TEXT", "a,A\nx,y\n", 'all name the column "a"'),
    ("a TEXT, b TEXT", "x,y\na,b\nx,z\n", "line 1 above it could be data.*SKIP_HEADER = 2"),
    ("a TEXT, b TEXT", "Ort,Zahl\nx,1\n", "looks like a header.*SKIP_HEADER = 1"),
    (
        "id INTEGER, b TEXT",
        "Nummer,Ort\n1,x\n",
        "line 1.*If this line is a title.*SKIP_HEADER = 1",
    ),
    ("id INTEGER, city TEXT", "id,town\n1,x\n", 'has "town".*lacks "city".*MATCH_BY_COLUMN_NAME'),
    ("a TEXT, b TEXT NOT NULL", "a\nx\n", 'lacks "b", which must have a value'),
    ("a TEXT, n NUMERIC", "a,n\nx,1\ny,2\nTotal,3\n", "line 4.*totals.*SKIP_FOOTER"),
    ("a TEXT, n NUMERIC", "a,n\nx,1.5\ny,2\n,3.5\n", "line 4.*adds up.*SKIP_FOOTER = 1"),
    ("a TEXT, n NUMERIC", "a;n\n" + "x;0,5\n" * 9_000 + ";4.500,00\n", "line 9002.*adds up"),
    ("a TEXT, n NUMERIC", "a,n\nx,1\ny,2\nTotal for March,3\n", "line 4.*totals"),
    ("a TEXT, n NUMERIC", SUBTOTALS, "line 4.*subtotal"),
    ("a TEXT, b TEXT", "a,b\nx,y\n\na,manager\nx,Li\n", "line 4.*second table"),
    ("a TEXT, b TEXT", "a,b\nx,y\n,\nApril,\na,b\nx,z\n", "line 4.*second table"),
    ("a TEXT, n INTEGER", "a,n\n" + "x,1\n" * 9_000 + "\nTown,Bikes\ny,2\n", "line 9003.*second"),
    ("a TEXT", gzip.compress(b"a\nx\n" * 99)[:-9], "not a whole GZIP file"),
    (
        "a TEXT",
        gzip.compress(b"a\n" + b"x" * 9_000_000),
        "line 2.*longer than the limit of 8,000,000",
    ),
    ("a TEXT, n NUMERIC", "a,n\nx,1\nSumme,1\nPage 1,\n", "line 3.*SKIP_FOOTER = 2"),
    ("a TEXT, n NUMERIC", "a\tn\nx\t980\ny\t1.250\n", "could be 1.250 or 1250"),
    ("a TEXT, b TEXT", "a,b\n" + "x,y\n" * 9_000 + "b,a\n" + "y,x\n" * 9_000, "another order"),
    ("a TEXT, b TEXT", '"a,b"\n"x,y"\n', "each line is in quotes"),
    ("a TEXT, b TEXT", "a,b\n" + "x," * 20_000, "line 2.*16,384 fields"),
    ("a TEXT, b TEXT", "a,b\n" + '"x",' * 20_000, "line 2.*16,384 fields"),
    ("a TEXT", b"\xd0\xcf\x11\xe0rest", "old .xls"),
    ("a TEXT", "<!DOCTYPE html><p>Sign in</p>", "web page"),
]


@pytest.mark.slow
async def test_what_cannot_be_read_for_sure_is_refused_and_stays(inbox):
    for columns, content, message in REFUSED:
        with pytest.raises(HeadraceError, match=f"^a.csv.*{message}"):
            await inbox.load(columns, content, options="PURGE = TRUE")
        assert await inbox.rows() == []
        assert (inbox.folder / "a.csv").exists()
        await run_sql(inbox.connection, "DROP TABLE t")


READ = [
    # What the rest of the file shows.
    ("day DATE", "day\n04/03/2026\n25/03/2026\n", "", ["2026-03-04", "2026-03-25"]),
    ("day DATE", "day\n04/03/2026\n03/25/2026\n", "", ["2026-03-25", "2026-04-03"]),
    ("day DATE, b DATE", "day,b\n04/03/2026,03/25/2026\n", "", ["2026-04-03"]),
    ("day DATE", "day\n03/03/2026\n04.03.2026\n", "", ["2026-03-03", "2026-03-04"]),
    ("n NUMERIC", "n\n1,234\n2,5\n", "", [1.234, 2.5]),
    ("n NUMERIC", "n\n1,234\n2.5\n", "", [2.5, 1234]),
    ("n NUMERIC", "n\n1.234\n", "", [1.234]),
    ("n NUMERIC, a TEXT", 'n,a\n1.234,x\n"2,5",y\n', "", [2.5, 1234]),
    ("n NUMERIC, a TEXT", "n;a\n1.234;x\n0.125;y\n", "", [0.125, 1.234]),
    ("n INTEGER, a TEXT", "n;a\n1.234;x\n2.000;y\n", "", [1234, 2000]),
    ("n INTEGER, a TEXT", 'n,a\n"1,000",x\n', "", [1000]),
    ("n NUMERIC, a TEXT", "n\ta\n1.234\tx\n", "", [1.234]),
    ("n NUMERIC", "n\nCHF 1'200.-\n12.50-\n", "", [-12.5, 1200]),
    ("a TEXT, n INTEGER", 'a,n\n="007",="1"\n=1+1,2\n', "", ["007", "=1+1"]),
    # These only resemble totals, or a second table.
    ("n INTEGER, a TEXT", "a,n\nx,1\ny,2\n,4\n", "", [1, 2, 4]),
    ("n INTEGER, a TEXT", "a,n\nx,1\n,1\n", "", [1, 1]),
    ("n INTEGER, a TEXT", "a,n\nx,1\nTotal Energies,5\n", "", [1, 5]),
    ("n INTEGER, a TEXT", "a,n\nx,1\nTotal,5\ny,2\nTotal,8\n", "SKIP_FOOTER = 1", [1, 2, 5]),
    ("n INTEGER, a TEXT", SUBTOTALS, "SKIP_FOOTER = 0", [1, 2, 3, 4, 4, 7]),
    ("a TEXT, b TEXT", "a,b\nx,p\n\ny,q\nz,r\n\na,b\nw,s\n", "", ["w", "x", "y", "z"]),
    # Text stays as it is.
    (
        "a TEXT, n INTEGER",
        "a,n\n007,1\n04/03/2026,1\n1e5,1\nNULL,1\n",
        "",
        ["007", "04/03/2026", "1e5", "NULL"],
    ),
    ("a TEXT, n INTEGER", 'a,n\n" x ",1\n"",2\n"a ""b"",\r\nc",3\n', "", ["", " x ", 'a "b",\nc']),
    ("a TEXT, n INTEGER", 'a\tn\n"Big" Joe\t1\n5" disk\t2\n', "", ['"Big" Joe', '5" disk']),
    ("a TEXT", 'a\n\\.\n"x\n\\.\ny"\nSmith, J\n', "", ["Smith, J", "\\.", "x\n\\.\ny"]),
    # An option that is given is obeyed.
    ("day DATE", "day\n04/03/2026\n", "DATE_FORMAT = 'MM/DD/YYYY'", ["2026-04-03"]),
    (
        "day DATE",
        "day\n04.03.26\n1.1.70\n",
        "DATE_FORMAT = '%d.%m.%y'",
        ["1970-01-01", "2026-03-04"],
    ),
    ("day DATE", "day\n46106\n", "DATE_FORMAT = 'EXCEL'", ["2026-03-25"]),
    (
        "at TIMESTAMP",
        "at\n04/03/2026 2:30 PM\n",
        "DATE_FORMAT = 'DD/MM/YYYY'",
        ["2026-03-04 14:30:00"],
    ),
    (
        "at TIMESTAMP",
        "at\n1430 04032026\n",
        "TIMESTAMP_FORMAT = 'HH24MI DDMMYYYY'",
        ["2026-03-04 14:30:00"],
    ),
    ("day DATE", "day\n2026-04-03\n", "DATE_FORMAT = 'YYYY-DD-MM'", ["2026-03-04"]),
    ("n NUMERIC", "n\n1.234\n", "DECIMAL_SEPARATOR = ','", [1234]),
    ("n NUMERIC", "n\n1,234\n", "DECIMAL_SEPARATOR = '.'", [1234]),
    ("a TEXT, b TEXT", "a;b\n李雷;x\n".encode("gb18030"), "ENCODING = 'GB18030'", ["李雷"]),
    ("a TEXT, b TEXT", "a\tb\r\nZoë\tx\r\n".encode("utf-16"), "ENCODING = 'UTF16'", ["Zoë"]),
    ("a TEXT, b TEXT", "a,b\n€,x\n".encode("cp1252"), "ENCODING = 'WINDOWS1252'", ["€"]),
    ("a TEXT, b TEXT", "a,b\nx,y\n", "SKIP_HEADER = 0", ["a", "x"]),
    ("a TEXT, b TEXT", "p;q\nx;y\n", "SKIP_HEADER = 1", ["x"]),
    ("a TEXT, b TEXT", "b,a\nx,y\n", "SKIP_HEADER = 1", ["y"]),
    ("a TEXT, b TEXT", "a,town\nx,y\n", "SKIP_HEADER = 1", ["x"]),
    ("a TEXT, b TEXT", "Title\n\nb,a\nx,y\n", "SKIP_HEADER = 1", ["y"]),
    ("a TEXT, b TEXT", "b,a\nkg,m\nx,y\n", "SKIP_HEADER = 2", ["y"]),
    ("a TEXT, n NUMERIC", "a,n\nx,1\nTotal,1\nThe end\n\n", "SKIP_FOOTER = 2", ["x"]),
    ("a TEXT, n NUMERIC", "a,n\nTotal,1\n", "SKIP_FOOTER = 0", ["Total"]),
    ("a TEXT, b TEXT", "x,y;z\n", "FIELD_DELIMITER = ';'", ["x,y"]),
    ("a TEXT, b TEXT", 'x|y||"z||"\n', "FIELD_DELIMITER = '||'", ["x|y"]),
    (
        "a TEXT, b TEXT",
        "x\ny\tz~w\tv~",
        r"FIELD_DELIMITER = '\t' RECORD_DELIMITER = '~'",
        ["w", "x\ny"],
    ),
    ("a TEXT, b TEXT", '"x,y"\n', "FIELD_OPTIONALLY_ENCLOSED_BY = NONE", ['"x']),
    ("a TEXT, b TEXT", "'x,y',z\n", "FIELD_OPTIONALLY_ENCLOSED_BY = '0x27'", ["x,y"]),
    ("a TEXT, b TEXT", '"x\\"y",z\n', r"ESCAPE = '\\'", ['x"y']),
    ("a TEXT, b TEXT", "x\\,y,z\n", r"ESCAPE_UNENCLOSED_FIELD = '\134'", ["x,y"]),
    ("a TEXT, b TEXT", "a,b\n x ,y\n", "TRIM_SPACE = FALSE", [" x "]),
    ("a TEXT, b TEXT", "a,b\n,y\n", "EMPTY_FIELD_AS_NULL = FALSE", [""]),
    ("n NUMERIC, b TEXT", "n,b\n n/a ,y\n", "NULL_IF = ('', 'n/a')", [None]),
    ("a TEXT, b TEXT", "a,b\nx\ny,z,w\n", "ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE", ["x", "y"]),
]


@everywhere
@pytest.mark.slow
async def test_each_file_gives_its_values(inbox):
    for number, (columns, content, file_format, expected) in enumerate(READ):
        inbox.drop(f"{number}.csv", content)
        await inbox.create(columns)
        await inbox.copy(f"FILES = ('{number}.csv') FILE_FORMAT = ({file_format})")
        assert sorted(row[0] for row in await inbox.rows()) == expected, content
        await run_sql(inbox.connection, "DROP TABLE t")


async def test_evidence_far_down_a_file_settles_its_first_rows(inbox):
    body = "04/03/2026,1.234\n" * 25_000
    await inbox.load("day DATE, n NUMERIC", f'day,n\n{body}25/03/2026,"2,5"\n')
    query = "SELECT day, n, count(*) FROM t GROUP BY 1, 2 ORDER BY 1"
    assert await inbox.rows(query) == [("2026-03-04", 1234, 25_000), ("2026-03-25", 2.5, 1)]


async def test_evidence_against_values_already_read_refuses_the_file(inbox):
    body = "n,a\n2.5,x\n1.234,x\n" + "7,some text\n" * 30_000 + '"2,5",x\n'
    assert await inbox.load("n NUMERIC, a TEXT", body, options="ON_ERROR = CONTINUE") == []
    assert "line 30004" in inbox.result.warnings[0].message


@on_sqlite
async def test_what_was_left_out_is_said(inbox):
    await inbox.load("a TEXT, b TEXT", "Report\na,b,c\nx,y,z\n")
    assert inbox.result.notices == [
        "a.csv: Skipped 1 line above the header.",
        'a.csv: The table has no column for "c".',
    ]


async def test_columns_that_the_file_lacks_take_their_defaults(inbox, dialect):
    key = "INTEGER" if dialect == "sqlite" else "SERIAL"
    await inbox.create(
        f"id {key} PRIMARY KEY, a TEXT, n INTEGER DEFAULT 7, at TIMESTAMP DEFAULT CURRENT_TIMESTAMP"
    )
    inbox.drop("1.csv", "a\nx\n")
    inbox.drop("2.csv", "2,y,8\n")
    await inbox.copy()
    rows = await inbox.rows("SELECT id, a, n FROM t WHERE at IS NOT NULL ORDER BY 1")
    assert rows == [(1, "x", 7), (2, "y", 8)]


@on_sqlite
async def test_a_file_that_unpacks_past_the_limit_is_refused(inbox):
    with pytest.raises(HeadraceError, match=r"limit of 1,000 bytes.*MAX_DECOMPRESSED_BYTES"):
        await inbox.load("a TEXT", gzip.compress(b"x\n" * 600), "MAX_DECOMPRESSED_BYTES = 1000")


@on_sqlite
@pytest.mark.parametrize(
    ("content", "file_format", "message"),
    [
        (SUBTOTALS, "SKIP_FOOTER = 1", "like a subtotal"),
        (SUBTOTALS, "", "like a subtotal"),
        ("a,n\nx,1\n\nTown,Bikes\ny,2\n", "", "second table"),
    ],
)
async def test_no_way_past_a_last_or_bad_row_lets_in_rows_that_are_no_data(
    inbox, content, file_format, message
):
    rows = await inbox.load(
        "a TEXT, n INTEGER", content, file_format, options="ON_ERROR = CONTINUE"
    )
    assert rows == []
    assert message in inbox.result.warnings[0].message
