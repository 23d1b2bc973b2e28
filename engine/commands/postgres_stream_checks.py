"""What `headrace check` says of streams on PostgreSQL."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

from engine.config.config import Config
from engine.executors.postgres.capture import attach
from engine.model.errors import HeadraceError
from engine.model.results import Finding
from engine.streams import registry
from engine.streams.whereabouts import find_table
from engine.warehouse.pool import Warehouses


async def _warnings(entry: registry.Entry) -> list[str]:
    capture = entry.capture
    try:
        shape = (await find_table(capture, entry.layout)).shape
    except HeadraceError as error:
        return [error.message]
    if shape is None:
        return []
    hidden = await attach.hidden_rows(capture.connection, shape)
    missed = await capture.blind_spots(replace(entry.layout, shape=shape))
    return [hidden, *missed] if hidden else missed


async def check_postgres_streams(config: Config, warehouses: Warehouses) -> AsyncIterator[Finding]:
    said = set()  # two warehouses may name one database
    for definition in config.warehouses.values():
        warehouse, findings = warehouses.get(definition), []
        if not definition.address or warehouse.dialect != "postgresql":
            continue
        # The check of the warehouse says why it cannot be reached.
        with suppress(HeadraceError):
            async with warehouse.connect() as connection:
                for entry in await registry.everything(connection):
                    subject = f"stream {entry.layout.name}"
                    findings += [
                        Finding(subject, "warning", each) for each in await _warnings(entry)
                    ]
        for finding in findings:
            if finding not in said:
                said.add(finding)
                yield finding
