"""The few rules on which the products that Headrace stands in for disagree."""

from collections.abc import Callable
from dataclasses import dataclass

from engine.model.time import DAY, MINUTE, SECOND

PERIODIC_TASK_FLAG = "odps.sql.periodic.task.enabled"


@dataclass(frozen=True, slots=True)
class Compatibility:
    """One product's rules, chosen by `dialect` in the config. The defaults are Headrace's own."""

    name: str
    starts_active: bool = True
    altering_suspends: bool = False
    needs_flag: bool = False
    #: Takes the period, and the text that gave it.
    allows_interval: Callable[[int, str], bool] = lambda period, _: period >= SECOND
    interval_rule: str = "at least 1 second"
    ticks_from_resume: bool = False
    ddl_in_body: bool = True
    subquery_in_when: bool = True
    max_tasks: int = 10_000
    max_links: int = 10_000
    suspend_after_failures: int = 0


def _whole_seconds_or_minutes(period: int, text: str) -> bool:
    if "m" in text.lower():
        return period in range(MINUTE, 60 * MINUTE, MINUTE)
    return period in range(10 * SECOND, MINUTE, SECOND)


COMPATIBILITIES = {
    compatibility.name: compatibility
    for compatibility in (
        Compatibility("native"),
        Compatibility(
            "snowflake",
            starts_active=False,
            altering_suspends=True,
            allows_interval=lambda period, _: 10 * SECOND <= period <= 8 * DAY,
            interval_rule="from 10 seconds to 8 days",
            ticks_from_resume=True,
            subquery_in_when=False,
            max_tasks=1_000,
            max_links=100,
            suspend_after_failures=10,
        ),
        Compatibility(
            "maxcompute",
            needs_flag=True,
            allows_interval=_whole_seconds_or_minutes,
            interval_rule="from 10 to 59 seconds, or from 1 to 59 minutes",
            ddl_in_body=False,
            subquery_in_when=False,
        ),
    )
}
