"""Find what happened to a PostgreSQL table between two checks without firing its triggers."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from engine.executors.postgres.capture import attach
from engine.executors.postgres.capture.catalog import Facts, facts_of, readable, stored_fields
from engine.executors.postgres.capture.locks import briefly, giving_way, reading
from engine.executors.postgres.capture.triggers import UNSEEN_BY_TRUNCATE, printed
from engine.model.names import quote
from engine.streams.capture import TRIGGERS_WERE_MISSING, Capture, snapshot_fetch, suppress_codes
from engine.streams.layout import COUNTED, FORMAT, Field, Layout, Shape

#: A consumer outside a snapshot subtracts this from the `_n` of the changes that it claims.
CLAIMED = 2**62
#: How the codes of the errors begin that a cast of a waiting value may raise.
NO_SUCH_CAST = ("22", "23", "42846", "42704")
#: The OID of no object.
_NONE = "0"


@dataclass(frozen=True)
class Drift:
    """A stream's table as it was last recorded, and as it is now."""

    old: Layout
    shape: Shape

    @cached_property
    def now(self) -> Facts:
        return facts_of(self.shape)

    @cached_property
    def restored(self) -> bool:
        """The database came from a dump, which keeps names but not OIDs or column numbers."""
        if self.old.format == FORMAT:
            return facts_of(self.old.shape).origin != self.now.origin
        slots = {each.slot for each in self.old.shape.fields}
        reused = any(f.slot < max(slots) and f.slot not in slots for f in self.shape.fields)
        moved = self.shape.identity != self.old.shape.identity
        return reused or (moved and bool(self.now.on(self.shape.identity)))

    @property
    def same_table(self) -> bool:
        return not self.restored and self.shape.identity == self.old.shape.identity

    @cached_property
    def before(self) -> Facts:
        """Where nothing comparable was recorded, only the files are taken to have changed."""
        if self.same_table and self.old.format == FORMAT:
            return facts_of(self.old.shape)
        tables = dict(self.now.tables)
        if self.same_table and self.shape.identity not in self.now.leaves:
            # Format 1 listed the partitions after a first entry.
            listed, root = self.old.shape.details[1:], tables[self.shape.identity]
            leaves = {oid: tables.get(oid, root._replace(kind="r")) for oid in listed}
            tables = {self.shape.identity: root, **leaves}
        unknown = {oid: t._replace(file=_NONE, toast=_NONE) for oid, t in tables.items()}
        return replace(self.now, tables=unknown)

    @cached_property
    def origins(self) -> dict[int, Field]:
        """For each slot, the column that it continues. Another table's columns go by name."""

        def identity(each: Field) -> int | str:
            return each.slot if self.same_table else each.name.lower()

        earlier = {identity(each): each for each in self.old.shape.fields}
        return {f.slot: earlier[identity(f)] for f in self.shape.fields if identity(f) in earlier}

    @cached_property
    def retyped(self) -> list[Field]:
        return [
            each
            for each in self.shape.fields
            if (origin := self.origins.get(each.slot))
            and (origin.declared != each.declared if self.same_table else origin.type != each.type)
        ]

    @cached_property
    def touched(self) -> list[Field]:
        """The older columns whose entries in the catalog have changed in any way."""
        return [
            each
            for each in self.shape.fields
            if each.slot in self.origins
            and self.before.columns[each.slot].xmin != self.now.columns[each.slot].xmin
        ]

    @property
    def unexplained(self) -> list[Field]:
        """Those with the same name, type and settings, and no filler written into the rows."""
        before, now = self.before.columns, self.now.columns
        return [
            each
            for each in self.touched
            if each.name == self.origins[each.slot].name
            and each not in self.retyped
            and before[each.slot].settings == now[each.slot].settings
            and before[each.slot].has_filler <= now[each.slot].has_filler
        ]

    @cached_property
    def refiled(self) -> list[str]:
        """The tables that were rewritten, truncated or vacuumed into a new file."""
        before = self.before.leaves
        return [
            oid
            for oid, t in self.now.leaves.items()
            if oid in before and before[oid].file != t.file
        ]

    @cached_property
    def rewritten(self) -> list[str]:
        """Those of them that ALTER TABLE may have rewritten."""
        before, now = self.before.tables, self.now.tables
        return [oid for oid in self.refiled if not before[oid].toast == now[oid].toast != _NONE]

    def transition(self, each: Field) -> str:
        """Identify the change to a column's entry in the catalog."""
        before, now = self.before.columns[each.slot], self.now.columns[each.slot]
        return f"{self.shape.identity}:{each.slot}:{before.xmin}:{now.xmin}"

    def predating(self, table: str) -> str:
        """Give SQL that holds for those rows of a table of ours that describe an earlier table.

        A restore loads them before it creates the triggers or, in parallel, as it empties `table`.
        """
        trigger = self.now.on(self.shape.identity).get("insert")
        if self.same_table or trigger is None:
            return str(not self.same_table)
        emptied = f"(SELECT xmin FROM pg_class WHERE oid = '{table}'::regclass)"
        return f"(age(xmin) >= age('{trigger.xmin}'::xid) OR xmin = {emptied})"

    @property
    def relabelled(self) -> bool:
        """A value of an enum was renamed."""
        before = dict(label.split(":", 1) for label in self.before.labels)
        now = dict(label.split(":", 1) for label in self.now.labels)
        return any(now.get(oid, label) != label for oid, label in before.items())

    @property
    def values_in_doubt(self) -> bool:
        """Waiting values may no longer fit their columns, though the types look the same."""
        return self.relabelled or bool(self.refiled and self.touched)

    @property
    def reshaped(self) -> bool:
        """The waiting images or the view need work."""
        return (
            replace(self.shape, details=()) != replace(self.old.shape, details=())
            or not self.same_table
            or self.old.format < FORMAT
            or self.before.formulas != self.now.formulas
            or self.values_in_doubt
        )


