"""A stream's definition, and what it holds."""

from dataclasses import dataclass
from enum import Enum

from engine.model.names import Name, TableName
from engine.model.objects import ObjectKind
from engine.model.time import DAY

DEFAULT_STALE_AFTER = 14 * DAY


class StreamMode(Enum):
    STANDARD = "standard"  # the net change to each row
    APPEND_ONLY = "append_only"  # rows as they were inserted
    APPEND = "append"  # the final state of each row that was inserted or updated
    CDC = "cdc"  # every state that each row passed through


@dataclass(frozen=True, slots=True)
class StreamDef:
    """A stream on a `table` or on a `stage`. Its changes live in the warehouse."""

    name: Name
    warehouse: str
    table: TableName | None = None
    stage: Name | None = None
    mode: StreamMode = StreamMode.STANDARD
    show_initial_rows: bool = False
    #: The columns that identify a row, as they were written. By default, the primary key's.
    key: tuple[str, ...] = ()
    #: The relation that presents it, as the warehouse's catalog spells it.
    view: TableName | None = None
    #: Its AT or AS OF clause, as it was written.
    start: str | None = None
    comment: str | None = None
    stale_after: int = DEFAULT_STALE_AFTER
    stale_after_rows: int | None = None


@dataclass(frozen=True, slots=True)
class Backlog:
    """The changes to rows that wait in a stream, and the instant of the oldest."""

    size: int
    oldest: int | None

    def stale_reason(self, stream: StreamDef, now: int) -> str | None:
        if stream.stale_after_rows is not None and self.size > stream.stale_after_rows:
            return f"{self.size:,} changes wait, over the limit of {stream.stale_after_rows:,}"
        if self.oldest is not None and now - self.oldest > stream.stale_after:
            return "its oldest change has waited longer than STALE_AFTER"
        return None


STREAM: ObjectKind[StreamDef] = ObjectKind("stream", StreamDef)
