"""SHOW AUDIT LOG."""

import asyncio
import re
from collections.abc import Iterable
from itertools import chain

from engine.commands.handler import Handler, admin
from engine.commands.sessions.session import Session
from engine.language.statements.audit import ShowAuditLog
from engine.model.errors import HeadraceError
from engine.model.names import quote_text
from engine.model.results import Result
from engine.model.users import USER

DEFAULT_LIMIT = 100
#: An entry may hold 20,000 characters.
MAX_LIMIT = 10_000

_COLUMNS = ("time", "user", "action", "statement", "audit_id", "outcome")
_STORED = ("actor", "action", "statement", "id", "outcome")
#: A search passes over quotes and spaces, and finds a statement without its optional words too.
_IGNORED = ('"', "'", "`", " ", "\t", "\r", "\n")
_OPTIONAL = ("ifexists", "ifnotexists", "orreplace", "oralter")
_BETWEEN_WORDS = re.compile(f"[{''.join(_IGNORED)}]+|(?=[=,()])|(?<=[=,()])")


async def _show(statement: ShowAuditLog, session: Session) -> Result:
    limit = statement.page.limit or DEFAULT_LIMIT
    if limit > MAX_LIMIT:
        raise HeadraceError(f"LIMIT is at most {MAX_LIMIT:,}. Page with BEFORE.", near=["LIMIT"])
    filters = {
        "lower(actor) = lower(?)": _spelling(statement, session),
        "id < ?": statement.before,
    }
    given = {condition: [value] for condition, value in filters.items() if value is not None}
    if statement.like is not None:
        condition, patterns = _matching(statement.like)
        given[condition] = patterns
    # The entry of a warehouse's statement is queued, and its session does not wait for it.
    if not session.env.store.trouble:
        await asyncio.wait([session.env.store.submit([])], timeout=1)
    found = await session.env.store.read(
        f"SELECT * FROM audit WHERE {' AND '.join(['TRUE', *given])}"
        " ORDER BY id DESC LIMIT ? OFFSET ?",
        *chain.from_iterable(given.values()),
        limit + 1,
        statement.page.offset,
    )
    shown = found[:limit]
    rows = [[session.time(row["time"]), *(row[name] for name in _STORED)] for row in shown]
    more = f"For older entries, add BEFORE '{shown[-1]['id']}'." if len(found) > limit else None
    return Result(_COLUMNS, rows, more)


def _matching(like: str) -> tuple[str, list[str]]:
    """Return the condition for a LIKE, and its arguments."""
    text, matches = "lower(statement)", r"LIKE lower(?) ESCAPE '\'"
    bare = _without(text, _IGNORED)
    bare_like = "".join(character for character in like if character not in _IGNORED)
    # Each word must be there whole too, or "orders" would find "order SET".
    words_like = _BETWEEN_WORDS.sub("%", like)
    loosely = f"{text} {matches} AND ({bare} {matches} OR {_without(bare, _OPTIONAL)} {matches})"
    patterns = (like, words_like, bare_like, bare_like)
    return f"({text} {matches} OR {loosely})", list(map(_well_ended, patterns))


def _without(expression: str, parts: Iterable[str]) -> str:
    for part in parts:
        expression = f"replace({expression}, {quote_text(part)}, '')"
    return expression


def _well_ended(like: str) -> str:
    """PostgreSQL refuses a pattern that ends in its escape."""
    return like + "\\" * ((len(like) - len(like.rstrip("\\"))) % 2)


def _spelling(statement: ShowAuditLog, session: Session) -> str | None:
    """SQLite folds only ASCII, so take the user's own spelling. A dropped one has entries too."""
    if statement.user is None:
        return None
    user = session.catalog.get(USER, statement.user)
    return (user.name if user else statement.user).name


HANDLERS = [Handler(ShowAuditLog, _show, admin)]
