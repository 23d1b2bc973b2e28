"""Look after streams between their consumers' runs: schema changes, space, staleness, stages."""

import asyncio
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio.to_thread
import structlog
from anyio.abc import TaskGroup, TaskStatus

from engine.catalog.catalog import Change
from engine.config.stages import bucket_of
from engine.copying import delivery
from engine.language.conditions.reader import parse_condition
from engine.model.errors import ConnectionLost, HeadraceError, StateUnavailable, WarehouseError
from engine.model.names import Name
from engine.model.notifications import Incident, IncidentKind, Incidents
from engine.model.objects import Principal
from engine.model.runs import SYSTEM
from engine.model.stages import STAGE
from engine.model.streams import STREAM, StreamDef
from engine.model.tasks import TASK
from engine.model.time import SECOND
from engine.runs.environment import Environment
from engine.runs.parts import Part
from engine.stages.folder import open_stage
from engine.steps.warehouse_session import connector, streams_in, usable_stage
from engine.streams import batches, directory, registry
from engine.streams.directory import ListedFile
from engine.streams.layout import Layout, stream_id
from engine.streams.status import status
from engine.warehouse.connection import CONFLICTS, LOCK_TIMED_OUT, Connection

ROUND_SECONDS = 5.0
#: A file counts once two listings this far apart agree about it.
LISTING_SECONDS = 1.0

# Rounds grow apart as they grow costly, so that many streams or files keep no core busy.
_REST_FACTOR = 50
_LONGEST_REST = 60
#: An idle stream is examined this often all the same, for changes to types, policies or its view.
_IDLE_SECONDS = 1_800
_WORTH_TIDYING = 2**20
_TRANSIENT = (LOCK_TIMED_OUT, *CONFLICTS)

log = structlog.get_logger()


async def list_stage(env: Environment, name: Name) -> list[ListedFile]:
    config, stage = env.config, usable_stage(env, env.catalog.require(STAGE, name))

    def listing() -> list[ListedFile]:
        storage = open_stage(stage, config.folder, config.is_private, partial(bucket_of, config))
        files = storage.list()
        for file in files:
            if file.is_unknown:  # it would seem to be deleted
                raise HeadraceError(f'"{file.name}" in stage "{name}": {file.refusal}')
        return [
            ListedFile(file.name, file.size, file.modified, storage.url(file), tag=file.etag)
            for file in files
            if not file.refusal
        ]

    return await anyio.to_thread.run_sync(listing, abandon_on_cancel=True)


def is_housed(env: Environment, stream: StreamDef) -> bool:
    return stream.warehouse.casefold() in env.config.warehouses


def gated_on(env: Environment, stream: Name) -> list[str]:
    """List the keys of the tasks whose WHEN names a stream."""
    return [
        key
        for key, entry in env.catalog.of(TASK).items()
        if (text := entry.definition.condition)
        and any(name.key == stream.key for name in parse_condition(text).streams)
    ]