def catalog_gap(capture: Capture, drift: Drift) -> str | None:
    """Find a reason for staleness that the catalog alone shows."""
    old, before, now = drift.old, drift.before, drift.now
    if reason := trigger_gap(drift):
        return reason
    if not drift.same_table and not drift.restored:
        return "its table was dropped and made again, so changes may be missing"
    if foreign := [part.sql for part in now.tables.values() if part.kind == "f"]:
        return f"its partition {foreign[0]} is a foreign table, whose changes cannot be captured"
    if now.subscribed and (
        statements := attach.for_the_owner(capture.id, replace(old, shape=drift.shape))
    ):
        return f"writes by logical replication are not captured until the owner runs: {statements}"
    if drift.restored and old.format == FORMAT and len(now.tables) > 1:
        names = [{part.sql for part in each.leaves.values()} for each in (facts_of(old.shape), now)]
        if names[0] != names[1]:
            return "its partitions changed around a restore, so changes may be missing"
    if old.inserts_only:
        return None
    if any(oid not in now.tables for oid in before.leaves):
        return "a partition was detached or dropped, and the loss of its rows was not captured"
    if drift.relabelled:
        return "a value of an enum was renamed, which changed rows without being captured"
    for slot, formula in before.formulas.items():
        if now.formulas.get(slot, formula).digest != formula.digest:
            return rewritten(drift.origins[slot])
    return None


def trigger_gap(drift: Drift) -> str | None:
    """Say why the triggers may not have fired for some time, if there is a reason."""
    before, now, root = drift.before, drift.now, drift.shape.identity
    insert = now.on(root).get("insert")
    if insert and not insert.by_row:
        # Joining or leaving a parent alters the table and every one of its columns.
        had_parent = (
            len(drift.touched) == len(drift.origins)
            and len(drift.unexplained) > 1
            and before.tables[root].xmin != now.tables[root].xmin
        )
        if now.subscribed:
            return "its table was subscribed to a publication, whose first changes were missed"
        if now.has_parent or had_parent:
            return "its table became a partition, and writes through the parent may be missing"
    if not attach.is_whole(drift.old, drift.shape):
        return TRIGGERS_WERE_MISSING
    for oid, earlier in before.triggers.items():
        found = now.triggers.get(oid)
        if earlier.table not in now.tables or found == earlier:
            continue
        if earlier.is_clone and not found:
            return "a partition was detached and attached again, so changes may be missing"
        if not found or (earlier.enabled, found.enabled) != ("O", "A"):
            return TRIGGERS_WERE_MISSING
    return None


