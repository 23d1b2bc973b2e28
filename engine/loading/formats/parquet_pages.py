"""Decide whether pyarrow reads a Parquet file page by page, and make that safe.

Read so, it fills a buffer of the size that a page claims before it finds the page too short: up to
2 GB for one damaged byte. It offers no look at a page's header, and its look at a column's
metadata aborts the process if that is damaged. So both are read here, in Thrift's compact encoding.
"""

from io import BufferedReader
from typing import Any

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


def reads_by_page(stream: BufferedReader, size: int) -> bool:
    """Raise ValueError if it must be, and a page does not lie within its column."""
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
