import pytest

from engine.language.body import parse_body
from engine.language.syntax.lexer import Source, tokenize
from engine.language.writes import RETURN_VALUE, writes_in_code, writes_of

START = "SYSTEM$TASK_RUNTIME_INFO('LAST_SUCCESSFUL_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP')"
COPY = "INSERT INTO t SELECT * FROM s"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (COPY, "APPENDS t"),
        ('INSERT INTO db.public."T" (t) SELECT sum(x) AS t FROM staging.t', "APPENDS t"),
        ("INSERT LOW_PRIORITY `dw`.`t` TABLE s", "APPENDS dw.t"),
        ("INSERT INTO t VALUES (extract(day FROM now()))", "LOGS t"),
        (f"{COPY} WHERE NOT EXISTS (SELECT 1 FROM t WHERE t.id = s.id)", "MERGES t"),
        (f"{COPY} ON CONFLICT (id) DO UPDATE SET a = excluded.a, b = c + 1", "MERGES t"),
        (f"{COPY} ON CONFLICT (id) DO UPDATE SET a = 1, n = t.n + excluded.n", "ADDS_UP t"),
        (f"{COPY} ON DUPLICATE KEY UPDATE n = coalesce(n, 0) + VALUES(n)", "ADDS_UP t"),
        ("INSERT OR REPLACE INTO t SELECT * FROM s", "MERGES t"),
        ("INSERT IGNORE INTO t SELECT * FROM s", "MERGES t"),
        ("MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n", "MERGES t"),
        ("MERGE INTO t USING s ON a = b WHEN MATCHED THEN UPDATE SET n = t.n + 1", "ADDS_UP t"),
        (f"UPDATE t SET done = 1 WHERE at > {START} AND done = done + 0", "MERGES t"),
        (f"UPDATE t SET low = {START}", "EMPTIES t, MERGES t"),
        ("DELETE FROM t", "EMPTIES t"),
        (f"DELETE FROM t WHERE at > {START}", "REPLACES t"),
        (f"DELETE FROM t WHERE at < {START}", "DELETES t"),
        ("TRUNCATE TABLE a.t", "EMPTIES a.t"),
        ("DROP TABLE IF EXISTS t", "EMPTIES t"),
        ("CREATE TEMP TABLE t AS SELECT * FROM s", "EMPTIES t, APPENDS t"),
        (f"WITH s AS (DELETE FROM q RETURNING *) {COPY}", "EMPTIES q, APPENDS t"),
        ("WITH s AS (SELECT (replace(a, 'x', '')) FROM q) " + COPY, "APPENDS t"),
        ("COPY INTO t FROM @inbox", "MERGES t"),
        ("COPY INTO t FROM WAREHOUSE shop s", "APPENDS t"),
        ("COPY INTO t FROM WAREHOUSE shop s MERGE_ON = (id)", "MERGES t"),
        ("COPY INTO t FROM WAREHOUSE shop s DELETE_MISSING = TRUE", "MERGES t"),
        ("CALL SYSTEM$SET_RETURN_VALUE(1)", f"LOGS {RETURN_VALUE}"),
        ("CALL load()", "UNKNOWN "),
        ("SELECT etl.load(1)", "UNKNOWN "),
        ("EXECUTE TASK other", "UNKNOWN "),
        ("SELECT pg_sleep(1); ANALYZE t; REFRESH MATERIALIZED VIEW v", ""),
    ],
)
def test_what_a_statement_does(sql, expected):
    writes = writes_of(parse_body(sql, autocommit=False))
    assert ", ".join(f"{write.effect.name} {write.table}" for write in writes) == expected


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        ("staging.s", {"staging.s"}),
        ("(SELECT * FROM s WHERE id > SYSTEM$EVENT('FROM'))", {"s", "system$event"}),
    ],
)
def test_a_copy_reads_what_its_source_names(source, reads):
    [write] = writes_of(parse_body(f"COPY INTO t FROM WAREHOUSE shop {source}", autocommit=False))
    assert write.reads >= reads


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("#variable_conflict use_column\n<<l>> DECLARE r t%ROWTYPE; BEGIN NEW.a := $1; END", ""),
        ("BEGIN SELECT replace(a, 'x', '') INTO r FROM t FOR UPDATE; END", ""),
        (f"IF TG_OP = 'DELETE' THEN TRUNCATE u; ELSE {COPY}; END IF", "EMPTIES u, APPENDS t"),
        (f"{COPY} ON CONFLICT (id) DO UPDATE SET n = t.n + 1", "ADDS_UP t"),
        (f"{COPY} ON DUPLICATE KEY UPDATE n = 1", "MERGES t"),
        ("INSERT OR REPLACE INTO t VALUES (NEW.id)", "MERGES t"),
        ("DELETE FROM t WHERE id = OLD.id; INSERT INTO t VALUES (1)", "DELETES t, MERGES t"),
        ("INSERT INTO t VALUES (1); DELETE FROM t WHERE age > 9", "LOGS t, DELETES t"),
        ("MERGE INTO t USING s ON a = b WHEN MATCHED THEN DELETE", "MERGES t"),
        ("BEGIN EXECUTE built; END", "APPENDS "),
    ],
)
def test_what_the_code_of_a_trigger_does(code, expected):
    writes = writes_in_code(list(tokenize(Source(code))))
    assert ", ".join(f"{write.effect.name} {write.table}" for write in writes) == expected
