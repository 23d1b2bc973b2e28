"""Repairs. Each is a new run that continues an old one, with the flow's current definitions.

Its `carried` has an entry for each task that it takes over (status, return_value, the run_id in
which that happened, forced_by), and for each that it resumes (the receipt to look for,
`failed` if it is among those to be repaired, and `in_doubt` if it may have committed). One that
was skipped as suspended has `suspended`, or `deprived` if it failed for the rows staged for it.
"""

from dataclasses import replace
from typing import Any

from engine.catalog.flow import Flow
from engine.catalog.readers import scope_of
from engine.model.errors import HeadraceError, NotFound, did_you_mean
from engine.model.names import Name
from engine.model.objects import Principal
from engine.model.runs import (
    UNANSWERED,
    Attempt,
    RetryType,
    Run,
    Status,
    Trigger,
    deep_merge,
    is_backfilling,
)
from engine.model.tasks import TASK
from engine.runs.host import RunHost
from engine.runs.lifecycle import never_ran
from engine.runs.progress import ROWS_STAGED, SUSPENDED
from engine.runs.repair.rules import obstacle
from engine.runs.windows import with_present_window
from engine.store.queries import repairs
from engine.store.queries.runs import attempts_of

_States = dict[str, dict[str, Any]]


async def resume(runner: RunHost, old: Run, executor: str) -> Run:
    """Plan a run of what failed, was cancelled or never ran, and of what they held back."""
    if old.status.is_final and not old.status.is_failure:
        raise HeadraceError(
            f'run {old.id} of "{old.flow}" {old.status}, and only one that failed or was '
            "cancelled can be resumed."
        )
    flow, states = await _read(runner, old)
    done = {key for key in flow.graph.parents if _status(states, key) in ("SUCCEEDED", "SKIPPED")}
    again = flow.graph.downstream(flow.graph.parents.keys() - done)
    kept = {key for key in done if key not in again or _status(states, key) == "SUCCEEDED"}
    carried = _carry(flow, states, kept)
    return await _continue(runner, old, flow, executor, RetryType.RESUME, carried)


async def redo(runner: RunHost, old: Run, executor: str, task: Name) -> Run:
    flow, states = await _read(runner, old)
    _require_member(flow, task)
    if not flow.members[task.key].active and task.key != old.flow_key:
        raise HeadraceError(
            f'task "{task}" is suspended, so it would only be skipped. '
            f"First: ALTER TASK {task.sql} RESUME",
            near=[task.name],
        )
    parents = [key for key in flow.graph.parents.get(task.key, ()) if key in flow.members]
    for key in parents:
        if flow.members[key].active and _status(states, key) != "SUCCEEDED":
            raise HeadraceError(
                f'task "{task}" cannot be redone, since its predecessor "{flow.task(key).name}" '
                "did not succeed in this run. Repair that first.",
                near=[task.name],
            )
    again = set() if task.key == flow.finalizer else flow.graph.downstream([task.key])
    carried = {key: states[key] for key in flow.graph.parents if key in states and key not in again}
    failed = {key for key, state in states.items() if key in flow.members and _has_failed(state)}
    carried |= {key: {"failed": True} for key in failed - carried.keys()}
    return await _continue(runner, old, flow, executor, RetryType.REDO, carried)


async def force(
    runner: RunHost, old: Run, executor: str, task: Name, comment: str | None
) -> tuple[Run, Attempt]:
    """Plan a run in which a failed task counts as a success, and return the row that says so."""
    flow, states = await _read(runner, old)
    _require_member(flow, task)
    if (status := _status(states, task.key)) not in ("FAILED", "CANCELLED"):
        raise HeadraceError(
            f'task "{task}" did not fail in run {old.id} ({status or "it did not run"}), '
            "so it cannot be forced.",
            near=[task.name],
        )
    # What follows a task that stays suspended is skipped, as in any other run.
    stays_off = "deprived" in states[task.key] and not flow.members[task.key].active
    below = set() if task.key == flow.finalizer or stays_off else flow.graph.downstream([task.key])
    kept = {k for k in flow.graph.parents if k not in below or _status(states, k) == "SUCCEEDED"}
    # The attempt below says the same, but `obstacle` is given only the run.
    carried = _carry(flow, states, kept) | {task.key: {"forced": True, "stays_off": stays_off}}
    run = await _continue(runner, old, flow, executor, RetryType.FORCE_SUCCESS, carried)
    forced = never_ran(run)._replace(
        task=str(flow.task(task.key).name),
        task_key=task.key,
        attempt=1,
        status=Status.SUCCEEDED,
        end_time=run.create_time,
        message=f"forced to succeed by {executor}" + (f": {comment}" if comment else ""),
        forced_by=executor,
    )
    return run, forced


