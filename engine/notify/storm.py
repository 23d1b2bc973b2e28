"""Turn a stream of failures and successes into few notices: one alert, reminders, one recovery."""

from dataclasses import dataclass, replace
from enum import Enum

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
