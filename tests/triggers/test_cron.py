import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.manual.pages import ROOT
from triggers.cron import Cron, find_zone, zone_name
from triggers.errors import TriggerError

CASES = json.loads((ROOT / "tests" / "cases/cron.json").read_text())
SECOND = 1_000_000


def instant(text):
    return round(datetime.fromisoformat(text).timestamp() * SECOND)


def ticks(expression, zone, after, count):
    cron, at, found = Cron(expression, ZoneInfo(zone)), instant(after), []
    while len(found) < count and (at := cron.next_after(at)) is not None:
        found.append(datetime.fromtimestamp(at // SECOND, cron.zone).isoformat())
    return found


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: f"{case['expr']} {case['tz']}")
def test_listed_ticks_forwards_and_backwards(case):
    assert ticks(case["expr"], case["tz"], case["after"], len(case["next"])) == case["next"]
    cron, expected = Cron(case["expr"], ZoneInfo(case["tz"])), [*map(instant, case["next"])]
    assert [cron.last_until(at) for at in expected] == expected
    assert [cron.last_until(at - 1) for at in expected[1:]] == expected[:-1]


@pytest.mark.parametrize("case", CASES["invalid"], ids=lambda case: case["reason"])
def test_listed_invalid_expressions_are_refused(case):
    with pytest.raises(TriggerError, match="cron expression"):
        Cron(case["expr"], ZoneInfo("UTC"))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("0 0 30 2 *", "never fires"),
        ("0 0 0 29 2 ? 2027", "never fires"),
        ("*/90 * * * *", "use an interval"),
        ("0 0 0 1 1 ? 2098-2030", "run backwards"),
        ("R * * * *", '"R" is not a valid minute'),
        ("0 25 * * *", '"25" is not a valid hour. Use 0-23'),
        ("0 0 L-31 * *", "not a valid day of the month"),
        ("0 0 * * MON,", "not a valid weekday"),
        ("? 0 * * *", "not a valid minute"),
        ("0 0 10，14 * * ?", "fullwidth comma"),
        ("0," * 600 + "0 * * * *", "limit of 1,000"),
    ],
)
def test_a_refusal_names_its_cause(expression, cause):
    with pytest.raises(TriggerError, match=cause):
        Cron(expression, ZoneInfo("UTC"))


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 0 LW * ?", ["2027-01-29", "2027-02-26", "2027-03-31"]),
        ("0 0 0 L-1W * ?", ["2027-01-29", "2027-02-26", "2027-03-30"]),
        ("0 0 2,L * *", ["2027-01-02", "2027-01-31", "2027-02-02"]),
        ("0 0 * * 1#1,5L", ["2027-01-04", "2027-01-29", "2027-02-01"]),
        ("0 0 * * mon-MON", ["2027-01-04", "2027-01-11", "2027-01-18"]),
        ("0 0 * * 0-7", ["2027-01-02", "2027-01-03", "2027-01-04"]),
        ("0 0 * * 7-1", ["2027-01-03", "2027-01-04", "2027-01-10"]),
        ("0 0 * * SAT-SUN", ["2027-01-02", "2027-01-03", "2027-01-09"]),
        ("0 0 */10 * MON", ["2027-01-11", "2027-02-01", "2027-03-01"]),
        ("0 0 0 * * *", ["2027-01-02", "2027-01-03", "2027-01-04"]),
        ("0 0 29 2 *", ["2028-02-29", "2032-02-29", "2036-02-29"]),
        ("@monthly", ["2027-02-01", "2027-03-01", "2027-04-01"]),
        ("0 0 0 1 1 ? 2020,2028", ["2028-01-01"]),
    ],
)
def test_day_forms(expression, days):
    assert [tick[:10] for tick in ticks(expression, "UTC", "2027-01-01T00:00Z", 3)] == days


def test_a_daily_job_runs_once_on_the_day_summer_time_ends():
    found = ticks("0 0 9 * * ?", "America/New_York", "2027-11-06T00:00-04:00", 4)
    assert [tick[8:16] for tick in found] == ["06T09:00", "07T09:00", "08T09:00", "09T09:00"]


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
def test_a_change_of_the_clocks_does_not_shift_later_hours(day):
    found = ticks("0 7-8 * * *", "Europe/Paris", f"{day}T00:00+02:00", 2)
    assert [tick[:16] for tick in found] == [f"{day}T07:00", f"{day}T08:00"]


@pytest.mark.parametrize("expression", ["30 * * * *", "0 30 0/1 * * ?", "30 0-23 * * *"])
def test_an_hourly_job_runs_in_both_passes_of_the_repeated_hour(expression):
    found = ticks(expression, "Europe/Paris", "2027-10-31T02:00+02:00", 3)
    assert [tick[11:] for tick in found] == ["02:30:00+02:00", "02:30:00+01:00", "03:30:00+01:00"]


def test_a_job_in_the_missing_hour_runs_right_after_it():
    found = ticks("30 2 * * *", "America/New_York", "2027-03-14T00:00-05:00", 2)
    assert found == ["2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"]


def test_zones_are_found_in_any_letter_case():
    assert find_zone("america/LOS_angeles").key == "America/Los_Angeles"
    assert find_zone("utc").key == "UTC"


@pytest.mark.parametrize("name", ["Europe/Pariss", "paris", "../Paris", "", "CEST"])
def test_an_unknown_zone_is_refused_with_an_example(name):
    with pytest.raises(TriggerError, match=r"is not a time zone.*Europe/Paris"):
        find_zone(name)


