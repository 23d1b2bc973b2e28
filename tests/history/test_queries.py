"""The SQL that a history query may use, and what it refuses."""

import asyncio
import itertools
import random
import re
import threading
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from engine.history import limits, scratch
from engine.history.relations.directory import FUNCTIONS, VIEWS
from engine.history.scratch import Scratch
from engine.model.errors import HeadraceError
from tests.manual.pages import ROOT
from tests.support.service import eventually

pytestmark = pytest.mark.parametrize(("dialect", "state"), [("sqlite", "")])

VIEW = "snowflake.account_usage.task_history"
ENDLESS = (
    f"""WITH RECURSIVE up (n) AS (SELECT count(*) FROM {VIEW} UNION ALL SELECT n + 1 FROM up)"""
)


def paris(*fields):
    return datetime(*fields, tzinfo=ZoneInfo("Europe/Paris"))


#: Each is read from the first attempt of Gather, at 13:00 on Monday 1 March, on 12 March at 13:10.
EXPRESSIONS = {
    "scheduled_time": paris(2027, 3, 1, 13),
    "current_timestamp()": paris(2027, 3, 12, 13, 10),
    "current_date - 30": date(2027, 2, 10),
    "current_date - scheduled_time::date": 11,
    "scheduled_time > current_date - 12 AND scheduled_time < current_date - 10": True,
    "scheduled_time = '2027-03-01 13:00:00'": True,
    "scheduled_time = '2027-03-01T12:00:00Z'": True,
    "scheduled_time = to_timestamp_ltz('2027-03-01 13:00:00.000')": True,
    "scheduled_time::date = '2027-03-01'": True,
    "dateadd(day, 30, scheduled_time)": paris(2027, 3, 31, 13),
    "dateadd('hour', 30 * 24, scheduled_time)": paris(2027, 3, 31, 14),
    "dateadd(month, 1, '2027-01-31'::date)": date(2027, 2, 28),
    "scheduled_time - interval '1 day, 2 hours'": paris(2027, 2, 28, 11),
    "scheduled_time + interval '90 minutes'": paris(2027, 3, 1, 14, 30),
    "datediff(second, scheduled_time, current_timestamp)": 11 * 86400 + 600,
    "datediff(year, '2026-12-31 23:59:59', '2027-01-01')": 1,
    "timestampdiff('hh', '2027-01-01 10:59', '2027-01-01 11:00')": 1,
    "datediff(week, '2027-02-28', '2027-03-01')": 1,
    "date_trunc('week', current_timestamp)": paris(2027, 3, 8),
    "date_trunc(quarter, scheduled_time)": paris(2027, 1, 1),
    "date_trunc(hour, convert_timezone('Asia/Kolkata', scheduled_time))": paris(2027, 3, 1, 12, 30),
    "hour(scheduled_time)": 13,
    "hour(convert_timezone('Asia/Tokyo', scheduled_time))": 21,
    "hour(convert_timezone('UTC', 'Asia/Tokyo', '2027-01-01 01:00'))": 10,
    "extract(dow from scheduled_time)": 1,
    "date_part(epoch_second, to_timestamp(1700000000))": 1700000000,
    "to_char(scheduled_time, 'dy DD/MM/YYYY hh24:mi:ss.FF3 TZH:TZM %')": (
        "Mon 01/03/2027 13:00:00.000 +01:00 %"
    ),
    "to_date('31.12.2026', 'DD.MM.YYYY')": date(2026, 12, 31),
    "try_to_timestamp('soon')": None,
    "try_cast('x' as int)": None,
    "try_cast('read_me' as variant)::text": "read_me",
    "'2.5'::int": 3,
    "2.345::number(10, 2)": 2.35,
    "7 / 2": 3.5,
    "-7 % 3": -1,
    "div0(1, 0)": 0,
    "round(125.315, 2)": 125.32,
    "floor(-1.5) + ceil(1.2)": 0,
    "greatest(1, 3, 2)": 3,
    "name = 'GATHER' AND name IN ('x', 'gather') AND name LIKE 'GA%'": True,
    "state = 'succeeded' OR state LIKE 's%'": False,
    "state ILIKE ANY ('x', 's%') AND state NOT LIKE 'F%'": True,
    "'5%' LIKE '5!%' ESCAPE '!' AND '55' NOT LIKE '5!%' ESCAPE '!'": True,
    "state RLIKE 'SUC'": False,
    "error_message IS NULL AND state IS NOT NULL AND state IS DISTINCT FROM NULL": True,
    "attempt_number NOT BETWEEN 2 AND 3": True,
    "upper('été') || '-' || attempt_number || true": "ÉTÉ-1true",
    "concat_ws('/', left(state, 3), right(state, 2), substr(state, 0, 1))": "SUC/ED/S",
    "split_part('a,b,c', ',', -1) || lpad(7, 3, '0')": "c007",
    "position('C' in state)": 3,
    "regexp_substr('took 41 s', '[0-9]+')": "41",
    "iff(state = 'FAILED', 1, 0)": 0,
    "decode(state, 'FAILED', 'no', 'SUCCEEDED', 'yes', '?')": "yes",
    "CASE attempt_number WHEN 1 THEN scheduled_time END": paris(2027, 3, 1, 13),
    "coalesce(next_scheduled_time, '2030-01-01')": paris(2030, 1, 1),
    "config": {"limits": {"rows": [5, 7]}},
    "config:limits.rows[1]::int": 7,
    "array_size(config['limits']['rows'])": 2,
    'parse_json(\'{"a": "b"}\'):a::string': "b",
    "$$it's; -- text$$": "it's; -- text",
    f"(SELECT max(scheduled_time) FROM {VIEW})": paris(2027, 3, 12, 13),
    f"(SELECT count(*) FROM {VIEW} o WHERE o.run_id = h.run_id)": 3,
    f"EXISTS (SELECT * FROM {VIEW} o WHERE o.run_id = h.run_id AND o.state = 'FAILED')": False,
    f"name NOT IN (SELECT name FROM {VIEW} WHERE state = 'FAILED')": True,
}

