"""The sessions behind open worksheets.

A page sends what it shows of its session with every request. Statements run only if that is still
true, so none can land in another warehouse, or outside a transaction that the page shows as open.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

from engine.catalog.access import Access, usage
from engine.commands.access.users import use_role
from engine.commands.sessions.open_sessions import OpenSessions, SessionExpired
from engine.commands.sessions.transactions import Transaction
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import Principal
from engine.web.console.forms import Form
from engine.web.console.worksheet.run import ROWS_SHOWN, ScriptRun

#: So many worksheets whose sessions have ended are kept, to tell their pages what was rolled back.
_MOST_ENDED = 1_000


@dataclass(frozen=True, slots=True)
class PageState:
    """What a page knows of its session. Each is a hidden field of its form."""

    session: str = ""
    node: str = ""
    #: How many runs the session has had, so that a request that is sent twice is known.
    turn: str = ""
    warehouse: str = ""
    role: str = ""
    #: The id of the open transaction.
    transaction: str = ""
    #: Not empty if the session has settings or the like, which a new one would lack.
    has_state: str = ""

    @classmethod
    def read(cls, form: Form) -> Self:
        return cls(*(form[field.name] for field in fields(cls)))

    @property
    def place(self) -> tuple[str, str]:
        return self.warehouse, self.role

    def moved_to(self, other: "PageState") -> Self:
        return replace(self, warehouse=other.warehouse, role=other.role)


class Worksheet:
    """One open worksheet's session, and its last run."""

    def __init__(self, sessions: OpenSessions, user: Principal) -> None:
        self.key = sessions.open(user)
        self.session = sessions[self.key]
        self.session.is_claimed, self.session.preview_rows = True, ROWS_SHOWN
        self.turn = 0
        #: The last run, until the page has shown that it has the results.
        self.last: ScriptRun | None = None
        self._stopped_turn = ""
        self._sessions = sessions

    @property
    def shown(self) -> PageState:
        session, transaction = self.session, self.session.open_transaction
        return PageState(
            self.key,
            session.env.node.id,
            str(self.turn),
            session.warehouse_name or "",
            session.role.name if session.role else "",
            transaction.id if transaction else "",
            "yes" if session.has_state else "",
        )

    def transaction_of(self, page: PageState) -> Transaction | None:
        """Return the transaction that a page shows, or one opened by a run it has not seen."""
        last = self.session.transaction
        return (
            last if last and (last.id == page.transaction or page.turn != str(self.turn)) else None
        )

    def unanswered(self, page: PageState) -> ScriptRun | None:
        """Return the run that a page has asked for, if it does not have the results yet."""
        if page.turn == str(self.turn):
            self.last = None
        return self.last if page.turn == str(self.turn - 1) else None

    def has_ended(self, page: PageState) -> bool:
        """A session whose transaction went while it was idle has lost its connection."""
        if self.session.transaction and not self.session.lock.locked():
            self.session.transaction.note_lost_connection()
        is_current = page.turn == str(self.turn)
        is_lost = is_current and page.transaction and not self.session.open_transaction
        return bool(is_lost) or not self._sessions.is_open(self.key)

    def is_as_shown(self, page: PageState) -> bool:
        now = self.shown
        return now == replace(page, has_state=now.has_state) and not self.session.lock.locked()

    def choose(self, warehouse: str = "", role: str = "") -> None:
        """Use these where the user still may, and otherwise the defaults.

        The default warehouse is chosen by name, so that a reload of the config cannot move it.
        """
        session = self.session
        access = Access(session.catalog, session.user)
        if role and access.may_use(Name(role)):
            use_role(Name(role), session)
        for name in (warehouse or session.warehouse_name, None):
            try:
                found = session.env.config.warehouse(name).name
            except HeadraceError:
                continue
            if access.may(usage("warehouse", found)):
                session.warehouse_name = found
                return

    def start(self, text: str) -> ScriptRun:
        """Begin the next run. Nothing may be awaited between `is_as_shown`, this and `execute`."""
        self.last = ScriptRun(self.session, text)
        if self._stopped_turn == str(self.turn):
            self.last.stop()
        self.turn += 1
        return self.last

    async def execute(self, run: ScriptRun, text: str) -> None:
        try:
            async with self._sessions.use(self.key, self.session.user):
                await run.execute(text)
        except SessionExpired as error:  # in the instant since the page's check
            run.error = error
        finally:
            run.over.set()

    def stop(self, page: PageState) -> None:
        """The request to stop may overtake the request to run."""
        self._stopped_turn = page.turn
        if run := self.unanswered(page):
            run.stop()

    async def close(self) -> None:
        """Stop what is running, and roll back."""
        if self.last:
            self.last.stop()
            await self.last.over.wait()
        await self._sessions.end(self.key)


class Worksheets:
    """This node's worksheets, by their sessions' keys."""

    def __init__(self, sessions: OpenSessions) -> None:
        self._sessions = sessions
        self._by_key: dict[str, Worksheet] = {}

    def find(self, key: str, user: Principal) -> Worksheet | None:
        found = self._by_key.get(key)
        return found if found and found.session.user == user else None

    async def open(
        self, user: Principal, logged_in: Callable[[], bool], like: PageState
    ) -> Worksheet:
        """Open one in the warehouse and with the role that a page shows."""
        worksheet = Worksheet(self._sessions, user)
        worksheet.session.logged_in = logged_in
        worksheet.choose(*like.place)
        self._by_key[worksheet.key] = worksheet
        await self._sessions.make_room()
        if len(self._by_key) > len(self._sessions) + _MOST_ENDED:
            ended = [key for key in self._by_key if key not in self._sessions]
            for key in ended[: -_MOST_ENDED // 2]:
                del self._by_key[key]
        return worksheet
