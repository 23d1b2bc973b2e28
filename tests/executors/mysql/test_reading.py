"""MySQL's own quotes, comments and blocks either work or are refused with advice."""

import pytest

from engine.executors.mysql import syntax
from engine.language.syntax.lexer import Source, tokenize
from engine.language.syntax.splitter import split
from engine.model.errors import HeadraceError

ROUTINES = r"""
# It's all in one script; no DELIMITER.
CREATE TABLE t (n INTEGER, `begin` INTEGER, v TEXT); # so's this
CREATE DEFINER = CURRENT_USER() PROCEDURE fill(IN most INTEGER)
whole: BEGIN
  DECLARE i INTEGER DEFAULT 0;
  DECLARE CONTINUE HANDLER FOR 1062 BEGIN END;
  DECLARE EXIT HANDLER FOR SQLSTATE '45000' BEGIN SET @failed = 1; RESIGNAL; END;
  counting: LOOP
    SET i = i + 1;
    IF i > most THEN LEAVE counting;
    ELSEIF i = 2 THEN BEGIN ITERATE counting; END;
    END IF;
    CASE i WHEN 1 THEN INSERT INTO t (n) VALUES (CASE WHEN i THEN i END);
    ELSE inner_one: BEGIN INSERT INTO t (n) VALUES (i); END inner_one;
    END CASE;
  END LOOP counting;
  WHILE i > 0 DO BEGIN SET i = i - 1; END; END WHILE;
  REPEAT SET i = i + 1; UNTIL i > 1 END REPEAT;
END whole;
CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW
BEGIN IF NEW.n > 1 THEN SET NEW.begin = NEW.n; END IF; END;
CREATE TRIGGER bare BEFORE INSERT ON t FOR EACH ROW
IF NEW.n = 1 THEN IF TRUE THEN SET NEW.v = IF(NEW.n, 'one', ''); END IF; END IF;
CREATE TRIGGER short BEFORE UPDATE ON t FOR EACH ROW SET NEW.begin = 0;
/*!50003 SET @seen = 'yes' */;
CALL fill(3);
"""


async def test_routines_need_no_delimiter(service):
    rows = await service.sql(f"{ROUTINES} SELECT n, `begin`, v, @seen FROM t ORDER BY n")
    assert [tuple(row.values()) for row in rows] == [(1, None, "one", "yes"), (3, 3, None, "yes")]


async def test_escapes_and_comments_are_read_as_mysql_reads_them(service):
    for sql, value in [
        (r"SELECT 'O\'Brien; \\'", "O'Brien; \\"),
        (r"SELECT concat('\'', 'a', '\'')", "'a'"),
        (r'SELECT "say \"hi\"\n"', 'say "hi"\n'),
        ("SELECT 1 # SYSTEM$CURRENT_USER_TASK_NAME()\n + 1", 2),
        ("SELECT '#' -- it's\n", "#"),
        (r"SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT concat('C:\', '\')", "C:\\\\"),
    ]:
        assert await service.value(sql) == value, sql


async def test_what_would_be_misread_is_refused_and_changes_nothing(service):
    await service.sql("CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('kept')")
    for sql, why in [
        ("DELETE FROM t # not all; only\n WHERE v = 'x'", "start comments with --"),
        ("DELETE FROM t # that's\n WHERE v = 'x'", "Start a comment with --"),
        (r"DELETE FROM t WHERE v <> '\''", "write the mark twice"),
        (r"UPDATE t SET v = '\';\''", "unclear where this statement ends"),
        ("UPDATE t SET v = 5--1\n WHERE v = 'kept'", "only before a space"),
        ("UPDATE t SET v = 5--1", "only before a space"),
        ("UPDATE t SET v = 5 --1\n; SELECT 1", "only before a space"),
        ("DELIMITER //\nCREATE PROCEDURE p() BEGIN DELETE FROM t; END//", "DELIMITER is not"),
        (r"EVALUATE (SELECT concat('\'', SYSTEM$EVENT('to'), '\''))", "in another way|twice"),
    ]:
        with pytest.raises(HeadraceError, match=why):
            await service.sql(sql)
    assert await service.column("SELECT v FROM t") == ["kept"]


async def test_a_call_that_mysql_sees_inside_a_string_is_not_filled(service):
    await service.sql(
        r"""CREATE TABLE t (v TEXT);
        CREATE TASK job AS INSERT INTO t VALUES ('\' SYSTEM$CURRENT_USER_TASK_NAME() \'');
        EXECUTE TASK job AWAIT"""
    )
    assert await service.column("SELECT v FROM t") == ["' SYSTEM$CURRENT_USER_TASK_NAME() '"]


@pytest.mark.parametrize(
    "first",
    [
        "CREATE FUNCTION f(a INT) RETURNS INT DETERMINISTIC BEGIN DECLARE b INT; RETURN b; END",
        "CREATE DEFINER = 'a'@'%' EVENT e ON SCHEDULE EVERY 1 DAY DO BEGIN DO 1; DO 2; END",
        "BEGIN NOT ATOMIC IF 1 THEN BEGIN DO 1; END; END IF; END",
        "CREATE TASK t AS BEGIN CREATE PROCEDURE p() l: BEGIN DO 1; END l; CALL p(); END",
        "CREATE TASK t AS BEGIN NOT ATOMIC WHILE 0 DO BEGIN DO 1; END; END WHILE; END",
        "ALTER TABLE event ALTER begin SET DEFAULT 1",
        "ALTER EVENT begin SET EVERY = '1s'",
        "SELECT doc #> '{a}', 5\n# 3",
    ],
)
def test_a_statement_ends_where_it_should(first):
    statements = list(split(Source(f"{first}; SELECT 1")))
    assert [tokens[-1].end for tokens in statements] == [len(first), len(first) + 10]


@pytest.mark.parametrize(
    ("sql", "commits"),
    [
        ("CREATE INDEX i ON t (n)", True),
        ("RENAME TABLE a TO b", True),
        ("ANALYZE TABLE t", True),
        ("LOCK TABLES t WRITE", True),
        ("SET @@session.autocommit = 1", True),
        ("ALTER TABLE temporary ADD n INT", True),
        ("CREATE TABLE temporary (n INT)", True),
        ("CREATE OR REPLACE TEMPORARY TABLE t (n INT)", False),
        ("DROP TEMPORARY TABLE t", False),
        ("ANALYZE SELECT 1", False),
        ("SET @note = 'autocommit'", False),
    ],
)
def test_which_statements_commit(sql, commits):
    assert syntax.MysqlSyntax().commits(list(tokenize(Source(sql)))) is commits
