"""The record of loaded files. It lives in the warehouse, so that it commits with the rows.

`loaded_files` has a row for each content that was loaded from a path. `loaded_file_details` has
what it takes to know that content again in a file that has grown, moved or been corrected.
`loaded_tables` has a row for each table, which a load holds until it commits.
"""

import hashlib
import json
import re
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.loading.changes.samples import Sample
from engine.loading.record.table_summary import Summary
from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.warehouse.connection import Connection, Table

FILES = "loaded_files"
DETAILS = "loaded_file_details"
TABLES = "loaded_tables"
ROWS_AN_INSERT = 100
#: Starts the name under which a record waits for its table to be found.
SET_ASIDE = "former "
#: Starts the name of a note in `loaded_tables`, which is no table's record: see `note_era`.
ERA = f"{SET_ASIDE}era "
#: The table id of a record whose table has given up its name, which a copy may yet take.
GONE = "gone"

_FILES = """
    target TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, version TEXT NOT NULL,
    rows_loaded BIGINT NOT NULL, errors_seen BIGINT NOT NULL, loaded_at BIGINT NOT NULL,
    PRIMARY KEY (target, path, digest)
"""
# Each key is a hash that takes in the table's token, so a search needs one column of one index.
# The UNIQUE constraints are those indexes, in the one form that every database accepts.
_DETAILS = """
    token VARCHAR(32) NOT NULL, id VARCHAR(32) NOT NULL, path_key VARCHAR(32) NOT NULL,
    head_key VARCHAR(32) NOT NULL, inode_key VARCHAR(32) NOT NULL, loaded_at BIGINT NOT NULL,
    path TEXT NOT NULL, digest TEXT NOT NULL, details TEXT NOT NULL,
    PRIMARY KEY (id), UNIQUE (token, id), UNIQUE (path_key, loaded_at, id),
    UNIQUE (head_key, id), UNIQUE (inode_key, id)
"""
_TABLES = """
    target VARCHAR(700) PRIMARY KEY, token VARCHAR(32) NOT NULL, table_id TEXT NOT NULL,
    summary TEXT NOT NULL
"""
_PATHS_A_QUERY = 500
_MAX_BY_PATH = 16
_MAX_BY_INODE = 4
_MAX_BY_CONTENT = 64
#: The version of a file in a folder: its size, its modification time and its inode.
_LOCAL_VERSION = re.compile(r"(\d+):(-?\d+):(\d+)/")


@dataclass
class Entry:
    """One content that was loaded from one path. Headrace 0.1.0 kept only some of this."""

    path: str
    digest: str
    loaded_at: int
    #: Of all the loads of this file, as it grew or was loaded again.
    rows: int = 0
    errors: int = 0
    #: The length and the SHA-256 of the content once it is unpacked. 0.1.0 kept neither.
    length: int = 0
    content: str = ""
    #: A hash of its first lines.
    head: str = ""
    size: int | None = None
    modified: int | None = None
    #: Its number and, where the file system tells a reused number apart, a dot and its generation.
    inode: str = ""
    sample: Sample = field(default_factory=Sample)
    #: What METADATA$FILENAME was for its rows.
    names: list[str] = field(default_factory=list)
    #: The load that took it was to delete it.
    is_purged: bool = False
    #: When a later load may delete it, if this one could not see whether it still has a writer.
    purge_at: int = 0
    #: Whether it has ended with a line end at each load. None if each left a last line for later.
    ends_lines: bool | None = False
    #: It has been found at another path, which has its own entry.
    is_moved: bool = False


@dataclass(frozen=True, slots=True)
class Traced:
    """What has become of a table since its record was last opened."""

    table_id: str
    #: Another name, under which its record is.
    former: str | None = None
    #: It has none of the rows of the record that is under its name.
    is_new: bool = False
    #: It has rows, and may have taken the place of the table that this record was kept for.
    may_be_another: bool = False
    #: The record itself was restored, so the id that it holds may now be any table's.
    is_restored: bool = False


