"""Follow statements on MySQL into the triggers, routines and views that the catalog shows."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from engine.language.syntax.lexer import Kind, Token
from engine.model.names import TableName
from engine.streams.hidden_reads import Code, calls, read_code
from engine.warehouse.connection import Connection

CANNOT_ROLL_BACK = """engine <> 'InnoDB'
    AND engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO')"""

# Each gives a kind, a name and a text. MariaDB opens every table unless it is told just one.
_TABLE = f"""
    IF(table_type = 'VIEW', 'is a view', 'engine'), table_name, engine
    FROM information_schema.tables WHERE table_schema = {{}} AND table_name = {{}}
      AND (table_type = 'VIEW' OR {CANNOT_ROLL_BACK})"""
_TRIGGERS = """
    event_manipulation, trigger_name, action_statement FROM information_schema.triggers
    WHERE event_object_schema = {} AND event_object_table = {}
      AND LEFT(trigger_name, 10) <> '_headrace_'"""
_VIEW = """
    'view', table_name, view_definition FROM information_schema.views
    WHERE table_schema = {} AND table_name = {}"""
_ROUTINE = """
    'routine', routine_name, routine_definition FROM information_schema.routines
    WHERE routine_schema = {} AND routine_name = {}"""

#: No routine can be called by these names, so they need no look-up.
_BUILT_IN = frozenset(
    """ABS AVG CONCAT CONVERT CURDATE DATE DATE_ADD DATE_FORMAT DATE_SUB DECIMAL IF IFNULL LEFT
    LENGTH LOWER NOW NULLIF REPLACE ROUND ROW_NUMBER SELECT SUBSTRING TRIM UPPER VARCHAR
    WHERE""".split()  # noqa: SIM905
)
#: The events whose triggers each statement may fire.
_EVENTS = {
    "INSERT": ("INSERT",),
    "REPLACE": ("INSERT", "DELETE"),
    "UPDATE": ("UPDATE",),
    "DELETE": ("DELETE",),
}
_MODIFIERS = frozenset({"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"})
_BEFORE_A_TABLE = frozenset({",", "JOIN", "STRAIGHT_JOIN", "FROM", "USING"})
_AFTER_THE_TABLES = frozenset({"SET", "WHERE", "ORDER", "LIMIT", "RETURNING"})


class _Lookup(NamedTuple):
    query: str
    name: TableName
    #: For a table or a view that is written: how, and by which code. A procedure has CALL.
    events: tuple[str, ...] = ()
    place: str = ""


@dataclass(slots=True)
class Reach:
    """The code that some statements can run, and the tables that it writes."""

    codes: list[Code] = field(default_factory=list)
    written: set[TableName] = field(default_factory=set)
    #: Each written table that cannot roll back, its engine, and the place that writes it.
    without_rollback: list[tuple[TableName, str, str]] = field(default_factory=list)
    #: Some code is built as text, or is hidden from the login.
    is_partial: bool = False


async def reach(
    statements: Iterable[Sequence[Token]], connection: Connection, *, into_reads: bool = False
) -> Reach:
    """Take one round trip for each depth. With `into_reads`, views that are only read count too."""
    found = Reach()
    wanted = [each for tokens in statements for each in _enter(Code("", tokens), found, into_reads)]
    asked: set[_Lookup] = set()
    while lookups := [each for each in dict.fromkeys(wanted) if each not in asked]:
        asked.update(lookups)
        wanted = []
        rows = await connection.fetch(_query(lookups, connection))
        for number, kind, name, text in rows:
            lookup = lookups[number]
            if kind == "engine":
                found.without_rollback.append((lookup.name, text, lookup.place))
            elif kind == "is a view":
                wanted.append(lookup._replace(query=_VIEW))
            elif kind in ("view", "routine", *lookup.events):
                place = f'{"trigger" if kind in _EVENTS else kind} "{name}"'
                code = read_code(place, text or "")._replace(schema=lookup.name.schema)
                wanted += _enter(code, found, into_reads)
                # Which table of a join is written depends on the columns.
                if kind == "view" and lookup.events and len(tables := set(code.tables())) == 1:
                    wanted += _written(tables.pop(), lookup.events, place)
        # A function that is not listed is the server's own, but a procedure is hidden.
        answered = {lookups[row[0]] for row in rows}
        found.is_partial |= any(e.events == ("CALL",) and e not in answered for e in lookups)
    return found


