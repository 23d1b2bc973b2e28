"""The record of who changed or ran what."""

from collections.abc import Sequence
from enum import StrEnum

from engine.model.ids import id_floor, new_id
from engine.store.base import Write, batches, marks
from engine.store.store import Store

MAX_STATEMENT_CHARACTERS = 20_000

# This steps through the index from one name to the next. DISTINCT would read every entry.
_ACTORS = """
    WITH RECURSIVE actors(name) AS (
        SELECT min(actor) FROM audit
        UNION ALL
        SELECT (SELECT min(actor) FROM audit WHERE actor > name) FROM actors WHERE name IS NOT NULL
    )
    SELECT name FROM actors WHERE name IS NOT NULL
"""


class Outcome(StrEnum):
    """What became of a statement, or of a warehouse's transaction."""

    DONE = "DONE"
    #: The transaction is open, or the service was killed before it could record the end.
    UNCOMMITTED = "UNCOMMITTED"
    ROLLED_BACK = "ROLLED BACK"
    #: The transaction wrote to a table that cannot roll back, such as MyISAM's.
    PARTLY_ROLLED_BACK = "PARTLY ROLLED BACK"
    #: As when the connection is lost during COMMIT.
    UNKNOWN = "UNKNOWN"


def record(now: int, actor: str, action: str, statement: str) -> Write:
    """`statement` must hold no secret."""
    row = (new_id(now), statement[:MAX_STATEMENT_CHARACTERS], now, actor, action, "DONE")
    columns = "id, statement, time, actor, action, outcome"
    return Write(f"INSERT INTO audit ({columns}) VALUES ({marks(row)})", row)


def id_and_statement(recorded: Write) -> tuple[str, str]:
    """Read back what `record` gave."""
    return recorded.args[0], recorded.args[1]


def mark(ids: Sequence[str], outcome: Outcome) -> list[Write]:
    return [
        Write(f"UPDATE audit SET outcome = ? WHERE id IN ({marks(some)})", [outcome.value, *some])
        for some in batches(ids)
    ]


async def actors(store: Store) -> list[str]:
    """Return everyone who has an entry, dropped users included."""
    return await store.column(_ACTORS)


async def prune(store: Store, cutoff: int) -> None:
    await store.delete_in_batches("audit", "id", "id < ?", id_floor(cutoff))
