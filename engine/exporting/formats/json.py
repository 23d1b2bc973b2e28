"""JSON, as an array of objects or as an object on each line."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import compress
from operator import add
from typing import Any

from engine.exporting.formats.base import Format, Output, Shape, Writer
from engine.exporting.formats.spelling import Spell, Spelling, in_zone
from engine.exporting.formats.text import TextWriter
from engine.language.options.export import FormatOptions
from engine.warehouse.types import ColumnType, Kind

DOCUMENTS = (Kind.JSON, Kind.ARRAY)
_string = json.encoder.encode_basestring
# Its numbers are only checked, so they are not converted. int refuses NaN, which JSON lacks.
_check = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=int).decode


def is_json(text: str) -> bool:
    try:
        _check(text)
    except (ValueError, RecursionError):
        return False
    return True


class Json(Format):
    def __init__(self, options: FormatOptions, shape: Shape) -> None:
        super().__init__(options, shape)
        self._require_distinct_names()
        self._spellers = [self._spellers_of(column) for _, column in shape.columns]
        self._keys = [f"{_string(name)}:" for name in self.names]
        kinds = [column.kind for _, column in shape.columns]
        self._is_bare = options.unwraps_json and kinds == [Kind.JSON]
        self._frame = ",\n{}" if options.is_array else "{}\n"

    def open(self, output: Output) -> Writer:
        return (_ArrayWriter if self.options.is_array else TextWriter)(output, self.options)

    def _encode(self, columns: Sequence[Sequence[Any]]) -> list[bytes]:
        texts = [self._texts(place, values) for place, values in enumerate(columns)]
        documents = texts[0] if self._is_bare else map(self._object, zip(*texts, strict=True))
        return [self._frame.format(document).encode() for document in documents]

    def _texts(self, place: int, values: Sequence[Any]) -> list[str]:
        spellers, types = self._spellers[place], set(map(type, values))
        if len(types) == 1:
            return self._each(place, values, spellers[types.pop()])
        return self._each(place, values, lambda value: spellers[type(value)](value))

    def _object(self, values: Sequence[str]) -> str:
        members: Iterable[str] = map(add, self._keys, values)
        if self.options.strip_null_values:
            members = compress(members, map("null".__ne__, values))
        return f"{{{','.join(members)}}}"

    def _spellers_of(self, column: ColumnType) -> Mapping[type, Spell]:
        options, zone = self.options, self.shape.zone
        spelling = Spelling(column, options, zone)
        digits = Spelling(column, FormatOptions(), zone)

        def number(value: float | Decimal) -> str:
            text = digits[type(value)](value)
            if not text[-1].isdigit():  # NaN or an infinity
                return _string(text)
            return f"{text}.0" if type(value) is float and text.lstrip("-").isdigit() else text

        def document(text: str) -> str:
            """Valid JSON has line breaks only between its tokens."""
            return text.replace("\n", " ").replace("\r", " ") if is_json(text) else _string(text)

        def moment(value: datetime) -> str:
            return f'"{(in_zone(value, zone) if value.tzinfo else value).isoformat()}"'

        spellers: dict[type, Spell] = {
            type(None): lambda _: "null",
            bool: digits,
            int: str,
            float: number,
            Decimal: number,
            str: document if column.kind in DOCUMENTS else _string,
            **({datetime: moment} if options.timestamp_format == "AUTO" else {}),
        }
        return defaultdict(lambda: lambda value: _string(spelling(value)), spellers)


class _ArrayWriter(TextWriter):
    """Each record begins with the comma that parts it from the one before."""

    def __init__(self, output: Output, options: FormatOptions) -> None:
        super().__init__(output, options, b"[")
        self.overhead += len(b"\n]\n")
        self._is_empty = True

    def write(self, records: Sequence[bytes]) -> None:
        self._send(b"".join(records)[self._is_empty :])
        self._is_empty = False

    def close(self) -> None:
        self._send(b"\n]\n")
        super().close()
