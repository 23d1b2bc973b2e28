"""Recognise a finished English text as sentences of a catalogue, and write it in their translation.

An entry is a sentence with {blanks}. The name of a blank, less any digit at its end, says what
the blank may hold:

- a key of `VALUES`: a value, which is copied as it is;
- a context (msgctxt) of the catalogue: one of that context's entries or, after `maybe_`, nothing;
- `sentence`: entries that have no context, one after another;
- `message`: the same or else any text, such as a database's error, which is copied as it is;
- `clause`: a message whose final full stop the engine may have taken off;
- `s`: the ending of an English plural, which is empty in the translation.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from string import Formatter

VALUES = {
    blank: re.compile(pattern, re.DOTALL)
    for blank, pattern in {
        "text": r".*",
        # It stops at its closing quote, so that it cannot swallow the sentence after it.
        "name": r'(?:[^"\n]|"(?![ .,:]))*+',
        "line": r"[^\n]*",
        "word": r"\S+",
        "words": r"(?:[^\s,]+, )++[^\s,]+",
        "run": r"[\w-]+",
        "keywords": r"[^a-z]+",
        "time": r"\d{4}-\d\d-\d\d[T ][\d:.+-]+",
        "n": r"-?\d[\d,]*+(?:\.\d+)?",
        # A file, a task or an option, but not a database's "no such table" or "NOTICE".
        "topic": r"(?!(?:NOTICE|NOTE|WARNING|INFO)$)\S+|[^\n:]+\.\w{1,8}",
        "value": r'(?:"(?:[^"\\]|\\.)*+" )?',
    }.items()
}
SENTENCE, MESSAGE, CLAUSE, PLURAL = "sentence", "message", "clause", "s"

#: Messages hold users' text, so the work on one is bounded: in characters read, and in depth.
MAX_WORK = 1_000_000
MAX_DEPTH = 60
_WORK_PER_STEP = 200
#: No entry has more sentences than this.
_MOST_SENTENCES = 6
_GAP = re.compile(r"(?<=[.?])[ \n]")
_KEY_LENGTH = 4


def holds(blank: str) -> str:
    return blank.rstrip("0123456789")


class Entry:
    """`literals` are the English words before, between and after the `blanks`."""

    def __init__(self, english: str, translation: str) -> None:
        self.translation = translation
        self.literals = [""]
        self.blanks: list[str] = []
        for literal, blank, _spec, _conversion in Formatter().parse(english):
            self.literals[-1] += literal
            if blank:
                self.blanks.append(blank)
                self.literals.append("")
        self.longest = max(self.literals, key=len)
        #: The order in which entries are tried. One that takes whatever comes before it or
        #: after it could swallow another entry's words, so it comes late.
        self.rank = (
            english.startswith("{text}"),
            not self.literals[-1],
            -sum(map(len, self.literals)),
        )


class Phrasebook:
    """A catalogue's entries, indexed by their context and their first letters."""

    def __init__(self, entries: Iterable[tuple[str | None, str, str]]) -> None:
        self._by_start: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for context, english, translation in entries:
            entry = Entry(english, translation)
            start = entry.literals[0][:_KEY_LENGTH]
            key = start if len(start) == _KEY_LENGTH else ""
            self._by_start[context or SENTENCE, key].append(entry)

    def translate(self, text: str, context: str = SENTENCE) -> str:
        """A text that is not recognised comes back as it is."""
        try:
            return _Matcher(self).fill(context, text) or text
        except _TooMuchWork:
            return text

    def candidates(self, context: str, text: str) -> list[Entry]:
        keys = {text[:_KEY_LENGTH], ""}
        found = [
            entry
            for key in sorted(keys)
            for entry in self._by_start.get((context, key), ())
            if text.endswith(entry.literals[-1])
            and text.startswith(entry.literals[0])
            and entry.longest in text
        ]
        return sorted(found, key=lambda entry: entry.rank)


class _TooMuchWork(Exception):
    pass


class _Matcher:
    """The search through one text. Its methods return None for what they do not recognise."""

    def __init__(self, book: Phrasebook) -> None:
        self._book = book
        self._known: dict[tuple[str, str], str | None] = {}
        self._work = self._depth = 0

    def fill(self, blank: str, text: str) -> str | None:
        """Return what stands in a translation for the text in a blank."""
        self._spend(text)
        kind = holds(blank)
        if kind in VALUES:
            return text if VALUES[kind].fullmatch(text) else None
        if (kind, text) not in self._known and self._depth < MAX_DEPTH:
            self._depth += 1
            self._known[kind, text] = self._recognise(kind, text)
            self._depth -= 1
        return self._known.get((kind, text))

    def _recognise(self, kind: str, text: str) -> str | None:
        if kind == SENTENCE:
            return self._sentences(text)
        if kind == MESSAGE:
            return self.fill(SENTENCE, text) or text
        if kind == CLAUSE:
            said = self.fill(SENTENCE, text) or self.fill(SENTENCE, f"{text}.") or ""
            return said.removesuffix("。").removesuffix(".") or text
        if kind == PLURAL:
            return "" if text in ("", "s") else None
        if kind.startswith("maybe_") and not text:
            return ""
        return self._entry(kind.removeprefix("maybe_"), text)

    def _sentences(self, text: str) -> str | None:
        """Read a text as several sentences, as one, or as one followed by unknown words."""
        partly = None
        for gap in islice(_GAP.finditer(text), _MOST_SENTENCES):
            first = self._entry(SENTENCE, text[: gap.start()])
            # A full stop that was copied is a user's or a database's, and ends no sentence of ours.
            if first and first.endswith(("。", "？")):
                if rest := self.fill(SENTENCE, text[gap.end() :]):
                    return first + gap[0].strip(" ") + rest
                partly = first + text[gap.start() :]
        return self._entry(SENTENCE, text) or partly

    def _entry(self, context: str, text: str) -> str | None:
        self._spend(text)
        for entry in self._book.candidates(context, text):
            if (values := self._values(entry, 0, text[len(entry.literals[0]) :])) is not None:
                return entry.translation.format_map(dict(zip(entry.blanks, values, strict=True)))
        return None

    def _values(self, entry: Entry, index: int, text: str) -> list[str] | None:
        """Find the first way in which a text fills an entry's blanks from `index` on."""
        if index == len(entry.blanks):
            return None if text else []
        literal = entry.literals[index + 1]
        is_last = index + 1 == len(entry.blanks)
        end = text.find(literal, max(len(text) - len(literal), 0) if is_last else 0)
        while end >= 0:
            if (value := self.fill(entry.blanks[index], text[:end])) is not None:
                self._spend(text)
                others = self._values(entry, index + 1, text[end + len(literal) :])
                if others is not None:
                    return [value, *others]
            end = text.find(literal, end + 1)
        return None

    def _spend(self, text: str) -> None:
        self._work += len(text) + _WORK_PER_STEP
        if self._work > MAX_WORK:
            raise _TooMuchWork
