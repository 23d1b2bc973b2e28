"""What a run refuses, or tells its operator, so that no rows are repeated or lost unnoticed."""

from contextlib import suppress

from engine.catalog.readers import readers_of
from engine.catalog.repeats import appended_to
from engine.model.errors import ROWS_KEPT, HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.model.results import RunWarning
from engine.model.runs import Attempt, RetryType, Run, Status, is_backfilling
from engine.runs.attempts.values import RunValues
from engine.runs.environment import Environment
from engine.runs.progress import RunProgress
from engine.runs.repair import hidden_writes
from engine.store.queries import repairs
from engine.store.store import Store

_RUNS_LOOKED_AT = 1_000


async def ask_warehouses(env: Environment, run: Run, progress: RunProgress) -> None:
    """Learn what a failed run's triggers and functions wrote. Its verdict is final after this."""
    if is_backfilling(run):
        return
    readers, tasks = readers_of(progress.flow).tasks, progress.may_have_committed()
    if readers & tasks and not progress.verdict().unsettled:
        progress.set_hidden_writes(*await hidden_writes.find(env, progress.flow, tasks))


def unsettled(run: Run, progress: RunProgress) -> str | None:
    """Say why a run that has ended must be repaired before the next."""
    if is_backfilling(run):
        return None
    if kept := next((a for a in progress.latest.values() if a.error_code == ROWS_KEPT), None):
        return f'task "{kept.task}" wrote rows of a stream that it did not consume.'
    if not (key := progress.verdict().unsettled):
        return None
    name, via = progress.flow.task(key).name, progress.verdict().via
    if progress.was_answered is False:
        return (
            f'the warehouse could not be asked whether task "{name}" fires a trigger that would '
            "write its rows again. Each run asks anew."
        )
    repeat = f"a fresh run could write its rows again{f' through {via}' if via else ''}"
    if progress.status(key) is not Status.SUCCEEDED:
        return f'task "{name}" may have committed, so {repeat}.'
    return (
        f'task "{name}" has committed, so {repeat}, or replace rows that it staged for a task '
        "that has not had them."
    )


async def block_on(store: Store, run: Run) -> repairs.Block | None:
    """Find the failed run for whose repair this one must wait."""
    if is_backfilling(run) or run.retry_type is RetryType.REDO:
        return None
    block = await repairs.standing(store, run.flow_key)
    return block if block and block.group_id != run.group_id else None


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
    runs = await repairs.runs_that_committed(store, key, _RUNS_LOOKED_AT)
    earlier = (run.owed.get(key, {}).get("event", run.event) for run in runs)
    low, high = _order(bounds["from"]), _order(bounds["to"])
    return len(runs) == _RUNS_LOOKED_AT or any(
        _order(each["from"]) <= high and low <= _order(each["to"])
        for each in earlier
        if "from" in each
    )


def _order(value: str | float) -> tuple[bool, str | float]:
    return isinstance(value, str), value


def missed_rows_warning(run: Run, progress: RunProgress) -> tuple[Attempt, list[RunWarning]] | None:
    """Warn of a suspended task for which the flow does not stop."""
    deprived = () if is_backfilling(run) else progress.verdict().deprived & progress.latest.keys()
    if not (key := min(deprived, default=None)):
        return None
    name = progress.flow.task(key).name
    message = (
        "it is suspended, and will not get the rows that this run staged for it: staging them "
        f"again would repeat another task's. Before the next run: ALTER TASK {name} RESUME; "
        f"ALTER RUN '{run.id}' REDO {name}"
    )
    return progress.latest[key], [RunWarning(f"suspended {key}", message)]
