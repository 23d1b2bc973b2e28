"""What the tests of streams on MySQL share."""

from contextlib import asynccontextmanager

from engine.executors.mysql.connection import MysqlConnection
from engine.streams.status import status

#: As the manual lists them.
GRANTS = (
    "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE VIEW, TRIGGER, LOCK TABLES,"
    " CREATE TEMPORARY TABLES"
)
TRUST = "SET GLOBAL log_bin_trust_function_creators = {}"


async def stale(db, name="s"):
    return (await status(db.streams[name], db.ours, 0)).stale_reason


async def triggers(db):
    return await db.app.fetch(
        "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
        " ORDER BY 1"
    )


@asynccontextmanager
async def login(db, server, suffix=""):
    """Let Headrace's session be that of a user with no grants but the manual's."""
    database, before = db.app.database, db.ours
    name = f"{database}{suffix}"
    user = f"{name}@'127.0.0.1'"
    await db.write(f"CREATE USER {user}; GRANT {GRANTS} ON {database}.* TO {user}", TRUST.format(1))
    db.ours = await MysqlConnection.open(server.url(database, name))
    try:
        yield user
    finally:
        await db.ours.close()
        db.ours = before
        await db.write(TRUST.format(0))
