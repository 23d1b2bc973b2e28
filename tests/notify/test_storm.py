"""Storm control, with time as an argument."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from engine.model.notifications import Alert, Audience
from engine.model.time import DAY, HOUR, MINUTE, SECOND
from engine.notify import threads as storm
from engine.notify.reports import Report
from engine.notify.threads import Thread, Threads
from engine.store.queries.outbox import decode, encode

GAP = 5 * MINUTE
OPS = (Audience("ops"),)


class Listener:
    """Feeds results through storm control as the dispatcher does, and keeps what is told."""

    def __init__(self, hears_success=False):
        self.heard, self.thread = [], None
        self._on_success = OPS if hears_success else ()

    def result(self, now, cause):
        self.wait_until(now)
        alert = Alert("run.failed" if cause else "run.succeeded", now, "daily")
        self._step(now, Report(alert, "run:daily", cause, OPS if cause else self._on_success))

    def wait_until(self, now):
        while self.thread and (due := storm.due(self.thread.episode, GAP)) is not None:
            if due > now:
                break
            self._step(due)

    def summary(self):
        return [
            (now // SECOND, alert.type, alert.data.get("failures")) for now, alert in self.heard
        ]

    def _step(self, now, *reports):
        threads = Threads(filter(None, [self.thread]), now, GAP)
        for report in reports:
            threads.take(report)
        threads.catch_up()
        self.thread = threads.changed.get(("run:daily", "ops"))
        self.heard += [(now, telling.alert) for telling in threads.tellings]


def test_ten_minutes_of_failures_give_an_alert_a_reminder_and_a_recovery():
    ops = Listener()
    for second in range(900):
        ops.result(DAY + second * SECOND, "load" if second < 600 else None)
    ops.wait_until(2 * DAY)
    start = DAY // SECOND
    assert ops.summary() == [
        (start, "run.failed", 1),
        (start + 300, "run.failed", 300),
        (start + 600, "run.recovered", 600),
    ]
    assert [alert.data.get("reminder") for _, alert in ops.heard] == [False, True, None]
    assert ops.thread is None


def test_reminders_slow_to_one_an_hour():
    ops = Listener()
    for minute in range(200):
        ops.result(DAY + minute * MINUTE, "load")
    gaps = [(b - a) // MINUTE for (a, _), (b, _) in pairwise(ops.heard)]
    assert gaps == [5, 10, 20, 40, 60, 60]


def test_a_daily_flow_is_reported_each_day_at_once():
    ops = Listener()
    for day in range(1, 10):
        ops.result(day * DAY, "load")
    assert [now for now, _ in ops.heard] == [day * DAY for day in range(1, 10)]


def test_a_failure_that_was_held_back_is_told_later_and_only_once():
    ops = Listener()
    ops.result(DAY, "load")
    ops.result(DAY + SECOND, "load")
    ops.wait_until(9 * DAY)
    assert [(now, alert.data["failures"]) for now, alert in ops.heard] == [(DAY, 1), (DAY + GAP, 2)]


def test_another_cause_is_news():
    ops = Listener()
    for second, cause in enumerate(["load", "load", "publish"]):
        ops.result(DAY + second * SECOND, cause)
    assert [now - DAY for now, _ in ops.heard] == [0, 2 * SECOND]


def test_a_flapping_flow_goes_quiet_and_its_recovery_waits_until_it_holds():
    ops = Listener()
    for second in range(200):
        ops.result(DAY + second * SECOND, None if second % 2 else "load")
    ops.wait_until(2 * DAY)
    assert [kind for _, kind, _ in ops.summary()] == ["run.failed", "run.recovered"] * 3
    assert ops.heard[-1][0] == DAY + 198 * SECOND + GAP
    assert sum(count for _, kind, count in ops.summary() if kind == "run.recovered") == 100


def test_a_sink_that_hears_each_success_hears_the_next_failure_too():
    ops = Listener(hears_success=True)
    for second in range(20):
        ops.result(DAY + second * SECOND, None if second % 2 else "load")
    assert [kind for _, kind, _ in ops.summary()] == ["run.failed", "run.succeeded"] * 10
    assert ops.heard[-1][1].data["recovered"] is True


def test_a_clock_set_back_does_not_silence_reminders():
    ops = Listener()
    ops.result(9 * DAY, "load")
    ops.result(DAY, "load")
    ops.wait_until(DAY + GAP)
    assert len(ops.heard) == 2


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from([SECOND, MINUTE, GAP, HOUR]), st.sampled_from([None, "a", "b"])),
        max_size=80,
    )
)
def test_whatever_happens_the_last_word_is_true_and_the_rate_is_capped(results):
    ops, now = Listener(), DAY
    for pause, cause in results:
        ops.result(now := now + pause, cause)
        if cause:
            assert ops.heard[-1][1].type == "run.failed"
    ops.wait_until(now + DAY)
    counts = [count for _, kind, count in ops.summary() if kind == "run.recovered"]
    if results and results[-1][1]:
        counts.append(ops.summary()[-1][2])
    elif ops.heard:
        assert ops.heard[-1][1].type == "run.recovered"
    assert sum(counts) == sum(cause is not None for _, cause in results)
    times = [moment for moment, _ in ops.heard]
    assert all(later - first >= GAP for first, later in zip(times, times[12:], strict=False))


def test_a_thread_survives_storage_whatever_its_text():
    alert = Alert("run.failed", 1, "日报", {"error": "nul \0, half \udc80", "tasks": ["a"]})
    thread = Thread("run:x", Audience("ops", ("ana",)), storm.Episode("a", "a"), alert)
    assert encode(thread).isascii()
    assert decode(Thread, encode(thread)) == thread
