"""The checksums of a PostgreSQL table's rows, or of a stream's images, as SQL."""

import re
from collections.abc import Mapping, Sequence

from engine.executors.postgres.capture.catalog import facts_of, hashed, progress_of
from engine.executors.postgres.capture.checksums import subsets
from engine.executors.postgres.capture.triggers import PORTABLE_TEXT
from engine.model.names import quote
from engine.streams.layout import Field, Layout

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
        columns = ", ".join(f"r.{quote(each.name)}" for each in group)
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
    return f"'{{{','.join([*terms(layout), *subsets.listed(layout)])}}}'::text[]"


def sums(layout: Layout, sign: str, values: Mapping[Field, str], rows: str) -> str:
    """Give SQL for an array of the sums of `rows`, in the order of `names`."""

    def factor(group: Group) -> str:
        columns = ", ".join(each.column for each in group)
        # hash_array alone is linear, so it would miss values that change places.
        return f"hashint4(hash_array(ARRAY[{columns}]))" if group[1:] else columns

    shares = [" * ".join(["_sign", *map(factor, each)]) for each in terms(layout).values()]
    digests = [f"{digest(layout, each, value)} AS {each.column}" for each, value in values.items()]
    # OFFSET keeps the planner from hashing a value again for each sum.
    hashes = f"SELECT {', '.join([f'{sign}::int8 AS _sign', *digests])} FROM {rows} OFFSET 0"
    if values:
        shares += [f"_sign * {each}" for each in subsets.row_hashes(layout)]
        hashes = subsets.with_total(layout, hashes)
    totals = (f"coalesce(sum({each}), 0)" for each in shares)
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
