"""Start a flow at most once for each idempotency key."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from engine.catalog.access import on_task
from engine.commands.runs.history import require_run
from engine.commands.runs.start import start
from engine.commands.sessions.session import Session
from engine.model.errors import HeadraceError, StateConflict
from engine.model.names import Name
from engine.model.runs import Run, Trigger
from engine.model.users import Privilege
from engine.store.queries import audit
from engine.store.queries.logins import add_request, find_request


class KeyReused(HeadraceError):
    pass


async def start_once(
    session: Session, flow: Name, config: Mapping[str, Any], key: str | None
) -> tuple[Run, bool]:
    """Return the run, and whether this request started it."""
    session.access.require(on_task(Privilege.OPERATE, flow))
    env, user = session.env, session.user.name
    root = session.catalog.require_root(flow, session.access.sees)
    schedule = session.catalog.own_schedule(root.name)
    run = session.runner.new_run(schedule, Trigger.MANUAL, user, config=config)
    asked = json.dumps([root.name.key, config], sort_keys=True)
    fingerprint = hashlib.sha256(asked.encode()).hexdigest()
    writes = [audit.record(run.create_time, user, "EXECUTE TASK", f"EXECUTE TASK {root.name.sql}")]
    if key:
        writes.append(add_request(user, key, fingerprint, run.id))
    try:
        await start(run, session, wait=False, extra_writes=writes)
    except StateConflict:
        if not (found := key and await find_request(env.store, user, key)):
            raise
        if found["fingerprint"] != fingerprint:
            raise KeyReused("this Idempotency-Key was used with another flow or config.") from None
        return await require_run(found["run_id"], session), False
    return await require_run(run.id, session), True
