"""The triggers that record changes on SQLite.

The REPLACE conflict policy deletes rows without firing their trigger. So a trigger before each
write notes the rows that it conflicts with, and the one after it records those that are gone.

SQLite refuses to drop a column if a trigger would then name a column that does not exist. So an
outer query supplies a NULL under each column's name, and the name resolves to that once the column
is gone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.language.syntax.lexer import Source, tokenize
from engine.model.names import quote, quote_text
from engine.streams.layout import HEAD, PLAIN, UPDATE, Field, Layout, Shape, image_columns

NOW = "CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER) * 1000"
GENERATED = " generated"
ROWIDS = ("rowid", "_rowid_", "oid")
EVENTS = ("insert", "update", "delete", "before_insert", "before_update")

#: A NATURAL JOIN nests one level deeper for each column, and SQLite allows 1,000.
_MOST_JOINED = 900


class Details(NamedTuple):
    """What `Shape.details` holds on SQLite."""

    #: The name by which the rowid can be read. Empty in a table that has none.
    rowid: str
    #: A digest of the table's CREATE TABLE.
    definition: str
    #: Not empty if the table was created after the stream's triggers were written.
    newer: str
    #: For the rowid and each unique index: the name of the index, if it can be dropped, a NUL,
    #: and SQL for the rows that collide with NEW.
    conflicts: tuple[str, ...]

    @classmethod
    def of(cls, shape: Shape) -> "Details":
        rowid, definition, newer, *conflicts = shape.details
        return cls(rowid, definition, newer, tuple(conflicts))

    def stored(self) -> tuple[str, ...]:
        return (self.rowid, self.definition, self.newer, *self.conflicts)


def next_number(changes: str) -> str:
    """Only the last row is read. Its rowid counts too, since an initial row's `_n` is 0."""
    last = f"SELECT max(_n, rowid) FROM {changes} ORDER BY rowid DESC LIMIT 1"
    return f"(coalesce(({last}), 0) + 1)"


def row_match(shape: Shape) -> list[tuple[str, str]]:
    """Pair the change table's columns with the source's that together identify a row."""
    if rowid := Details.of(shape).rowid:
        return [("_row", rowid)]
    return [(each.column, quote(each.name)) for each in shape.key_fields]


def captured_names(insert_trigger: str, count: int) -> list[str]:
    """Read what the captured columns are called now: SQLite renames them inside a trigger."""
    tokens = list(tokenize(Source(insert_trigger)))
    return [
        name.value
        for row, dot, name in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if (row.word, dot.word) == ("NEW", ".")
    ][-count:]


def conflict_test(
    table: str,
    columns: Sequence[tuple[str | None, str]],
    index_sql: str | None,
    new_values: dict[str, str],
) -> str:
    """Give SQL for the rows that collide with NEW in a unique index.

    `columns` are the index's names and collations, with no name for an expression.
    """
    terms, where = _index_terms(index_sql) if index_sql else ([], "")
    named = {token.value.lower() for token in tokenize(Source(" ".join([*terms, where])))}
    used = [f"{v} AS {quote(name)}" for name, v in new_values.items() if name.lower() in named]
    new_row = ", ".join(["NULL", *used])
    tests = [f"({where})"] if where else []
    for place, (name, collation) in enumerate(columns):
        if name is not None:
            tests.append(f"{quote(name)} = {new_values[name]} COLLATE {quote(collation)}")
        else:  # outside a partial index the expression may raise, as json_extract does
            value = f"CASE WHEN {where or 1} THEN {terms[place]} END"
            tests.append(f"({terms[place]}) = (SELECT {value} FROM (SELECT {new_row}) AS {table})")
    return " AND ".join(tests)


def new_value(each: Field, *, not_null: bool) -> str:
    """REPLACE puts the default in place of a NULL that is not allowed."""
    name = quote(each.name)
    value = f"(SELECT (SELECT NEW.{name}) FROM (SELECT NULL AS {name}) AS NEW)"
    return f"ifnull({value}, {each.filler})" if not_null and each.filler != "NULL" else value


def _index_terms(sql: str) -> tuple[list[str], str]:
    """Cut CREATE INDEX into its indexed expressions and its WHERE."""
    tokens = list(tokenize(Source(sql)))
    terms: list[str] = []
    depth = first = 0
    for place, token in enumerate(tokens):
        depth += (token.word == "(") - (token.word == ")")
        if token.word == "(" and depth == 1:
            first = place + 1
        elif (token.word, depth) in ((",", 1), (")", 0)):
            last = tokens[place - 2 if tokens[place - 1].word in ("ASC", "DESC") else place - 1]
            terms.append(sql[tokens[first].start : last.end])
            first = place + 1
            if depth == 0:
                break
    where = tokens[first + 1 :]
    return terms, sql[where[0].start : where[-1].end] if where else ""


