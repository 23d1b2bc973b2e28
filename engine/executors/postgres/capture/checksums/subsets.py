"""Checksums of whole rows that outlast added and dropped columns.

Which columns will be dropped is not known beforehand, so there is a sum for each small subset of
columns that could be left out. A row's total is the XOR of a share for each column, so leaving one
out takes one more XOR. A share is 0 for the value that a new column has in older rows, so adding a
column changes no sum.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations
from math import comb

from engine.executors.postgres.capture.catalog import Share, hashed, progress_of, with_progress
from engine.streams.layout import FORMAT, Field, Layout

#: A consumer computes each of them for each change. Every single column gets one, however many.
_MOST_SUMS = 64


def name_of(left_out: Iterable[int]) -> str:
    return "-" + ".".join(map(str, sorted(left_out)))


def listed(layout: Layout) -> dict[str, set[int]]:
    """Give the slots that each sum leaves out. While a key stays, its own sums show any change."""
    fields, key = hashed(layout), layout.shape.key
    slots = [each.slot for each in fields if each.slot in key or not key]
    subsets: list[tuple[int, ...]] = [()] if fields else []
    for size in range(1, len(slots) + 1):
        if size > 1 and len(subsets) + comb(len(slots), size) > _MOST_SUMS:
            break
        subsets += combinations(slots, size)
    progress = progress_of(layout)
    # Leaving out the newest columns spares a keyed table a scan when their migration is undone.
    others = ((), progress.uncompared, progress.newest if key else ())
    found = [{*each, *more} for more in others for each in subsets]
    return {name_of(each): each for each in found}


def with_total(layout: Layout, hashes: str) -> str:
    """Add the total to `hashes`, a query that has a column for each hashed field."""
    total = " # ".join(_shares_sql(layout).values())
    return f"SELECT *, {total} AS _total FROM ({hashes}) AS hashes OFFSET 0"


def row_hashes(layout: Layout) -> list[str]:
    """Give SQL over the rows of `with_total`, in the order of `listed`."""
    shares = _shares_sql(layout)
    return [
        f"hashint8({' # '.join(['_total', *(shares[slot] for slot in left_out)])})"
        for left_out in listed(layout).values()
    ]


def carry(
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
        name: name_of(gone | {kept[slot].slot for slot in left_out if slot in kept})
        for name, left_out in listed(layout).items()
    }


def _shares(layout: Layout) -> dict[Field, Share]:
    stored = progress_of(layout).shares
    return {each: stored.get(each.slot, Share(each.slot, 0)) for each in hashed(layout)}


def _shares_sql(layout: Layout) -> dict[int, str]:
    return {
        f.slot: f"(hashint4extended({f.column}, {seed}) # hashint4extended('{filler}', {seed}))"
        for f, (seed, filler) in _shares(layout).items()
    }
