"""What PostgreSQL's catalog says of a stream's table, read without locking the table.

Much that a trigger cannot see leaves a trace there: a catalog row's `xmin` changes whenever the
row does, and a table's file number whenever it is truncated or rewritten.
"""

import json
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.streams.capture import Capture
from engine.streams.layout import FORMAT, Field, Layout, Shape
from engine.warehouse.connection import Connection

# Images are kept without a domain's constraints or a string's length, which could refuse one.
_FIELDS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid || ':' || atttypmod AS declared, atttypid AS type,
               atttypmod AS modifier, attgenerated = 'v' AS is_virtual
        FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, declared, typbasetype, typtypmod, is_virtual
        FROM typed JOIN pg_type y ON y.oid = type AND typtype = 'd')
    SELECT json_agg(json_build_array(attnum, attname, declared,
        format_type(type, CASE WHEN typcategory IN ('S', 'V') THEN -1 ELSE modifier END),
        ARRAY(SELECT oid || ':' || enumlabel FROM pg_enum WHERE enumtypid IN (type, typelem)),
        is_virtual,
        EXISTS (SELECT FROM pg_type e WHERE e.oid IN (type, y.typelem) AND e.typtype = 'c')
        ) ORDER BY attnum)::text
    FROM typed JOIN pg_type y ON y.oid = type AND typtype <> 'd'
"""
_DEPENDENTS = """
    SELECT DISTINCT objid::text FROM pg_depend
    WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
      AND (classid IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass)
           OR objid = (SELECT indexrelid FROM pg_index WHERE indexrelid = objid)) ORDER BY 1
"""
# One statement, so that it sees one state. Functions such as to_regclass see a later one, in which
# a table may be gone or renamed. pg_partition_tree would lock every partition.
_TABLE = f"""
    WITH RECURSIVE named (oid) AS (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relname = $1::text::name AND coalesce(nspname = $4::text::name,
                                                    pg_table_is_visible(c.oid))
    ), tree (oid) AS (
        TABLE named UNION ALL
        SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid WHERE NOT inhdetachpending)
    SELECT t.oid::text, n.nspname, t.relname, t.relkind::text, t.relpersistence = 't',
        (SELECT conkey FROM pg_constraint WHERE conrelid = t.oid AND contype = 'p'), ({_FIELDS}),
        json_build_object(
        'origin', (SELECT concat(oid, ':', xmin) FROM pg_type
                   WHERE oid = (SELECT reltype FROM pg_class WHERE oid = to_regclass($2))),
        'has_parent', EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid),
        'tables', (
            SELECT json_object_agg(c.oid, json_build_array(
                format('%I.%I', s.nspname, relname), relkind, relpersistence = 'u',
                relfilenode, reltoastrelid, c.xmin, pg_has_role(relowner, 'USAGE'),
                (has_schema_privilege(relnamespace, 'USAGE')
                    AND has_table_privilege(c.oid, 'TRIGGER')) IS TRUE,
                EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid)))
            FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace
            WHERE c.oid = ANY (ARRAY(TABLE tree))),
        'columns', (
            SELECT coalesce(json_object_agg(attnum, json_build_array(xmin, atthasmissing,
                concat_ws(':', attnotnull, atthasdef, attstattarget, attacl),
                ARRAY({_DEPENDENTS}))), '{{}}')
            FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped),
        'triggers', (
            SELECT coalesce(json_object_agg(oid, json_build_array(
                tgrelid, split_part(tgname, '_', 4), tgtype & 1 = 1, tgparentid <> 0, tgenabled,
                xmin)), '{{}}')
            FROM pg_trigger WHERE tgfoid = (SELECT to_regproc($3))))::text
    FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace
    WHERE t.oid = (TABLE named LIMIT 1)
"""
_FORMULAS = """
    SELECT adnum, md5(adbin::text), coalesce(pg_get_expr(adbin, adrelid), 'NULL'),
           ARRAY(SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass
                 AND objid = d.oid AND refobjid = adrelid AND refobjsubid <> adnum ORDER BY 1)
    FROM pg_attrdef d WHERE adrelid = $1::text::oid AND adnum = ANY ($2::int2[])
