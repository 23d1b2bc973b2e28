"""Find, replace and remove a stream's triggers on MySQL.

A trigger is called `_headrace_<stream>_<role>_<generation>`. The generation is a hash of what it
was made for, and a few random characters. So new triggers are made before the old ones are dropped,
and the names show how far that got before a crash. Those of version 0.1.0 have no generation.
"""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import anyio

from engine.executors.mysql.capture import cascade_triggers
from engine.executors.mysql.capture.ledger import Ledger
from engine.executors.mysql.capture.locks import lock_tables
from engine.executors.mysql.capture.triggers import EVENTS, NEXT_NUMBER, events, on_own_table
from engine.executors.mysql.connection import MysqlConnection, direct
from engine.model.errors import WarehouseError, suppress_refusal
from engine.model.names import TableName, quote
from engine.streams.capture import Capture
from engine.streams.layout import NO_BOUND, Layout

_TRIGGERS = """
    SELECT trigger_name, event_object_table, definer = CURRENT_USER()
    FROM information_schema.triggers
    WHERE event_object_schema = coalesce($1, DATABASE()) AND LOCATE($2, trigger_name) = 1
"""
_UNTRUSTED = """
    SELECT @@log_bin AND NOT @@log_bin_trust_function_creators AND NOT EXISTS (
        SELECT 1 FROM information_schema.user_privileges WHERE privilege_type = 'SUPER'
        AND replace(grantee, '''', '') = CURRENT_USER())
"""


def trust_advice(session: MysqlConnection) -> str:
    how = (
        "SET GLOBAL log_bin_trust_function_creators = 1, and put that in the server's option file"
        if session.is_mariadb
        else "SET PERSIST log_bin_trust_function_creators = 1"
    )
    return (
        "with a binary log, the server lets only a login with SUPER create a stream's triggers. "
        f"Have its administrator run {how}."
    )


async def distrusts_triggers(session: MysqlConnection) -> bool:
    return await session.fetch(_UNTRUSTED) == [(1,)]


def _generation_prefix(layout: Layout) -> str:
    """Give the start of the generation of triggers that are made for a layout."""
    shape = layout.shape
    columns = [(each.name, each.declared) for each in shape.fields]
    made_for = (layout.format, str(shape.table), columns, shape.key, shape.details)
    return hashlib.sha256(repr((*made_for, layout.inserts_only)).encode()).hexdigest()[:8]


class _Found(NamedTuple):
    name: TableName
    table: TableName
    role: str
    generation: str
    #: Its definer is the login in use.
    is_ours: bool


@dataclass(frozen=True, slots=True)
class FoundTriggers:
    """The triggers that a stream has."""

    triggers: tuple[_Found, ...]

    @property
    def generation(self) -> str | None:
        """None if there are no triggers, or those of several generations."""
        generations = {each.generation for each in self.triggers}
        return generations.pop() if len(generations) == 1 else None

    def holder(self, layout: Layout) -> TableName | None:
        """Find the table whose own changes are each recorded once."""
        own = [each for each in self.triggers if each.role in EVENTS]
        whole = sorted(each.role for each in own) == sorted(events(layout))
        tables = {each.table for each in own}
        return tables.pop() if whole and len(tables) == 1 and self.generation is not None else None

    def made_for(self, layout: Layout) -> bool:
        if layout.format == 1:
            return self.generation == ""
        return (self.generation or "").startswith(_generation_prefix(layout))

    def fits(self, layout: Layout) -> bool:
        """Say whether they are exactly those that the layout calls for."""
        count = len(events(layout)) + 2 * len(cascade_triggers.starts(layout))
        return self.made_for(layout) and len(self.triggers) == count


