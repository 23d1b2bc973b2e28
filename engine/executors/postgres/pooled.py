"""A PostgreSQL warehouse behind a pooler in transaction mode, such as PgBouncer.

There a server's session is ours for one transaction, and the application's before and after. So
every statement runs in a transaction that begins by putting the borrower's settings in place of
those it finds. It ends, in the same message as its COMMIT, by putting those back.
"""

import json
import re
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from engine.executors.postgres.connection import PostgresConnection
from engine.executors.postgres.session_state import LEFTOVERS, SETTINGS
from engine.executors.postgres.tap import ABOUT_ROWS, ROW, STATUS
from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.store.postgres.connecting import Driver

_T = TypeVar("_T")

_BEGINS = re.compile(r"\s*(begin|start\s+transaction)\b", re.IGNORECASE)
_ENDS = re.compile(
    r"\s*(commit|end|rollback|abort|prepare(?=\s+transaction\b))\b"
    r"(?!\s+prepared\b)(?!(\s+(work|transaction))?\s+to\b)",
    re.IGNORECASE,
)
_UNDOES = re.compile(r"\s*(rollback|abort)\b", re.IGNORECASE)
_PREPARES = re.compile(r"\s*prepare\b", re.IGNORECASE)
_MODES = {
    "transaction_isolation": re.compile(r"\bisolation\b", re.IGNORECASE),
    "transaction_read_only": re.compile(r"\bread\s+(only|write)\b", re.IGNORECASE),
}
_CHAINS = re.compile(r"\band\s+chain\b", re.IGNORECASE)
# pg_settings does not list a setting of the user's own, such as app.tenant.
_CUSTOM = re.compile(r"""\b(?:set(?:\s+session)?\s+"?|set_config\s*\(\s*')(\w+(?:\.\w+)+)""", re.I)
_LIST_ITEM = re.compile(r'"((?:[^"]|"")*)"|([^\s,"]+)')
_LISTS = ("search_path", "temp_tablespaces")
#: The pooler sets these for each client as its URL asks, so RESET ALL would lose them.
_AT_LOGIN = ("application_name", "DateStyle", "TimeZone")
_IDENTITIES = ("session_authorization", "role")
#: These do not decide what a statement such as VACUUM acts on. asyncpg itself sets jit.
_DISPENSABLE = frozenset({"application_name", "jit", "work_mem", "max_parallel_workers_per_gather"})
#: The statement cannot run in a transaction, or it is a procedure that commits.
_NEEDS_NO_TRANSACTION = ("25001", "2D000")

_DEFAULTS = "SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL"


