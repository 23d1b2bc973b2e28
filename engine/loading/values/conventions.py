"""Decide on numbers and dates whose meaning depends on the writer's convention.

A value that reads only one way is taken so, and shows its column's convention. One that reads two
ways follows what the rest of its column shows, or else the rest of the file, or it is refused.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from engine.loading.problems import Ambiguous, BadValue
from engine.loading.targets import Target
from engine.loading.values.readers import Reader, all_match
from engine.loading.values.style import Style

_T = TypeVar("_T")


class ConventionReader(Reader, ABC, Generic[_T]):
    """Reads a column in which 1.234 or 03/04/2026 can mean two things."""

    #: A pattern for common values that read the same under every convention.
    neutral: str

    def __init__(self, target: Target, style: Style) -> None:
        super().__init__(target, style)
        #: For each convention that the column shows, a value that shows it.
        self.shown: dict[str, str] = {}
        #: Fills `shown` from the file, and returns what the other columns of this sort show.
        self.survey: Callable[[Reader], Mapping[str, str]] = lambda _: {}
        self._settled: str | None = None

    def observe(self, cells: Sequence[Any]) -> None:
        texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
        if all_match(self.neutral, texts):
            return
        for text in map(str.strip, texts):
            try:
                found = {} if text in self._nulls else self.readings(text)
            except BadValue:
                continue
            if len(found) == 1 and "" not in found:
                self.shown.setdefault(next(iter(found)), text)

    @abstractmethod
    def readings(self, text: str) -> Mapping[str, _T]: ...

    @abstractmethod
    def presume(self, text: str, found: Mapping[str, _T]) -> str | None:
        """Name the convention that holds unless the file shows otherwise, if one does."""

    @abstractmethod
    def choices(self, text: str, found: Mapping[str, _T]) -> tuple[str, str]:
        """Return the two readings in words, and the options that choose between them."""

    def settle(self, convention: str) -> None:
        self._settled = convention

    def choose(self, text: str, found: Mapping[str, _T]) -> _T:
        if "" in found:
            return found[""]
        if len(found) > 1 and self._settled is None:
            self.settle(self._decide(text, found))
        if self._settled is None:
            return next(iter(found.values()))
        if self._settled not in found:
            raise Ambiguous(
                "is not written like the values above it, so those may have been misread. "
                f"Mend the file, or set {self.choices(text, {})[1]}."
            )
        return found[self._settled]

    def _decide(self, text: str, found: Mapping[str, _T]) -> str:
        elsewhere = self.survey(self)
        presumed = self.presume(text, found)
        evidence = self.shown or {**({presumed: ""} if presumed else {}), **elsewhere}
        if len(evidence) == 1:
            return next(iter(evidence))
        meanings, options = self.choices(text, found)
        examples = " and ".join(f'"{example}"' for example in evidence.values() if example)
        why = f"the file also has {examples}" if examples else "nothing in the file settles it"
        raise Ambiguous(f"could be {meanings}, and {why}. Set {options}.")
