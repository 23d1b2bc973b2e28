"""One open DuckDB file, which all of this process's connections to it share."""

import asyncio
import threading
from pathlib import Path
from weakref import WeakValueDictionary

import duckdb

from engine.model.errors import ConnectionLost
from engine.warehouse.connection import LOCK_TIMED_OUT

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Otherwise a table's name could mean a variable of this program.
    "python_enable_replacements": False,
}
_LOCK_CONFIG = "SET allowed_configs = ['TimeZone']; SET lock_configuration = true"

_open: dict[Path, "Database"] = {}
_opening = threading.Lock()


class Database:
    """It holds the file's lock from its first connection until its last one closes.

    `join` and `leave` block.
    """

    def __init__(self, path: Path) -> None:
        try:
            self.root = duckdb.connect(path, config=_CONFIG)
            self.root.execute(_LOCK_CONFIG)
        except duckdb.PermissionException:  # it would have read the file through an extension
            raise ConnectionLost(f'"{path}" is not a DuckDB database.') from None
        except duckdb.Error as error:
            said = str(error).partition("\n")[0].partition(". See also")[0]
            if "Conflicting lock" in said:
                said = f"another process holds the file, and DuckDB allows only one. {said}"
                raise ConnectionLost(said, LOCK_TIMED_OUT) from None
            raise ConnectionLost(said if str(path) in said else f"{said}: {path}") from None

        #: After a fatal error DuckDB refuses everything until the file is opened again.
        self.is_broken = False
        #: A name for each transaction that is open, by its connection's id.
        self.transactions: dict[str, str] = {}
        #: By the statement that they begin with, the turn for which transactions wait.
        self.turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._path = path
        self._inode = path.stat().st_ino
        self._users = 0

    @property
    def is_usable(self) -> bool:
        """Writes to a file that was deleted or replaced would be lost in silence."""
        try:
            return not self.is_broken and self._path.stat().st_ino == self._inode
        except OSError:
            return False

    @staticmethod
    def join(path: Path) -> "Database":
        path = path.resolve()
        with _opening:
            if path in _open and not _open[path].is_usable:
                _open[path]._close()
            if path not in _open:
                _open[path] = Database(path)
            _open[path]._users += 1
            return _open[path]

    def leave(self) -> None:
        with _opening:
            self._users -= 1
            if not self._users and _open.get(self._path) is self:
                self._close()

    def _close(self) -> None:
        self.is_broken = True
        _open.pop(self._path).root.close()
