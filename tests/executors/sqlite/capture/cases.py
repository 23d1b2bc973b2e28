"""What the tests of capture on SQLite share."""

from itertools import count

from engine.executors.sqlite.capture import audit
from tests.executors.postgres.capture.cases import entry_of, look

_days = count(10**9, 86_400)


async def look_later(db):
    """Do what the service does, once any rest between audits is over."""
    await look(db)
    entry = await entry_of(db)
    await audit.check(entry.capture, entry.layout, next(_days))


async def without_triggers(db, *statements):
    """Write as a connection that has switched triggers off, which Python's driver cannot do."""
    triggers = await db.app.fetch(
        "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 't'"
    )
    drops = (f"DROP TRIGGER {name}" for name, _ in triggers)
    await db.write("BEGIN", *drops, *statements, *(sql for _, sql in triggers), "COMMIT")
