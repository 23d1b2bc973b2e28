"""A task's definition."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import ObjectKind
from engine.model.options import Settings
from engine.model.time import DAY, HOUR, MILLISECOND, parse_duration

LONGEST_TIMEOUT = 7 * DAY
SIZES = ("XSMALL", "SMALL", "MEDIUM", "LARGE", "XLARGE", "XXLARGE")

_ALIASES = {"X2LARGE": "XXLARGE", "2XLARGE": "XXLARGE"} | dict(
    zip(("XS", "S", "M", "L", "XL", "XXL"), SIZES, strict=True)
)


@dataclass(frozen=True)
class TaskDef:
    name: Name
    body: str
    after: tuple[Name, ...] = ()
    #: The root of the flow that this task is the finalizer of.
    finalize: Name | None = None
    condition: str | None = None
    #: Checked values by lower-case name, as they are stored and shown. Read them in `settings`.
    options: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.options)

    @property
    def is_root(self) -> bool:
        return not self.after and self.finalize is None

    @property
    def links(self) -> tuple[Name, ...]:
        """The tasks through which this one belongs to its flow."""
        return (*self.after, self.finalize) if self.finalize else self.after

    @property
    def warehouse(self) -> str | None:
        """None makes the task serverless."""
        return self.settings.warehouse

    @property
    def autocommit(self) -> bool:
        return self.settings.autocommit

    @property
    def retries(self) -> int:
        return self.settings.retries

    @property
    def timeout(self) -> int:
        milliseconds = self.settings.user_task_timeout_ms
        return HOUR if milliseconds is None else milliseconds * MILLISECOND or LONGEST_TIMEOUT

    def retry_delay(self, failures: int) -> int:
        """The pause after the nth failure in a row. Doubling stops at an hour."""
        first = parse_duration(self.settings.retry_delay)
        return max(first, min(first << (failures - 1), HOUR))


TASK: ObjectKind[TaskDef] = ObjectKind("task", TaskDef)


def parse_size(value: object) -> str:
    word = re.sub(r"[-_ ]", "", str(value)).upper()
    size = _ALIASES.get(word, word)
    if size not in SIZES:
        raise HeadraceError(f'"{value}" is not one of {", ".join(SIZES)}.')
    return size
