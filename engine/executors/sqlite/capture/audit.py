"""Notice rows that came, went or changed on SQLite with no trigger firing.

SQLite keeps no trace of that, so the table is read and compared with its tally. That is done only
after the database's file has changed, and audits take at most a hundredth of the time.
"""

import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engine.executors.sqlite.capture import sums
from engine.executors.sqlite.capture.objects import SqliteCapture
from engine.executors.sqlite.capture.sums import ROWS, TableSums
from engine.executors.sqlite.capture.triggers import row_match
from engine.model.names import quote
from engine.streams import registry
from engine.streams.capture import have_rows
from engine.streams.layout import FORMAT, Layout
from engine.warehouse.connection import Connection

_REST_FACTOR = 200
#: A file's time may be this coarse, so a more recent one can hide a second write.
_COARSE_SECONDS = 2

_UNRECORDED = (
    "rows of its table came, went or changed with no trigger firing, as when a column is dropped "
    "and added again, the table is rebuilt, a BLOB is written in place or triggers are switched off"
)
_STORAGE = """
    SELECT file, (SELECT rootpage FROM sqlite_master WHERE name = $1)
    FROM pragma_database_list WHERE name = 'main'
"""


class _Audit(NamedTuple):
    stamp: object
    #: The table's first page, which changes when it is rebuilt.
    root: int | None
    seconds: float
    next_at: float


class _Outdated(Exception):
    """Someone wrote between two batches, in a database that is not in WAL mode."""


#: By file and stream, the latest audit. Keeping it in the database would be a write.
_latest: defaultdict[str, dict[str, _Audit]] = defaultdict(dict)


async def check(capture: SqliteCapture, layout: Layout, now: float) -> None:
    """Audit the table if that is due. `now` is in seconds."""
    [(file, root)] = await capture.fetch(_STORAGE, layout.shape.table.name)
    audits, stamp = _latest[file], None if capture.connection.is_remote else _stamp(file)
    last = audits.get(capture.id)
    if last and last.root == root and (now < last.next_at or (stamp and stamp == last.stamp)):
        return
    began = time.monotonic()
    is_done = await audit(capture, again=True)
    took = time.monotonic() - began
    present = {key for (key,) in await capture.fetch(f"SELECT id FROM {capture.registry}")}
    others = [each.seconds for key, each in audits.items() if key in present and key != capture.id]
    # The streams share the time. A small table does not wait for as long as the large ones do.
    rest = _REST_FACTOR * min(took + sum(others), took * len(present))
    audits[capture.id] = _Audit(stamp if is_done else None, root, took, now + took + rest)


async def versions(connection: Connection) -> dict[str, str]:
    """Give, by id, a version of each empty stream that was audited after the file's last write."""
    [(file, _)] = await connection.fetch(_STORAGE, "")
    stamp = None if connection.is_remote else _stamp(file)
    audited = [key for key, last in _latest[file].items() if stamp and last.stamp == stamp]
    busy = await have_rows(connection, [SqliteCapture(connection, key).changes for key in audited])
    return {key: repr(stamp) for key, is_busy in zip(audited, busy, strict=True) if not is_busy}


async def audit(capture: SqliteCapture, *, again: bool) -> bool:
    """Measure the sums that the tally lacks and, with `again`, check the others.

    Give False if the stream is stale or behind, or if it had to give way to a writer.
    """
    try:
        async with capture.one_schema():
            entry, tally = await registry.find(capture), await sums.read(capture)
            if not (entry and tally and await _is_auditable(capture, entry.layout)):
                return False
            names = [name for name in tally.consumed if again or name not in tally.base]
            found = await _measure(capture, entry.layout, tally, names) if names else {}
    except _Outdated:
        return False
    surpluses = [found[name] - tally.base[name] for name in names if name in tally.base]
    # An append-only stream does not record the rows that go.
    is_off = any(each > 0 if entry.layout.inserts_only else each for each in surpluses)
    if not is_off and any(surpluses):
        sums.lower(capture, tally, found[ROWS])
    if is_off or len(surpluses) < len(names):
        async with capture.connection.transaction():
            if (current := await sums.read(capture)) and current.id == tally.id:
                await sums.write(capture, replace(current, base=found | current.base))
                if is_off:
                    layout = (await registry.get(capture, entry.layout.name)).layout
                    await registry.save(capture, layout.with_gap(_UNRECORDED))
    return True


async def _is_auditable(capture: SqliteCapture, layout: Layout) -> bool:
    return not layout.interrupted and layout.format == FORMAT and await capture.fits(layout)


async def _measure(
    capture: SqliteCapture, layout: Layout, tally: TableSums, names: list[str]
) -> dict[str, int]:
    """Give the table's sums less those of all images."""
    shape, fetch = layout.shape, capture.fetch
    spelled = {each.column: quote(each.name) for each in shape.fields}
    table = sums.batch_sums(
        capture.connection,
        shape.table.sql,
        [theirs for _, theirs in row_match(shape)],
        [spelled[name] for name in tally.key],
        {name: spelled[name] for name in names if name != ROWS},
    )
    state = "SELECT journal_mode, data_version FROM pragma_journal_mode, pragma_data_version"
    at_first, batches = await fetch(state), 0

    async def total(parts: AsyncIterator[Counter[str]]) -> Counter[str]:
        nonlocal batches
        added = Counter[str]()
        async for part in parts:
            added.update(part)
            batches += 1
            # Outside WAL mode a reader holds up every commit. A small table takes two batches.
            if batches > 2 and at_first[0][0] != "wal":
                await capture.run("COMMIT", "BEGIN DEFERRED")
                if await fetch(state) != at_first:
                    raise _Outdated
        return added

    waiting, rows = await total(sums.image_sums(capture, tally, names)), await total(table)
    return {name: rows[name] - waiting[name] - tally.consumed[name] for name in names}


def _stamp(file: str) -> object:
    """Give what changes with every commit, or None."""
    found = []
    for path in (file, f"{file}-wal"):
        with suppress(OSError):
            status = Path(path).stat()
            found.append((status.st_mtime, status.st_size))
    return found if found and max(found)[0] < time.time() - _COARSE_SECONDS else None
