"""A TOML file, and where in it each key stands."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from engine.model.errors import HeadraceError, Location

MAX_NESTING = 64

_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_KEY = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_PIECE = re.compile(
    rf"""^[ \t]*\[\[?[ \t]*(?P<table>{_KEY})[ \t]*\]\]?[ \t]*(?:\#.*)?$
    | ^[ \t]*(?P<key>{_KEY})[ \t]*=
    | \"\"\"(?s:.*?)\"\"\" | '''(?s:.*?)''' | "(?:[^"\\\n]|\\.)*" | '[^'\n]*' | \#.*""",
    re.MULTILINE | re.VERBOSE,
)
_AT = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HeadraceError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        column = error.start - error.object.rfind(b"\n", 0, error.start)
        where = Location(str(path), line, column)
        raise HeadraceError("this file is not UTF-8. Save it as UTF-8.", where) from None


def _check_size(value: Any, depth: int = 0) -> None:
    """tomllib takes keys of any depth, and hexadecimal numbers too long for Python to print."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_size(item, depth + 1)


class Document:
    """A parsed TOML file. It keeps the text, since tomllib does not say where a key is."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise HeadraceError(f"there is no {path}. Name it with -c, or run: headrace init")
        self.path = path
        self.folder = path.absolute().parent
        self._text = read_text(path)
        try:
            self.data: dict[str, Any] = tomllib.loads(self._text)
            _check_size(self.data)
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(str(error)) from None
        except RecursionError:
            raise HeadraceError("its brackets or keys nest too deep.", self.locate(())) from None
        except ValueError:
            raise HeadraceError("a number in it is too long.", self.locate(())) from None

    def resolve(self, value: Any) -> Path:
        """Check a path, which starts at the config's folder."""
        if not isinstance(value, str) or "\0" in value:
            raise HeadraceError("expected a path in quotes.")
        try:
            return self.folder / Path(value).expanduser()
        except RuntimeError:
            raise HeadraceError(
                "the ~ at its start names no user's home. Write ./~ instead."
            ) from None

    def locate(self, keys: Sequence[str]) -> Location:
        """Find a key or, failing that, the nearest table above it."""
        best, offset = 0, 0
        for found, start in self._keys():
            shared = min(len(found), len(keys))
            if shared > best and found[:shared] == tuple(keys[:shared]):
                best, offset = shared, start
        line = self._text.count("\n", 0, offset) + 1
        return Location(str(self.path), line, offset - self._text.rfind("\n", 0, offset))

    def _keys(self) -> Iterator[tuple[tuple[str, ...], int]]:
        table: tuple[str, ...] = ()
        for piece in _PIECE.finditer(self._text):
            if group := piece.lastgroup:
                parts = tuple(part.strip("\"'") for part in re.findall(_PART, piece[group]))
                table = parts if group == "table" else table
                yield (parts if group == "table" else table + parts), piece.start(group)

    def _syntax_error(self, text: str) -> HeadraceError:
        lines = self._text.split("\n")
        match = _AT.fullmatch(text)
        cause, line, column = match.groups() if match else (text, None, None)
        where = Location(str(self.path), int(line or len(lines)), int(column or 1))
        typed = lines[where.line - 1]
        hint = ""
        if re.search("[‘’“”＝，\xa0\u3000]", typed):
            hint = " Type plain ASCII quotes, commas and spaces."
        elif "\\" in typed:
            hint = " Put text that holds backslashes in single quotes."
        elif cause == "Invalid value" or cause.startswith("Expected newline"):
            hint = (
                ' Text, and a duration such as "5s", needs quotes; true and false are lower case.'
            )
        elif cause.startswith("Expected ']'"):
            hint = ' A name with spaces or outside ASCII needs quotes: [tasks."my task"]'
        return HeadraceError(f"this is not valid TOML: {cause}.{hint}", where)


def find_data_dir(path: Path) -> Path:
    """Say where a config's service keeps its files, without the secrets that the rest needs."""
    document = Document(path)
    service = document.data.get("service")
    named = service.get("data_dir", "data") if isinstance(service, dict) else "data"
    return document.resolve(str(named))
