"""Change capture on PostgreSQL 14 and later."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self

from engine.executors.postgres.capture import attach, catalog, locks, triggers
from engine.executors.postgres.capture.audit import CLAIMED
from engine.executors.postgres.capture.catalog import facts_of
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName, quote
from engine.streams.capture import AtomicCapture, Capture, T
from engine.streams.layout import (
    COUNTED,
    HEAD,
    SEED,
    UNFINISHED,
    Field,
    Layout,
    Shape,
    image_columns,
)
from engine.warehouse.connection import LOCK_TIMED_OUT, Connection

#: A stream's view fails in a statement that ends with this. The error quotes `REFUSED_READ` and
#: the stream's id. A setting would not do: a pooler may run each statement in another session.
READS_NO_STREAM = "/* headrace: reads no stream */"
REFUSED_READ = "headrace-unconsumed:"

#: The next number that a trigger will draw.
DRAWN = "last_value + is_called::int"
# A transaction that has drawn a number holds a lock on the sequence until it ends.
WRITERS = f"""
    SELECT EXISTS (
        SELECT FROM pg_locks WHERE relation = '{triggers.SEQUENCE}'::regclass
        AND mode = 'RowExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""

_HOLDER = """
    SELECT relname, nspname FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    JOIN pg_namespace n ON n.oid = relnamespace
    WHERE tgfoid = (SELECT to_regproc($1)) AND tgparentid = 0 AND tgname NOT LIKE '%truncate'
    ORDER BY tgrelid::text <> $2, pg_trigger.oid LIMIT 1
"""
#: With some settings of the reader's, two different values of these types print the same.
_PRINTED_INEXACTLY = re.compile(
    r"(real|double precision|point|line|lseg|box|path|polygon|circle|timestamp.* with time zone)"
    r"(\[\])?"
)
#: Common types that no setting prints differently, and that can do without the digest function.
_PRINTED_ALIKE = re.compile(r"(small|big)int|integer|numeric.*|text|character.*|uuid|boolean")
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 ORDER BY attnum
"""
_READERS = """
    SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', c.oid::regclass,
        'WITH (' || array_to_string(c.reloptions, ', ') || ')', pg_get_viewdef(c.oid))
    FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class
    WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = to_regclass($1)
      AND c.oid <> d.refobjid AND c.relkind = 'v'
"""
_GRANTS = """
    SELECT format('GRANT SELECT %s ON %s TO %s %s', '(' || quote_ident(name) || ')', $1::text,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), name
    FROM (SELECT relacl, NULL FROM pg_class WHERE oid = to_regclass($1) UNION ALL
          SELECT attacl, attname FROM pg_attribute WHERE attrelid = to_regclass($1)) a (acl, name),
         aclexplode(acl)
    WHERE privilege_type = 'SELECT'
