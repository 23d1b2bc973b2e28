"""The triggers that record changes on MySQL.

A trigger that names a column which has been dropped or renamed would fail the application's
write. So if recording a row fails, it is recorded column by column and marked `_loose`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engine.executors.mysql.capture.columns import identical
from engine.executors.mysql.capture.details import details_of
from engine.model.names import TableName, quote
from engine.streams.layout import HEAD, PLAIN, UPDATE, Layout

NOW = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
#: It rises with each call and across restarts, and takes no lock. Its top byte is the server's id.
NEXT_NUMBER = f"(UUID_SHORT() & {2**56 - 1})"
#: A trigger keeps the mode that it was made in. This one stores whatever the table could.
SQL_MODE = "STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"
#: No such column, a value of another type, or a row too long. A deadlock or a full disk must fail
#: the write.
MISFITS = "1054, 1118, 1264, 1265, 1292, 1366, 1367, 1406, 1411, 1416, 3140, 4078"

_IMAGES = {
    "insert": [("NEW", 1, PLAIN)],
    "update": [("OLD", -1, UPDATE), ("NEW", 1, UPDATE)],
    "delete": [("OLD", -1, PLAIN)],
}
EVENTS = tuple(_IMAGES)


class Trigger(NamedTuple):
    """A trigger that a stream needs."""

    #: Its part of the name: the event, for a trigger on the stream's own table.
    role: str
    table: TableName
    #: Such as "AFTER insert".
    timing: str
    body: str

    def definition(self, *, loads_others: bool) -> str:
        """Give all that follows its name.

        Under LOCK TABLES, MariaDB opens a table once for each trigger that writes it, and fails a
        statement that leaves one of those unused: it takes that for the caller's. Statements that
        never run make every write load the triggers of the other events too.
        """
        table = self.table.sql
        never = (
            f"IF FALSE THEN REPLACE INTO {table} () VALUES (); UPDATE {table} SET _ = 0; END IF;"
        )
        return (
            f"{self.timing} ON {table} FOR EACH ROW BEGIN {never * loads_others} {self.body}; END"
        )


def events(layout: Layout) -> tuple[str, ...]:
    return EVENTS[:1] if layout.inserts_only else EVENTS


def on_own_table(layout: Layout, changes: str, first_steps: Mapping[str, str]) -> list[Trigger]:
    """`first_steps` has SQL by event, which may `LEAVE recording`."""
    bodies = {e: _body(layout, e, changes, first_steps.get(e, "")) for e in events(layout)}
    return [Trigger(e, layout.shape.table, f"AFTER {e}", body) for e, body in bodies.items()]


def _body(layout: Layout, event: str, changes: str, first_step: str) -> str:
    steps = [_unless_refused(layout) if event == "update" else "", first_step]
    for row, sign, cause in _IMAGES[event]:
        head = f"_order, _instant, {sign}, {cause}"
        values = {each.column: f"{row}.{quote(each.name)}" for each in layout.shape.fields}
        one_by_one = " ".join(
            f"UPDATE {changes} SET {column} = {value} WHERE _id = LAST_INSERT_ID();"
            for column, value in values.items()
        )
        steps.append(
            f"""
            BEGIN
                DECLARE EXIT HANDLER FOR {MISFITS} BEGIN
                    INSERT INTO {changes} ({HEAD}, _loose) VALUES ({head}, 1);
                    BEGIN DECLARE CONTINUE HANDLER FOR {MISFITS} BEGIN END; {one_by_one} END;
                END;
                INSERT INTO {changes} ({HEAD}, {", ".join(values)})
                VALUES ({head}, {", ".join(values.values())});
            END;"""
        )
    return f"""recording: BEGIN
            DECLARE _order BIGINT DEFAULT {NEXT_NUMBER};
            DECLARE _instant BIGINT DEFAULT {NOW};{"".join(steps)}
        END"""


def _unless_refused(layout: Layout) -> str:
    """MariaDB fires the trigger even for a row that UPDATE IGNORE left alone because of a key.

    A transaction sees its own writes at any isolation level. So if no row has the new values, the
    update was refused. A unique key can also show that the row still has the old ones.
    """
    details, table = details_of(layout.shape), layout.shape.table.sql
    if not (indexes := details.indexes):
        return ""
    indexed = sorted({name for names, _ in indexes for name in names})
    unique = [names for names, is_unique in indexes if is_unique]

    def has(row: str, names: Sequence[str], equals: str = "<=>") -> str:
        return " AND ".join(f"kept.{name} {equals} {row}.{name}" for name in names)

    def as_it_was(row: str) -> str:
        return " AND ".join(identical(f"{row}.{name}", f"OLD.{name}") for name in indexed)

    tests = []
    if unique:
        identifying = unique[:1] if layout.shape.key else unique
        same_row = " OR ".join(has("OLD", names, "=") for names in identifying)
        tests.append(
            f"SELECT count(*) INTO _refused FROM {table} AS kept"
            f" WHERE ({same_row}) AND {as_it_was('kept')} LOCK IN SHARE MODE;"
        )
    if not layout.shape.key:
        # Where a unique key narrows the search to one row, all its columns are compared.
        stored = [quote(f.name) for f in layout.shape.fields if f.name not in details.virtual]
        narrows = " OR ".join(has("NEW", names, "=") for names in unique) or "FALSE"
        tests.append(
            f"IF NOT _refused THEN SELECT count(*) = 0 INTO _refused FROM (SELECT 1 FROM {table}"
            f" AS kept WHERE {has('NEW', indexed)} AND IF({narrows}, {has('NEW', stored)}, TRUE)"
            " LIMIT 1) AS found; END IF;"
        )
    return f"""
            BEGIN
                DECLARE _refused INTEGER DEFAULT 0;
                DECLARE EXIT HANDLER FOR 1146, {MISFITS} BEGIN END;
                IF NOT ({as_it_was("NEW")}) THEN {" ".join(tests)} END IF;
                IF _refused THEN LEAVE recording; END IF;
            END;"""
