import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.language.grammar import GRAMMAR, parse
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import is_complete, split
from engine.model.errors import HeadraceError

WHOLE = [
    "SELECT 1",
    "BEGIN",
    "BEGIN TRANSACTION",
    "END",
    "SELECT CASE WHEN a THEN 1 END",
    "SELECT a AS begin, b AS end FROM t",
    "DO $x$ BEGIN PERFORM $$;$$; END $x$",
    r"SELECT E'\';', '\', `;`",
    r"CREATE FILE FORMAT f FIELD_OPTIONALLY_ENCLOSED_BY = '\''",
    r"UPDATE t SET escape = '\''s;'",
    "SELECT 1 /* a /* nested; */ comment; */ + 2",
    "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)",
    "CREATE TRIGGER g INSERT ON t BEGIN UPDATE u SET a = CASE WHEN 1 THEN 2 END; SELECT 1; END",
    "CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END",
    "CREATE TASK t AS BEGIN SELECT 1; BEGIN SELECT 2; END; SELECT CASE WHEN 1 THEN 2 END; END",
    "CREATE TASK t AS BEGIN BEGIN TRANSACTION; SELECT 1; COMMIT; END",
    "CREATE TASK t AS BEGIN; SELECT 1; SELECT 2; COMMIT",
    "CREATE TASK t AS BEGIN TRANSACTION; SELECT 1; END",
    "CREATE TASK t AS BEGIN SELECT 1 END",
    "CREATE TASK t EXECUTE AS USER u AS BEGIN SELECT 1; SELECT 2; END",
    "CREATE TASK t WHEN CAST(1 AS INT) = 1 AS BEGIN SELECT 1; SELECT 2; END",
    "CREATE TASK t AS SELECT a AS begin FROM u",
    "ALTER TASK t MODIFY AS BEGIN SELECT 1; SELECT 2; END",
]
NOISE = st.lists(st.sampled_from([";", "END", "BEGIN", " ", "--", "(", "é", "CASE", "'", '"'])).map(
    "".join
)
QUOTED = st.one_of(
    NOISE.map(lambda text: "SELECT '" + text.replace("'", "''") + "'"),
    NOISE.map(lambda text: 'SELECT "' + text.replace('"', '""') + '"'),
    NOISE.map(lambda text: f"SELECT $q${text}$q$"),
)
GAPS = st.one_of(
    st.sampled_from(["", "\r\n", ";", "\ufeff", "\xa0"]),
    NOISE.map(lambda text: f" --{text}\n"),
    NOISE.map(lambda text: f"/* {text} */"),
)


def statements(text):
    return [text[tokens[0].start : tokens[-1].end] for tokens in split(Source(text))]


@pytest.mark.parametrize("statement", WHOLE)
def test_a_statement_stays_whole(statement):
    assert statements(f"{statement}; SELECT 0") == [statement, "SELECT 0"]
    assert is_complete(f"{statement};")
    assert not is_complete(statement)


@given(st.lists(st.tuples(st.one_of(st.sampled_from(WHOLE), QUOTED), GAPS)))
def test_splitting_undoes_joining(parts):
    script = "".join(f"{statement};{gap}" for statement, gap in parts)
    assert statements(script) == [statement for statement, _ in parts]


WORDS = """( ) , = ; . ' '' 't' "q" $$ 1 - @s t AS AFTER WHEN BEGIN END SET UNSET SCHEDULE CONFIG
    USING FOR FROM TO RETRY LAST BACKFILL AWAIT LIMIT IN TAG WITH EXECUTE IMMEDIATE CALL SELECT
    IF NOT EXISTS SYSTEM$EVENT SYSTEM$SET_RETURN_VALUE CLONE MODIFY FINALIZE
    ON TABLE COMMIT FLOW TASK ² 1e999"""


@settings(max_examples=1500)
@given(
    st.sampled_from(
        sorted(map(" ".join, GRAMMAR.rules)) + ["CREATE TASK t", "CREATE TASK t AS"] * 20
    ),
    st.lists(st.sampled_from(WORDS.split()), max_size=9),
)
def test_any_text_is_parsed_or_refused_with_our_own_error(start, words):
    source = Source(" ".join([start, *words]))
    try:
        outcome = [parse(Cursor(source, tokens, "default")) for tokens in split(source)]
    except HeadraceError as error:
        outcome = error.message
    assert outcome


ROW = r"(-1.5, 'a;b''//\n', NULL, true)"


@pytest.mark.parametrize("odd", [ROW, "(now())", r"('O\'Brien')", "(1) -- ;'\n", "(1--2\n)"])
def test_a_long_list_of_values_takes_few_tokens_and_hides_nothing(odd):
    rows = ",\n".join([ROW] * 5_000)
    insert = f"INSERT INTO t VALUES {rows}, {odd}, (SYSTEM$EVENT('to')), {rows}"
    source = Source(f"{insert}; SELECT (1), (2), (3)")
    first, second = split(source)
    statement = parse(Cursor(source, first))
    assert (statement.text, len(statement.calls)) == (insert, 1)
    assert len(first) < 5_000
    assert len(second) == 12


def test_a_statement_of_too_many_words_is_refused(monkeypatch):
    monkeypatch.setattr("engine.language.syntax.splitter.MAX_TOKENS", 5)
    assert len(statements("SELECT 1, 2; SELECT 3, 4")) == 2
    with pytest.raises(HeadraceError, match="at most 5 words and marks"):
        statements("SELECT 1, 2, 3")
