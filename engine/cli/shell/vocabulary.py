"""The words that the shell completes and highlights."""

from typing import Any, ClassVar

from pygments.lexer import inherit, words
from pygments.lexers.sql import SqlLexer
from pygments.token import Keyword, Name, String

from engine.language.grammar import GRAMMAR

#: How statements begin, besides those that the grammar knows by their first words.
_OTHER_STATEMENTS = """
    SELECT, WITH, INSERT INTO, UPDATE, DELETE FROM, TRUNCATE, BEGIN, COMMIT, ROLLBACK, CALL, SET,
    CREATE OR REPLACE, CREATE OR ALTER, CREATE TABLE, CREATE VIEW, CREATE INDEX, CREATE SCHEMA,
    ALTER TABLE, DROP TABLE, DROP VIEW, DROP INDEX, DROP SCHEMA, USE WAREHOUSE, USE SCHEMA,
    SHOW HISTORY FOR TASK
"""


def _openings() -> dict[str, list[str]]:
    following: dict[str, set[str]] = {}
    for opening in (*GRAMMAR.rules, *map(str.split, _OTHER_STATEMENTS.split(","))):
        if all(word.isalpha() for word in opening):
            for place, word in enumerate(opening):
                following.setdefault(" ".join(opening[:place]), set()).add(word)
    return {before: sorted(after) for before, after in following.items()}


#: What may follow the first words of a statement.
OPENINGS = _openings()

_MORE = """
    ADD AFTER AND AS AUTOCOMMIT AWAIT BACKFILL BREAKPOINT BY CANCEL CASE CATCHUP COMMENT COMPLETION
    CONFIG CONSUMES CONTINUE DEADLINE DISTINCT ELSE END EXISTS FAILURE FALSE FILES FILE_FORMAT
    FINALIZE FLOW FOLDER FOR FORCE FORMAT FROM GROUP HAVING IF INTO JOIN LAST LATEST LEFT LIKE LIMIT
    MATCH_BY_COLUMN_NAME MODIFY MONITOR NEVER NONE NOT NOTIFY NOTIFY_ON NOTIFY_USERS NO_OVERLAP NULL
    OFFSET ON ON_CHANGE ON_ERROR OPERATE ORDER OVERLAP_POLICY OWNERSHIP PATTERN PURGE REDO REMOVE
    RESUME RETRIES RETRY RETRY_DELAY SUCCESS SUSPEND SUSPEND_TASK_AFTER_NUM_FAILURES
    TASK_AUTO_RETRY_ATTEMPTS THEN TO TRUE UNION UNSET USAGE USER_TASK_TIMEOUT_MS USING
    VALIDATION_MODE VALUES WHEN WHERE SYSTEM$EVENT SYSTEM$GET_PREDECESSOR_RETURN_VALUE
    SYSTEM$GET_TASK_GRAPH_CONFIG SYSTEM$SET_RETURN_VALUE SYSTEM$STREAM_HAS_DATA
    SYSTEM$TASK_RUNTIME_INFO PASSWORD EMAIL PHONE WECOM_ID DINGTALK_ID EXPIRES_IN
"""
KEYWORDS = sorted({*_MORE.split(), *(word for each in OPENINGS.values() for word in each)})

#: The terminal's own colours, which suit both a dark and a light background.
STYLE = {
    "pygments.keyword": "ansiblue bold",
    "pygments.name.builtin": "ansicyan",
    "pygments.name.variable": "ansimagenta",
    "pygments.literal.string": "ansigreen",
    "pygments.literal.number": "ansiyellow",
    "pygments.comment": "ansibrightblack italic",
}


class Highlighter(SqlLexer):
    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"(?:SYSTEM|METADATA)\$\w+", Name.Builtin),
            (r"@[\w.]+", Name.Variable),
            (r"\$\$", String),
            (words(KEYWORDS, suffix=r"\b"), Keyword),
            inherit,
        ]
    }
