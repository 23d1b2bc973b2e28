"""Take locks on PostgreSQL so that the application neither waits long nor loses a deadlock.

Three rules keep to that:

- Whoever wants a table queues behind a request that waits for it. So we ask only once those who
  hold it now have ended, and give up soon.
- We never wait for a table while we hold a weaker lock on it. PostgreSQL would at once fail an
  application's transaction that then needed a stronger lock of its own.
- A long read of the application's table stops as soon as anyone waits for it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import anyio

from engine.executors.postgres.capture.catalog import facts_of
from engine.executors.postgres.capture.triggers import NOW, PORTABLE_TEXT
from engine.model.errors import WarehouseError
from engine.streams.capture import Capture, T, in_use
from engine.streams.layout import Shape
from engine.warehouse.connection import CONFLICTS, LOCK_TIMED_OUT, Connection

# A transaction of ours waits for up to three locks. Together that stays below the default of
# deadlock_timeout, so in a deadlock with the application it is we who give way.
_LOCK_TIMEOUT = "200ms"
_TURN_SECONDS = 0.25
_PAUSE_SECONDS = 0.3
_NEXT_LOOK = "headrace.next_look"
_LOOK_EVERY_MICROSECONDS = 100_000

_LOCKS_HERE = """pg_locks WHERE locktype = 'relation'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_HELD_ALONE = f"{_LOCKS_HERE} AND pid = pg_backend_pid() AND mode = 'AccessExclusiveLock'"
_MARK = 0x68647263
#: Marks a transaction that only scans, and gives way. Waiting for its end could take minutes, so
#: `wait_for_holders` does not.
WILL_GIVE_WAY = f"pg_try_advisory_xact_lock_shared({_MARK}, {_MARK})"
_HOLDERS = f"""
    SELECT virtualtransaction FROM {_LOCKS_HERE} AND pid IS DISTINCT FROM pg_backend_pid()
    AND relation = ANY (ARRAY(
        SELECT CASE WHEN name ~ '^[0-9]+$' THEN name::oid ELSE to_regclass(name)::oid END
        FROM unnest($1::text[]) name))
    AND granted AND mode <> ALL ($2::text[])
    EXCEPT SELECT virtualtransaction FROM pg_locks
    WHERE locktype = 'advisory' AND classid = {_MARK} AND objid = {_MARK}
"""
#: The body of a function that fails if someone waits for us to release one of the tables in $1.
#: That would not help where the user's own transaction has the table to itself.
GIVE_WAY = f"""
    BEGIN
        IF EXISTS (
            SELECT FROM {_LOCKS_HERE} AND relation = ANY ($1)
            AND CASE WHEN NOT granted THEN pg_backend_pid() = ANY (pg_blocking_pids(pid)) END)
        AND NOT EXISTS (SELECT FROM {_HELD_ALONE} AND relation = ANY ($1))
        THEN RAISE lock_not_available; END IF;
        PERFORM set_config('{_NEXT_LOOK}', ({NOW} + {_LOOK_EVERY_MICROSECONDS})::text, true);
        RETURN true;
    END
"""


async def retrying(
    connection: Connection, work: Callable[[], Awaitable[T]], seconds: float, *, snapshot: bool
) -> T:
    """Do `work` atomically, again and again for `seconds` while it has to give way."""
    deadline = anyio.current_time() + seconds
    ours = not connection.in_transaction
    chosen = {"lock_timeout": _LOCK_TIMEOUT, "jit": "off", **PORTABLE_TEXT}
    while True:
        said = len(connection.notices)
        try:
            async with connection.streams.own_transaction(snapshot=snapshot):
                if ours and not snapshot:
                    await connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                async with settings(connection, chosen):
                    return await work()
        except WarehouseError as error:
            if error.code not in (LOCK_TIMED_OUT, *(CONFLICTS if ours else ())):
                raise
            if anyio.current_time() >= deadline:
                raise in_use() from None
        finally:
            del connection.notices[said:]  # about our own objects
        await anyio.sleep(_PAUSE_SECONDS)


@asynccontextmanager
async def settings(connection: Connection, values: Mapping[str, str]) -> AsyncIterator[None]:
    """Change settings for a block in a transaction. After an error, the rollback resets them."""
    change = """SELECT current_setting(name), set_config(name, value, true)
        FROM unnest($1::text[], $2::text[]) AS chosen (name, value)"""
    before = await connection.fetch(change, list(values), list(values.values()))
    yield
    await connection.fetch(change, list(values), [row[0] for row in before])


async def wait_for_holders(connection: Connection, tables: Iterable[str], *, readers: bool) -> None:
    """Wait, outside the lock queue, for the tables' present writers and perhaps readers to end.

    A table is given by its name or its OID.
    """
    harmless = ["SIReadLock", *(() if readers else ("AccessShareLock", "RowShareLock"))]
    asked, deadline = (list(tables), harmless), anyio.current_time() + _TURN_SECONDS
    holders = set(await connection.fetch(_HOLDERS, *asked))
    while holders:
        if anyio.current_time() >= deadline:
            raise in_use()
        await anyio.sleep(0.02)
        holders &= set(await connection.fetch(_HOLDERS, *asked))


async def may_block_writers(connection: Connection, shape: Shape) -> bool:
    """A user's transaction would keep our locks to its end, unless it has the table to itself."""
    return not connection.in_transaction or bool(
        await connection.fetch(f"SELECT 1 FROM {_HELD_ALONE} AND relation = {shape.identity}")
    )


@asynccontextmanager
async def reading(connection: Connection, shape: Shape) -> AsyncIterator[None]:
    """Lock a table for a block that reads it, or give up if it is no longer as `shape` says.

    A snapshot is no protection here: it finds a table empty that was rewritten after it was taken.
    """
    files = {oid: part.file for oid, part in facts_of(shape).leaves.items()}
    with racing_ddl():
        await connection.execute(
            f"LOCK {shape.table.sql} IN ACCESS SHARE MODE; SET LOCAL {_NEXT_LOOK} = 0"
        )
        [(unchanged,)] = await connection.fetch(
            f"SELECT to_regclass($1) = {shape.identity} AND NOT EXISTS ("
            " SELECT FROM unnest($2::text[]::oid[], $3::text[]::oid[]) AS known (part, file)"
            " WHERE pg_relation_filenode(part) IS DISTINCT FROM file)",
            *(shape.table.sql, list(files), list(files.values())),
        )
        if not unchanged:
            raise in_use()
        yield


@asynccontextmanager
async def briefly(connection: Connection) -> AsyncIterator[None]:
    """Give back the locks of a block that only reads, though its transaction goes on."""
    await connection.execute("SAVEPOINT headrace_glance")
    yield
    await connection.execute("ROLLBACK TO headrace_glance; RELEASE headrace_glance")


@contextmanager
def racing_ddl() -> Iterator[None]:
    """Have the work tried again if a table, a column or a trigger has just lost its name."""
    try:
        yield
    except WarehouseError as error:
        if error.code in ("42P01", "42703", "42704", "3F000"):
            raise in_use() from None
        raise


def giving_way(capture: Capture, shape: Shape, *others: str) -> str:
    """Give a condition that holds for every row, and now and then calls the `GIVE_WAY` function.

    `others` names tables of ours that the statement reads too.
    """
    tables = f"'{{{','.join(facts_of(shape).tables)}}}'::oid[]"
    tables += "".join(f" || '{each}'::regclass::oid" for each in others)
    return (
        f"CASE WHEN {NOW} < current_setting('{_NEXT_LOOK}')::bigint THEN true"
        f" ELSE {capture.own('give_way')}({tables}) END"
    )
