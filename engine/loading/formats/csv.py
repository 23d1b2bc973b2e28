"""CSV and its kin: find the delimiter, and let lines that need no work pass as they are.

The csv module would not say which fields were quoted, takes one-character delimiters only, and
reads on in silence after a stray quote.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from engine.language.options.copy import LoadOptions
from engine.loading.batches import Batch, Cells, Contents, CsvLines, PlainPattern, Wanted
from engine.loading.detect.layout import Layout, LayoutFinder, Row, head_of, usual_width
from engine.loading.formats.grid import cells_of
from engine.loading.problems import CutShort, Problem, Refused
from engine.loading.source import MAX_RECORD, Source, too_long
from engine.loading.values.style import Quoted, Style
from engine.model.words import shown
from engine.warehouse.types import Kind

_DELIMITERS = (",", ";", "\t", "|", "，", "；", "\x01")
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's own hint
#: This much of a file's end is always cut into records, so that a footer can be seen.
TAIL = 8 * 1024

MAX_FIELDS = 16_384

_DIGITS_AS_TEXT = re.compile(r'="[0-9]+"')  # how exports make a spreadsheet keep leading zeros
_QUOTES_HINT = (
    "Double each quote inside a quoted field, or set ESCAPE or FIELD_OPTIONALLY_ENCLOSED_BY."
)


def open_csv(source: Source, wanted: Wanted) -> Contents:
    options = wanted.options
    start = next(source.text())
    if "\0" in start.partition("\n")[0]:
        raise Refused(
            "this line holds NUL characters, so the file is not text in this encoding. "
            "For Excel's Unicode text, set ENCODING = 'UTF16' or 'UTF16LE' in FILE_FORMAT.",
            1,
        )
    declared = _DECLARED.match(start)
    skip = max(options.skip_header or 0, int(bool(declared)))
    style = Style(options, wanted.executor, wanted.zone)
    delimiter = options.field_delimiter
    if delimiter is None and (declared or options.type == "TSV"):
        delimiter = declared[1] if declared else "\t"
    if delimiter is not None:
        head = head_of(Splitter(delimiter, options).read(source), skip)
    else:
        delimiter, head = _find_delimiter(source, start, LayoutFinder(wanted, style), skip)
    style = replace(
        style, presumes_point=delimiter not in (";", "；"), doubts_point=delimiter == "\t"
    )
    finder = LayoutFinder(wanted, style)
    layout = finder.layout(head, skip)
    splitter = Splitter(delimiter, options, not _quotes_all(start, delimiter, layout))
    may_pass = splitter.is_standard and _is_whole(layout, wanted) and not style.truncates

    def read(plain: PlainPattern | None) -> Iterator[Cells | CsvLines]:
        starts_at = 0

        def clean(text: str, stop: int, line: int) -> int:
            nonlocal starts_at
            starts_at = line
            if line < layout.first_line or any(null and null in text for null in style.nulls):
                return 0
            pattern = plain and _clean_lines(layout, delimiter, wanted, plain)
            match = pattern and re.compile(pattern).match(text, 0, stop)
            return match.end() if match else 0

        columns = tuple(layout.places)
        batches = splitter.read(source, clean if plain and may_pass else None)
        for each in cells_of(batches, lambda: splitter.read(source), layout, finder):
            yield CsvLines(each.encode(), columns, starts_at) if isinstance(each, str) else each

    clean_delimiter = delimiter if may_pass else ","
    return Contents(style, read, layout.notes, clean_delimiter, layout.suspect_line, splitter.end)


def _find_delimiter(
    source: Source, start: str, finder: LayoutFinder, skip: int
) -> tuple[str, list[Row]]:
    """Take the delimiter that yields a header or, failing that, rows that suit the table."""
    heads: dict[str, list[Row]] = {}
    refusals = []
    taken = (source.options.line_end, source.options.field_optionally_enclosed_by)
    for mark in _DELIMITERS:
        if (mark in start or mark == ",") and mark not in taken:
            try:
                heads[mark] = head_of(Splitter(mark, source.options).read(source), skip)
            except Refused as refusal:
                refusals.append(refusal)
    scores = {mark: _score(head, finder, skip) for mark, head in heads.items()}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    if refusals and (not ranked or not any(scores[ranked[0]][:3])):
        raise refusals[0]
    best = ranked[0] if ranked else ""
    head = heads.get(best, [])
    header = next((row for row in head if finder.names.count(row.cells)), None)
    alone = header and len(header.cells) == 1 and scores[best][0] == 1
    if not best or (header and alone and not set(_DELIMITERS).intersection(header.cells[0])):
        return "", head_of(Splitter("", source.options).read(source), skip)
    if len(ranked) > 1 and scores[best] == scores[ranked[1]] and usual_width(head) > 1:
        raise Refused(
            f"its fields could be divided by {best!r} or by {ranked[1]!r}. Set FIELD_DELIMITER.",
            head[0].line,
        )
    return best, head


def _score(head: Sequence[Row], finder: LayoutFinder, skip: int) -> tuple[float, ...]:
    named = max((finder.names.count(row.cells) for row in head), default=0)
    rows = [row for row in head if row.line > skip] or head
    width = usual_width(rows)
    usual = [row for row in rows if len(row.cells) == width]
    if (fields := finder.wanted.fields) is None:
        filled = max((row.width for row in usual), default=0)
        suits = filled <= len(finder.positional(width)) <= width
    else:
        suits = width >= max([2, *(field.position for field in fields.values())])
    fitting = sum(map(finder.fits, usual[:10])) if suits and named < 2 else 0
    return named, suits, width > 1, len(usual), fitting


def _quotes_all(start: str, delimiter: str, layout: Layout) -> bool:
    """Say whether every field is quoted. The quotes then say nothing about spaces or NULL."""
    lines = start.split("\n", 50)[layout.header.line - 1 if layout.header else 0 :][:10]
    outside = re.sub(r'"[^"]*(?:"|\Z)', '"', "\n".join(lines))
    fields = re.split(f"[\n{re.escape(delimiter)}]", re.sub(r"\n\s*", "\n", outside.strip()))
    return all(field and not field.strip('" ') for field in fields)


def _is_whole(layout: Layout, wanted: Wanted) -> bool:
    """Say whether each field goes to a column of its own."""
    in_order = list(layout.places.values()) == list(range(layout.width))
    keeps_defaults = wanted.options.empty_field_as_null is not False
    return in_order and keeps_defaults and not wanted.options.skip_footer


def _clean_lines(layout: Layout, delimiter: str, wanted: Wanted, plain: PlainPattern) -> str | None:
    """Give a pattern for a run of lines that need no conversion, if there can be any."""
    mark = re.escape(delimiter)
    # No padding, and no backslash at the start: a line of \. would end the COPY.
    text = rf'[^\s"\\\0{mark}][^"\n\0{mark}]*+(?<!\s)|"(?![\s\\])(?:[^"\0]++|"")++(?<!\s)"'
    targets = {target.name: target for target in wanted.targets}
    fields = []
    for name in layout.places:
        pattern = plain(name)
        if targets[name].kind is Kind.TEXT or (
            pattern is None and targets[name].kind is Kind.OTHER
        ):
            pattern = text
        elif pattern is None:
            return None
        else:
            pattern = f'{pattern}|"(?:{pattern})"'
        fields.append(f"(?:{pattern}{'' if targets[name].required else '|'})")
    header = "|".join(map(re.escape, layout.header.filled)) if layout.header else "(?!)"
    is_text = all(targets[name].kind in (Kind.TEXT, Kind.OTHER) for name in layout.places)
    not_header = rf'(?!\ufeff?"?(?:{header})"?{mark})' if is_text else ""
    return rf"(?:(?![\x1a\ufeff{mark}]*+\n){not_header}{mark.join(fields)}\n)*+"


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