class StreamTriggers:
    """The triggers of one stream, on its table and on the parents that cascade into it."""

    def __init__(self, capture: Capture, ledger: Ledger) -> None:
        self._capture = capture
        self._connection = capture.connection
        self._prefix = f"_headrace_{capture.id}_"
        self._ledger = ledger
        #: After `replace`, the `_n` between the old triggers' changes and the new ones'.
        self.made_at = NO_BOUND

    async def find(self, layout: Layout) -> FoundTriggers:
        """Look on the expected tables first, since MariaDB would otherwise open every table."""
        found = []
        for table in _tables(layout):
            found += await self._read(table.schema, table.name)
        present = FoundTriggers(tuple(found))
        return present if present.fits(layout) else await self._everywhere(layout)

    async def are_orphans(self, layout: Layout, present: FoundTriggers) -> bool:
        """Say whether an earlier login made them, and has since been dropped or lost its grants.

        The view has the same definer, so it then cannot be read.
        """
        if all(each.is_ours for each in present.triggers):
            return False
        with suppress_refusal():
            await self._connection.fetch(f"SELECT 1 FROM {layout.view.sql} LIMIT 0")
            return False
        return True

    async def replace(self, layout: Layout, old: Layout | None) -> None:
        """No write falls between the two sets. If a new trigger is refused, the old ones stay."""
        session = direct(self._connection, "a change to a stream")
        earlier = await self._everywhere(layout, old)
        generation = _generation_prefix(layout) + secrets.token_hex(3)

        def qualified(table: str) -> str:
            # Unqualified, it would be looked for in the database of the trigger's table.
            is_near = not any(each.schema for each in _tables(layout))
            return table if is_near else f"{quote(session.database)}.{table}"

        changes, stream_id = self._capture.changes, self._capture.id
        into, via = qualified(changes), qualified(self._capture.own("staged"))
        outdated = cascade_triggers.on_outdated_rows(layout, stream_id, via)
        wanted = [
            *cascade_triggers.on_parents(layout, stream_id, into, via),
            *on_own_table(layout, into, outdated),
        ]
        loads_others = session.is_mariadb and len(wanted) > 1
        tables = [each.table.sql for each in wanted] + [each.table.sql for each in earlier.triggers]
        made: list[TableName] = []
        try:
            async with lock_tables(session, *tables, changes, self._ledger.table):
                [(self.made_at, last)] = await session.fetch(
                    f"SELECT {NEXT_NUMBER}, coalesce(max(_id), 0) FROM {changes}"
                )
                await self._ledger.update(f"boundary = {max(last, 0)}, generation = $1", generation)
                with anyio.CancelScope(shield=True):
                    try:
                        for each in wanted:
                            name = f"{self._prefix}{each.role}_{generation}"
                            made.append(TableName(name, each.table.schema))
                            definition = each.definition(loads_others=loads_others)
                            await session.execute(f"CREATE TRIGGER {made[-1].sql} {definition}")
                    except WarehouseError:
                        await self._drop(made[:-1])
                        raise
                    await self._drop(each.name for each in earlier.triggers)
        except WarehouseError as error:
            if "log_bin_trust_function_creators" in error.message:
                error.message = trust_advice(session)
            elif error.code == "42501" and len(_tables(layout)) > 1:
                error.message += (
                    f'. Foreign keys cascade into "{layout.shape.table}", and that is captured on '
                    "their parent tables. Grant the login SELECT, TRIGGER and LOCK TABLES there."
                )
            raise

    async def remove(self, layout: Layout) -> None:
        if found := (await self._everywhere(layout)).triggers:
            session = direct(self._connection, "a change to a stream")
            async with lock_tables(session, *(each.table.sql for each in found)):
                await self._drop(each.name for each in found)

    async def _drop(self, names: Iterable[TableName]) -> None:
        for name in names:
            await self._connection.execute(f"DROP TRIGGER IF EXISTS {name.sql}")

    async def _everywhere(self, *layouts: Layout | None) -> FoundTriggers:
        """A trigger never leaves its database. Those for the table's own changes come last."""
        schemas = {None} | {table.schema for each in layouts if each for table in _tables(each)}
        found = [trigger for schema in schemas for trigger in await self._read(schema)]
        return FoundTriggers(tuple(sorted(found, key=lambda each: each.role in EVENTS)))

    async def _read(self, schema: str | None, table: str | None = None) -> list[_Found]:
        query = _TRIGGERS + " AND event_object_table = $3" * bool(table)
        found = []
        for name, on, is_ours in await self._connection.fetch(query, schema, self._prefix, table):
            role, _, generation = name.removeprefix(self._prefix).partition("_")
            names = TableName(name, schema), TableName(on, schema)
            found.append(_Found(*names, role, generation, is_ours))
        return found


def _tables(layout: Layout) -> set[TableName]:
    return {layout.shape.table, *(origin for origin, _ in cascade_triggers.starts(layout))}
