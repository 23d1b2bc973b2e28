"""Place a flow's tasks in columns, route its edges, and fit text into its boxes."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise, takewhile
from statistics import fmean

#: A task's box. It is wider in a graph with long names.
WIDTH, HEIGHT = 176, 46
MARGIN = 24
_COLUMN_GAP, _GAP = 48, 16
#: Past this many, edges that skip columns are drawn straight, behind the tasks between.
_MOST_BENDS = 5_000

#: Each task with its parents.
Links = tuple[tuple[str, tuple[str, ...]], ...]
#: A task, or the place where the edges from a task cross a column.
_Spot = str | tuple[str, int]
_Neighbours = Mapping[_Spot, Sequence[_Spot]]
MOST_COLUMNS = 36
#: Pixels for a column of a name and of a caption, at the sizes in runs.css.
_NAME_COLUMN, _CAPTION_COLUMN = 7.6, 6.2
#: Pixels for the icon and the margins.
_PADDING = 45
#: How many characters are kept before the first in which two long names differ.
_CONTEXT = 4


@dataclass(frozen=True, slots=True)
class Layout:
    width: int
    height: int
    node_width: int
    #: The top left corner of each task, column by column.
    places: Mapping[str, tuple[int, int]]
    #: Parent, child and SVG path.
    edges: Sequence[tuple[str, str, str]]


@lru_cache(maxsize=16)
def lay_out(links: Links, node_width: int = WIDTH) -> Layout:
    """A parent that is not itself among the tasks is left out."""
    tasks = dict(links)
    parents = {task: [up for up in above if up in tasks] for task, above in links}
    depth: dict[str, int] = {}
    for task in TopologicalSorter(parents).static_order():
        depth[task] = max((depth[up] + 1 for up in parents[task]), default=0)
    pairs = [(up, task) for task in parents for up in parents[task]]
    bend = sum(depth[task] - depth[up] - 1 for up, task in pairs) <= _MOST_BENDS
    routes: list[list[_Spot]] = [
        [up, *((up, at) for at in range(depth[up] + 1, depth[task]) if bend), task]
        for up, task in pairs
    ]
    before: dict[_Spot, list[_Spot]] = {task: [] for task in parents}
    after: dict[_Spot, list[_Spot]] = {}
    for left, right in dict.fromkeys(step for route in routes for step in pairwise(route)):
        before.setdefault(right, []).append(left)
        after.setdefault(left, []).append(right)
    column = {spot: depth[spot] if isinstance(spot, str) else spot[1] for spot in before}
    columns: list[list[_Spot]] = [[] for _ in range(max(depth.values(), default=0) + 1)]
    for spot in before:
        columns[column[spot]].append(spot)

    middle: dict[_Spot, float] = {}
    for sweep, neighbours in ((columns, before), (columns[::-1], after), (columns, before)):
        for spots in sweep:
            _settle(spots, neighbours, middle)
    shift = MARGIN + HEIGHT / 2 - min(middle.values(), default=0)
    pitch = node_width + _COLUMN_GAP
    at = {s: (MARGIN + column[s] * pitch, round(middle[s] + shift)) for c in columns for s in c}
    return Layout(
        width=2 * MARGIN + node_width + (len(columns) - 1) * pitch,
        node_width=node_width,
        height=max((y for _, y in at.values()), default=0) + HEIGHT // 2 + MARGIN,
        places={s: (x, y - HEIGHT // 2) for s, (x, y) in at.items() if isinstance(s, str)},
        edges=[
            (*pair, _path([at[s] for s in r], node_width))
            for pair, r in zip(pairs, routes, strict=True)
        ],
    )


def _settle(spots: list[_Spot], neighbours: _Neighbours, middle: dict[_Spot, float]) -> None:
    """Order a column by where its neighbours are, and put each as near them as there is room."""
    wanted = {
        spot: fmean(middle[n] for n in near)
        if (near := neighbours.get(spot))
        else middle.get(spot, 0)
        for spot in spots
    }
    spots.sort(key=wanted.__getitem__)
    packed = [0.0]
    for pair in pairwise(spots):
        packed.append(packed[-1] + _GAP + sum(HEIGHT / 2 for s in pair if isinstance(s, str)))
    # Spots that would overlap form a block, which moves by the mean of what they want.
    blocks: list[tuple[float, int]] = []
    for spot, offset in zip(spots, packed, strict=False):
        total, count = wanted[spot] - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            other = blocks.pop()
            total, count = total + other[0], count + other[1]
        blocks.append((total, count))
    moves = [total / count for total, count in blocks for _ in range(count)]
    middle.update((spot, packed[index] + moves[index]) for index, spot in enumerate(spots))


def _path(points: Sequence[tuple[int, int]], width: int) -> str:
    pieces = [f"M{points[0][0] + width} {points[0][1]}"]
    for index, ((left, y0), (x1, y1)) in enumerate(pairwise(points)):
        half = (left + width + x1) // 2
        pieces.append(f"{f'H{left + width}' if index else ''}C{half} {y0} {half} {y1} {x1} {y1}")
    return "".join(pieces) + "m-6-4 6 4-6 4"  # the arrow's head


def box_width(names: Collection[str]) -> int:
    widest = min(max((sum(_widths(name)) for name in names), default=0), MOST_COLUMNS)
    return max(WIDTH, _PADDING + round(widest * _NAME_COLUMN))


def short_names(names: Collection[str], start: int = 0) -> dict[str, str]:
    """Shorten long names. Those that would then read the same show where they differ instead."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_shorten("…" * bool(start) + name[start:]), []).append(name)
    short: dict[str, str] = {}
    for text, group in alike.items():
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        later = len(list(shared)) - _CONTEXT
        is_ambiguous = len(group) > 1 and later > start
        short |= short_names(group, later) if is_ambiguous else dict.fromkeys(group, text)
    return short


def caption(status: str, detail: str, width: int) -> str:
    """Return both if they fit in a box of this width, and otherwise the status."""
    both = f"{status} · {detail}"
    return both if detail and sum(_widths(both)) * _CAPTION_COLUMN <= width - _PADDING else status


def _shorten(text: str) -> str:
    """Leave the middle out, since names tend to differ at one end or the other."""
    widths = _widths(text)
    if sum(widths) <= MOST_COLUMNS:
        return text
    half = (MOST_COLUMNS - 1) // 2
    head, tail = (sum(n <= half for n in accumulate(each)) for each in (widths, widths[::-1]))
    return f"{text[:head]}…{text[-tail:]}"


def _widths(text: str) -> list[int]:
    """SVG cannot fit text itself, so it is measured in columns: two for a Chinese character."""
    return [2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text]
