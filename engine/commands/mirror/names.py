"""Choose the names of a mirror's table, stream and task, so that none is another's."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from engine.catalog.catalog import Catalog
from engine.commands.mirror.source import Survey
from engine.language.body import parse_body
from engine.model.errors import HeadraceError
from engine.model.names import DEFAULT_SCHEMA, Name, TableName
from engine.model.objects import Entry
from engine.model.streams import STREAM, StreamDef
from engine.model.tasks import TASK, TaskDef
from engine.warehouse.tables import Tables

#: With its suffixes, a stream's name must fit every database's limit on a view's.
_STEM_BYTES = 44
_STREAM, _TASK = "{}_changes", "mirror_{}"


@dataclass(frozen=True, slots=True)
class _Writer:
    """A task that copies into a table of the target."""

    task: Entry[TaskDef]
    warehouse: str
    #: None for a query.
    table: TableName | None


class Names:
    """A name that is taken gets a suffix made from the source table's, which stays the same."""

    def __init__(
        self,
        catalog: Catalog,
        source: str,
        target: str,
        found: Survey,
        rules: type[Tables],
        idle_streams: Mapping[str, bool],
    ) -> None:
        """`idle_streams` says, of each for which no task waits, whether it still has every row."""
        self._idle_streams = idle_streams
        self._catalog = catalog
        self._source = source
        self._found = found
        self._rules = rules
        self._writers: dict[str, list[_Writer]] = {}
        for entry in catalog.of(TASK).values():
            self._note_copies(entry, target)
        self._given: set[tuple[str, str]] = set()

    def table(self, source: TableName) -> tuple[str, list[Entry[TaskDef]]]:
        """Give the target's table, and the tasks that already copy the source into it."""
        for suffix in self._suffixes(source):
            name = _cut(source.name, suffix, self._fits)
            writers = self._writers.get(self._key(name), [])
            own = [each.task for each in writers if self._reads(each, source)]
            if (own or not writers) and self._take("table", self._key(name)):
                return name, own
        raise AssertionError("the suffixes never end")

    def stream(self, source: TableName, tasks: Sequence[Entry[TaskDef]]) -> str:
        """One that has been consumed lacks the table's rows, so only its own task may keep it."""

        def is_free(name: str) -> bool:
            entry = self._catalog.get(STREAM, Name(name))
            if entry is None:
                return Name(name).key not in self._found.taken
            is_its_own = any(f"'{name}'" in (task.definition.condition or "") for task in tasks)
            is_unused = self._idle_streams.get(entry.name.key, False)
            return (is_its_own or is_unused) and self._is_on(entry.definition, source)

        return self._first("stream", source, _STREAM, is_free)

    def abandoned_stream(self, source: TableName, chosen: str) -> str | None:
        """Find the stream that an earlier mirror of the table has left behind."""
        name = Name(_STREAM.format(_stem(source)))
        entry = self._catalog.get(STREAM, name)
        is_idle = name.name != chosen and name.key in self._idle_streams
        return name.name if entry and is_idle and self._is_on(entry.definition, source) else None

    def task(self, source: TableName, ending: str = "") -> str:
        return self._first(
            "task", source, _TASK + ending, lambda name: not self._catalog.get(TASK, Name(name))
        )

    def _first(
        self, kind: str, source: TableName, form: str, is_free: Callable[[str], bool]
    ) -> str:
        names = (form.format(_stem(source) + suffix) for suffix in self._suffixes(source))
        return next(name for name in names if is_free(name) and self._take(kind, Name(name).key))

    def _take(self, kind: str, key: str) -> bool:
        is_new = (kind, key) not in self._given
        self._given.add((kind, key))
        return is_new

    def _suffixes(self, source: TableName) -> Iterator[str]:
        yield ""
        for number in count():
            whole = f"{self._source}\0{source.sql}\0{number}"
            yield f"_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"

    def _fits(self, name: str) -> bool:
        longest = self._rules.longest_name
        return longest is None or self._rules.length_of(name) <= longest

    def _key(self, table: str) -> str:
        return table.casefold() if self._rules.folds_names else table

    def _note_copies(self, entry: Entry[TaskDef], target: str) -> None:
        task, config = entry.definition, self._catalog.config
        if "COPY" not in task.body.upper():
            return
        try:
            if config.warehouse(task.warehouse).name != target:
                return
            copies = parse_body(task.body, task.autocommit).copies
        except HeadraceError:  # its warehouse has left the config
            return
        for copy in copies:
            if copy.table.schema in (None, DEFAULT_SCHEMA):
                writer = _Writer(entry, copy.warehouse or "", copy.source_table)
                self._writers.setdefault(self._key(copy.table.name), []).append(writer)

    def _reads(self, writer: _Writer, source: TableName) -> bool:
        if writer.table is None or writer.warehouse.casefold() != self._source.casefold():
            return False
        stream = self._catalog.get(STREAM, Name(writer.table.name))
        is_through_stream = stream is not None and self._is_on(stream.definition, source)
        return is_through_stream or self._is_same(writer.table, source)

    def _is_on(self, stream: StreamDef, source: TableName) -> bool:
        is_there = stream.warehouse.casefold() == self._source.casefold()
        return is_there and stream.table is not None and self._is_same(stream.table, source)

    def _is_same(self, written: TableName, source: TableName) -> bool:
        """A name that was written without quotes has been folded to lower case."""
        name = source.name if written.name in self._found.names else source.name.lower()
        schemas = {self._found.schema, self._found.schema.lower(), source.schema}
        return written.name == name and written.schema in schemas


def _stem(table: TableName) -> str:
    """Make a name that needs no quotes."""
    stem = re.sub(r"[\W_]+", "_", table.name.lower()).strip("_")
    stem = stem if stem[:1].isalpha() else f"t_{stem}".rstrip("_")
    return _cut(stem, "", lambda name: len(name.encode()) <= _STEM_BYTES)


def _cut(name: str, suffix: str, fits: Callable[[str], bool]) -> str:
    while not fits(name + suffix):
        name = name[:-1]
    return name + suffix