"""
_FORMULAS = """
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = 'headrace'::regnamespace AND proname ~ ('^stream_' || $1 || '_c[0-9]+$')
"""


def unfinished() -> WarehouseError:
    return WarehouseError(
        "the stream's CREATE STREAM has not finished. If it was interrupted, run it again.",
        LOCK_TIMED_OUT,
    )


class PostgresCapture(AtomicCapture):
    """A stream's tables, functions, triggers and view on PostgreSQL."""

    now = triggers.NOW

    def own_name(self, part: str) -> TableName:
        return TableName(f"stream_{self.id}_{part}", "headrace")

    async def has_registry(self) -> bool:
        return await self._exists(self.registry)

    async def place_view(self, view: TableName) -> TableName:
        [(current,)] = await self.fetch("SELECT current_schema()")
        placed = TableName(view.name, view.schema or current or "public")
        if len(view.name.encode()) > 63:
            raise HeadraceError("on PostgreSQL a stream's name has at most 63 bytes.")
        if await self._exists(placed.sql):
            raise HeadraceError(f'a table or a view is already called "{view}".')
        return placed

    async def inspect(self, table: TableName) -> Shape | None:
        return await catalog.inspect(self, table)

    async def locate(self, layout: Layout) -> tuple[TableName | None, bool]:
        """Any trigger for writes marks the table. `audit` asks if they are all there."""
        [(name, schema, has_view)] = await self.fetch(
            f"SELECT holder.*, to_regclass($3) IS NOT NULL"
            f" FROM (SELECT) AS one LEFT JOIN ({_HOLDER}) AS holder ON true",
            *(self.own("capture"), layout.shape.identity, layout.view.sql),
        )
        return TableName(name, schema) if name else None, has_view

    async def reshaping(
        self, work: Callable[[], Awaitable[T]], seconds: float, *, snapshot: bool = False
    ) -> T:
        return await locks.retrying(self.connection, work, seconds, snapshot=snapshot)

    async def sees_snapshot(self) -> bool:
        [(level,)] = await self.fetch("SHOW transaction_isolation")
        return self.connection.in_transaction and not level.endswith("committed")

    async def lock(self, table: str, *, exclusive: bool) -> None:
        """A shared lock is not taken: CREATE TRIGGER would then have to wait while holding it."""
        if exclusive:
            await self.run(f"LOCK {table}")

    async def lock_entry(self) -> bool:
        """An UPDATE would change the row's `xmin`, which `versions` takes for a change."""
        return bool(await self.connection.execute(f"SELECT FROM {self.this_stream} FOR UPDATE"))

    async def create_changes(self, layout: Layout) -> None:
        fields = catalog.stored_fields(layout.shape)
        columns = "".join(f", {each.column} {each.type}" for each in fields)
        if not await self._exists(triggers.SEQUENCE):
            await self.lock(self.registry, exclusive=True)  # so that one creates it
            await self.run(f"CREATE SEQUENCE IF NOT EXISTS {triggers.SEQUENCE}")
        await self.run(
            f"CREATE TABLE {self.changes} (_n bigint, _at bigint, _sign smallint, _cause smallint,"
            f" _loose text[]{columns}) WITH (autovacuum_vacuum_cost_delay = 0)",
            # A publication FOR ALL TABLES would otherwise refuse our DELETE.
            f"ALTER TABLE {self.changes} REPLICA IDENTITY FULL",
        )
        if edits := await self.numbering(layout):
            await self.run(f"ALTER TABLE {self.changes} {', '.join(edits)}")

    async def numbering(self, layout: Layout) -> list[str]:
        """Give the edits that an append-only stream's change table needs, to number its rows.

        The rows of one statement share their `_n`, and a merge must know which came last.
        """
        has_it = (
            "SELECT 1 FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname = '_row'"
        )
        if not layout.inserts_only or await self.fetch(has_it, self.changes):
            return []
        return ["ADD _row bigint", f"ALTER _row SET DEFAULT nextval('{triggers.SEQUENCE}')"]

    async def seed(self, layout: Layout) -> int:
        shape, fields = layout.shape, catalog.stored_fields(layout.shape)
        async with locks.reading(self.connection, shape):
            count = await self.connection.execute(
                f"INSERT INTO {self.changes} ({HEAD}{''.join(f', {f.column}' for f in fields)})"
                f" SELECT 0, (SELECT {self.now}), 1, {SEED}"
                f"{''.join(f', {quote(each.name)}' for each in fields)} FROM {shape.table.sql}"
                f" WHERE {locks.giving_way(self, shape)}"
            )
        return count or 0

    async def copy_changes(self, source: Self, theirs: Layout, layout: Layout, where: str) -> None:
        """The other stream's table may lack some columns yet, so values go through `value`."""
        fields = catalog.stored_fields(layout.shape)
        await self.run(
            f"INSERT INTO {self.changes} ({HEAD}{''.join(f', {f.column}' for f in fields)})"
            f" SELECT {HEAD}{''.join(f', {self.value(f, theirs)}' for f in fields)}"
            f" FROM {source.changes} WHERE {where}{' ORDER BY _n, _row' * theirs.inserts_only}"
        )

    async def attach(self, layout: Layout) -> None:
        """Rewrite the triggers' function, which takes no lock on the table."""
        await self.run(
            f"CREATE OR REPLACE FUNCTION {self.own('has_columns')}(oid, text) RETURNS boolean"
            f" LANGUAGE sql IMMUTABLE AS {self.connection.literal(triggers.HAS_COLUMNS)}"
        )
        await attach.write_function(self, triggers.capture_body(self, layout))

    async def detach(self) -> None:
        await attach.remove_triggers(self)

    async def blind_spots(self, layout: Layout) -> list[str]:
        return attach.blind_spots(self.id, layout)

    @asynccontextmanager
    async def without_view(self, layout: Layout, renamed: dict[str, str]) -> AsyncIterator[None]:
        await rename_columns(self.connection, layout.view, renamed)
        async with set_aside(self.connection, layout.view, f"_headrace_{self.id}"):
            yield

    async def claim(self, upto: int | None) -> str:
        if upto == UNFINISHED:
            raise unfinished()
        return await super().claim(upto)

    def bound(self) -> str:
        return (
            f"CASE WHEN right(current_query(), {len(READS_NO_STREAM)}) = '{READS_NO_STREAM}'"
            f" THEN CAST('{REFUSED_READ}' || id AS bigint) ELSE {super().bound()} END"
        )

    async def cut(self) -> str:
        if await self.sees_snapshot():
            return f"nextval('{triggers.SEQUENCE}')"  # only our own writes can still appear
        # A lower number may yet be committed, so the rows that are here move out of its range.
        await self.run(f"UPDATE {self.changes} SET _n = _n - {CLAIMED}")
        return "0"

    async def mark(self, upto: int | None) -> int:
        if upto == UNFINISHED:
            raise unfinished()
        if upto:
            return upto
        # If nobody is writing, every number that has been drawn is committed or never will be.
        drawn = await self.fetch_int(f"SELECT {DRAWN} FROM {triggers.SEQUENCE}")
        [(is_writing,)] = await self.fetch(WRITERS)
        if not is_writing and drawn == await self.fetch_int(
            f"SELECT {DRAWN} FROM {triggers.SEQUENCE}"
        ):
            return drawn
        await self.run(f"UPDATE {self.changes} SET _n = _n - {CLAIMED} WHERE _n >= 0")
        return 0

    def in_order(self, layout: Layout, upto: int | None) -> tuple[str, str]:
        """The view has the order of the table's pages, whose free space is used again."""
        values = (f"{self.value(f, layout)} AS {quote(f.name)}" for f in layout.shape.fields)
        return f"(SELECT {', '.join(values)} FROM {self.taken(upto)} ORDER BY _n, _row, ctid)", ""

    async def unmark(self) -> None:
        await self.run(f"UPDATE {self.changes} SET _n = _n + {CLAIMED} WHERE _n < 0")

    async def remove_taken(self, upto: int | None) -> None:
        """A note of the version before a TRUNCATE must not be upset by what came after it.

        Deferred triggers fire first, since they may read the stream.
        A stream of format 1 whose table is gone is consumed without ever getting notes.
        """
        notes, taken = self.own("notes"), self.taken(upto)
        await self.run(
            f"""SET CONSTRAINTS ALL IMMEDIATE;
            DO $$ BEGIN IF to_regclass('{notes}') IS NOT NULL THEN
                UPDATE {notes} SET seen = seen + (
                    SELECT coalesce(sum({COUNTED}), 0) FROM {taken} AND _n & {CLAIMED - 1} >= n)
                WHERE seen >= 0;
            END IF; END $$; DELETE FROM {taken}"""
        )

    async def tidy(self, over_bytes: int) -> None:
        [(worthwhile,)] = await self.fetch(
            f"SELECT CASE WHEN pg_relation_size($1::text) > {over_bytes}"
            f" THEN NOT EXISTS (SELECT FROM {self.changes}) END",
            self.changes,
        )
        if worthwhile:
            await self.run(f"VACUUM (SKIP_LOCKED) {self.changes}")

    def value(self, each: Field, layout: Layout) -> str:
        if formula := facts_of(layout.shape).formulas.get(each.slot):
            inputs = (
                self.value(f, layout) for f in layout.shape.fields if f.slot in formula.inputs
            )
            return f"{self.own(each.column)}({', '.join(inputs)})"
        loose = f"_loose[{each.slot}]::{layout.type_of(each)}"
        if each.slot not in catalog.progress_of(layout).stored:
            return loose
        typed = triggers.printed(each.column) if each.slot in layout.as_text else each.column
        return f"CASE WHEN _loose IS NULL THEN {typed} ELSE {loose} END"

    def image(self, fields: Sequence[Field]) -> str:
        exact = (
            f"record_send(ROW({f.column}))" if _PRINTED_INEXACTLY.fullmatch(f.type) else f.column
            for f in fields
        )
        return f'ROW({", ".join(exact)})::text COLLATE "C"'

    def digest(self, fields: Sequence[Field]) -> str:
        row = f"ROW({image_columns(fields)})"
        if all(_PRINTED_ALIKE.fullmatch(each.type) for each in fields):
            return f"md5({row}::text)"
        return f"{self.own('digest')}({row})"

    def timestamp(self, instant: str) -> str:
        return f"timestamptz 'epoch' + {instant} * interval '1 microsecond'"

    async def _exists(self, relation: str) -> bool:
        [(found,)] = await self.fetch(f"SELECT to_regclass({self.connection.literal(relation)})")
        return found is not None