"""


class Part(NamedTuple):
    """The table itself, or one of its partitions at any depth."""

    sql: str
    kind: str
    unlogged: bool
    file: str
    #: Its TOAST table, or 0. A rewrite by ALTER TABLE replaces that; TRUNCATE and VACUUM do not.
    toast: str
    xmin: str
    owned: bool
    may_add_triggers: bool
    subscribed: bool


class Attribute(NamedTuple):
    xmin: str
    #: The catalog holds its value for the rows that are older than the column.
    has_filler: bool
    #: Changes with NOT NULL, with having a default, and with its statistics and grants.
    settings: str
    #: The OIDs of its default, indexes and constraints. ALTER COLUMN .. TYPE makes them all anew.
    dependents: tuple[str, ...] = ()


class Trigger(NamedTuple):
    table: str
    event: str
    by_row: bool
    #: PostgreSQL copied it to a partition.
    is_clone: bool
    #: As `tgenabled`: O fires unless the session is a replica's, A always.
    enabled: str
    xmin: str

    @property
    def fires(self) -> bool:
        return self.enabled in ("O", "A")


@dataclass(frozen=True, slots=True)
class Formula:
    """How a virtual generated column is computed."""

    digest: str
    sql: str = field(compare=False)
    inputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Facts:
    """What the catalog says of a table. Tables and triggers go by OID, and columns by slot."""

    #: Identifies the stream's own change table, so it differs once the database is restored.
    origin: str | None
    has_parent: bool
    tables: dict[str, Part]
    columns: dict[int, Attribute]
    #: Every trigger that calls the stream's function, on whichever table.
    triggers: dict[str, Trigger]
    #: Each label of the columns' enums, after its OID.
    labels: tuple[str, ...] = ()
    formulas: dict[int, Formula] = field(default_factory=dict)
    #: The slots of a composite type, or of an array of one.
    composites: tuple[int, ...] = ()

    @property
    def leaves(self) -> dict[str, Part]:
        """The tables that hold the rows."""
        return {oid: part for oid, part in self.tables.items() if part.kind == "r"}

    @property
    def subscribed(self) -> bool:
        return any(part.subscribed for part in self.tables.values())

    @property
    def needs_row_triggers(self) -> bool:
        """A statement's trigger fires only on the table that a statement names.

        Logical replication applies its rows without any statement.
        """
        partitioned = any(part.kind == "p" for part in self.tables.values())
        return partitioned or self.has_parent or self.subscribed

    def on(self, table: str) -> dict[str, Trigger]:
        """Give a table's triggers by their events."""
        return {each.event: each for each in self.triggers.values() if each.table == table}

    @property
    def guarded(self) -> set[str]:
        """The tables whose own TRUNCATE is captured."""
        return {each.table for each in self.triggers.values() if each.event == "truncate"}


class Share(NamedTuple):
    """How a column counts in the sums of `checksums.subsets`."""

    #: Differs from column to column, and unlike a slot stays the same through a restore.
    seed: int
    #: The hash of the column's value in the rows that are older than it.
    filler: int


@dataclass(frozen=True, slots=True)
class Progress:
    """How far the change table and the triggers have followed the table."""

    #: The slots for which the change table has a column of the right type.
    stored: tuple[int, ...]
    #: The images up to this number were converted to the columns that the layout lists.
    converted: int = 0
    #: Nothing is left to do to the triggers or to the change table's columns.
    settled: bool = False
    #: The triggers have missed a replica's writes at some time since the last audit.
    audited: bool = False
    #: The slots by which audits told rows apart before the last change of columns.
    anchor: tuple[int, ...] = ()
    #: The slots that the first audit after that change cannot compare.
    uncompared: tuple[int, ...] = ()
    #: The slots of the columns that were added last.
    newest: tuple[int, ...] = ()
    #: By slot, as of the last change of columns.
    shares: dict[int, Share] = field(default_factory=dict)


_FACTS, _PROGRESS = TypeAdapter(Facts), TypeAdapter(Progress)


