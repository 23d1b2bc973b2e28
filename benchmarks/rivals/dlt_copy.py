"""Copy the table `trips` into PostgreSQL with dlt's quickest route: connectorx, Parquet and ADBC.

Its arguments are the two URLs and a working folder. It prints the seconds that the copy took,
without the start of Python or the imports, and its peak memory in MB.
"""

import os
import resource
import sys
import time

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["RUNTIME__LOG_LEVEL"] = "ERROR"

import dlt
from dlt.sources.sql_database import sql_table


def main() -> None:
    source, target, folder = sys.argv[1:]
    target = target.replace("@", ":unused@")  # dlt insists on a password
    driver = {"mysql": "mysql+pymysql", "postgresql": "postgresql+psycopg2"}
    scheme, _, rest = source.partition(":")
    began = time.perf_counter()
    table = sql_table(
        f"{driver[scheme]}:{rest}",
        table="trips",
        backend="connectorx",
        backend_kwargs={"conn": source},
        reflection_level="full_with_precision",
    )
    pipeline = dlt.pipeline(
        "trips", folder, destination=dlt.destinations.postgres(target), dataset_name="by_dlt"
    )
    pipeline.run(table, loader_file_format="parquet")
    print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


if __name__ == "__main__":
    main()
