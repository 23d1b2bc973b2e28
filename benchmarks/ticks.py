"""Measure how well a schedule keeps its time while the service does some long work."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness import Report
from tests.support.process import ServiceProcess, wait_until


@contextmanager
def punctuality(report: Report, service: ServiceProcess) -> Iterator[None]:
    """Run a task every second during the block. The default warehouse must be PostgreSQL."""
    service.sql(
        "CREATE TABLE ticks (at timestamptz, planned timestamptz);"
        "CREATE TASK tick SCHEDULE = '1 second' AS INSERT INTO ticks VALUES (clock_timestamp(),"
        " SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP'))"
    )
    wait_until(lambda: service.value("SELECT count(*) FROM ticks"), "the first tick", every=0.1)
    yield
    service.sql("ALTER TASK tick SUSPEND")
    ticks = service.sql(
        "SELECT 1000 * extract(epoch FROM at - planned)::float8 AS late,"
        " extract(epoch FROM planned - lag(planned) OVER (ORDER BY planned))::int - 1 AS missed"
        " FROM ticks"
    )
    late = [tick["late"] for tick in ticks]
    report.figure("lateness of another schedule", late, "ms")
    report.target("its worst lateness", max(late), "ms", at_most=500)
    report.target("its missed ticks", sum(tick["missed"] or 0 for tick in ticks), at_most=0)
