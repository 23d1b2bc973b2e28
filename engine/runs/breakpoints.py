"""Find the breakpoints at which runs wait, and pass them."""

from collections.abc import Sequence

from engine.model.runs import Attempt, Run
from engine.runs.runner import Runner
from engine.store.base import Write
from engine.store.queries.runs import paused_attempts


async def paused_in(runner: Runner, run_ids: Sequence[str]) -> dict[str, list[Attempt]]:
    """Return the paused attempts of each run, with those of the flows inside it, from one read."""
    inside = runner.with_nested(run_ids)
    begun = {run.id for runs in inside.values() for run in runs if run.version}
    by_run: dict[str, list[Attempt]] = {}
    for attempt in await paused_attempts(runner.env.store, begun):
        by_run.setdefault(attempt.run_id, []).append(attempt)
    return {
        run_id: [attempt for run in runs for attempt in by_run.get(run.id, ())]
        for run_id, runs in inside.items()
    }


async def release(
    runner: Runner, outer: Run, paused: Sequence[Attempt], extra_writes: Sequence[Write]
) -> None:
    """Let these attempts of a run, or of the flows inside it, go on."""
    affected = {attempt.run_id for attempt in paused}
    # An outer run's status follows from those of the runs inside it, so they go first.
    for run in reversed(runner.with_nested([outer.id])[outer.id]):
        if run.id in affected and (driver := runner.drivers.get(run.id)):
            await driver.resume([each.id for each in paused if each.run_id == run.id], extra_writes)
            affected.add(run.parent_run or "")
            extra_writes = ()
