"""Find the tables that a statement of MySQL's names as those it writes."""

from collections.abc import Iterator, Sequence

from engine.language.syntax.lexer import Kind, Token
from engine.model.names import TableName

_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE")
_MODIFIERS = frozenset({"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"})
_BEFORE_A_TABLE = frozenset({",", "JOIN", "STRAIGHT_JOIN", "FROM", "USING"})
_AFTER_THE_TABLES = frozenset({"SET", "WHERE", "ORDER", "LIMIT", "RETURNING"})


def written_tables(tokens: Sequence[Token]) -> list[TableName]:
    """An UPDATE of several tables that leaves a column unqualified counts as writing them all."""
    outer = [token for token in _outside_brackets(tokens) if token.word not in _MODIFIERS]
    if outer and outer[0].word == "WITH":
        outer = outer[_find(outer, frozenset({"UPDATE", "DELETE", "SELECT"})) :]
    if len(outer) < 2 or outer[0].word not in _WRITES:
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
        split = _find(rest[:end], frozenset({"USING" if rest[0].word == "FROM" else "FROM"}))
        named = {table.name for table, _ in _references(rest[:split])}
        sources = rest[split:end] or rest[:end]
    return [
        table for table, alias in _references(sources) if {None, alias, table.name} & set(named)
    ]


def _outside_brackets(tokens: Sequence[Token]) -> Iterator[Token]:
    """Keep the brackets themselves, which stand for what they hold."""
    depth = 0
    for token in tokens:
        depth -= token.word == ")"
        if not depth:
            yield token
        depth += token.word == "("


def _find(tokens: Sequence[Token], words: frozenset[str]) -> int:
    return next((at for at, token in enumerate(tokens) if token.word in words), len(tokens))


def _references(tokens: Sequence[Token]) -> Iterator[tuple[TableName, str]]:
    """Give each table in a list or a join, with the word after it, which may be its alias."""
    for at, token in enumerate(tokens):
        is_first = at == 0 or tokens[at - 1].word in _BEFORE_A_TABLE
        if (
            is_first
            and token.kind in (Kind.WORD, Kind.QUOTED)
            and token.word not in _BEFORE_A_TABLE
        ):
            after = [each for each in tokens[at + 1 : at + 5] if each.word != "AS"]
            table = TableName(token.value)
            if len(after) > 1 and after[0].word == ".":
                table, after = TableName(after[1].value, token.value), after[2:]
            yield table, after[0].value if after else table.name
