"""Cancel, continue and repair runs."""

from collections.abc import Sequence
from dataclasses import replace

from engine.catalog.access import on_task
from engine.commands.backfills import cancel_backfill
from engine.commands.handler import Handler, anyone
from engine.commands.history import require_run
from engine.commands.runs import answer, refuse_to_wait_in_transaction, start
from engine.commands.session import Session
from engine.commands.tasks import holding
from engine.language.cursor import parse_name
from engine.language.runs import AlterRun, CancelTaskRuns, RetryTask
from engine.model.errors import HeadraceError, StateConflict
from engine.model.results import Result
from engine.model.runs import Run
from engine.model.users import Privilege
from engine.runs import repair
from engine.store import flow_blocks
from engine.store.base import Write
from engine.store.runs import find_runs, insert


async def _retry(statement: RetryTask, session: Session) -> Result:
    root = session.catalog.require_root(statement.name, session.access.sees)
    clause, args = "flow_key IN (?, ?) AND status <> 'SKIPPED'", [root.name.key] * 2
    # The runs since one that blocks its flow have failed without starting.
    block = await flow_blocks.standing(session.env.store, root.name.key)
    if group := statement.run_id or (block and block.group_id):
        clause, args = f"{clause} AND id >= ? AND group_id = ?", [*args, group, group]
    clause = f"WHERE {clause} ORDER BY flow_key DESC, id DESC LIMIT 1"  # as for SHOW HISTORY
    found = await find_runs(session.env.store, clause, *args)
    if not found:
        raise HeadraceError(
            f'"{root.name}" has no {"such " if statement.run_id else ""}run to resume.'
        )
    run = await repair.resume(session.runner, found[0], session.user.name)
    return await _start_repair(found[0], run, session, statement.wait)


async def _alter(statement: AlterRun, session: Session) -> Result:
    runner, user = session.runner, session.user.name
    old = await require_run(statement.run_id, session)
    session.access.require(on_task(Privilege.OPERATE, parse_name(old.flow)))
    if statement.action == "CANCEL":
        return await _cancel(old, statement, session)
    if statement.action == "CONTINUE":
        if statement.wait:
            refuse_to_wait_in_transaction(session)
        if not (driver := runner.drivers.get(old.id)):
            raise HeadraceError(f"run {old.id} is {old.status}, and is not paused.")
        await driver.resume(session.take_audit())
        return await answer(driver.run, session, statement.wait)
    also = []
    if statement.task is None:
        run = await repair.resume(runner, old, user)
    elif statement.action == "REDO":
        run = await repair.redo(runner, old, user, statement.task)
    else:
        run, forced = await repair.force(runner, old, user, statement.task, statement.comment)
        also = [insert(forced)]
        await repair.note_forced(runner, run, statement.task)
    run = replace(run, comment=statement.comment)
    return await _start_repair(old, run, session, statement.wait, also)


async def _start_repair(
    old: Run, run: Run, session: Session, wait: bool, also: Sequence[Write] = ()
) -> Result:
    try:
        return await start(run, session, wait, also)
    except StateConflict:
        await repair.refuse_if_continued(session.runner, old)
        raise


async def _cancel(run: Run, statement: AlterRun, session: Session) -> Result:
    by = session.user.name + (f" ({statement.comment})" if statement.comment else "")
    notices = []
    if run.backfill and (count := await cancel_backfill(run, by, session)):
        notices = [f"It is part of a backfill, whose {count:,} unfinished runs are cancelled."]
    elif driver := session.runner.drivers.get(run.id):
        await driver.cancel(by, session.take_audit())
    else:
        raise HeadraceError(
            f"run {run.id} has already ended ({run.status}), so nothing is to cancel."
        )
    driver = session.runner.drivers.get(run.id)
    # A finalizer may take long, so without AWAIT only a run that has none is waited for.
    if statement.wait or not (driver and await driver.has_finalizer()):
        run = await session.runner.wait(run, lambda now: False)
    result = await answer(await session.runner.find(run.id) or run, session, wait=False)
    return Result(result.columns, result.rows, notices=notices)


async def _cancel_all(statement: CancelTaskRuns, session: Session) -> Result:
    root = session.catalog.require_root(statement.name, session.access.sees)
    count = await session.runner.cancel(session.runner.lane(root.name.key), session.user.name)
    return Result(["system$user_task_cancel_ongoing_executions"], [[f"{count} run(s) cancelled."]])


HANDLERS = [
    Handler(RetryTask, _retry, holding(Privilege.OPERATE), audited=True),
    # It takes OPERATE on the run's flow, which is known only once the run has been read.
    Handler(AlterRun, _alter, anyone, audited=True),
    Handler(CancelTaskRuns, _cancel_all, holding(Privilege.OPERATE), audited=True),
]
