"""Parquet, through pyarrow. A column has one type, which holds each value exactly or refuses it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow
from pyarrow import parquet

from engine.exporting.formats.base import Format, Output, Shape, Unwritable, Writer
from engine.exporting.formats.json import DOCUMENTS, is_json
from engine.exporting.formats.spelling import Spelling
from engine.language.options.export import FormatOptions
from engine.warehouse.types import ColumnType, Kind

#: Readers such as DuckDB turn a decimal of more digits into a floating-point number.
_MAX_DIGITS = 38
_USUAL_SCALE = 18
_ROW_GROUP_BYTES = 4 << 20
#: The default of 1 MB would have every column's encoder hold several times that.
_PAGE_BYTES = 128 << 10
_NULL = type(None)


@dataclass(frozen=True, slots=True)
class _Type:
    """`takes` are the Python types that pyarrow converts with no change."""

    arrow: Any
    takes: tuple[type, ...]
    #: A further test for each value.
    accepts: Callable[[Any], bool] | None = None

    def array(self, values: Sequence[Any]) -> Any:
        """Return None if a value does not fit."""
        if not {_NULL, *self.takes}.issuperset(map(type, values)):
            return None
        if self.accepts and not all(each is None or self.accepts(each) for each in values):
            return None
        try:
            return pyarrow.array(values, self.arrow)
        except (ValueError, TypeError, OverflowError):
            return None


def _decimal(digits: int, scale: int) -> _Type:
    return _Type(pyarrow.decimal128(digits, scale), (int, Decimal))


_TEXT = _Type(pyarrow.string(), (str,))
_DOUBLE = _Type(pyarrow.float64(), (float, int))
_LONG = _Type(pyarrow.int64(), (int,))
_BY_KIND = {
    Kind.BOOLEAN: _Type(pyarrow.bool_(), (bool,)),
    Kind.DATE: _Type(pyarrow.date32(), (date,)),
    Kind.TIME: _Type(pyarrow.time64("us"), (time,), lambda value: not value.tzinfo),
    Kind.TIMESTAMP: _Type(pyarrow.timestamp("us"), (datetime,), lambda value: not value.tzinfo),
    Kind.INSTANT: _Type(pyarrow.timestamp("us", "UTC"), (datetime,)),
    Kind.BINARY: _Type(pyarrow.binary(), (bytes,)),
    **dict.fromkeys(DOCUMENTS, _Type(pyarrow.json_(), (str,), is_json)),
}


def _declared(column: ColumnType) -> _Type | None:
    """Return None if the column's type does not say what its values need."""
    match column.kind:
        case Kind.INTEGER if column.bits <= 64:
            bits = next(bits for bits in (16, 32, 64) if column.bits <= bits)
            return _Type(pyarrow.type_for_alias(f"int{bits}"), (int,))
        case Kind.INTEGER:
            return _decimal(20 if column.bits == 65 else _MAX_DIGITS, 0)
        case Kind.FLOAT:
            return _Type(pyarrow.float32(), (float,)) if column.bits == 32 else _DOUBLE
        case Kind.DECIMAL:
            digits, scale = column.length or 0, column.scale or 0
            fits = 0 <= scale <= digits and 0 < digits <= _MAX_DIGITS
            return _decimal(digits, scale) if fits else None
    return _BY_KIND.get(column.kind, _TEXT)


def _candidates(column: ColumnType, sample: Sequence[Any]) -> Iterator[_Type]:
    """Give the types to try on the first rows, for a column that does not settle its own."""
    if column.kind is not Kind.OTHER and (declared := _declared(column)):
        yield declared
    if column.kind is Kind.DECIMAL:
        decimals = (each for each in sample if isinstance(each, Decimal) and each.is_finite())
        seen = max((-int(each.as_tuple().exponent) for each in decimals), default=0)
        scales = [column.scale or -1, max(seen + 2, _USUAL_SCALE), max(seen, 0)]
        yield from (_decimal(_MAX_DIGITS, each) for each in scales if 0 <= each <= _MAX_DIGITS)
    elif any(each is not None for each in sample):
        yield from (_LONG, _DOUBLE, _BY_KIND[Kind.BINARY])


class Parquet(Format):
    def __init__(self, options: FormatOptions, shape: Shape) -> None:
        super().__init__(options, shape)
        self._require_distinct_names()
        self._types = [self._type(place) for place in range(len(self.names))]
        self._spellings = [Spelling(each, FormatOptions(), shape.zone) for _, each in shape.columns]
        self._schema = pyarrow.schema(zip(self.names, (t.arrow for t in self._types), strict=True))

    def open(self, output: Output) -> Writer:
        return _ParquetWriter(output, self._schema, self.options.compression)

    def size(self, records: Any) -> int:
        return int(records.nbytes)

    def _type(self, place: int) -> _Type:
        name, column = self.shape.columns[place]
        is_settled = column.kind is Kind.TEXT or not self.shape.is_dynamic
        if is_settled and (declared := _declared(column)):
            return declared
        sample = [row[place] for row in self.shape.sample]
        for candidate in _candidates(column, sample):
            if candidate.array(sample) is not None:
                return candidate
        if column.kind is not Kind.OTHER:
            self.notices.append(
                f'Column "{name}" is written as text, since no other type of Parquet holds all '
                "its values exactly."
            )
        return _TEXT

    def _encode(self, columns: Sequence[Sequence[Any]]) -> Any:
        arrays = [self._array(place, values) for place, values in enumerate(columns)]
        return pyarrow.Table.from_arrays(arrays, schema=self._schema)

    def _array(self, place: int, values: Sequence[Any]) -> Any:
        kind, spelling = self._types[place], self._spellings[place]
        if (array := kind.array(values)) is not None:
            return array

        def fitted(value: Any) -> Any:
            if kind is _TEXT and value is not None:
                return spelling(value)
            if kind.array([value]) is None:
                raise Unwritable(
                    f"does not fit Parquet's {kind.arrow}. In the query, cast the column to a "
                    "type that holds it, or to text."
                )
            return value

        return pyarrow.array(self._each(place, values, fitted), kind.arrow)


class _Stream:
    """The part of a file that pyarrow asks for."""

    closed = False

    def __init__(self, output: Output) -> None:
        self.write = output.write


class _ParquetWriter(Writer):
    def __init__(self, output: Output, schema: Any, compression: str) -> None:
        self._file = parquet.ParquetWriter(
            _Stream(output),
            schema,
            compression=compression,
            write_page_checksum=True,
            data_page_size=_PAGE_BYTES,
            dictionary_pagesize_limit=_PAGE_BYTES,
        )
        self._group: list[Any] = []
        self._bytes = 0

    def write(self, records: Any) -> None:
        self._group.append(records)
        self._bytes += records.nbytes
        if self._bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._file.close()

    def abandon(self) -> None:
        with suppress(OSError, pyarrow.ArrowException):  # it repeats the error of a failed write
            self._file.close()

    def _flush(self) -> None:
        group, self._group, self._bytes = self._group, [], 0
        if group:
            self._file.write_table(pyarrow.concat_tables(group))
