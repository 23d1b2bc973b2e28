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
from engine.model.names import Name
from engine.store.queries.history_views import NO_ROWS, Clause, HistoryTable, all_of

MAX_RESULT_LIMIT = 10_000

_PAGE = 2_000
_LARGEST = 1 << 62


class Column(NamedTuple):
    kind: Kind
    #: Fields of the stored rows. With no `make` there is one, and it is the value.
    inputs: Sequence[str]
    #: Called with the viewer and the inputs' values.
    make: Callable[..., Any] | None = None
    #: Finds the rows whose value is among some, where comparing the input would not do.
    search: Callable[[Viewer, Sequence[Any]], Clause] | None = None


def column(kind: Kind, field: str) -> Column:
    return Column(kind, [field])


def derived(kind: Kind, make: Callable[..., Any], *inputs: str) -> Column:
    return Column(kind, inputs, make)


@lru_cache(maxsize=4096)
def name_of(text: str) -> Name:
    return parse_name(text)


def result_limit(request: Request, default: int) -> int:
    limit = request.arguments.get("result_limit", default)
    if not (1 <= limit <= MAX_RESULT_LIMIT and limit == int(limit)):
        message = f"RESULT_LIMIT is a whole number from 1 to {MAX_RESULT_LIMIT:,}."
        raise HeadraceError(message, near=["result_limit"])
    return int(limit)


def apply_limit(
    request: Request, rows: Sequence[Sequence[Any]], limit: int
) -> Sequence[Sequence[Any]]:
    if len(rows) > limit and "result_limit" not in request.arguments:
        if request.viewer.is_copy:
            raise HeadraceError(
                f"the function gives only its newest {limit:,} rows, so the copy would miss the "
                "rest. Query a view in snowflake.account_usage, or give a RESULT_LIMIT."
            )
        request.viewer.notices[
            f"The function gave only its newest {limit:,} rows, before any WHERE or GROUP BY. "
            "Raise RESULT_LIMIT, or query a view in snowflake.account_usage."
        ] = None
    return rows[:limit]


@dataclass(frozen=True, slots=True)
class StoredRelation:
    """The columns of a relation whose rows are in the state."""

    table: HistoryTable
    columns: Mapping[str, Column]
    #: Time columns that are never later than the row's creation.
    before_creation: Sequence[str] = ()

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: each.kind for name, each in self.columns.items()}

    def view(self, request: Request) -> Iterator[Sequence[Any]]:
        clauses, limit = self.pushed_down(request)
        return self.read(request.viewer, request.columns, clauses, limit)

    def pushed_down(
        self, request: Request, loosen: Callable[[Filter], Clause | None] | None = None
    ) -> tuple[list[Clause], int | None]:
        """Return conditions and a limit that leave out no row that the query needs.

        If a stored row yields several, `loosen` finds the stored rows of which any may match.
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
            [field] = self.columns[top.column].inputs
            clauses.append(self.table.or_null(found, field) if top.nulls_first else found)
        return clauses, None

    def clause(self, viewer: Viewer, wanted: Filter) -> Clause | None:
        found = self.columns[wanted.column]
        if not wanted.values:
            return NO_ROWS
        if found.search:
            return found.search(viewer, wanted.values) if wanted.operator == "IN" else None
        if found.make or found.kind not in (Kind.TEXT, Kind.TIME, Kind.NUMBER):
            return None
        [field] = found.inputs
        if found.kind is Kind.TEXT:
            return self.table.among(viewer.store, field, wanted.values)
        if not all(isinstance(each, int) and abs(each) < _LARGEST for each in wanted.values):
            return None
        test = self.table.compare_whole(field, wanted.operator, wanted.values)
        if wanted.column in self.before_creation and wanted.operator in (">", ">="):
            test = all_of(test, self.table.created_since(wanted.values[0]))
        return self.table.or_null(test, field) if wanted.or_null else test

    def read(
        self,
        viewer: Viewer,
        names: Sequence[str],
        clauses: Sequence[Clause],
        limit: int | None = None,
        sort_by: str | None = None,
    ) -> Iterator[Sequence[Any]]:
        """With a field to `sort_by` before the id, there is one page, and `limit` must be given."""
        columns = [self.columns[name] for name in names]
        fields = [*dict.fromkeys(["id", *(field for each in columns for field in each.inputs)])]
        plan = [(each.make, [*map(fields.index, each.inputs)]) for each in columns]
        where = visible = self._visible(viewer, clauses)
        left, order = _LARGEST if limit is None else limit, [*filter(None, [sort_by, "id"])]
        while left > 0:
            size = left if sort_by else min(left, _PAGE)
            rows = viewer.read(self.table.page(fields, where, size, order))
            for row in rows:
                cells = [*row.values()]
                yield [
                    make(viewer, *[cells[at] for at in places]) if make else cells[places[0]]
                    for make, places in plan
                ]
            if len(rows) < size:
                return
            left, where = left - size, [*visible, self.table.compare("id", "<", cells[0])]

    def _edge(self, viewer: Viewer, top: Top, clauses: Sequence[Clause]) -> Filter | None:
        """Turn ORDER BY .. LIMIT into a filter, from the last value that the limit lets in."""
        found = self.columns[top.column or ""]
        if found.make or found.kind not in (Kind.TIME, Kind.NUMBER) or top.rows > MAX_RESULT_LIMIT:
            return None
        [field], visible = found.inputs, self._visible(viewer, clauses)
        rows = viewer.read(self.table.nth(field, visible, max(top.rows - 1, 0), top.descending))
        operator = ">=" if top.descending else "<="
        return Filter(top.column or "", operator, [rows[0]["value"]]) if rows else None

    def _visible(self, viewer: Viewer, clauses: Sequence[Clause]) -> Sequence[Clause]:
        """Every read of rows comes through here, and so shows only what the user may see."""
        if viewer.access.is_admin:
            return clauses
        return [*clauses, self.table.of_tasks(viewer.store, viewer.tasks)]