class PooledConnection(PostgresConnection):
    """It has no `session_id`, since each transaction may run in another of the server's."""

    is_pooled = True

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        reported = {name: getattr(driver.get_settings(), name, "") for name in _AT_LOGIN}
        self._at_login = {name: value for name, value in reported.items() if value}
        self._at_login["client_encoding"] = "UTF8"
        #: The borrower's settings, which pass from each of its transactions to the next.
        self._settings = dict(self._at_login)
        self._custom: set[str] = set()
        #: How the open transaction found its session.
        self._found_settings: Mapping[str, str] = {}
        self._found_leftovers: Sequence[str] = ()

    async def execute(self, sql: str, *args: Any) -> int | None:
        return await self._enclosed(sql, partial(super().execute, sql, *args), lambda _: None)

    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        show = partial(super().show, sql, max_rows, max_bytes)
        return await self._enclosed(sql, show, lambda status: Result(message=status))

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        async with self._in_a_transaction():
            await super().execute_many(sql, rows)

    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        async with self._in_a_transaction():
            return await super().fetch(sql, *args)

    async def copy_in(
        self, table: TableName, columns: Sequence[str], data: AsyncIterable[bytes], **options: Any
    ) -> int:
        async with self._in_a_transaction():
            return await super().copy_in(table, columns, data, **options)

    async def configure(self, settings: Mapping[str, str]) -> None:
        if self.in_transaction:
            await super().configure(settings)
        else:
            self._settings |= settings

    async def begin(self, *, snapshot: bool = False, first: str | None = None) -> int | None:
        await self._open("BEGIN ISOLATION LEVEL REPEATABLE READ" if snapshot else "BEGIN")
        return await self.execute(first) if first else None

    async def commit(self, *, last: bool = False) -> None:
        await self._end("COMMIT", quietly=last)

    async def rollback(self) -> None:
        if self._was_cancelled:
            await self._wait_until_idle()
        if self.in_transaction:
            await self._end("ROLLBACK", quietly=True)

    async def has_state(self) -> bool:
        return self._settings != self._at_login

    async def reset(self) -> bool:
        await self.rollback()
        self._settings, self._custom = dict(self._at_login), set()
        self.notices.clear()
        return True

    async def _enclosed(
        self, sql: str, run: Callable[[], Awaitable[_T]], answer: Callable[[str], _T]
    ) -> _T:
        """Run a statement that may be a user's own BEGIN or COMMIT, which `answer` reports."""
        self._custom.update(name.lower() for name in _CUSTOM.findall(sql))
        if self._was_cancelled:
            await self._wait_until_idle()
        if self.in_transaction and _ENDS.match(sql) and not _CHAINS.search(sql):
            return answer(await self._end(sql))
        if _PREPARES.match(sql) or (_ENDS.match(sql) and _CHAINS.search(sql)):
            raise WarehouseError(
                "behind a pooler in transaction mode, PREPARE and AND CHAIN cannot be used."
            )
        if self.in_transaction or _ENDS.match(sql):
            return await run()
        if _BEGINS.match(sql):
            await self._open(sql)
            return answer("BEGIN")
        try:
            async with self._in_a_transaction():
                return await run()
        except WarehouseError as error:
            if error.code not in _NEEDS_NO_TRANSACTION:
                raise
            zone = {"TimeZone"} if error.code == "25001" else set()
            changed = dict(self._settings.items() - self._at_login.items())
            if needed := sorted(changed.keys() - _DISPENSABLE - zone):
                raise WarehouseError(
                    "this statement cannot run in a transaction, and behind a pooler in "
                    f"transaction mode only a transaction can have {', '.join(needed)} set."
                ) from None
        return await run()

    @asynccontextmanager
    async def _in_a_transaction(self) -> AsyncIterator[None]:
        if self.in_transaction:
            yield
            return
        try:
            await self._open("BEGIN")
            yield
            _, lost = await self._close("COMMIT")
        except BaseException:
            await self._undo(None)
            raise
        if lost:
            raise WarehouseError(
                f"the statement ran, but {_gone(lost)} Make and use it between BEGIN and COMMIT."
            )

    async def _open(self, begin: str) -> None:
        """The session's state is read in a separate transaction, to delay the real one's snapshot.

        What is set inside the real one is undone with it, even if it is its COMMIT that fails.
        """
        self._found_leftovers = list(LEFTOVERS)  # so that a failure here drops none
        sets = self._sets(self._settings)
        found, _ = await self._ask(
            f"BEGIN; {self._state_query()}; COMMIT; {begin}\n; {_DEFAULTS}{sets}"
        )
        self._found_settings, self._found_leftovers = found
        for mode, spelled in _MODES.items():  # BEGIN took these from the settings that it found
            default = f"default_{mode}"
            is_set = default in self._found_settings or default in self._settings
            if is_set and not spelled.search(begin):
                [(value,)] = await self.fetch(f"SHOW {default}")
                await self.execute(f"SET {mode} = {self.literal(value)}")

    async def _end(self, end: str, *, quietly: bool = False) -> str:
        status, lost = await self._close(end)
        if lost and not quietly:
            self._note(f"WARNING: {_gone(lost)}")
        return status

    async def _close(self, end: str) -> tuple[str, list[str]]:
        """Return the status of `end`, and what the borrower made that had to be dropped."""
        # Whatever another client had left there is not ours to drop.
        ours = [name for name in LEFTOVERS if name not in self._found_leftovers]
        drops = "".join(f"; {LEFTOVERS[name][1]}" for name in ours)
        restore = "" if _UNDOES.match(end) else f"; {_DEFAULTS}{self._sets(self._found_settings)}"
        (settings, left), status = await self._ask(
            f"{end}\n; {self._state_query()}{drops}{restore}"
        )
        if status != "ROLLBACK":
            self._settings = settings
        return status, [name for name in left if name in ours]

    def _state_query(self) -> str:
        custom = "".join(
            f" UNION ALL SELECT '{name}', nullif(current_setting('{name}', true), '')"
            for name in self._custom
        )
        leftovers = ", ".join(
            f"(SELECT '{name}' FROM {where} LIMIT 1)" for name, (where, _) in LEFTOVERS.items()
        )
        return (
            "SELECT json_build_array((SELECT coalesce(json_strip_nulls("
            f"json_object_agg(name, setting)), '{{}}') FROM ({SETTINGS}{custom}) AS settings),"
            f" array_remove(ARRAY[{leftovers}], NULL))"
        )

    def _sets(self, settings: Mapping[str, str]) -> str:
        """A role comes last, since it may lack the right to set the others."""
        names = [name for name in settings if name not in _IDENTITIES]
        names += [name for name in _IDENTITIES if name in settings]
        return "".join(f"; SET {quote(n)} = {self._value(n, settings[n])}" for n in names)

    def _value(self, name: str, value: str) -> str:
        items = _LIST_ITEM.findall(value) if name in _LISTS else []
        names = [quoted.replace('""', '"') or bare.lower() for quoted, bare in items]
        return ", ".join(map(self.literal, names or [value]))

    async def _ask(self, sql: str) -> tuple[Any, str]:
        """Send statements as one message. Return the session's state, and the first's status."""
        replies = _Replies()
        with self._speaking(replies):
            await self._driver.execute(sql)
        return replies.state, replies.status


class _Replies:
    def __init__(self) -> None:
        self.kinds = ABOUT_ROWS | {STATUS}
        self.state: Any = None
        self.status = ""

    def wants(self, kind: int, size: int) -> bool:
        return kind == STATUS or (kind == ROW and self.state is None)

    def take(self, kind: int, body: bytes) -> None:
        if kind == STATUS:
            self.status, self.kinds = body[:-1].decode(), ABOUT_ROWS
        else:  # the value follows the count of columns, and its own length
            self.state = json.loads(body[6:])


def _gone(lost: Sequence[str]) -> str:
    return (
        f"behind a pooler in transaction mode {' or '.join(lost)} cannot outlive its "
        "transaction, so it is gone."
    )
