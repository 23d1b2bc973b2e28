"""The warehouses that a worker serves."""

from engine.config.config import Config
from engine.model.errors import ConnectionLost, HeadraceError
from engine.warehouse.pool import Warehouse


class Served:
    """Those that have a `task_queue` and a `url`. The service can reach no other through it."""

    def __init__(self, config: Config, worker: str) -> None:
        self.config = config
        self.worker = worker
        self.warehouses = {
            key: Warehouse(definition)
            for key, definition in config.warehouses.items()
            if definition.task_queue and definition.address
        }
        if not self.warehouses:
            raise HeadraceError(
                f"{config.path}: a worker needs a warehouse that has both a url and a task_queue."
            )

    def get(self, name: str) -> Warehouse:
        if found := self.warehouses.get(name.casefold()):
            return found
        raise ConnectionLost(
            f'worker {self.worker} has no warehouse "{name}" with a url and a task_queue. '
            "Every worker on a queue must declare all of that queue's warehouses."
        )

    def limits(self) -> dict[str, int]:
        """Give each queue, and how many attempts to take from it at once."""
        limits: dict[str, int] = {}
        for warehouse in self.warehouses.values():
            queue = warehouse.definition.task_queue or ""
            room = limits.get(queue, 0) + warehouse.limit
            limits[queue] = min(room, self.config.service.max_concurrency)
        return limits

    async def close(self) -> None:
        for warehouse in self.warehouses.values():
            await warehouse.close()
