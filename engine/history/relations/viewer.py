"""What a history query may see of the service."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import wait
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from engine.catalog.access import Access, on_task
from engine.catalog.flow import Member
from engine.history.limits import Deadline
from engine.language.syntax.cursor import parse_name
from engine.model.names import Name
from engine.model.schedules import Schedule
from engine.model.tasks import TASK, TaskDef
from engine.model.users import Privilege
from engine.runs.environment import Environment
from engine.store.base import Row
from engine.store.queries.history_views import Clause, flow_version
from engine.store.queries.objects import adapter

#: The state has three readers, and runs must always find one free.
_READING = threading.Semaphore(2)
_T = TypeVar("_T")


class Viewer:
    """One user's view of the catalog and the state. Made on the loop, used in a query's thread."""

    def __init__(
        self,
        env: Environment,
        access: Access,
        next_tick: Callable[[Schedule], int | None],
        *,
        is_copy: bool = False,
    ) -> None:
        self.catalog = env.catalog
        self.access = access
        self.next_tick = next_tick
        self.now = env.clock.now()
        self.zone = env.config.service.timezone
        self.project = env.config.service.project
        #: The rows go into a table: the query may take long, and must not be cut short.
        self.is_copy = is_copy
        self.deadline = Deadline(is_open=is_copy)
        self.notices: dict[str, None] = {}
        self.store = env.store
        self._loop = asyncio.get_running_loop()
        self._version = lru_cache(maxsize=256)(self._read_version)

    def read(self, query: Clause) -> Sequence[Row]:
        with _READING:
            self.deadline.check()
            return self._wait(self.store.read(*query))

    def on_loop(self, look: Callable[[], _T]) -> _T:
        """Look at the catalog while no edit can be half applied."""

        async def call() -> _T:
            return look()

        return self._wait(call())

    @cached_property
    def tasks(self) -> frozenset[str]:
        """The keys of the existing tasks that the user may monitor."""
        may = self.access.may_on_task
        return self.on_loop(
            lambda: frozenset(key for key in self.catalog.of(TASK) if may(Privilege.MONITOR, key))
        )

    def sees(self, task: str) -> bool:
        return self.access.is_admin or task in self.tasks

    def named(self, text: str, schema: str | None = None) -> list[str]:
        """Return the keys that a name may mean. With no schema, it is looked for in each."""
        name = parse_name(text, self.project)
        keys = []
        if schema and name.in_default_schema:
            name = Name(name.name, schema)
        elif name.in_default_schema and not text.casefold().endswith(f".{name.key}"):
            keys = [key for key in self.tasks if key.endswith(f".{name.key}")]
        if self.sees(name.key):
            return [name.key, *keys]
        if not keys:
            self.on_loop(lambda: self.access.require(on_task(Privilege.MONITOR, name)))
        return keys

    def definition(self, version: str | None, task: str) -> TaskDef | None:
        """Return a task as a run's version of its flow had it."""
        return self._version(version).get(task) if version else None

    def _read_version(self, version: str) -> dict[str, TaskDef]:
        rows = self.read(flow_version(version))
        members = adapter(list[Member]).validate_json(rows[0]["definition"]) if rows else []
        return {member.definition.name.key: member.definition for member in members}

    def _wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            while not wait([future], timeout=0.05).done:
                self.deadline.check()
            return future.result()
        finally:
            future.cancel()
