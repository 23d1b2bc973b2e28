"""Parquet, through pyarrow. A row's number stands in for its line."""

import json
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from io import BufferedReader
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow
from pyarrow import parquet, types

from engine.loading.batches import BATCH_ROWS, Batch, Contents, Wanted
from engine.loading.detect.names import NameMatcher
from engine.loading.formats.objects import open_objects
from engine.loading.formats.parquet_types import column_type
from engine.loading.problems import Refused, listed
from engine.loading.source import BLOCK, Source
from engine.loading.values.readers import Unreadable, as_text
from engine.model.time import to_datetime
from engine.model.words import shown
from engine.warehouse.types import ColumnType, Kind

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_VARIANT = Unreadable("is a VARIANT, which cannot be read. Export the column as JSON text.")
#: A row group up to this size is read whole, and a larger one a page at a time.
_READ_AT_ONCE = 32 * 1024 * 1024
#: Early versions of parquet-mr left the dictionary page's header out of a column's size.
_SLACK = 100
_MAX_DEPTH = 12
# The numbers of fields: in the footer, in a column's metadata, and in a page's header.
_ROW_GROUPS, _COLUMNS, _METADATA = 4, 1, 3
_COLUMN_VALUES, _COLUMN_SIZE, _DATA_OFFSET, _DICTIONARY_OFFSET = 5, 7, 9, 11
_PAGE_SIZE, _DATA_PAGE, _DATA_PAGE_V2, _PAGE_VALUES = 3, 5, 8, 1
# Thrift's types. A boolean field is all in its type, and a boolean in a list takes a byte.
_BOOLEANS, _INTEGERS, _BINARY, _LIST, _STRUCT = (1, 2), (4, 5, 6), 8, 9, 12
_FIXED_SIZES = {1: 1, 2: 1, 3: 1, 7: 8}


def open_parquet(source: Source, wanted: Wanted) -> Contents:
    with _opened(source) as (_, stream):
        by_page = reads_by_page(stream, source.file.size)
    if wanted.options.schema_evolution:
        columns, matcher = columns_of(source), NameMatcher(wanted)
        if new := [name for name, each in columns.items() if each and not matcher.column(name)]:
            raise Refused(f"it has {listed(new)}, which SCHEMA_EVOLUTION has not added.")
    return open_objects(lambda: _batches(source, by_page), wanted)


def columns_of(source: Source) -> dict[str, ColumnType | None]:
    with _opened(source) as (file, _):
        return dict(zip(_names(file), _types(file), strict=True))


def _names(file: Any) -> list[str]:
    names: list[str] = file.schema_arrow.names
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Refused(f"it has more than one column named {listed(repeated)}.")
    return names


def _types(file: Any) -> list[ColumnType | None]:
    leaves = map(file.schema.column, range(len(file.schema)))
    own = {leaf.name: leaf for leaf in leaves if leaf.path == leaf.name}
    return [column_type(field.type, own.get(field.name)) for field in file.schema_arrow]


@contextmanager
def _opened(source: Source, by_page: bool = False) -> Iterator[tuple[Any, Any]]:
    with source.open() as stream:
        try:
            file = parquet.ParquetFile(
                stream,
                buffer_size=BLOCK if by_page else 0,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around outside 1677-2262
                page_checksum_verification=True,
            )
            yield file, stream
        except (pyarrow.ArrowException, ValueError, OverflowError) as error:
            raise Refused(f"it cannot be read as Parquet: {shown(error).rstrip('.')}.") from None


