"""How fast COPY INTO .. FROM WAREHOUSE is, and what a long copy costs the service.

The table is that of the export benchmark, and the target is empty and has no index.
speed: a million rows into PostgreSQL, against the databases' own clients joined by a pipe, and dlt.
pairs: a tenth of that between every two kinds of database.
size: ten million rows in a task, while another task is due every second.
incremental: a first copy of a million rows by a time, one with no news, and one that checks all.
wide: 100,000 short rows and then 2,000 of 1 MB each.
"""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from benchmarks.exporting import ROWS
from benchmarks.harness import (
    Report,
    arguments,
    interleave,
    memory_mb,
    postgres,
    scratch,
    serving,
)
from benchmarks.ticks import punctuality
from tests.support.mariadb import MariaDB, running_mariadb
from tests.support.postgres import Postgres, find_programs
from tests.support.process import ServiceProcess

SERVERS = ("postgresql", "mysql")
KINDS = (*SERVERS, "sqlite", "duckdb")
DLT = [Path(sys.prefix, "dlt", "bin", "python"), Path(__file__).parent / "rivals" / "dlt_copy.py"]
_COLUMNS = (
    "id BIGINT, minutes INTEGER, dock TEXT, rider TEXT, fee DECIMAL(10, 2),"
    " distance DOUBLE PRECISION, day DATE, started {}"
)
_LONG = 1_800


@dataclass(frozen=True)
class Servers:
    postgres: Postgres
    mariadb: MariaDB
    #: The target, and a source of each kind.
    main: str
    sources: dict[str, str]

    @classmethod
    @contextmanager
    def running(cls) -> Iterator["Servers"]:
        with postgres() as ours, running_mariadb(durable=True) as theirs:
            sources = {"postgresql": ours.new_database(), "mysql": theirs.new_database()}
            yield cls(ours, theirs, ours.new_database(), sources)

    @contextmanager
    def serving(self, **more: str) -> Iterator[ServiceProcess]:
        urls = self.sources | more
        sections = "\n".join(f'[warehouses.{name}]\nurl = "{url}"' for name, url in urls.items())
        with serving(self.main, service='default_warehouse = "main"', more=sections) as service:
            yield service


def create(service: ServiceProcess, warehouse: str, table: str, key: str = "") -> None:
    columns = _COLUMNS.format("DATETIME" if warehouse.startswith("mysql") else "TIMESTAMP")
    service.sql(
        f"USE WAREHOUSE {warehouse}; DROP TABLE IF EXISTS {table};"
        f"CREATE TABLE {table} ({columns}{key and f', PRIMARY KEY ({key})'})"
    )


def fill(service: ServiceProcess, kinds: tuple[str, ...], rows: int) -> None:
    for kind in kinds:
        create(service, kind, "trips")
        source = ROWS.format(rows=rows)
        service.sql(f"USE WAREHOUSE {kind}; COPY INTO trips FROM WAREHOUSE main ({source})", _LONG)
    service.sql("USE WAREHOUSE postgresql; VACUUM trips; CHECKPOINT", _LONG)


def timed(service: ServiceProcess, sql: str, rows: int) -> float:
    began = time.perf_counter()
    [result] = service.sql(sql, _LONG)
    if result["rows_inserted"] != rows:
        raise RuntimeError(f"{rows} rows became {result}")
    return time.perf_counter() - began


def _pipe(servers: Servers, kind: str) -> str:
    psql, source = f"{shlex.quote(str(find_programs() / 'psql'))} -Xq", servers.sources[kind]
    into = f"{psql} {servers.main} -c 'COPY trips FROM STDIN"
    if kind == "postgresql":
        return f"{psql} {source} -c 'COPY trips TO STDOUT BINARY' | {into} BINARY'"
    client = f"mariadb --no-defaults -h127.0.0.1 -P{servers.mariadb.port} -uroot -BN --quick"
    query = f"--default-character-set=utf8mb4 {source.rpartition('/')[2]} -e 'SELECT * FROM trips'"
    return f"{client} {query} | {into}'"


def speed(report: Report, servers: Servers, kind: str, rows: int, repeats: int) -> None:
    sums, peaks = set(), []

    def fresh() -> None:
        create(service, "main", "trips")
        service.sql("DROP SCHEMA IF EXISTS by_dlt CASCADE; CHECKPOINT")

    def checked(seconds: float, table: str = "trips") -> float:
        rounded = "round(sum(distance)::numeric)"
        summed = f"count(*), sum(fee), {rounded}, sum(hashtext(dock || rider)), max(day)"
        sums.add(service.value(f"SELECT ({summed})::text FROM {table}"))
        return seconds

    def by_pipe() -> float:
        fresh()
        began = time.perf_counter()
        subprocess.run(["bash", "-o", "pipefail", "-c", _pipe(servers, kind)], check=True)
        return checked(time.perf_counter() - began)

    def by_headrace() -> float:
        fresh()
        return checked(timed(service, f"COPY INTO trips FROM WAREHOUSE {kind} trips", rows))

    def by_dlt() -> float:
        fresh()
        with scratch() as folder:
            command = [*DLT, servers.sources[kind], servers.main, folder]
            said = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=folder).stdout
        seconds, peak = map(float, said.split())
        peaks.append(peak)
        return checked(seconds, "by_dlt.trips")

    with servers.serving() as service:
        samples = interleave({"pipe": by_pipe, "headrace": by_headrace, "dlt": by_dlt}, repeats)
        peak = memory_mb(service.pid, peak=True)
    if len(sums) != 1:
        raise RuntimeError(f"the copies differ: {sums}")
    took = {name: report.figure(f"from {kind}, {name}", s, "s") for name, s in samples.items()}
    report.target("Headrace's time / the pipe's", took["headrace"] / took["pipe"], at_most=1.25)
    report.figure("dlt's time / the pipe's", [took["dlt"] / took["pipe"]], "")
    report.figure("peak memory, headrace", [peak], "MB")
    report.figure("peak memory, dlt", peaks, "MB")