QUERIES = {
    f"""SELECT name, count(*) AS n, count_if(state = 'FAILED') failures, failures / n FROM {VIEW}
        GROUP BY 1 HAVING failures > 0""": [["tidy", 3, 1, 1 / 3]],
    f"SELECT scheduled_time::date AS day, count(*) FROM {VIEW} GROUP BY day ORDER BY 1 LIMIT 1": [
        [date(2027, 3, 1), 3]
    ],
    f"SELECT state, count(DISTINCT name) FROM {VIEW} GROUP BY ALL ORDER BY ALL": [
        ["FAILED", 1],
        ["SKIPPED", 1],
        ["SUCCEEDED", 3],
    ],
    f"""SELECT name, state FROM {VIEW}
        QUALIFY row_number() OVER (PARTITION BY name ORDER BY scheduled_time DESC) = 1
        ORDER BY name DESC LIMIT 2""": [["tidy", "FAILED"], ["publish", "SKIPPED"]],
    f"""SELECT datediff(day, lag(scheduled_time) OVER (ORDER BY scheduled_time), scheduled_time)
        AS gap,
        last_value(state) OVER (ORDER BY scheduled_time),
        count(*) OVER (ORDER BY scheduled_time ROWS 1 PRECEDING)
        FROM {VIEW} WHERE name = 'tidy' ORDER BY gap""": [
        [2, "FAILED", 2],
        [9, "FAILED", 2],
        [None, "FAILED", 1],
    ],
    f"""SELECT listagg(DISTINCT name, '>') WITHIN GROUP (ORDER BY name DESC),
        max_by(state, instance_id), median(day(scheduled_time)),
        percentile_cont(0.3125) WITHIN GROUP (ORDER BY day(scheduled_time)),
        count(*) FILTER (WHERE state = 'SKIPPED') FROM {VIEW}""": [
        ["tidy>publish>Gather", "SKIPPED", 10, 5.5, 1]
    ],
    f"SELECT array_agg(name), median(1), listagg(name) FROM {VIEW} WHERE false": [[[], None, ""]],
    f"""WITH every AS (SELECT * FROM {VIEW}),
        bad AS (SELECT * FROM every WHERE state = 'FAILED')
        SELECT run_id = bad.run_id, every.name
        FROM bad JOIN every USING (run_id) ORDER BY 2""": [
        [True, "Gather"],
        [True, "publish"],
        [True, "tidy"],
    ],
    f"""SELECT name FROM {VIEW} MINUS SELECT name FROM {VIEW} WHERE state <> 'SUCCEEDED'
        UNION ALL SELECT 'z' ORDER BY name DESC""": [["z"], ["Gather"]],
    f"""SELECT v.task, count(h.name) FROM (VALUES ('tidy'), ('none')) v (task)
        LEFT JOIN {VIEW} h ON h.name = v.task GROUP BY 1 ORDER BY 2""": [["none", 0], ["tidy", 3]],
    f"SELECT TOP 1 * EXCLUDE (b) FROM (SELECT name a, state b FROM {VIEW}) ORDER BY a": [
        ["Gather"]
    ],
    """SELECT "NAME" // a comment
       FROM "SNOWFLAKE"."ACCOUNT_USAGE"."TASK_HISTORY" ORDER BY 1 LIMIT 1 OFFSET 3""": [
        ["publish"]
    ],
}

