"""Create, follow, audit and drop streams on MySQL."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from itertools import pairwise

from engine.executors.mysql import spelling
from engine.executors.mysql.capture import audit, follow, statements, view
from engine.executors.mysql.capture.attachment import distrusts_triggers, trust_advice
from engine.executors.mysql.capture.details import details_of
from engine.executors.mysql.capture.hidden_reads import MysqlHiddenReads
from engine.executors.mysql.capture.ledger import NOTHING
from engine.executors.mysql.capture.locks import giving_way
from engine.executors.mysql.capture.objects import MARKS, MARKS_COLUMNS, NO_PROCESS, MysqlCapture
from engine.executors.mysql.connection import TABLE_OPTIONS, MysqlConnection, direct
from engine.language.rewrites.vendor_rewrites import Edit
from engine.language.sql import Sql
from engine.language.syntax.lexer import Kind, Token
from engine.model.errors import HeadraceError, WarehouseError, suppress_refusal
from engine.model.results import Finding
from engine.model.streams import StreamDef
from engine.streams import backend, directory, registry
from engine.streams.backend import StreamBackend
from engine.streams.capture import Survey, find_table
from engine.streams.layout import COUNTED, Layout
from engine.streams.references import Reference
from engine.streams.registry import Entry
from engine.streams.signals import Signals
from engine.streams.starting import Start, fill
from engine.streams.view import checked_columns
from engine.warehouse.connection import cleaning_up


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
    definitions = """
        SELECT 'view', table_schema, table_name, view_definition, 1 FROM information_schema.views
        WHERE table_schema = DATABASE() AND table_name IN ({views})
        UNION ALL
        SELECT 'routine', routine_schema, routine_name, routine_definition, 1
        FROM information_schema.routines
        WHERE routine_schema = DATABASE() AND routine_name IN ({routines})"""
    claims_first = watches_truncate = True

    create_view = staticmethod(view.create_view)
    missed_changes = staticmethod(audit.check)
    _reshape = staticmethod(follow.rebuild)
    _restart_audit = staticmethod(audit.restart)

    async def start(
        self,
        capture: MysqlCapture,
        layout: Layout,
        old: Layout | None,
        start: Start,
        *,
        initial_rows: bool,
    ) -> int:
        """Writers wait only while the triggers are made. All that those record is the new stream's.

        DDL does not roll back, so a failure is undone by hand.
        """
        checked_columns(layout)
        if not layout.inserts_only and (obstacle := details_of(layout.shape).obstacle):
            raise HeadraceError(f"{obstacle}, or make the stream APPEND_ONLY.")
        past = capture.past()
        drop_past = f"DROP TABLE IF EXISTS {past.changes}"

        async def refill(boundary: int, *, dry_run: bool = False) -> int:
            earlier = f"{capture.changes} WHERE _id <= {boundary}"
            async with capture.connection.transaction():
                await capture.run("SAVEPOINT before_filling")
                if old:  # its successor may start from its changes
                    await registry.update(capture, f"id = '{past.id}'")
                    await capture.run(f"INSERT INTO {past.changes} SELECT * FROM {earlier}")
                waiting = await past.count() if old else 0
                await capture.discard(f"SELECT _id FROM {earlier}")
                await fill(capture, layout, start, initial_rows=initial_rows)
                await _set_version(capture, layout)
                await capture.run(f"DELETE FROM {past.this_stream}")
                await capture.ledger.update(f"known = {NOTHING}, covered = NULL, gap = NULL")
                kept = await capture.count(f"{COUNTED} = 1 AND _id <= {boundary}")
                if dry_run:
                    await capture.run("ROLLBACK TO before_filling")
                return max(waiting - kept, 0)

        try:
            await capture.create_changes(layout)
            if old:
                await capture.run(drop_past, f"CREATE TABLE {past.changes} LIKE {capture.changes}")
                if start not in (Start(), Start(version=1)):
                    # A start that is refused must change nothing.
                    await refill(await capture.last_id(), dry_run=True)
            await capture.triggers.replace(layout, old)
            filling = partial(refill, (await capture.ledger.read()).boundary)
            discarded = await giving_way(capture.session, layout.shape.table, filling)
            await self.create_view(capture, layout)
        except BaseException:
            with cleaning_up(), suppress(WarehouseError):
                await (capture.run(drop_past) if old else _remove(capture, layout))
            raise
        await capture.run(drop_past)
        await capture.drop_spare_columns(layout)
        await audit.begin(capture, layout)
        return discarded

    async def drop(self, capture: MysqlCapture, layout: Layout) -> int:
        await capture.triggers.remove(layout)
        await capture.run(f"DROP VIEW IF EXISTS {layout.view.sql}")
        waiting = await capture.count()
        await _remove(capture, layout)
        return waiting

    async def prepare_batches(self) -> None:
        await self.connection.create_own_table(MARKS, MARKS_COLUMNS)

    @asynccontextmanager
    async def showing_marked(self, captures: Mapping[str, MysqlCapture]) -> AsyncIterator[None]:
        """This waits for the target, so silence cannot end it. A named lock identifies it."""
        connection, locks = self.connection, [_showing_lock(batch) for batch in captures]
        try:
            await connection.begin()
            await connection.execute("DO " + ", ".join(f"GET_LOCK('{x}', 0)" for x in locks))
            for capture in captures.values():
                await capture.lock_entry()
                await capture.open_marked()
            yield
        finally:
            with cleaning_up(), suppress(WarehouseError):
                await connection.rollback()
                await connection.execute("DO " + ", ".join(f"RELEASE_LOCK('{x}')" for x in locks))

    async def end_showing(self, batch: str) -> None:
        [(session,)] = await self.connection.fetch("SELECT IS_USED_LOCK($1)", _showing_lock(batch))
        if session:
            with suppress_refusal():  # it has just ended, or is another login's
                await self.connection.execute(f"KILL {int(session)}")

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
        syntax = self.connection.syntax
        if reads and syntax.commits(sql.tokens):
            raise HeadraceError(
                "on MySQL this statement commits by itself, so it cannot consume a stream exactly "
                "once. Create the table first, and fill it with INSERT .. SELECT."
            )
        if holds and syntax.may_commit(sql.tokens) and not self.connection.forbids_commits:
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


async def _set_version(capture: MysqlCapture, layout: Layout) -> None:
    """Other streams also count what the new triggers record, so one statement reads them all."""
    entries = await registry.on_table(capture.connection, layout.shape.table)
    others = [entry.capture for entry in entries if entry.capture.id != capture.id]
    if not others:
        return
    versions = ", ".join(f"(SELECT version + {o.counted} FROM {o.this_stream})" for o in others)
    version = await capture.fetch_int(f"SELECT greatest(1, {versions}) - {capture.counted}")
    await registry.update(capture, f"version = {version}")


async def _remove(capture: MysqlCapture, layout: Layout) -> None:
    """The triggers go first: without their table, they would fail the application's writes."""
    await capture.triggers.remove(layout)
    tables = (capture.changes, capture.claimed, capture.staged, capture.ledger.table)
    await capture.run(
        f"DELETE FROM {capture.this_stream}", f"DROP TABLE IF EXISTS {', '.join(tables)}"
    )
    await directory.drop(capture)


def _showing_lock(batch: str) -> str:
    return f"headrace:batch:{batch}"
