"""An empty SQLite database for one query. It holds only what that query's user may see."""

import resource
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from engine.gates.function import or_null
from engine.history import limits
from engine.history.relations.viewer import Viewer
from engine.history.scratch_functions import AGGREGATES, SCALARS
from engine.history.translation.values import Kind
from engine.model.errors import HeadraceError

_STEPS_BETWEEN_CHECKS = 5_000
_SETUP = "PRAGMA journal_mode = OFF; PRAGMA case_sensitive_like = ON; PRAGMA cache_size = -16000"


class Scratch:
    """It spills into temporary files, which have no name and vanish when it is closed."""

    def __init__(self, viewer: Viewer) -> None:
        self._deadline = viewer.deadline
        self._failure: HeadraceError | None = None
        self._written_before = _bytes_written()
        self._db = db = sqlite3.connect("")
        db.executescript(_SETUP)
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.MAX_VALUE_BYTES)
        db.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 2_000)
        db.set_progress_handler(self._noting(self._check), _STEPS_BETWEEN_CHECKS)
        constants = {"query_time": lambda: viewer.now, "service_zone": lambda: viewer.zone.key}
        lenient = {f"try_{k}": or_null(v) for k, v in SCALARS.items() if k.startswith("read_")}
        for name, function in (SCALARS | constants | lenient).items():
            db.create_function(name, -1, self._scalar(function), deterministic=True)
        for name, kind in AGGREGATES.items():
            noted: Any = type(name, (kind,), {"step": self._noting(kind.step)})
            db.create_aggregate(name, -1, noted)

    def close(self) -> None:
        self._db.close()

    def load(
        self,
        table: str,
        kinds: Iterable[Kind],
        places: Sequence[int],
        rows: Iterable[Sequence[Any]],
    ) -> None:
        """Make a table, and fill the columns at `places`. The others stay NULL."""
        collations = (" COLLATE NOCASE" if kind is Kind.NAME else "" for kind in kinds)
        columns = ", ".join(f"c{place}{each}" for place, each in enumerate(collations))
        names, marks = ", ".join(f"c{place}" for place in places), ", ".join("?" * len(places))
        with self._explained():
            self._db.execute(f"CREATE TABLE {table} ({columns})")
            self._db.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)
            self._db.execute(f"ANALYZE {table}")

    def rows(self, sql: str) -> Iterator[Sequence[Any]]:
        with self._explained():
            yield from self._db.execute(sql)

    def _check(self) -> None:
        self._deadline.check()
        if _bytes_written() - self._written_before > limits.MAX_SCRATCH_BYTES:
            raise HeadraceError(
                f"a history query has {limits.MAX_SCRATCH_BYTES >> 20:,} MB of temporary space, "
                "and this one needs more. Narrow it, and give each join a condition."
            )

    def _scalar(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            self._deadline.check()  # a few slow calls could come between SQLite's own checks
            return None if None in args else function(*args)

        return self._noting(call)

    def _noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The sqlite3 module drops an exception's message, so keep it."""

        def call(*args: Any) -> Any:
            try:
                return function(*args)
            except HeadraceError as error:
                self._failure = error
                raise

        return call

    @contextmanager
    def _explained(self) -> Iterator[None]:
        self._failure = None
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure or _explain(str(error)) from None


def _explain(message: str) -> HeadraceError:
    if "user-defined" in message or "too big" in message:
        return HeadraceError("a value in this history query is too large, or out of range.")
    if "stack overflow" in message or "too large" in message:
        return limits.too_complex()
    if "misuse of" in message or "not allowed in" in message:
        return HeadraceError(
            "an aggregate or a window function is out of place. Filter on an aggregate with "
            "HAVING, and on a window function with QUALIFY."
        )
    return HeadraceError(f"this history query failed: {message}.")


def _bytes_written() -> int:
    """SQLite cannot cap the files of its sorts, but Linux counts each thread's writes."""
    thread = getattr(resource, "RUSAGE_THREAD", None)
    return 0 if thread is None else resource.getrusage(thread).ru_oublock * 512
