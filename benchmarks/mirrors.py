"""How fast a mirror into PostgreSQL works off a backlog, and how far behind it runs.

backlog: 200,000 inserts, and then as many updates, against a task in the source's own database
that consumes the same changes with a DELETE and an INSERT. Every table has a primary key.
lag: from each row's insert to its arrival in the mirror, on the machine's clock, while four clients
commit 1,000 single rows a second.
"""

import asyncio
import time
from datetime import datetime

from benchmarks.copying import SERVERS, Servers, create, fill
from benchmarks.harness import Report, arguments
from tests.support.process import ServiceProcess, wait_until
from tests.support.warehouses import warehouse_at

_NAMES = "id, minutes, dock, rider, fee, distance, day, started"
_WRITERS, _RATE = 4, 1_000


def _task_seconds(service: ServiceProcess, task: str) -> float:
    began = time.perf_counter()
    service.sql(f"EXECUTE TASK {task} AWAIT", 1_800)
    return time.perf_counter() - began


def backlog(report: Report, servers: Servers, kind: str, repeats: int) -> None:
    changes = {
        "inserts": "INSERT INTO live SELECT * FROM trips",
        "updates": "UPDATE live SET minutes = minutes + 1",
    }
    took: dict[tuple[str, str], list[float]] = {}
    waiting = "FROM here WHERE METADATA$ACTION"
    # MySQL would run the subquery of a DELETE once for each row.
    delete = f"DELETE FROM kept WHERE id IN (SELECT id {waiting} = 'DELETE')"
    if kind == "mysql":
        delete = "DELETE kept FROM here JOIN kept USING (id) WHERE METADATA$ACTION = 'DELETE'"
    with servers.serving() as service:
        for repeat in range(repeats):
            for warehouse, table in ((kind, "live"), (kind, "kept"), ("main", "kept")):
                create(service, warehouse, table, "id")
            service.sql(
                f"""USE WAREHOUSE {kind};
                CREATE STREAM here ON TABLE live; CREATE STREAM away ON TABLE live;
                CREATE OR REPLACE TASK local WAREHOUSE = {kind} AS BEGIN
                    {delete}; INSERT INTO kept SELECT {_NAMES} {waiting} = 'INSERT'; END;
                CREATE OR REPLACE TASK mirror WAREHOUSE = main
                AS COPY INTO kept FROM WAREHOUSE {kind} away"""
            )
            for name, change in changes.items():
                service.sql(f"USE WAREHOUSE {kind}; {change}", 1_800)
                for task in ("local", "mirror")[:: -1 if repeat % 2 else 1]:
                    service.sql("CHECKPOINT")
                    took.setdefault((name, task), []).append(_task_seconds(service, task))
            sums = "SELECT concat(count(*), ' ', sum(minutes)) FROM"
            places = ((kind, "live"), (kind, "kept"), ("main", "kept"))
            if len({service.value(f"USE WAREHOUSE {w}; {sums} {t}") for w, t in places}) != 1:
                raise RuntimeError("the copies differ from their source")
            service.sql("DROP STREAM here; DROP STREAM away")
    for name in changes:
        local, mirror = (
            report.figure(f"{kind}, {name}, {task}", took[name, task], "s")
            for task in ("local", "mirror")
        )
        report.target("the mirror's time / the local task's", mirror / local, at_most=2)


async def _write(url: str, seconds: float) -> int:
    async def client(first: int) -> int:
        connection, began = await warehouse_at(url).open(), time.monotonic()
        numbers = range(first, int(seconds * _RATE), _WRITERS)
        for number in numbers:
            await asyncio.sleep(began + number / _RATE - time.monotonic())
            await connection.execute(f"INSERT INTO pings VALUES ({number}, {time.time()})")
        await connection.close()
        return len(numbers)

    return sum(await asyncio.gather(*map(client, range(_WRITERS))))


def lag(report: Report, servers: Servers, kind: str, seconds: float) -> None:
    columns = "id INTEGER PRIMARY KEY, written DOUBLE PRECISION"
    with servers.serving() as service:
        # A run's end is later than its commit, so the lag is if anything overstated.
        service.sql(
            f"""DROP TABLE IF EXISTS pings; CREATE TABLE pings ({columns}, run TEXT);
            CREATE INDEX ON pings (id) WHERE run IS NULL;
            USE WAREHOUSE {kind}; CREATE TABLE pings ({columns});
            CREATE STREAM pinged ON TABLE pings;
            CREATE TASK mirror WAREHOUSE = main WHEN SYSTEM$STREAM_HAS_DATA('pinged') AS BEGIN
                COPY INTO pings FROM WAREHOUSE {kind} pinged;
                UPDATE pings SET run = SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_RUN_GROUP_ID')
                WHERE run IS NULL;
            END"""
        )
        began = time.monotonic()
        count = asyncio.run(_write(servers.sources[kind], seconds))
        rate = count / (time.monotonic() - began)
        wait_until(lambda: service.value("SELECT count(*) FROM pings") == count, every=0.2)
        service.finished_run("mirror")
        runs = service.sql("SHOW RUNS FOR mirror LIMIT 10000")
        ends = {run["run_id"]: datetime.fromisoformat(run["end_time"]) for run in runs}
        rows = service.sql("SELECT run, written FROM pings")
    lags = sorted(ends[row["run"]].timestamp() - row["written"] for row in rows)
    report.target(f"{kind}, writes", rate, "a second", at_least=0.98 * _RATE)
    report.target("median lag", report.figure("lag", lags, "s"), "s", at_most=1)


def main() -> None:
    parser = arguments(__doc__, repeats=3)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--only", choices=("backlog", "lag"))
    given = parser.parse_args()
    report = Report("mirrors")
    with Servers.running() as servers:
        with servers.serving() as service:
            fill(service, SERVERS, given.rows)
        for kind in SERVERS:
            if given.only != "lag":
                backlog(report, servers, kind, given.repeats)
            if given.only != "backlog":
                lag(report, servers, kind, given.seconds)
    report.finish()


if __name__ == "__main__":
    main()
