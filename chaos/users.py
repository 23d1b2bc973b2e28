"""What goes on around the service: applications write, files arrive, an operator repairs."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from chaos.application import Application
from chaos.copies import Shop
from chaos.files import FileWriter
from chaos.flows import resynchronise
from chaos.rig import Database, Rig
from engine.model.errors import WarehouseError

_TO_REPAIR = """
    SELECT id FROM {runs} failed WHERE status = 'FAILED' AND parent_run IS NULL
    AND flow NOT LIKE '%doomed' AND NOT EXISTS (SELECT 1 FROM {runs} WHERE continues = failed.id)
"""
#: In the answer to a repair of a run whose changes a later run has processed.
COVERED = "would be processed twice"
_SHOW_STREAMS = {"sql": "SHOW STREAMS", "keep_session": False}


class Users:
    def __init__(self, rig: Rig, seed: int) -> None:
        #: For each warehouse, the files dropped into its inbox, with their numbers of lines.
        self.files: dict[str, dict[str, int]] = {name: {} for name in rig.warehouses}
        #: For each warehouse, the idempotency keys under which a run was asked for.
        self.keys: dict[str, list[str]] = {name: [] for name in rig.warehouses}
        self._rig = rig
        self._chance = random.Random(seed)
        self._stopping = False
        databases = rig.warehouses.items()
        self.applications = {name: Application(each, self._chance) for name, each in databases}
        self.shop = Shop(rig.shop, self._chance) if rig.shop else None
        self.writers = {
            name: FileWriter(rig.archive(name), each, self._chance) for name, each in databases
        }
        #: For each warehouse, the table and the reason whenever a stream was found stale.
        self.stale: dict[str, list[tuple[str, str]]] = {name: [] for name in rig.warehouses}
        #: The failed runs whose repair was refused as `COVERED`.
        self.covered: set[str] = set()
        self._owed: set[tuple[str, str]] = set()

    async def work(self) -> None:
        """Give the flows their input, until `stop`."""
        async with asyncio.TaskGroup() as group:
            for name, database in self._rig.warehouses.items():
                for step, pause in (
                    (self.applications[name].write, 1.5),
                    (self.applications[name].migrate, 1),
                    (self.writers[name].step, 1),
                    (partial(self._drop, database), 2),
                    (partial(self._ask, database), 3),
                ):
                    group.create_task(self._repeat(step, pause))
            if self.shop:
                group.create_task(self._repeat(self.shop.sell, 0.5))
                group.create_task(self._repeat(self.shop.linger, 1))

    def stop(self) -> None:
        self._stopping = True

    async def operate(self) -> None:
        """Resume every failed run, without looking at why it failed, and watch the service."""
        rig = self._rig
        for turn in itertools.count():
            with suppress(WarehouseError):
                failed = await rig.state.rows(_TO_REPAIR.format(runs=rig.table("runs")))
                for run in sorted({run for (run,) in failed} - self.covered):
                    if COVERED in (await rig.sql(f"ALTER RUN '{run}' RETRY") or ""):
                        self.covered.add(run)
            if turn % 2 == 0:
                await self._resynchronise()
            if turn % 10 == 0:
                await rig.request("GET", "/metrics")
                await rig.sql("SHOW RUNS LIMIT 20; SHOW EVENTS; SHOW SINKS")
            await asyncio.sleep(1)

    async def _repeat(self, step: Callable[[int], Awaitable[None]], pause: float) -> None:
        for number in itertools.count(1):
            if self._stopping:
                return
            await step(number)
            await asyncio.sleep(self._chance.uniform(0, 2 * pause))

    async def _resynchronise(self) -> None:
        """Copy a table afresh only if its stream says that it is stale."""
        reply = await self._rig.request("POST", "/api/v1/sql", _SHOW_STREAMS)
        for result in reply.json()["results"] if reply and reply.is_success else ():
            for stream in result["rows"]:
                if stream["stale"]:
                    table, _, name = stream["name"].partition("_")
                    self.stale[name].append((table, stream["stale_reason"]))
                    self._owed.add((table, name))
        for table, name in sorted(self._owed):
            async with self.applications[name].turn, self._rig.operating:
                if not await self._rig.sql(resynchronise(table, name)):
                    self._owed.remove((table, name))

    async def _drop(self, database: Database, number: int) -> None:
        name, lines = f"f{number}", self._chance.randint(1, 40)
        draft = self._rig.inbox(database.name) / f"{name}.part"
        draft.write_text("file,line\n" + "".join(f"{name},{line}\n" for line in range(lines)))
        draft.rename(draft.with_suffix(".csv"))
        self.files[database.name][name] = lines

    async def _ask(self, database: Database, number: int) -> None:
        """Repeat one request until it is answered."""
        key, path = f"{database.name}-{number}", f"/api/v1/flows/{database.name}_asked/runs"
        self.keys[database.name].append(key)
        while True:
            reply = await self._rig.request("POST", path, {"config": {"key": key}}, key)
            if reply is not None and reply.is_success:
                return
            await asyncio.sleep(0.3)