class Unclear(HeadraceError):
    """Nothing shows which record is the table's. `names` are those of the other candidates."""

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


def how_to_confirm(connection: Connection, table: TableName) -> str:
    name, new = map(connection.spell, (table, connection.records.rename_target(table)))
    return f"run ALTER TABLE {name} RENAME TO {new} through Headrace"


class Record:
    """The files loaded into one table. While a file's `version` is the same, it is not read."""

    def __init__(
        self,
        connection: Connection,
        target: str,
        token: str,
        table_id: str,
        summary: str,
        *,
        is_held: bool = True,
    ) -> None:
        #: Stays the same when the table is renamed.
        self.token = token
        #: What the table was known by at its last load, besides its name.
        self.table_id = table_id
        #: What it held at that time.
        self.summary = Summary.parse(summary)
        self._connection = connection
        self._target = target
        self._files = connection.own_table(FILES)
        self._details = connection.own_table(DETAILS)
        self._added: list[tuple[Entry, list[Any]]] = []
        self._backend = connection.records
        self._latest = self._backend.latest * is_held
        self._by_target = self._files + self._backend.by("target")
        #: Runs a statement that changes what is recorded of a file. A load puts its own here.
        self.write: Callable[..., Awaitable[object]] = connection.execute

    async def versions(self, paths: Sequence[str]) -> dict[str, set[str]]:
        known: dict[str, set[str]] = {}
        for start in range(0, len(paths), _PATHS_A_QUERY):
            some = paths[start : start + _PATHS_A_QUERY]
            where = f"AND path IN ({_marks(2, len(some))})"
            for path, version in await self._select("path, version", where, *some):
                known.setdefault(path, set()).add(version)
        return known

    async def identify(self, table_id: str, summary: Summary | None = None) -> None:
        summary = summary or self.summary
        if (table_id, summary) != (self.table_id, self.summary):
            tables = self._connection.own_table(TABLES)
            query = f"UPDATE {tables} SET table_id = $1, summary = $2 WHERE target = $3"
            await self._connection.execute(query, table_id, summary.text, self._target)
            self.table_id, self.summary = table_id, summary

    async def has_files(self) -> bool:
        return bool(await self._select("1", "LIMIT 1"))

    async def rows_loaded(self) -> int:
        query = f"SELECT sum(rows_loaded) FROM {self._by_target} WHERE target = $1"
        [(rows,)] = await self._connection.fetch(query, self._target)
        return int(rows or 0)

    async def has(self, path: str, digest: str) -> bool:
        return bool(await self._select("1", "AND path = $2 AND digest = $3", path, digest))

    async def related(self, paths: Sequence[str], heads: Sequence[str], inode: str) -> list[Entry]:
        """Find the latest entries that have one of these paths or heads, or this inode."""
        searches = {
            "path_key": (paths, _MAX_BY_PATH),
            "head_key": (heads, _MAX_BY_CONTENT),
            "inode_key": ([inode.partition(".")[0]] if inode else [], _MAX_BY_INODE),
        }
        newest, by = self._backend.newest_first, self._backend.by
        keys: list[str] = []
        selects = []
        for column, (values, limit) in searches.items():
            if values:
                selects.append(
                    f"SELECT * FROM (SELECT path, digest, loaded_at, details FROM {self._details}"
                    f"{by(column)} WHERE {column} IN ({_marks(len(keys) + 1, len(values))})"
                    f" ORDER BY {newest} LIMIT {limit}{self._latest}) AS by_{column}"
                )
                keys += map(self._key, values)
        rows = set(await self._connection.fetch(" UNION ALL ".join(selects), *keys))
        return sorted((_entry(*row) for row in rows), key=lambda entry: -entry.loaded_at)

    def add(self, entry: Entry, version: str, rows: int, errors: int) -> None:
        """`rows` and `errors` are those of this load alone. It is written by `flush`."""
        row = [self._target, entry.path, entry.digest, version, rows, errors, entry.loaded_at]
        self._added.append((entry, self._backend.file_row(row)))

    def added(self, digest: str) -> list[Entry]:
        """Find the entries of a content that are yet to be flushed."""
        return [entry for entry, _ in self._added if entry.digest == digest]

    async def flush(self, at_least: int = 1) -> None:
        """Write the entries that were added. Call it outside any one file's savepoint."""
        if len(self._added) < at_least:
            return
        added, self._added = self._added, []
        changed = ["version", "rows_loaded", "errors_seen", "loaded_at"]
        rows = [row for _, row in added]
        await self._upsert(self._files, rows, "target, path, digest", changed)
        await self.save([entry for entry, _ in added])

    async def save(self, entries: Sequence[Entry]) -> None:
        changed = ["head_key", "inode_key", "loaded_at", "details"]
        await self._upsert(self._details, list(map(self._row, entries)), "id", changed)

    async def set_version(self, path: str, digest: str, version: str) -> None:
        await self.write(
            f"UPDATE {self._by_target} SET version = $4"
            " WHERE target = $1 AND path = $2 AND digest = $3 AND version <> $4",
            *(self._target, path, digest, version),
        )

    async def forget_versions(self, path: str) -> None:
        """Have a content that returns to this path read again."""
        where = "WHERE target = $1 AND path = $2 AND version <> ''"
        await self.write(f"UPDATE {self._by_target} SET version = '' {where}", self._target, path)

    async def drop_details(self, entry: Entry) -> None:
        query = f"DELETE FROM {self._details} WHERE id = $1"
        await self.write(query, self._key(entry.path + entry.digest))

    async def forget_path(self, path: str) -> None:
        files = f"DELETE FROM {self._files} WHERE target = $1 AND path = $2"
        await self.write(files, self._target, path)
        await self.write(f"DELETE FROM {self._details} WHERE path_key = $1", self._key(path))

    async def migrate(self) -> None:
        """Give details to the files that 0.1.0 recorded, as far as their versions tell them."""
        after = ("", "")
        columns = "path, digest, loaded_at, rows_loaded, errors_seen, version"
        following = "AND (path, digest) > ($2, $3) ORDER BY path, digest LIMIT 20000"
        while rows := await self._select(columns, following, *after):
            await self.save([_migrated(*row) for row in rows])
            after = rows[-1][:2]

    async def _select(self, columns: str, rest: str, *args: Any) -> list[tuple[Any, ...]]:
        """Read this table's latest rows in `loaded_files`. In `rest`, `args` start at $2."""
        query = f"SELECT {columns} FROM {self._by_target} WHERE target = $1 {rest}{self._latest}"
        return await self._connection.fetch(query, self._target, *args)

    async def _upsert(self, table: str, rows: list[Any], key: str, changed: list[str]) -> None:
        conflict = self._connection.syntax.upsert(key, changed)
        for start in range(0, len(rows), ROWS_AN_INSERT):
            some = rows[start : start + ROWS_AN_INSERT]
            marks = (_marks(place * len(row) + 1, len(row)) for place, row in enumerate(some))
            insert = f"INSERT INTO {table} VALUES ({'), ('.join(marks)}) {conflict}"
            await self.write(insert, *(value for row in some for value in row))

    def _key(self, value: str) -> str:
        return sha256(self.token + value)[:32]

    def _row(self, entry: Entry) -> list[Any]:
        details = {**vars(entry), "sample": entry.sample.packed()}
        columns = [details.pop(name) for name in ("loaded_at", "path", "digest")]
        inode = entry.inode.partition(".")[0]
        keys = map(self._key, (entry.path + entry.digest, entry.path, entry.head, inode))
        return [self.token, *keys, *columns, json.dumps(details, separators=(",", ":"))]


