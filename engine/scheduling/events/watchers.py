"""Make the watcher that an event's definition asks for."""

import asyncio
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from zoneinfo import ZoneInfo

from engine.catalog.event_sources import source_of
from engine.config.buckets import read_url
from engine.config.config import Config
from engine.config.stages import bucket_of, names_a_stage, stage_at
from engine.model.errors import HeadraceError
from engine.model.events import EventDef, EventKind
from engine.model.objects import Entry
from engine.model.stages import STAGE, BucketDef, StageDef, locate
from engine.runs.environment import Environment
from engine.scheduling.events.tables import TableSource
from engine.stages.folder import open_bucket
from engine.store.queries import events
from engine.store.store import Store
from watchers.base import Watcher, WatchError
from watchers.folder import FolderWatcher
from watchers.objects import ObjectSelection, Stored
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
                return _objects_of(event, config, stage, rest)
        except HeadraceError as error:
            return _unreachable(event, error.message)
        path = stage.folder(config.folder) / rest
    # A run writes to these, so watching their folder would start the next run, for ever.
    hidden = config.private_paths
    if event.kind is EventKind.FILE:
        return Selection(path.parent, path.name, marker=event.marker, hidden=hidden)
    return Selection(path, None, event.pattern, event.recursive, event.marker, hidden)


def watcher_of(entry: Entry[EventDef], env: Environment, scans: Turns) -> Watcher:
    event, config = entry.definition, env.config
    if event.table:
        source = TableSource(partial(env.warehouse, event.warehouse), event.table, event.column)
        hashes = StoredHashes(env.store, source_of(entry, config))
        return TableWatcher(source, hashes, event.lookback, env.clock.now, zone_of(event, config))
    is_declared = entry.from_config or names_a_stage(event.path)

    def confine() -> None:
        # A path that was allowed may since have become a link, or the config stricter.
        try:
            config.check_folder(event.path)
        except HeadraceError as error:
            raise WatchError(error.message) from None

    selection, guard = selection_of(event, config), None if is_declared else confine
    return FolderWatcher(selection, event.settle, event.changes, guard=guard, turns=scans)


def _objects_of(event: EventDef, config: Config, stage: StageDef, rest: str) -> ObjectSelection:
    """`rest` is the event's path from the stage."""
    root = read_url(config.objects[STAGE.name, stage.name.key].table)
    folder, name = rest, None
    if event.kind is EventKind.FILE:
        folder, _, name = rest.rpartition("/")
    url = f"{root}{folder}/" if folder else root
    return ObjectSelection(
        url=url,
        name=name,
        patterns=event.pattern,
        recursive=event.recursive,
        marker=event.marker,
        lister=partial(_list, partial(bucket_of, config, stage.name), url, event.recursive),
    )


def _unreachable(event: EventDef, reason: str) -> ObjectSelection:
    """For a stage that has left the config: each look says so."""

    def refuse(_: Sequence[str] | None) -> Iterator[Stored]:
        raise WatchError(reason)

    return ObjectSelection(url=event.path, lister=refuse)


def _list(
    bucket: Callable[[], BucketDef], folder: str, recursive: bool, urls: Sequence[str] | None
) -> Iterator[Stored]:
    try:
        client = open_bucket(bucket()).client
        if urls is None:
            yield from client.walk(folder) if recursive else client.children(folder)[0]
        else:
            yield from client.find(folder, urls)
    except HeadraceError as error:
        raise WatchError(error.message) from None


class StoredHashes:
    """Keeps the hashes of a watched table's older rows in the state."""

    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._source = source

    async def read(self, start: str, end: str) -> bytes:
        try:
            pages = await events.read_pages(self._store, self._source, start, end)
        except HeadraceError as error:
            raise WatchError(f"cannot read what it has stored: {error.message}") from None
        return b"".join(zlib.decompress(b64decode(page)) for page in pages)

    async def replace(self, start: str, end: str, page: bytes) -> None:
        packed = await asyncio.to_thread(zlib.compress, page, 1) if page else b""
        writes = events.replace_pages(self._source, start, end, b64encode(packed).decode())
        try:
            await self._store.write(*writes)
        except HeadraceError as error:
            raise WatchError(f"cannot store what it finds: {error.message}") from None
