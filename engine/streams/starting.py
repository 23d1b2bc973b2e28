"""Fill a new stream with the changes since its starting point."""

from dataclasses import dataclass

from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.time import to_datetime
from engine.streams import registry
from engine.streams.capture import TRIGGERS_WERE_MISSING, Capture
from engine.streams.history import latest_version
from engine.streams.layout import COUNTED, PLAIN, SEED, Layout, stream_id
from engine.streams.registry import Entry

_WAYS_OUT = (
    "Leave the clause out to start now, or write VERSION AS OF 1 to start with all its rows."
)


@dataclass(frozen=True, slots=True)
class Start:
    """Where a new stream starts: at most one of these, or else now."""

    stream: Name | None = None
    version: int | None = None
    instant: int | None = None
    #: The instant is so recent that now will do, if no stream has kept the changes since.
    or_now: bool = False


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a new stream's first rows come from."""

    #: The table's version now.
    version: int
    #: It takes every row of the table.
    seeds: bool = False
    #: It takes the images of another stream that meet `where`.
    source: Entry | None = None
    where: str = "1 = 1"
    upto: int | None = None
    since: int | None = None


async def fill(capture: Capture, layout: Layout, start: Start, *, initial_rows: bool) -> None:
    """The triggers must be on the table already."""
    origin = await choose(capture, layout, start, initial_rows=initial_rows)
    await fill_from(capture, layout, origin)


async def choose(capture: Capture, layout: Layout, start: Start, *, initial_rows: bool) -> Origin:
    """Find the rows for a starting point, or refuse it. This changes nothing."""
    table = layout.shape.table
    others = await registry.on_table(capture.connection, table)
    version = await latest_version(others)
    # Only a stream that has kept every kind of change can stand in for the table's past.
    sources = [
        entry
        for entry in others
        if (layout.inserts_only or not entry.layout.inserts_only) and not entry.layout.interrupted
    ]
    origin = Origin(version)
    if start.stream:
        source = _named(start.stream, others, layout)
        origin = Origin(version, source=source, upto=source.upto, since=source.since)
    elif start.version == 1 or initial_rows:
        origin = Origin(version, seeds=True, upto=1 if initial_rows else None)
    elif start.version is not None and start.version != version:
        if start.version > version:
            raise HeadraceError(f'table "{table}" is only at version {version}.')
        origin = await _from_version(start.version, sources, layout, version)
    elif start.instant is not None:
        if covering := [entry for entry in sources if entry.since <= start.instant]:
            later = f"_cause <> {SEED} AND _at > {start.instant}"
            origin = Origin(version, source=covering[0], where=later, since=start.instant)
        elif not start.or_now:
            moment = to_datetime(start.instant).isoformat(" ", "seconds")
            raise HeadraceError(
                f'no stream has kept the changes to "{table}" since {moment}. {_WAYS_OUT}'
            )
    theirs = origin.source.layout if origin.source else layout
    if theirs.shape.fields != layout.shape.fields or theirs.as_text:
        raise HeadraceError(
            f'stream "{theirs.name}" still holds changes from before the columns of '
            f'"{table}" changed. Consume them first.'
        )
    return origin


async def fill_from(capture: Capture, layout: Layout, origin: Origin) -> None:
    source, where = origin.source, origin.where
    if source and source.layout.interrupted:  # the copy lacks the same changes
        layout = layout.with_gap(source.layout.gap or TRIGGERS_WERE_MISSING)
    await registry.add(capture, layout, origin.version)
    if origin.seeds and await capture.seed(layout):
        await registry.update(capture, "upto = $1", origin.upto)
    if source:
        if layout.inserts_only:
            where += f" AND _sign > 0 AND _cause IN ({SEED}, {PLAIN})"
        await capture.copy_changes(source.capture, source.layout, layout, where)

        await registry.update(
            capture,
            f"version = {origin.version} - {capture.counted},"
            " upto = $1, since = coalesce($2, since)",
            *(origin.upto, origin.since),
        )


def _named(name: Name, others: list[Entry], layout: Layout) -> Entry:
    source = next((entry for entry in others if entry.capture.id == stream_id(name)), None)
    if source is None:
        raise HeadraceError(f'stream "{name}" is not on table "{layout.shape.table}".')
    if source.layout.inserts_only and not layout.inserts_only:
        raise HeadraceError(
            f'stream "{name}" is append-only, so it has not kept the updates and deletes that '
            "this one would show. Make this one APPEND_ONLY too, or start from another."
        )
    return source


async def _from_version(wanted: int, sources: list[Entry], layout: Layout, version: int) -> Origin:
    for source in sources:
        if source.layout.inserts_only:
            continue
        # The last statement to leave the table at that version, if one did.
        [(last,)] = await source.capture.fetch(
            f"SELECT min(_n) FROM (SELECT _n, sum(sum({COUNTED})) OVER (ORDER BY _n) AS changed"
            f" FROM {source.capture.changes} GROUP BY _n) AS steps"
            f" WHERE changed = {wanted - source.version}"
        )
        if wanted == source.version or last is not None:
            after = 0 if wanted == source.version else last
            return Origin(version, source=source, where=f"_n > {after}")
    raise HeadraceError(
        f'no stream has kept the changes to "{layout.shape.table}" since version {wanted}. '
        + _WAYS_OUT
    )
