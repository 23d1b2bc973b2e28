"""Tell each audience of a run's warnings, once for each subject."""

import hashlib
import json
from dataclasses import replace

from engine.model.notifications import Audience
from engine.notify import reports
from engine.notify.threads import Telling
from engine.store.base import Write
from engine.store.queries import alerts
from engine.store.queries.warnings import warnings_of
from engine.store.store import Store


class Warned:
    """What one batch of reports says of warnings. `writes` must commit with its tellings."""

    def __init__(self, store: Store, now: int, redact: reports.Redact) -> None:
        self.tellings: list[Telling] = []
        self._store, self._now, self._redact = store, now, redact
        #: The key of the flow, by the digest of each subject that this batch has met.
        self._seen: dict[str, str] = {}

    @property
    def writes(self) -> list[Write]:
        return [alerts.mark_warned(digest, flow, self._now) for digest, flow in self._seen.items()]

    async def take(self, report: reports.Report) -> None:
        alert, flow = report.alert, report.alert.flow_key or ""
        warnings = await warnings_of(self._store, alert.data["run_id"])
        for audience in report.audiences:
            digests = [_digest(flow, audience, each.subject) for each in warnings]
            told = (self._seen.keys() & digests) | await alerts.already_warned(self._store, digests)
            news = [w for w, digest in zip(warnings, digests, strict=True) if digest not in told]
            self._seen |= dict.fromkeys(digests, flow)
            if news:
                data = {**alert.data, **reports.warning_data(news, self._redact)}
                # As routine news, so that a flood of bad files delays no failure.
                self.tellings.append(Telling(replace(alert, data=data), audience, None))


def _digest(flow: str, audience: Audience, subject: str) -> str:
    whom = [audience.sink, sorted(audience.users), sorted(audience.to)]
    return hashlib.sha256(json.dumps([flow, whom, subject]).encode()).hexdigest()[:32]
