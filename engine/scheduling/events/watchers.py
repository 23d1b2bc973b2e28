"""Make the watcher that an event's definition asks for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from engine.catalog.event_sources import source_of
from engine.config.config import Config
from engine.config.watched import names_a_stage, stage_at
from engine.model.errors import HeadraceError
from engine.model.events import EventDef, EventKind
from engine.model.objects import Entry
from engine.model.stages import locate
from engine.runs.environment import Environment
from engine.scheduling.events.buckets import objects_of, unreachable
from engine.scheduling.events.hashes import StoredHashes
from engine.scheduling.events.tables import TableSource
from watchers.base import Watcher, WatchError
from watchers.folder import FolderWatcher
from watchers.scan import Selection
from watchers.tables.watcher import TableWatcher
from watchers.turns import Turns
from watchers.windows import Pace, Window, pace


def zone_of(event: EventDef, config: Config) -> ZoneInfo:
    return ZoneInfo(event.timezone) if event.timezone else config.service.timezone


def pace_of(event: EventDef, config: Config, now: int) -> Pace:
    windows = [Window(each.start, each.end, each.every or event.period) for each in event.windows]
    return pace(windows, event.period, now, zone_of(event, config))


def selection_of(event: EventDef, config: Config) -> Selection:
    path = locate(config.folder, event.path)
    if names_a_stage(event.path):
        try:
            stage, rest = stage_at(config, event.path)
            if stage.is_bucket:
                return objects_of(event, config, stage, rest)
        except HeadraceError as error:
            return unreachable(event, error.message)
        path = stage.folder(config.folder) / rest
    if event.kind is EventKind.FILE:
        return Selection(path.parent, path.name, marker=event.marker)
    # A run writes to these, so watching them would start the next run, for ever.
    addresses = [config.service.state, *(each.address for each in config.warehouses.values())]
    hidden = {config.path.resolve(), config.service.data_dir.resolve()} | {
        Path(f"{address.resolve()}{suffix}")
        for address in addresses
        if isinstance(address, Path)
        for suffix in ("", "-wal", "-shm", "-journal")
    }
    return Selection(path, None, event.pattern, event.recursive, event.marker, frozenset(hidden))


def watcher_of(entry: Entry[EventDef], env: Environment, scans: Turns) -> Watcher:
    event, config = entry.definition, env.config
    if event.table:
        source = TableSource(partial(env.warehouse, event.warehouse), event.table, event.column)
        hashes = StoredHashes(env.store, source_of(entry, config))
        return TableWatcher(source, hashes, event.lookback, env.clock.now, zone_of(event, config))
    is_declared = entry.from_config or names_a_stage(event.path)
    guard = None if is_declared else _confinement(event, config)
    selection = selection_of(event, config)
    return FolderWatcher(selection, event.settle, event.changes, guard=guard, turns=scans)


def _confinement(event: EventDef, config: Config) -> Callable[[], None]:
    """A path that was allowed may since have become a link, or the config stricter."""

    def guard() -> None:
        try:
            config.check_folder(event.path)
        except HeadraceError as error:
            raise WatchError(error.message) from None

    return guard