async def define_formulas(capture: Capture, layout: Layout) -> None:
    """Create a function for each virtual column, by which the view computes it.

    No trigger may do that: PostgreSQL accepts a row for which the expression fails, and the write
    must not fail on our account. Such a value shows as NULL.
    """
    await drop_formulas(capture)
    fields = {each.slot: each for each in layout.shape.fields}
    for slot, formula in facts_of(layout.shape).formulas.items():
        each, inputs = fields[slot], [fields[used] for used in formula.inputs]
        row = ", ".join(f"${n}::{f.type} AS {quote(f.name)}" for n, f in enumerate(inputs, 1))
        body = (
            f"#variable_conflict use_column\nBEGIN RETURN (SELECT ({formula.sql})::{each.type}"
            f" FROM (SELECT {row}) AS r); EXCEPTION WHEN data_exception THEN RETURN NULL; END"
        )
        await capture.run(
            f"CREATE FUNCTION {capture.own(each.column)}({', '.join(map(layout.type_of, inputs))})"
            f" RETURNS {each.type} LANGUAGE plpgsql IMMUTABLE"
            f" AS {capture.connection.literal(body)}",
            f"GRANT EXECUTE ON FUNCTION {capture.own(each.column)} TO PUBLIC",
        )


async def drop_formulas(capture: Capture) -> None:
    for (function,) in await capture.fetch(_FORMULAS, capture.id):
        await capture.run(f"DROP FUNCTION {function}")


