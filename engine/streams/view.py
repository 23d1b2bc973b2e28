"""The view that presents a change table, in each of the four modes."""

from engine.model.errors import HeadraceError
from engine.model.names import quote
from engine.model.streams import StreamMode
from engine.streams import pairing
from engine.streams.capture import AtomicCapture
from engine.streams.layout import HEAD, UPDATE, Layout, image_columns

_SNOWFLAKE = ("metadata$action", pairing.IS_UPDATE, pairing.ROW_ID)
META_COLUMNS = {
    StreamMode.STANDARD: _SNOWFLAKE,
    StreamMode.APPEND_ONLY: _SNOWFLAKE,
    StreamMode.APPEND: (),
    StreamMode.CDC: ("__meta_timestamp", "__meta_op_type", "__meta_is_update"),
}


def checked_columns(layout: Layout) -> list[str]:
    """List the view's columns."""
    names = [each.name for each in layout.shape.fields]
    meta = META_COLUMNS[layout.mode]
    if clash := [name for name in names if name.lower() in meta]:
        raise HeadraceError(
            f'table "{layout.shape.table}" has a column "{clash[0]}", '
            "which is the name of one of the stream's own. Rename the column."
        )
    return [*names, *meta]


async def create_view(capture: AtomicCapture, layout: Layout) -> None:
    columns = ", ".join(map(quote, checked_columns(layout)))
    await capture.run(f"CREATE VIEW {layout.view.sql} ({columns}) AS {_query(capture, layout)}")


def _query(capture: AtomicCapture, layout: Layout) -> str:
    fields = layout.shape.fields
    key = [each.column for each in layout.key_fields]
    listed = image_columns(fields)
    values = ", ".join(f"{capture.value(each, layout)} AS {each.column}" for each in fields)
    # A consumer sets `upto` inside its own transaction, which holds the view still for it alone.
    bound = f"(SELECT {capture.bound()} FROM {capture.this_stream})"
    pending = f"(SELECT {HEAD}, {values} FROM {capture.changes} WHERE _n < {bound}) AS pending"
    if layout.mode is StreamMode.CDC:
        return (
            f"SELECT {listed}, {capture.timestamp('_at')}, CAST(_sign > 0 AS INTEGER),"
            f" CAST(_cause = {UPDATE} AS INTEGER) FROM {pending} ORDER BY _n, _sign"
        )

    def shown(action: str, is_update: str) -> str:
        meta = f", {action}, {is_update}, {capture.digest(layout.key_fields or fields)}"
        return f"SELECT {listed}{meta if META_COLUMNS[layout.mode] else ''}"

    inserts = shown("CAST('INSERT' AS TEXT)", "1 = 0") + f" FROM {pending}"
    if layout.inserts_only:
        return inserts
    # Equal old and new images cancel. That needs no key, and no trust in the order of the images,
    # which triggers of the application's own can upset.
    doubts = layout.mode is StreamMode.STANDARD and not key
    mixed = f", {pairing.mixed('same')}" if doubts else ""
    counted = (
        "SELECT *, sum(_sign) OVER same AS _net, count(*) OVER same AS _all,"
        f" row_number() OVER same AS _place{mixed} FROM {pending}"
        f" WINDOW same AS (PARTITION BY {capture.image(fields)} ORDER BY _sign"
        " ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
    )
    if doubts:
        counted = pairing.with_doubt(counted)
    survives = "_place > _all - _net"
    if layout.mode is StreamMode.STANDARD:
        survives += " OR _place <= -_net"
    net = shown(
        "CASE WHEN _sign > 0 THEN 'INSERT' ELSE 'DELETE' END", pairing.is_update(layout, key)
    )
    # Most backlogs hold inserts alone, and those need no sorting.
    removals = f"EXISTS (SELECT 1 FROM {capture.changes} WHERE _sign < 0 AND _n < {bound})"
    return (
        f"{inserts} WHERE NOT {removals} UNION ALL"
        f" {net} FROM ({counted} ) AS counted WHERE {removals} AND ({survives})"
    )
