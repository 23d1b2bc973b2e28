"""What can be wrong with a value, a row or a whole file."""

import json
from dataclasses import dataclass

from engine.model.errors import HeadraceError
from engine.model.words import shown


@dataclass(frozen=True, slots=True)
class Problem:
    """An error in a file. `reason` continues from any value, as "is not a number" does."""

    reason: str
    line: int | None = None
    column: str | None = None
    value: str | None = None

    @property
    def text(self) -> str:
        column = f'column "{self.column}": ' if self.column else ""
        value = "" if self.value is None else f"{json.dumps(self.value, ensure_ascii=False)} "
        return f"{column}{value}{self.reason}"

    def within(self, file: str) -> str:
        return f"{file}, line {self.line}: {self.text}" if self.line else f"{file}: {self.text}"


class BadValue(HeadraceError):
    """A value cannot go in its column. That spoils its row, and no more."""


class Ambiguous(BadValue):
    """A value could be read in two ways. So could others like it, so the file is refused."""


class Refused(HeadraceError):
    """No row of the file may be loaded, whatever ON_ERROR says."""

    def __init__(
        self, reason: str, line: int | None = None, column: str | None = None, value: object = None
    ) -> None:
        self.problem = Problem(reason, line, column, None if value is None else shown(value))
        super().__init__(self.problem.text)


class CutShort(Refused):
    """The file ends too soon, as one does that is still being written."""


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(f'"{shown(name)}"' for name in names[:8]) + more
