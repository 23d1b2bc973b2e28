"""What is kept of HTTP clients: logins, submitted forms and idempotency keys."""

from engine.store.base import Row, Write
from engine.store.store import Store


def add_login(
    digest: str, kind: str, user: str, stamp: str, token: str | None, now: int, lifetime: int
) -> list[Write]:
    """Those that have expired are deleted on the way."""
    row = (digest, kind, user, stamp, token, now + lifetime)
    return [
        Write("DELETE FROM logins WHERE expires_at <= ?", [now]),
        Write("INSERT INTO logins VALUES (?, ?, ?, ?, ?, ?)", row),
    ]


def end_login(digest: str) -> Write:
    return Write("DELETE FROM logins WHERE digest = ?", [digest], expect_row=True)


async def find_login(store: Store, kind: str, digest: str) -> Row | None:
    sql = "SELECT * FROM logins WHERE digest = ? AND kind = ?"
    return next(iter(await store.read(sql, digest, kind)), None)


async def login_digests(store: Store) -> set[str]:
    return {row["digest"] for row in await store.read("SELECT digest FROM logins")}


def claim_submission(digest: str, now: int, lifetime: int) -> list[Write]:
    """These are refused if the form has been claimed already."""
    claim = "INSERT INTO submissions VALUES (?, ?, NULL) ON CONFLICT DO NOTHING"
    return [
        Write("DELETE FROM submissions WHERE expires_at <= ?", [now]),
        Write(claim, [digest, now + lifetime], expect_row=True),
    ]


def answer_submission(digest: str, location: str) -> Write:
    return Write("UPDATE submissions SET location = ? WHERE digest = ?", [location, digest])


def release_submission(digest: str) -> Write:
    return Write("DELETE FROM submissions WHERE digest = ?", [digest])


async def submission_answer(store: Store, digest: str) -> str | None:
    """Return where the browser was sent, which may be empty, once the form has been answered."""
    rows = await store.read("SELECT location FROM submissions WHERE digest = ?", digest)
    return rows[0]["location"] if rows else None


def add_request(actor: str, key: str, fingerprint: str, run_id: str) -> Write:
    return Write("INSERT INTO requests VALUES (?, ?, ?, ?)", (actor, key, fingerprint, run_id))


async def find_request(store: Store, actor: str, key: str) -> Row | None:
    sql = "SELECT * FROM requests WHERE actor = ? AND key = ?"
    return next(iter(await store.read(sql, actor, key)), None)
