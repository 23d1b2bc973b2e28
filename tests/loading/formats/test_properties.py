"""What must hold for any file, wherever its blocks happen to be cut."""

import csv
import io
import json
import random
import re
from datetime import UTC, date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.language.options.copy import LoadOptions
from engine.loading.problems import BadValue
from engine.loading.targets import Target
from engine.loading.values import dates, numbers
from engine.loading.values.converter import reader_for
from engine.loading.values.style import Style
from engine.model.errors import HeadraceError
from engine.warehouse.databases import executor_of
from engine.warehouse.types import Kind
from tests.support.marks import on_postgres, on_sqlite

AWKWARD = ["a", "b c", "é", "李", ",", ";", "\t", "|", '"', "'", "\n", " ", "\\", "\\.", "\\N", "1"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("engine.loading.source.BLOCK", 61)
    monkeypatch.setattr("engine.loading.source.FIRST_BLOCK", 37)
    monkeypatch.setattr("engine.loading.formats.csv.TAIL", 20)


def some_text(chance):
    return "".join(chance.choices(AWKWARD, k=chance.randrange(5)))


@pytest.mark.usefixtures("small_blocks")
async def test_what_other_programs_write_comes_back(inbox):
    await inbox.create("id INTEGER, a TEXT, b TEXT")
    chance = random.Random(1)
    for number in range(24):
        rows = [(n, f"<{some_text(chance)}>", f'"{some_text(chance)}\\') for n in range(40)]
        text = io.StringIO()
        if number % 4:
            writer = csv.writer(
                text,
                delimiter=chance.choice(",;\t|"),
                quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
            )
            writer.writerows([("id", "a", "b"), *rows])
        else:
            records = [{"id": n, "a": a, "b": b} for n, a, b in rows]
            json.dump(records, text, indent=chance.choice([None, 1]), ensure_ascii=number % 8)
        inbox.drop(f"{number}.{'csv' if number % 4 else 'json'}", text.getvalue())
        await inbox.copy()
        assert await inbox.rows() == rows
        await inbox.connection.execute("DELETE FROM t")


@pytest.mark.usefixtures("small_blocks")
@on_postgres
async def test_lines_that_pass_unconverted_give_what_converting_them_would(inbox, monkeypatch):
    await inbox.create("a TEXT, n NUMERIC, b TEXT")
    chance = random.Random(2)
    amounts = ["1", "-2.50", "", '""', '"3"', " 4", "1.234", "+5", "1e2", "x", "NaN", "1_0", "0x1"]
    texts = ["x", "y z", "", '""', '" "', '"x,y"', '"x\ny"', '"x""y"', " x", "x\xa0", 'x"y', "\\N"]
    lines = [
        f"{chance.choice(texts)},{chance.choice(amounts)},{chance.choice(texts)}\n"
        for _ in range(3_000)
    ]
    inbox.drop("a.csv", "a,n,b\n" + "".join(lines))
    take = "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone ORDER BY 1, 2, 3"
    quick = await inbox.copy("ON_ERROR = CONTINUE"), await inbox.rows(take)
    monkeypatch.setattr("engine.loading.formats.csv.Splitter.is_standard", False)
    careful = await inbox.copy("ON_ERROR = CONTINUE FORCE = TRUE")
    assert quick == (careful, await inbox.rows(take))
    assert len(quick[1]) > 1_500


@on_sqlite
@pytest.mark.slow
async def test_no_file_gives_anything_but_rows_or_a_message(inbox):
    await inbox.create("a TEXT, n NUMERIC, day DATE")
    chance = random.Random(3)
    pieces = [
        *AWKWARD,
        *"{}[]:\r\0.-/\n\n,,",
        '"a"',
        "n",
        "day",
        "1/2/2026",
        "sep=",
        "null",
        "Total",
    ]
    for number in range(400):
        name = f"{number}.{chance.choice(['csv', 'json'])}"
        inbox.drop(name, "".join(chance.choices(pieces, k=chance.randrange(1, 30))))
    results = await inbox.copy("ON_ERROR = CONTINUE")
    assert len(results) == 400
    assert all(row["first_error"] for row in results if row["status"] == "LOAD_FAILED")
    with pytest.raises(HeadraceError):
        await inbox.copy()


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_an_amount_reads_the_same_in_every_locale(amount, marks):
    text = f"{amount:,}".translate(str.maketrans(",.", marks))
    assert numbers.readings(text)[0] == {marks[1]: str(amount)}


@given(
    st.dates(date(1900, 1, 1), date(2199, 1, 1)),
    st.sampled_from(["%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %B %Y"]),
)
def test_a_date_reads_the_same_in_every_plain_spelling(day, spelling):
    assert [moment.date() for moment in dates.readings(f"{day:{spelling}}").values()] == [day]


@pytest.mark.parametrize(
    "text",
    [
        "25. März 2026",
        "mercredi 25 mars 2026",
        "25 de marzo de 2026",
        "25 марта 2026 г.",
        "March 25th, 2026",
        "25MAR2026",
        "2026. 3. 25.",
        "2026년 3월 25일",
        "２０２６年３月２５日 下午2:30",
        "Wed, 25 Mar 2026 14:30:00 GMT",
        "Wed Mar 25 2026 14:30:00 GMT+0100",
        "25/03/2026 à 14h30",
        "20260325T143000Z",
    ],
)
def test_dates_in_other_languages(text):
    [moment] = dates.readings(text).values()
    assert f"{moment:%F %R}" in ("2026-03-25 00:00", "2026-03-25 14:30")


@given(st.text("0123456789.,-/: T+eE()$Zap²٣", max_size=22), st.sampled_from(Kind))
def test_any_cell_is_read_or_refused(text, kind):
    values, faults = reader_for(
        Target("c", kind), Style(LoadOptions(), executor_of("postgresql"), UTC)
    ).read([text])
    assert len(values) == 1
    assert all(isinstance(fault, BadValue) for fault in faults.values())


def test_the_quick_check_of_dates_passes_only_real_days():
    plain = re.compile(
        reader_for(Target("c", Kind.DATE), Style(LoadOptions(), executor_of("sqlite"), UTC)).plain
    )
    real = {str(date(1899, 1, 1) + timedelta(days)) for days in range(74_200)}
    spelled = (
        f"{y}-{m:02}-{d:02}" for y in range(1899, 2101) for m in range(14) for d in range(33)
    )
    assert all(bool(plain.fullmatch(text)) == (text in real) for text in spelled)
