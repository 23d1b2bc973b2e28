from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from engine.language.syntax.timing import parse_timing
from engine.model.time import SECOND, to_instant
from engine.web.console import language
from engine.web.console.editing.timing import schedule_of
from engine.web.console.forms import Form
from engine.web.console.schedule_text import describe

ZONE = ZoneInfo("UTC")
DAYS = [date(2027, 1, 1) + timedelta(n) for n in range(731)]


def is_last(day):
    return (day + timedelta(1)).day == 1


CHOICES = [
    ({"period": "daily"}, lambda day: True),
    ({"period": "weekly", "weekdays": ["0", "6"]}, lambda day: day.isoweekday() > 5),
    ({"period": "monthly", "day": "L"}, is_last),
    *(({"period": "monthly", "day": n}, lambda d, n=n: d.day == n) for n in (1, 27, 28, 30, 31)),
    *(
        ({"period": "yearly", "month": m, "day": n}, lambda d, at=(m, n): (d.month, d.day) == at)
        for m, n in ((2, 28), (2, 29), (4, 30), (5, 30), (12, 31))
    ),
    ({"period": "yearly", "month": 2, "day": "L"}, lambda day: day.month == 2 and is_last(day)),
]


@pytest.mark.parametrize("hour", [8, 24])
@pytest.mark.parametrize(("fields", "is_chosen"), CHOICES, ids=[str(each) for each, _ in CHOICES])
def test_a_timing_fires_on_the_chosen_days_and_24_is_their_end(fields, is_chosen, hour):
    timing = parse_timing(schedule_of(Form.of(fields | {"time": f"{hour}:00"}), ZONE), ZONE)
    tick = to_instant(datetime.combine(DAYS[0], time(1), UTC))
    for day in list(filter(is_chosen, DAYS))[:30]:
        wanted = to_instant(datetime.combine(day, time(), UTC) + timedelta(hours=hour))
        tick = timing.next_after(tick)
        assert (tick, timing.last_until(tick + SECOND)) == (wanted, wanted)


@pytest.mark.parametrize(
    ("expression", "english", "chinese"),
    [
        ("30 4 * * *", "At 04:30, every day", "每天，04:30"),
        (
            "0 9,18 * * 6,7",
            "At 09:00 and 18:00, on Saturday and Sunday",
            "每逢周六、周日，09:00、18:00",
        ),
        ("0 END 1 * *", "At 24:00, on day 1 of the month", "每月1日，24:00"),
        ("*/10 * * * * *", "Every 10 seconds", "每 10 秒"),
        ("* * * * *", "Every minute", "每分钟"),
        ("@hourly", "At minute 0, every hour", "每小时，第 0 分"),
        ("5 */2 * * *", "At minute 5, every 2 hours, every day", "每天，每 2 小时，第 5 分"),
        ("*/25 * * * *", "At minute 0, 25 and 50, every hour", "每小时，第 0、25、50 分"),
        (
            "*/20 8-16 * * *",
            "Every 20 minutes, during 08:00–16:59, every day",
            "每天，08:00–16:59 期间，每 20 分钟",
        ),
        (
            "0 6 LW * *",
            "At 06:00, on the weekday nearest to the last day of the month",
            "每月离最后一天最近的工作日，06:00",
        ),
        ("0 6 1 * MON", "At 06:00, on day 1 of the month or on Monday", "每月1日或每逢周一，06:00"),
        (
            "0 0 6 ? 1-3 5#3 2031",
            "At 06:00, on the third Friday of the month, in January to March, in the year 2031",
            "2031年，仅限1月至3月，每逢当月第三个周五，06:00",
        ),
    ],
)
def test_a_cron_expression_is_put_into_words(expression, english, chinese):
    timing = parse_timing(f"USING CRON {expression}", ZONE)
    assert describe(timing) == f"{english} (UTC)"
    before = language.current.set("zh")
    try:
        assert describe(timing) == f"{chinese} (UTC)"
    finally:
        language.current.reset(before)