def statements(layout: Layout, prefix: str, changes: str, doomed: str) -> Iterator[str]:
    """Give each CREATE TRIGGER. `doomed` is the table of the rows that a REPLACE may delete."""
    shape, details = layout.shape, Details.of(layout.shape)
    table, rowid = quote(shape.table.name), details.rowid
    names = [quote(each.name) for each in shape.fields]
    columns = f"_row, {image_columns(shape.fields)}"
    record = f"INSERT INTO {changes} ({HEAD}, {columns}) SELECT {next_number(changes)}, {NOW}"

    def image(row: str) -> str:
        values = [f"(SELECT {row}.{rowid})" if rowid else "NULL"]
        values += [f"(SELECT {row}.{name})" for name in names]
        return f"{', '.join(values)} FROM {_nulls(names)} AS {row}"

    def noted_is(row: str) -> str:
        return " AND ".join(f"{row}.{name} = {doomed}.{ours}" for ours, name in row_match(shape))

    def trigger(name: str, when: str, *steps: str) -> str:
        body = "".join(f" {step};" for step in steps)
        return f"CREATE TRIGGER {prefix}_{name} {when} ON {table} BEGIN{body} END"

    def colliding(event: str, conflict: str, other: str) -> str:
        index, test = conflict.split("\0")
        # Once the index is dropped, as before a bulk load, the test would scan the table.
        there = (
            f"(SELECT 1 AS _headrace FROM sqlite_master WHERE name = {quote_text(index)} LIMIT 1)"
        )
        return (
            f"SELECT '{event}', {f'{table}.{rowid}' if rowid else 'NULL'}, {', '.join(names)}"
            f" FROM {f'{there} CROSS JOIN ' if index else ''}{table}"
            f" NATURAL LEFT JOIN {_nulls(names[:_MOST_JOINED])} WHERE {test} AND {other}"
        )

    def note(event: str, other: str = "1") -> list[str]:
        rows = " UNION ".join(colliding(event, each, other) for each in details.conflicts)
        return [
            f"DELETE FROM {doomed} WHERE _event = '{event}'",
            f"INSERT INTO {doomed} (_event, {columns}) {rows}",
        ]

    def replaced(event: str, other: str = "1") -> list[str]:
        gone = f"NOT EXISTS (SELECT 1 FROM {table} WHERE {noted_is(table)})"
        mine = (
            f"FROM {doomed} WHERE _event = '{event}' AND {other} AND ({noted_is('NEW')} OR {gone})"
        )
        return [f"{record}, -1, {PLAIN}, {columns} {mine}", f"DELETE {mine}"]

    inserted = f"{record}, 1, {PLAIN}, {image('NEW')}"
    if layout.inserts_only:
        yield trigger("insert", "AFTER INSERT", inserted)
        return
    itself = " AND ".join(f"{table}.{name} = OLD.{name}" for _, name in row_match(shape))
    yield trigger("before_insert", "BEFORE INSERT", *note("insert"))
    yield trigger("before_update", _unique_update(shape), *note("update", f"NOT ({itself})"))
    yield trigger("insert", "AFTER INSERT", *replaced("insert"), inserted)
    yield trigger(
        "update",
        "AFTER UPDATE",
        *replaced("update", f"NOT ({noted_is('OLD')})"),
        f"{record}, -1, {UPDATE}, {image('OLD')}",
        f"{record}, 1, {UPDATE}, {image('NEW')}",
    )
    yield trigger(
        "delete",
        "AFTER DELETE",
        f"DELETE FROM {doomed} WHERE {noted_is('OLD')}",  # under recursive_triggers
        f"{record}, -1, {PLAIN}, {image('OLD')}",
    )


def joined(terms: Sequence[str], operator: str) -> str:
    """Join by halves, since SQLite limits how deep an expression goes."""
    if not (half := len(terms) // 2):
        return terms[0]
    return f"({joined(terms[:half], operator)} {operator} {joined(terms[half:], operator)})"


def parameters(first: int, count: int) -> str:
    return ", ".join(f"${number}" for number in range(first, first + count))


def _nulls(names: Sequence[str]) -> str:
    return f"(SELECT {', '.join(f'NULL AS {name}' for name in names)})"


def _unique_update(shape: Shape) -> str:
    """Name the updates that may collide.

    Others must leave the notes alone, since a trigger of the application's that stamps the row
    runs between the two of ours.
    """
    tests = " ".join(Details.of(shape).conflicts).replace('""', '"').lower()
    unique = [each for each in shape.fields if each.slot in shape.key or each.name.lower() in tests]
    if any(each.declared.endswith(GENERATED) for each in unique):
        return "BEFORE UPDATE"
    return "BEFORE UPDATE OF " + ", ".join([*(quote(each.name) for each in unique), *ROWIDS])
