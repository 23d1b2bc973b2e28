"""COPY INTO a table FROM WAREHOUSE, or FROM HISTORY."""

from collections.abc import Sequence

from engine.language.options.copy_across import ACROSS_OPTIONS, AcrossOptions
from engine.language.sql import QUERY_WORDS, Sql, read_sql
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Token
from engine.language.syntax.options import read_options
from engine.language.syntax.statement import Statement
from engine.model.errors import HeadraceError
from engine.model.names import TableName


class CopyAcross(Statement):
    table: TableName
    columns: tuple[str, ...]
    #: None is the history.
    warehouse: str | None
    #: The query without its brackets, or the name of a table or a stream as it was written.
    source: Sql
    #: None if the source is a query.
    source_table: TableName | None
    options: AcrossOptions

    @property
    def reads(self) -> Sequence[Token]:
        """The tokens of a query of the source, in which to look for streams."""
        if self.source_table is None:
            return self.source.tokens
        first = self.source.tokens[0]
        words = (first._replace(text=word, word=word) for word in ("SELECT", "FROM"))
        return [*words, *self.source.tokens]


def read_copy_across(cursor: Cursor, table: TableName, columns: Sequence[str]) -> CopyAcross:
    """Read what follows FROM."""
    warehouse, source_table = None, None
    if cursor.choose("WAREHOUSE", "HISTORY") == "WAREHOUSE":
        warehouse = cursor.identifier("the source's warehouse")
    if warehouse is None or cursor.at("("):
        source = read_query(cursor)
    else:
        if cursor.peek(1).word == "=":
            raise cursor.expected("a table, a stream, or a query in brackets")
        first = cursor.index
        source_table = cursor.table("a table, a stream, or a query in brackets")
        source = read_sql(Cursor(cursor.source, cursor.tokens[first : cursor.index]))
    start = cursor.peek()
    options = AcrossOptions(**read_options(cursor, ACROSS_OPTIONS))
    try:
        options.check()
    except HeadraceError as error:
        raise error.at(cursor.where(start)) from None
    return CopyAcross(table, tuple(columns), warehouse, source, source_table, options)


def read_query(cursor: Cursor) -> Sql:
    opener = cursor.peek()
    cursor.expect("(")
    if cursor.peek().word not in QUERY_WORDS:
        raise cursor.expected("a query", " A copy only reads its source.")
    first, depth = cursor.index, 1
    while depth:
        if cursor.done:
            raise cursor.error("this bracket is never closed.", opener)
        depth += {"(": 1, ")": -1}.get(cursor.take().word, 0)
    return read_sql(Cursor(cursor.source, cursor.tokens[first : cursor.index - 1], cursor.project))
