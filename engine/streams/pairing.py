"""Tell the two halves of an update from a delete and an insert, and refuse to guess.

With a key, they are the old and the new row that share it. Without one, each image says whether an
UPDATE wrote it. That holds for the net change too, unless a row was both updated and inserted or
deleted: nothing then links its first image to its last, and METADATA$ISUPDATE is NULL.
"""

from collections.abc import Collection, Sequence

from engine.model.errors import HeadraceError
from engine.model.names import quote
from engine.model.streams import StreamMode
from engine.streams.layout import UPDATE, Layout
from engine.warehouse.connection import Connection

IS_UPDATE = "metadata$isupdate"
ROW_ID = "metadata$row_id"


def mixed(same: str) -> str:
    """Give a column: 1 where an update's image cancels another kind's, among the `same` images."""
    updated = f"CASE _cause WHEN {UPDATE} THEN 1 ELSE 0 END"
    both = f"{_differs('_sign', same)} AND {_differs(updated, same)}"
    return f"CASE WHEN {both} THEN 1 ELSE 0 END AS _mixed"


def with_doubt(images: str) -> str:
    """Add the column that `is_update` needs to a query that has `mixed`."""
    return f"SELECT grouped.*, max(_mixed) OVER () AS _doubt FROM ({images}) AS grouped"


def is_update(layout: Layout, key: Sequence[str]) -> str:
    """Give SQL for METADATA$ISUPDATE among the images that did not cancel."""
    if not key:
        return (
            f"CASE WHEN NOT ({_differs('_sign', '()')}) THEN 1 = 0"
            f" WHEN _doubt = 0 THEN _cause = {UPDATE} END"
        )
    row = f"(PARTITION BY {', '.join(key)})"
    if not layout.key:
        return _differs("_sign", row)
    # No constraint need stand behind a KEY, so several rows may share a value.
    return (
        f"CASE WHEN NOT ({_differs('_sign', row)}) THEN 1 = 0"
        f" WHEN count(*) OVER {row} = 2 THEN 1 = 1 END"
    )


async def require_known(layout: Layout, named: Collection[str], connection: Connection) -> None:
    """Refuse a statement that names METADATA$ISUPDATE while that could mislead it."""
    if layout.mode is not StreamMode.STANDARD or (layout.shape.key and not layout.key):
        return
    column, keyed = quote(IS_UPDATE), bool(layout.key_fields)
    # Without a key the halves of an update have different row ids.
    doubtful = f"{column} IS NULL" + f" OR {column}" * (ROW_ID in named and not keyed)
    if await connection.fetch(f"SELECT 1 FROM {layout.view.sql} WHERE {doubtful} LIMIT 1"):
        cause = "several rows share a value of its KEY" if keyed else "its table has no primary key"
        raise HeadraceError(
            f'stream "{layout.name}" cannot tell which of its changes are updates, because {cause}.'
            f" Name the columns that identify a row: ALTER STREAM {layout.name} SET KEY ="
            " (column, ..). The waiting changes are kept.",
            near=[IS_UPDATE.upper()],
        )


def _differs(value: str, window: str) -> str:
    return f"min({value}) OVER {window} <> max({value}) OVER {window}"
