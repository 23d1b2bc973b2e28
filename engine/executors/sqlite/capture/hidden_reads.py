"""Notice a hidden read of a stream in the triggers that SQLite says a statement would fire."""

import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache

from engine.model.streams import StreamDef
from engine.streams.hidden_reads import Code, HiddenReads, find_read, reached, read_code
from engine.warehouse.connection import Connection

_TRIGGERS = """
    SELECT name, sql FROM (SELECT * FROM sqlite_master UNION ALL SELECT * FROM sqlite_temp_master)
    WHERE type = 'trigger' AND name NOT GLOB '_headrace_*'
"""


class SqliteHiddenReads(HiddenReads):
    @asynccontextmanager
    async def _refusing(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AsyncIterator[str]:
        if streams and codes[0].writing:
            await _refuse_triggers(self._connection, text, streams)
        yield text


async def _refuse_triggers(connection: Connection, text: str, streams: Sequence[StreamDef]) -> None:
    """EXPLAIN is asked only if some trigger does read one of the streams."""
    triggers = {name: _trigger(name, sql) for name, sql in await connection.fetch(_TRIGGERS)}
    together = Code("a trigger", [t for each in triggers.values() for t in each.tokens], True)
    if not find_read(await reached([together], connection, streams), streams):
        return
    # The driver would reuse a program from before a change of schema if the text were the same.
    program = await connection.fetch(f"/* {uuid.uuid4()} */ EXPLAIN {text}")
    titles = {operand for _, opcode, _, _, _, operand, *_ in program if opcode == "Init"}
    fired = [code for name, code in triggers.items() if f"-- TRIGGER {name}" in titles]
    if refusal := find_read(await reached(fired, connection, streams), streams):
        raise refusal


@lru_cache(maxsize=256)
def _trigger(name: str, sql: str) -> Code:
    return read_code(f'trigger "{name}"', f"{sql};", writing=True)
