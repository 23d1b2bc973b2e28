"""Decide from two audits of a PostgreSQL table whether its stream has missed a change."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from engine.executors.postgres.capture import checksums
from engine.executors.postgres.capture.attach import for_the_owner
from engine.executors.postgres.capture.audit import Drift, rewritten
from engine.executors.postgres.capture.catalog import facts_of, hashed, progress_of, stored_fields
from engine.executors.postgres.capture.checksums import (
    Group,
    Sums,
    name_of,
    slots_of,
    subsets,
    terms,
)
from engine.streams.layout import FORMAT, Field, Layout

_UNRECORDED = (
    "rows of its table came, went or changed with no trigger firing, as under "
    "session_replication_role = replica"
)
_UNAUDITED = (
    "its table cannot be audited for writes under session_replication_role = replica, because "
)
_BLIND = "its columns or its key have changed, and nothing else tells its rows apart"


class Audit(NamedTuple):
    """The sums that the next audit compares, and what it has to settle. See `scans.carry`."""

    sums: Sums
    #: Empty until the first audit.
    hint: str = ""
    due_at: int = 0
    #: Seconds spent since then on attempts that gave way.
    wasted: float = 0
    #: The slots whose values a rewrite may have changed.
    doubted: Sequence[int] = ()
    #: The slots of new or retyped columns whose sums may differ though nothing was missed.
    guessed: Sequence[int] = ()
    #: Its scan `is_blind`, and the statistics may not yet have shown a replica's earlier writes.
    was_blind: bool = False

    @property
    def excused(self) -> set[int]:
        return set(self.guessed) - set(self.doubted)

    def has(self, name: str) -> bool:
        return self.sums.get(name) is not None


class Scan(NamedTuple):
    sums: Sums
    #: Values may have changed places among rows with no sum of the last audit showing it.
    is_blind: bool


def seeks_replicas(layout: Layout) -> bool:
    """Say whether audits must look for a replica's writes, which the triggers may have missed."""
    return layout.format == FORMAT and (misses_replicas(layout) or progress_of(layout).audited)


def misses_replicas(layout: Layout) -> bool:
    facts = facts_of(layout.shape)
    return any(t.enabled == "O" and t.table in facts.tables for t in facts.triggers.values())


def compared(layout: Layout, last: Audit) -> list[Field]:
    excused = last.excused
    return [each for each in hashed(layout) if each.slot not in excused and last.has(each.column)]


def uncompared(layout: Layout, last: Audit) -> set[int]:
    return {each.slot for each in hashed(layout)} - {each.slot for each in compared(layout, last)}


def known_anchors(layout: Layout, last: Audit) -> list[Group]:
    """List the anchors whose sums the next audit can compare."""
    if not last.sums:
        return []
    fields = compared(layout, last)
    return [
        anchor
        for anchor in checksums.anchors(layout)
        if set(anchor) <= set(fields)
        and all(last.has(name_of(each)) for each in checksums.anchored(anchor, fields))
    ]


def continued(drift: Drift) -> dict[int, Field]:
    """For each slot whose sums can be carried, the column that it continues."""
    return {
        slot: origin
        for slot, origin in drift.origins.items()
        if drift.same_table or not checksums.OID_ALIAS.fullmatch(origin.type)
    }


def with_doubts(
    last: Audit, drift: Drift, layout: Layout, suspects: Collection[Field], widest: int
) -> Audit:
    """Note what a change of columns leaves for the next audit to settle.

    `last` has the sums as they were carried through it. A consumer may have taken values of the
    slots up to `widest` without summing them.
    """
    fields, origins = hashed(layout), continued(drift)
    added = [each for each in fields if each.slot not in drift.origins]
    guessed = {slot for slot, origin in origins.items() if origin.slot in last.guessed}
    doubted = {slot for slot, origin in drift.origins.items() if origin.slot in last.doubted}
    doubted |= {each.slot for each in suspects}
    if drift.restored:  # the catalog no longer shows what was done before the dump
        doubted |= {each.slot for each in fields if last.has(each.column)}
    guessed |= {f.slot for f in drift.retyped if not checksums.hash_alike(drift.origins[f.slot], f)}
    # A rewrite may have computed a new column.
    guessed |= {each.slot for each in added if drift.refiled or each.slot <= widest}
    return last._replace(doubted=[*doubted], guessed=[*guessed])


def judge(
    stream_id: str, layout: Layout, before: Audit, outcome: Scan | str, hint: str
) -> tuple[Sums, str | None]:
    """Give the sums for the next audit to compare, and any reason for staleness."""
    slots = {name: slots_of(term) for name, term in terms(layout).items()}
    left_out = subsets(layout)

    def involves(name: str, some: set[int]) -> bool:
        return bool(some & slots[name] if name in slots else some - left_out[name])

    unknown = uncompared(layout, before)
    known = {n: None if involves(n, unknown) else before.sums.get(n) for n in [*slots, *left_out]}
    doubted = [each for each in stored_fields(layout.shape) if each.slot in before.doubted]
    statements = for_the_owner(stream_id, layout)
    advice = f". To capture such writes, have its owner run: {statements}" if statements else ""
    if isinstance(outcome, str):
        # With the same hint, the audit was not wanted for a replica's writes.
        if seeks_replicas(layout) and hint != before.hint:
            return known, _UNAUDITED + outcome + advice
        return known, f"{rewritten(doubted[0])}. It was not audited: {outcome}" if doubted else None
    surpluses = {
        name: found - earlier
        for name, found in outcome.sums.items()
        if found is not None and (earlier := known[name]) is not None
    }
    # An append-only stream does not record the rows that go.
    off = [name for name, each in surpluses.items() if (each > 0 if layout.inserts_only else each)]
    suspects = [f for f in doubted if f.column in off or f.column not in surpluses]
    suspects += [f for f in doubted if any(involves(name, {f.slot}) for name in off)]
    if suspects:
        return outcome.sums, rewritten(suspects[0])
    if off and seeks_replicas(layout):
        return outcome.sums, _UNRECORDED + advice
    if outcome.is_blind and doubted:
        return outcome.sums, f"{rewritten(doubted[0])}. It was not audited: {_BLIND}"
    # New files alone, as after VACUUM FULL, move no values.
    has_writes = seeks_replicas(layout) and hint.split(":")[0] != before.hint.split(":")[0]
    is_unclear = has_writes and (outcome.is_blind or before.was_blind)
    return outcome.sums, _UNAUDITED + _BLIND + advice if is_unclear else None