async def row_gap(capture: Capture, drift: Drift, *, in_snapshot: bool) -> str | None:
    """Find a reason that needs a read of the rows. Counts can be compared only in a snapshot."""
    reason = await _new_column_gap(capture, drift) or await _restored_twice(capture, drift)
    if in_snapshot:
        reason = reason or await _noted_gap(capture) or await _partition_gap(capture, drift)
    return reason or await _crash_gap(capture, drift)


async def clear_evidence(capture: Capture, facts: Facts, *, in_snapshot: bool) -> None:
    """Delete the notes that have been judged, and arm the check for a crash."""
    if in_snapshot:
        await capture.run(f"DELETE FROM {capture.own('notes')}")
    if any(part.unlogged for part in facts.leaves.values()):
        canary = capture.own("canary")
        await capture.run(
            f"CREATE UNLOGGED TABLE IF NOT EXISTS {canary} ();"
            f" INSERT INTO {canary} SELECT WHERE NOT EXISTS (TABLE {canary})"
        )


async def has_evidence(capture: Capture, drift: Drift) -> bool:
    notes = capture.own("notes")
    # Asking for its size first takes no predicate lock, and mostly avoids a transaction.
    has_pages = await capture.fetch(f"SELECT 1 WHERE pg_relation_size('{notes}') > 0")
    if has_pages and await snapshot_fetch(capture.connection, f"SELECT 1 FROM {notes} LIMIT 1"):
        return True
    return await _crash_gap(capture, drift) is not None


def rewritten(each: Field) -> str:
    return f'ALTER TABLE rewrote column "{each.name}", so changed values may be missing'


async def suspects(capture: Capture, drift: Drift) -> list[Field]:
    """List the columns whose values an ALTER .. TYPE may have changed, for `scans`.

    The catalog does not keep its USING. It shows a new file and a changed entry for the column, as
    it does after a rename and a new column with a volatile default. Only a default, an index or a
    constraint that was not made anew rules it out.
    """
    if drift.old.inserts_only or not drift.rewritten:
        return []
    if not drift.same_table or drift.old.format < FORMAT:  # no earlier entries to compare
        return drift.retyped
    notes = await capture.fetch(f"SELECT kept FROM {capture.own('notes')} WHERE kept IS NOT NULL")
    before, now = drift.before.columns, drift.now.columns
    return [
        each
        for each in drift.touched
        if (drift.transition(each),) not in notes
        and not set(before[each.slot].dependents) & set(now[each.slot].dependents)
    ]


async def _new_column_gap(capture: Capture, drift: Drift) -> str | None:
    """Find a new column that was written and then rewritten. It has no sums to compare yet.

    Without a USING, the table holds every row that the images since its addition have left.
    """
    connection, shape, fields = capture.connection, drift.shape, stored_fields(drift.shape)
    if drift.old.inserts_only or not (drift.same_table and drift.rewritten):
        return None
    steady = [
        each
        for each in fields
        if each.slot in drift.origins.keys() - drift.old.as_text and each not in drift.retyped
    ]
    key = shape.key_fields if set(shape.key_fields) <= set(steady) else []
    for added in (each for each in fields if each.slot not in drift.origins):
        images = f"{capture.changes} WHERE cardinality(_loose) >= {added.slot}"
        if not await capture.has_images(f"cardinality(_loose) >= {added.slot}"):
            continue
        if not await readable(connection, shape, shape.identity):
            return rewritten(added)
        theirs = {each: f"r.{quote(each.name)}" for each in [*(key or steady), added]}
        ours = {each: f"_loose[{each.slot}]::{each.type}" for each in theirs}
        ours_printed = ", ".join(map(printed, ours.values()))
        nearby = "true"
        if key:  # lets the table's index find the rows
            nearby = (
                f"({', '.join(theirs[f] for f in key)}) IN"
                f" (SELECT {', '.join(ours[f] for f in key)} FROM {images})"
            )
        yielding = giving_way(capture, shape)
        with suppress_codes(*NO_SUCH_CAST):  # a value that cannot be cast counts as lost
            async with connection.transaction(), briefly(connection), reading(connection, shape):
                lost = await capture.fetch(
                    f"SELECT {ours_printed} FROM {images} AND {yielding}"
                    f" GROUP BY {ours_printed} HAVING sum(_sign) > 0"
                    f" EXCEPT SELECT {', '.join(map(printed, theirs.values()))}"
                    f" FROM {shape.table.sql} r WHERE {yielding} AND {nearby} LIMIT 1"
                )
            if not lost:
                continue
        return rewritten(added)
    return None


