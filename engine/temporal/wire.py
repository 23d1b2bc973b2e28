"""How our messages lie in Temporal's payloads: as JSON, compressed once they are large."""

import math
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Self, TypeVar
from uuid import UUID

from pydantic import TypeAdapter, ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from engine.model.errors import (
    ConnectionLost,
    Forbidden,
    HeadraceError,
    NotFound,
    OutcomeUnknown,
    RowsKept,
    Skipped,
    Stopped,
    WarehouseError,
)
from engine.model.names import TableName
from engine.model.results import Result
from engine.store.queries.objects import adapter
from engine.warehouse.connection import Column, Table
from engine.warehouse.rows import Rows

#: Temporal refuses a payload of over 2 MiB.
MAX_BYTES = 2_000_000

_COMPRESS_ABOVE = 32_768
_PLAIN, _COMPRESSED = b"json/plain", b"json/zlib"
_T = TypeVar("_T")
_adapter: Callable[[Any], TypeAdapter[Any]] = adapter

_ERRORS = (
    *(ConnectionLost, WarehouseError, Forbidden, NotFound),
    *(RowsKept, OutcomeUnknown, Skipped, Stopped),
)
_RECORDS = {kind.__name__: kind for kind in (Column, Result, Table, TableName)}
# A datetime is a date too, so it comes first.
_SCALARS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, lambda value: b64encode(value).decode(), b64decode),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime, str, datetime.fromisoformat),
    "date": (date, str, date.fromisoformat),
    "time": (time, str, time.fromisoformat),
    "interval": (timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: timedelta(*v)),
}


class TooLarge(HeadraceError):
    """A message is beyond what Temporal carries."""


@dataclass(frozen=True, slots=True)
class Problem:
    """An error on its way from a worker."""

    kind: str
    message: str
    code: str | None = None
    offset: int | None = None

    @classmethod
    def of(cls, error: HeadraceError) -> Self:
        kind = next((kind.__name__ for kind in _ERRORS if isinstance(error, kind)), "")
        code, offset = getattr(error, "code", None), getattr(error, "offset", None)
        return cls(kind, error.message, code, offset)

    def error(self) -> HeadraceError:
        kind = next((kind for kind in _ERRORS if kind.__name__ == self.kind), HeadraceError)
        error = kind(self.message)
        if isinstance(error, WarehouseError):
            error.code, error.offset = self.code, self.offset
        return error


def pack(message: object, what: str) -> RawValue:
    data, encoding = _adapter(type(message)).dump_json(message), _PLAIN
    if len(data) > _COMPRESS_ABOVE:
        data, encoding = zlib.compress(data, 3), _COMPRESSED
    if len(data) > MAX_BYTES:
        raise TooLarge(
            f"{what} takes {len(data):,} bytes compressed, and Temporal carries {MAX_BYTES:,}."
        )
    return RawValue(Payload(metadata={"encoding": encoding}, data=data))


def unpack(kind: type[_T], raw: RawValue) -> _T:
    data = raw.payload.data
    try:
        if raw.payload.metadata.get("encoding") == _COMPRESSED:
            data = zlib.decompress(data)
        message: _T = _adapter(kind).validate_json(data)
    except (ValidationError, zlib.error):
        raise HeadraceError(
            "the service and the worker do not understand each other. Run one version on both."
        ) from None
    return message


def tagged(value: Any) -> Any:
    """Turn what goes to or comes from a connection into JSON that keeps its types."""
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    if value is None or is_number or isinstance(value, str):
        return value
    if isinstance(value, list | Rows):
        return [tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [tagged(item) for item in value]}
    if isinstance(value, Mapping):
        return {"dict": [tagged(list(pair)) for pair in value.items()]}
    if (name := type(value).__name__) in _RECORDS:
        return {name: [tagged(getattr(value, field.name)) for field in fields(value)]}
    for name, (kind, write, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {name: write(value)}
    return str(value)


def untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [untagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(name, content)] = value.items()
    if name in _SCALARS:
        return _SCALARS[name][2](content)
    if name in _RECORDS:
        return _RECORDS[name](*untagged(content))
    return (tuple if name == "tuple" else dict)(untagged(content))
