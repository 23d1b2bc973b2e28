"""The runs that belong with one: its repairs, the run that it is nested in, and those inside it."""

from collections.abc import Iterator, Sequence

from engine.commands.runs.history import visible_run
from engine.model.runs import Run
from engine.store.base import Row
from engine.store.queries import run_history
from engine.web.console.visit import Visit

MOST_NESTED_RUNS = 200


async def repairs_of(visit: Visit, run: Run) -> list[Row]:
    return _visible(visit, await run_history.repair_chain(visit.env.store, run))


async def nested_in(visit: Visit, run: Run) -> list[Row]:
    """Return the runs that its tasks started, or that a repair found again, oldest first."""
    receipts = [state["receipt"] for state in run.carried.values() if "receipt" in state]
    return _visible(visit, await run_history.nested_runs(visit.env.store, [run.id], receipts))


async def outer_of(visit: Visit, run: Run) -> Row | None:
    """Return the run that it is nested in or, if that has been repaired, the latest repair."""
    parent = await _parent(visit, run)
    return next(reversed(await repairs_of(visit, parent)), None) if parent else None


async def family_of(visit: Visit, run: Run) -> list[tuple[int, Row]]:
    """Return the outermost run and its repairs, each above its nested runs, with their depths."""
    while parent := await _parent(visit, run):
        run = parent
    line = await repairs_of(visit, run)
    below: dict[str, list[Row]] = {}
    level, room = line, MOST_NESTED_RUNS
    while level and room > 0:
        ids = [row["id"] for row in level]
        level = _visible(visit, await run_history.nested_runs(visit.env.store, ids, limit=room))
        room -= len(level)
        for row in level:
            below.setdefault(row["parent_run"], []).append(row)

    def walk(rows: Sequence[Row], depth: int) -> Iterator[tuple[int, Row]]:
        for row in rows:
            yield depth, row
            yield from walk(below.get(row["id"], ()), depth + 1)

    return list(walk(line, 0)) if below else []


def _visible(visit: Visit, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if visit.may("MONITOR", row["flow_key"])]


async def _parent(visit: Visit, run: Run) -> Run | None:
    return await visible_run(run.parent_run, visit.session) if run.parent_run else None
