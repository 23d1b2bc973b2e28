"""Notice the changes to a table's columns that rewrite its rows and leave nothing in its stream.

The target remembers which columns the batches have had. A mirror's older rows would keep the values
of a column that was dropped or renamed, once another has its name, and of one that was rounded.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.streams.layout import Layout
from engine.warehouse.types import Kind, TypedColumns

#: By name: how often the name has been taken, or -1 if no column has it any more, and the
#: decimals that its column keeps if they are limited.
Seen = Mapping[str, Sequence[Any]]

#: A date is coarser than any time.
_SCALES = {Kind.INTEGER: 0, Kind.DATE: -1}


def seen_in(layout: Layout, columns: TypedColumns, before: Seen) -> Seen:
    types, taken = dict(columns), dict(layout.taken)
    return dict.fromkeys(before, (-1, None)) | {
        each.name: (taken.get(each.name, 0), _SCALES.get(kind.kind, kind.scale))
        for each in layout.shape.fields
        if (kind := types.get(each.name))
    }


def rewritten(old: Seen, new: Seen) -> str | None:
    """Give the reason why older rows may differ from the source's, if they may."""
    for name in sorted(old):
        (was_taken, old_scale), (taken, scale) = old[name], new[name]
        if taken > was_taken or (scale is not None and (old_scale is None or scale < old_scale)):
            return (
                f'its column "{name}" was replaced or retyped, which may have changed rows that '
                "it had delivered"
            )
    return None
