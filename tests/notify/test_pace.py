from engine.model.time import DAY, MINUTE, SECOND
from engine.notify.sender import Limiter, backoff
from sinks.settings import Rate


def test_backoff_doubles_up_to_five_minutes():
    assert [backoff(n, 0) // SECOND for n in (1, 2, 3, 9, 10, 5000)] == [1, 2, 4, 256, 300, 300]
    assert backoff(1, 1) == 0.8 * SECOND


def test_every_window_of_a_sink_is_kept():
    limiter, now, sent = Limiter([Rate(2, 1), Rate(5, 60)]), 0, []
    for _ in range(7):
        now = limiter.free_at(None, now)
        limiter.record("", now)
        sent.append(now // SECOND)
    assert sent == [0, 0, 1, 1, 2, 60, 60]


def test_a_limit_for_each_recipient_holds_back_nobody_else():
    limiter = Limiter([Rate(1, 60, per_recipient=True)])
    limiter.record("ana", 0)
    assert [limiter.free_at(who, 1) for who in ("ana", "bo", None)] == [MINUTE, 1, 1]


def test_a_clock_set_back_costs_one_window():
    limiter = Limiter([Rate(1, 60)])
    limiter.record("", 9 * DAY)
    assert limiter.free_at(None, DAY) == limiter.free_at(None, DAY + MINUTE) == DAY + MINUTE
