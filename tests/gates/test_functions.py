"""The scalar functions, against MaxCompute's documented values and at their edges."""

from datetime import date, datetime

import pytest

from engine.gates import patterns
from engine.gates.evaluate import _FUNCTIONS
from engine.language import sql
from engine.language.conditions.tree import ARITY
from engine.model.errors import HeadraceError

at = datetime.fromisoformat
NEW_YEAR = "'2006-01-01 00:00:00', '2005-12-31 23:59:59'"
DOCUMENT = """'{"a": {"b": [1, {"c": "x"}], "on": true}, "list": [{"k": 1}, {"k": 2}], "a.b": 3}'"""

DOCUMENTED = {
    "DATEADD(DATETIME '2005-02-28 00:00:00', 1, 'dd')": at("2005-03-01"),
    "DATEADD(DATETIME '2005-02-28 00:00:00', 20, 'mm')": at("2006-10-28"),
    "DATEADD('2005-02-28 00:00:00', 1, 'mm')": at("2005-03-28"),
    "DATEADD('2005-01-29 00:00:00', 1, 'mm')": at("2005-02-28"),
    "DATEADD(DATE '2005-03-30', -1, 'mm')": date(2005, 2, 28),
    **{f"DATEDIFF({NEW_YEAR}, '{unit}')": 1 for unit in ("yyyy", "mm", "dd", "hh", "mi", "ss")},
    f"DATEDIFF({NEW_YEAR})": 1,
    "DATEDIFF('2013-05-31 13:00:00', '2013-05-31 12:30:00', 'ss')": 1800,
    "DATEDIFF('2013-05-31 13:00:00', '2013-05-31 12:30:00', 'mi')": 30,
    "DATEPART('2013-06-08 01:10:00', 'yyyy')": 2013,
    "DATEPART('2013-06-08 01:10:00', 'mm')": 6,
    "DATETRUNC('2011-12-07 16:28:46', 'yyyy')": at("2011-01-01"),
    "DATETRUNC('2011-12-07 16:28:46', 'month')": at("2011-12-01"),
    "DATETRUNC('2011-12-07 16:28:46', 'DD')": at("2011-12-07"),
    "TO_CHAR(DATETIME '2008-07-18 00:00:00', 'yyyymmdd')": "20080718",
    "TO_CHAR(123)": "123",
    "TO_CHAR(true)": "TRUE",
    "TO_DATE('200807182030', 'yyyymmddhhmi')": at("2008-07-18 20:30"),
    "TO_DATE('1234-2234', 'yyyy-yyyy')": at("1234-01-01"),
    "ISDATE('2008718', 'yyyymmdd')": False,
    "ISDATE('1234-yyyy', 'yyyy-yyyy')": True,
    "DATE_FORMAT(CURRENT_TIMESTAMP(), 'yyyy-MM-dd HH:mm:ss.SSS hh')": "2024-03-31 18:05:09.250 06",
    "DATE_FORMAT(CURRENT_TIMESTAMP(), 'yyyy-mm-dd hh:mi:ss')": "2024-03-31 18:05:09",
    "FROM_UNIXTIME(123456789)": at("1973-11-30 05:33:09"),
    "UNIX_TIMESTAMP(DATETIME '2009-03-20 11:11:00')": 1237518660,
    "TO_MILLIS('2009-03-20 11:11:00.5')": 1237518660500,
    "GETDATE()": at("2024-03-31 18:05:09"),
    "WEEKDAY('2024-04-01')": 0,
    "WEEKDAY(GETDATE())": 6,
    "WEEKOFYEAR('2014-12-29')": 1,
    "WEEKOFYEAR('2014-12-31')": 1,
    "WEEKOFYEAR('2015-12-29')": 53,
    "LASTDAY('2017-03-04 10:00:00')": at("2017-03-31"),
    "LAST_DAY('2017-03-04')": "2017-03-31",
    "LAST_DAY('20170304')": None,
    "YEAR('70-01-01')": 70,
    "YEAR('1970/03/09')": None,
    "QUARTER('1970-11-12')": 4,
    "MONTH('20140901')": None,
    "HOUR('12:00:00')": 12,
    "SECOND('12:30:45')": 45,
    "FROM_UTC_TIMESTAMP('1970-01-30 16:00:00', 'PST')": at("1970-01-30 08:00"),
    "FROM_UTC_TIMESTAMP(2563200000, 'PST')": at("1970-01-30 08:00"),
    "ADD_MONTHS('2017-02-14 21:30:00', 3)": "2017-05-14",
    "ADD_MONTHS('20170214', 3)": None,
    "NEXT_DAY('2017-08-01', 'TU')": "2017-08-08",
    "NEXT_DAY('2017-08-01', 'FRIDAY')": "2017-08-04",
    "MONTHS_BETWEEN('1997-02-28 10:30:00', '1996-10-30')": 3.9495967741935485,
    "MONTHS_BETWEEN('1996-09-30', '1996-12-31')": -3.0,
    "ROUND(125.315, 2)": 125.32,
    "ROUND(-125.315, 2)": -125.32,
    "ROUND(123.345, -2)": 100.0,
    "ROUND(123.345, -4)": 0.0,
    "CONCAT_WS(':', 'a', NULL)": None,
    "CONCAT_WS(':', ARRAY('a', 'b'))": "a:b",
    "CONCAT('a', NULL)": None,
    "INSTR('Tech on the net', 'e', 1, 2)": 11,
    "INSTR('Tech on the net', 'e', 3, 2)": 14,
    "INSTR('Tech on the net', 'z')": 0,
    "LENGTH('中国a')": 3,
    "LENGTHB('中国a')": 7,
    "SUBSTR('abc', 2)": "bc",
    "SUBSTR('abc', -2, 2)": "bc",
    "SUBSTR('abc', 0)": None,
    "RTRIM('yxTxyomxx', 'xy')": "yxTxyom",
    "TOLOWER('aBcd')": "abcd",
    "REGEXP_EXTRACT('foothebar', 'foo(.*?)(bar)')": "the",
    "REGEXP_EXTRACT('foothebar', 'foo(.*?)(bar)', 0)": "foothebar",
    r"REGEXP_REPLACE('abcd', '(.)', '\\1 ', 1)": "a bcd",
    r"REGEXP_REPLACE('abcd', '(.)', '\1 ', 0)": "a b c d ",
    "REGEXP_COUNT('abcde', '[[:alpha:]]{2}', 3)": 1,
    "REGEXP_COUNT('abababc', 'a.c')": 1,
    "SPLIT('a, b, c,,', ',')": ["a", " b", " c"],
    "SPLIT_PART('a,b,c,d', ',', 1, 2)": "a,b",
    "SPLIT_PART('a,b,c,d', ',', 10)": "",
    "SPLIT_PART('a,b,c,d', ',', 2, 6)": "b,c,d",
    "SPLIT_PART('a,b,c,d', '', 1)": "a,b,c,d",
    f"GET_JSON_OBJECT({DOCUMENT}, '$.a.b[1]')": '{"c":"x"}',
    f"GET_JSON_OBJECT({DOCUMENT}, '$.list[*].k')": "[1,2]",
    f"GET_JSON_OBJECT({DOCUMENT}, '$.none')": None,
    "GET_JSON_OBJECT('{', '$')": None,
    "FIELD(NAMED_STRUCT('f1', 'x', 'f2', 3), 'f2')": 3,
    "IF(1=2, 100, 200)": 200,
    "SIZE(NULL)": -1,
    "FROM_JSON('not JSON', 'array<int>')": None,
}
FURTHER = {
    "DATEADD('2024-01-31', 1, 'q')": date(2024, 4, 30),
    "DATEADD('2024-01-31', 36, 'hh')": at("2024-02-01 12:00"),
    "DATEADD(NULL, 1, 'dd')": None,
    "DATETRUNC('2024-03-31 18:00:00', 'week')": at("2024-03-25"),
    "DAY('2024-03-31') + DAYOFMONTH(GETDATE()) + MINUTE('9:07:00')": 69,
    "HOUR('2024-03-31T00:30:00Z')": 8,
    "TO_CHAR('2024-03-31T20:00:00+00:00', 'yyyy年mm月dd')": "2024年04月01",
    "DATE_FORMAT(GETDATE(), 'yyyymmdd')": "20240331",
    "DATE_FORMAT(GETDATE(), 'EEE d MMM yy')": "Sun 31 Mar 24",
    "FROM_UTC_TIMESTAMP('2024-01-01', 'GMT+5:30')": at("2024-01-01 05:30"),
    "ISDATE('20230229', 'yyyymmdd')": False,
    "GETDATE() - INTERVAL '1 day' = '2024-03-30 18:05:09'": True,
    "CURRENT_DATE + INTERVAL 2 MONTH": date(2024, 5, 31),
    "ABS('-3') * -2 + 7 % -4 + -7 DIV 2": -6,
    "7 / 2": 3.5,
    "INSTR('abcabc', 'bc', -1)": 5,
    "REVERSE('abc') || TOUPPER('x') || TRIM(' y ') || LTRIM('  z') || 1": "cbaXyz1",
    "REPLACE('abab', 'ab', 'c')": "cc",
    r"REGEXP_SUBSTR('a1 b22', '\\d+', 1, 2)": "22",
    r"REGEXP_SUBSTR('a1', R'(\\d)')": None,
    r"REGEXP_INSTR('a1 b22', '\d+', 1, 2)": 5,
    r"REGEXP_INSTR('a1 b22', '\d+', 1, 2, 1)": 6,
    "SPLIT('a|b', '[|]')[1]": "b",
    f"GET_JSON_OBJECT({DOCUMENT}, '$.a.on')": "true",
    f"GET_JSON_OBJECT({DOCUMENT}, '$[''a.b'']')": "3",
    f"FROM_JSON({DOCUMENT}, 'list array<struct<k:string>>').list[1].k": "2",
    f"FIELD(FROM_JSON({DOCUMENT}, 'struct<a:map<string,boolean>>'), a)['on']": True,
    "SIZE(FROM_JSON('[1, 2]', 'array<decimal(3,1)>'))": 2,
    "COALESCE(NULL, 2, 1 / 0)": 2,
    "CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN \"b\" END": "b",
    "CASE WHEN NULL THEN 1 ELSE 0 END": 0,
    "SYSTEM$GET_PREDECESSOR_RETURN_VALUE('0.25')::FLOAT < 0.3": True,
    "SYSTEM$GET_PREDECESSOR_RETURN_VALUE('true')::BOOLEAN": True,
    "'10' > 9 AND '10' < '9' AND 'TRUE' = TRUE": True,
    "CAST('2.567' AS DECIMAL(5, 2))": 2.57,
    "TRY_CAST('x' AS BIGINT) IS NULL": True,
    "'a_c' LIKE 'a\\_%' AND 'abc' NOT LIKE 'a\\_%'": True,
    "'AxBxC' ILIKE 'a%b%c' AND 'ab' RLIKE 'b$'": True,
    "NULL AND FALSE": False,
    "NULL AND TRUE": None,
    "NULL OR TRUE": True,
    "NOT NULL = 1": None,
    "1 NOT IN (2, NULL)": None,
    "1 IN (NULL, 1L)": True,
    "3 BETWEEN NULL AND 2": False,
    "NULL IS NOT DISTINCT FROM NULL AND 1 IS NOT NULL AND (NULL = 1) IS NOT TRUE": True,
    "FALSE AND 1 / 0 = 1": False,
}


