"""Tell which table on MySQL a record belongs to.

No single fact is enough. A rebuild changes a table's number, and only a login with PROCESS sees it.
Most ALTERs change its time of creation, as does a rename on MariaDB. Its first rows outlast both,
but the application may change those.
"""

import json
from dataclasses import dataclass, replace
from typing import Self

from engine.executors.mysql.innodb import table_numbers
from engine.loading.record.record import (
    GONE,
    SET_ASIDE,
    TABLES,
    Record,
    Traced,
    Unclear,
    find_table,
    has_had_files,
    how_to_confirm,
)
from engine.loading.targets import first_rows
from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote
from engine.warehouse.connection import CONFLICTS, Connection, Table

#: The named lock that a statement holds on table $1 while it empties or renames it.
LOCK = "CONCAT('headrace ', LEFT(SHA2(CONCAT(DATABASE(), '.', LOWER($1)), 256), 40))"

_OURS = f"_headrace_{TABLES}"
_HEAD_ROWS = 3
_CREATED = """(
    SELECT CAST(UNIX_TIMESTAMP(create_time) AS SIGNED) FROM information_schema.tables
    WHERE table_schema = {} AND table_name = {}
)"""
IS_MARIADB = "VERSION() LIKE '%MariaDB%'"
CURRENT_ERA = _CREATED.format("DATABASE()", f"'{_OURS}'")
_TIMES = (
    f"SELECT {CURRENT_ERA}, {_CREATED.format('coalesce($1, DATABASE())', '$2')}, UNIX_TIMESTAMP(),"
    f" DATABASE(), {IS_MARIADB}"
)

_Head = dict[str, list[int | None]]


@dataclass(frozen=True)
class Identity:
    """The facts by which a table is recognised. As JSON, it is the record's table id."""

    #: When our own table was created. After a restore, no other time or number can be compared.
    era: int
    created: int
    #: It was seen so soon after its creation that another table could yet get the same time.
    is_early: bool
    #: Each column's checksums in the first rows. None if the login may not read them.
    head: _Head | None
    #: InnoDB's numbers for our own table and for this one.
    number: str = ""
    #: A statement through Headrace was about to empty it.
    is_being_emptied: bool = False

    @property
    def text(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))

    @property
    def is_empty(self) -> bool:
        return self.head is not None and not any(self.head.values())

    def same_number(self, other: "Identity") -> bool | None:
        """Give None if the numbers cannot be compared."""
        ours = self.number.partition(":")[0]
        return self.number == other.number if ours and other.number.startswith(f"{ours}:") else None

    def shared_columns(self, other: "Identity") -> set[str]:
        """Give none unless the two have most of their columns in common."""
        mine, theirs = set(self.head or ()), set(other.head or ())
        return mine & theirs if 2 * len(mine & theirs) > max(len(mine), len(theirs)) else set()

    def same_rows(self, other: "Identity") -> bool:
        mine, theirs = self.head or {}, other.head or {}
        columns = (
            zip(mine[name], theirs[name], strict=False) for name in self.shared_columns(other)
        )
        return {a == b for pairs in columns for a, b in pairs} == {True}


async def head_of(connection: Connection, table: Table) -> _Head | None:
    names = [column.name for column in table.columns]
    checksums = ", ".join(f"CRC32({quote(name)})" for name in names)
    if (rows := await first_rows(connection, table, checksums, _HEAD_ROWS)) is None:
        return None
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


async def identify(connection: Connection, table: Table, last: Identity | None = None) -> Identity:
    """Finding a number scans the server's tables, so `last` is returned if nothing has changed."""
    head = await head_of(connection, table)  # which also keeps DDL off the table from here on
    name = table.name
    facts = await connection.fetch(_TIMES, name.schema, name.name)
    [(era, created, now, database, is_mariadb)] = facts
    found = Identity(era or 0, created or 0, now <= (created or 0) + 1, head)
    if last and replace(last, number="") == found and not found.is_early and last.same_rows(found):
        peers = f"SELECT count(*) FROM {connection.own_table(TABLES)} WHERE table_id LIKE $1"
        if await connection.fetch(peers, f'%"created": {found.created},%') == [(1,)]:
            return last
    tables = [TableName(_OURS, database), TableName(name.name, name.schema or database)]
    numbers = await table_numbers(connection, tables, is_mariadb=is_mariadb)
    if len(numbers) != len(tables):
        return found
    # Ours comes first. A partitioned table goes by its oldest partition.
    names = sorted(numbers, key=lambda each: not each.endswith(_OURS))
    return replace(found, number=":".join(str(numbers[each][0]) for each in names))


