"""SHOW AUDIT LOG."""

import asyncio

from engine.commands.handler import Handler, admin
from engine.commands.sessions.session import Session
from engine.language.statements.audit import ShowAuditLog
from engine.model.errors import HeadraceError
from engine.model.results import Result
from engine.model.users import USER
from engine.store.queries.reports import audit_entries

DEFAULT_LIMIT = 100
#: An entry may hold 20,000 characters.
MAX_LIMIT = 10_000

_COLUMNS = ("time", "user", "action", "statement", "audit_id", "outcome")
_STORED = ("actor", "action", "statement", "id", "outcome")


async def _show(statement: ShowAuditLog, session: Session) -> Result:
    limit = statement.page.limit or DEFAULT_LIMIT
    if limit > MAX_LIMIT:
        raise HeadraceError(f"LIMIT is at most {MAX_LIMIT:,}. Page with BEFORE.", near=["LIMIT"])
    # SQLite folds only ASCII, so take the user's own spelling. A dropped user has entries too.
    user = statement.user and session.catalog.get(USER, statement.user)
    actor = (user.name if user else statement.user).name if statement.user else None
    store, offset = session.env.store, statement.page.offset
    # The entry of a warehouse's statement is queued, and its session does not wait for it.
    if not store.trouble:
        await asyncio.wait([store.submit([])], timeout=1)
    found = await audit_entries(store, actor, statement.before, statement.like, limit + 1, offset)
    shown = found[:limit]
    rows = [[session.time(row["time"]), *(row[name] for name in _STORED)] for row in shown]
    more = f"For older entries, add BEFORE '{shown[-1]['id']}'." if len(found) > limit else None
    return Result(_COLUMNS, rows, more)


HANDLERS = [Handler(ShowAuditLog, _show, admin)]
