"""Move a sequence past the values that a load gave its column, so that later inserts get new ones.

AUTO_INCREMENT and SQLite's rowid do this by themselves.
"""

import re
from collections.abc import Collection

from engine.loading.plan import Plan
from engine.loading.targets import NUMBERS
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import quote
from engine.model.results import RunWarning
from engine.warehouse.connection import CONFLICTS, Connection

# An identity column's sequence belongs to the column, or to that of the partitioned table above.
_POSTGRES = """
    SELECT attname, seqrelid::regclass::text, seqincrement FROM (
        SELECT refobjid AS table_id, refobjsubid AS number, objid AS sequence_id FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
          AND refobjid IN (
            SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_ancestors(to_regclass($1))
          )
        UNION SELECT adrelid, adnum, refobjid FROM pg_attrdef d
        JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
        WHERE adrelid = to_regclass($1) AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%'
    ) AS used
    JOIN pg_sequence ON seqrelid = sequence_id AND NOT seqcycle
    JOIN pg_attribute ON attrelid = table_id AND attnum = number
"""
_MARIADB = """
    SELECT column_name, column_default FROM information_schema.columns
    WHERE table_schema = coalesce($1, DATABASE()) AND table_name = $2
      AND column_default LIKE 'nextval(%'
"""
_NEXTVAL = re.compile(r"nextval\(((?:`[^`]*`|\"[^\"]*\"|\.)+)\)")


async def advance_sequences(
    connection: Connection, plan: Plan, written: Collection[str]
) -> list[RunWarning]:
    """`written` names the columns that files filled. Warn of a sequence that cannot be moved."""
    targets = (plan.columns[name] for name in written)
    numbered = {each.name for each in targets if each.has_default and each.kind in NUMBERS}
    table, warnings = plan.table.name, []
    for column, sequence, step in await _sequences(connection, plan) if numbered else []:
        if column not in numbered:
            continue
        try:
            async with connection.transaction():
                furthest = f"SELECT {'max' if step > 0 else 'min'}({quote(column)})"
                [(value,)] = await connection.fetch(f"{furthest} FROM {table.sql}")
                if value is not None:
                    await _advance(connection, sequence, step, int(value))
        except WarehouseError as error:
            if isinstance(error, ConnectionLost) or error.code in CONFLICTS:
                raise
            said = error.message.partition("\n")[0].rstrip(".")
            message = (
                f"Sequence {sequence} may be behind the values loaded into {quote(column)}, so an "
                f"insert that leaves that column out may repeat one. It was not moved: {said}."
            )
            warnings.append(RunWarning(f"sequence {sequence} of {table}", message))
    return warnings


async def _sequences(connection: Connection, plan: Plan) -> list[tuple[str, str, int]]:
    table = plan.table.name
    if connection.dialect == "postgresql":
        return await connection.fetch(_POSTGRES, table.sql)
    if connection.dialect == "mysql":
        rows = await connection.fetch(_MARIADB, table.schema, table.name)
        return [(name, found[1], 1) for name, sql in rows if (found := _NEXTVAL.fullmatch(sql))]
    return []


async def _advance(connection: Connection, sequence: str, step: int, value: int) -> None:
    if connection.dialect == "mysql":  # SETVAL never moves one backwards
        await connection.fetch(f"SELECT SETVAL({sequence}, {value})")
        return
    [(last, is_called)] = await connection.fetch(f"SELECT last_value, is_called FROM {sequence}")
    steps = (value - last) // step  # whole steps keep it odd or even, as another server may expect
    if steps > 0 or (steps == 0 and not is_called):
        # The application may have taken values since the look above.
        await connection.execute(
            f"SELECT setval($1::text::regclass, $2::bigint) FROM {sequence}"
            f" WHERE last_value {'<=' if step > 0 else '>='} $2::bigint",
            *(sequence, last + steps * step),
        )
