"""Users, roles and what they may do."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from engine.model.names import Name
from engine.model.objects import ObjectKind, Principal

ADMIN_ROLE = "admin"
#: Owns a task whose OWNERSHIP was revoked.
NOBODY = Principal("(nobody)", is_role=True)
CONTACT_DETAILS = ("email", "phone", "wecom_id", "dingtalk_id")
_TOKEN_OR_ID = re.compile(r"hr_([0-9a-f]{12})_.*|([0-9a-f]{12})", re.DOTALL)


class Privilege(StrEnum):
    MONITOR = "MONITOR"
    OPERATE = "OPERATE"
    OWNERSHIP = "OWNERSHIP"
    USAGE = "USAGE"
    WRITE = "WRITE"
    CREATE_TASK = "CREATE TASK"
    ADMIN = "ADMIN"


@dataclass(frozen=True, slots=True)
class Grant:
    """A privilege that a role holds, or that a statement needs."""

    privilege: Privilege
    #: Such as "task", "warehouse" or "file format". CREATE TASK and ADMIN have no object.
    kind: str | None = None
    name: Name | None = None

    @property
    def subject(self) -> tuple[str | None, str | None]:
        return self.kind, self.name.key if self.name else None

    @property
    def key(self) -> tuple[Privilege, str | None, str | None]:
        return self.privilege, *self.subject

    def __str__(self) -> str:
        if self.kind is None:
            return "the admin role" if self.privilege is Privilege.ADMIN else self.privilege
        return f'{self.privilege} on {self.kind} "{self.name}"'


@dataclass(frozen=True)
class RoleDef:
    name: Name
    grants: tuple[Grant, ...] = ()
    comment: str | None = None

    @cached_property
    def keys(self) -> frozenset[tuple[Privilege, str | None, str | None]]:
        return frozenset(grant.key for grant in self.grants)


@dataclass(frozen=True, slots=True)
class UserDef:
    name: Name
    email: str | None = None
    phone: str | None = None
    wecom_id: str | None = None
    dingtalk_id: str | None = None
    password_hash: str | None = field(default=None, repr=False)
    #: The keys of the user's roles.
    roles: tuple[str, ...] = ()
    comment: str | None = None


@dataclass(frozen=True, slots=True)
class TokenDef:
    #: The token's id, which is part of the token and is no secret.
    name: Name
    #: The key of the user for whom it stands.
    user: str
    digest: str = field(repr=False)
    expires_at: int | None = None
    comment: str | None = None

    def has_expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now


@dataclass(frozen=True, slots=True)
class DroppedTask:
    """Its entry's owner is the one to whom the history under that name belongs."""

    name: Name


def departed(owner: Principal) -> Principal:
    """Stand in for a dropped user or role. No name may hold brackets, so nobody can become it."""
    return Principal(f"{owner.name} (dropped)", owner.is_role)


DROPPED_TASK: ObjectKind[DroppedTask] = ObjectKind("dropped task", DroppedTask)
ROLE: ObjectKind[RoleDef] = ObjectKind("role", RoleDef)
TOKEN: ObjectKind[TokenDef] = ObjectKind("token", TokenDef)
USER: ObjectKind[UserDef] = ObjectKind("user", UserDef)


def new_token() -> tuple[str, str]:
    """Return an id, and the token that carries it."""
    token_id = secrets.token_hex(6)
    return token_id, f"hr_{token_id}_{secrets.token_urlsafe(32)}"


def id_of(text: str) -> str | None:
    """Return the id in a token, or an id as it is. Anything else has none."""
    match = _TOKEN_OR_ID.fullmatch(text)
    return match[1] or match[2] if match else None


def digest(token: str) -> str:
    """256 random bits cannot be guessed, so a fast hash protects them as well as a slow one."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