def pairs(report: Report, servers: Servers, rows: int) -> None:
    files = {kind: f"{kind}:///from.{kind}" for kind in KINDS if kind not in SERVERS}
    targets = {f"{kind}_target": f"{kind}:///into.{kind}" for kind in files}
    targets["postgresql_target"] = servers.postgres.new_database()
    targets["mysql_target"] = servers.mariadb.new_database()
    with servers.serving(**files, **targets) as service:
        fill(service, KINDS, rows)
        for source, target in product(KINDS, KINDS):
            copy = f"USE WAREHOUSE {target}_target; COPY INTO trips FROM WAREHOUSE {source} trips"
            rates = []
            for _ in range(3):
                create(service, f"{target}_target", "trips")
                rates.append(rows / timed(service, copy, rows) / 1_000)
            report.figure(f"{source} into {target}", rates, "k rows/s")


def size(report: Report, servers: Servers, kind: str, rows: int) -> None:
    with servers.serving() as service:
        create(service, "main", "trips")
        service.sql("DROP TABLE IF EXISTS ticks")
        service.sql(f"CREATE TASK large AS COPY INTO trips FROM WAREHOUSE {kind} trips")
        with punctuality(report, service):
            began = time.perf_counter()
            service.sql("EXECUTE TASK large AWAIT", _LONG)
            report.figure(f"{rows:,} rows from {kind}", [time.perf_counter() - began], "s")
        if (found := service.value("SELECT count(*) FROM trips")) != rows:
            raise RuntimeError(f"{rows} rows became {found}")
        report.target("peak memory", memory_mb(service.pid, peak=True), "MB", at_most=150)


def incremental(report: Report, servers: Servers, kind: str, rows: int, repeats: int) -> None:
    copy = f"COPY INTO trips FROM WAREHOUSE {kind} trips INCREMENTAL_BY = started"
    backdate = (
        """UPDATE headrace.copy_positions SET details = details::jsonb || '{"checked_at": 0}'"""
    )
    samples: dict[str, list[float]] = {"first": [], "with no news": [], "with a whole check": []}
    with servers.serving() as service:
        service.sql(f"USE WAREHOUSE {kind}; CREATE INDEX by_start ON trips (started)", _LONG)
        service.sql(f"USE WAREHOUSE {kind}; ALTER TABLE trips ADD PRIMARY KEY (id)", _LONG)
        for _ in range(repeats):
            create(service, "main", "trips", key="id")
            samples["first"].append(timed(service, copy, rows))
            samples["with no news"].append(timed(service, copy, 0))
            service.sql(backdate)
            samples["with a whole check"].append(timed(service, copy, 0))
        for name, seconds in samples.items():
            report.figure(f"incremental from {kind}, {name}", seconds, "s")
        report.target("peak memory", memory_mb(service.pid, peak=True), "MB", at_most=150)


def wide(report: Report, servers: Servers) -> None:
    text = "repeat(md5(n::text), CASE WHEN n > 100000 THEN 31250 ELSE 1 END)"
    source = f"(SELECT n AS id, {text} AS v FROM generate_series(1, 102000) AS n)"
    hops = [("sqlite", f"main {source}"), ("mysql", "sqlite wide"), ("postgresql", "mysql wide")]
    with servers.serving(sqlite="sqlite:///wide.db") as service:
        for into, origin in hops:
            copy = f"COPY INTO wide FROM WAREHOUSE {origin} SCHEMA_EVOLUTION = TRUE"
            took = timed(service, f"USE WAREHOUSE {into}; {copy}", 102_000)
            report.figure(f"2 GB of wide rows into {into}", [took], "s")
        report.target("peak memory", memory_mb(service.pid, peak=True), "MB", at_most=150)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=("speed", "pairs", "size", "incremental", "wide"))
    given = parser.parse_args()
    report = Report("copying")
    with Servers.running() as servers:
        sizes = {"speed": given.rows, "size": 10 * given.rows, "incremental": given.rows}
        for part, rows in sizes.items():
            if given.only in (None, part):
                with servers.serving() as service:
                    fill(service, SERVERS, rows)
                for kind in SERVERS:
                    if part == "speed":
                        speed(report, servers, kind, rows, given.repeats)
                    elif part == "size":
                        size(report, servers, kind, rows)
                    else:
                        incremental(report, servers, kind, rows, given.repeats)
        if given.only in (None, "pairs"):
            pairs(report, servers, given.rows // 10)
        if given.only in (None, "wide"):
            wide(report, servers)
    report.finish()


if __name__ == "__main__":
    main()
