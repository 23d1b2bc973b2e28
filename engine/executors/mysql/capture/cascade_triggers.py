"""The triggers that record cascades on MySQL, on the tables where those start.

After a parent row has changed, its children's old values are gone. Before, it is not known that it
will change: IGNORE may skip it. So a BEFORE trigger copies the rows that the cascades will reach to
a staging table, and an AFTER trigger moves them to the change table.

Staged rows are found again by their whole primary key, which session variables carry between the
two triggers. A search by range would take gap locks, and deadlock the application's writers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.executors.mysql.capture.columns import identical, variable_type
from engine.executors.mysql.capture.details import Cascade, ForeignKey, details_of
from engine.executors.mysql.capture.triggers import MISFITS, NEXT_NUMBER, NOW, Trigger
from engine.model.names import TableName, quote
from engine.streams.layout import HEAD, PLAIN, UPDATE, Layout, image_columns, source_columns

#: `_n` is the parent row's change, `_cascade` the way by which a row is reached, `_place` its
#: number among those, and `_reached` has a bit for each cascade that updates it.
STAGED_COLUMNS = (
    "_n BIGINT, _cascade SMALLINT, _place BIGINT, _reached BIGINT,"
    " PRIMARY KEY (_n, _cascade, _place)"
)
#: Holds for a staged row which says that a cascade could not be read.
MISSED = "_place = 0"

# A table was renamed or dropped, a grant was revoked, or collations no longer agree.
_UNREADABLE = f"1142, 1143, 1146, 1176, 1267, {MISFITS}"
# FOR UPDATE is refused on a table that the application's statement uses, or without a grant. An
# index may have been renamed or replaced.
_TRY_ANOTHER_WAY = "1142, 1176, 1442"
_SHARED = "LOCK IN SHARE MODE"


class _Assignment(NamedTuple):
    value: str
    #: SQL that holds if the column changes.
    when: str


def on_parents(layout: Layout, stream_id: str, changes: str, staged: str) -> list[Trigger]:
    triggers = []
    for number, ((origin, event), cascades) in enumerate(starts(layout).items()):
        start = _Start(layout, cascades, f"@_headrace_{stream_id}", number, changes, staged)
        for timing, body in (("before", start.before()), ("after", start.after())):
            triggers.append(Trigger(f"{timing}{number}", origin, f"{timing} {event}", body))
    return triggers


def on_outdated_rows(layout: Layout, stream_id: str, staged: str) -> dict[str, str]:
    """Give a first step for the table's own triggers, by event.

    A statement that writes a parent and its child may write a child row as it read it, before a
    cascade changed it. OLD then references a parent that is gone. If the cascade deleted the row,
    that is on record. Otherwise the row's images no longer add up.
    """
    keys = dict.fromkeys(each.keys[-1] for group in starts(layout).values() for each in group)
    missed = f"INSERT INTO {staged} (_n, _cascade, _place) VALUES (_order, 0, 0);"

    def step(event: str) -> str:
        tests = []
        for key in keys:
            references = " AND ".join(f"OLD.{quote(name)} IS NOT NULL" for name, _ in key.pairs)
            is_recorded = (event, key.on_delete) == ("delete", "CASCADE")
            tests.append(
                f"""
                SELECT count(*) INTO _parents FROM {key.parent.sql} AS parent
                WHERE {_refers(key, "OLD", "parent")} {_SHARED};
                IF NOT _parents AND {references} THEN
                    {"LEAVE recording;" if is_recorded else missed}
                END IF;"""
            )
        return f"""
            IF @_headrace_{stream_id} = NOW(6) THEN BEGIN
                DECLARE _parents BIGINT;
                DECLARE EXIT HANDLER FOR {_UNREADABLE} BEGIN END;{"".join(tests)}
            END; END IF;"""

    return {event: step(event) for event in ("update", "delete") if keys}


def starts(layout: Layout) -> Mapping[tuple[TableName, str], Sequence[Cascade]]:
    """Group the cascades by the table and event that start them. Those that delete are first."""
    groups: dict[tuple[TableName, str], list[Cascade]] = {}
    for cascade in () if layout.inserts_only else details_of(layout.shape).cascades:
        groups.setdefault((cascade.origin, cascade.event), []).append(cascade)
    return groups


@dataclass(frozen=True, slots=True)
class _Start:
    """The cascades from one event in one table. A row that several reach goes with the first."""

    layout: Layout
    cascades: Sequence[Cascade]
    #: The variable that holds the start of the last statement whose cascades were recorded.
    last_statement: str
    number: int
    changes: str
    staged: str

    @property
    def variable(self) -> str:
        """Holds the staged rows' `_n`. With a cascade's number after it, it holds their count."""
        return f"{self.last_statement}_{self.number}"

    def before(self) -> str:
        numbers = range(len(self.cascades))
        counts = ", ".join(f"{self.variable}_{number} = 0" for number in numbers)
        return f"""BEGIN
            SET {self.variable} = {NEXT_NUMBER}, {counts};
            IF @@foreign_key_checks THEN {"".join(map(self._stage, numbers))} END IF;
        END"""

    def after(self) -> str:
        fields = self.layout.shape.fields
        values = " ".join(f"DECLARE _{each.column} {variable_type(each)};" for each in fields)
        numbers = range(len(self.cascades))
        return f"""IF {" OR ".join(f"{self.variable}_{number}" for number in numbers)} THEN BEGIN
            DECLARE _order, _instant, _row, _bits, _refused BIGINT; {values}
            {"".join(map(self._record, numbers))}
        END; END IF"""

    def _stage(self, number: int) -> str:
        cascade, count = self.cascades[number], f"{self.variable}_{number}"
        fields = self.layout.shape.fields
        tests = [f"({_reaches(other)}) IS NOT TRUE" for other in self.cascades[:number]]
        if cascade.origin == self.layout.shape.table:
            # A row that references itself is deleted, which its own trigger records.
            names = [quote(name) for _, name in cascade.keys[0].pairs]
            tests.append(f"NOT ({' AND '.join(f'r.{name} <=> OLD.{name}' for name in names)})")
        bits = " + ".join(
            f"IF({_reaches(other)}, {1 << at}, 0)" if at > number else str(1 << at)
            for at, other in enumerate(self.cascades)
            if at == number or (at > number and not cascade.deletes)
        )

        def copy(lock: str, *, by_index: bool = True) -> str:
            rows = _rows(cascade.keys, lock, by_index=by_index)
            return f"""
                INSERT INTO {self.staged}
                    (_n, _cascade, _place, _reached, {image_columns(fields)})
                SELECT {self.variable}, {number}, row_number() OVER (), {bits},
                       {source_columns(fields, "r.")}
                FROM {" AND ".join([rows, *tests])} {lock};
                SET {count} = ROW_COUNT();"""

        ways = (copy("FOR UPDATE"), copy(_SHARED), copy(_SHARED, by_index=False))
        return f"""
            BEGIN
                DECLARE EXIT HANDLER FOR {_UNREADABLE} BEGIN
                    DECLARE _rows BIGINT DEFAULT 1;
                    DECLARE CONTINUE HANDLER FOR {_UNREADABLE} BEGIN END;
                    SELECT count(*) INTO _rows FROM {_rows(cascade.keys, _SHARED)} {_SHARED};
                    IF _rows THEN {self._missed(number)} END IF;
                END;
                IF {_starts(cascade)} THEN {_first_that_works(*ways)} END IF;
            END;"""

    def _missed(self, number: int) -> str:
        return (
            f"INSERT INTO {self.staged} (_n, _cascade, _place) VALUES ({NEXT_NUMBER}, {number}, 0);"
        )

    def _record(self, number: int) -> str:
        """On MariaDB, INSERT .. SELECT would lock the change table's counter against writers."""
        cascade, count = self.cascades[number], f"{self.variable}_{number}"
        fields = self.layout.shape.fields
        columns = image_columns(fields)
        old = ", ".join(f"_{each.column}" for each in fields)
        images = [(-1, PLAIN, old)]
        if not cascade.deletes:
            new = ", ".join(
                self._new_value(each.name.lower(), f"_{each.column}") for each in fields
            )
            images = [(-1, UPDATE, old), (1, UPDATE, new)]
        inserts = " ".join(
            f"INSERT INTO {self.changes} ({HEAD}, {columns})"
            f" VALUES (_order, _instant, {sign}, {cause}, {values});"
            for sign, cause, values in images
        )
        looks = (
            f"SELECT count(*) INTO _refused FROM {_left_behind(cascade, by_index=each)} {_SHARED};"
            for each in (True, False)
        )
        row = f"{self.staged} WHERE _n = {self.variable} AND _cascade = {number} AND _place = _row"
        return f"""
            IF {count} THEN BEGIN
                DECLARE EXIT HANDLER FOR {_UNREADABLE} {self._missed(number)}
                {_first_that_works(*looks)}
                SET _row = 1, _instant = {NOW}, {self.last_statement} = NOW(6);
                WHILE _row <= {count} DO
                    IF NOT _refused THEN
                        SELECT _reached, {columns} INTO _bits, {old} FROM {row};
                        SET _order = {NEXT_NUMBER};
                        {inserts}
                    END IF;
                    DELETE FROM {row};
                    SET _row = _row + 1;
                END WHILE;
            END; END IF;"""

    def _new_value(self, name: str, old: str) -> str:
        cases = [
            f"WHEN _bits & {1 << number} AND ({assigned.when}) THEN {assigned.value}"
            for number, cascade in enumerate(self.cascades)
            if (assigned := _assignments(cascade).get(name))
        ]
        return f"CASE {' '.join(cases)} ELSE {old} END" if cases else old