async def open_record(connection: Connection, target: str) -> Record:
    """Wait until no other load has the table's record, and hold it until the transaction ends."""
    if not await connection.has_own_table(TABLES):
        await connection.records.create({FILES: _FILES, DETAILS: _DETAILS, TABLES: _TABLES})
    tables, fresh = connection.own_table(TABLES), uuid.uuid4().hex
    conflict = connection.syntax.upsert("target", ["target"])
    insert = f"INSERT INTO {tables} VALUES ($1, $2, $3, $4) {conflict}"
    await connection.execute(insert, target, fresh, "", "")
    # Even in an older snapshot, a locking read gives the latest row or reports a conflict.
    query = f"SELECT token, table_id, summary FROM {tables} WHERE target = $1"
    [row] = await connection.fetch(query + connection.records.lock, target)
    record = Record(connection, target, *row)
    if record.token == fresh:
        await record.migrate()
    return record


async def glance_at_versions(
    connection: Connection, target: str, paths: Sequence[str]
) -> dict[str, set[str]]:
    """As `Record.versions`, with no lock, so another load may be about to change them."""
    if not await connection.has_own_table(FILES):
        return {}
    return await Record(connection, target, "", "", "", is_held=False).versions(paths)


async def forget(connection: Connection, target: str) -> None:
    """Clear a table's record."""
    if await connection.has_own_table(TABLES):
        tables, details = connection.own_table(TABLES), connection.own_table(DETAILS)
        # This waits for a load that is under way, whose rows the statements below then see.
        await connection.execute(f"UPDATE {tables} SET table_id = '' WHERE target = $1", target)
        tokens = await connection.fetch(f"SELECT token FROM {tables} WHERE target = $1", target)
        for (token,) in tokens:
            await connection.execute(f"DELETE FROM {details} WHERE token = $1", token)
        await connection.execute(f"DELETE FROM {tables} WHERE target = $1", target)
    await connection.execute(f"DELETE FROM {connection.own_table(FILES)} WHERE target = $1", target)


