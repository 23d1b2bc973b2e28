"""Find the table that a stream belongs on, which may not be the one that has its triggers."""

from dataclasses import replace
from typing import NamedTuple

from engine.model.errors import HeadraceError
from engine.streams.capture import Capture
from engine.streams.layout import FORMAT, Layout, Shape

TRIGGERS_WERE_MISSING = "its triggers were dropped or disabled, so changes may be missing"


class Survey(NamedTuple):
    """How a stream's table now compares with its layout."""

    #: The table as it is now, or None if it is gone.
    shape: Shape | None
    #: That table has the stream's triggers.
    attached: bool
    #: The stream must be rebuilt before it is read.
    behind: bool
    #: Why changes may be missing, if the layout does not record it yet.
    gap: str | None = None

    def applied_to(self, old: Layout) -> Layout:
        """Give the layout for the table as it is now."""
        assert self.shape
        first = old.first_name or old.shape.table
        first_name = first if first != self.shape.table else None
        layout = replace(old, shape=self.shape, first_name=first_name, format=FORMAT)
        return layout.with_gap(self.gap)


async def find_table(capture: Capture, layout: Layout) -> Survey:
    """A stream follows a renamed table until another table takes the name that it had.

    `behind` covers the triggers, the view and the format. The caller compares the shapes.
    """
    holder, has_view = await capture.locate(layout)
    for name in dict.fromkeys(filter(None, (layout.first_name, layout.shape.table))):
        if name == holder:
            break
        # A view under the old name is how a migration keeps old clients working.
        found = await capture.connection.describe(name)
        if found and found.name == holder:  # the name differs in letter case alone
            break
        if found and not found.is_view:
            taken = f'another table has taken the name "{name}", and its rows were not captured'
            gap = taken if holder else TRIGGERS_WERE_MISSING
            return Survey(await capture.inspect(name), attached=False, behind=True, gap=gap)
    shape = await capture.inspect(holder) if holder else None
    if shape is None:
        return Survey(None, attached=False, behind=False)
    return Survey(shape, attached=True, behind=not has_view or layout.format < FORMAT)


def table_is_gone(layout: Layout) -> HeadraceError:
    return HeadraceError(
        f'stream "{layout.name}" is stale: its table "{layout.shape.table}" no longer exists. '
        "Create the table again, or drop the stream."
    )