def _assignments(cascade: Cascade) -> dict[str, _Assignment]:
    """Say what becomes of the columns of a row that a cascade updates."""
    deleting, assigned = cascade.event == "delete", {}
    if not deleting:
        for _, name in cascade.keys[0].pairs:
            new = f"NEW.{quote(name)}"
            assigned[name] = _Assignment(new, _differ(new, f"OLD.{quote(name)}"))
    for key in cascade.keys:
        passed = {ours: assigned[theirs] for ours, theirs in key.pairs if theirs in assigned}
        if (key.on_delete if deleting else key.on_update) == "SET NULL":
            when = " OR ".join(each.when for each in passed.values()) or "TRUE"
            deleting, passed = False, {ours: _Assignment("NULL", when) for ours, _ in key.pairs}
        assigned = passed
    return assigned


def _differ(one: str, other: str) -> str:
    """InnoDB cascades a change of the bytes, even if the collation sees none."""
    return f"NOT {identical(one, other)}"


def _starts(cascade: Cascade) -> str:
    whens = dict.fromkeys(each.when for each in _assignments(cascade).values())
    return f"({' OR '.join(whens) or 'TRUE'})"


def _refers(key: ForeignKey, child: str, parent: str) -> str:
    return " AND ".join(f"{child}.{quote(a)} = {parent}.{quote(b)}" for a, b in key.pairs)


