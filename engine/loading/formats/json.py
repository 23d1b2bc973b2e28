"""JSON, as one array or as one value after another, read a piece at a time."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from engine.loading.batches import BATCH_ROWS, Batch
from engine.loading.problems import CutShort, Problem, Refused
from engine.loading.source import BLOCK, MAX_RECORD, Source, too_long
from engine.model.words import shown

_SPACE = re.compile(r"[\s\x1e\ufeff]*+")
_MARGIN = 64  # a value that ends this near the end of what has been read may go on


class _Broken(Exception):
    """A value is not JSON. The arguments are the reason, and where in the text it shows."""


def read_json(source: Source) -> Iterator[Batch]:
    reader = _Reader(source)
    batch, size = Batch(), 0
    for line, length, value in reader.values():
        if isinstance(value, Problem):
            batch.problems.append(value)
        else:
            batch.lines.append(line)
            batch.records.append(value)
        size += length
        if size > BLOCK or len(batch.lines) + len(batch.problems) >= BATCH_ROWS:
            yield batch
            batch, size = Batch(), 0
    yield batch


class _Reader:
    """Decodes JSON values from a window of the file's text, and counts their lines."""

    def __init__(self, source: Source) -> None:
        self._options = source.options
        self._chunks = source.text()
        self._text = ""
        self._at = 0
        self._line = 1
        self._ended = False
        self._repeated: str | None = None
        self._decoder = json.JSONDecoder(
            parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=self._object
        )

    def values(self) -> Iterator[tuple[int, int, Any]]:
        """Yield each record, or its Problem, with its line and its length."""
        one_a_line: bool | None = None
        while mark := self._peek():
            if mark == "[" and self._options.strip_outer_array and not one_a_line:
                yield from self._elements()
                continue
            line = self._line
            try:
                yield self._value()
                one_a_line = one_a_line is not False and line == self._line
            except _Broken as broken:
                stop = self._line_end()
                looks_so = self._text[stop + 1 : stop + 2] in ("{", "")
                if not (looks_so if one_a_line is None else one_a_line):
                    raise self._refusal(broken) from None
                value = shown(self._text[self._at : stop])
                problem = Problem(f"is not JSON: {broken.args[0]}.", line, None, value)
                yield line, stop - self._at, problem
                self._move(stop)

    def _elements(self) -> Iterator[tuple[int, int, Any]]:
        self._move(self._at + 1)
        try:
            while self._peek() != "]":
                yield self._value()
                if self._peek() == ",":
                    self._move(self._at + 1)
                elif self._peek() != "]":
                    raise _Broken("a comma or the array's closing ] is missing", self._at)
        except _Broken as broken:
            raise self._refusal(broken) from None
        self._move(self._at + 1)

    def _value(self) -> tuple[int, int, Any]:
        while True:
            self._repeated = None
            try:
                value, stop = self._decoder.raw_decode(self._text, self._at)
                if self._ended or stop + _MARGIN < len(self._text):
                    break
            except json.JSONDecodeError as error:
                cut_off = error.pos + _MARGIN > len(self._text) or "Unterminated" in error.msg
                if self._ended or not cut_off:
                    reason = re.sub(r"( starting)? at$", "", error.msg)
                    raise _Broken(reason[0].lower() + reason[1:], error.pos) from None
            except RecursionError:
                raise _Broken("it nests too deeply", self._at) from None
            except (ValueError, ArithmeticError):
                raise _Broken("a number in it is too large", self._at) from None
            self._read_more()
        line, length = self._line, stop - self._at
        self._move(stop)
        if self._repeated is not None and not self._options.allow_duplicate:
            reason = "is a key twice in one object. To take the last, set ALLOW_DUPLICATE = TRUE."
            value = Problem(reason, line, None, shown(self._repeated))
        return line, length, value

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            self._repeated = next(
                a for (a, _), b in zip(pairs, [*found, None], strict=False) if a != b
            )
        if self._options.strip_null_values:
            return {key: value for key, value in found.items() if value is not None}
        return found

    def _peek(self) -> str:
        """Skip space, and return the next character or, at the end, nothing."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._read_more()

    def _line_end(self) -> int:
        while (stop := self._text.find("\n", self._at, len(self._text) - 1)) < 0:
            if self._ended:
                return len(self._text.rstrip("\n"))
            self._read_more()
        return stop

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> None:
        self._text, self._at = self._text[self._at :], 0
        if len(self._text) > MAX_RECORD + _MARGIN:
            raise too_long(self._line, "Write the rows as one array, or one to a line.")
        wanted = min(2 * len(self._text), MAX_RECORD + _MARGIN)
        for chunk in self._chunks:
            self._text += chunk
            if len(self._text) > wanted:
                return
        self._ended = True

    def _refusal(self, broken: _Broken) -> Refused:
        reason, at = broken.args
        line = self._line + self._text.count("\n", self._at, at)
        value = self._text[at : at + 60].partition("\n")[0]
        if not self._text[at:].strip():
            return CutShort("the JSON ends too soon. Was the file cut short?", line)
        return Refused(f"is not JSON: {reason}.", line, value=value)