REFUSALS = {
    f"SELECT count() FILTER (WHERE true) FROM {VIEW}": "COUNT",
    f"SELECT stat FROM {VIEW}": '1:8: there is no column "stat". Did you mean "state"?',
    f"SELECT b.name FROM {VIEW} t": 'no table here is called "b". There are: t.',
    f"SELECT name FROM {VIEW} a, {VIEW} b": "ambiguous",
    f"SELECT name, count(*) FROM {VIEW}": '"name" must be in GROUP BY',
    f"SELECT name FROM {VIEW} WHERE count(*) > 1": "HAVING",
    f"SELECT completed_time - query_start_time FROM {VIEW}": "DATEDIFF",
    f"SELECT 1 FROM {VIEW} WHERE scheduled_time > 'last week'": "'last week' is not a date",
    f"SELECT 1 FROM {VIEW} WHERE scheduled_time > 5": "a number cannot serve as a timestamp",
    f"SELECT 1 / 0 FROM {VIEW}": "division by zero",
    f"SELECT dateadd(fortnight, 1, scheduled_time) FROM {VIEW}": "not a unit of time",
    f"SELECT dateadd(year, 99999, scheduled_time) FROM {VIEW}": "out of range",
    f"SELECT datedif(day, 1) FROM {VIEW}": 'Did you mean "DATEDIFF"?',
    f"SELECT datediff(day, 1) FROM {VIEW}": "DATEDIFF does not take 2",
    f"SELECT (SELECT name FROM {VIEW})": "several rows",
    f"SELECT name FROM {VIEW} GROUP BY ROLLUP (name)": "cannot use ROLLUP",
    f"SELECT name FROM {VIEW} SAMPLE (10)": "cannot use",
    f"SELECT name\nFROM {VIEW} WHERE (1 = 1 ORDER name": "<sql>:2:",
    "SELECT * FROM snowflake.account_usage.users": "views in snowflake.account_usage are",
    "SELECT * FROM table(information_schema.task_histroy())": 'Did you mean "task_history"?',
    "SELECT * FROM information_schema.task_history": "with brackets",
    "SELECT * FROM table(task_history(task => 'x'))": 'Did you mean "task_name"?',
    "SELECT * FROM table(task_history(result_limit => 10001))": "from 1 to 10,000",
    "SELECT * FROM table(task_history(error_only => 'perhaps'))": "ERROR_ONLY: 'perhaps' is not",
    "SELECT * FROM table(task_dependents())": "needs TASK_NAME",
    "SELECT * FROM table(task_dependents('gater'))": 'Did you mean "Gather"?',
    # Nothing but history is within reach.
    f"SELECT * FROM {VIEW}, objects": 'cannot read "objects"',
    f"SELECT * FROM {VIEW} JOIN sales ON true": 'cannot read "sales"',
    f"SELECT (SELECT sql FROM sqlite_master) FROM {VIEW}": 'cannot read "sqlite_master"',
    f"SELECT * FROM {VIEW}, pragma_database_list()": "no table function",
    f"SELECT sqlite_version() FROM {VIEW}": "no function SQLITE_VERSION",
    f"DELETE FROM {VIEW}": "read-only",
    f"INSERT INTO sales SELECT 1 FROM {VIEW}": "read-only",
    f"WITH x AS (DELETE FROM attempts) SELECT * FROM {VIEW}": "read-only",
    # Sizes.
    f"SELECT 1 FROM {VIEW}{f' JOIN {VIEW}' * 40}": "give each JOIN a condition",
    f"SELECT {'(' * 2000}1{')' * 2000} FROM {VIEW}": "nests too deeply",
    f"SELECT 1 a0{''.join(f', a{n} + a{n} a{n + 1}' for n in range(60))} FROM {VIEW}": "too large",
    f"{'SELECT *, * FROM (' * 20}SELECT * FROM {VIEW}{')' * 20}": "too large",
    f"SELECT '{'x' * 100_000}' FROM {VIEW}": "at most 100,000 characters",
    f"{ENDLESS} SELECT n FROM up": "more than 100,000 rows",
    f"{ENDLESS} SELECT lpad('', 9000000) FROM up": "over 64 MB",
}


async def outcome(service, sql):
    try:
        return [list(row) for row in (await service.results(sql))[0].rows]
    except HeadraceError as error:
        return str(error)


