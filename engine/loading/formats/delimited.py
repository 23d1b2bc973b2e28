"""Cut delimited text into records.

The csv module would not say which fields were quoted, takes one-character delimiters only, and
reads on in silence after a stray quote.
"""

import re
from collections.abc import Callable, Iterator

from engine.language.options.copy import LoadOptions
from engine.loading.batches import Batch
from engine.loading.problems import CutShort, Problem, Refused
from engine.loading.source import MAX_RECORD, Source, too_long
from engine.loading.values.style import Quoted
from engine.model.words import shown

#: This much of a file's end is always cut into records, so that a footer can be seen.
TAIL = 8 * 1024

MAX_FIELDS = 16_384

_DIGITS_AS_TEXT = re.compile(r'="[0-9]+"')  # how exports make a spreadsheet keep leading zeros
_QUOTES_HINT = (
    "Double each quote inside a quoted field, or set ESCAPE or FIELD_OPTIONALLY_ENCLOSED_BY."
)


class Splitter:
    """Cuts text into records, and leaves out empty ones. With no `delimiter`, a line is a field."""

    def __init__(self, delimiter: str, options: LoadOptions, marks_quoted: bool = False) -> None:
        self.delimiter = delimiter
        self.quote = options.field_optionally_enclosed_by
        self.end = options.line_end
        self._escape = options.escape.replace(self.quote, "")
        self._bare_escape = options.escape_unenclosed_field
        self._keeps_blank = not options.skip_blank_lines
        self._marks_quoted = marks_quoted
        self._blank = f" \t\xa0\u3000\x1a\ufeff{delimiter}"
        self._special = [mark for mark in (self.quote, self._bare_escape) if mark]
        self._compile()

    @property
    def is_standard(self) -> bool:
        """Whether PostgreSQL's COPY would cut the text in the same places."""
        return (
            self.delimiter in (",", ";", "\t", "|")
            and (self.quote, self.end) == ('"', "\n")
            and not (self._escape or self._bare_escape or self._keeps_blank)
        )

    def _compile(self) -> None:
        quote, escape, bare = map(re.escape, (self.quote, self._escape, self._bare_escape))
        stop = "|".join(re.escape(mark) for mark in (self.delimiter, self.end) if mark)
        single = len(self.delimiter) < 2 and len(self.end) < 2 and not bare
        plain = f"[^{re.escape(self.delimiter + self.end)}]" if single else f"(?:(?!{stop}).)"
        plain = f"(?:{bare}.|{plain})" if bare else plain
        pad = "" if self.delimiter == " " else " *+"
        inside = f"(?:[^{quote}{escape}]++|{quote}{quote}{f'|{escape}.' if escape else ''})*+"
        # `"Big" Joe` starts with a quote and is plainly not a quoted field.
        word = f"(?:(?!{quote}){plain})"
        literal = f"{pad}{quote}{word}*+{quote}{word}++(?!{quote})"
        field = f"(?:{pad}{quote}({inside}){quote}{pad}|((?!{pad}{quote}){plain}*+|{literal}))"
        self._field = re.compile(f"{field if quote else f'(?:(?!)()|({plain}*+))'}({stop})", re.S)
        self._unclosed = re.compile(rf"{pad}{quote}{inside}\Z" if quote else "(?!)", re.S)
        self._escaped = re.compile(
            f"{quote}({quote})|{escape}([{quote}{escape}])" if escape else ""
        )
        self._bare_escaped = re.compile(f"{bare}({stop}|{bare}|{quote or bare})")

    def read(
        self, source: Source, clean: Callable[[str, int, int], int] | None = None
    ) -> Iterator[Batch | str]:
        """`clean(text, stop, line)` says how much of the text may be yielded as it is."""
        chunks = source.text(translate=self.end == "\n")
        text, line, wanted, final = "", 1, 0, False
        while not final:
            chunk = next(chunks, None)
            final = chunk is None
            text += (self.end * (not text.endswith(self.end))) if chunk is None else chunk
            if len(text) < wanted and not final:
                continue
            stop = len(text) if final else max(len(text) - TAIL, 0)
            if clean and not final and (count := clean(text, stop, line)):
                passed, text, stop = text[:count], text[count:], stop - count
                yield passed
                line += passed.count("\n")
            cut = text.rfind(self.end, 0, stop)
            batch, count = self._split(text[: cut + len(self.end)] if cut >= 0 else "", line, final)
            if batch.lines or batch.problems:
                yield batch
            line += text.count(self.end, 0, count)
            text = text[count:]
            if len(text) > MAX_RECORD + TAIL:
                raise too_long(line, "Is a quote left open, or is RECORD_DELIMITER wrong?")
            wanted = min(2 * len(text), MAX_RECORD + TAIL)  # a long record is not scanned too often

    def _split(self, text: str, line: int, final: bool) -> tuple[Batch, int]:
        """Return the whole records in `text`, and how much of it they took."""
        batch = Batch()
        if not self._keeps_blank and not text.strip(self._blank + self.end):
            return batch, len(text)
        if not any(mark in text for mark in self._special):
            lines = text.split(self.end)[:-1]
            batch.lines = list(range(line, line + len(lines)))
            if not self._keeps_blank and not all(each.strip(self._blank) for each in lines):
                batch.lines = [n for n in batch.lines if lines[n - line].strip(self._blank)]
                batch.empty_lines = set(range(line, line + len(lines))).difference(batch.lines)
                lines = [lines[n - line] for n in batch.lines]
            batch.records = [each.split(self.delimiter or self.end, MAX_FIELDS) for each in lines]
            if max(map(len, batch.records), default=0) > MAX_FIELDS:
                sizes = zip(map(len, batch.records), batch.lines, strict=True)
                raise _too_wide(next(number for size, number in sizes if size > MAX_FIELDS))
            return batch, len(text)
        start = 0
        while start < len(text):
            fields, stop = self._fields(text, start)
            if fields is None:
                unclosed = stop == len(text) or self._unclosed.match(text, stop)
                if unclosed and not final:
                    break
                value = text[stop : stop + 60].partition(self.end)[0]
                if unclosed:
                    raise CutShort(
                        f"opens a quote that is never closed. {_QUOTES_HINT}", line, None, value
                    )
                reason = f"has a quote out of place. {_QUOTES_HINT}"
                batch.problems.append(Problem(reason, line, None, shown(value)))
                stop = self._resume(text, start, stop, line)
            elif len(fields) > MAX_FIELDS:
                raise _too_wide(line)
            elif self._keeps_blank or "".join(fields).strip(self._blank):
                batch.lines.append(line)
                batch.records.append(fields)
            else:
                batch.empty_lines.add(line)
            line += text.count(self.end, start, stop)
            start = stop
        return batch, start

    def _resume(self, text: str, start: int, fault: int, line: int) -> int:
        """Find the next record after a broken one, unless its end cannot be told."""
        stop = text.index(self.end, start)
        if fault > stop:
            raise Refused(
                f"this record of several lines has a quote out of place. {_QUOTES_HINT}", line
            )
        return stop + len(self.end)

    def _fields(self, text: str, start: int) -> tuple[list[str] | None, int]:
        """Return a record and where the next starts, or None and where it went wrong."""
        stop = text.index(self.end, start)
        line = text[start:stop]
        if self.quote not in line and not self._bare_escape:
            return line.split(self.delimiter or self.end, MAX_FIELDS), stop + len(self.end)
        fields: list[str] = []
        while match := self._field.match(text, start):
            quoted, bare, mark = match.groups()
            if quoted is None and self.quote and _DIGITS_AS_TEXT.fullmatch(bare):
                fields.append(bare[2:-1])
            elif quoted is None:
                fields.append(self._bare_escaped.sub(r"\1", bare) if self._bare_escape else bare)
            else:
                fields.append(self._unquote(quoted))
            start = match.end()
            if mark == self.end or len(fields) > MAX_FIELDS:
                return fields, start
        return None, start

    def _unquote(self, text: str) -> str:
        if self._escape:
            text = self._escaped.sub(r"\1\2", text)
        else:
            text = text.replace(self.quote * 2, self.quote)
        return Quoted(text) if self._marks_quoted and (not text or text.strip() != text) else text


def _too_wide(line: int) -> Refused:
    return Refused(f"this record has more than the limit of {MAX_FIELDS:,} fields.", line)
