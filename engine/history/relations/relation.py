"""What a history view or table function is, and what a query asks of one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.history.relations.viewer import Viewer
from engine.history.translation.values import Kind, Value

Record = Mapping[str, Any]

#: Every other number in the history is whole.
_WITH_FRACTIONS = frozenset({"credits_used"})


class Filter(NamedTuple):
    """A pushed-down condition: no row that fails it can matter to the query."""

    column: str
    #: IN, <, <=, > or >=.
    operator: str
    values: Sequence[Any]
    #: A row in which the column is NULL passes too.
    or_null: bool = False


class Top(NamedTuple):
    """A pushed-down LIMIT, which holds only if every filter is applied. `column` is ORDER BY."""

    rows: int
    column: str | None = None
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True, slots=True)
class Request:
    """A relation may ignore `filters` and `top`, since the query applies them again."""

    viewer: Viewer
    columns: Sequence[str]
    arguments: Mapping[str, Any]
    filters: Sequence[Filter] = ()
    top: Top | None = None


@dataclass(frozen=True, slots=True)
class Relation:
    """A view or a table function of the history."""

    columns: Mapping[str, Kind]
    #: Yields rows with the requested columns, in that order.
    rows: Callable[[Request], Iterable[Sequence[Any]]]
    #: A table function's, in the order in which they may be given without names. A view has None.
    parameters: Mapping[str, Kind] | None = None

    def value(self, column: str) -> Value:
        """Give a column's type, with no SQL."""
        kind = self.columns[column]
        return Value("", kind, is_whole=kind is Kind.NUMBER and column not in _WITH_FRACTIONS)


@dataclass(eq=False)
class Source:
    """One use of a relation in a query. It gets a scratch table of its own."""

    table: str
    relation: Relation
    arguments: Mapping[str, Value]
    used: set[str] = field(default_factory=set)
    #: Filters that are yet to be worked out: a column, an operator and a query for the values.
    conditions: list[tuple[str, str, str]] = field(default_factory=list)
    top: Top | None = None
    #: What the reader of the query's result has no use for, whatever the query says.
    floor: Filter | None = None
    #: It is compared with a constant, so it is likely to be small.
    is_narrowed: bool = False
