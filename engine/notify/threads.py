"""Storm control: one alert, reminders and one recovery, for each topic and sink. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from engine.model.notifications import RECOVERIES, Alert, Audience
from engine.notify.reports import Report, iso

#: How many changes an episode may announce at once. After that it counts as flapping.
FREE_NEWS = 5
#: The gap between reminders doubles up to this many times the first one.
LONGEST_GAP = 12


class Notice(Enum):
    ALERT = "alert"
    REMINDER = "reminder"
    RECOVERY = "recovery"


@dataclass(frozen=True, slots=True)
class Episode:
    """The failures up to a recovery, as one sink knows them. No cause means that all is well."""

    cause: str | None = None
    #: The cause that the sink last heard of.
    told: str | None = None
    told_at: int = 0
    #: The failures since the last recovery notice: their number, the first and the last.
    failures: int = 0
    since: int = 0
    failed_at: int = 0
    #: How many of them came after the last notice.
    untold: int = 0
    news: int = 0
    reminders: int = 0


def failed(episode: Episode, cause: str, now: int, gap: int) -> Episode:
    fresh = episode.told is None
    return replace(
        episode,
        cause=cause,
        failures=1 if fresh else episode.failures + 1,
        since=now if fresh else episode.since,
        failed_at=now,
        untold=episode.untold + 1,
        news=0 if now - episode.failed_at >= gap else episode.news,
        reminders=0 if fresh else episode.reminders,
    )


def due(episode: Episode, gap: int) -> int | None:
    """Return when `advance` next has something to do. 0 is at once, and None is never."""
    changed = episode.cause != episode.told
    # Bad news after good is never held, so that nobody is left believing that all is well.
    if changed and (episode.told is None or episode.news < FREE_NEWS):
        return 0
    if episode.cause is None:
        return episode.failed_at + gap
    if not episode.untold:
        return None
    return episode.told_at + gap * min(1 << min(episode.reminders, 16), LONGEST_GAP)


def advance(episode: Episode, now: int, gap: int) -> tuple[Episode | None, Notice | None]:
    """Return the episode as it stands now, or None if it is over, and the notice that is due."""
    if now < episode.told_at or now < episode.failed_at:  # the clock was set back
        episode = replace(
            episode, told_at=min(episode.told_at, now), failed_at=min(episode.failed_at, now)
        )
    moment = due(episode, gap)
    if moment is None or moment > now:
        return episode, None
    if episode.cause is None and episode.told is None:
        return None, None
    told = replace(episode, told=episode.cause, told_at=now, untold=0)
    if episode.cause is None:
        return replace(told, news=episode.news + 1), Notice.RECOVERY
    if moment == 0:
        return replace(told, news=episode.news + 1), Notice.ALERT
    return replace(told, reminders=episode.reminders + 1), Notice.REMINDER


@dataclass(frozen=True, slots=True)
class Thread:
    """One sink's episode of one topic, with what its next notice would say. Stored as JSON."""

    topic: str
    audience: Audience
    episode: Episode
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
            episode = known.episode if known else Episode()
            if not (report.lasting and episode.cause == cause):
                episode = failed(episode, cause, self._now, self._gap)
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
        episode, notice = advance(thread.episode, self._now, self._gap)
        self._store(thread, replace(thread, episode=episode) if episode else None)
        if notice is None:
            return
        if notice is not Notice.RECOVERY:
            reminder = notice is Notice.REMINDER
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


def _counted(alert: Alert, episode: Episode, **more: bool) -> Alert:
    count = {"failures": episode.failures, "since": iso(episode.since)}
    return replace(alert, data={**alert.data, **count, **more})
