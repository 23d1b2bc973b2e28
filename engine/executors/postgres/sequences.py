"""Keep a table's sequences ahead of the values that loads and copies give their columns."""

from engine.model.names import TableName
from engine.warehouse.connection import Connection

# An identity column's sequence belongs to the column, or to that of the partitioned table above.
_SEQUENCES = """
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


async def of(connection: Connection, table: TableName) -> list[tuple[str, str, int]]:
    """List the columns that have a sequence, with its name and its step."""
    return await connection.fetch(_SEQUENCES, table.sql)


async def may_advance(connection: Connection, sequence: str) -> bool:
    asked = "has_sequence_privilege($1::text, 'SELECT') AND has_sequence_privilege($1, 'UPDATE')"
    return bool(await connection.fetch(f"SELECT WHERE {asked}", sequence))


async def advance(connection: Connection, sequence: str, step: int, value: int) -> None:
    """Move a sequence past a value, and never backwards."""
    [(last, is_called)] = await connection.fetch(f"SELECT last_value, is_called FROM {sequence}")
    # Whole steps keep it odd or even, as another server may expect.
    steps = (value - last) // step
    if steps > 0 or (steps == 0 and not is_called):
        # The application may have taken values since the look above.
        await connection.execute(
            f"SELECT setval($1::text::regclass, $2::bigint) FROM {sequence}"
            f" WHERE last_value {'<=' if step > 0 else '>='} $2::bigint",
            *(sequence, last + steps * step),
        )
