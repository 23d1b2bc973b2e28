"""Notice the changes to a table's columns that rewrite its rows and leave nothing in its stream.

The target remembers which columns the last batch had. A mirror's older rows would keep the values
of a column that has since given its name to another, or that was rounded.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.streams.layout import Layout
from engine.warehouse.types import Kind, TypedColumns

#: By name, each column's slot in the stream, and the decimals that it keeps if they are limited.
Seen = Mapping[str, Sequence[Any]]

#: A date is coarser than any time.
_SCALES = {Kind.INTEGER: 0, Kind.DATE: -1}


def seen_in(layout: Layout, columns: TypedColumns) -> Seen:
    types = dict(columns)
    return {
        each.name: (each.slot, _SCALES.get(kind.kind, kind.scale))
        for each in layout.shape.fields
        if (kind := types.get(each.name))
    }


def rewritten(old: Seen, new: Seen, *, closes_gaps: bool) -> str | None:
    """Give the reason why older rows may differ from the source's, if they may."""
    for name in sorted(old.keys() & new.keys()):
        (old_slot, old_scale), (slot, scale) = old[name], new[name]
        # A column that takes another's name has come after it.
        is_replaced = slot > old_slot if closes_gaps else slot != old_slot
        if is_replaced or (scale is not None and (old_scale is None or scale < old_scale)):
            return (
                f'its column "{name}" was replaced or retyped, which may have changed rows that '
                "it had delivered"
            )
    return None
