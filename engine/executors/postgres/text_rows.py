"""Read rows in PostgreSQL's text format.

A value becomes a Python object only where one holds it exactly. Any other stays the text that psql
shows: `infinity`, `24:00:00`, `0044-03-15 BC`, `1 mon`, a range, a bit string. A preview is
for people to read, so there only instants are read, to be shown in the reader's own zone.
"""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from engine.executors.postgres.tap import ABOUT_ROWS, COLUMNS, COPY_DATA, COPY_OUT, ROW
from engine.model.errors import WarehouseError
from engine.warehouse.rows import Row, Rows

Reader = Callable[[str], Any]

ARRAY_ELEMENTS = """
    SELECT e.typarray, CASE e.typbasetype WHEN 0 THEN e.oid ELSE e.typbasetype END
    FROM pg_catalog.pg_type a JOIN pg_catalog.pg_type e ON e.oid = a.typelem
    WHERE a.oid IN ({}) AND e.typarray = a.oid AND e.typdelim = ','
"""

_LENGTH = struct.Struct("!i").unpack_from
_COLUMN = re.compile(rb"([^\0]*)\0.{6}(.{4}).{8}", re.DOTALL)
_SPAN = re.compile(r"(?:(-?\d+) days? ?)?(?:([+-]?)(\d+):(\d\d):(\d\d)(?:\.(\d+))?)?")
_ARRAY_PIECE = re.compile(r'[{}]|"(?:[^"\\]++|\\.)*+"|[^{},]+', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


class TextRows:
    """Receives one statement's rows. Past a limit it calls `stop`, and `failure` says which."""

    kinds = ABOUT_ROWS

    def __init__(self, rows: Rows, encoding: str, stop: Callable[[], None]) -> None:
        self.columns: list[str] = []
        self.failure: WarehouseError | None = None
        self._types: list[int] = []
        self._rows = rows
        self._encoding = encoding
        self._stop = stop

    def wants(self, kind: int, size: int) -> bool:
        if kind in (ROW, COPY_DATA):
            return bool(self._guarded(self._rows.admit, size))
        return not self.failure

    def take(self, kind: int, body: bytes) -> None:
        if kind in (ROW, COPY_DATA):
            self._guarded(self._rows.add, body, len(body))
        elif kind == COLUMNS:
            found = _COLUMN.findall(body, 2)
            self.columns = [name.decode(self._encoding, "replace") for name, _ in found]
            self._types = [int.from_bytes(oid) for _, oid in found]
            self.learn_arrays({})
        elif kind == COPY_OUT:
            self.columns = ["line"]
            self._rows.decode = _bytes if body[0] else partial(_line, self._encoding)

    @property
    def unknown_types(self) -> list[int]:
        return [] if self._rows.previews else [oid for oid in self._types if oid not in _READERS]

    def learn_arrays(self, elements: Mapping[int, int]) -> None:
        """`elements` has the rows of ARRAY_ELEMENTS for the `unknown_types`."""
        arrays = {oid: partial(_array, _READERS.get(item)) for oid, item in elements.items()}
        known = _INSTANT_READERS if self._rows.previews else _READERS
        readers = [arrays.get(oid) or known.get(oid) for oid in self._types]
        self._rows.decode = partial(_row, readers, self._encoding)

    def _guarded(self, step: Callable[..., bool | None], *args: Any) -> bool | None:
        if not self.failure:
            try:
                return step(*args)
            except WarehouseError as error:
                self.failure = error
                self._stop()
        return None


def _row(readers: Sequence[Reader | None], encoding: str, body: bytes) -> Row:
    values: list[Any] = []
    at = 2
    for read in readers:
        (size,) = _LENGTH(body, at)
        at += 4
        if size < 0:
            values.append(None)
            continue
        text = body[at : at + size].decode(encoding, "backslashreplace")
        at += size
        try:
            values.append(read(text) if read else text)
        except (ValueError, OverflowError):
            values.append(text)
    return tuple(values)


def _line(encoding: str, body: bytes) -> Row:
    return (body.decode(encoding, "backslashreplace").removesuffix("\n"),)


def _bytes(body: bytes) -> Row:
    return (body,)


def _binary(text: str) -> bytes | str:
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else text


def _time(text: str) -> time | str:
    return text if text.startswith("24") else time.fromisoformat(text)


def _instant(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _span(text: str) -> timedelta | str:
    """A month has no fixed length, so a timedelta cannot hold one."""
    if not (found := _SPAN.fullmatch(text)):
        return text
    days, sign, hours, minutes, seconds, fraction = found.groups("")
    clock = timedelta(
        hours=int(hours or 0),
        minutes=int(minutes or 0),
        seconds=int(seconds or 0),
        microseconds=int(fraction.ljust(6, "0")),
    )
    return timedelta(int(days or 0)) + (-clock if sign == "-" else clock)


def _array(read: Reader | None, text: str) -> list[Any] | str:
    if not text.startswith("{"):  # it has bounds of its own, which a list would lose
        return text
    nest: list[list[Any]] = [[]]
    for found in _ARRAY_PIECE.finditer(text):
        if (piece := found[0]) == "{":
            nest.append([])
        elif piece == "}":
            nest[-2].append(nest.pop())
        elif piece == "NULL":
            nest[-1].append(None)
        else:
            item = _ESCAPED.sub(r"\1", piece[1:-1]) if piece[0] == '"' else piece
            try:
                nest[-1].append(read(item) if read else item)
            except (ValueError, OverflowError):
                nest[-1].append(item)
    return list(nest[0][0])


# The OID of a built-in type, that of its array, and how to read it. None leaves it as text.
_TYPES: Sequence[tuple[int, int, Reader | None]] = (
    (16, 1000, "t".__eq__),  # boolean
    (17, 1001, _binary),  # bytea
    (19, 1003, None),  # name
    (20, 1016, int),  # bigint
    (21, 1005, int),  # smallint
    (23, 1007, int),  # integer
    (25, 1009, None),  # text
    (26, 1028, int),  # oid
    (114, 199, None),  # json
    (700, 1021, float),  # real
    (701, 1022, float),  # double precision
    (869, 1041, None),  # inet
    (1042, 1014, None),  # character
    (1043, 1015, None),  # character varying
    (1082, 1182, date.fromisoformat),
    (1083, 1183, _time),
    (1114, 1115, datetime.fromisoformat),
    (1184, 1185, _instant),
    (1186, 1187, _span),  # interval
    (1266, 1270, _time),  # time with time zone
    (1700, 1231, Decimal),  # numeric
    (2950, 2951, UUID),
    (3802, 3807, None),  # jsonb
)
_READERS = {oid: read for oid, _, read in _TYPES} | {
    oid: partial(_array, read) for _, oid, read in _TYPES
}
_INSTANT_READERS = {oid: _READERS[oid] for oid in (1184, 1185)}
