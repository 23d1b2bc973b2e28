"""The table of the databases that can be warehouses. Other code never names one."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from engine.warehouse.executor import Executor


class Database(NamedTuple):
    #: Its package in `engine.executors`, which is imported when it is first used.
    package: str
    #: A URL as messages show it. One with three slashes names a file.
    example: str
    other_schemes: tuple[str, ...] = ()
    #: Headrace's own state can be kept in it.
    holds_state: bool = False

    @property
    def is_file(self) -> bool:
        return ":///" in self.example


#: By dialect, which is the scheme of its URLs and its `type` in SHOW WAREHOUSES.
DATABASES = {
    "postgresql": Database("postgres", "postgresql://user@host/database", ("postgres",), True),
    "mysql": Database("mysql", "mysql://user@host/database", ("mariadb",)),
    "sqlite": Database("sqlite", "sqlite:///file.db", holds_state=True),
    "duckdb": Database("duckdb", "duckdb:///file.duckdb"),
}


@cache
def executor_of(dialect: str) -> "Executor":
    module = import_module(f"engine.executors.{DATABASES[dialect].package}.executor")
    executor: Executor = module.EXECUTOR
    return executor