@pytest.mark.parametrize(("text", "expected"), [*DOCUMENTED.items(), *FURTHER.items()])
async def test_value(value, text, expected):
    found = await value(text)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("TO_DATE('2008718', 'yyyymmdd')", "TO_DATE: '2008718' is not a date in the pattern"),
        ("TO_DATE('0718', 'mmdd')", "needs yyyy"),
        ("SUBSTR('abc', 1, 0)", "the length must be above 0"),
        ("REGEXP_EXTRACT('abc', 'b')", "no group 1"),
        ("REGEXP_COUNT('abc', '(')", "is not valid"),
        ("'a' RLIKE '(?a)(?u)a'", "is not valid"),
        ("DATEADD(GETDATE(), 1, 'fortnight')", "is not a unit"),
        ("DATEADD(GETDATE(), 1e30, 'dd')", "out of range"),
        ("FROM_UTC_TIMESTAMP(0, '../Mars')", "is not a time zone"),
        ("CASE '0001-01-01 00:00:00+14:00' WHEN GETDATE() THEN 1 END", "years 1 to 9999"),
        ("1 / 0", "division by zero"),
        ("1e308 * 10", "out of range"),
        ("'x' > 1", "'x' is not a number"),
        ("NOT 'perhaps'", "is not TRUE or FALSE"),
        ("SIZE('[1]')", "FROM_JSON"),
        ("FROM_JSON('1', 'array<')", "in the schema"),
        ("'a' RLIKE '((a{999}){999}){999}'", "repeats multiply"),
        ("REPLACE(" * 8 + "'a'" + ", 'a', 'aaaaaaaaaa')" * 8, "at most 8,388,608 characters"),
    ],
)
async def test_error(value, text, why):
    with pytest.raises(HeadraceError, match=why):
        await value(text)