async def rename(connection: Connection, old: str, new: str) -> None:
    """Put one table's record in the place of another's."""
    await forget(connection, new)
    if await connection.has_own_table(TABLES):
        move = f"UPDATE {connection.own_table(TABLES)} SET target = $1 WHERE target = $2"
        await connection.execute(move, new, old)
    key = f", id = {sql}" if (sql := connection.records.file_id) else ""
    move = f"UPDATE {connection.own_table(FILES)} SET target = $1{key} WHERE target = $2"
    await connection.execute(move, new, old)


async def duplicate(connection: Connection, old: str, new: str) -> Record:
    """Give another table the same files. Their details are rebuilt, without the samples."""
    await forget(connection, new)
    files = connection.own_table(FILES)
    key = f", {sql}" if (sql := connection.records.file_id) else ""
    await connection.execute(
        f"INSERT INTO {files} SELECT $1, path, digest, version, rows_loaded, errors_seen, loaded_at"
        f"{key} FROM {files} WHERE target = $2",
        *(new, old),
    )
    return await open_record(connection, new)


def has_had_files(summary: str) -> bool:
    """A record with no files does not follow its table, which may yet become another's copy."""
    return bool(Summary.parse(summary).columns)


async def find_table(connection: Connection, target: str) -> Table | None:
    """Describe the table that has a record's name now."""
    if target.startswith(SET_ASIDE):
        return None
    return await connection.describe(connection.records.table_of(target))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _marks(first: int, count: int) -> str:
    return ", ".join(f"${number}" for number in range(first, first + count))


def _entry(path: str, digest: str, loaded_at: int, text: str) -> Entry:
    details = json.loads(text)
    details["sample"] = Sample.unpacked(details["sample"])
    return Entry(path, digest, loaded_at, **details)


def _migrated(
    path: str, digest: str, loaded_at: int, rows: int, errors: int, version: str
) -> Entry:
    entry = Entry(path, digest, loaded_at, rows, errors, head=digest)
    if local := _LOCAL_VERSION.match(version):
        entry.size, entry.modified, entry.inode = int(local[1]), int(local[2]) // 1_000, local[3]
    return entry
