"""`headrace sql --format csv` on ten million rows, from each database.

It reports the peak memory of the client and of the service, and how long the service takes
meanwhile to answer its health check.
"""

import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import Report, arguments, database, memory_mb, scratch, serving
from tests.support.mariadb import running_mariadb
from tests.support.process import HEADRACE

_VALUES = "n, n * 0.25 AS amount, 'a line of ordinary text' AS note"
QUERIES = {
    "SQLite": "WITH c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT {1}) SELECT {0} FROM c",
    "DuckDB": "SELECT {0} FROM range({1}) c(n)",
    "PostgreSQL": "SELECT {0} FROM (SELECT generate_series(1, {1}) AS n) c",
    "MariaDB": "SELECT {0} FROM (SELECT seq AS n FROM seq_1_to_{1}) c",
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def measure(report: Report, name: str, address: str | Path, rows: int) -> None:
    command = [*HEADRACE, "sql", "--format=csv", "-e", QUERIES[name].format(_VALUES, rows)]
    with serving(address) as service, (service.folder / "out.csv").open("w+b") as out:
        began, client_mb, waits = time.monotonic(), 0.0, []
        with subprocess.Popen(command, cwd=service.folder, stdout=out) as client:
            while client.poll() is None:
                with suppress(KeyError):  # it has just ended
                    client_mb = memory_mb(client.pid, peak=True)
                asked = time.monotonic()
                _DIRECT.open(f"{service.url}/healthz").close()
                waits.append(1000 * (time.monotonic() - asked))
                time.sleep(0.05)
        seconds = time.monotonic() - began
        out.seek(0)
        if client.returncode or sum(1 for _ in out) != rows + 1:
            raise SystemExit(f"{name}: rows are missing.")
        report.figure(f"{name}: time", [seconds], "s")
        report.figure(f"{name}: health check", waits, "ms")
        report.target(f"{name}: client's memory", client_mb, "MB", at_most=150)
        service_mb = memory_mb(service.pid, peak=True)
        report.target(f"{name}: service's memory", service_mb, "MB", at_most=150)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    report = Report(f"CSV of {rows:,} rows")
    with scratch() as folder:
        measure(report, "SQLite", folder / "warehouse.db", rows)
        measure(report, "DuckDB", folder / "warehouse.duckdb", rows)
    with database() as url:
        measure(report, "PostgreSQL", url, rows)
    with running_mariadb() as server:
        measure(report, "MariaDB", server.new_database(), rows)
    report.finish()


if __name__ == "__main__":
    main()
