"""Tell a report's totals and subtotals from its data."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from engine.loading.batches import Batch
from engine.loading.detect.layout import Layout, Row
from engine.loading.detect.names import is_blank
from engine.loading.problems import Problem, Refused
from engine.loading.values import numbers

#: A row of totals is often followed by a line or two.
LAST_ROWS = 3

_WORD = (
    r"(?:grand |sub-?|sous-)?totals?(?: général| general)?|totale|totaal|sum|(?:zwischen)?summe"
    r"|gesamt\w*|ergebnis|итого?|всего|[合总總総小] ?[计計]|汇总|集計|합계|소계"
)
_LABEL_ALONE = re.compile(rf"(?:{_WORD}) ?[:：]?", re.IGNORECASE)
_LABEL_WITHIN = re.compile(rf"\b(?:{_WORD})\b", re.IGNORECASE)
_FIGURE = re.compile(r"\W*+\d[\d\W]*+")
_COLUMNS_ADDED = 4


class _Sum(NamedTuple):
    line: int
    #: How many rows of data the file has above it.
    rows_above: int
    has_label: bool
    #: How many numbers it adds up.
    terms: int


def take_totals(
    end: Batch, footer: int | None, layout: Layout, all_rows: Callable[[], Iterable[Row]]
) -> None:
    """Take the footer off a file's last rows, and make a bad row of any totals that are left.

    Only a file that ends in something like totals is read again, to see what adds up.
    """
    skipped = footer or 0
    rows = list(map(Row, end.lines, end.records))[-skipped - LAST_ROWS :]
    suspects = [row for row in rows if _label(row, layout) is not None]
    sums = _adding_up(all_rows(), suspects[-1], layout) if suspects else []
    totals = {each.line for each in sums}
    if sums and rows[0].line <= sums[-1].line and sums[0].rows_above < sums[-1].rows_above:
        raise Refused(
            "this line adds up those above it, like a subtotal. Save the file without subtotals, "
            "or set SKIP_FOOTER = 0 to load every row.",
            sums[0].line,
        )
    if not footer:
        totals |= {row.line for row in suspects if _says_total(row)}
    del end.lines[max(len(end.lines) - skipped, 0) :], end.records[len(end.lines) :]
    for count, row in zip(range(len(rows), skipped, -1), rows, strict=False):
        if row.line in totals:
            label = _label(row, layout)
            what = "starts what looks like" if label else "this line adds up those above it, like"
            reason = (
                f"{what} a row of totals. Set SKIP_FOOTER = {count} to leave it out, "
                "or SKIP_FOOTER = 0 if it is data."
            )
            place = end.lines.index(row.line)
            del end.lines[place], end.records[place]
            end.problems.append(Problem(reason, row.line, None, label or None))


def _words(row: Row) -> list[str]:
    return [text for cell in row.filled if not _FIGURE.fullmatch(text := str(cell).strip())]


def _says_total(row: Row) -> bool:
    return len(_words(row)) == 1 and bool(_LABEL_ALONE.fullmatch(str(row.filled[0]).strip()))


def _label(row: Row, layout: Layout) -> str | None:
    """Give the label of a row that is laid out as totals are, or "" if it has figures alone."""
    words = _words(row)
    if len(words) > 2 or len(words) == len(row.filled):
        return None
    if words:
        return next(
            (word for word in words if len(word) < 100 and _LABEL_WITHIN.search(word)), None
        )
    first = min(layout.places.values(), default=0)
    return "" if all(map(is_blank, row.cells[: first + 1])) else None


def _adding_up(rows: Iterable[Row], last: Row, layout: Layout) -> list[_Sum]:
    """Find the rows that add up those above them, in the columns where `last` has figures."""
    places = [n for n, cell in enumerate(last.cells) if _FIGURE.fullmatch(str(cell).strip())]
    group, whole = _Sums(), _Sums()
    found: list[_Sum] = []
    needs_label = False
    for row in rows:
        figures = list(_figures(row, places[-_COLUMNS_ADDED:]))
        label, terms = _label(row, layout), 0
        if label == "":  # or an id of 3 would add up the 1 and the 2 above it
            figures = [figure for figure in figures if figure[1] != whole.rows + 1]
        if label or (label == "" and not needs_label):
            terms = max(group.terms(figures), whole.terms(figures))
        if terms:
            found.append(_Sum(row.line, whole.rows, bool(label), terms))
            group = _Sums()
            continue
        needs_label |= label == ""  # here, data may start with an empty field
        if needs_label and not _label(last, layout):
            break
        group.add(figures)
        whole.add(figures)
    needs_label |= all(each.terms < 2 for each in found)
    return [each for each in found if each.has_label or not needs_label]


_Figure = tuple[tuple[int, str], Decimal]


def _figures(row: Row, places: Sequence[int]) -> Iterator[_Figure]:
    """Yield what each field is under each decimal mark. The totals will add up under one."""
    for place in places:
        found = numbers.readings(str(row.cells[place]))[0] if place < len(row.cells) else {}
        for mark, number in found.items():
            yield from (((place, each), Decimal(number)) for each in mark or ".,")


class _Sums:
    def __init__(self) -> None:
        self.rows = 0
        self._sums: defaultdict[tuple[int, str], Decimal] = defaultdict(Decimal)
        self._terms: Counter[tuple[int, str]] = Counter()

    def add(self, figures: Iterable[_Figure]) -> None:
        self.rows += 1
        for key, number in figures:
            self._sums[key] += number
            self._terms[key] += bool(number)

    def terms(self, figures: Iterable[_Figure]) -> int:
        """Count the numbers that one of the figures adds up, give or take a rounded digit."""
        for key, number in figures:
            decimals = int(number.as_tuple().exponent)
            slack = Decimal(1).scaleb(decimals) if decimals < 0 else 0
            if number and abs(number - self._sums[key]) <= slack:
                return self._terms[key]
        return 0
