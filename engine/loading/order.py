"""The order in which files are merged, which decides whose row a key ends up with."""

import re
from collections import defaultdict
from collections.abc import Sequence

from engine.stages.storage import StagedFile

#: The digits within a long hexadecimal id are not numbers.
_NUMBER = re.compile(r"[0-9a-f]{16,}|([0-9]+)")


def in_merge_order(files: Sequence[StagedFile]) -> list[StagedFile]:
    """Where paths differ only in their numbers, put 9 before 10. Other files keep their places."""
    series: dict[str, list[StagedFile]] = defaultdict(list)
    patterns = [_NUMBER.sub(_without_number, file.path) for file in files]
    for pattern, file in zip(patterns, files, strict=True):
        series[pattern].append(file)
    ordered = {pattern: iter(sorted(some, key=_numbers)) for pattern, some in series.items()}
    return [next(ordered[pattern]) for pattern in patterns]


def _without_number(found: re.Match[str]) -> str:
    return "0" if found[1] else found[0]


def _numbers(file: StagedFile) -> list[int]:
    return [int(digits) for digits in _NUMBER.findall(file.path) if digits]
