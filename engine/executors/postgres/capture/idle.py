"""Find, in two queries, the PostgreSQL streams that the upkeep need not examine again.

Examining one takes a dozen queries. Consumers and SHOW STREAMS never rely on this shortcut.
"""

from itertools import compress

from engine.executors.postgres.capture.audit import Drift
from engine.executors.postgres.capture.catalog import progress_of
from engine.streams.capture import REGISTRY, have_rows, snapshot_read
from engine.streams.layout import Layout
from engine.streams.survey import Survey
from engine.warehouse.connection import Connection

# Any change to a row of the catalog gives it a new xmin. A crash empties an unlogged table without
# one. A table of ours that has no pages has no rows, and need not be read. Only the statistics
# show a replica's writes that a trigger does not fire for.
_VERSIONS = """
    SELECT s.id, s.xmin::text || ' ' || string_agg(concat_ws(':', t.oid, t.xmin, c.xmin,
               (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid),
               (SELECT sum(xmin::text::int8) FROM pg_index WHERE indrelid = c.oid),
               (SELECT sum(xmin::text::int8) FROM pg_inherits WHERE inhparent = c.oid),
               CASE tgenabled WHEN 'O' THEN pg_stat_get_tuples_inserted(c.oid)
                   + pg_stat_get_tuples_updated(c.oid) + pg_stat_get_tuples_deleted(c.oid) END,
               (SELECT xmin FROM pg_namespace WHERE oid = c.relnamespace)), ',' ORDER BY t.oid),
           pg_relation_size(to_regclass('headrace.stream_' || s.id || '_changes')) > 0,
           pg_relation_size(to_regclass('headrace.stream_' || s.id || '_notes')) > 0
    FROM headrace.streams s
    JOIN pg_proc p ON proname = 'stream_' || s.id || '_capture'
    JOIN pg_trigger t ON tgfoid = p.oid JOIN pg_class c ON c.oid = tgrelid
    GROUP BY s.id, s.xmin::text HAVING bool_and(relpersistence = 'p')
"""


async def versions(connection: Connection) -> dict[str, str]:
    """Give, by id, a version of each empty stream. It changes with the table or its triggers."""
    if not await connection.has_own_table(REGISTRY):
        return {}
    async with snapshot_read(connection):
        await connection.execute("SET LOCAL lock_timeout = '200ms'; SET LOCAL jit = off")
        rows = await connection.fetch(_VERSIONS)
        tables = {
            connection.own_table(f"stream_{stream}_{part}"): stream
            for stream, _, *has_pages in rows
            for part in compress(("changes", "notes"), has_pages)
        }
        busy = set(compress(tables.values(), await have_rows(connection, list(tables))))
    return {stream: version for stream, version, *_ in rows if stream not in busy}


def is_at_rest(layout: Layout, found: Survey) -> bool:
    """Say that no step of following is left for later, and no old name needs watching."""
    if found.shape is None or found.behind or layout.first_name:
        return False
    drift = Drift(layout, found.shape)
    return progress_of(layout).settled and drift.before == drift.now
