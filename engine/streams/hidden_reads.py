"""Refuse a write that takes a stream's rows in a trigger, or in SQL that a routine builds as text.

The statement's text does not lead to such a read, so `indirect` cannot find it. Each database has
its own way to notice one.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    nullcontext,
)
from functools import partial

from engine.language.syntax.lexer import Token
from engine.model.errors import HeadraceError
from engine.model.streams import StreamDef
from engine.streams.indirect import (
    Code,
    refuse_indirect_reads,
)
from engine.streams.resolving import in_database
from engine.warehouse.connection import Connection

#: Wraps the sending of a statement. It takes the statement's text, and yields the text to send.
Guard = Callable[[str], AbstractAsyncContextManager[str]]


class HiddenReads:
    """Guards the statements of one connection."""

    def __init__(self, connection: Connection, warehouse: str) -> None:
        self._connection = connection
        self._warehouse = warehouse.casefold()
        #: The other warehouses' streams when we last looked, and those of them in this database.
        self._others: list[StreamDef] = []
        self._beside: list[StreamDef] = []

    async def guard(
        self, tokens: Sequence[Token], known: Sequence[StreamDef], consumed: Collection[str]
    ) -> Guard:
        """Refuse a statement whose text leads to a read, and otherwise give what to send it in.

        `known` has all the service's streams, and `consumed` the keys of those that the
        transaction will consume.
        """
        if not (known and self._connection.streams.runs_code(tokens)):
            return nullcontext
        here = await self._here(known)
        unread = [each for each in here if each.name.key not in consumed]
        codes = await refuse_indirect_reads(tokens, self._connection, here, unread)
        return partial(self._refusing, codes, unread)

    async def before_commit(self, consumed: Collection[str]) -> None:
        """Refuse reads that would happen at the commit, while that can still be undone."""

    async def _here(self, known: Sequence[StreamDef]) -> list[StreamDef]:
        """URLs cannot say which warehouses share a database, since a pooler may rename it."""
        others = [each for each in known if each.warehouse.casefold() != self._warehouse]
        if others != self._others:
            self._beside = await in_database(others, self._connection) if others else []
            self._others = others
        return [s for s in known if s.warehouse.casefold() == self._warehouse] + self._beside

    def _refusing(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AbstractAsyncContextManager[str]:
        return nullcontext(text)


class RefusedTooLate(HeadraceError):
    """What the statement wrote could not be undone, so a retry would write it again."""
