"""Replace a PostgreSQL view whose columns change, keeping its grants and the views that read it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from engine.executors.postgres.capture.catalog import facts_of
from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote
from engine.streams.capture import Capture
from engine.streams.layout import Layout
from engine.warehouse.connection import Connection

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
