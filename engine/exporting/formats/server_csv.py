"""Finish the CSV that a database's server has written, with no Python object for most values.

The server neither escapes formulas nor quotes padded text. A few searches show whether a chunk
has any, and only then is it taken apart.
"""

import re
from dataclasses import replace

from engine.exporting.formats.csv import FORMULA, PADDING, Csv
from engine.language.options.export import FormatOptions

_DELIMITERS = (",", ";", "|", "\t")
_QUOTED = '"(?:[^"]++|"")*+"'
_RECORD = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')


def suits_server(options: FormatOptions) -> bool:
    """Say whether the values are spelled and quoted in the default way."""
    usual = replace(
        FormatOptions(options.type, options.compression, options.header, options.escape_formulas),
        unwraps_json=options.unwraps_json,
        field_delimiter=options.field_delimiter,
        encoding=options.encoding if options.encoding.startswith("utf-") else "",
    )
    is_csv = options.type in ("CSV", "TSV") and options.field_delimiter in _DELIMITERS
    return is_csv and options == usual


def records_of(chunk: bytes) -> list[bytes]:
    return _RECORD.findall(chunk)


class ServerCsv:
    def __init__(self, csv: Csv) -> None:
        self._csv = csv
        delimiter = csv.options.field_delimiter
        padding = PADDING.replace(delimiter, "")
        ends, signs = f"{delimiter}\n", "=+-@" * csv.options.escape_formulas
        # Every field's edge becomes a line break, all padding a space, and every sign a plus.
        self._classes = bytes.maketrans(
            f"{delimiter}{padding}-@".encode(), f"\n{' ' * len(padding)}++".encode()
        )
        self._escapes = csv.options.escape_formulas
        first, inner = re.escape(signs + padding), f"[^{re.escape(ends)}]"
        suspect = f'[{first}]{inner}*+|(?!"){inner}++(?<=[{padding}])'
        self._fields = re.compile(f"(?<!{inner})(?:{_QUOTED}|{suspect})")

    def finish(self, chunk: bytes) -> tuple[bytes, int]:
        """Take whole rows. Return them as they are to be written, and count them."""
        classes = chunk.translate(self._classes)
        if b'"' in chunk:
            bare = b'"'.join(chunk.split(b'"')[::2])
            rows, bare_classes = bare.count(b"\n"), bare.translate(self._classes)
        else:
            rows, bare_classes = chunk.count(b"\n"), classes
        is_padded = bare_classes[:1] == b" " or b"\n " in bare_classes or b" \n" in bare_classes
        if is_padded or (self._escapes and _may_have_formula(chunk, classes)):
            chunk = self._fields.sub(self._mend, chunk.decode()).encode()
        return chunk, rows

    def _mend(self, found: re.Match[str]) -> str:
        text = found[0]
        if text[0] != '"':
            return self._csv.field(self._csv.guarded(text))
        return f'"{self._csv.guarded(text[1:])}' if FORMULA.match(text, 1) else text


def _may_have_formula(chunk: bytes, classes: bytes) -> bool:
    def starts_a_field(sign: bytes) -> bool:
        return classes[:1] == sign or b"\n" + sign in classes or b'"' + sign in classes

    has_call = b"(" in chunk or b"|" in chunk
    return (b"=" in chunk and starts_a_field(b"=")) or (has_call and starts_a_field(b"+"))
