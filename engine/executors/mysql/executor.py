"""MySQL as a warehouse."""

from engine.executors.mysql.body_guard import MysqlBodyGuard
from engine.executors.mysql.bulk import MysqlBulk
from engine.executors.mysql.capture.backend import MysqlStreams
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.introspection import MysqlIntrospection
from engine.executors.mysql.listing import MysqlListing
from engine.executors.mysql.loader import MysqlLoader
from engine.executors.mysql.receipts import MysqlReceipts
from engine.executors.mysql.records import MysqlRecords
from engine.executors.mysql.stamps import MysqlStamps
from engine.executors.mysql.syntax import MysqlSyntax
from engine.executors.mysql.tables import MysqlTables
from engine.executors.mysql.types import MysqlTypes
from engine.warehouse.executor import Executor

EXECUTOR = Executor(
    title="MySQL",
    connect=MysqlConnection.open,
    syntax=MysqlSyntax(),
    types=MysqlTypes(),
    receipts=MysqlReceipts,
    bulk=MysqlBulk,
    tables=MysqlTables,
    introspection=MysqlIntrospection,
    listing=MysqlListing,
    loader=MysqlLoader,
    records=MysqlRecords,
    stamps=MysqlStamps,
    streams=MysqlStreams,
    body_guard=MysqlBodyGuard,
    interrupt_codes=("70100",),
    may_keep_writes=True,
)
