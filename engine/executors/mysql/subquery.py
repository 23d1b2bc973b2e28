"""Select from a user's query on MySQL, in the order of its ORDER BY.

MariaDB ignores a subquery's ORDER BY or, with a LIMIT, puts the sorted rows in a temporary table
that fills the gaps in its earlier pages. So the outer query has to sort them.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise

from engine.executors.mysql import spelling
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.reach import outside_brackets
from engine.language.syntax.lexer import Kind, Source, Token, tokenize
from engine.model.errors import HeadraceError, suppress_refusal
from engine.warehouse.types import TypedColumns

_SET_OPERATIONS = frozenset({"UNION", "EXCEPT", "INTERSECT"})
_DISTINCT = frozenset({"DISTINCT", "DISTINCTROW"})
_AFTER_ORDER = frozenset({"LIMIT", "FETCH", "FOR", "LOCK"})


async def selecting(
    connection: MysqlConnection, values: str, query: str, described: TypedColumns
) -> str:
    """`values` calls the query's columns c0, c1 and so on."""
    rows, order = await _with_sort_keys(connection, query, described)
    return f"{rows} SELECT {values} FROM _headrace_rows {order}"


async def numbering(
    connection: MysqlConnection, name: str, query: str, described: TypedColumns
) -> str:
    rows, order = await _with_sort_keys(connection, query, described)
    values = (f"c{n} AS {spelling.name(each)}" for n, (each, _) in enumerate(described))
    number = f"row_number() OVER ({order}) AS {name}"
    return f"{rows} SELECT {number}, {', '.join(values)} FROM _headrace_rows"


async def _with_sort_keys(
    connection: MysqlConnection, query: str, described: TypedColumns
) -> tuple[str, str]:
    """Give a WITH that calls the query `_headrace_rows`, and any ORDER BY for its rows."""
    names = [name for name, _ in described]
    columns, order = [f"c{n}" for n in range(len(names))], []
    top = _top_level(query)
    # Keys that the query does not give are added to its own list, or computed from its columns.
    added: list[str] = []
    computed: list[str] = []
    for key in _sort_keys(top):
        direction = key.pop().word if key[-1].word in ("ASC", "DESC") else ""
        text = query[key[0].start : key[-1].end]
        if (place := _place(key, names)) is not None:
            column = columns[place]
        elif _may_add(query, top, text) and await _is_valid(connection, _with(query, top, [text])):
            column = f"a{len(added)}"
            added.append(text)
        else:
            column = f"b{len(computed)}"
            computed.append(await _from_columns(connection, text, query))
        order.append(f"{column} {direction}")
    query = _with(query, top, added)
    # It may number its rows, for which it must sort them too, and only a LIMIT makes it do that.
    if ":=" in query and order and {*_AFTER_ORDER, "OFFSET"}.isdisjoint(_keywords(top)):
        query += f"\nLIMIT {2**64 - 1}"
    if computed:
        query = f"SELECT source.*{_listed(computed, 'b')} FROM ({query}\n) AS source"
    columns += [f"a{n}" for n in range(len(added))] + [f"b{n}" for n in range(len(computed))]
    rows = f"WITH _headrace_rows ({', '.join(columns)}) AS ({query}\n)"
    return rows, f"ORDER BY {', '.join(order)}" if order else ""


def _top_level(query: str) -> list[Token]:
    """Give the tokens outside brackets, apart from any that enclose the whole query."""
    tokens = list(tokenize(Source(query)))
    while [token.word for token in outside_brackets(tokens)] == ["(", ")"]:
        tokens = tokens[1:-1]
    return list(outside_brackets(tokens))


def _sort_keys(top: Sequence[Token]) -> list[list[Token]]:
    words = _keywords(top)
    starts = (
        at + 2
        for at in range(1, len(top))
        if words[at : at + 2] == ["ORDER", "BY"] and words[at - 1] != "FOR"  # an index hint
    )
    start = end = next(starts, len(top))
    while end < len(top) and words[end] not in _AFTER_ORDER:
        if words[end] == "OFFSET" and top[end + 1 :] and top[end + 1].kind is Kind.NUMBER:
            break
        end += 1
    return _items(top[start:end])


def _place(key: Sequence[Token], names: Sequence[str]) -> int | None:
    """Find the column that a key gives by its number or its name."""
    first, folded = key[0], [name.lower() for name in names]
    if key[1:]:
        return None
    if first.text.isdecimal():
        return int(first.text) - 1
    is_name = first.kind is Kind.WORD or first.text[0] == "`"
    return folded.index(first.value.lower()) if is_name and first.value.lower() in folded else None


def _may_add(query: str, top: Sequence[Token], key: str) -> bool:
    """Say whether a query has the same rows with one more column."""
    words = _keywords(top)
    if not ({"SELECT", "FROM"}.issubset(words) and _SET_OPERATIONS.isdisjoint(words)):
        return False
    if _DISTINCT.isdisjoint(words):
        return True
    first = next(at for at, word in enumerate(words) if word in _DISTINCT) + 1
    for item in _items(top[first : words.index("FROM")]):
        unnamed = item[:-2] if item[2:] and item[-2].word == "AS" else item[:-1]
        for each in filter(None, (item, unnamed)):
            if _spelling(query[each[0].start : each[-1].end]) == _spelling(key):
                return True
    return False


def _with(query: str, top: Sequence[Token], keys: Sequence[str]) -> str:
    at = top[_keywords(top).index("FROM")].start if keys else len(query)
    return f"{query[:at]}{_listed(keys, 'a')} {query[at:]}"


async def _from_columns(connection: MysqlConnection, key: str, query: str) -> str:
    """Respell a key for the query's result, in which the columns have lost their tables' names."""
    tokens, plain = list(tokenize(Source(key))), key
    for table, dot in reversed(list(pairwise(tokens))):
        if dot.word == ".":
            plain = plain[: table.start] + plain[dot.end :]
    # WHERE refuses an aggregate, which would make one row of them all.
    if await _is_valid(connection, f"SELECT 1 FROM ({query}\n) AS source WHERE ({plain}) IS NULL"):
        return plain
    raise HeadraceError(
        f"the rows cannot be kept in the order of {key}. Select it as a column, and order by that."
    )


async def _is_valid(connection: MysqlConnection, query: str) -> bool:
    with suppress_refusal():
        await connection.result_columns(query)
        return True
    return False


def _keywords(tokens: Sequence[Token]) -> list[str]:
    """After a dot, any word is a name."""
    before = ("", *(token.word for token in tokens))
    return ["" if last == "." else token.word for last, token in zip(before, tokens, strict=False)]


def _items(tokens: Sequence[Token]) -> list[list[Token]]:
    parts = groupby(tokens, lambda token: token.word == ",")
    return [list(part) for is_comma, part in parts if not is_comma]


def _listed(keys: Sequence[str], prefix: str) -> str:
    return "".join(f", {key} AS _headrace_{prefix}{n}" for n, key in enumerate(keys))


def _spelling(text: str) -> list[str]:
    return [token.word or token.text for token in tokenize(Source(text))]