def _enter(code: Code, found: Reach, into_reads: bool) -> Iterator[_Lookup]:
    tokens = code.tokens
    found.codes.append(code)
    found.is_partial |= not tokens or any(token.word == "EXECUTE" for token in tokens)
    for table, events in _writes(tokens):
        found.written.add(name := TableName(table.name, table.schema or code.schema))
        yield from _written(name, events, code.place)
    called = {after for token, after in pairwise(tokens) if token.word == "CALL"}
    for parts in calls(tokens):
        is_built_in = parts[0].word in _BUILT_IN and parts[0] not in called and not parts[1:]
        if not (is_built_in or parts[0].word.startswith("SYSTEM$")):
            yield _Lookup(_ROUTINE, code.named(parts), ("CALL",) if parts[0] in called else ())
    if into_reads:
        yield from (_Lookup(_VIEW, table) for table in code.tables())


def _written(table: TableName, events: tuple[str, ...], place: str) -> list[_Lookup]:
    return [_Lookup(query, table, events, place) for query in (_TABLE, _TRIGGERS)]


def _writes(tokens: Sequence[Token]) -> Iterator[tuple[TableName, tuple[str, ...]]]:
    """Find the writing statements at any depth of a compound one."""
    words = ["", *(token.word for token in tokens), ";"]
    for at, token in enumerate(tokens):
        is_function = words[at + 2] == "(" and token.word != "UPDATE"
        if token.word in _EVENTS and words[at] not in ("FOR", "KEY", "ON", ".") and not is_function:
            end = words.index(";", at + 1)
            upserts = token.word == "INSERT" and "DUPLICATE" in words[at:end]
            events = _EVENTS[token.word] + ("UPDATE",) * upserts
            yield from ((table, events) for table in written_tables(tokens[at : end - 1]))


def _query(lookups: Sequence[_Lookup], connection: Connection) -> str:
    def place(name: TableName) -> tuple[str, str]:
        schema = connection.literal(name.schema) if name.schema else "DATABASE()"
        return schema, connection.literal(name.name)

    return " UNION ALL ".join(
        f"SELECT {number}, {each.query.format(*place(each.name))}"
        for number, each in enumerate(lookups)
    )


def written_tables(tokens: Sequence[Token]) -> list[TableName]:
    """List the tables that a statement writes, and all of an UPDATE's if it does not say which."""
    outer = [token for token in outside_brackets(tokens) if token.word not in _MODIFIERS]
    if outer and outer[0].word == "WITH":
        outer = outer[_find(outer, ("UPDATE", "DELETE", "SELECT")) :]
    if len(outer) < 2 or outer[0].word not in _EVENTS:
        return []
    verb, rest = outer[0].word, outer[1:]
    if verb in ("INSERT", "REPLACE"):
        return [table for table, _ in _references(rest[:3])][:1]
    end = _find(rest, _AFTER_THE_TABLES)
    if verb == "UPDATE":
        sets = rest[end : _find(rest, _AFTER_THE_TABLES - {"SET"})]
        starts = [at + 1 for at, token in enumerate(sets[:-2]) if token.word in ("SET", ",")]
        named = {sets[at].value if sets[at + 1].word == "." else None for at in starts}
        sources = rest[:end]
    else:  # DELETE a, b FROM .., DELETE FROM a, b USING .. or DELETE FROM a
        split = _find(rest[:end], ["USING" if rest[0].word == "FROM" else "FROM"])
        named = {table.name for table, _ in _references(rest[:split])}
        sources = rest[split:end] or rest[:end]
    return [table for table, alias in _references(sources) if {None, alias, table.name} & named]


def outside_brackets(tokens: Sequence[Token]) -> Iterator[Token]:
    """Keep the brackets themselves, which stand for what they hold."""
    depth = 0
    for token in tokens:
        depth -= token.word == ")"
        if not depth:
            yield token
        depth += token.word == "("


def _find(tokens: Sequence[Token], words: Collection[str]) -> int:
    return next((at for at, token in enumerate(tokens) if token.word in words), len(tokens))


def _references(tokens: Sequence[Token]) -> Iterator[tuple[TableName, str]]:
    """Give each table in a list or a join, with the word after it, which may be its alias."""
    for at, token in enumerate(tokens):
        is_first = at == 0 or tokens[at - 1].word in _BEFORE_A_TABLE
        is_name = token.kind in (Kind.WORD, Kind.QUOTED) and token.word not in _BEFORE_A_TABLE
        if is_first and is_name:
            after = [each for each in tokens[at + 1 : at + 5] if each.word != "AS"]
            table = TableName(token.value)
            if len(after) > 1 and after[0].word == ".":
                table, after = TableName(after[1].value, token.value), after[2:]
            yield table, after[0].value if after else table.name
