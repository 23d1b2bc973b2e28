"""What a form holds, and what is wrong with it."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar
from urllib.parse import parse_qsl

from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from engine.model.errors import HeadraceError, Location
from engine.web.console import language
from engine.web.console.language import _, later

MAX_FIELDS = 20_000

_SNAPSHOT = TypeAdapter(dict[str, list[str]])
_SEPARATORS = ",;，；、\n"
_T = TypeVar("_T")


def pieces(text: str, marks: str = _SEPARATORS) -> list[str]:
    return [piece.strip() for piece in re.split(f"[{marks}]", text) if piece.strip()]


class Mistake(HeadraceError):
    """An error that a form shows beside a field or, with none named, at its top."""

    def __init__(self, message: str, field: str = "", where: Location | None = None) -> None:
        """`where` is a place in the field's own text."""
        super().__init__(message, where)
        self.field = field


class Conflict(Mistake):
    """Somebody else has changed a field that the user has changed too."""

    def __init__(self, field: str, theirs: str) -> None:
        text = later(
            "This has been changed since you opened the form, to “{value}”. "
            "Save again to overwrite that."
        )
        super().__init__(_(text, value=theirs[:2_000]), field)


class Form:
    """The fields of a form or a query string, each with a list of values, and their error."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self.values: dict[str, list[str]] = {}
        for name, value in pairs:
            self.values.setdefault(name, []).append(re.sub("\r\n?", "\n", value))
        self.mistake: Mistake | None = None
        #: For a form that edits an object, the fields against which its changes are measured.
        self.opened: Form | None = None

    @classmethod
    def read(cls, encoded: bytearray) -> Self:
        try:
            text = encoded.decode(errors="replace")
            pairs = parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FIELDS)
        except ValueError:
            raise HTTPException(413, f"a form has at most {MAX_FIELDS:,} fields.") from None
        return cls(pairs)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Fill a form in. A list ticks several boxes, and True ticks one."""
        return cls(
            (name, "on" if item is True else str(item))
            for name, value in values.items()
            for item in (value if isinstance(value, list | tuple) else [value])
            if item is not None and item is not False
        )

    def __getitem__(self, name: str) -> str:
        return self.raw(name).strip()

    def raw(self, name: str) -> str:
        return self.values.get(name, [""])[0]

    def all(self, name: str) -> list[str]:
        return list(dict.fromkeys(value for value in self.values.get(name, ()) if value))

    def split(self, name: str, marks: str = _SEPARATORS) -> list[str]:
        """Read a field in which several things are typed."""
        return pieces(self[name], marks)

    def required(self, name: str) -> str:
        if not self[name]:
            raise Mistake(_("Fill this in."), name)
        return self[name]

    def choice(self, name: str, choices: Iterable[str]) -> str:
        if self[name] not in choices:
            raise Mistake(_("Choose one of these."), name)
        return self[name]

    def number(self, name: str, low: int, high: int) -> int:
        text = self[name]
        if not (text.isdecimal() and len(text) < 12 and low <= int(text) <= high):
            raise Mistake(_("Type a whole number from {low} to {high}.", low=low, high=high), name)
        return int(text)

    def parsed(self, name: str, parse: Callable[[str], _T]) -> _T:
        """Read a field with one of the engine's parsers, whose error is then the field's."""
        try:
            return parse(self.required(name))
        except HeadraceError as error:
            raise Mistake(error.message, name) from None

    def opening(self) -> Self:
        """Return these fields as a form that remembers having been opened with them."""
        form = self.of(self.values)
        form.opened = self
        return form

    @property
    def snapshot(self) -> str:
        """What the page keeps in its field `opened`."""
        return json.dumps(self.opened.values, ensure_ascii=False) if self.opened else ""

    def as_opened(self) -> "Form | None":
        try:
            return Form.of(_SNAPSHOT.validate_json(self["opened"])) if self["opened"] else None
        except ValidationError:
            raise HeadraceError(_("The form is damaged. Open it again.")) from None

    def rebase(self, current: "Form", lists: Collection[str], together: Sequence[str]) -> None:
        """Keep the fields that the user changed, and take all others from the object as it is now.

        A field that somebody else has changed too is an error once. The next save overwrites it.
        """
        opened = self.as_opened() or current
        self.opened = Form.of(current.values)
        alone = {*opened.values, *current.values}.difference(lists, together)
        for names in (together, *([name] for name in sorted(alone))):
            mine, old, theirs = ([each.all(n) for n in names] for each in (self, opened, current))
            if mine == old:
                self.values |= {name: current.all(name) or [""] for name in names}
            elif theirs not in (old, mine) and self.mistake:  # its turn comes at the next save
                self.opened.values |= {name: opened.all(name) or [""] for name in names}
            elif theirs not in (old, mine):
                self.mistake = Conflict(names[0], ", ".join(theirs[0]))
        for name in lists:
            had = set(opened.all(name))
            added, removed = [v for v in self.all(name) if v not in had], had - set(self.all(name))
            self.values[name] = [*(v for v in current.all(name) if v not in removed), *added]

    def error(self, name: str) -> str | None:
        if self.mistake is None or self.mistake.field != name:
            return None
        line = _("Line {n}: ", n=self.mistake.where.line) if self.mistake.where else ""
        return line + language.translate(self.mistake.message)

    def fail(self, error: HeadraceError) -> None:
        self.mistake = error if isinstance(error, Mistake) else Mistake(error.message)
