"""What a run refuses, or tells its operator, so that no rows are repeated or lost unnoticed."""

from contextlib import suppress

from engine.catalog.repeats import appended_to
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.model.results import RunWarning
from engine.model.runs import Attempt, RetryType, Run, Status
from engine.runs.bookends import is_backfilling
from engine.runs.environment import Environment
from engine.runs.tally import Tally
from engine.runs.values import RunValues
from engine.store import flow_blocks
from engine.store.runs import find_runs
from engine.store.store import Store

_RUNS_LOOKED_AT = 1_000
_COMMITTED_IN = """WHERE id IN (
    SELECT run_id FROM attempts WHERE task_key = ? AND status = 'SUCCEEDED' ORDER BY id DESC LIMIT ?
)"""


def unsettled(run: Run, tally: Tally) -> str | None:
    """Say why a run that has ended must be repaired before the next."""
    if is_backfilling(run) or not (key := tally.verdict().unsettled):
        return None
    name = tally.flow.task(key).name
    if tally.status(key) is not Status.SUCCEEDED:
        return f'task "{name}" may have committed, so a fresh run could write its rows again.'
    return (
        f'task "{name}" has committed, so a fresh run could write its rows again, or replace '
        "rows that it staged for a task that has not had them."
    )


async def blocked(store: Store, run: Run) -> str | None:
    """Say why a run must wait for another's repair."""
    if is_backfilling(run) or run.retry_type is RetryType.REDO:
        return None
    block = await flow_blocks.standing(store, run.flow_key)
    if block is None or block.group_id == run.group_id:
        return None
    return (
        f"run {block.run_id} must be repaired first: {block.reason} "
        f"To resume it: ALTER RUN '{block.run_id}' RETRY"
    )


async def refuse_to_append_twice(env: Environment, values: RunValues) -> None:
    """Stop a task that would append rows which an event's bounds have held before."""
    if not values.given.event.get("_again") or values.run.retry_type is RetryType.REDO:
        return
    table = appended_to(values.flow, values.task.name.key)
    if not (table and await _has_had_some(env.store, values)):
        return
    schema, _, name = table.rpartition(".")
    async with env.warehouse(values.task.warehouse).connect() as connection:
        query = f"SELECT 1 FROM {connection.spell(TableName(name, schema or None))} LIMIT 1"
        # Another program may drain the table. If it cannot be read, it is taken to have rows.
        with suppress(WarehouseError):
            if not await connection.fetch(query):
                return
    raise HeadraceError(
        "a row has arrived among older ones, so the event's bounds also hold rows from before, "
        f'which "{table}" would get twice. Write them by an upsert, or with WHERE NOT EXISTS, '
        "and resume the run. To append them all the same, REDO the task."
    )


async def _has_had_some(store: Store, values: RunValues) -> bool:
    """Tell whether a task's bounds overlap those of a run in which it committed."""
    key, bounds = values.task.name.key, values.given.event
    runs = await find_runs(store, _COMMITTED_IN, key, _RUNS_LOOKED_AT)
    earlier = (run.owed.get(key, {}).get("event", run.event) for run in runs)
    low, high = _order(bounds["from"]), _order(bounds["to"])
    return len(runs) == _RUNS_LOOKED_AT or any(
        _order(each["from"]) <= high and low <= _order(each["to"])
        for each in earlier
        if "from" in each
    )


def _order(value: str | float) -> tuple[bool, str | float]:
    return isinstance(value, str), value


def deprivation(run: Run, tally: Tally) -> tuple[Attempt, list[RunWarning]] | None:
    key = None if is_backfilling(run) else tally.verdict().deprived
    if key not in tally.latest:
        return None
    name = tally.flow.task(key).name
    message = (
        "it is suspended, and will not get the rows that this run staged for it: staging them "
        f"again would repeat another task's. Before the next run: ALTER TASK {name} RESUME; "
        f"ALTER RUN '{run.id}' REDO {name}"
    )
    return tally.latest[key], [RunWarning(f"suspended {key}", message)]
