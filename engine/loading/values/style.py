"""How the values of one file are to be read: the options given, and defaults for its kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from engine.warehouse.executor import Executor


class Quoted(str):
    """A field whose quotes protect its spaces, or say that it is empty and not NULL."""

    __slots__ = ()


class Bold(str):
    """A cell that a sheet shows in bold, as it does a header's."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Style:
    options: Mapping[str, Any]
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
        return bool(self.options.get("trim_space", self.is_grid))

    @property
    def empty_is_null(self) -> bool:
        return bool(self.options.get("empty_field_as_null", self.is_grid))

    @property
    def nulls(self) -> frozenset[str]:
        return frozenset(self.options.get("null_if", ["\\N"] if self.is_grid else []))

    @property
    def truncates(self) -> bool:
        return bool(self.options.get("truncatecolumns", not self.options.get("enforce_length", 1)))

    def given(self, option: str) -> str | None:
        value = self.options.get(option)
        return None if value == "AUTO" else value
