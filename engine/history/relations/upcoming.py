"""Scheduled runs that have not started yet."""

from collections.abc import Collection

from engine.gates.values import to_json
from engine.history.relations.relation import Record
from engine.history.relations.viewer import Viewer
from engine.model.runs import deep_merge
from engine.model.schedules import Schedule
from engine.model.tasks import TASK, TaskDef


def upcoming(viewer: Viewer, roots: Collection[str] | None) -> list[Record]:
    """Return the next run of each active schedule, latest first, for tasks and for graphs."""
    catalog = viewer.catalog
    keys = sorted(viewer.tasks if roots is None else roots)

    def look() -> list[tuple[TaskDef, Schedule]]:
        schedules = ((key, each) for key in keys for each in catalog.schedules_of(key))
        return [(catalog.of(TASK)[key].definition, each) for key, each in schedules if each.timing]

    records: list[Record] = []
    for task, schedule in viewer.on_loop(look):
        if (instant := viewer.next_tick(schedule)) is None or schedule.timing is None:
            continue
        config = deep_merge(task.settings.config, schedule.settings.config)
        records.append(
            {
                "name": task.name.name,
                "root_task_name": task.name.name,
                "root_task_id": task.name.key,
                "database_name": viewer.project,
                "schema_name": task.name.schema,
                "query_text": task.body,
                "condition_text": task.condition,
                "state": "SCHEDULED",
                "scheduled_time": instant,
                "next_scheduled_time": schedule.timing.next_after(instant),
                "scheduled_from": "SCHEDULE",
                "attempt_number": 1,
                "config": to_json(config) if config else None,
                "warehouse_name": task.warehouse,
            }
        )
    return sorted(records, key=lambda record: -record["scheduled_time"])
