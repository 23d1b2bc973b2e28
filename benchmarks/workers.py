"""What Temporal workers add: throughput as they multiply, and the cost of a hop.

spread: tasks that each wait 200 ms in PostgreSQL, on one worker and on three, ten at a time each.
chain: tasks of one INSERT in sequence, on the service itself and through Temporal.
Temporal is its development server, in memory, and without the index behind its UI's lists unless
--listing is given. Times come from the inserted rows.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.harness import Report, arguments, cpu_seconds, database, interleave, scratch
from tests.support.process import ServiceProcess, wait_until
from tests.temporal.rig import MISSING, TemporalServer, WorkerProcess, find_temporal, queued_config

AT_A_TIME = 10
WAIT_SECONDS = 0.2
HOPS = 50
#: Each queue, which is also a warehouse and a flow, and how many workers poll it.
FLEETS = {"one": 1, "three": 3}


@contextmanager
def cluster(url: str, listing: bool) -> Iterator[tuple[ServiceProcess, TemporalServer]]:
    def warehouse(name: str, limit: int) -> str:
        return f'[warehouses.{name}]\nurl = "{url}"\nmax_concurrency = {limit}\n'

    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        temporal = stack.enter_context(TemporalServer(folder / "temporal", listing=listing))
        workers = []
        for name, count in FLEETS.items():
            own = f'{warehouse(name, AT_A_TIME)}task_queue = "{name}"'
            config = queued_config(temporal, "unused", more=own)
            workers += [
                stack.enter_context(WorkerProcess(folder / f"{name}-{number}", config))
                for number in range(count)
            ]
        # The service keeps a few more out than the workers take, so that none waits for the next.
        queued = [
            f'{warehouse(name, count * AT_A_TIME * 3 // 2)}task_queue = "{name}"\n'
            for name, count in FLEETS.items()
        ]
        more = "".join([warehouse("local", AT_A_TIME), *queued])
        config = queued_config(
            temporal, "unused", url, service='default_warehouse = "local"', more=more
        )
        service = stack.enter_context(ServiceProcess(folder / "service", config))
        wait_until(lambda: all(worker.is_ready() for worker in workers), "the workers", 120)
        yield service, temporal


def seconds_per_task(service: ServiceProcess, flow: str, tasks: int) -> float:
    """From the first task's start to the last one's end."""
    service.sql(f"TRUNCATE t; EXECUTE TASK {flow} AWAIT")
    [row] = service.sql(
        "SELECT count(*) AS n, count(DISTINCT i) AS tasks, "
        "extract(epoch FROM max(ended) - min(began))::float8 AS seconds FROM t"
    )
    if not row["n"] == row["tasks"] == tasks:
        raise RuntimeError(f"{tasks} tasks left {row}")
    return float(row["seconds"]) / tasks


def define(
    service: ServiceProcess, flow: str, on: str, parents: Sequence[str], wait: float
) -> None:
    script = [f"CREATE TASK {flow} AS SELECT 1;"]
    script += [
        f"CREATE TASK {flow}_{number} WAREHOUSE = {on} AFTER {parent} AS INSERT INTO t "
        f"SELECT now(), clock_timestamp(), {number} FROM pg_sleep({wait});"
        for number, parent in enumerate(parents)
    ]
    service.sql("\n".join(script))


def main() -> None:
    parser = arguments(__doc__, repeats=5)
    parser.add_argument("--tasks", type=int, default=200, help="for each worker")
    parser.add_argument("--listing", action="store_true")
    args = parser.parse_args()
    if find_temporal() is None:
        sys.exit(MISSING)
    report = Report("workers")
    with database() as url, cluster(url, args.listing) as (service, temporal):
        service.sql("CREATE TABLE t (began timestamptz, ended timestamptz, i integer)")
        for name, count in FLEETS.items():
            define(service, name, name, [name] * count * args.tasks, WAIT_SECONDS)
        for flow, on in (("near", "local"), ("far", "one")):
            define(service, flow, on, [flow, *(f"{flow}_{n}" for n in range(HOPS - 1))], 0)

        hops = interleave(
            {
                "on the service": lambda: 1000 * seconds_per_task(service, "near", HOPS),
                "through Temporal": lambda: 1000 * seconds_per_task(service, "far", HOPS),
            },
            args.repeats,
        )
        near, far = (report.figure(f"chain, {name}", hops[name], "ms a hop") for name in hops)
        report.figure("Temporal's share", [far - near], "ms a hop")

        costs = []

        def spread(name: str) -> float:
            tasks, before = FLEETS[name] * args.tasks, cpu_seconds(temporal.process.pid)
            rate = 1 / seconds_per_task(service, name, tasks)
            costs.append(1000 * (cpu_seconds(temporal.process.pid) - before) / tasks)
            return rate

        rates = interleave({name: partial(spread, name) for name in FLEETS}, args.repeats)
        one, three = (report.figure(f"spread, {name}", rates[name], "tasks/s") for name in rates)
        report.figure("Temporal server's CPU", costs, "ms a task")
        report.target("three workers / one", three / one, at_least=2.5)
    report.finish()


if __name__ == "__main__":
    main()
