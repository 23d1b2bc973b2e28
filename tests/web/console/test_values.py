"""A value in the console reads as psql prints it."""

import subprocess
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from engine.warehouse.rows import Rows
from engine.web.console import formats
from engine.web.console.formats import CELL_CHARACTERS, cell
from tests.support.marks import on_mysql, on_postgres
from tests.support.postgres import find_programs
from tests.web.console.worksheet import Sheet

#: Python has a type for each of these.
TYPED = [
    *("50000::numeric", "5e4::numeric", "0.00000000", "0.00000025", "12.50", "'NaN'::numeric"),
    *(f"'{n}'::float8" for n in ("100", "0.1", "-0", "1e14", "1e15", "1.5e300", "1e-5", "-inf")),
    *(f"interval '{span}'" for span in ("0", "-1s", "1 day", "-1 day", "2 days 3:04:05.50", "10h")),
    *("timestamptz '2027-03-01 12:00:00.25+00'", "timestamp '0099-01-01 00:00:10'"),
    *(
        "time '01:02:00'",
        "timetz '01:02:03.100+05:30'",
        "timetz '01:02:03-08'",
        "date '2027-03-01'",
    ),
    *(r"'\x00ff'::bytea", r"ARRAY['\x00'::bytea]", "ARRAY[[0.00000025, NULL], [5e4, 1]]"),
    *("""ARRAY['', 'null', 'a b', 'q"\\', '数', NULL]""", "'{}'::int[]", "ARRAY[1e15::float8]"),
    *("ARRAY[interval '1 day']", "ARRAY[timestamptz '2027-03-01 12:00+00']"),
    *("""'{"a": [0.00000025, 1e2]}'::jsonb""", """ARRAY['{"a": "b"}'::json]"""),
]
#: No Python value says how these are printed.
OTHERS = ["interval '36 hours'", "interval '1 day -1s'", "1e6::real", "true", "ARRAY[(1, 'a b')]"]


def psql(address, expressions):
    select = f"SELECT {', '.join(expressions)}"
    command = [
        find_programs() / "psql",
        "-XAtqF|",
        "-c",
        "SET TIME ZONE UTC",
        "-c",
        select,
        address,
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    return done.stdout.removesuffix("\n").split("|")


@on_postgres
async def test_values_read_as_psql_prints_them(service, admin, address):
    [result] = await service.results(f"SELECT {', '.join(TYPED)}")
    assert list(map(cell, result.rows[0])) == psql(address, TYPED)
    sheet = await Sheet(admin).open()
    await sheet.run(f"SELECT {', '.join(TYPED + OTHERS)}")
    assert sheet.cells == psql(address, TYPED + OTHERS)


@on_mysql
async def test_mysql_values_read_the_same(admin):
    sheet = await Sheet(admin).open()
    await sheet.run("SELECT 0.00000000, 0.00000025, 5e4, TIME '-30:00:00', x'00ff', NULL")
    assert sheet.cells == ["0.00000000", "0.00000025", "50000", "-30:00:00", "\\x00ff", "NULL"]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Decimal("5E+4"), "50000"),
        ({"a": [True, None]}, '{"a": [true, null]}'),
        ("x" * 5_000, "x" * CELL_CHARACTERS + "…"),
        (b"\0" * 5_000, "\\x" + "0" * (CELL_CHARACTERS - 2) + "…"),
    ],
    ids=["decimal", "mapping", "long text", "long bytes"],
)
def test_a_value_is_not_shown_as_python_would(value, shown):
    assert cell(value) == shown


def test_an_instant_is_in_the_viewers_zone_even_in_an_array():
    token = formats.zone.set(ZoneInfo("Asia/Shanghai"))
    try:
        assert cell([datetime(2027, 3, 1, 20, tzinfo=UTC)]) == '{"2027-03-02 04:00:00+08"}'
    finally:
        formats.zone.reset(token)


@pytest.mark.parametrize("limits", [(2, 1_000), (1_000, 25)])
def test_a_preview_keeps_nothing_past_its_first_rows(limits):
    rows = Rows(*limits, previews=True)
    for number, size in enumerate([10, 10, 10, 1]):
        rows.add([number], size)
    assert (rows.finished(), rows.size, rows.left_out) == ([(0,), (1,)], 20, 2)
