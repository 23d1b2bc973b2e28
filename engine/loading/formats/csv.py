"""CSV and its kin: find the delimiter, and let lines that need no work pass as they are."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from engine.loading.batches import Cells, Contents, CsvLines, PlainPattern, Wanted
from engine.loading.detect.layout import Layout, LayoutFinder, Row, head_of, usual_width
from engine.loading.formats.delimited import Splitter
from engine.loading.formats.grid import cells_of
from engine.loading.problems import Refused
from engine.loading.source import Source
from engine.loading.values.style import Style
from engine.warehouse.types import Kind

_DELIMITERS = (",", ";", "\t", "|", "，", "；", "\x01")
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's own hint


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