@pytest.mark.slow
async def test_expressions_have_snowflakes_meaning(past):
    first = f"FROM {VIEW} h ORDER BY instance_id LIMIT 1"
    found = {sql: await outcome(past, f"SELECT {sql} {first}") for sql in EXPRESSIONS}
    wrong = {
        sql: got
        for sql, got in found.items()
        if got != [[EXPRESSIONS[sql]]] or type(got[0][0]) is not type(EXPRESSIONS[sql])
    }
    assert not wrong, "\n".join(map(str, wrong.items()))


async def test_joins_groups_and_windows(past):
    found = {sql: await outcome(past, sql) for sql in QUERIES}
    wrong = {sql: got for sql, got in found.items() if got != QUERIES[sql]}
    assert not wrong, "\n".join(map(str, wrong.items()))


@pytest.mark.slow
async def test_a_refusal_names_its_cause(past):
    found = {sql: await outcome(past, sql) for sql in REFUSALS}
    wrong = {sql[:90]: str(got)[:200] for sql, got in found.items() if REFUSALS[sql] not in got}
    assert not wrong, "\n".join(map(str, wrong.items()))


async def test_columns_are_named_as_written(past):
    [result] = await past.results(f"SELECT h.Name, count(*), 1 AS One FROM {VIEW} h GROUP BY 1")
    assert result.columns == ["name", "count(*)", "one"]


async def test_a_query_that_runs_too_long_is_stopped(past, monkeypatch):
    await past.sql(f"SELECT 1 FROM {VIEW}")
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.2)
    assert "has 0.2 s" in await outcome(past, f"{ENDLESS} SELECT count(*) FROM up")


async def test_a_query_that_spills_too_much_is_stopped(past, monkeypatch):
    written = itertools.count(step=limits.MAX_SCRATCH_BYTES // 10)
    monkeypatch.setattr(scratch, "_bytes_written", lambda: next(written))
    assert "temporary space" in await outcome(past, f"{ENDLESS} SELECT n FROM up GROUP BY n")


async def test_the_service_goes_on_beside_a_query_whose_caller_can_stop_it(past, monkeypatch):
    closed, close = threading.Event(), Scratch.close
    monkeypatch.setattr(Scratch, "close", lambda self: (close(self), closed.set()))
    query = asyncio.create_task(past.sql(f"{ENDLESS} SELECT count(*) FROM up"))
    for _ in range(3):
        assert (await past.run("gather"))["status"] == "FAILED"
    assert not query.done()
    query.cancel()
    await eventually(closed.is_set, "the query's thread to stop")


async def test_a_short_name_is_the_warehouses_table_if_there_is_one(past):
    assert await past.value("SELECT count(*) FROM task_history") == 9
    assert await past.value("SELECT count(*) FROM account_usage.task_history") == 9
    assert (
        await past.value("WITH task_history AS (SELECT 1) SELECT count(*) FROM task_history") == 1
    )
    assert await past.value("SELECT sqlite_version() > '3' AS task_history") == 1
    await past.sql("CREATE TABLE task_history (own TEXT); INSERT INTO task_history VALUES ('x')")
    assert await past.sql("SELECT * FROM task_history") == [{"own": "x"}]
    assert await past.value(f"SELECT count(*) FROM {VIEW}") == 9


@pytest.mark.slow
async def test_a_slip_anywhere_in_a_query_is_answered_or_refused_in_words(past):
    """Any other exception fails the test."""
    chance = random.Random(6)
    samples = [*QUERIES, *(f"SELECT {sql} FROM {VIEW} h" for sql in EXPRESSIONS)]
    pieces = [re.findall(rf"{VIEW}|'[^']*'|\w+|::|[^\w\s]+?", sql) for sql in samples]
    spare = sorted({piece for each in pieces for piece in each})
    answered = 0
    for _ in range(300):
        words = list(chance.choice(pieces))
        at = chance.randrange(1, len(words))
        words[at : at + chance.randrange(3)] = chance.sample(spare, chance.randrange(2))
        answered += isinstance(await outcome(past, " ".join(words)), list)
    assert answered > 10


async def test_the_manuals_examples_run_and_it_lists_every_column(past):
    docs = ROOT / "docs" / "reference"
    manual = (docs / "history.md").read_text(encoding="utf-8")
    text = manual + (docs / "sizes.md").read_text(encoding="utf-8")
    examples = re.findall(r"^SELECT .*?;", text.replace("'load'", "'gather'"), re.M | re.S)
    assert [bool(await past.sql(example)) for example in examples] == [True] * 4
    for relation in (FUNCTIONS | VIEWS).values():
        assert ", ".join(f"`{name}`" for name in relation.columns) in manual
