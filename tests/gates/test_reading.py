import pytest

from engine.language.conditions.reader import MAX_NESTING, parse_condition, read_condition
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.model.errors import HeadraceError
from engine.model.names import Name


def test_a_condition_ends_at_the_body_and_lists_its_streams():
    text = 'SYSTEM$STREAM_HAS_DATA(\'HIRE.ops."A b"\')\n or CAST(stream_has_data("c") AS BOOLEAN)'
    cursor = Cursor.over(Source(f"{text} AS SELECT 1"), "hire")
    condition = read_condition(cursor)
    assert (condition.text, condition.streams) == (text, (Name("A b", "ops"), Name("c")))
    assert cursor.at("AS", "SELECT")
    assert not condition.has_subquery


@pytest.mark.parametrize(
    ("text", "column", "why"),
    [
        ("1 = WEEKDY(GETDATE())", 5, 'Did you mean "WEEKDAY"'),
        ("TRUE AND DATEADD(GETDATE(), 1)", 10, "takes 3 arguments, not 2"),
        ("GETDATE(1)", 1, "takes no arguments"),
        ("0 < count(*)", 5, "aggregate"),
        ("row_number() OVER () = 1", 1, "window function"),
        ("ABS(1) OVER () = 1", 8, "window function"),
        ("DATEADD(GETDATE(), 1, dd)", 23, "put it in quotes"),
        ("stream_has_data(orders)", 17, "put it in quotes"),
        ("1 =", 4, "expected a value"),
        ("(SELECT 1", 1, "never closed"),
        ("'1'::FLAOT", 6, 'Did you mean "FLOAT"'),
        ("1 = 1，2", 6, "plain ASCII"),
        ("1e999", 1, "too large"),
    ],
)
def test_a_fault_is_refused_at_its_place(text, column, why):
    with pytest.raises(HeadraceError, match=why) as raised:
        parse_condition(text)
    assert raised.value.where.column == column


@pytest.mark.parametrize(
    "deep",
    [
        lambda n: "(" * n + "1" + ")" * n,
        lambda n: "ABS(" * n + "1" + ")" * n,
        lambda n: "NOT " * n + "TRUE",
        lambda n: "1" + " + 0" * n,
        lambda n: "1" + "::INT" * n,
    ],
)
async def test_nesting_works_up_to_its_limit(value, deep):
    assert await value(deep(MAX_NESTING - 2)) == 1
    with pytest.raises(HeadraceError, match="nests at most 64"):
        parse_condition(deep(5000))


async def test_a_long_list_of_alternatives_is_not_nesting(value):
    assert await value(" OR ".join(f"{n} = 1999" for n in range(2000))) is True
    with pytest.raises(HeadraceError, match="at most 20,000"):
        parse_condition(" OR ".join(["TRUE"] * 20_000))
