"""COPY INTO."""

from dataclasses import field
from typing import Any

from engine.language.options.copy import STATEMENT_OPTIONS
from engine.language.options.copy_select import Expression, read_expression
from engine.language.statements.copy_across import read_copy_across
from engine.language.statements.copy_out import read_copy_out
from engine.language.syntax.cursor import Cursor, parse_name
from engine.language.syntax.lexer import Kind
from engine.language.syntax.options import read_options, read_value
from engine.language.syntax.statement import Rules, Statement
from engine.model.errors import HeadraceError
from engine.model.names import Name, TableName


class CopyInto(Statement):
    table: TableName
    stage: Name
    prefix: str = ""
    columns: tuple[str, ...] = ()
    select: tuple[Expression, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)


def read_stage_path(cursor: Cursor) -> tuple[Name, str]:
    """Read `@stage[/prefix]`, which is in quotes if the prefix holds spaces or brackets."""
    token = cursor.peek()
    if token.kind not in (Kind.STAGE, Kind.STRING) or not token.value.startswith("@"):
        raise cursor.expected(
            "a stage, such as @inbox",
            " To use a folder, first CREATE STAGE s URL = 'folder'.",
        )
    name, _, prefix = cursor.take().value[1:].partition("/")
    try:
        return parse_name(name, cursor.project), prefix
    except HeadraceError as error:
        raise error.at(cursor.where(token)) from None


def _copy_into(cursor: Cursor) -> Statement:
    if cursor.peek().kind in (Kind.STAGE, Kind.STRING):
        return read_copy_out(cursor, *read_stage_path(cursor))
    table = cursor.table()
    columns: list[str] = []
    if cursor.accept("("):
        columns = cursor.separated(lambda: cursor.identifier("a column"))
        cursor.expect(")")
    cursor.expect("FROM")
    if cursor.peek().word in ("WAREHOUSE", "HISTORY"):
        return read_copy_across(cursor, table, columns)
    select: list[Expression] = []
    options: dict[str, Any] = {}
    if cursor.accept("("):
        cursor.expect("SELECT")
        if cursor.at("DISTINCT"):
            raise cursor.error("a transform takes every row. Load first, then SELECT DISTINCT.")
        if not cursor.accept("*"):
            select = cursor.separated(lambda: read_expression(cursor))
        cursor.expect("FROM")
        stage, prefix = read_stage_path(cursor)
        options = _read_source_end(cursor)
    else:
        stage, prefix = read_stage_path(cursor)
    start = cursor.peek()
    options |= read_options(cursor, STATEMENT_OPTIONS)
    cursor.finish()
    if select and options.get("match_by_column_name", "NONE") != "NONE":
        raise cursor.error("a transform and MATCH_BY_COLUMN_NAME exclude each other.", start)
    return CopyInto(table, stage, prefix, tuple(columns), tuple(select), options)


def _read_source_end(cursor: Cursor) -> dict[str, Any]:
    """Read `[(FILE_FORMAT => f, PATTERN => p)] [[AS] alias])`."""
    options = {}
    if cursor.accept("("):
        while not cursor.accept(")"):
            token = cursor.peek()
            name = cursor.choose("FILE_FORMAT", "PATTERN").lower()
            cursor.expect("=>")
            try:
                options[name] = STATEMENT_OPTIONS[name](read_value(cursor))
            except HeadraceError as error:
                raise error.at(cursor.where(token)) from None
            cursor.accept(",")
    clauses = ("WHERE", "LIMIT", "ORDER", "GROUP", "JOIN", "QUALIFY", ",")
    cursor.accept("AS")
    if cursor.peek().kind in (Kind.WORD, Kind.QUOTED) and cursor.peek().word not in clauses:
        cursor.take()
    if cursor.peek().word in clauses:
        raise cursor.error(
            "a transform takes every row of one stage. Load first, then filter or join."
        )
    cursor.expect(")")
    return options


RULES: Rules = {"COPY INTO": _copy_into}