def field(low, high):
    number = st.integers(low, high)
    span = st.lists(number, min_size=2, max_size=2, unique=True).map(sorted)
    return st.one_of(
        st.just("*"),
        st.integers(2, high).map("*/{}".format),
        st.lists(number, min_size=1, max_size=3).map(lambda values: ",".join(map(str, values))),
        span.map(lambda ends: f"{ends[0]}-{ends[1]}"),
    )


CHANGES = [
    ("Europe/Paris", "2027-03-28T01:00Z"),
    ("Europe/Paris", "2027-10-31T01:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("Antarctica/Troll", "2027-10-31T01:00Z"),
]


def is_last(day, back=0):
    return (day + timedelta(back + 1)).day == 1


def is_last_workday(day):
    later = (day + timedelta(n) for n in range(4))
    return [each for each in later if each.month == day.month and each.weekday() < 5] == [day]


DAYS = {
    "*": lambda day: True,
    "*/10": lambda day: day.day % 10 == 1,
    "29-31": lambda day: day.day >= 29,
    "30-2": lambda day: day.day >= 30 or day.day <= 2,
    "5-5,L": lambda day: day.day == 5 or is_last(day),
    "L-3": lambda day: is_last(day, 3),
    "LW": is_last_workday,
}
WEEKDAYS = {
    "*": lambda day: True,
    "*/3": lambda day: day.isoweekday() in (3, 6, 7),
    "FRI-MON": lambda day: day.isoweekday() in (5, 6, 7, 1),
    "7L": lambda day: day.isoweekday() == 7 and (day + timedelta(7)).day <= 7,
    "2,5#5": lambda day: day.isoweekday() == 2 or (day.isoweekday() == 5 and day.day > 28),
}


@settings(max_examples=200)
@given(
    st.sampled_from([*DAYS]),
    st.sampled_from([*WEEKDAYS]),
    st.sets(st.integers(1, 12), min_size=1, max_size=3),
    st.integers(2 * 10**9, 5 * 10**9),
)
def test_ticks_are_those_of_a_calendar_read_day_by_day(dates, weekdays, months, second):
    expression = f"30 6 {dates} {','.join(map(str, months))} {weekdays}"
    both = all if "*" in (dates[0], weekdays[0]) else any
    at = datetime.fromtimestamp(second, UTC)

    def first(direction):
        for n in range(20_000):
            day = at.replace(hour=6, minute=30, second=0) + timedelta(n * direction)
            fires = day.month in months and both((DAYS[dates](day), WEEKDAYS[weekdays](day)))
            if fires and (day > at) == (direction > 0):
                return day.timestamp() * SECOND
        return None

    if first(+1) is None:
        with pytest.raises(TriggerError, match="never fires"):
            Cron(expression, ZoneInfo("UTC"))
        return
    cron = Cron(expression, ZoneInfo("UTC"))
    assert cron.next_after(second * SECOND) == first(+1)
    assert cron.last_until(second * SECOND) == first(-1)


@given(field(0, 59), field(0, 4), st.sampled_from(CHANGES), st.integers(-9000, 9000))
def test_ticks_around_a_change_are_those_of_a_watched_clock(minute, hour, change, shift):
    zone, middle = ZoneInfo(change[0]), instant(change[1]) // SECOND
    expression = f"{minute} {hour} * * *"
    minutes, hours = croniter.expand(expression)[0][:2]

    def matches(wall):
        return {"*", wall.minute} & {*minutes} and {"*", wall.hour} & {*hours}

    expected, furthest = [], None
    for second in range(middle - 100_800, middle + 100_800, 60):
        wall = datetime.fromtimestamp(second, zone).replace(tzinfo=None)
        reached = [wall]
        if furthest and "*" not in (minute[0], hour[0]):
            passed = range(1, (wall - furthest) // timedelta(minutes=1) + 1)
            reached = [furthest + timedelta(minutes=n) for n in passed]
        furthest = max(furthest or wall, wall)
        if any(map(matches, reached)):
            expected.append(second * SECOND)

    cron, at = Cron(expression, zone), (middle + shift) * SECOND
    assert cron.next_after(at) == min(tick for tick in expected if tick > at)
    assert cron.last_until(at) == max(tick for tick in expected if tick <= at)


@given(st.text("0123456789*?,-/#LWMON", min_size=1, max_size=4))
def test_any_text_in_any_field_is_read_or_refused(word):
    for place in range(7):
        fields = ["*"] * 7
        fields[place] = word
        try:
            cron = Cron(" ".join(fields), ZoneInfo("UTC"))
        except TriggerError:
            continue
        assert cron.next_after(-1) >= 0


@pytest.mark.parametrize(
    ("typed", "hours"),
    [("GMT+8", 8), ("utc +08:00", 8), ("ＧＭＴ＋８", 8), ("UTC-5", -5), ("Etc/GMT+8", -8)],
)
def test_an_offset_is_east_of_greenwich_unless_it_is_an_iana_name(typed, hours):
    zone = find_zone(typed)
    assert (zone.utcoffset(None), zone_name(zone)) == (timedelta(hours=hours), f"UTC{hours:+}")


@pytest.mark.parametrize("typed", ["UTC+5:30", "GMT+15", "GMT8"])
def test_an_offset_that_no_zone_has_is_refused_with_no_hint_of_the_opposite_sign(typed):
    with pytest.raises(TriggerError, match="Use a name like"):
        find_zone(typed)


def test_the_end_of_a_day_has_no_minutes():
    with pytest.raises(TriggerError, match="its minute must be 0"):
        Cron("30 END * * *", find_zone("UTC"))
