"""Rows that keep a flow from running until a failed run of it has been repaired."""

from typing import NamedTuple

from engine.model.runs import Run
from engine.store.base import Write
from engine.store.store import Store

# Once a run of that group or a later one has succeeded, a failed REDO blocks nothing.
_BLOCK = """
    INSERT INTO flow_blocks SELECT ?, ?, ?, 0, ? WHERE NOT EXISTS (
        SELECT 1 FROM runs WHERE flow_key = ? AND id >= ? AND status = 'SUCCEEDED'
        AND backfill IS NULL AND coalesce(window_scope, '') = ?
    )
    ON CONFLICT (flow_key) DO UPDATE
    SET group_id = excluded.group_id, reason = excluded.reason, lifted = 0,
        provisional = excluded.provisional
    WHERE flow_blocks.lifted = 1
       OR (flow_blocks.provisional = 1 AND flow_blocks.group_id = excluded.group_id)
"""
_STANDING = """
    SELECT b.group_id, r.id, b.reason, b.provisional FROM flow_blocks b
    JOIN runs r ON r.flow_key = b.flow_key AND r.id >= b.group_id AND r.group_id = b.group_id
    WHERE b.flow_key = ? AND b.lifted = 0 ORDER BY r.id DESC LIMIT 1
"""


class Block(NamedTuple):
    group_id: str
    #: The latest run of that group, from which a repair starts.
    run_id: str
    reason: str
    #: A warehouse could not be asked. Its answer may lift the block with no repair.
    is_provisional: bool

    @property
    def refusal(self) -> str:
        return (
            f"run {self.run_id} must be repaired first: {self.reason} "
            f"To resume it: ALTER RUN '{self.run_id}' RETRY"
        )


def block(run: Run, reason: str, *, is_provisional: bool = False) -> Write:
    line = (run.flow_key, run.group_id)
    return Write(_BLOCK, (*line, reason, int(is_provisional), *line, run.window_scope or ""))


def lift(run: Run) -> Write:
    sql = "UPDATE flow_blocks SET lifted = 1 WHERE flow_key = ? AND group_id = ?"
    return Write(sql, (run.flow_key, run.group_id))


async def standing(store: Store, flow: str) -> Block | None:
    return next((Block(*row.values()) for row in await store.read(_STANDING, flow)), None)


async def was_blocked_since(store: Store, flow: str, run_id: str) -> bool:
    sql = "SELECT 1 FROM flow_blocks WHERE flow_key = ? AND group_id >= ?"
    return bool(await store.read(sql, flow, run_id))
