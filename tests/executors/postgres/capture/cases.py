"""What the tests of capture on PostgreSQL share."""

import time

from engine.executors.postgres.capture import scans
from engine.executors.sqlite.capture import audit as sqlite_audit
from engine.streams import registry
from engine.streams.status import status

PARTITIONED = (
    "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT) PARTITION BY RANGE (id)",
    "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
    "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')",
)
HIGH = "FOR VALUES FROM (10) TO (20)"


async def entry_of(db, name="s"):
    stream = db.streams[name]
    return await registry.get(registry.capture_of(db.ours, stream.name), stream.name)


async def look(db, name="s", *, audit=True):
    """Do what the service does every few seconds."""
    entry = await entry_of(db, name)
    await entry.follow(seconds=0)
    if db.ours.dialect == "sqlite":
        await sqlite_audit.check(entry.capture, entry.layout, time.monotonic())
    elif db.ours.dialect == "postgresql" and audit:
        await scans.check(entry.capture, entry.layout, time.time_ns() // 1_000)


async def staleness(db, name="s"):
    """Give the reason. Following must not change it, though an audit may then find one."""
    reason = (await status(db.streams[name], db.ours, 0)).stale_reason
    await look(db, name, audit=False)
    assert (await status(db.streams[name], db.ours, 0)).stale_reason == reason
    if db.ours.dialect == "postgresql" and not reason:
        await look(db, name)
        reason = (await status(db.streams[name], db.ours, 0)).stale_reason
    return reason or ""


async def separate_roles(db, *tables):
    """Let the application own what it creates. Headrace gets only the manual's grants on t."""
    [(database,)] = await db.app.fetch("SELECT current_database()")
    app, ours = f"{database}_app", f"{database}_headrace"
    await db.write(
        f"CREATE ROLE {app}; CREATE ROLE {ours}; GRANT CREATE ON DATABASE {database} TO {ours};"
        f" GRANT CREATE ON SCHEMA public TO {app}, {ours}; SET ROLE {app}",
        *tables,
        f"GRANT TRIGGER ON ALL TABLES IN SCHEMA public TO {ours}; GRANT SELECT ON t TO {ours}",
    )
    await db.ours.execute(f"SET ROLE {ours}")
    return ours
