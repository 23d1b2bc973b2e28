"""The outbox and the audit log as statements and pages show them."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence

from engine.model.names import quote_text
from engine.model.notifications import Delivery, Notification
from engine.store.base import Row
from engine.store.queries import outbox
from engine.store.queries.run_history import Flows, of_flows
from engine.store.store import Store

#: A search passes over quotes and spaces, and finds a statement without its optional words too.
_IGNORED = ('"', "'", "`", " ", "\t", "\r", "\n")
_OPTIONAL = ("ifexists", "ifnotexists", "orreplace", "oralter")
_BETWEEN_WORDS = re.compile(f"[{''.join(_IGNORED)}]+|(?=[=,()])|(?<=[=,()])")


async def notifications(
    store: Store, flows: Flows, status: Delivery | None, sink: str | None, limit: int, offset: int
) -> list[Notification]:
    """Return the newest. A filter that is None lets all through."""
    where, keys = of_flows(flows)
    filters = {"status = ?": status and status.value, "sink = ?": sink and sink.casefold()}
    given = {condition: value for condition, value in filters.items() if value}
    clause = f"WHERE {' AND '.join([where, *given])} ORDER BY id DESC LIMIT ? OFFSET ?"
    return await outbox.find(store, clause, *keys, *given.values(), limit, offset)


async def notification(store: Store, flows: Flows, key: str) -> Notification | None:
    where, keys = of_flows(flows)
    return next(iter(await outbox.find(store, f"WHERE {where} AND id = ?", *keys, key)), None)


async def failed_alerts(store: Store, flows: Flows, sink: str) -> AsyncIterator[Notification]:
    """Yield a sink's, oldest first."""
    (where, keys), last = of_flows(flows), ""
    clause = (
        f"WHERE {where} AND {outbox.FAILED_ALERT} AND sink = ? AND id > ? ORDER BY id LIMIT 200"
    )
    while rows := await outbox.find(store, clause, *keys, sink, last):
        last = rows[-1].id
        for row in rows:
            yield row


async def sinks_with_failed_alerts(store: Store, flows: Flows) -> set[str]:
    where, keys = of_flows(flows)
    sql = f"SELECT DISTINCT sink FROM outbox WHERE {where} AND {outbox.FAILED_ALERT}"
    return {row["sink"] for row in await store.read(sql, *keys)}


async def last_tried(store: Store, sink: str) -> Notification | None:
    """Return the last that a sink tried or, if that was delivered, one that is still refused."""
    clause = "WHERE sink = ? AND attempt_time IS NOT NULL ORDER BY attempt_time DESC LIMIT 1"
    last = next(iter(await outbox.find(store, clause, sink)), None)
    if last is None or last.status is Delivery.DELIVERED:
        return await outbox.next_in(store, sink, "waiting") or last
    return last


async def count_by_sink(store: Store, status: Delivery) -> dict[str, int]:
    sql = "SELECT sink, count(*) AS size FROM outbox WHERE status = ? GROUP BY sink"
    return {row["sink"]: row["size"] for row in await store.read(sql, status.value)}


async def pending_by_sink(store: Store) -> dict[str, tuple[int, int]]:
    """Return how many each sink has yet to deliver, and when the oldest was made."""
    sql = """
        SELECT sink, count(*) AS size, min(create_time) AS oldest FROM outbox
        WHERE status = 'PENDING' GROUP BY sink
    """
    return {row["sink"].casefold(): (row["size"], row["oldest"]) for row in await store.read(sql)}


async def undelivered_by_sink(store: Store, since: int) -> dict[str, int]:
    sql = f"SELECT sink, count(*) AS size FROM outbox WHERE {outbox.UNDELIVERED} GROUP BY sink"
    return {row["sink"]: row["size"] for row in await store.read(sql, since)}


async def delivery_troubles(store: Store, flows: Flows, since: int) -> Sequence[Row]:
    """Count, for each sink, the alerts that are being tried again and those that have failed."""
    where, keys = of_flows(flows)
    sql = f"""
        SELECT sink, status, count(*) AS alerts,
        max(coalesce(nullif(message, ''), code)) AS message FROM outbox
        WHERE {where} AND (status = 'PENDING' AND attempts > 0 OR {outbox.UNDELIVERED})
        GROUP BY sink, status ORDER BY sink, status
    """
    return await store.read(sql, *keys, since)


async def audit_entries(
    store: Store, actor: str | None, before: str | None, like: str | None, limit: int, offset: int
) -> Sequence[Row]:
    """Return the newest entries that pass the filters which are not None."""
    filters = {"lower(actor) = lower(?)": actor, "id < ?": before}
    given = {condition: value for condition, value in filters.items() if value is not None}
    matching, patterns = ("TRUE", []) if like is None else _matching(like)
    sql = f"SELECT * FROM audit WHERE {' AND '.join([*given, matching])} ORDER BY id DESC"
    return await store.read(f"{sql} LIMIT ? OFFSET ?", *given.values(), *patterns, limit, offset)


def _matching(like: str) -> tuple[str, list[str]]:
    """Return the condition for a LIKE, and its arguments."""
    text, matches = "lower(statement)", r"LIKE lower(?) ESCAPE '\'"
    bare = _without(text, _IGNORED)
    bare_like = "".join(character for character in like if character not in _IGNORED)
    # Each word must be there whole too, or "orders" would find "order SET".
    words_like = _BETWEEN_WORDS.sub("%", like)
    loosely = f"{text} {matches} AND ({bare} {matches} OR {_without(bare, _OPTIONAL)} {matches})"
    patterns = (like, words_like, bare_like, bare_like)
    return f"({text} {matches} OR {loosely})", list(map(_well_ended, patterns))


def _without(expression: str, parts: Iterable[str]) -> str:
    for part in parts:
        expression = f"replace({expression}, {quote_text(part)}, '')"
    return expression


def _well_ended(like: str) -> str:
    """PostgreSQL refuses a pattern that ends in its escape."""
    return like + "\\" * ((len(like) - len(like.rstrip("\\"))) % 2)
