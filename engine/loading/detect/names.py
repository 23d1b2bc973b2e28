"""Match the names in a header, or the keys of an object, with a table's columns."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from engine.loading.batches import Wanted
from engine.loading.problems import Refused, listed

_UNIT = re.compile(r"\s*[(\[（][^()\[\]（）]*[)\]）]$")
# Spaces, ASCII punctuation other than # and %, dashes, Latin accents and a byte-order mark.
_DECORATION = re.compile(r"[\s!\"$&-/:-@\[-`{-~\u2010-\u201f\u0300-\u036f\ufeff]")
_LONGEST = 200


def _loose(name: str) -> str:
    """Make "Order Date", "order_date" and "OrderDate" the same, and "Société" "societe"."""
    letters = unicodedata.normalize("NFKD", name.casefold().lstrip("#"))
    return _DECORATION.sub("", letters) or name


class NameMatcher:
    """Gives each name to the column that it matches most exactly."""

    def __init__(self, wanted: Wanted) -> None:
        self._targets = wanted.targets
        self._loaded = {target.name for target in wanted.targets}
        self._merges = bool(wanted.options.merge_on)
        evolves = wanted.options.schema_evolution
        self.mode = wanted.options.match_by_column_name or ("CASE_INSENSITIVE" if evolves else None)
        spellings: list[Callable[[str], str]] = [str]
        if self.mode != "CASE_SENSITIVE":
            # A file's values are tried as names too, so the cache must not outlive its load.
            loose = lru_cache(maxsize=4_096)(_loose)
            spellings += [str.casefold, loose]
            if not evolves:  # there "fee (USD)" is a new column beside "fee (EUR)"
                spellings.append(lambda name: loose(_UNIT.sub("", name)))
        self._tiers = [
            (spell, {spell(column): column for column in reversed(wanted.all_columns)})
            for spell in spellings
        ]

    def column(self, name: object) -> tuple[int, str] | None:
        """Return how loose the match is, and the column."""
        if isinstance(name, str) and len(name) <= _LONGEST:
            for tier, (spell, columns) in enumerate(self._tiers):
                if column := columns.get(spell(name.strip())):
                    return tier, column
        return None

    def count(self, names: Iterable[object]) -> int:
        return len({found[1] for found in map(self.column, names) if found})

    def places(self, names: Sequence[object], line: int | None) -> dict[str, int]:
        """Return, for each column that is named, the place of its name."""
        rivals: dict[str, list[tuple[int, int]]] = {}
        for place, found in enumerate(map(self.column, names)):
            if found and found[1] in self._loaded:
                rivals.setdefault(found[1], []).append((found[0], place))
        for column, matches in rivals.items():
            matches.sort()
            if len(matches) > 1 and (matches[0][0] == matches[1][0] or matches[1][0] < 2):
                both = listed([str(names[place]) for _, place in matches])
                raise Refused(f'{both} all name the column "{column}". Keep one.', line)
        return {column: matches[0][1] for column, matches in rivals.items()}

    def unknown(self, names: Sequence[object], places: Iterable[int]) -> list[str]:
        """List the names that match no column of the table."""
        taken = set(places)
        return [
            str(name).strip()
            for place, name in enumerate(names)
            if place not in taken and not is_blank(name)
            if (found := self.column(name)) is None or found[1] in self._loaded
        ]

    def absent(self, present: Iterable[str]) -> list[str]:
        """List the columns that a file is expected to supply, and does not."""
        named = set(present)
        return [t.name for t in self._targets if t.name not in named and not t.automatic]

    def describe_mismatch(
        self, unknown: list[str], absent: list[str], line: int | None, by_position: str = ""
    ) -> list[str]:
        """Say what is left over. If both sides have some, a name is probably misspelled."""
        if keys := [t.name for t in self._targets if t.is_key and t.name in absent]:
            raise Refused(f"the file lacks {listed(keys)}, which MERGE_ON names.", line)
        if unknown and absent and self.mode is None:
            raise Refused(
                f"the file has {listed(unknown)}, which the table lacks, and lacks "
                f"{listed(absent)}. Rename one side, or load only the names that match with "
                f"MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE{by_position}.",
                line,
            )
        needed = [t.name for t in self._targets if t.required and not t.has_default]
        # A merge needs them only for new rows, and the warehouse refuses those one by one.
        if not self._merges and (lacking := [name for name in absent if name in needed]):
            raise Refused(f"the file lacks {listed(lacking)}, which must have a value.", line)
        notes = [f"The table has no column for {listed(unknown)}."] if unknown else []
        return notes + ([f"The file lacks {listed(absent)}."] if absent else [])


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