async def test_a_pattern_that_backtracks_for_ever_is_stopped(value, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.05)
    with pytest.raises(HeadraceError, match="took more than"):
        await value(f"'{'a' * 60}!' RLIKE '^(a|aa)+$'")
    assert await value(f"'{'a' * 5000}' LIKE '{'%a' * 50}b'") is False


async def test_no_mix_of_arguments_raises_anything_but_our_error(value):
    samples = [
        "NULL",
        "''",
        "'(a)'",
        "-1",
        "1e300",
        "TRUE",
        "GETDATE()",
        "ARRAY(1)",
        "'9999-12-31'",
    ]
    needs_warehouse = ("TABLE_", "PARTITION_", "GET_LATEST", "MAX_PT", "STREAM_", "SYSTEM$")
    answered = 0
    for name, (fewest, most) in ARITY.items():
        if name.startswith(needs_warehouse):
            continue
        for count in {fewest, min(most, 5)}:
            for first in samples:
                for rest in samples:
                    args = ", ".join([first, *[rest] * (count - 1)][:count])
                    try:
                        await value(f"{name}({args})")
                    except HeadraceError:
                        continue
                    answered += 1
    assert answered > 1000


def test_every_function_that_is_accepted_has_a_meaning():
    lazy = {"IF", "COALESCE", "SYSTEM$STREAM_HAS_DATA"}
    assert ARITY.keys() - _FUNCTIONS.keys() == lazy | sql.ARITY.keys()


async def test_json_with_half_a_character_is_no_json(value):
    assert await value(r"""GET_JSON_OBJECT('["\ud83d"]', '$[0]')""") is None
    assert await value(r"""GET_JSON_OBJECT('["\ud83d\ude00"]', '$[0]')""") == "😀"
