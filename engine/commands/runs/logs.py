"""WAIT and SHOW LOG: what one attempt, or one run, did."""

import asyncio
from typing import Any

from engine.commands.handler import Handler, anyone
from engine.commands.runs.history import ATTEMPT_COLUMNS, attempt_record, unknown, visible_run
from engine.commands.runs.start import answer
from engine.commands.sessions.session import Session
from engine.language.statements.runs import ShowLog, Wait
from engine.model.results import Result
from engine.model.runs import Attempt, Status
from engine.model.time import SECOND
from engine.model.users import Privilege
from engine.store.queries.run_history import attempts_by_id
from engine.store.queries.runs import attempts_of

_LOG_COLUMNS = (
    *("task", "instance_id", "statement", "start_time", "duration", "rows", "notices", "error"),
    *("warnings", "rolled_back"),
)


def log_records(attempt: Attempt, session: Session) -> list[dict[str, Any]]:
    return [
        {
            "task": attempt.task,
            "instance_id": attempt.id,
            "statement": entry["sql"],
            "start_time": session.time(entry["start"]),
            "duration": entry.get("duration", 0) / SECOND,
            "rows": entry.get("rows"),
            "notices": entry.get("notices", []),
            "error": entry.get("error"),
            "warnings": entry.get("warnings", []),
            "rolled_back": entry.get("rolled_back", False),
        }
        for entry in attempt.log
    ]


async def _wait(statement: Wait, session: Session) -> Result:
    if run := await visible_run(statement.instance_id, session):
        return await answer(run, session, wait=True, may_fail=True)
    attempt = await _require_attempt(statement.instance_id, session)
    while attempt.status in (Status.SCHEDULED, Status.EXECUTING) and not session.env.draining:
        await asyncio.sleep(0.1)
        attempt = await _require_attempt(attempt.id, session)
    base = session.env.config.service.public_url or session.env.url
    record = attempt_record(attempt, session) | {
        "url": f"{base}/runs/{attempt.run_id}",
        "log": "\n".join(map(_as_text, log_records(attempt, session))),
    }
    return Result.of((*ATTEMPT_COLUMNS, "url", "log"), [record])


async def _show_log(statement: ShowLog, session: Session) -> Result:
    if run := await visible_run(statement.instance_id, session):
        attempts = await attempts_of(session.env.store, run.id)
    else:
        attempts = [await _require_attempt(statement.instance_id, session)]
    attempts.sort(key=lambda attempt: attempt.id)
    return Result.of(_LOG_COLUMNS, [r for each in attempts for r in log_records(each, session)])


async def _require_attempt(attempt_id: str, session: Session) -> Attempt:
    for attempt in await attempts_by_id(session.env.store, attempt_id):
        keys = (attempt.task_key, attempt.flow_key)
        if any(session.access.may_on_task(Privilege.MONITOR, key) for key in keys):
            return attempt
    raise unknown(f"instance {attempt_id}", session, "SHOW HISTORY FOR TASK")


def _as_text(record: dict[str, Any]) -> str:
    rows = "" if record["rows"] is None else f", {record['rows']:,} row(s)"
    rows += ", rolled back" * record["rolled_back"]
    lines = [record["statement"], *record["notices"]]
    lines += (f"WARNING: {warning}" for warning in record["warnings"])
    if record["error"]:
        lines.append(f"ERROR: {record['error']}")
    return "\n-- ".join([*lines, f"{record['duration']:.3f} s{rows}"])


HANDLERS = [Handler(Wait, _wait, anyone), Handler(ShowLog, _show_log, anyone)]
