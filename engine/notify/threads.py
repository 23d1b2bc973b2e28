"""Apply storm control to reports, for each topic and sink. No I/O and no clock."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from engine.model.notifications import RECOVERIES, Alert, Audience
from engine.notify import storm
from engine.notify.reports import Report, iso


@dataclass(frozen=True, slots=True)
class Thread:
    """One sink's episode of one topic, with what its next notice would say. Stored as JSON."""

    topic: str
    audience: Audience
    episode: storm.Episode
    failure: Alert
    success: Alert | None = None


class Telling(NamedTuple):
    """An alert that has passed storm control, and who gets it."""

    alert: Alert
    audience: Audience
    #: None for routine news.
    topic: str | None


class Threads:
    """The threads of some topics, as reports and the passing of time change them."""

    def __init__(self, threads: Iterable[Thread], now: int, gap: int) -> None:
        self.tellings: list[Telling] = []
        #: By topic and sink. None for a thread that has ended.
        self.changed: dict[tuple[str, str], Thread | None] = {}
        self._open: dict[str, dict[str, Thread]] = {}
        self._now, self._gap = now, gap
        for thread in threads:
            self._open.setdefault(thread.topic, {})[thread.audience.sink] = thread

    def take(self, report: Report) -> None:
        if report.topic is None:
            self.tellings += [Telling(report.alert, each, None) for each in report.audiences]
        elif report.forget:
            for thread in list(self._open.get(report.topic, {}).values()):
                self._store(thread, None)
        elif report.cause is None:
            self._good_news(report, report.topic)
        else:
            self._bad_news(report, report.topic, report.cause)

    def catch_up(self) -> None:
        """Give the reminders and the held recoveries whose time has come."""
        for thread in [thread for sinks in self._open.values() for thread in sinks.values()]:
            self._advance(thread)

    def _bad_news(self, report: Report, topic: str, cause: str) -> None:
        for audience in report.audiences:
            known = self._open.get(topic, {}).get(audience.sink)
            episode = known.episode if known else storm.Episode()
            if not (report.lasting and episode.cause == cause):
                episode = storm.failed(episode, cause, self._now, self._gap)
                self._advance(Thread(topic, audience, episode, report.alert))

    def _good_news(self, report: Report, topic: str) -> None:
        threads = dict(self._open.get(topic, {}))
        for audience in report.audiences:
            # A sink that hears of every success must hear of the next failure at once.
            if thread := threads.pop(audience.sink, None):
                self._store(thread, None)
            if thread and thread.episode.told:
                alert = _counted(report.alert, thread.episode, recovered=True)
                self.tellings.append(Telling(alert, audience, topic))
            else:
                self.tellings.append(Telling(report.alert, audience, None))
        for thread in threads.values():
            if thread.episode.cause is not None:
                episode = replace(thread.episode, cause=None)
                self._advance(replace(thread, episode=episode, success=report.alert))

    def _advance(self, thread: Thread) -> None:
        episode, notice = storm.advance(thread.episode, self._now, self._gap)
        self._store(thread, replace(thread, episode=episode) if episode else None)
        if notice is None:
            return
        if notice is not storm.Notice.RECOVERY:
            reminder = notice is storm.Notice.REMINDER
            alert = _counted(thread.failure, thread.episode, reminder=reminder)
        elif thread.success and (kind := RECOVERIES.get(thread.failure.type)):
            alert = replace(thread.success, type=kind, flow_key=thread.failure.flow_key)
            alert = _counted(alert, thread.episode)
        else:
            return
        self.tellings.append(Telling(alert, thread.audience, thread.topic))

    def _store(self, old: Thread, new: Thread | None) -> None:
        sinks = self._open.setdefault(old.topic, {})
        self.changed[old.topic, old.audience.sink] = new
        if new:
            sinks[old.audience.sink] = new
        else:
            sinks.pop(old.audience.sink, None)


def _counted(alert: Alert, episode: storm.Episode, **more: bool) -> Alert:
    count = {"failures": episode.failures, "since": iso(episode.since)}
    return replace(alert, data={**alert.data, **count, **more})
