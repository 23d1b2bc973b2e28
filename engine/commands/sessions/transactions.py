"""Follow a session's transaction to its end, and tell the audit log what became of its changes.

The databases differ. After an error PostgreSQL keeps the transaction but fails it, so that COMMIT
rolls back. MySQL and SQLite mostly undo only the statement, but roll all of it back after some
errors. MySQL also commits before DDL. So the connection is asked after each statement.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio

from engine.language.syntax.lexer import Token
from engine.model.errors import WarehouseError
from engine.store.base import Write
from engine.store.queries import audit
from engine.store.queries.audit import Outcome
from engine.store.store import Store
from engine.warehouse.connection import Connection, cleaning_up

COMMITS = frozenset({"COMMIT", "END"})
ROLLS_BACK = frozenset({"ROLLBACK", "ABORT"})
BEGINS = frozenset({"BEGIN", "START"})
#: These steer a transaction, and are not among its changes.
CONTROLS = COMMITS | ROLLS_BACK | BEGINS | {"SAVEPOINT", "RELEASE", "XA"}

_CHANGE_CHARACTERS = 200


@dataclass(slots=True)
class Change:
    """A statement of a transaction that has an entry in the audit log."""

    audit_id: str
    #: Its beginning, as the audit log has it.
    text: str
    outcome: Outcome = Outcome.UNCOMMITTED


class Transaction:
    """One that a user's statement opened. It can still be read after it has ended."""

    def __init__(self, store: Store, warehouse: str, connection: Connection) -> None:
        self.id = secrets.token_hex(8)
        self.warehouse = warehouse
        self.outcome = Outcome.UNCOMMITTED
        #: An error has left it able only to roll back, wholly or to a savepoint.
        self.is_failed = False
        self.changes: list[Change] = []
        self._store = store
        self._connection = connection
        #: Each one's name, and how many changes came before it.
        self._savepoints: list[tuple[str, int]] = []

    @property
    def is_open(self) -> bool:
        return self.outcome is Outcome.UNCOMMITTED

    def add(self, recorded: Write) -> list[Write]:
        """Take in a statement's audit entry. Return what must be stored together with that."""
        audit_id, text = audit.id_and_statement(recorded)
        shown = text if len(text) <= _CHANGE_CHARACTERS else f"{text[:_CHANGE_CHARACTERS]}…"
        self.changes.append(Change(audit_id, shown))
        return audit.mark([audit_id], Outcome.UNCOMMITTED)

    def after_success(self, tokens: Sequence[Token]) -> None:
        """`tokens` are those of the user's SQL, and empty after a statement of Headrace's own."""
        words = [token.word for token in tokens[:3]] or [""]
        first, is_open = words[0], self._connection.in_transaction
        if first in ROLLS_BACK and "TO" in words:
            self.is_failed = False
            self._roll_back_to(tokens[-1].value.lower())
        elif first in ROLLS_BACK or words[:2] == ["XA", "ROLLBACK"]:
            self._end(self._undone())
        elif first in COMMITS or (first in BEGINS and self._commits_implicitly(tokens)):
            # Another may be open already, as after COMMIT AND CHAIN.
            self._end(self._undone() if self.is_failed else Outcome.DONE)
        elif not is_open:
            is_unseen = first == "PREPARE" or self._hides_statements(tokens)
            is_unknown = is_unseen or self._connection.is_closed
            unless_failed = Outcome.UNKNOWN if is_unknown else Outcome.DONE
            self._end(self._undone() if self.is_failed else unless_failed)
        elif first == "SAVEPOINT":
            self._savepoints.append((tokens[-1].value.lower(), len(self.changes)))
        elif first == "RELEASE":
            del self._savepoints[self._find(tokens[-1].value.lower()) :]

    async def after_failure(self, tokens: Sequence[Token], *, was_answered: bool) -> None:
        """The statement failed or, if not `was_answered`, it was cancelled."""
        connection = self._connection
        if connection.in_transaction:
            await self._probe()
        if connection.in_transaction:
            return
        was_answered &= not connection.is_closed
        commits = bool(tokens) and tokens[0].word in COMMITS and not self.is_failed
        implicitly = self._commits_implicitly(tokens)
        if self._hides_statements(tokens) or ((commits or implicitly) and not was_answered):
            self._end(Outcome.UNKNOWN)
        else:  # MySQL commits before it runs DDL, whether or not that then fails
            self._end(Outcome.DONE if implicitly else self._undone())

    def note_lost_connection(self) -> None:
        if self.is_open and self._connection.is_closed:
            self._end(self._undone())

    async def roll_back(self) -> None:
        """For a session that is losing its connection. If this fails, closing it rolls back."""
        try:
            if self.is_open and self._connection.in_transaction:
                with suppress(WarehouseError):
                    await self._connection.rollback()
        finally:
            if self.is_open:
                self._end(self._undone())

    async def _probe(self) -> None:
        """This also waits for a cancelled statement to end."""
        with cleaning_up() as waiting:
            try:
                await self._connection.execute("SELECT 1")
            except WarehouseError:
                self.is_failed = True
        if waiting.cancelled_caught:
            with anyio.CancelScope(shield=True):
                await self._connection.close()

    def _commits_implicitly(self, tokens: Sequence[Token]) -> bool:
        return bool(tokens) and self._connection.syntax.commits(tokens)

    def _hides_statements(self, tokens: Sequence[Token]) -> bool:
        return bool(tokens) and self._connection.syntax.may_commit(tokens)

    def _undone(self) -> Outcome:
        kept = self._connection.take_kept_writes()
        return Outcome.PARTLY_ROLLED_BACK if kept else Outcome.ROLLED_BACK

    def _find(self, savepoint: str) -> int:
        """Return the place of the newest of that name, or else the place after the last."""
        places = [at for at, (name, _) in enumerate(self._savepoints) if name == savepoint]
        return places[-1] if places else len(self._savepoints)

    def _roll_back_to(self, savepoint: str) -> None:
        if (at := self._find(savepoint)) < len(self._savepoints):
            del self._savepoints[at + 1 :]
            self._settle(self.changes[self._savepoints[at][1] :], self._undone())

    def _end(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self._settle(self.changes, outcome)

    def _settle(self, changes: Sequence[Change], outcome: Outcome) -> None:
        pending = [change for change in changes if change.outcome is Outcome.UNCOMMITTED]
        for change in pending:
            change.outcome = outcome
        if pending:
            ids = [change.audit_id for change in pending]
            self._store.submit(audit.mark(ids, outcome), retry_until_stored=True)
