"""Checksums that show values changing places among rows, and that outlast dropped columns.

Give each column a weight, add up a row's weighted hashes, and sum the squares of those totals. That
holds the product of every pair of columns, so it changes when two rows exchange a value. A column
of weight 0 is left out of it.

Which columns will be dropped is not known beforehand. So there is a total for each power of the
slots, with weights slot**0, slot**1 and so on, and a sum for each product of two totals. From them
follows the checksum whose weights are a polynomial in the slot that is 0 at the dropped ones.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations_with_replacement, product

from engine.streams.layout import Field

#: One fewer columns than this can be left out. Each total costs a multiplication for each value.
_TOTALS = 8
#: Small enough that a total of 1,600 columns fits in a bigint.
_PRIME = 1_048_573


def _name(one: int, other: int) -> str:
    return f"_t{min(one, other)}*_t{max(one, other)}"


_PAIRS = tuple(combinations_with_replacement(range(_TOTALS), 2))
_SINGLES = tuple(f"_t{power}" for power in range(_TOTALS))
#: The name of each sum, which is also the SQL for a row's share of it.
NAMES = (*_SINGLES, *(_name(*each) for each in _PAIRS))


def with_totals(fields: Sequence[Field], hashes: str) -> str:
    """Add the totals to `hashes`, a query that has a column for each field."""

    def total(power: int) -> str:
        parts = (f"'{pow(each.slot, power, _PRIME)}'::int8 * {each.column}" for each in fields)
        return f"({' + '.join(parts)}) % {_PRIME} AS _t{power}"

    return f"SELECT *, {', '.join(map(total, range(_TOTALS)))} FROM ({hashes}) AS hashes OFFSET 0"


def with_column(sums: Mapping[str, int], rows: int, slot: int, value: int) -> dict[str, int]:
    """Give the sums of so many `rows` once each has the hash `value` in a new column."""
    old = [sums[name] for name in _SINGLES]
    gain = [pow(slot, power, _PRIME) * value for power in range(_TOTALS)]
    growth = [each * rows for each in gain]
    growth += [gain[a] * old[b] + gain[b] * old[a] + gain[a] * gain[b] * rows for a, b in _PAIRS]
    return {name: (sums[name] + each) % _PRIME for name, each in zip(NAMES, growth, strict=True)}


def can_leave_out(slots: Collection[int]) -> bool:
    return len(slots) < _TOTALS


def differ(surpluses: Mapping[str, int], left_out: Collection[int]) -> bool:
    """Say whether the sums' growth shows a change in the columns that are not `left_out`."""
    coefficients = [1]
    for slot in left_out:  # multiplies the polynomial by (x - slot)
        coefficients = [
            lower - slot * same
            for lower, same in zip([0, *coefficients], [*coefficients, 0], strict=True)
        ]
    shares = (
        coefficients[one] * coefficients[other] * surpluses[_name(one, other)]
        for one, other in product(range(len(coefficients)), repeat=2)
    )
    return sum(shares) % _PRIME != 0
