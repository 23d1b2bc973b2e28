"""Spell a statement for the audit log: as it was typed, but with no secret."""

import re

from engine.language.cursor import Cursor
from engine.language.lexer import Kind
from engine.language.sql import Sql
from engine.language.statement import Statement
from engine.language.users import AlterUser, CreateUser
from engine.store.audit import MAX_STATEMENT_CHARACTERS

_SECRET_FOLLOWS = frozenset({"PASSWORD", "IDENTIFIED", "SECRET", "CONNECTION", "CREDENTIALS"})
_MENTIONS_SECRET = re.compile(rf"\b({'|'.join(_SECRET_FOLLOWS)})\b", re.IGNORECASE)
_QUOTES = frozenset({Kind.STRING, Kind.QUOTED})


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
    pieces, position, secret_follows = [], tokens[0].start, False
    for token in tokens:
        gap = text[position : token.start]
        leads_on = secret_follows and token.word in ("=", "BY")
        is_secret = secret_follows and not leads_on and token.kind in secret_kinds
        pieces += [
            " " if has_secret and gap.strip() else gap,
            "'***'" if is_secret or token.kind in always_hidden else token.text,
        ]
        position, secret_follows = token.end, leads_on or token.word in _SECRET_FOLLOWS
    return "".join(pieces)