def _first_that_works(way: str, *others: str) -> str:
    if not others:
        return way
    handler = f"FOR {_TRY_ANOTHER_WAY} BEGIN {_first_that_works(*others)} END"
    return f"BEGIN DECLARE EXIT HANDLER {handler}; {way} END;"


def _rows(keys: Sequence[ForeignKey], lock: str, *, by_index: bool = True) -> str:
    """Give a FROM and its WHERE for the rows `r` that keys lead to from the row OLD.

    Left to itself, the optimizer may scan a table that it takes for small, and lock every row.
    """
    *above, key = keys
    table = f"{key.table.sql} AS r" + f" FORCE INDEX ({quote(key.index)})" * by_index
    if not above:
        return f"{table} WHERE {_refers(key, 'r', 'OLD')}"
    # Referenced columns need not be unique, so a plain join could give a row twice.
    referenced = ", ".join(f"r.{quote(name)}" for _, name in key.pairs)
    return (
        f"(SELECT DISTINCT {referenced} FROM {_rows(above, lock, by_index=by_index)} {lock})"
        f" AS above STRAIGHT_JOIN {table} WHERE {_refers(key, 'r', 'above')}"
    )


def _reaches(cascade: Cascade) -> str:
    """Give SQL that holds if a cascade changes the row `r`."""
    keys = cascade.keys
    rows = ["OLD", *(f"via{level}" for level in range(1, len(keys))), "r"]
    test = " AND ".join(map(_refers, keys, rows[1:], rows))
    tables = ", ".join(f"{k.table.sql} AS {row}" for k, row in zip(keys, rows[1:-1], strict=False))
    return f"{_starts(cascade)} AND " + (
        f"EXISTS (SELECT 1 FROM {tables} WHERE {test})" if tables else test
    )


def _left_behind(cascade: Cascade, *, by_index: bool) -> str:
    """Give a FROM and its WHERE for children that still reference the row OLD as it was.

    There are some if the key has been dropped, or on MariaDB if UPDATE IGNORE skipped the row.
    """
    key = cascade.keys[0]
    rows = _rows([key], "", by_index=by_index)
    if cascade.event == "delete":
        return rows
    outdated = " OR ".join(
        f"{_differ(f'NEW.{quote(b)}', f'OLD.{quote(b)}')}"
        f" AND {_differ(f'NEW.{quote(b)}', f'r.{quote(a)}')}"
        for a, b in key.pairs
    )
    return f"{rows} AND ({outdated})"
