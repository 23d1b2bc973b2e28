"""Tell a schedule's runs from those of a dropped one that had the same name."""

from engine.catalog.catalog import Catalog
from engine.model.ids import id_floor
from engine.model.runs import Run
from engine.model.schedules import SCHEDULE, Schedule


def schedule_of(catalog: Catalog, run: Run) -> Schedule | None:
    schedule = catalog.schedules.get(run.schedule)
    if schedule is None or schedule.flow.key != run.flow_key:
        return None
    return schedule if run.group_id >= first_id(catalog, schedule) else None


def first_id(catalog: Catalog, schedule: Schedule) -> str:
    """Return the lowest id that its runs can have.

    A root's own schedule has all of its task's history, which outlasts a DROP.
    """
    entry = None if schedule.is_own else catalog.get(SCHEDULE, schedule.name)
    return id_floor(entry.created_at if entry else 0)
