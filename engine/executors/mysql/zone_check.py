"""Keep an offset that stands in for a task's time zone on MySQL from giving it wrong times.

The offset is right for the present. Other instants meet it only in TIMESTAMP columns and in a few
functions.
"""

from collections.abc import Sequence
from itertools import pairwise

from engine.executors.mysql.capture.details import HERE
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.reach import reach
from engine.executors.mysql.zones import HOW_TO_LOAD
from engine.language.body import Body, SetReturnValue
from engine.language.statements.copy import CopyInto
from engine.language.syntax.lexer import Source, Token, tokenize
from engine.model.errors import HeadraceError
from engine.model.tasks import TaskDef
from engine.streams.indirect import Code
from engine.warehouse.connection import Connection

_INSTANTS = (
    f"SELECT column_name FROM information_schema.columns WHERE {HERE} AND data_type = 'timestamp'"
)
_CONVERTS = ("FROM_UNIXTIME", "UNIX_TIMESTAMP")
_SOURCES = ("VALUES", "VALUE", "SELECT", "WITH", "SET")


async def check_zone(task: TaskDef, body: Body, connection: Connection) -> None:
    if not (isinstance(connection, MysqlConnection) and (zone := connection.unknown_zone)):
        return
    if cause := await _meets_instants(_sql_of(task, body), connection):
        raise HeadraceError(
            f"the server does not know {zone}, whose clocks have changed, so {cause} could be off "
            f"by the change. {HOW_TO_LOAD}, or give the task a TIMEZONE with a fixed offset, such "
            "as 'Etc/GMT-8' for +08:00."
        )


def _sql_of(task: TaskDef, body: Body) -> list[Sequence[Token]]:
    parts = [*body.sql, list(tokenize(Source(task.condition or "")))]
    for step in body.steps:
        if isinstance(step.statement, SetReturnValue):
            parts.append(step.statement.expression.tokens)
        elif isinstance(step.statement, CopyInto) and step.statement.select:
            # A load gives a column its instant exactly, but its transform may convert one.
            parts.append(list(tokenize(Source(step.text))))
    return [each for each in parts if each]


async def _meets_instants(sql: Sequence[Sequence[Token]], connection: Connection) -> str | None:
    found = await reach(sql, connection, into_reads=True)
    if found.is_partial:
        return "times in SQL that is built as text, or that the login may not see,"
    # A stream's view is judged by its columns, like a table.
    codes = [code for code in found.codes if not _is_stream(code)]
    tokens = [token for code in codes for token in code.tokens]
    for token, _, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.word in _CONVERTS and after.word != ")":
            return token.word
    words = {token.value.casefold() for token in tokens}
    if any(word.endswith("time_zone") for word in words) and "convert_tz" in words:
        return "CONVERT_TZ"
    uses_all = any(_names_no_columns(code.tokens) for code in codes)
    has_cdc_stream = any(t.word == "FROM_UNIXTIME" for code in found.codes for t in code.tokens)
    if has_cdc_stream and (uses_all or "__meta_timestamp" in words):
        return "a stream's __meta_timestamp"
    for table in sorted({*found.written, *(t for code in codes for t in code.tables())}, key=str):
        # A stream's name may be written in any letter case.
        for name in {table.name, table.name.lower()}:
            for (column,) in await connection.fetch(_INSTANTS, table.schema, name):
                if uses_all or column.casefold() in words:
                    return f'TIMESTAMP column "{table}.{column}"'
    return None


def _is_stream(code: Code) -> bool:
    return any(token.value.startswith("_headrace_stream_") for token in code.tokens)


def _names_no_columns(tokens: Sequence[Token]) -> bool:
    """Say whether there is a `SELECT *`, a `TABLE t` or an INSERT with no list of columns."""
    words = [*(token.word for token in tokens), "", "", "", ""]
    for at, (before, word) in enumerate(pairwise(["", *words[:-4]])):
        if word == "*" and before in ("SELECT", "DISTINCT", "ALL", "RETURNING", ",", "."):
            return True
        if word == "TABLE" and before not in ("CREATE", "TEMPORARY", "DROP", "ALTER", "TRUNCATE"):
            return True
        if word in ("INSERT", "REPLACE") and words[at + 1] != "(":
            rest = words[at:]
            source = next((n for n, w in enumerate(rest) if w in _SOURCES), 0)
            if source and rest[source] != "SET" and rest[source - 1] != ")":
                return True
    return False
