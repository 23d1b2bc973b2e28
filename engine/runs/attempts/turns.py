"""Wait until a task may start."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from engine.runs.environment import Environment
from engine.warehouse.pool import Warehouse


@asynccontextmanager
async def turn(env: Environment, name: str | None) -> AsyncIterator[Warehouse]:
    """Hold a slot in a warehouse, among all the nodes and, unless workers run it, in this process.

    A reload may come during the wait, so this yields the warehouse as the config now has it.
    """
    while True:
        awaited = env.warehouse(name)
        queue = awaited.definition.task_queue
        async with (
            awaited.slot(),
            nullcontext() if queue else env.slots,
            env.node.slot(awaited.name.casefold(), awaited.limit),
        ):
            current = env.warehouse(name)
            if current.slots is awaited.slots and current.definition.task_queue == queue:
                yield current
                return
