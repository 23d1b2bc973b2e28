"""How the values of one file are to be read: the options given, and defaults for its kind."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from engine.language.options.copy import LoadOptions
from engine.warehouse.executor import Executor


class Quoted(str):
    """A field whose quotes protect its spaces, or say that it is empty and not NULL."""

    __slots__ = ()


class Bold(str):
    """A cell that a sheet shows in bold, as it does a header's."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Style:
    """How the values of one file are read: the load's options, and defaults for its format."""

    options: LoadOptions
    executor: Executor
    zone: tzinfo
    #: Whether cells are typed by people, and so may be padded, or empty for NULL.
    is_grid: bool = True
    #: Whether 1.234 may be taken for a little over one when nothing says otherwise. Files with
    #: semicolons, and text in a spreadsheet, come as often from where it is over a thousand.
    presumes_point: bool = True
    #: Whether that gives way in a column that has whole numbers too, such as 980 and 1.250.
    doubts_point: bool = False
    #: A workbook's day zero.
    epoch: datetime | None = None
    #: Whether a date column may take the day from a date and time.
    drops_time: bool = False

    @property
    def trims(self) -> bool:
        return self.is_grid if (given := self.options.trim_space) is None else given

    @property
    def empty_is_null(self) -> bool:
        return self.is_grid if (given := self.options.empty_field_as_null) is None else given

    @property
    def nulls(self) -> frozenset[str]:
        given = self.options.null_if
        return frozenset(["\\N"] if given is None and self.is_grid else given or ())

    @property
    def truncates(self) -> bool:
        given = self.options.truncatecolumns
        return not self.options.enforce_length if given is None else given
