"""Wait for a turn in one warehouse or in several."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from engine.runs.environment import Environment
from engine.warehouse.pool import Slots


@asynccontextmanager
async def slots_in(
    env: Environment, names: Sequence[str | None], *, is_task: bool
) -> AsyncIterator[None]:
    """Hold a slot in each warehouse, among all the nodes. A task that runs in the first of them
    also holds one of this process's, unless that has workers.

    All take them in one order, so two copies in opposite directions cannot wait for each other.
    """

    def current() -> list[tuple[Slots, str | None]]:
        return [(each.slots, each.definition.task_queue) for each in map(env.warehouse, names)]

    while True:
        awaited = current()
        ordered = sorted({each.name.casefold(): each for each in map(env.warehouse, names)}.items())
        async with AsyncExitStack() as held:
            for _, warehouse in ordered:
                await held.enter_async_context(warehouse.slots)
            if is_task and not awaited[0][1]:
                await held.enter_async_context(env.slots)
            for key, warehouse in ordered:
                await held.enter_async_context(env.node.slot(key, warehouse.limit))
            if current() == awaited:  # a reload may come during the wait
                yield
                return
