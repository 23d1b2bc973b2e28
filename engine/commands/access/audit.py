"""The audit log: a statement's text with its secrets masked, and SHOW AUDIT LOG."""

import asyncio
import re

from engine.commands.handler import Handler, admin
from engine.commands.sessions.session import Session
from engine.language.sql import Sql
from engine.language.statements.audit import ShowAuditLog
from engine.language.statements.users import AlterUser, CreateUser
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind, Source
from engine.language.syntax.statement import Statement
from engine.model.errors import HeadraceError
from engine.model.names import quote_text
from engine.model.results import Result
from engine.model.users import USER
from engine.store.queries.audit import MAX_STATEMENT_CHARACTERS
from engine.store.queries.reports import audit_entries

DEFAULT_LIMIT = 100
#: An entry may hold 20,000 characters.
MAX_LIMIT = 10_000

_COLUMNS = ("time", "user", "action", "statement", "audit_id", "outcome")
_STORED = ("actor", "action", "statement", "id", "outcome")
_SECRET_FOLLOWS = frozenset({"PASSWORD", "IDENTIFIED", "SECRET", "CONNECTION", "CREDENTIALS"})
_MENTIONS_SECRET = re.compile(rf"\b({'|'.join(_SECRET_FOLLOWS)})\b", re.IGNORECASE)
_BODY_FOLLOWS = frozenset({"AS", "TEXT", "IMMEDIATE"})
_QUOTES = frozenset({Kind.STRING, Kind.QUOTED})


async def _show(statement: ShowAuditLog, session: Session) -> Result:
    limit = statement.page.limit or DEFAULT_LIMIT
    if limit > MAX_LIMIT:
        raise HeadraceError(f"LIMIT is at most {MAX_LIMIT:,}. Page with BEFORE.", near=["LIMIT"])
    # SQLite folds only ASCII, so take the user's own spelling. A dropped user has entries too.
    user = statement.user and session.catalog.get(USER, statement.user)
    actor = (user.name if user else statement.user).name if statement.user else None
    store, offset = session.env.store, statement.page.offset
    # Wait for queued writes, since a warehouse's statement does not wait for its own entry.
    if not store.trouble:
        await asyncio.wait([store.submit([])], timeout=1)
    found = await audit_entries(store, actor, statement.before, statement.like, limit + 1, offset)
    shown = found[:limit]
    rows = [[session.time(row["time"]), *(row[name] for name in _STORED)] for row in shown]
    more = f"For older entries, add BEFORE '{shown[-1]['id']}'." if len(found) > limit else None
    return Result(_COLUMNS, rows, more)


def without_secrets(cursor: Cursor, statement: Statement) -> str:
    """Mask strings: all in the warehouse's own SQL, and in ours those that may be passwords.

    Comments are left out of a statement that may have a secret, since one may repeat it.
    """
    text, tokens = cursor.source.text, cursor.tokens[:MAX_STATEMENT_CHARACTERS]
    is_about_user = isinstance(statement, CreateUser | AlterUser)
    has_secret = is_about_user or _MENTIONS_SECRET.search(text, tokens[0].start, tokens[-1].end)
    always_hidden = (Kind.STRING, Kind.ROWS) if isinstance(statement, Sql) else ()
    # A user's password is in quotes, and a bare word after a user called "secret" is a keyword.
    secret_kinds = _QUOTES if is_about_user else set(Kind) - {Kind.SYMBOL}
    pieces, position, secret_follows, previous = [], tokens[0].start, False, ""
    for token in tokens:
        gap = text[position : token.start]
        leads_on = secret_follows and token.word in ("=", "BY")
        is_secret = secret_follows and not leads_on and token.kind in secret_kinds
        shown = "'***'" if is_secret or token.kind in always_hidden else token.text
        if (
            token.kind is Kind.STRING
            and previous in _BODY_FOLLOWS
            and _MENTIONS_SECRET.search(shown)
        ):
            shown = _quoted_body(token.value)
        pieces += [" " if has_secret and gap.strip() else gap, shown]
        position, secret_follows = token.end, leads_on or token.word in _SECRET_FOLLOWS
        previous = token.word
    return "".join(pieces)


def _quoted_body(text: str) -> str:
    """It is the warehouse's own SQL, so all its strings are masked."""
    try:
        inner = Cursor.over(Source(text))
        return quote_text(without_secrets(inner, Sql(text, inner.tokens)) if inner.tokens else "")
    except HeadraceError:
        return "'***'"


HANDLERS = [Handler(ShowAuditLog, _show, admin)]
