"""Read a relation's rows from the state, a page at a time, newest first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from engine.history.relations.relation import Filter, Request, Top
from engine.history.relations.viewer import Viewer
from engine.history.translation.values import Kind
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError
from engine.model.ids import id_floor
from engine.model.names import Name
from engine.model.time import HOUR

MAX_RESULT_LIMIT = 10_000

_PAGE = 2_000
_LARGEST = 1 << 62

#: A condition in the state's SQL, followed by its arguments.
Clause = tuple[Any, ...]


class Column(NamedTuple):
    kind: Kind
    #: Expressions in the state's SQL. With no `make` there is one, and it is the value.
    inputs: Sequence[str]
    #: Called with the viewer and the inputs' values.
    make: Callable[..., Any] | None = None
    #: Finds the rows whose value is among some, where comparing the input would not do.
    search: Callable[[Viewer, Sequence[Any]], Clause] | None = None


def column(kind: Kind, sql: str) -> Column:
    return Column(kind, [sql])


def made(kind: Kind, make: Callable[..., Any], *inputs: str) -> Column:
    return Column(kind, inputs, make)


@lru_cache(maxsize=4096)
def name_of(text: str) -> Name:
    return parse_name(text)


def created_since(key: str, instant: int) -> Clause:
    """Let an index on ids skip what is older, allowing for a clock that was put back."""
    return f"{key} >= ?", id_floor(instant - HOUR)


def result_limit(request: Request, default: int) -> int:
    limit = request.arguments.get("result_limit", default)
    if not (1 <= limit <= MAX_RESULT_LIMIT and limit == int(limit)):
        message = f"RESULT_LIMIT is a whole number from 1 to {MAX_RESULT_LIMIT:,}."
        raise HeadraceError(message, near=["result_limit"])
    return int(limit)


def cut(request: Request, rows: Sequence[Sequence[Any]], limit: int) -> Sequence[Sequence[Any]]:
    if len(rows) > limit and "result_limit" not in request.arguments:
        request.viewer.notices[
            f"The function gave only its newest {limit:,} rows, before any WHERE or GROUP BY. "
            "Raise RESULT_LIMIT, or query a view in snowflake.account_usage."
        ] = None
    return rows[:limit]


@dataclass(frozen=True, slots=True)
class Stored:
    tables: str
    key: str
    columns: Mapping[str, Column]
    #: A row is shown to whoever may monitor the task in any of these.
    tasks: Sequence[str]
    always: str = "TRUE"
    #: Time columns that are never later than the row's creation.
    before_creation: Sequence[str] = ()

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: each.kind for name, each in self.columns.items()}

    def view(self, request: Request) -> Iterator[Sequence[Any]]:
        clauses, limit = self.narrowed(request)
        return self.read(request.viewer, request.columns, clauses, limit)

    def narrowed(
        self, request: Request, loosen: Callable[[Filter], Clause | None] | None = None
    ) -> tuple[list[Clause], int | None]:
        """Return conditions and a limit that leave out no row that the query needs.

        A relation that makes several rows of one gives `loosen`, to find those that have a match.
        """
        viewer, top = request.viewer, request.top
        exact = [self.clause(viewer, each) for each in request.filters]
        clauses = [*filter(None, map(loosen, request.filters) if loosen else exact)]
        if top is None or not all(exact):
            return clauses, None
        if top.column is None:
            return clauses, None if loosen and clauses else top.rows
        edge = self._edge(viewer, top, [*filter(None, exact)])
        if edge and (found := loosen(edge) if loosen else self.clause(viewer, edge)):
            [sql] = self.columns[top.column].inputs
            nulls = f" OR {sql} IS NULL" if top.nulls_first else ""
            clauses.append((f"({found[0]}{nulls})", *found[1:]))
        return clauses, None

    def clause(self, viewer: Viewer, wanted: Filter) -> Clause | None:
        found = self.columns[wanted.column]
        if not wanted.values:
            return ("FALSE",)
        if found.search:
            return found.search(viewer, wanted.values) if wanted.operator == "IN" else None
        if found.make or found.kind not in (Kind.TEXT, Kind.TIME, Kind.NUMBER):
            return None
        [sql], value = found.inputs, wanted.values[0]
        if found.kind is Kind.TEXT:
            return viewer.among(sql, wanted.values)
        if not all(isinstance(each, int) and abs(each) < _LARGEST for each in wanted.values):
            return None
        if wanted.operator == "IN":
            return (f"{sql} IN ({', '.join(map(str, wanted.values))})",)
        test = f"{sql} {wanted.operator} {value}"
        if wanted.column in self.before_creation and wanted.operator in (">", ">="):
            since, floor = created_since(self.key, value)
            return f"{test} AND {since}", floor
        return (test,)

    def read(
        self,
        viewer: Viewer,
        names: Sequence[str],
        clauses: Sequence[Clause],
        limit: int | None = None,
        order: str | None = None,
    ) -> Iterator[Sequence[Any]]:
        """With an `order` other than the key's, there is one page, and `limit` must be given."""
        columns = [self.columns[name] for name in names]
        inputs = [*dict.fromkeys([self.key, *(sql for each in columns for sql in each.inputs)])]
        plan = [(each.make, [inputs.index(sql) for sql in each.inputs]) for each in columns]
        listed = ", ".join(f"{sql} AS c{place}" for place, sql in enumerate(inputs))
        where, args = self._where(viewer, clauses)
        left, after = _LARGEST if limit is None else limit, ""
        last: list[str] = []
        while left > 0:
            size = left if order else min(left, _PAGE)
            sql = f"SELECT {listed} FROM {self.tables} WHERE {where}{after}"
            sql += f" ORDER BY {order or self.key} DESC LIMIT {size}"
            rows = viewer.read(sql, *args, *last)
            for row in rows:
                cells = [*row.values()]
                yield [
                    make(viewer, *[cells[at] for at in places]) if make else cells[places[0]]
                    for make, places in plan
                ]
            if len(rows) < size:
                return
            left, after, last = left - size, f" AND {self.key} < ?", [rows[-1]["c0"]]

    def _edge(self, viewer: Viewer, top: Top, clauses: Sequence[Clause]) -> Filter | None:
        """Find the value beyond which no row can be among the first."""
        found = self.columns[top.column or ""]
        if found.make or found.kind not in (Kind.TIME, Kind.NUMBER) or top.rows > MAX_RESULT_LIMIT:
            return None
        [sql] = found.inputs
        where, args = self._where(viewer, [*clauses, (f"{sql} IS NOT NULL",)])
        rows = viewer.read(
            f"SELECT {sql} AS edge FROM {self.tables} WHERE {where} "
            f"ORDER BY 1 {'DESC' if top.descending else ''} LIMIT 1 OFFSET {max(top.rows - 1, 0)}",
            *args,
        )
        operator = ">=" if top.descending else "<="
        return Filter(top.column or "", operator, [rows[0]["edge"]]) if rows else None

    def _where(self, viewer: Viewer, clauses: Sequence[Clause]) -> tuple[str, list[Any]]:
        """Every read of the state comes through here, and so shows only what the user may see."""
        if not viewer.access.is_admin:
            tests = [viewer.among(sql, viewer.tasks) for sql in self.tasks]
            either = " OR ".join(sql for sql, _ in tests)
            # As a CASE it only filters, and does not tempt the planner from a better index.
            visible = (f"CASE WHEN {either} THEN 1 ELSE 0 END = 1", *(arg for _, arg in tests))
            clauses = [*clauses, visible]
        where = " AND ".join([self.always, *(clause[0] for clause in clauses)])
        return where, [arg for clause in clauses for arg in clause[1:]]
