"""Tell each audience of a run's warnings, once for each subject."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from engine.model.notifications import Audience
from engine.notify import reports
from engine.notify.threads import Telling
from engine.store.base import Write, marks
from engine.store.queries.warnings import warnings_of
from engine.store.store import Store

_BATCH = 500
_SEEN = """
    INSERT INTO warned_subjects VALUES (?, ?, ?)
    ON CONFLICT (digest) DO UPDATE SET seen_at = excluded.seen_at
"""


class Warned:
    """What one batch of reports says of warnings. `writes` must commit with its tellings."""

    def __init__(self, store: Store, now: int, redact: reports.Redact) -> None:
        self.tellings: list[Telling] = []
        self._store, self._now, self._redact = store, now, redact
        #: The key of the flow, by the digest of each subject that this batch has met.
        self._seen: dict[str, str] = {}

    @property
    def writes(self) -> list[Write]:
        return [Write(_SEEN, (digest, flow, self._now)) for digest, flow in self._seen.items()]

    async def take(self, report: reports.Report) -> None:
        alert, flow = report.alert, report.alert.flow_key or ""
        warnings = await warnings_of(self._store, alert.data["run_id"])
        for audience in report.audiences:
            digests = [_digest(flow, audience, each.subject) for each in warnings]
            told = await self._told(digests)
            news = [w for w, digest in zip(warnings, digests, strict=True) if digest not in told]
            self._seen |= dict.fromkeys(digests, flow)
            if news:
                data = {**alert.data, **reports.warning_data(news, self._redact)}
                # As routine news, so that a flood of bad files delays no failure.
                self.tellings.append(Telling(replace(alert, data=data), audience, None))

    async def _told(self, digests: Sequence[str]) -> set[str]:
        told = self._seen.keys() & digests
        for start in range(0, len(digests), _BATCH):
            some = digests[start : start + _BATCH]
            sql = f"SELECT digest FROM warned_subjects WHERE digest IN ({marks(some)})"
            told.update(row["digest"] for row in await self._store.read(sql, *some))
        return told


def forget(flow: str) -> Write:
    return Write("DELETE FROM warned_subjects WHERE flow_key = ?", [flow])


async def prune(store: Store, cutoff: int) -> None:
    """Forget the subjects of which no run has warned since `cutoff`."""
    await store.delete_in_batches("warned_subjects", "digest", "seen_at < ?", cutoff)


def _digest(flow: str, audience: Audience, subject: str) -> str:
    whom = [audience.sink, sorted(audience.users), sorted(audience.to)]
    return hashlib.sha256(json.dumps([flow, whom, subject]).encode()).hexdigest()[:32]
