"""Tell Headrace's statements from the warehouse's."""

import re
import unicodedata

from engine.language.sql import read_sql
from engine.language.statements import (
    audit,
    copy,
    evaluate,
    events,
    grants,
    history_sql,
    notifications,
    runs,
    schedules,
    sessions,
    stages,
    streams,
    tasks,
    tokens,
    users,
)
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind
from engine.language.syntax.statement import Grammar, Statement, leading_words
from engine.model.errors import did_you_mean

_LOOKALIKE = re.compile(r"(?:--|//).*|/\*(?s:.*?)\*/|(?P<odd>[‘’“”；，（）＝\u200b])")
#: What people try to CREATE although only the config declares it, with its table there.
_CONFIG_TABLES = {"WAREHOUSE": "warehouses", "SINK": "sinks", "NOTIFICATION": "sinks"}


_STATEMENTS = (
    audit,
    copy,
    evaluate,
    events,
    grants,
    history_sql,
    notifications,
    runs,
    schedules,
    sessions,
    stages,
    streams,
    tasks,
    tokens,
    users,
)
GRAMMAR = Grammar([rule for module in _STATEMENTS for rule in module.RULES])


def parse(cursor: Cursor) -> Statement:
    return GRAMMAR.match(cursor) or read_sql(cursor)


def lookalike_hint(cursor: Cursor) -> str:
    """Point out a character, outside strings, that looks like SQL's own and is not."""
    text, position = cursor.source.text, cursor.tokens[0].start
    for token in cursor.tokens:
        end = token.start if token.kind in (Kind.STRING, Kind.QUOTED, Kind.ROWS) else token.end
        for piece in _LOOKALIKE.finditer(text, position, end):
            if piece["odd"]:
                where = cursor.source.locate(piece.start())
                name = unicodedata.name(piece[0]).lower()
                return (
                    f"\nThere is a {name} at line {where.line}, column {where.column}. "
                    "Type the plain ASCII character in its place."
                )
        position = token.end
    return ""


def misspelling_hint(cursor: Cursor) -> str:
    """For a statement that the warehouse could not read, suggest the most similar one of ours."""
    cursor.index = 0
    first, second = leading_words(cursor)[:2]
    if first in ("CREATE", "ALTER", "DROP") and (table := _CONFIG_TABLES.get(second)):
        return f"\nHeadrace's {table} are declared in its config, as [{table}.NAME]."
    known = {words[:2] for words in GRAMMAR.rules if len(words) > 1 and words[1].isalpha()}
    if second in ("TABLE", "TABLES", "INDEX", "VIEW", "SCHEMA") or (first, second) in known:
        return ""
    if hint := did_you_mean(second, (noun for verb, noun in known if verb == first)):
        return hint
    return did_you_mean(first, (verb for verb, noun in known if noun == second))
