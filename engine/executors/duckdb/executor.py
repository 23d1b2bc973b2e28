"""DuckDB as a warehouse."""

from engine.executors.duckdb.bulk import DuckdbBulk
from engine.executors.duckdb.connection import DuckdbConnection
from engine.executors.duckdb.introspection import DuckdbIntrospection
from engine.executors.duckdb.listing import DuckdbListing
from engine.executors.duckdb.loader import DuckdbLoader
from engine.executors.duckdb.records import DuckdbRecords
from engine.executors.duckdb.stamps import DuckdbStamps
from engine.executors.duckdb.syntax import DuckdbSyntax
from engine.executors.duckdb.tables import DuckdbTables
from engine.executors.duckdb.types import DuckdbTypes
from engine.warehouse.executor import Executor
from engine.warehouse.receipts import Receipts

EXECUTOR = Executor(
    title="DuckDB",
    connect=DuckdbConnection.open,
    syntax=DuckdbSyntax(),
    types=DuckdbTypes(),
    receipts=Receipts,
    bulk=DuckdbBulk,
    tables=DuckdbTables,
    introspection=DuckdbIntrospection,
    listing=DuckdbListing,
    loader=DuckdbLoader,
    records=DuckdbRecords,
    stamps=DuckdbStamps,
    streams=None,
    why_no_streams=(
        "a DuckDB warehouse cannot have streams, since it has no trigger for each updated row. "
        "To start a task when a table gets rows, use CREATE EVENT .. ON TABLE."
    ),
    side_files=(".wal", ".tmp", ".wal.checkpoint", ".wal.recovery"),
    holds_file=True,
    interrupt_codes=("57014",),
    is_optimistic=True,
)
