"""A named database connection, as the config declares it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from engine.model.errors import HeadraceError
from engine.warehouse.databases import DATABASES, executor_of

if TYPE_CHECKING:
    from engine.warehouse.executor import Executor

#: The dialect of a warehouse whose URL only the workers have.
REMOTE = "remote"


@dataclass(frozen=True, slots=True)
class WarehouseDef:
    name: str
    #: A file, or a server's URL. The URL may hold a password, so it is never shown.
    address: Path | str = field(repr=False)
    #: Its key in DATABASES, or REMOTE.
    dialect: str
    max_concurrency: int = 10
    #: The most that sessions hold at once, on each node. Those of tasks come on top.
    max_session_connections: int = 20
    receipts: bool = True
    #: What an hour of a task's time counts as, at the smallest size.
    credits_per_hour: float = 1.0
    #: The most that a serverless task's size may ask of the database.
    max_work_mem_mb: int = 256
    max_parallel_workers: int = 4
    #: Its attempts go to the workers that poll this Temporal queue.
    task_queue: str | None = None

    @property
    def task_limit(self) -> int:
        """Tasks on a file run one at a time, so that they never fail on each other's writes."""
        return 1 if isinstance(self.address, Path) else self.max_concurrency

    @property
    def executor(self) -> "Executor | None":
        return None if self.dialect == REMOTE else executor_of(self.dialect)

    @property
    def possible_executors(self) -> list["Executor"]:
        """A warehouse that only workers can reach may be of any kind."""
        return [self.executor] if self.executor else list(map(executor_of, DATABASES))

    @property
    def is_held(self) -> bool:
        return isinstance(self.address, Path) and executor_of(self.dialect).holds_file

    @property
    def files(self) -> list[Path]:
        """The resolved paths of a database that is kept in files."""
        if not isinstance(self.address, Path):
            return []
        path = self.address.resolve()
        return [path, *(Path(f"{path}{suffix}") for suffix in executor_of(self.dialect).side_files)]

    def refuse_copy_to(self, target: "WarehouseDef") -> None:
        """The source's session would wait for the locks of the target's, and not see its rows."""
        if self.name == target.name or (self.files and self.files == target.files):
            raise HeadraceError(
                f'warehouse "{self.name}" is the database that the copy writes. Within one '
                "database, use INSERT .. SELECT.",
                near=[self.name],
            )
