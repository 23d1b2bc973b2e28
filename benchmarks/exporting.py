"""How fast COPY INTO writes a PostgreSQL table to a file, and what a long export costs the service.

The table has eight columns: two integers, two texts (one often quoted), a decimal, a double, a
date and a timestamp.
speed: a million rows as CSV, against psql's \\copy of the same table, and then in other formats.
size: ten million rows as CSV in a task, while another task is due every second.
"""

import filecmp
import subprocess
import time

from benchmarks.harness import Report, arguments, database, interleave, memory_mb, serving
from benchmarks.ticks import punctuality
from tests.support.postgres import find_programs
from tests.support.process import ServiceProcess

ROWS = """
    SELECT n::bigint AS id, n % 600 AS minutes,
        (ARRAY['harbour', 'museum', 'central station', 'Überseering'])[n % 4 + 1] AS dock,
        CASE WHEN n % 10 = 0 THEN 'Rider, No. ' ELSE 'rider ' END || n AS rider,
        (n % 100000 / 100.0)::numeric(10, 2) AS fee, sqrt(n::float8) AS distance,
        date '2026-01-01' + n % 365 AS day, timestamp '2026-03-20' + n * interval '1 s' AS started
    FROM generate_series(1, {rows}) AS n
"""
OTHER_FORMATS = ("csv.gz", "jsonl", "parquet", "xlsx")
STAGE = '[stages.out]\nurl = "out"'


def fill(service: ServiceProcess, rows: int) -> None:
    create = f"CREATE TABLE trips AS {ROWS.format(rows=rows)}"
    service.sql(f"DROP TABLE IF EXISTS trips; {create}; VACUUM trips; CHECKPOINT", timeout=1_800)


def export_seconds(service: ServiceProcess, suffix: str, rows: int) -> float:
    (service.folder / "out" / f"trips.{suffix}").unlink(missing_ok=True)
    started = time.perf_counter()
    [file] = service.sql(f"COPY INTO @out/trips.{suffix} FROM trips", timeout=1_800)
    took = time.perf_counter() - started
    if file["rows_unloaded"] != rows:
        raise RuntimeError(f"{rows} rows left {file['rows_unloaded']}")
    return took


def speed(report: Report, service: ServiceProcess, url: str, rows: int, repeats: int) -> None:
    theirs = service.folder / "psql.csv"

    def psql_seconds() -> float:
        theirs.unlink(missing_ok=True)
        started = time.perf_counter()
        copy = f"\\copy trips TO '{theirs}' CSV HEADER"
        subprocess.run([find_programs() / "psql", "-Xq", url, "-c", copy], check=True)
        return time.perf_counter() - started

    samples = interleave(
        {"psql": psql_seconds, "headrace": lambda: export_seconds(service, "csv", rows)}, repeats
    )
    if not filecmp.cmp(theirs, service.folder / "out" / "trips.csv", shallow=False):
        raise RuntimeError("the two files differ")
    took = {
        name: report.figure(f"{rows:,} rows, {name}", each, "s") for name, each in samples.items()
    }
    report.target("export time / psql's", took["headrace"] / took["psql"], at_most=1.5)


def other_formats(report: Report, url: str, rows: int) -> None:
    """Each has a service of its own, so that the peak of memory is its own."""
    for suffix in OTHER_FORMATS:
        with serving(url, more=STAGE) as service:
            report.figure(f"{rows:,} rows, {suffix}", [export_seconds(service, suffix, rows)], "s")
            report.figure(f"peak memory, {suffix}", [memory_mb(service.pid, peak=True)], "MB")


def size(report: Report, service: ServiceProcess, rows: int) -> None:
    service.sql("CREATE TASK large AS COPY INTO @out/large.csv FROM trips")
    with punctuality(report, service):
        started = time.perf_counter()
        service.sql("EXECUTE TASK large AWAIT", timeout=1_800)
        report.figure(f"{rows:,} rows, in a task", [time.perf_counter() - started], "s")
    with (service.folder / "out" / "large.csv").open("rb") as file:
        if (found := sum(1 for _ in file) - 1) != rows:
            raise RuntimeError(f"{rows} rows left {found}")
    report.target("peak memory", memory_mb(service.pid, peak=True), "MB", at_most=150)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="ten times this for size")
    parser.add_argument("--only", choices=("speed", "formats", "size"))
    given = parser.parse_args()
    report = Report("exporting")
    with database() as url, serving(url, more=STAGE) as service:
        fill(service, given.rows)
        if given.only in (None, "speed"):
            speed(report, service, url, given.rows, given.repeats)
        if given.only in (None, "formats"):
            other_formats(report, url, given.rows)
        if given.only in (None, "size"):
            fill(service, 10 * given.rows)
            size(report, service, 10 * given.rows)
    report.finish()


if __name__ == "__main__":
    main()
