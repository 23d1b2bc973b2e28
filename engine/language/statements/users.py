"""Statements about users and roles."""

from collections.abc import Callable, Mapping
from dataclasses import field

from engine.language.syntax.cursor import MAX_NAME_LENGTH, Cursor
from engine.language.syntax.lexer import Kind
from engine.language.syntax.statement import (
    Describe,
    OnExisting,
    Rules,
    Show,
    Statement,
    Targeted,
    read_create,
)
from engine.model.errors import did_you_mean
from engine.model.names import Name
from sinks import addresses

MAX_VALUE_LENGTH = 1_024

_QUOTES = (Kind.STRING, Kind.QUOTED)


def _phone(text: str) -> str:
    addresses.phone(text)
    return text


def _password(text: str) -> str:
    if not text:
        raise ValueError("it is empty. To take a password away, write UNSET PASSWORD")
    return text


_OPTIONS: dict[str, Callable[[str], str]] = {
    "PASSWORD": _password,
    "EMAIL": lambda text: addresses.mailbox(text.strip()),
    "PHONE": lambda text: _phone(text.strip()),
    "WECOM_ID": lambda text: addresses.user_id(text.strip()),
    "DINGTALK_ID": lambda text: addresses.user_id(text.strip()),
    "COMMENT": str,
}


class CreateUser(Statement):
    mode: OnExisting
    name: Name
    options: Mapping[str, str | None] = field(repr=False)


class AlterUser(Targeted):
    #: None unsets.
    options: Mapping[str, str | None] = field(repr=False)


class DropUser(Targeted): ...


class ShowUsers(Show): ...


class DescribeUser(Describe): ...


class CreateRole(Statement):
    mode: OnExisting
    name: Name
    comment: str | None


class DropRole(Targeted): ...


class ShowRoles(Show): ...


def read_principal(cursor: Cursor, kind: str) -> Name:
    """Read the name of a user or a role, which has no schema."""
    token = cursor.peek()
    name = cursor.string() if token.kind is Kind.STRING else cursor.identifier(f"a {kind}'s name")
    following = cursor.peek()
    if following.start == token.end and following.text[:1] in (".", "-", "@"):
        raise cursor.error(
            f'write a {kind}\'s name in double quotes if it holds "{following.text[0]}".', token
        )
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise cursor.error(f"a name has from 1 to {MAX_NAME_LENGTH} characters.", token)
    if not name.isprintable() or name != name.strip() or "(" in name or ")" in name:
        raise cursor.error(
            f"a {kind}'s name has no brackets, no control characters and no space at either end.",
            token,
        )
    return Name(name)


def _read_options(cursor: Cursor) -> dict[str, str | None]:
    """No error here quotes the statement, since any stray word may be part of a password."""
    options: dict[str, str | None] = {}
    while not cursor.done:
        token = cursor.peek()
        word = "PASSWORD" if cursor.accept("IDENTIFIED", "BY") else cursor.take().word
        if word not in _OPTIONS:
            hint = did_you_mean(word, _OPTIONS)
            if not hint and "password" in options:
                hint = " Inside a password, write ' twice."
            raise cursor.error(f"expected one of {', '.join(_OPTIONS)}.{hint}", token)
        if word.lower() in options:
            raise cursor.error(f"{word} is given twice.", token)
        cursor.accept("=")
        token = cursor.take()
        if token.kind not in _QUOTES:
            raise cursor.error(f"write the value of {word} in plain quotes: {word} = '...'", token)
        if len(token.value) > MAX_VALUE_LENGTH:
            raise cursor.error(f"{word} has at most {MAX_VALUE_LENGTH:,} characters.", token)
        try:
            options[word.lower()] = _OPTIONS[word](token.value)
        except ValueError as error:
            raise cursor.error(f"{word}: {error}.", token) from None
        cursor.accept(",")
    return options


def _is_mapping(cursor: Cursor) -> bool:
    """PostgreSQL's USER MAPPING, with the cursor after USER."""
    return cursor.at("MAPPING", "FOR") or cursor.at("MAPPING", "IF")


def _create_user(cursor: Cursor) -> CreateUser | None:
    mode = read_create(cursor)
    if _is_mapping(cursor):
        return None
    name = read_principal(cursor, "user")
    cursor.accept("WITH")
    return CreateUser(mode, name, _read_options(cursor))


def _alter_user(cursor: Cursor) -> AlterUser | None:
    if _is_mapping(cursor):
        return None
    if_exists = cursor.accept("IF", "EXISTS")
    name = read_principal(cursor, "user")
    if cursor.accept("UNSET"):
        words = cursor.separated(lambda: cursor.choose(*_OPTIONS))
        if not cursor.done:
            raise cursor.error("UNSET takes only names, with commas between them.")
        return AlterUser(name, if_exists, dict.fromkeys(map(str.lower, words)))
    if cursor.peek().word in ("SET", "WITH"):
        cursor.take()
    if cursor.done:
        raise cursor.expected("SET and an option, or UNSET")
    return AlterUser(name, if_exists, _read_options(cursor))


def _drop(cursor: Cursor) -> Targeted | None:
    if _is_mapping(cursor):
        return None
    kind, if_exists = cursor.last.word.lower(), cursor.accept("IF", "EXISTS")
    return (DropUser if kind == "user" else DropRole)(read_principal(cursor, kind), if_exists)


def _create_role(cursor: Cursor) -> CreateRole:
    mode = read_create(cursor)
    name = read_principal(cursor, "role")
    comment = cursor.comment()
    if not cursor.done:
        raise cursor.error(
            "this creates a role in Headrace, whose only option is COMMENT. "
            "Create a role of the database with the database's own client."
        )
    return CreateRole(mode, name, comment)


RULES: Rules = {
    "CREATE USER": _create_user,
    "ALTER USER": _alter_user,
    "DROP USER|ROLE": _drop,
    "SHOW USERS": ShowUsers.read,
    "DESC|DESCRIBE USER": lambda cursor: DescribeUser(read_principal(cursor, "user")),
    "CREATE ROLE": _create_role,
    "SHOW ROLES": ShowRoles.read,
}
