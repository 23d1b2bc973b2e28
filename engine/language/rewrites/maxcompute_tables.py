"""Turn MaxCompute's CREATE TABLE into the warehouse's own."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from engine.language.rewrites.vendor_rewrites import Edit
from engine.language.syntax.lexer import Kind, Token
from engine.language.warehouse_syntax import Syntax

#: Starts the name of the index that records a table's PARTITIONED BY columns.
PARTITION_INDEX = "_headrace_partitions_"
MARKS = frozenset({"TBLPROPERTIES", "PARTITIONED", "LIFECYCLE"})


@dataclass(slots=True)
class Translation:
    """Edits to the statement, statements to run after it, and notices for its author."""

    edits: list[Edit] = field(default_factory=list)
    then: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def translate(tokens: Sequence[Token], sql: str, syntax: Syntax) -> Translation:
    """A statement that has none of MaxCompute's clauses is left as it is."""
    result = Translation()
    words = [token.word for token in tokens]
    if words[0] != "CREATE" or "TABLE" not in words[:3] or MARKS.isdisjoint(words):
        return result
    if words.count("(") != words.count(")"):
        return result
    first = words.index("TABLE") + 1
    first += 3 * (words[first : first + 3] == ["IF", "NOT", "EXISTS"])
    place = first + 1
    while words[place : place + 1] == ["."]:
        place += 2
    table = sql[tokens[first].start : tokens[min(place, len(tokens)) - 1].end]
    columns: Sequence[Token] = ()
    if words[place : place + 1] == ["("]:
        columns = tokens[place : (place := _closed(words, place))]
    partitions: Sequence[Token] = ()
    marked = False
    while place < len(tokens) - 1 and words[place] != "AS":
        start, word = place, words[place]
        if word == "TBLPROPERTIES" and words[place + 1] == "(":
            place = _closed(words, place + 1)
            result.notices.append("TBLPROPERTIES mean nothing here: any table can have a stream.")
        elif words[place : place + 3] == ["PARTITIONED", "BY", "("] and columns:
            partitions = tokens[place + 2 : (place := _closed(words, place + 2))]
        elif word in ("LIFECYCLE", "COMMENT") and not words[place + 1]:
            place += 2
            result.notices += ["LIFECYCLE is not enforced: no row expires."] * (word != "COMMENT")
        else:
            place += 1
            continue
        marked |= word != "COMMENT"
        result.edits.append(Edit(tokens[start].start, tokens[place - 1].end))
    if not marked:
        return Translation()
    definitions, parts = split_at_commas(columns[1:-1]), split_at_commas(partitions[1:-1])
    keyed = {
        token.value.casefold()
        for item in definitions
        if any(token.word in ("PRIMARY", "UNIQUE") for token in item)
        for token in item
    }
    for item in definitions:
        result.edits += _column_edits(item, syntax, item[0].value.casefold() in keyed)
    if definitions and parts:
        _add_partitions(result, table, definitions, parts, syntax)
    return result


def _closed(words: Sequence[str], opener: int) -> int:
    """Find the place after the bracket that closes this one."""
    depth = 0
    for place in range(opener, len(words)):
        depth += (words[place] == "(") - (words[place] == ")")
        if depth == 0:
            return place + 1
    return len(words)


def split_at_commas(tokens: Sequence[Token]) -> list[list[Token]]:
    """Commas in brackets do not count, and an item of one token is left out."""
    items: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.word == "(") - (token.word == ")")
        if token.word == "," and depth == 0:
            items.append([])
        else:
            items[-1].append(token)
    return [item for item in items if len(item) > 1]


def _type(kind: Token, syntax: Syntax, in_a_key: bool) -> str:
    usual = syntax.vendor_types.get(kind.word, kind.text)
    return (in_a_key and syntax.key_type(kind.word)) or usual


def _column_edits(item: Sequence[Token], syntax: Syntax, in_a_key: bool) -> list[Edit]:
    edits = [
        Edit(word.start, text.end)
        for word, text in pairwise(item[2:])
        if word.word == "COMMENT" and text.kind in (Kind.STRING, Kind.QUOTED)
    ]
    if item[1].word in syntax.vendor_types and not (item[2:] and item[2].word == "PRECISION"):
        edits.append(Edit(item[1].start, item[1].end, _type(item[1], syntax, in_a_key)))
    return edits


def _add_partitions(
    result: Translation,
    table: str,
    columns: Sequence[Sequence[Token]],
    partitions: Sequence[Sequence[Token]],
    syntax: Syntax,
) -> None:
    """Partition columns become the last columns, and part of the key, as in MaxCompute."""
    names = [item[0].text for item in partitions]
    added, indexed = "", []
    for name, kind, *rest in partitions:
        words = [token.word for token in rest]
        size = rest[: _closed(words, 0)] if words[:1] == ["("] else []
        spelled = _type(kind, syntax, in_a_key=True) + "".join(each.text for each in size)
        added += f", {name.text} {spelled}"
        indexed.append(syntax.partition_key(name.text, kind.word))
    last = columns[0]
    for item in columns:
        words = [token.word for token in item]
        is_constraint = words[0] in ("PRIMARY", "CONSTRAINT", "UNIQUE", "CHECK", "FOREIGN")
        last = last if is_constraint else item
        if "PRIMARY" in words and is_constraint:
            result.edits.append(Edit(item[-1].start, item[-1].end, f", {', '.join(names)})"))
        elif "PRIMARY" in words[:-1]:
            at = words.index("PRIMARY")
            result.edits.append(Edit(item[at].start, item[at + 1].end))
            added += f", PRIMARY KEY ({', '.join([item[0].text, *names])})"
    index = PARTITION_INDEX + hashlib.sha256(table.lower().encode()).hexdigest()[:16]
    if syntax.has_inline_indexes:
        added += f", KEY {index} ({', '.join(indexed)})"
    else:
        result.then.append(f"CREATE INDEX IF NOT EXISTS {index} ON {table} ({', '.join(indexed)})")
    result.edits.append(Edit(last[-1].end, last[-1].end, added))