async def rename_columns(connection: Connection, view: TableName, names: Mapping[str, str]) -> None:
    """Rename in place, so that the definitions of views that read this one follow."""
    present = {name for name, _ in await connection.fetch(_COLUMNS, view.sql)}
    moves = {old: new for old, new in names.items() if old in present and old != new}
    # A name may pass from one column to another, or from one that was dropped.
    moving = [*moves, *(name for name in moves.values() if name in present and name not in moves)]
    steps = [(old, f"_headrace_{place}") for place, old in enumerate(moving)]
    steps += [(f"_headrace_{place}", new) for place, new in enumerate(moves.values())]
    for old, new in steps:
        await connection.execute(f"ALTER VIEW {view.sql} RENAME {quote(old)} TO {quote(new)}")


@asynccontextmanager
async def set_aside(connection: Connection, view: TableName, spare: str) -> AsyncIterator[None]:
    columns = await connection.fetch(_COLUMNS, view.sql)
    if not columns:
        yield
        return
    readers = await connection.fetch(_READERS, view.sql)
    grants = await connection.fetch(_GRANTS, view.sql)
    hollow = ", ".join(f"NULL::{kind} AS {quote(name)}" for name, kind in columns)
    await connection.execute(f"CREATE OR REPLACE VIEW {view.sql} AS SELECT {hollow}")
    await connection.execute(f"ALTER VIEW {view.sql} RENAME TO {quote(spare)}")
    yield
    kept = {name for name, _ in await connection.fetch(_COLUMNS, view.sql)}
    for grant, column in grants:
        if column is None or column in kept:
            await connection.execute(grant)
    step, drop = "", f"DROP VIEW {TableName(spare, view.schema).sql}"
    try:
        for step in [*(row[0] for row in readers), drop]:
            await connection.execute(step)
    except WarehouseError as error:
        if not (error.code or "").startswith(("42", "2B")):
            raise
        reader = step.partition(" AS ")[0].removeprefix("CREATE OR REPLACE ").strip()
        cause = error.message.replace(spare, view.name).partition("\nHINT")[0]
        raise WarehouseError(
            f'stream "{view.name}" cannot take its new columns, because of an object that reads '
            f"it. Change or drop that object. {reader}: {cause}".replace(spare, view.name),
            error.code,
        ) from None
