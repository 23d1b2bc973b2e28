"""Create, follow, audit and drop streams on MySQL."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from itertools import pairwise

from engine.executors.mysql import spelling
from engine.executors.mysql.capture import audit, follow, lifecycle, statements
from engine.executors.mysql.capture.attachment import distrusts_triggers, trust_advice
from engine.executors.mysql.capture.hidden_reads import MysqlHiddenReads
from engine.executors.mysql.capture.objects import NO_PROCESS, MysqlCapture
from engine.executors.mysql.connection import TABLE_OPTIONS, MysqlConnection, direct
from engine.language.rewrites.vendor_rewrites import Edit
from engine.language.sql import Sql
from engine.language.syntax.lexer import Kind, Token
from engine.model.errors import HeadraceError
from engine.model.results import Finding
from engine.model.streams import StreamDef
from engine.streams import backend, registry
from engine.streams.backend import StreamBackend
from engine.streams.capture import Survey, find_table
from engine.streams.layout import Layout
from engine.streams.references import Reference
from engine.streams.registry import Entry
from engine.streams.signals import Signals

_DEFINITIONS = """
    SELECT 'view', table_schema, table_name, view_definition, 1 FROM information_schema.views
    WHERE table_schema = DATABASE() AND table_name IN ({views})
    UNION ALL
    SELECT 'routine', routine_schema, routine_name, routine_definition, 1
    FROM information_schema.routines
    WHERE routine_schema = DATABASE() AND routine_name IN ({routines})"""


class MysqlSignals(Signals):
    # MySQL has no cheaper way to ask, so the change tables are read even when nothing is written.
    rest_seconds = 0.002


class MysqlStreams(StreamBackend[MysqlCapture]):
    capture = MysqlCapture
    hidden_reads = MysqlHiddenReads
    signals = MysqlSignals
    registry_columns = (
        registry.COLUMNS.replace("id TEXT", "id VARCHAR(64)")
        .replace("layout TEXT", "layout LONGTEXT")
        .replace("recent TEXT", "recent VARCHAR(1000)")
    )
    own_tables = """SELECT table_name FROM information_schema.tables
        WHERE table_schema = DATABASE() AND table_name"""
    definitions = _DEFINITIONS
    claims_first = watches_truncate = True

    start = staticmethod(lifecycle.create)
    drop = staticmethod(lifecycle.drop)
    missed_changes = staticmethod(audit.check)
    _reshape = staticmethod(follow.rebuild)
    _restart_audit = staticmethod(audit.restart)

    async def create_view(self, capture: MysqlCapture, layout: Layout) -> None:
        await capture.define_view(layout)

    async def warnings(self, warehouse: str) -> list[Finding]:
        """Nothing here is an error, since it may never have a stream to create or follow."""
        session, said = direct(self.connection, "a check"), []
        if await distrusts_triggers(session):
            advice = trust_advice(session)
            said.append(f"no stream can be created, or follow a change to its table: {advice}")
        for entry in (await registry.everything(session))[:1]:
            if not await audit.storage_ids(session, entry.capture.own_name("changes")):
                said.append(NO_PROCESS)
        return [Finding(f"warehouse {warehouse}", "warning", each) for each in said]

    @asynccontextmanager
    async def own_transaction(self, *, snapshot: bool = False) -> AsyncIterator[None]:
        connection = self.connection
        limit = (
            connection.setting(wait_timeout=str(backend.SILENCE_SECONDS))
            if not connection.in_transaction and isinstance(connection, MysqlConnection)
            else nullcontext()
        )
        async with limit, connection.transaction(snapshot=snapshot):
            yield

    def files_table(self, capture: MysqlCapture) -> tuple[str, str]:
        modified = capture.timestamp("$3")
        return (
            "(relative_path VARCHAR(768) PRIMARY KEY, size BIGINT, last_modified DATETIME(6),"
            f" file_url TEXT, etag VARCHAR(255)) {TABLE_OPTIONS}",
            f"VALUES ($1, $2, {modified}, $4, $5)"
            f" ON DUPLICATE KEY UPDATE size = $2, last_modified = {modified}, etag = $5",
        )

    def runs_code(self, tokens: Sequence[Token]) -> bool:
        runs_others = tokens[0].word == "SET" or self.connection.syntax.may_commit(tokens)
        return runs_others or super().runs_code(tokens)

    def check_statement(self, sql: Sql, *, reads: bool, holds: bool) -> None:
        if reads and self.connection.syntax.commits(sql.tokens):
            raise HeadraceError(
                "on MySQL this statement commits by itself, so it cannot consume a stream exactly "
                "once. Create the table first, and fill it with INSERT .. SELECT."
            )
        if (
            holds
            and self.connection.syntax.may_commit(sql.tokens)
            and not self.connection.forbids_commits
        ):
            raise HeadraceError(
                f"on MySQL a {sql.tokens[0].text} may commit, so it cannot follow the read of a "
                "stream in this transaction. COMMIT first, or put both in a task's body."
            )

    def respell(self, tokens: Sequence[Token], reference: Reference) -> Iterator[Edit]:
        """The letter case of a view's name counts."""
        stream, _, last = reference
        prefixes = (token for token, dot in pairwise(tokens) if dot.word == ".")
        for token in (last, *prefixes):
            if stream.view and token.value.casefold() == last.value.casefold():
                name = stream.view.name
                is_plain = token.kind is Kind.WORD and name.isidentifier()
                yield Edit(token.start, token.end, name if is_plain else spelling.name(name))

    def around(
        self, tokens: Sequence[Token], read: list[StreamDef], changed: Sequence[Entry]
    ) -> AbstractAsyncContextManager[None]:
        return statements.around(tokens, self.connection, read)

    async def _find_table(self, capture: MysqlCapture, layout: Layout) -> Survey:
        found = await find_table(capture, layout)
        is_hidden = found.shape is None and await capture.is_hidden(layout.shape.table)
        return found._replace(behind=found.behind or is_hidden)