def _batches(source: Source, by_page: bool) -> Iterator[Batch]:
    with _opened(source, by_page) as (file, _):
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        names = _names(file)
        size = sum(group.total_byte_size for group in groups)
        source.check_growth(size)
        rows = sum(group.num_rows for group in groups)  # some writers leave the file's count at 0
        step = max(1, min(BATCH_ROWS, 16 * BLOCK * rows // max(size, 1)))
        leaves = map(file.schema.column, range(len(file.schema)))
        conversions = [conversion(field.type, leaves) for field in file.schema_arrow]
        for place, each in enumerate(_types(file) if source.options.schema_evolution else ()):
            if each and each.kind is Kind.JSON and conversions[place].finish is _from_json:
                conversions[place] = Conversion(conversions[place].type)  # it stays as written
        done = unpacked = 0
        for piece in file.iter_batches(step, use_threads=False):
            unpacked += piece.nbytes  # repeated values make this far more than `size`
            source.check_growth(unpacked)
            columns = map(Conversion.values, conversions, piece.columns)
            records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
            yield Batch(list(range(done + 1, done + 1 + len(records))), records)
            done += len(records)
            source.position = source.file.size * done // max(rows, done, 1)
        if done < max(rows, file.metadata.num_rows):
            raise Refused(f"it is damaged: it has {done:,} rows, fewer than its footer says.")


class Conversion(NamedTuple):
    """Reads what pyarrow alone would change or refuse: casts it to `type`, then calls `finish`."""

    type: Any
    finish: Callable[[Any], Any] | None = None

    def values(self, column: Any) -> list[Any]:
        column = column.cast(self.type)
        try:
            values: list[Any] = column.to_pylist()
            return list(map(self.value, values)) if self.finish else values
        except (OverflowError, ValueError, RecursionError):
            return list(map(self._alone, column))

    def _alone(self, scalar: Any) -> Any:
        try:
            return self.value(scalar.as_py())
        except OverflowError:
            return Unreadable("is outside the years 1 to 9999.")
        except (ValueError, RecursionError) as error:
            return Unreadable(f"cannot be read: {shown(error).rstrip('.')}.")

    def value(self, value: Any) -> Any:
        return value if value is None or self.finish is None else self.finish(value)


def conversion(kind: Any, leaves: Iterator[Any]) -> Conversion:
    """`leaves` yields Parquet's own columns in order. They say things that Arrow's types do not."""
    if isinstance(kind, pyarrow.BaseExtensionType):
        return conversion(kind.storage_type, leaves)
    if types.is_dictionary(kind):
        return conversion(kind.value_type, leaves)
    if types.is_struct(kind):
        parts = {field.name: conversion(field.type, leaves) for field in kind}
        if len(parts) < kind.num_fields:
            raise ValueError("a struct has two fields of one name")
        is_variant = parts.keys() - {"typed_value"} == {"metadata", "value"}
        if is_variant and parts["metadata"].type == parts["value"].type == pyarrow.binary():
            return Conversion(kind, lambda _: _VARIANT)
        return Conversion(
            pyarrow.struct([(name, part.type) for name, part in parts.items()]),
            lambda value: {name: part.value(value[name]) for name, part in parts.items()},
        )
    if types.is_map(kind):
        key, item = conversion(kind.key_type, leaves), conversion(kind.item_type, leaves)
        return Conversion(
            pyarrow.map_(key.type, item.type), lambda pairs: _as_object(pairs, key, item)
        )
    if types.is_nested(kind):
        item = conversion(kind.value_type, leaves)
        if item == Conversion(kind.value_type):
            return Conversion(kind)
        return Conversion(pyarrow.large_list(item.type), lambda items: [*map(item.value, items)])
    return _of_leaf(kind, next(leaves))


def _of_leaf(kind: Any, leaf: Any) -> Conversion:
    if leaf.physical_type == "INT96":  # Spark and Hive write these in UTC, and do not say so
        return Conversion(pyarrow.timestamp("us", "UTC"))
    if finish := _LOGICAL.get(leaf.logical_type.type) or _LOGICAL.get(leaf.converted_type):
        return Conversion(kind, finish)
    if types.is_float16(kind):
        return Conversion(pyarrow.float64())
    if types.is_float32(kind):  # widened, 0.1 would be 0.10000000149
        return Conversion(pyarrow.string(), float)
    if types.is_time(kind):  # pyarrow would give 24:00 as 00:00
        count, scale = pyarrow.type_for_alias(f"int{kind.bit_width}"), _NANOSECONDS[kind.unit]
        return Conversion(count, lambda n: re.sub(r"^(?=\d:)", "0", _from_span(n * scale)))
    if types.is_duration(kind):
        return Conversion(pyarrow.int64(), lambda n: _from_span(n * _NANOSECONDS[kind.unit]))
    if types.is_timestamp(kind) and kind.unit == "ns":
        zone = pyarrow.scalar(0, pyarrow.timestamp("us", kind.tz)).as_py().tzinfo
        return Conversion(pyarrow.int64(), lambda count: _from_instant(count, zone))
    return Conversion(kind)


def _as_object(pairs: list[tuple[Any, Any]], key: Conversion, item: Conversion) -> dict[str, Any]:
    found = {as_text(key.value(name)): item.value(value) for name, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a map has the same key twice")
    return found


def _from_span(nanoseconds: int) -> str:
    micros, nanos = divmod(abs(nanoseconds), 1000)
    text = "-" * (nanoseconds < 0) + as_text(timedelta(microseconds=micros))
    return f"{text}{'' if '.' in text else '.000000'}{nanos:03}" if nanos else text


def _from_instant(nanoseconds: int, zone: tzinfo | None) -> datetime | str:
    """Python's times end at microseconds, so one that has more digits becomes text."""
    micros, nanos = divmod(nanoseconds, 1000)
    moment = to_datetime(micros, zone) if zone else to_datetime(micros).replace(tzinfo=None)
    if not nanos:
        return moment
    text = moment.isoformat(" ", "microseconds")
    return f"{text[:26]}{nanos:03}{text[26:]}"


def _from_json(text: str) -> Any:
    """An object or an array is known for JSON by its bracket, and stays as it was written."""
    return text if text.startswith(("{", "[")) else json.loads(text, parse_float=Decimal)


def _from_interval(packed: bytes) -> str:
    months, days, milliseconds = struct.unpack("<III", packed)
    return f"P{months}M{days}DT{Decimal(milliseconds) / 1000}S"


_LOGICAL: dict[str, Callable[[Any], Any]] = {
    "INTERVAL": _from_interval,
    "JSON": _from_json,
    "UUID": lambda packed: UUID(bytes=packed),
}


def reads_by_page(stream: BufferedReader, size: int) -> bool:
    """Raise ValueError if it must be, and a page does not lie within its column.

    By page, pyarrow fills a buffer of the size that a page claims before it finds it too short: up
    to 2 GB for one damaged byte. It shows no page's header, and aborts the process if a column's
    metadata is damaged. So both are read here, in Thrift's compact encoding.
    """
    if size <= _READ_AT_ONCE:
        return False
    stream.seek(size - 8)
    stream.seek(size - 8 - int.from_bytes(stream.read(4), "little"))
    try:
        groups = [
            [column[_METADATA] for column in group[_COLUMNS]]
            for group in _struct(stream)[_ROW_GROUPS]
        ]
        sizes = (sum(abs(column[_COLUMN_SIZE]) for column in group) for group in groups)
        if max(sizes, default=0) <= _READ_AT_ONCE:
            return False
        for group in groups:
            for column in group:
                _check_pages(stream, column, size)
    except (KeyError, TypeError):
        raise ValueError("its metadata is damaged") from None
    return True


def _check_pages(stream: BufferedReader, column: dict[int, Any], file_size: int) -> None:
    offsets = (column.get(_DICTIONARY_OFFSET, 0), column[_DATA_OFFSET])
    position = min((offset for offset in offsets if offset > 0), default=0)
    end = min(position + column[_COLUMN_SIZE] + _SLACK, file_size)
    values = 0
    while values < column[_COLUMN_VALUES]:
        stream.seek(position)
        header = _struct(stream)
        if not 0 <= header[_PAGE_SIZE] <= end - stream.tell():
            raise ValueError("a page is larger than its column")
        position = stream.tell() + header[_PAGE_SIZE]
        if data := header.get(_DATA_PAGE) or header.get(_DATA_PAGE_V2):
            values += data[_PAGE_VALUES]


def _struct(stream: BufferedReader, depth: int = 0) -> dict[int, Any]:
    fields: dict[int, Any] = {}
    number = 0
    while mark := _byte(stream):
        step, kind = divmod(mark, 16)
        number = number + step if step else _signed(stream)
        if kind not in _BOOLEANS:
            fields[number] = _value(stream, kind, depth + 1)
    return fields


def _value(stream: BufferedReader, kind: int, depth: int) -> Any:
    """Return an integer, a struct or a list of structs. Anything else is passed over."""
    if depth > _MAX_DEPTH:
        raise ValueError("its metadata nests too deeply")
    if kind in _INTEGERS:
        return _signed(stream)
    if kind == _STRUCT:
        return _struct(stream, depth)
    if kind == _LIST:
        count, kind = divmod(_byte(stream), 16)
        count = _unsigned(stream) if count == 15 else count
        items = (_value(stream, kind, depth + 1) for _ in range(count))
        return [item for item in items if item and kind == _STRUCT]
    if length := _unsigned(stream) if kind == _BINARY else _FIXED_SIZES[kind]:
        stream.seek(stream.tell() + length - 1)
        _byte(stream)  # a seek alone would not notice the file's end
    return None


def _signed(stream: BufferedReader) -> int:
    zigzag = _unsigned(stream)
    return zigzag >> 1 ^ -(zigzag & 1)


def _unsigned(stream: BufferedReader) -> int:
    value = 0
    for shift in range(0, 64, 7):
        value |= ((byte := _byte(stream)) & 127) << shift
        if byte < 128:
            return value
    raise ValueError("its metadata is damaged")


def _byte(stream: BufferedReader) -> int:
    if not (byte := stream.read(1)):
        raise ValueError("it ends within its metadata")
    return byte[0]
