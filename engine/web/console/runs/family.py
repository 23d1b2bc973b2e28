"""The runs that belong with one: its repairs, the run that it is nested in, and those inside it."""

from collections.abc import Iterator, Sequence

from engine.model.runs import Run
from engine.store.base import Row, marks
from engine.web.console.visit import Visit

MOST_NESTED_RUNS = 200

_BRIEF = """
    SELECT id, flow, flow_key, group_id, status, warnings, executor, retry_type, comment, continues,
    parent_run, parent_attempt, parent_receipt, create_time, start_time, end_time FROM runs
"""
# It starts from the run as well as from its group's first, which may have been pruned.
_LINE = f"""
    WITH RECURSIVE line(id) AS (
        SELECT id FROM runs WHERE id IN (?, ?)
        UNION SELECT runs.id FROM line JOIN runs ON runs.continues = line.id
    )
    {_BRIEF} WHERE id IN (SELECT id FROM line) ORDER BY id
"""


async def line_of(visit: Visit, run_id: str, group_id: str) -> list[Row]:
    """Return a run, those that it repairs and those that repair it, oldest first."""
    return _visible(visit, await visit.env.store.read(_LINE, run_id, group_id))


async def nested_in(visit: Visit, run: Run) -> list[Row]:
    """Return the runs that its tasks started, or that a repair found again, oldest first."""
    receipts = [state["receipt"] for state in run.carried.values() if "receipt" in state]
    found_again = f"OR parent_receipt IN ({marks(receipts)})" if receipts else ""
    return await _read(visit, f"WHERE parent_run = ? {found_again} ORDER BY id", run.id, *receipts)


async def outer_of(visit: Visit, run: Run) -> Row | None:
    """Return the run that it is nested in or, if that has been repaired, the latest repair."""
    for parent in await _read(visit, "WHERE id = ?", run.parent_run) if run.parent_run else ():
        return next(reversed(await line_of(visit, parent["id"], parent["group_id"])), None)
    return None


async def family_of(visit: Visit, run: Run) -> list[tuple[int, Row]]:
    """Return the outermost run and its repairs, each above its nested runs, with their depths."""
    top, group, parent = run.id, run.group_id, run.parent_run
    while parent and (above := await _read(visit, "WHERE id = ?", parent)):
        top, group, parent = (above[0][name] for name in ("id", "group_id", "parent_run"))
    line = await line_of(visit, top, group)
    below: dict[str, list[Row]] = {}
    level, room = line, MOST_NESTED_RUNS
    while level and room > 0:
        clause = f"WHERE parent_run IN ({marks(level)}) ORDER BY id LIMIT {room}"
        level = await _read(visit, clause, *(row["id"] for row in level))
        room -= len(level)
        for row in level:
            below.setdefault(row["parent_run"], []).append(row)

    def walk(rows: Sequence[Row], depth: int) -> Iterator[tuple[int, Row]]:
        for row in rows:
            yield depth, row
            yield from walk(below.get(row["id"], ()), depth + 1)

    return list(walk(line, 0)) if below else []


async def _read(visit: Visit, clause: str, *args: object) -> list[Row]:
    return _visible(visit, await visit.env.store.read(f"{_BRIEF} {clause}", *args))


def _visible(visit: Visit, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if visit.may("MONITOR", row["flow_key"])]
