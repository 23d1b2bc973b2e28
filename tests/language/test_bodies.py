import pytest

from engine.language.body import parse_body
from engine.language.grammar import refuse_our_statements
from engine.model.errors import HeadraceError
from engine.warehouse.databases import executor_of


@pytest.mark.parametrize(
    "body",
    [
        "SELECT 1; SELECT 'a;b'",
        "BEGIN SELECT 1; SELECT 'a;b'; END",
        "begin begin transaction; SELECT 1; SELECT 'a;b'; commit; end;",
        "BEGIN; SELECT 1; SELECT 'a;b'; COMMIT",
        "BEGIN BEGIN SELECT 1; END; SELECT 'a;b' END",
        "$$ SELECT 1; -- END;\n SELECT 'a;b'; $$",
        "EXECUTE IMMEDIATE $$ BEGIN SELECT 1; SELECT 'a;b'; END; $$",
        "EXECUTE IMMEDIATE 'SELECT 1; SELECT ''a;b'''",
    ],
)
def test_every_wrapping_gives_the_same_statements(body):
    assert [step.text for step in parse_body(body, False).steps] == ["SELECT 1", "SELECT 'a;b'"]


def test_pasted_spaces_are_made_plain_outside_strings():
    [step] = parse_body("SELECT\xa0'a\xa0b',\u30002", False).steps
    assert step.statement.text == "SELECT 'a\xa0b', 2"


def test_slash_comments_do_not_reach_the_warehouse():
    [step] = parse_body("SELECT '//' // it's a comment\n, 2", False).steps
    assert step.statement.text.split() == ["SELECT", "'//'", ",", "2"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("SELECT 1; COMMIT; SELECT 2", "AUTOCOMMIT"),
        ("BEGIN; SELECT 1; COMMIT; BEGIN; SELECT 2; COMMIT", "AUTOCOMMIT"),
        ("SELECT 1; ROLLBACK", "AUTOCOMMIT"),
        ("BEGIN END", "at least one statement"),
        ("SELECT 1; EXECUTE FLOW f", "whole body"),
        ("EXECUTE TASK f AWAIT", "EXECUTE FLOW"),
        ("BEGIN LET x := 1; END", "procedural"),
        ("$$ DECLARE x INT; BEGIN SELECT 1; END $$", "procedural"),
        ("SELECT SYSTEM$EVNT('files')", 'Did you mean "SYSTEM\\$EVENT"'),
        ("SELECT SYSTEM$EVENT()", "takes 1"),
        ("BEGIN " * 40 + "SELECT 1;" + " END;" * 40, "nest at most"),
        ("SELECT '" + "x" * 1_100_000 + "'", "at most 1,048,576"),
    ],
    ids=lambda text: text[:30],
)
def test_a_body_that_cannot_work_is_refused(body, cause):
    with pytest.raises(HeadraceError, match=cause):
        parse_body(body, False)


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mysql"])
@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TASK t SUSPEND",
        "CREATE OR REPLACE FILE FORMAT f TYPE = CSV",
        "CREATE FILE FORMAT f NO_SUCH_OPTION = 1",
        "CREATE EVENT e ON FOLDER 'inbox'",
        "SHOW TASKS",
        "LIST @inbox",
        "USE WAREHOUSE other",
        "TEST SINK pager",
        "GRANT OPERATE ON TASK t TO ROLE r",
        "SELECT * FROM TABLE(information_schema.task_history())",
    ],
)
def test_a_statement_of_headraces_cannot_be_in_a_body(statement, dialect):
    body = parse_body(f"BEGIN SELECT 1; {statement}; END", False)
    with pytest.raises(HeadraceError, match="cannot be in a body"):
        refuse_our_statements(body, [executor_of(dialect).syntax])


@pytest.mark.parametrize(
    ("statement", "dialect"),
    [
        ("CREATE ROLE readers NOLOGIN", "postgresql"),
        ("GRANT SELECT ON orders TO readers", "postgresql"),
        ("SELECT * FROM task_history", "postgresql"),
        ("CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY DO DELETE FROM t", "mysql"),
        ("DROP EVENT tidy", "mysql"),
        ("USE shop", "mysql"),
    ],
)
def test_a_statement_that_the_database_has_too_is_its_own_in_a_body(statement, dialect):
    body = parse_body(statement, True)
    refuse_our_statements(body, [executor_of(dialect).syntax])
    assert body.steps[0].statement.text == statement
