"""Checksums of a table's rows and of a stream's images, and whether two audits' agree.

`terms` are sums of single columns. `subsets` are sums of whole rows, which must outlast added and
dropped columns. Which will be dropped is not known beforehand, so there is a sum for each small
subset that could be left out. A row's total is the XOR of a share for each column, so leaving one
out takes one more XOR. A share is 0 for the value that a new column has in older rows, so adding a
column changes no sum.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from math import comb
from typing import NamedTuple

from engine.executors.postgres.capture.attach import for_the_owner
from engine.executors.postgres.capture.audit import Drift, rewritten
from engine.executors.postgres.capture.catalog import (
    Share,
    facts_of,
    hashed,
    progress_of,
    stored_fields,
    with_progress,
)
from engine.executors.postgres.capture.triggers import PORTABLE_TEXT
from engine.streams.layout import FORMAT, Field, Layout, image_columns, source_columns

Group = tuple[Field, ...]
#: A row's share of a sum: the product of the hashes of these groups of columns.
Term = tuple[Group, ...]
#: By name. None stands for a sum that could not be measured.
Sums = dict[str, int | None]

#: Values must be hashed under these settings. Compiling a wide table's sums would take seconds.
SETTINGS = {**PORTABLE_TEXT, "TimeZone": "UTC", "bytea_output": "hex", "jit": "off"}
#: A value of these types is an OID, which a restore changes.
OID_ALIAS = re.compile(
    r"reg(class|collation|config|dictionary|namespace|oper|operator|proc|procedure|role|type)"
    r"(\[\])?"
)
_PRINTED = "hashtext(format('%L', {}) COLLATE \"C\")"
#: By type, how to hash a value without printing it.
_HASHES = {
    "(small|big)int|integer": "hashint8(({})::int8)",
    "text|character varying": 'hashtext(({})::text COLLATE "C")',
    "uuid": "uuid_hash({})",
    "timestamp.* zone|bytea": "hash_array(ARRAY[{}])",
    # These print by the locale, or by the names of other objects.
    rf"money(\[\])?|{OID_ALIAS.pattern}": _PRINTED.format("record_send(ROW({}))"),
}
#: A consumer computes each of them for each change. Every single column gets one, however many.
_MOST_SUMS = 64
_UNRECORDED = (
    "rows of its table came, went or changed with no trigger firing, as under "
    "session_replication_role = replica"
)
_UNAUDITED = (
    "its table cannot be audited for writes under session_replication_role = replica, because "
)
_BLIND = "its columns or its key have changed, and nothing else tells its rows apart"


def anchors(layout: Layout) -> list[Group]:
    """List the groups of columns that may tell rows apart, the best first.

    That is the primary key, or else the first column. A new one has no sums until the next audit,
    so the former anchor is kept too.
    """
    fields = tuple(hashed(layout))
    key, former = (
        tuple(each for each in fields if each.slot in slots)
        for slots in (layout.shape.key, progress_of(layout).anchor)
    )
    return [each for each in dict.fromkeys([key or fields[:1], former]) if each]


def anchored(anchor: Group, fields: Sequence[Field]) -> list[Term]:
    """List the sums that show values that have changed places among rows of different anchors."""
    return [(anchor,), *((anchor, (each,)) for each in fields if each not in anchor)]


def terms(layout: Layout) -> dict[str, Term]:
    """List the sums by name: of rows, of each column, and of each column times an anchor."""
    fields = hashed(layout)
    found: list[Term] = [(), *(((each,),) for each in fields)]
    found += [term for anchor in anchors(layout) for term in anchored(anchor, fields)]
    return {name_of(each): each for each in found}


def carried(
    layout: Layout, origins: Mapping[int, Field], fillers: Mapping[int, int], sums: Sums
) -> Sums:
    """Derive the sums of `terms` from those before a change of columns.

    Every row that is older than a new column has the same value in it, whose hash is in
    `fillers`. So that column's sums are multiples of others.
    """

    def total(term: Term) -> int | None:
        if slots_of(term) <= origins.keys():
            earlier = tuple(tuple(origins[each.slot] for each in group) for group in term)
            return sums.get(name_of(earlier))
        last, *others = term[-1]
        rest = total(term[:-1]) if last.slot in fillers and not others else None
        return None if rest is None else rest * fillers[last.slot]

    return {name: total(term) for name, term in terms(layout).items()}


def sharing(layout: Layout, anchor: Group, condition: str) -> str:
    """Give a query for whether rows that differ agree in an anchor. `condition` is always true."""

    def row_hash(group: Sequence[Field]) -> str:
        columns = source_columns(group, "r.")
        return f'hashtextextended(ROW({columns})::text COLLATE "C", 0)'

    whole = row_hash(hashed(layout))
    return (
        f"SELECT 1 FROM {layout.shape.table.sql} AS r WHERE {condition} GROUP BY {row_hash(anchor)}"
        f" HAVING min({whole}) <> max({whole}) OR NOT ({condition}) LIMIT 1"
    )


def name_of(term: Term) -> str:
    return "*".join(".".join(each.column for each in group) for group in term) or "rows"


def slots_of(term: Term) -> set[int]:
    return {each.slot for group in term for each in group}


def names(layout: Layout) -> str:
    return f"'{{{','.join([*terms(layout), *subsets(layout)])}}}'::text[]"


def sums(layout: Layout, sign: str, values: Mapping[Field, str], rows: str) -> str:
    """Give SQL for an array of the sums of `rows`, in the order of `names`."""

    def factor(group: Group) -> str:
        columns = image_columns(group)
        # hash_array alone is linear, so it would miss values that change places.
        return f"hashint4(hash_array(ARRAY[{columns}]))" if group[1:] else columns

    summed = [" * ".join(["_sign", *map(factor, each)]) for each in terms(layout).values()]
    digests = [f"{digest(layout, each, value)} AS {each.column}" for each, value in values.items()]
    # OFFSET keeps the planner from hashing a value again for each sum.
    hashes = f"SELECT {', '.join([f'{sign}::int8 AS _sign', *digests])} FROM {rows} OFFSET 0"
    if values:
        shares = {
            f.slot: f"(hashint4extended({f.column}, {seed}) # hashint4extended('{filler}', {seed}))"
            for f, (seed, filler) in _shares(layout).items()
        }
        total = " # ".join(shares.values())
        hashes = f"SELECT *, {total} AS _total FROM ({hashes}) AS hashes OFFSET 0"
        for left_out in subsets(layout).values():
            rest = " # ".join(["_total", *(shares[slot] for slot in left_out)])
            summed.append(f"_sign * hashint8({rest})")
    totals = (f"coalesce(sum({each}), 0)" for each in summed)
    return f"(SELECT ARRAY[{', '.join(totals)}] FROM ({hashes}) AS rows)"


def digest(layout: Layout, each: Field, value: str) -> str:
    if each.slot in facts_of(layout.shape).composites:
        # ADD ATTRIBUTE changes no row, but every value then prints with one more comma.
        value = f"regexp_replace(({value})::text, ',+[)]', ')', 'g')"
    return f"coalesce({(_hash_of(each) or _PRINTED).format(value)}, 1)"


def hash_alike(old: Field, new: Field) -> bool:
    """Say whether a value surely keeps its hash if it is kept through a change of type."""
    kinds = {_hash_of(each) or re.sub(r"\(\d+,", "(", each.type) for each in (old, new)}
    return len(kinds) == 1


def _hash_of(each: Field) -> str | None:
    return next((sql for kind, sql in _HASHES.items() if re.fullmatch(kind, each.type)), None)


def subset_name(left_out: Iterable[int]) -> str:
    return "-" + ".".join(map(str, sorted(left_out)))


def subsets(layout: Layout) -> dict[str, set[int]]:
    """Give the slots that each sum leaves out. While a key stays, its own sums show any change."""
    fields, key = hashed(layout), layout.shape.key
    slots = [each.slot for each in fields if each.slot in key or not key]
    chosen: list[tuple[int, ...]] = [()] if fields else []
    for size in range(1, len(slots) + 1):
        if size > 1 and len(chosen) + comb(len(slots), size) > _MOST_SUMS:
            break
        chosen += combinations(slots, size)
    progress = progress_of(layout)
    # Leaving out the newest columns spares a keyed table a scan when their migration is undone.
    others = ((), progress.uncompared, progress.newest if key else ())
    found = [{*each, *more} for more in others for each in chosen]
    return {subset_name(each): each for each in found}


def carry_shares(
    old: Layout, layout: Layout, origins: Mapping[int, Field], fillers: Mapping[int, int]
) -> tuple[Layout, dict[str, str]]:
    """Give the layout with its columns' shares, and the name that each of its sums had in `old`.

    By slot, `origins` are the columns that stay, and `fillers` the hashes of the new ones.
    """
    before = _shares(old) if old.format == FORMAT else {}  # format 1 had no sums
    kept = {f.slot: origins[f.slot] for f in hashed(layout) if origins.get(f.slot) in before}
    last_seed = max((each.seed for each in before.values()), default=0)
    shares = {f.slot: Share(last_seed + f.slot, fillers.get(f.slot, 0)) for f in hashed(layout)}
    shares |= {slot: before[origin] for slot, origin in kept.items()}
    gone = {each.slot for each in before.keys() - kept.values()}
    were_newest = progress_of(old).newest
    newest = fillers or [slot for slot, origin in kept.items() if origin.slot in were_newest]
    layout = with_progress(layout, shares=shares, newest=tuple(newest))
    return layout, {
        name: subset_name(gone | {kept[slot].slot for slot in left_out if slot in kept})
        for name, left_out in subsets(layout).items()
    }


def _shares(layout: Layout) -> dict[Field, Share]:
    stored = progress_of(layout).shares
    return {each: stored.get(each.slot, Share(each.slot, 0)) for each in hashed(layout)}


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
    excused = set(last.guessed) - set(last.doubted)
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
        for anchor in anchors(layout)
        if set(anchor) <= set(fields)
        and all(last.has(name_of(each)) for each in anchored(anchor, fields))
    ]


def continued(drift: Drift) -> dict[int, Field]:
    """For each slot whose sums can be carried, the column that it continues."""
    return {
        slot: origin
        for slot, origin in drift.origins.items()
        if drift.same_table or not OID_ALIAS.fullmatch(origin.type)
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
    guessed |= {f.slot for f in drift.retyped if not hash_alike(drift.origins[f.slot], f)}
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
