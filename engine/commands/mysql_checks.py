"""What `headrace check` says of a MySQL server's settings and grants for streams."""

from collections.abc import AsyncIterator
from contextlib import suppress

from engine.config.config import Config
from engine.executors.mysql.capture import audit
from engine.executors.mysql.capture.attachment import distrusts_triggers, trust_advice
from engine.executors.mysql.capture.objects import NO_PROCESS
from engine.executors.mysql.connection import MysqlConnection
from engine.model.errors import HeadraceError
from engine.model.results import Finding
from engine.streams import registry
from engine.warehouse.pool import Warehouses


async def check_mysql(config: Config, warehouses: Warehouses) -> AsyncIterator[Finding]:
    """Nothing here is an error, since the warehouse may never have a stream to create or follow."""
    for definition in config.warehouses.values():
        warehouse, warnings = warehouses.get(definition), []
        if warehouse.dialect == "mysql" and definition.address:
            with suppress(HeadraceError):  # another check reports a server that is out of reach
                async with warehouse.connect() as connection:
                    if isinstance(connection, MysqlConnection):
                        warnings = [each async for each in _warnings(connection)]
        for warning in warnings:
            yield Finding(f"warehouse {definition.name}", "warning", warning)


async def _warnings(session: MysqlConnection) -> AsyncIterator[str]:
    if await distrusts_triggers(session):
        yield f"no stream can be created, or follow a change to its table: {trust_advice(session)}"
    streams = await registry.everything(session)
    if streams and not await audit.storage_ids(session, streams[0].capture.own_name("changes")):
        yield NO_PROCESS
