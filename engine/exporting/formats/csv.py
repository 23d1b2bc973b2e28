"""CSV and TSV. The csv module of Python 3.11 would write NULL and the empty text alike."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from engine.exporting.formats.base import Format, Output, Shape, Unwritable, Writer
from engine.exporting.formats.spelling import Spelling
from engine.exporting.formats.text import TextWriter
from engine.language.options.export import FormatOptions
from engine.model.errors import HeadraceError

#: What a spreadsheet would run. A sign before a number, as in a phone number, is harmless.
FORMULA = re.compile(r"=|[+\-@].*?(?:[^\W\d][\d.]*+\(|\|)", re.DOTALL)
#: Readers trim these from a field that is not in quotes.
PADDING = " \t"
#: Alone on its line, this ends the data for PostgreSQL.
_END_OF_DATA = "\\."


class Csv(Format):
    def __init__(self, options: FormatOptions, shape: Shape) -> None:
        super().__init__(options, shape)
        self._spellings = [Spelling(column, options, shape.zone) for _, column in shape.columns]
        self._null = options.null_if[0] if options.null_if else ""
        self._quote = options.field_optionally_enclosed_by
        # One character of a long delimiter, at a field's end, could join with the real one.
        marks = f"{options.field_delimiter}{options.record_delimiter}{self._quote}\r\n"
        marks += options.escape if self._quote else options.escape_unenclosed_field
        self._special = re.compile(f"[{re.escape(marks)}]")
        self._reserved = {"", self._null, *[_END_OF_DATA] * (len(self.names) == 1)}
        if not options.field_delimiter and len(self.names) > 1:
            raise HeadraceError("with FIELD_DELIMITER = NONE, a file can have only one column.")
        try:
            self._header = self._line(list(map(self._text, self.names))) if options.header else b""
        except Unwritable as reason:
            raise HeadraceError(f"a column's name {reason}") from None
        if not _can_encode(marks + self._null, options.encoding):
            raise HeadraceError(
                f"{options.encoding} lacks a delimiter, the quote or NULL_IF's text."
            )

    def open(self, output: Output) -> Writer:
        return TextWriter(output, self.options, self._header)

    def size(self, records: Sequence[bytes]) -> int:
        if (encoding := self.options.encoding) == "utf-8":
            return super().size(records)
        return len(b"".join(records).decode().encode(encoding))

    def guarded(self, text: str) -> str:
        """Keep a spreadsheet from running a text."""
        if self.options.escape_formulas and FORMULA.match(text):
            self.escaped += 1
            return f"'{text}"
        return text

    def field(self, text: str) -> str:
        """Put a text in quotes if a reader could otherwise mistake it."""
        options, quote = self.options, self._quote
        if options.encoding != "utf-8" and not _can_encode(text, options.encoding):
            raise Unwritable(f"has a character that {options.encoding} lacks. Change ENCODING.")
        if not quote:
            return self._bare(text)
        if not (
            text in self._reserved or self._special.search(text) or text.strip(PADDING) != text
        ):
            return text
        if (escape := options.escape or quote) != quote:
            text = text.replace(escape, escape * 2)
        return f"{quote}{text.replace(quote, escape + quote)}{quote}"

    def _encode(self, columns: Sequence[Sequence[Any]]) -> list[bytes]:
        fields = [self._fields(place, values) for place, values in enumerate(columns)]
        return list(map(self._line, zip(*fields, strict=True)))

    def _fields(self, place: int, values: Sequence[Any]) -> list[str]:
        spelling, types = self._spellings[place], set(map(type, values))
        if len(types) == 1 and types.isdisjoint((str, bytes, type(None))):
            texts = list(map(spelling[types.pop()], values))
            joined = "".join(texts)
            is_plain = joined.isascii() and not self._special.search(joined)
            if is_plain and self._reserved.isdisjoint(texts):
                return texts
        return self._each(place, values, partial(self._value, spelling))

    def _value(self, spelling: Spelling, value: Any) -> str:
        if value is None:
            return self._null
        return (
            self._text(spelling(value))
            if type(value) in (str, bytes)
            else self.field(spelling(value))
        )

    def _text(self, text: str) -> str:
        return self.field(self.guarded(text))

    def _bare(self, text: str) -> str:
        options = self.options
        if escape := options.escape_unenclosed_field:
            return self._special.sub(lambda found: escape + found[0], text)
        marks = (options.field_delimiter, options.record_delimiter, "\r", "\n")
        if any(mark and mark in text for mark in marks):
            raise Unwritable(
                "holds a delimiter or a line break. Set FIELD_OPTIONALLY_ENCLOSED_BY or "
                "ESCAPE_UNENCLOSED_FIELD."
            )
        return text

    def _line(self, fields: Sequence[str]) -> bytes:
        options = self.options
        return (options.field_delimiter.join(fields) + options.record_delimiter).encode()


def _can_encode(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True