async def _restored_twice(capture: Capture, drift: Drift) -> str | None:
    """Images from between two restores have slots that neither the layout nor the table has."""
    notes = capture.own("notes")
    if drift.same_table or all(slot == each.slot for slot, each in drift.origins.items()):
        return None
    found = await capture.fetch(
        f"SELECT 1 FROM {notes} WHERE part IS NULL AND file IS NOT NULL"
        f" AND {drift.predating(notes)} LIMIT 1"
    )
    return "it was restored twice with writes in between, so values may be wrong" if found else None


async def _noted_gap(capture: Capture) -> str | None:
    found = await capture.fetch(
        f"""SELECT gap FROM {capture.own("notes")} WHERE gap IS NOT NULL OR CASE
            WHEN seen IS NOT NULL THEN seen <> (SELECT version FROM {capture.this_stream}) + (
                SELECT coalesce(sum({COUNTED}), 0) FROM {capture.changes}
                WHERE _n & {CLAIMED - 1} < n) END
        LIMIT 1"""
    )
    return (found[0][0] or UNSEEN_BY_TRUNCATE) if found else None


async def _partition_gap(capture: Capture, drift: Drift) -> str | None:
    """A new partition must hold just as many rows as the triggers have seen it gain."""
    before, now, inserts_only = drift.before, drift.now, drift.old.inserts_only
    if not drift.same_table or drift.shape.identity in now.leaves:
        return None
    gained, emptied, in_lost_files = Counter[str](), set[str](), Counter[str]()
    for oid, file, net, truncated in await capture.fetch(
        f"SELECT part::text, file::text, sum(net), bool_or(emptied) FROM {capture.own('notes')}"
        " WHERE part IS NOT NULL GROUP BY part, file"
    ):
        if oid not in before.leaves or before.leaves[oid].file != file:
            gained[oid] += int(net)
            if not truncated and oid in now.leaves and now.leaves[oid].file != file:
                in_lost_files[oid] += int(net)
        elif truncated:
            emptied.add(oid)
    if not inserts_only and gained.keys() - now.leaves.keys():
        return "a partition came and went, and the loss of its rows was not captured"
    unguarded = [] if inserts_only else [oid for oid in drift.refiled if oid not in before.guarded]
    for oid in [*unguarded, *(now.leaves.keys() - before.leaves.keys())]:
        expected, name = gained[oid], now.tables[oid].sql
        # Where writes to a lost file cancel out, no count can show that it was truncated.
        uncountable = in_lost_files.get(oid) == 0 and not inserts_only
        if uncountable or (oid in unguarded and oid not in emptied):
            return f"its partition {name} was truncated or rewritten without being captured"
        async with briefly(capture.connection), reading(capture.connection, drift.shape):
            if (rows := await readable(capture.connection, drift.shape, oid)) is None:
                return f"the warehouse's role cannot read all rows of its new partition {name}"
            [(count,)] = await capture.fetch(
                f"SELECT count(*) FROM (SELECT FROM {rows} LIMIT {max(expected, 0) + 1}) AS r"
                f" WHERE {giving_way(capture, drift.shape)}"
            )
        if count > expected or (count < expected and not inserts_only):
            return f"its partition {name} was attached with rows, or truncated, uncaptured"
    return None


async def _crash_gap(capture: Capture, drift: Drift) -> str | None:
    """A crash empties every unlogged table, so an empty canary table of ours shows one."""
    watched = drift.same_table and drift.old.format == FORMAT and not drift.old.inserts_only
    if watched and any(part.unlogged for part in drift.before.leaves.values()):
        alive = await capture.fetch(f"SELECT 1 FROM {capture.own('canary')}")
        return None if alive else "its table is unlogged, and a crash or a failover emptied it"
    return None
