"""PostgreSQL as a warehouse."""

from engine.executors.postgres.bulk import PostgresBulk
from engine.executors.postgres.capture.backend import PostgresStreams
from engine.executors.postgres.connection import PostgresConnection
from engine.executors.postgres.export import read_csv
from engine.executors.postgres.introspection import PostgresIntrospection
from engine.executors.postgres.listing import PostgresListing
from engine.executors.postgres.loader import PostgresLoader
from engine.executors.postgres.receipts import PostgresReceipts
from engine.executors.postgres.records import PostgresRecords
from engine.executors.postgres.stamps import PostgresStamps
from engine.executors.postgres.syntax import PostgresSyntax
from engine.executors.postgres.tables import PostgresTables
from engine.executors.postgres.types import PostgresTypes
from engine.warehouse.executor import Executor

EXECUTOR = Executor(
    title="PostgreSQL",
    connect=PostgresConnection.open,
    syntax=PostgresSyntax(),
    types=PostgresTypes(),
    receipts=PostgresReceipts,
    bulk=PostgresBulk,
    tables=PostgresTables,
    introspection=PostgresIntrospection,
    listing=PostgresListing,
    loader=PostgresLoader,
    records=PostgresRecords,
    stamps=PostgresStamps,
    streams=PostgresStreams,
    read_csv=read_csv,
    interrupt_codes=("57014",),
)
