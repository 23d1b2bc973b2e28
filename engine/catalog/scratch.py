"""A private copy of the catalog, on which edits are tried one after another."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine.catalog.catalog import Catalog
from engine.catalog.edit import Edit
from engine.catalog.objects import Visible, all_visible
from engine.model.objects import Principal


class ScratchCatalog(Catalog):
    """Each edit is checked, and seen by the next. `total` gathers them, and nothing is stored."""

    def __init__(self, original: Catalog, actor: Principal, visible: Visible) -> None:
        super().__init__(original._store, original._clock, original.config, [])
        # Entries, schedules and flows never change, so only the collections are copied.
        self._rows = {kind: dict(rows) for kind, rows in original._rows.items()}
        self._entries = {kind: dict(entries) for kind, entries in original._entries.items()}
        self._named = {flow: dict(names) for flow, names in original._named.items()}
        self._kinds, self._calls = dict(original._kinds), dict(original._calls)
        self.schedules, self._schedules_of = dict(original.schedules), dict(original._schedules_of)
        self.forest = original.forest.copy()
        self.total = Edit(original, original.forest, self.config, actor, visible, self._clock.now())

    @asynccontextmanager
    async def edit(self, actor: Principal, visible: Visible = all_visible) -> AsyncIterator[Edit]:
        edit = Edit(self, self.forest, self.config, actor, visible, self.total.now)
        yield edit
        self._apply(self._check(edit))
        self.total.changes |= edit.changes
        self.total.extra_writes += edit.extra_writes
        self.total.afterwards += edit.afterwards
