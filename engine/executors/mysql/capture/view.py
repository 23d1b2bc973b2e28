"""The query of a stream's view on MySQL.

Statements that write read past their snapshot, and lock what they read. So a consumer first lists
the changes that it takes in `claimed`, and its view then reaches those alone, by their keys.
"""

from collections.abc import Sequence

from engine.executors.mysql.capture.columns import exact, shown
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.model.names import quote
from engine.model.streams import StreamMode
from engine.streams import pairing
from engine.streams.layout import HEAD, NO_BOUND, UPDATE, Field, Layout, image_columns
from engine.streams.view import checked_columns

#: The name of the lock that a session of Headrace's holds while it writes. See `hidden_reads`.
WRITING = "CONCAT('headrace-writing:', CONNECTION_ID())"


def read_lock(stream_id: str) -> str:
    return f"CONCAT('headrace-read:{stream_id}:', CONNECTION_ID())"


async def create_view(capture: MysqlCapture, layout: Layout) -> None:
    """An existing view is replaced in place, which keeps its grants."""
    query = _query(capture, layout)
    names = ", ".join(map(quote, checked_columns(layout)))
    await capture.run(f"CREATE OR REPLACE VIEW {layout.view.sql} ({names}) AS {query}")


def _query(capture: MysqlCapture, layout: Layout) -> str:
    fields, key = layout.shape.fields, layout.key_fields
    listed = image_columns(fields)
    values = ", ".join([HEAD, *(f"{shown(each)} AS {each.column}" for each in fields)])
    # Both tables are written inside a consumer's transaction, so they change the view for it alone.
    unopened = f"(SELECT opened FROM {capture.this_stream}) = 0"
    exchange = f"IF(RELEASE_LOCK({WRITING}), GET_LOCK({read_lock(capture.id)}, 0), 0)"
    noted = f"coalesce(IF({unopened}, {exchange}, 0), 0) >= 0"
    sources = (
        f"{capture.changes} WHERE {unopened} AND {noted}"
        f" AND _n < (SELECT coalesce(upto, {NO_BOUND}) FROM {capture.this_stream})",
        capture.taken(None),
    )

    def pending(where: str = "TRUE") -> str:
        branches = (f"SELECT {values} FROM {source} AND {where}" for source in sources)
        return f"({' UNION ALL '.join(branches)}) AS pending"

    if layout.mode is StreamMode.CDC:
        meta = f"{capture.timestamp('_at')}, _sign > 0, _cause = {UPDATE}"
        return f"SELECT {listed}, {meta} FROM {pending()} ORDER BY _n, _sign"

    def select(action: str, is_update: str) -> str:
        meta = f", {action}, {is_update}, LEFT({_digest(key or fields)}, 32)"
        return f"SELECT {listed}{'' if layout.mode is StreamMode.APPEND else meta}"

    inserts = select("'INSERT'", "FALSE")
    if layout.inserts_only:
        return f"{inserts} FROM {pending()}"
    # Equal old and new images cancel, as on the other databases. Inserts alone need no sorting.
    removals = " OR ".join(f"EXISTS (SELECT 1 FROM {source} AND _sign < 0)" for source in sources)
    doubts = layout.mode is StreamMode.STANDARD and not key
    mixed = f", {pairing.mixed('(PARTITION BY _image)')}" if doubts else ""
    counted = (
        "SELECT imaged.*, sum(_sign) OVER (PARTITION BY _image) AS _net,"
        f" row_number() OVER (PARTITION BY _image, _sign) AS _place{mixed}"
        f" FROM (SELECT pending.*, UNHEX({_digest(fields)}) AS _image"
        f" FROM {pending(f'({removals})')}) AS imaged"
    )
    if doubts:
        counted = pairing.with_doubt(counted)
    survives = "_place <= _net * _sign" + " AND _sign > 0" * (layout.mode is StreamMode.APPEND)
    paired = pairing.is_update(layout, list(map(exact, key)))
    net = select("IF(_sign > 0, 'INSERT', 'DELETE')", paired)
    return (
        f"{inserts} FROM {pending(f'NOT ({removals})')}"
        f" UNION ALL {net} FROM ({counted}) AS counted WHERE {survives}"
    )


def _digest(fields: Sequence[Field]) -> str:
    """Sorting looks only at the start of a long value, and by its collation. A hash is exact."""
    parts = (f"coalesce(SHA2({exact(each)}, 224), 'null')" for each in fields)
    return f"SHA2(CONCAT({', '.join(parts)}), 256)"
