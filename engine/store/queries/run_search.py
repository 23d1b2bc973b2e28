"""Filter and sort the history, for the console's monitors."""

from collections.abc import Iterable, Sequence
from typing import Any

from engine.model.ids import id_floor
from engine.store.base import marks
from engine.store.queries.run_history import Flows, ScheduleRuns, of_flows
from engine.store.store import Store

#: The columns to show and sort by. `r` is the run, and `x` the row itself: the run, or an attempt.
COLUMNS = {
    **{
        name: f"x.{name}" for name in ("task", "status", "scheduled_time", "start_time", "end_time")
    },
    **{name: f"r.{name}" for name in ("flow", "redo_count", "retry_type", "trigger", "executor")},
    "schedule": "r.title",
    "schedule_type": "CASE WHEN r.schedule LIKE 'task:%' THEN 'OWN' ELSE 'NAMED' END",
    "duration": "x.end_time - x.start_time",
}

# When the oldest run was made that had not ended by an instant. Each part has an index of its own.
_OLDEST_UNENDED = """
    SELECT min(create_time) AS made FROM runs WHERE end_time >= ? AND status <> 'SKIPPED'
    UNION ALL SELECT min(create_time) FROM runs WHERE end_time IS NULL
    UNION ALL SELECT create_time FROM (
        SELECT create_time FROM runs WHERE status = 'SKIPPED' AND end_time >= ? ORDER BY id LIMIT 1
    ) skipped
"""


class Search:
    """A query over runs or, `of_tasks`, over attempts. Each method but `read` narrows it."""

    def __init__(self, store: Store, flows: Flows, of_tasks: bool, with_nested: bool) -> None:
        self._store, self._of_tasks = store, of_tasks
        where, keys = of_flows(flows)
        self._conditions, self._args = [where.replace("flow_key", "x.flow_key")], list[Any](keys)
        if not with_nested:
            self._add("x.trigger <> 'FLOW'")

    def is_word(self, column: str, word: str) -> None:
        """`word` must be one of the engine's own: as a literal, it can use a partial index."""
        if word == "WARNED":
            self._add("x.warnings > 0")
        elif word == "FORCED":
            self._add(
                "x.forced_by IS NOT NULL" if self._of_tasks else "x.retry_type = 'FORCE_SUCCESS'"
            )
        else:
            self._add(f"{COLUMNS[column]} = '{word}'")

    def is_named(self, column: str, name: str) -> None:
        """A name matches whole, in any letter case."""
        if column in ("task", "flow"):
            self._add(f"x.{column}_key = ?", name.casefold())
        else:
            self._add(f"lower({COLUMNS[column]}) = lower(?)", name)

    def of_schedules(self, schedules: Sequence[ScheduleRuns]) -> None:
        # With the flow taken from the row itself, the newest rows are found with no sorting.
        one = "(x.flow_key = ? AND r.schedule = ? AND x.id >= ? AND r.group_id >= ?)"
        self._add(" OR ".join([one] * len(schedules)), *(arg for s in schedules for arg in s.args))

    def of_schedule_key(self, key: str) -> None:
        self._add("r.schedule = ?", key)

    def of_runs(self, ids: Sequence[str]) -> None:
        self._add(f"x.{'run_id' if self._of_tasks else 'id'} IN ({marks(ids)})", *ids)

    async def between(self, time: str | None, start: int | None, end: int | None) -> None:
        """Keep rows with the column `time` in a range or, with None, those under way in it."""
        # An id begins with the time at which its row was made, so ids bound the search.
        if start is not None:
            made = [row["made"] for row in await self._store.read(_OLDEST_UNENDED, start, start)]
            self._add("x.id >= ?", id_floor(min([start, *filter(None, made)])))
            self._add(f"x.{time or 'end_time IS NULL OR x.end_time'} >= ?", start)
        if end is not None:
            self._add(f"x.{time or 'create_time'} < ?", end)
            if time != "scheduled_time":  # a backfill or a repair is made long after that
                self._add("x.id < ?", id_floor(end))

    async def read(
        self, columns: Iterable[str], sort: str | None, descending: bool, limit: int, offset: int
    ) -> list[dict[str, Any]]:
        """Without `sort`, the newest comes first."""
        where = " AND ".join(f"({each})" for each in self._conditions)
        direction = "DESC" if descending else "ASC"
        order = f"{COLUMNS[sort]} {direction} NULLS LAST, x.id DESC" if sort else "x.id DESC"
        names = dict.fromkeys([*columns, "retry_type", "executor"])
        shown = ", ".join(f"{COLUMNS[name]} AS {name}" for name in names if name in COLUMNS)
        table = "attempts x" if self._of_tasks else "runs x"
        source = f"{table} JOIN runs r ON r.id = x.run_id" if self._of_tasks else table
        # The page is chosen first, from as little as will do, since sorting may read every row.
        chosen = (
            f"SELECT x.id FROM {source if 'r.' in where + order else table}"
            f" WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
        )
        sql = f"""
            SELECT {shown}, r.id AS run_id, r.flow_key, r.status AS run_status, r.version,
            x.message, x.warnings, r.comment,
            {"x.task_key, x.attempt, x.forced_by, x.due_time," if self._of_tasks else ""}
            (SELECT later.id FROM runs later WHERE later.continues = r.id) AS repaired_by
            FROM {source} WHERE x.id IN ({chosen}) ORDER BY {order}
        """
        sql = sql if self._of_tasks else sql.replace(" r.", " x.").replace("(r.", "(x.")
        return [dict(row) for row in await self._store.read(sql, *self._args, limit, offset)]

    def _add(self, condition: str, *args: str | int) -> None:
        self._conditions.append(condition)
        self._args += args
