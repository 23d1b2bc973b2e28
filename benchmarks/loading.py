"""How fast COPY INTO loads a CSV file into PostgreSQL, and what a long load costs the service.

The file has six columns: a key, a time stamp, two texts (one often quoted), a count and an amount.
speed: a million rows, against psql's \\copy of the same file. The same rows as a German
spreadsheet saves them show the cost of converting values.
size: ten million rows in a task, while another task is due every second.
"""

import random
import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.harness import Report, arguments, database, interleave, memory_mb, serving
from benchmarks.ticks import punctuality
from tests.support.postgres import find_programs
from tests.support.process import ServiceProcess

TABLE = "id bigint, started timestamp, dock text, rider text, minutes integer, fee numeric(10, 2)"
DOCKS = ["harbour", "museum", "central station", "Überseering", "old town"]


def write_trips(path: Path, rows: int, *, german: bool = False) -> None:
    chance = random.Random(0)
    start = datetime.fromisoformat("2026-03-20")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.write("id,started,dock,rider,minutes,fee\n".replace(",", ";" if german else ","))
        for number in range(rows):
            at = start + timedelta(seconds=number)
            dock, minutes = chance.choice(DOCKS), chance.randrange(600)
            rider = f'"Rider, No. {number}"' if number % 10 == 0 else f"rider {number}"
            fee = f"{chance.randrange(100_000) / 100:.2f}"
            if german:
                fee, rider = fee.replace(".", ","), rider.strip('"')
                file.write(f"{number};{at:%d.%m.%Y %T};{dock};{rider};{minutes};{fee}\r\n")
            else:
                file.write(f"{number},{at},{dock},{rider},{minutes},{fee}\n")


def check_count(service: ServiceProcess, rows: int) -> None:
    if (found := service.value("SELECT count(*) FROM trips")) != rows:
        raise RuntimeError(f"{rows} rows left {found}")


def speed(report: Report, service: ServiceProcess, url: str, rows: int, repeats: int) -> None:
    clean = service.folder / "inbox" / "clean.csv"
    write_trips(clean, rows)
    write_trips(clean.with_name("german.csv"), rows, german=True)

    def seconds(name: str | None) -> float:
        service.sql("TRUNCATE trips; CHECKPOINT")
        started = time.perf_counter()
        if name:
            service.sql(f"COPY INTO trips FROM @inbox/{name}")
        else:
            copy = f"\\copy trips FROM '{clean}' CSV HEADER"
            subprocess.run([find_programs() / "psql", "-Xq", url, "-c", copy], check=True)
        took = time.perf_counter() - started
        check_count(service, rows)
        return took

    samples = interleave(
        {"psql": lambda: seconds(None), "headrace": lambda: seconds("clean.csv")}, repeats
    )
    took = {
        name: report.figure(f"{rows:,} rows, {name}", each, "s") for name, each in samples.items()
    }
    report.target("load time / psql's", took["headrace"] / took["psql"], at_most=2)
    report.figure(f"{rows:,} rows, German spelling", [seconds("german.csv") for _ in range(3)], "s")


def size(report: Report, service: ServiceProcess, rows: int) -> None:
    write_trips(service.folder / "inbox" / "large.csv", rows)
    service.sql("TRUNCATE trips; CREATE TASK large AS COPY INTO trips FROM @inbox/large.csv")
    with punctuality(report, service):
        started = time.perf_counter()
        service.sql("EXECUTE TASK large AWAIT", timeout=1_800)
        report.figure(f"{rows:,} rows, in a task", [time.perf_counter() - started], "s")
    check_count(service, rows)
    report.target("peak memory", memory_mb(service.pid, peak=True), "MB", at_most=200)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="ten times this for size")
    given = parser.parse_args()
    report = Report("loading")
    with database() as url, serving(url, more='[stages.inbox]\nurl = "inbox"') as service:
        service.sql(f"CREATE TABLE trips ({TABLE})")
        speed(report, service, url, given.rows, given.repeats)
        size(report, service, 10 * given.rows)
    report.finish()


if __name__ == "__main__":
    main()
