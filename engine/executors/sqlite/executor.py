"""SQLite as a warehouse."""

from engine.executors.sqlite.bulk import SqliteBulk
from engine.executors.sqlite.capture.backend import SqliteStreams
from engine.executors.sqlite.connection import SqliteConnection
from engine.executors.sqlite.introspection import SqliteIntrospection
from engine.executors.sqlite.listing import SqliteListing
from engine.executors.sqlite.loader import SqliteLoader
from engine.executors.sqlite.receipts import SqliteReceipts
from engine.executors.sqlite.records import SqliteRecords
from engine.executors.sqlite.stamps import SqliteStamps
from engine.executors.sqlite.syntax import SqliteSyntax
from engine.executors.sqlite.tables import SqliteTables
from engine.executors.sqlite.types import SqliteTypes
from engine.warehouse.executor import Executor

EXECUTOR = Executor(
    title="SQLite",
    connect=SqliteConnection.open,
    syntax=SqliteSyntax(),
    types=SqliteTypes(),
    receipts=SqliteReceipts,
    bulk=SqliteBulk,
    tables=SqliteTables,
    introspection=SqliteIntrospection,
    listing=SqliteListing,
    loader=SqliteLoader,
    records=SqliteRecords,
    stamps=SqliteStamps,
    streams=SqliteStreams,
    side_files=("-wal", "-shm", "-journal"),
    interrupt_codes=("SQLITE_INTERRUPT", "SQLITE_BUSY"),
)
