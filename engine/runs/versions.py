"""The stored versions of flows, which runs point to."""

from engine.catalog.flow import Flow
from engine.model.errors import NotFound
from engine.model.time import DAY
from engine.store.base import Write
from engine.store.queries import objects
from engine.store.store import Store

#: A version in use is written again this often, which keeps it from being pruned.
REFRESH = DAY


class Versions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[str, tuple[str, int]] = {}

    def keep(self, flow: Flow, now: int) -> list[Write]:
        """Return the write, if one is needed, for a run that starts now."""
        version, written = self._kept.get(flow.root.name.key, (None, 0))
        if version == flow.version and 0 <= now - written < REFRESH:
            return []
        self._kept[flow.root.name.key] = (flow.version, now)
        return [objects.keep_version(flow.version, flow.json, now)]

    def forget(self) -> None:
        """Assume nothing about what is stored, since a commit has failed."""
        self._kept.clear()

    async def load(self, version: str) -> Flow:
        if text := await objects.read_version(self._store, version):
            return Flow.from_json(text)
        raise NotFound(f"version {version} of the flow is no longer kept.")