class StreamUpkeep(Part):
    def __init__(self, env: Environment, incidents: Incidents) -> None:
        super().__init__(env)
        self.incidents = incidents
        #: By key, why a stream cannot follow its table or list its stage.
        self.problems: dict[str, str] = {}
        self._stale: dict[str, str | None] = {}
        self._listings: dict[str, tuple[StreamDef, frozenset[ListedFile], bool]] = {}
        #: So that an older listing is never stored over a newer one.
        self._listing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        #: When each stream's bucket was last listed, by the loop's clock.
        self._polled: dict[str, float] = {}
        #: By warehouse, this round's versions of the streams that may be idle.
        self._versions: defaultdict[str, dict[str, str]] = defaultdict(dict)
        #: By key, the version at which a stream was last found sound.
        self._sound_at: dict[str, object] = {}
        self._batches: dict[str, batches.Batch | None] = {}
        self._served: set[tuple[str, str]] = set()
        #: The keys of the streams whose audit is running or waits for its warehouse's turn.
        self._auditing: set[str] = set()
        self._audit_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._group: TaskGroup
        self._changed = asyncio.Event()

    async def run(self, task_status: TaskStatus[None]) -> None:
        self.env.catalog.subscribe(self._notice)
        task_status.started()
        # asyncio's own group cancels once, which is lost if an error in a clean-up replaces it.
        async with anyio.create_task_group() as self._group:
            while True:
                self._changed.clear()
                streams = self.env.catalog.of(STREAM)
                for entry in streams.values():
                    stream = entry.definition
                    # Buckets have a round of their own, so that an outage holds up no folder.
                    for duty in ("upkeep", "folders", "buckets") if stream.stage else ("upkeep",):
                        if (round_ := (stream.warehouse.casefold(), duty)) not in self._served:
                            self._served.add(round_)
                            self._group.start_soon(self._run_rounds, *round_)
                for key in self._stale.keys() - streams.keys():
                    self.problems.pop(key, None)
                    self._listings.pop(key, None)
                    self._polled.pop(key, None)
                    self._batches.pop(key, None)
                    self._sound_at.pop(key, None)
                    if subject := self._stale.pop(key):
                        await self.incidents.cleared(IncidentKind.STREAM_STALE, subject)
                await self._changed.wait()

    def _notice(self, change: Change) -> None:
        if change.keys(STREAM):
            self._changed.set()

    async def _look_after(self, stream: StreamDef) -> None:
        if is_housed(self.env, stream):
            await self._judge(stream)
        elif not await self._relocate(stream):
            await self._report(
                stream,
                f'warehouse "{stream.warehouse}" is no longer in the config. Run its CREATE OR '
                "REPLACE STREAM in the warehouse that has its database",
            )

    async def _relocate(self, stream: StreamDef) -> bool:
        """Follow a warehouse that was renamed in the config, if just one holds the stream."""
        homes = []
        for warehouse in map(self.env.warehouse, self.env.config.warehouses):
            async with warehouse.connect() as connection:
                entry = await registry.find(registry.capture_of(connection, stream.name))
            if entry and not registry.is_foreign(entry.layout, self.env.store.id):
                homes.append(warehouse.name)
        if len(homes) != 1:
            return False
        async with self.env.catalog.edit(Principal(SYSTEM)) as edit:
            if edit.require(STREAM, stream.name).definition == stream:
                edit.redefine(STREAM, replace(stream, warehouse=homes[0]))
        log.info("stream moved", stream=str(stream.name), warehouse=homes[0])
        return True

    async def _judge(self, stream: StreamDef) -> None:
        key, version = stream.name.key, self._version_of(stream)
        if version and version == self._sound_at.get(key) and key not in self.problems:
            return
        self._sound_at.pop(key, None)
        async with self.env.warehouse(stream.warehouse).connect() as connection:
            try:
                is_at_rest = await self._maintain(stream, connection)
                reason = (await status(stream, connection, self.env.clock.now())).stale_reason
                if is_at_rest and not reason:
                    self._sound_at[key] = version
            except ConnectionLost:
                raise
            except HeadraceError as error:
                if isinstance(error, WarehouseError) and error.code in _TRANSIENT:
                    return
                reason = self.problems[key] = error.message
        await self._report(stream, reason or self.problems.get(key))

    async def _settle_abandoned(self, stream: StreamDef, entry: registry.Entry) -> None:
        """A batch that is marked in two rounds may be that of a copy which will never return."""
        batch = await batches.of(entry)
        if batch and self._batches.get(stream.name.key) == batch:
            await delivery.settle(stream, connector(self.env))
        self._batches[stream.name.key] = batch

    def _version_of(self, stream: StreamDef) -> object:
        """Give a value that stays equal while a stream is idle, and expires at staggered times."""
        version = self._versions[stream.warehouse.casefold()].get(stream_id(stream.name))
        seconds = self.env.clock.now() // SECOND + zlib.crc32(stream.name.key.encode())
        return (stream, version, seconds // _IDLE_SECONDS) if version else None

    async def _report(self, stream: StreamDef, reason: str | None) -> None:
        key, entry = stream.name.key, self.env.catalog.get(STREAM, stream.name)
        if entry is None or entry.definition != stream:
            return
        name, incidents = str(stream.name), self.incidents
        if reason and not self._stale.get(key):
            log.warning("stream is stale", stream=name, reason=reason)
            message = f'Stream "{name}" is stale: {reason.rstrip(".")}.'
            await incidents.raised(
                Incident(IncidentKind.STREAM_STALE, name, message, self._affected(stream))
            )
        elif not reason and self._stale.get(key, name):
            await incidents.cleared(IncidentKind.STREAM_STALE, name)
        self._stale[key] = name if reason else None

    async def refresh_stage(self, stage: Name) -> None:
        """Show a stage's streams the files that it holds now, settled or not."""
        for entry in list(self.env.catalog.of(STREAM).values()):
            stream = entry.definition
            if stream.stage and stream.stage.key == stage.key:
                async with self._listing[stream.name.key]:
                    await self._store(stream, await list_stage(self.env, stage))

    async def _store(self, stream: StreamDef, files: list[ListedFile]) -> None:
        async with self.env.warehouse(stream.warehouse).connect() as connection:
            await directory.refresh(registry.capture_of(connection, stream.name), files)

    async def _maintain(self, stream: StreamDef, connection: Connection) -> bool:
        """Follow schema changes and free space. Return True if nothing is left to do."""
        entry = await registry.entry_of(connection, stream.name)
        if registry.is_foreign(entry.layout, self.env.store.id):
            raise HeadraceError(
                "the stream of that name in the database is another Headrace service's. "
                "Drop this one, and create it under another name."
            )
        if not entry.layout.service:
            await registry.claim(stream, connection, self.env.store.id, is_new=False)
        await self._settle_abandoned(stream, entry)  # first, since its copy may hold the stream
        capture, layout, key = entry.capture, entry.layout, stream.name.key
        found, streams = await entry.follow(seconds=0), connection.streams
        is_at_rest = await streams.look_after(capture, layout, found)
        await capture.tidy(_WORTH_TIDYING)
        if not stream.stage:
            self.problems.pop(key, None)
        if await streams.is_audit_due(capture, layout, found):
            if key not in self._auditing:
                self._auditing.add(key)
                self._group.start_soon(self._audit, stream, layout)
            return False
        return is_at_rest

    async def _audit(self, stream: StreamDef, layout: Layout) -> None:
        """A table's scan may take minutes, so the rounds do not wait for it."""
        try:
            async with (
                self._audit_turns[stream.warehouse.casefold()],
                self.env.warehouse(stream.warehouse).connect() as connection,
            ):
                await connection.streams.audit(registry.capture_of(connection, stream.name), layout)
        except HeadraceError as error:
            log.debug("stream audit failed", stream=str(stream.name), error=error.message)
        except Exception:  # one stream's fault must not stop the service
            log.exception("internal error", stream=str(stream.name))
        finally:
            self._auditing.remove(stream.name.key)

    async def _list(self, buckets: bool, stream: StreamDef) -> None:
        entry = self.env.catalog.get(STAGE, stream.stage) if stream.stage else None
        if not stream.stage or buckets != bool(entry and entry.definition.is_bucket):
            return
        if entry and buckets:  # each request is paid for
            now, last = asyncio.get_running_loop().time(), self._polled.get(stream.name.key)
            if last is not None and now - last < entry.definition.list_every / SECOND:
                return
            self._polled[stream.name.key] = now
        async with self._listing[stream.name.key]:
            await self._compare(stream, stream.stage, is_atomic=buckets)

    async def _compare(self, stream: StreamDef, stage: Name, *, is_atomic: bool) -> None:
        key = stream.name.key
        try:
            files = frozenset(await list_stage(self.env, stage))
        except HeadraceError as error:
            self.problems[key] = error.message
            return
        listed, before, stored = self._listings.get(key, (stream, frozenset(), False))
        if not (stored and listed is stream and files == before):
            judged = [f._replace(settled=is_atomic or f in before) for f in sorted(files)]
            try:
                await self._store(stream, judged)
            except WarehouseError as error:
                if not isinstance(error, ConnectionLost) and error.code not in _TRANSIENT:
                    self.problems[key] = f"its list of files cannot be stored: {error.message}"
                raise
        self.problems.pop(key, None)
        self._listings[key] = (stream, files, is_atomic or files <= before)

    async def _run_rounds(self, warehouse: str, duty: str) -> None:
        loop = asyncio.get_running_loop()
        step, seconds, rest = (
            (self._look_after, ROUND_SECONDS, 3 * _REST_FACTOR)
            if duty == "upkeep"
            else (partial(self._list, duty == "buckets"), LISTING_SECONDS, _REST_FACTOR)
        )
        took = 0.0
        while streams := streams_in(self.env, warehouse):
            began = loop.time()
            if duty == "upkeep" and self.env.node.leads:
                await self._begin_round(warehouse)
            for stream in streams.values() if self.env.node.leads else ():
                try:
                    await step(stream)
                except HeadraceError as error:
                    log.debug("stream upkeep failed", stream=str(stream.name), error=error.message)
                    if isinstance(error, ConnectionLost | StateUnavailable):
                        began = loop.time()
                        break
                except Exception:  # one stream's fault must not stop the service
                    log.exception("internal error", stream=str(stream.name))
            # One slow round may only have waited for a lock.
            before, took = took, loop.time() - began
            await asyncio.sleep(min(max(seconds, min(before, took) * rest), _LONGEST_REST))
        self._served.remove((warehouse, duty))

    async def _begin_round(self, warehouse: str) -> None:
        self._versions.pop(warehouse, None)
        with suppress(HeadraceError):
            async with self.env.warehouse(warehouse).connect() as connection:
                self._versions[warehouse] = await connection.streams.begin_round()

    def _affected(self, stream: StreamDef) -> tuple[str, ...]:
        catalog = self.env.catalog
        roots = {catalog.root_of(task).name.key for task in gated_on(self.env, stream.name)}
        return tuple(sorted(each.key for root in roots for each in catalog.schedules_of(root)))
