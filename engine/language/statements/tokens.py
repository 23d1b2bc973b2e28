"""Statements about users' tokens."""

from engine.language.statements.users import read_principal
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.options import duration, read_options, text
from engine.language.syntax.statement import Rules, Statement, Targeted
from engine.model.names import Name
from engine.model.time import DAY, parse_duration
from engine.model.users import id_of

MAX_DAYS = 3_650


class CreateToken(Statement):
    user: Name
    lifetime: int | None
    comment: str | None


class ShowTokens(Statement):
    user: Name | None


class RevokeToken(Targeted):
    """Its name is the token's id."""


class RevokeTokens(Statement):
    user: Name


def _read_holder(cursor: Cursor) -> Name:
    if cursor.last.word != "FOR":  # one rule's words end with it
        cursor.choose("FOR", "FROM")
    cursor.accept_noun("USER", ("EXPIRES_IN", "COMMENT"))
    return read_principal(cursor, "user")


def _create(cursor: Cursor) -> CreateToken:
    cursor.index = 1
    cursor.expect("TOKEN")  # the grammar has skipped any OR REPLACE, which a token cannot take
    if not cursor.at("FOR"):
        raise cursor.expected("FOR and a user's name")
    user = _read_holder(cursor)
    first = cursor.peek()
    options = read_options(cursor, {"expires_in": duration, "comment": text})
    lifetime = parse_duration(options["expires_in"]) if "expires_in" in options else None
    if lifetime is not None and not 0 < lifetime <= MAX_DAYS * DAY:
        raise cursor.error(f"EXPIRES_IN is above zero and at most {MAX_DAYS}d.", first)
    return CreateToken(user, lifetime, options.get("comment"))


def _revoke(cursor: Cursor) -> RevokeToken:
    """A token that has leaked may be given whole, so no error quotes what was given."""
    if_exists = cursor.accept("IF", "EXISTS")
    token = cursor.peek()
    given = token.value if token is cursor.tokens[-1] else cursor.text(cursor.index)
    token_id = id_of(given.strip())
    if token_id is None:
        raise cursor.error(
            "expected a token, or its token_id from SHOW TOKENS, in quotes. "
            "For all of a user's, write REVOKE TOKENS FOR user."
        )
    cursor.index = len(cursor.tokens)
    return RevokeToken(Name(token_id), if_exists)


def _revoke_all(cursor: Cursor) -> RevokeTokens:
    return RevokeTokens(_read_holder(cursor))


RULES: Rules = {
    "CREATE TOKEN": _create,
    "SHOW TOKENS": lambda cursor: ShowTokens(None if cursor.done else _read_holder(cursor)),
    "REVOKE|DROP TOKEN": _revoke,
    "REVOKE|DROP TOKENS": _revoke_all,
    "REVOKE|DROP TOKEN FOR": _revoke_all,
}
