"""Write the statements behind buttons and forms. Every value reaches SQL through `spell`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from engine.language.syntax.lexer import Source
from engine.model.errors import HeadraceError
from engine.model.names import Name, quote, quote_text
from engine.web.console.forms import Mistake

Value = Name | str | int | bool | Sequence["Value"]


def spell(value: Value) -> str:
    """Spell a name, a string, a number or a list so that it is read back as just that."""
    if isinstance(value, Name):
        return quote(value.name) if value.in_default_schema else value.sql
    if isinstance(value, str):
        return quote_text(value)
    if isinstance(value, int):
        return str(value).upper()
    return f"({', '.join(map(spell, value))})"


class Draft:
    """One statement. It knows which field of the form each of its lines came from."""

    def __init__(self, words: str, *values: Value, field: str = "") -> None:
        self._lines: list[tuple[str, str]] = []
        self.add(words, *values, field=field)

    def __str__(self) -> str:
        return "\n".join(line for line, _ in self._lines)

    def add(self, words: str, *values: Value, field: str = "") -> Self:
        """Add a line of our own words, with a value for each {}."""
        return self.add_sql(words.format(*map(spell, values)), field)

    def add_sql(self, sql: str, field: str) -> Self:
        """Add SQL that the user wrote as SQL."""
        self._lines += [(line, field) for line in sql.split("\n")]
        return self

    def extend(self, *clauses: "Draft") -> Self:
        self._lines += [line for clause in clauses for line in clause._lines]
        return self

    def add_options(self, options: Mapping[str, Any]) -> Self:
        """Add the options that have a value. Each has a field of the same name."""
        for name, value in options.items():
            if is_given(value):
                self.add(f"  {name.upper()} = {{}}", value, field=name)
        return self

    def blame(self, error: HeadraceError) -> str:
        """Return the field that an error in this statement points at, if it points at one."""
        if error.where is None or (error.where.line, error.where.column) == (1, 1):
            return ""
        return self._lines[min(error.where.line, len(self._lines)) - 1][1]


@contextmanager
def blamed(drafts: Sequence[Draft]) -> Iterator[list[Source]]:
    """Give the statements' texts, and raise an error in one as the mistake of its field."""
    by_name = {f"statement {number}": draft for number, draft in enumerate(drafts, 1)}
    try:
        yield [Source(str(draft), name) for name, draft in by_name.items()]
    except HeadraceError as error:
        draft = by_name.get(error.where.source) if error.where else None
        raise Mistake(error.message, draft.blame(error) if draft else "") from error


def is_given(value: Any) -> bool:
    return value not in (None, "", [], ()) and value is not False


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Draft]:
    """Return the SET and the UNSET for the options in `new` that differ from `old`."""
    changed = {
        key: value for key, value in new.items() if is_given(value) and value != old.get(key)
    }
    cleared = [key for key, value in new.items() if not is_given(value) and is_given(old.get(key))]
    clauses = [Draft("SET").add_options(changed)] if changed else []
    return [*clauses, Draft(f"UNSET {', '.join(cleared).upper()}")] if cleared else clauses


def alterations(
    kind: str, name: Name, old: Mapping[str, Any], new: Mapping[str, Any]
) -> list[Draft]:
    return [Draft(f"ALTER {kind} {{}}", name).extend(each) for each in differences(old, new)]


def switch(kind: str, name: Name, active: bool) -> Draft:
    return Draft(f"ALTER {kind} {{}} {'RESUME' if active else 'SUSPEND'}", name)


def script(drafts: Sequence[Draft]) -> str:
    return "\n\n".join(f"{draft};" for draft in drafts)
