"""Write the statements that mirror a schema's tables. Nothing is run or changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from engine.catalog.access import usage
from engine.commands.mirror.names import Names
from engine.commands.mirror.source import Method, SourceTable, Survey, survey
from engine.commands.sessions.session import Session
from engine.language.compatibility import PERIODIC_TASK_FLAG
from engine.language.conditions.reader import parse_condition
from engine.language.warehouse_syntax import Syntax
from engine.loading.targets import is_empty
from engine.model.names import Name, TableName, quote
from engine.model.streams import STREAM, StreamMode
from engine.model.tasks import TASK
from engine.steps.warehouse_session import streams_in
from engine.streams import registry
from engine.warehouse.connection import Connection

# Every dialect allows these intervals.
_INCREMENTS, _WHOLE_TABLES, _CATCHING_UP = "5 minutes", "30 minutes", "59 minutes"
# With INCREMENTAL_BY it holds the position, so the table's two tasks take turns.
_WHOLLY = "FORCE = TRUE DELETE_MISSING = TRUE"
_EVOLVES = "SCHEMA_EVOLUTION = TRUE"
_EXPLANATIONS = {
    Method.STREAM: (
        "A stream's task applies every insert, update and delete as it comes. It creates its table",
        "when the source has a first row.",
    ),
    Method.INCREMENTAL: (
        "An INCREMENTAL_BY task reads only the rows that have changed. A second task reads the",
        "whole table hourly, for deletes and for changes that leave that column as it was.",
    ),
    Method.MERGE: (
        "A DELETE_MISSING task reads the whole table each time, and writes what differs. It misses",
        "whatever comes and goes between two runs.",
    ),
    Method.REPLACE: (
        "A task for a table with no key reads and writes every row each time, in one transaction.",
        "It misses whatever comes and goes between two runs. Its first COPY INTO copies no row,",
        "and only creates or widens the table.",
    ),
}


@dataclass(frozen=True, slots=True)
class MirrorScript:
    sql: str
    #: What its comments say that a user who pipes it should see too.
    warnings: Sequence[str]


async def mirror_script(
    session: Session,
    source: str,
    target: str,
    *,
    schema: str | None = None,
    patterns: Sequence[str] = (),
    read_only: bool = False,
) -> MirrorScript:
    # Checked before they are looked up, since the error for an unknown one suggests others.
    session.access.require(usage("warehouse", source), usage("warehouse", target))
    definitions = [session.env.config.warehouse(name) for name in (source, target)]
    definitions[0].refuse_copy_to(definitions[1])
    source, target = (each.name for each in definitions)
    streams = [entry.definition for entry in session.catalog.of(STREAM).values()]
    async with session.in_warehouse(source) as reading:
        executor = reading.connection.executor
        has_streams = executor.streams is not None
        found = await survey(
            reading.connection,
            source,
            schema,
            patterns,
            streams,
            read_only=read_only or not has_streams,
        )
        idle = await _idle_streams(session, source, reading.connection)
    async with session.in_warehouse(target) as writing:
        rules = writing.connection.executor.tables
        names = Names(session.catalog, source, target, found, rules, idle)
        writer = _Writer(session, source, target, executor.syntax, writing.connection, names)
        if not (read_only or has_streams):
            writer.warn(f"{executor.title} has no streams, so the tasks are scheduled copies.")
        return await writer.script(found)


async def _idle_streams(session: Session, source: str, connection: Connection) -> dict[str, bool]:
    """Find the streams for which no task waits. Say of each whether it still has every row."""
    conditions = (entry.definition.condition for entry in session.catalog.of(TASK).values())
    awaited = {name.key for text in conditions if text for name in parse_condition(text).streams}
    idle = {}
    for key, stream in streams_in(session.env, source).items():
        if key not in awaited and connection.executor.streams:
            entry = await registry.find(registry.capture_of(connection, stream.name))
            is_whole = stream.mode is StreamMode.STANDARD and stream.show_initial_rows
            idle[key] = is_whole and entry is not None and entry.consumed_at is None
    return idle


@dataclass
class _Writer:
    session: Session
    source: str
    target: str
    source_syntax: Syntax
    #: To the target.
    connection: Connection
    names: Names
    _paragraphs: list[str] = field(default_factory=list)
    _warnings: list[str] = field(default_factory=list)
    _methods: set[Method] = field(default_factory=set)

    async def script(self, found: Survey) -> MirrorScript:
        for name, reason in found.left_out:
            self.warn(f"{quote(name)} is left out: {reason}")
        for table in found.tables:
            await self._add(table)
        title = f"Mirrors of warehouse {quote(self.source)} in {quote(self.target)}."
        head = [_comment(f"{title} It is safe to run this again.")]
        for method in sorted(self._methods, key=list(Method).index):
            head += ["--", *map(_comment, _EXPLANATIONS[method])]
        if self.session.env.config.service.compatibility.needs_flag:
            head += ["", f"SET {PERIODIC_TASK_FLAG}=true;"]
        return MirrorScript(
            "\n\n".join(["\n".join(head), *self._paragraphs]) + "\n", self._warnings
        )

    def warn(self, text: str) -> None:
        self._warnings.append(_one_line(text))
        self._paragraphs.append(_comment(text))

    async def _add(self, table: SourceTable) -> None:
        shown = quote(table.name.name)
        name, existing = self.names.table(table.name)
        if not existing and await self._has_rows(name):
            self.warn(
                f"{shown} is left out: warehouse {quote(self.target)} already has {quote(name)}, "
                "whose rows a mirror would overwrite. Empty, rename or drop that first."
            )
            return
        stream = self.names.stream(table.name, existing) if table.method is Method.STREAM else None
        body = self._body(table, TableName(name), stream)
        tasks = {each.definition.body.strip(): _spelled(each.name) for each in existing}
        if not all(self.session.access.sees(TASK.name, each) for each in existing):
            self.warn(f"{shown} is left out: another user's task already copies it.")
            return
        if existing and body not in tasks:
            self.warn(
                f'{shown} is left out: task "{existing[0].name}" already copies it in another way. '
                "To change that, drop the task, any stream of its own, and its table "
                f"{quote(name)}."
            )
            return
        if name != table.name.name:
            self.warn(f"{shown} is mirrored as {quote(name)}: its own name is taken or too long.")
        if table.why_no_stream:
            self.warn(f"{shown} is copied on a schedule, with no stream: {table.why_no_stream}")
        if stream and (unused := self.names.abandoned_stream(table.name, stream)):
            self.warn(f'No task waits for stream "{unused}". If nothing reads it, drop it.')
        self._methods.add(table.method)
        lines = self._statements(
            table, stream, tasks.get(body) or self.names.task(table.name), body
        )
        if table.method is Method.INCREMENTAL:
            whole = f"{body} {_WHOLLY}"
            task = tasks.get(whole) or self.names.task(table.name, "_whole")
            lines += self._task(task, f"SCHEDULE = '{_CATCHING_UP}'", whole)
        self._paragraphs.append("\n".join(lines))

    async def _has_rows(self, name: str) -> bool:
        found = await self.connection.describe(TableName(name))
        return found is not None and (found.is_view or not await is_empty(self.connection, found))

    def _statements(
        self, table: SourceTable, stream: str | None, task: str, body: str
    ) -> list[str]:
        lines = []
        if stream:
            key = f" KEY = {_listed(table.key)}" if table.names_key else ""
            lines.append(
                f"CREATE STREAM IF NOT EXISTS {stream} ON TABLE {table.name.sql} "
                f"WAREHOUSE = {quote(self.source)} SHOW_INITIAL_ROWS = TRUE{key};"
            )
            start = f"WHEN SYSTEM$STREAM_HAS_DATA('{stream}')"
        else:
            every = _INCREMENTS if table.method is Method.INCREMENTAL else _WHOLE_TABLES
            start = f"SCHEDULE = '{every}'"
        lines += self._task(task, start, body)
        if not stream:  # or the table would be missing until the first tick
            lines.append(f"EXECUTE TASK {task};")
        return lines

    def _task(self, name: str, start: str, body: str) -> list[str]:
        create = f"CREATE TASK IF NOT EXISTS {name} WAREHOUSE = {quote(self.target)} {start}"
        is_active = self.session.env.config.service.compatibility.starts_active
        return [create, f"AS {body};", *[f"ALTER TASK {name} RESUME;"] * (not is_active)]

    def _body(self, table: SourceTable, target: TableName, stream: str | None) -> str:
        copy = f"COPY INTO {target.sql} FROM WAREHOUSE {quote(self.source)}"
        source = stream or self.source_syntax.spell(table.name)
        if table.method is Method.REPLACE:
            columns = ", ".join(["*", *map(self.source_syntax.name, table.invisible)])
            return (
                "BEGIN\n"
                f"  {copy} (SELECT {columns} FROM {source} WHERE 1 = 0) {_EVOLVES};\n"
                f"  DELETE FROM {self.connection.spell(target)};\n"
                f"  {copy} {source};\n"
                "END"
            )
        options = []
        if table.method is Method.INCREMENTAL:
            options.append(f"INCREMENTAL_BY = {quote(table.changed_at or '')}")
        if table.method is Method.MERGE or table.names_key:
            options.append(f"MERGE_ON = {_listed(table.key)}")
        if table.method is Method.MERGE:
            options.append("DELETE_MISSING = TRUE")
        return " ".join([copy, source, *options, _EVOLVES])


def _listed(columns: Sequence[str]) -> str:
    return f"({', '.join(map(quote, columns))})"


def _spelled(task: Name) -> str:
    is_ours = task.in_default_schema and task.name.startswith("mirror_")
    return task.name if is_ours and task.name.isidentifier() else task.sql


def _one_line(text: str) -> str:
    return "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in text)


def _comment(text: str) -> str:
    """A line break in a name would end the comment, and the rest of the name would be SQL."""
    return f"-- {_one_line(text)}"