async def note_forced(runner: RunHost, run: Run, task: Name) -> None:
    """Once a suspended task has been forced to go without staged rows, later runs do not stop."""
    if run.carried[task.key]["stays_off"]:
        async with runner.env.catalog.edit(Principal(run.executor)) as edit:
            if not edit.require(TASK, task).active:
                edit.mark(TASK, task, goes_without=True)


async def refuse_if_continued(runner: RunHost, old: Run) -> None:
    if later := await repairs.repair_of(runner.env.store, old.id):
        raise HeadraceError(
            f"run {old.id} has already been repaired by {later.executor}, in run {later.id} "
            f"({later.status}). Any further repair starts from that run."
        )


async def _read(runner: RunHost, old: Run) -> tuple[Flow, _States]:
    if not old.status.is_final:
        raise HeadraceError(
            f'run {old.id} of "{old.flow}" is still {old.status}, and a running run cannot be '
            "repaired. Wait for it, or CANCEL it."
        )
    catalog = runner.env.catalog
    states = {key: dict(state) for key, state in old.carried.items()}
    for attempt in await attempts_of(runner.env.store, old.id, logs=False):
        before = states.get(attempt.task_key, {})
        state = {
            "status": attempt.status.value,
            "run_id": old.id,
            "return_value": attempt.return_value,
            "forced_by": attempt.forced_by,
            "receipt": None if attempt.status is Status.SUCCEEDED else attempt.receipt,
            "in_doubt": attempt.error_code == UNANSWERED or before.get("in_doubt"),
            "suspended": attempt.message == SUSPENDED or None,
            "deprived": attempt.error_code == ROWS_STAGED or None,
        }
        states[attempt.task_key] = {key: value for key, value in state.items() if value is not None}
    await refuse_if_continued(runner, old)
    root = catalog.of(TASK).get(old.flow_key)
    if root is None or not root.definition.is_root:
        raise HeadraceError(f'"{old.flow}" is no longer the root of a flow.')
    return catalog.flow(old.flow_key), states


def _status(states: _States, key: str) -> str | None:
    return states.get(key, {}).get("status")


def _carry(flow: Flow, states: _States, kept: set[str]) -> _States:
    """A task that runs again keeps its receipt's key: its last commit may have gone unanswered."""
    carried = {key: state for key, state in states.items() if key in kept}
    for key in (flow.members.keys() & states.keys()) - kept:
        state = states[key]
        again: dict[str, Any] = {"failed": True} if _has_failed(state) else {}
        if "receipt" in state and key != flow.finalizer:
            again |= {name: state[name] for name in ("receipt", "in_doubt") if name in state}
        if again:
            carried[key] = again
    return carried


def _has_failed(state: dict[str, Any]) -> bool:
    return bool(state.get("failed") or state.get("status") in ("FAILED", "CANCELLED"))


def _require_member(flow: Flow, task: Name) -> None:
    if task.key not in flow.members:
        hint = did_you_mean(str(task), (str(m.definition.name) for m in flow.members.values()))
        raise NotFound(f'flow "{flow.root.name}" has no task "{task}".{hint}', near=[task.name])


async def _continue(
    runner: RunHost, old: Run, flow: Flow, executor: str, kind: RetryType, carried: _States
) -> Run:
    catalog = runner.env.catalog
    # Its schedule may have been dropped, and the name taken by one that starts another flow.
    same = (each for each in catalog.schedules_of(old.flow_key) if each.key == old.schedule)
    schedule = next(same, catalog.own_schedule(flow.root.name))
    # A run that never started has not yet had the root's CONFIG merged in.
    config = old.config if old.version else deep_merge(flow.root.settings.config, old.config)
    run = replace(
        runner.new_run(schedule, Trigger.MANUAL, executor, old.scheduled_time),
        group_id=old.group_id,
        config=config,
        event=old.event,
        owed=old.owed,
        window_scope=old.window_scope,
        previous_id=old.previous_id,
        previous_time=old.previous_time,
        continues=old.id,
        redo_count=old.redo_count + 1,
        retry_type=kind,
        carried=carried,
        parent_run=old.parent_run,
        parent_receipt=old.parent_receipt,
    )
    if not (old.version or old.continues or is_backfilling(old)):  # it was given no window yet
        run = replace(run, window_scope=scope_of(flow.root, old.config))
        run = await with_present_window(runner.env.store, run, flow)
    if reason := await obstacle(runner, run):
        raise HeadraceError(reason)
    return run