async def trace(connection: Connection, table: Table, record: Record) -> Traced:
    """Find out whether a table is still that of its record, or was renamed or replaced."""
    is_locked = f"SELECT 1 FROM DUAL WHERE IS_USED_LOCK({LOCK}) <> CONNECTION_ID()"
    if await connection.fetch(is_locked, table.name.name):
        message = f'table "{table.name}" is being emptied or renamed. Load it afterwards.'
        raise WarehouseError(message, CONFLICTS[0])
    own = Identity.parse(record.table_id) if record.table_id not in ("", GONE) else None
    now = await identify(connection, table, own)
    if record.table_id == GONE:
        if former := await _former_name(connection, table, None, now):
            return Traced(now.text, former)
        return Traced(now.text, is_new=now.is_empty, may_be_another=not now.is_empty)
    if now is own or (not own and await record.has_files()):
        return Traced(now.text)
    if own and own.era != now.era:
        return Traced(now.text, may_be_another=not now.is_empty, is_restored=True)
    is_new: bool | None = False
    if own and own.is_being_emptied:
        is_new = _was_emptied(own, now)
    elif not (own and own.same_number(now)):
        if former := await _former_name(connection, table, own, now):
            return Traced(now.text, former)
        if own and now.is_empty and _may_be_another(own, now):
            is_new = None
    if is_new is None and await record.has_files():
        raise Unclear(
            f'table "{table.name}" has been made anew, or emptied and altered, and the server does '
            f"not say which. To load its files again, TRUNCATE it through Headrace. To keep them "
            f"as loaded, {how_to_confirm(connection, table.name)}.",
            [],
        )
    if is_new:
        return Traced(now.text, is_new=True)
    is_other = own and _may_be_another(own, now) and not own.same_number(now)
    return Traced(now.text, may_be_another=bool(is_other and not now.is_empty))


def _was_emptied(own: Identity, now: Identity) -> bool | None:
    """The statement's session was lost before it could clear the record. Give None if unclear."""
    same = own.same_number(now)
    if now.is_empty or (same is False and own.created == now.created):
        return True
    return False if same or own.same_rows(now) else None


def _may_be_another(own: Identity, now: Identity) -> bool:
    """Say whether it may have been replaced. A TRUNCATE changes only the number."""
    return own.created != now.created or (own.is_early and own.same_number(now) is False)


async def _former_name(
    connection: Connection, table: Table, own: Identity | None, now: Identity
) -> str | None:
    """Find the record that a table had under another name. Raise `Unclear` if that is in doubt."""
    tables = connection.own_table(TABLES)
    query = f"SELECT target, table_id, summary FROM {tables} WHERE table_id NOT IN ('', '{GONE}')"
    stored = {
        str(name): Identity.parse(text)
        for name, text, summary in await connection.fetch(query)
        if has_had_files(summary)
    }
    stored.pop(connection.records.key(table.name), None)
    others = {name: each for name, each in stored.items() if each.era == now.era}
    if numbered := [name for name, each in others.items() if each.same_number(now)]:
        return numbered[0]
    keeps_rows = own is not None and own.same_rows(now)
    may_be_another = own is None or _may_be_another(own, now)
    # With no sign of DDL, only a table that was created in the same second can be in its place.
    is_blind = may_be_another and not now.number
    if now.is_empty or (keeps_rows and not may_be_another):
        return None
    matching, doubtful = [], []
    for name, other in others.items():
        has_its_rows = other.same_rows(now) and (may_be_another or other.created == now.created)
        if not has_its_rows and not (is_blind and other.shared_columns(now)):
            continue
        holder = await find_table(connection, name)
        there = holder and await identify(connection, holder)
        if there and _is_still(other, there, own):
            continue
        if has_its_rows:
            matching.append(name)
        may_have_moved = not keeps_rows and (there is not None or own is None)
        if (has_its_rows or may_have_moved) and not name.startswith(SET_ASIDE):
            doubtful.append(name)
    if len(matching) == 1 and not keeps_rows:
        return matching[0]
    if doubtful:
        raise Unclear(
            f'table "{table.name}" may be the one that was loaded as {doubtful[0]}, renamed in '
            "another client. If it is, undo that there, and rename it through Headrace. If not, "
            f"{how_to_confirm(connection, table.name)}."
            + ("" if now.number else " A login with PROCESS can mostly tell by itself."),
            doubtful,
        )
    return None


def _is_still(other: Identity, there: Identity, own: Identity | None) -> bool:
    """Say whether the table that is `there` under the other record's name is still its own."""
    if own and own.same_number(there):
        return False
    has_our_rows = own is not None and own.same_rows(there) and not other.same_rows(there)
    return other.same_number(there) or not (_may_be_another(other, there) or has_our_rows)
