"""Print results: rows to stdout in the chosen format, and everything else to stderr."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from engine.cli.client.api import Reply
from engine.cli.client.table import lay_out
from engine.cli.client.terminal import DIM, UNPRINTABLE, YELLOW, say, visible
from engine.model.words import counted

# What a spreadsheet would evaluate. A signed number is left alone.
_FORMULA = re.compile(r"\s*+(?![+-][0-9.]+(?:[eE][+-]?[0-9]+)?\Z|-\Z)[=+\-@]")


class Printer:
    """Prints replies as a table, JSON or CSV. `raw` leaves formulas in CSV unescaped."""

    def __init__(self, form: str, *, raw: bool = False) -> None:
        self.form = form
        self._raw = raw
        self._needs_gap = False

    def show(self, reply: Reply) -> None:
        for notice in reply["notices"]:
            say(notice, YELLOW)
        if self.form == "json":
            print(_json(reply["rows"]))
        elif reply["columns"]:
            if self._needs_gap:
                print()
            self._needs_gap = not sys.stdout.isatty()
            (self._csv if self.form == "csv" else self._table)(reply)
        sys.stdout.flush()
        for warning in reply.get("warnings", ()):
            say(f"Warning: {warning['message']}", YELLOW)
        if summary := reply["message"] or (self.form == "table" and _summary(reply)):
            say(summary, None if reply["message"] else DIM)

    def _table(self, reply: Reply) -> None:
        width = os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0
        rows = [
            ["NULL" if value is None else _text(value) for value in row] for row in _values(reply)
        ]
        sys.stdout.writelines(f"{line}\n" for line in lay_out(reply["columns"], rows, width))

    def _csv(self, reply: Reply) -> None:
        writer = csv.writer(_UnixLines())
        changed = 0
        for row in (reply["columns"], *_values(reply)):
            cells = [_text(value) for value in row]
            safe = cells if self._raw else [_escape_for_spreadsheet(cell) for cell in cells]
            changed += sum(before != after for before, after in zip(cells, safe, strict=True))
            writer.writerow(safe)
        if changed:
            say(
                f"In {counted(changed, 'value')}, a formula got a leading ' or a control character "
                "was spelled out. --raw writes values exactly.",
                YELLOW,
            )


class _UnixLines:
    """Ends records with LF. Told to do that itself, the csv module would not quote a lone CR."""

    def write(self, record: str) -> None:
        sys.stdout.write(record.removesuffix("\r\n") + "\n")


def _values(reply: Reply) -> Iterator[list[Any]]:
    return ([row[column] for column in reply["columns"]] for row in reply["rows"])


def _summary(reply: Reply) -> str:
    if reply["columns"]:
        return f"({counted(len(reply['rows']), 'row')})"
    affected = reply["rows_affected"]
    return "Done." if affected is None else f"{counted(affected, 'row')} affected."


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return _json(value) if isinstance(value, bool | list | dict) else str(value)


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _escape_for_spreadsheet(cell: str) -> str:
    shown = cell if cell.isprintable() else "\r\n".join(map(visible, cell.split("\r\n")))
    return f"'{shown}" if _FORMULA.match(cell) else shown