async def inspect(capture: Capture, table: TableName) -> Shape | None:
    function = capture.own("capture")
    found = await capture.fetch(_TABLE, table.name, capture.changes, function, table.schema)
    if not found:
        return None
    [(oid, schema, name, kind, temporary, key, columns, described)] = found
    facts = _FACTS.validate_json(described)
    if kind not in ("r", "p") or temporary:
        raise HeadraceError(
            f'"{table}" is not an ordinary or a partitioned table, so its changes cannot be '
            "captured. Put the stream on a table that it reads."
        )
    if kind == "r" and len(facts.tables) > 1:
        raise HeadraceError(
            f'other tables inherit from "{table}", and a stream on it would miss their '
            "changes. Put a stream on each of them."
        )
    rows = json.loads(columns or "[]")
    virtual = [row[0] for row in rows if row[5]]
    formulas = await capture.fetch(_FORMULAS, oid, virtual) if virtual else []
    facts = replace(
        facts,
        labels=tuple(sorted({label for row in rows for label in row[4]})),
        composites=tuple(row[0] for row in rows if row[6]),
        formulas={slot: Formula(digest, sql, tuple(ins)) for slot, digest, sql, ins in formulas},
    )
    fields = tuple(Field(*row[:4]) for row in rows)
    details = (_FACTS.dump_json(facts).decode(),)
    return Shape(TableName(name, schema), oid, fields, tuple(key or ()), details)


_parse_facts = lru_cache(maxsize=8)(_FACTS.validate_json)  # a view asks once for each column


def facts_of(shape: Shape) -> Facts:
    return _parse_facts(shape.details[0])


def progress_of(layout: Layout) -> Progress:
    if layout.format < FORMAT:
        return Progress(tuple(each.slot for each in layout.shape.fields))
    return _PROGRESS.validate_json(layout.shape.details[1])


def recording(layout: Layout, facts: Facts, progress: Progress) -> Layout:
    details = (_FACTS.dump_json(facts).decode(), _PROGRESS.dump_json(progress).decode())
    return replace(layout, shape=replace(layout.shape, details=details))


def with_progress(layout: Layout, **changes: Any) -> Layout:
    return recording(layout, facts_of(layout.shape), replace(progress_of(layout), **changes))


def stored_fields(shape: Shape) -> list[Field]:
    """List the columns that a row holds. A virtual one is computed by the stream's view."""
    formulas = facts_of(shape).formulas
    return [each for each in shape.fields if each.slot not in formulas]


def hashed(layout: Layout) -> list[Field]:
    """List the columns that audits sum."""
    fields = [] if layout.inserts_only else stored_fields(layout.shape)
    return [each for each in fields if each.slot not in layout.as_text]


def rows_are_hidden(table: str) -> str:
    """Give SQL that says whether row-level security may hide rows of a table, given as an OID."""
    return f"""(row_security_active({table}) AND NOT coalesce((
        SELECT bool_or(polpermissive AND is_open) AND bool_and(polpermissive OR is_open)
        FROM pg_policy, coalesce(pg_get_expr(polqual, polrelid) = 'true', NOT polpermissive) is_open
        WHERE polrelid = {table} AND polcmd IN ('r', '*') AND EXISTS (
            SELECT FROM unnest(polroles) grantee
            WHERE CASE grantee WHEN 0 THEN true ELSE pg_has_role(grantee, 'USAGE') END)), false))"""


def rows_of(part: str, table: str) -> str:
    """Give SQL for the text after FROM that reads all of a partition as `r`, or NULL if none does.

    A grant on a table does not extend to its partitions, but they can be read through it.
    """

    def allowed(oid: str) -> str:
        return (
            f"has_table_privilege({oid}, 'SELECT') AND NOT {rows_are_hidden(oid)} AND (SELECT"
            f" has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = {oid})"
        )

    return f"""CASE WHEN {allowed(part)} THEN format('ONLY %s r', {part}::regclass)
        WHEN {allowed(table)} THEN format('%s r WHERE tableoid = %L AND %s', {table}::regclass,
            {part}, coalesce(pg_get_partition_constraintdef({part}), 'true')) END"""


async def readable(connection: Connection, shape: Shape, part: str) -> str | None:
    """Give what `rows_of` gives for one of a table's partitions."""
    source = rows_of(f"{part}::oid", f"{shape.identity}::oid")
    [(rows,)] = await connection.fetch(f"SELECT {source}")
    return None if rows is None else str(rows)
