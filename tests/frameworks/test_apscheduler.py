"""Converted triggers, against the times that APScheduler itself gives."""

import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import pytz
from apscheduler.triggers.calendarinterval import CalendarIntervalTrigger
from apscheduler.triggers.combining import AndTrigger, OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

from tickonce import InvalidValue, at, cron, every, monthly, weekly
from tickonce.contrib.apscheduler import to_timetable
from tickonce.timetables import from_spec

NOW = datetime(2027, 1, 1, tzinfo=UTC)
ZONES = ["UTC", "Asia/Kolkata", "Pacific/Honolulu", "Europe/Paris", "America/New_York"]
DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
RANGES = {"month": (1, 12), "day": (1, 31), "week": (1, 53), "day_of_week": (0, 6), "year": (2027, 2040)}
RANGES |= {"hour": (0, 23), "minute": (0, 59), "second": (0, 59)}


def theirs(trigger, now, count):
    times, previous = [], None
    while len(times) < count and (previous := trigger.get_next_fire_time(previous, now)):
        times.append(now := previous.astimezone(UTC))
    return times


def ours(trigger, now, count):
    timetable = from_spec(to_timetable(trigger).spec)
    return [tick.astimezone(UTC) for tick in timetable.upcoming(count, now - timedelta(milliseconds=1))]


def away_from_clock_changes(times, zone):
    def is_steady(time):
        return len({(time + timedelta(hours=hours)).astimezone(zone).utcoffset() for hours in (-1.01, 1)}) == 1

    return list(filter(is_steady, times))


def compare(trigger, now, count=12):
    """Whether it has any times. Those in a skipped or repeated hour have a test of their own."""
    expected = theirs(trigger, now, count)
    try:
        found = ours(trigger, now, count)
    except InvalidValue as error:
        assert ("never fires" in str(error), expected) == (True, []), error
        return False
    last = min(expected[-1], found[-1]) if len(expected) == len(found) == count else datetime.max.replace(tzinfo=UTC)
    expected, found = (away_from_clock_changes(times, trigger.timezone) for times in (expected, found))
    assert [time for time in found if time <= last] == [time for time in expected if time <= last], (trigger, now)
    return bool(expected)


def moment(chance):
    return NOW + timedelta(seconds=chance.randrange(10**8))


def random_field(chance, name):
    low, high = RANGES[name]

    def term():
        first, last = sorted(chance.sample(range(low, high + 1), 2))
        forms = [first, last, f"{first}-{last}", f"*/{chance.randint(1, 6)}"]
        forms += [f"{first}-{last}/{chance.randint(1, last - first)}", f"{first}/{chance.randint(1, last - first)}"]
        if name == "day":
            forms += ["last", *(f"{nth} {chance.choice(DAYS)}" for nth in ("1st", "3rd", "5th", "last"))]
        if name == "day_of_week":
            forms += [DAYS[last], f"{DAYS[first]}-{DAYS[last]}"]
        return str(chance.choice(forms + ["feb-apr", "dec"] * (name == "month")))

    return ",".join(term() for _ in range(chance.choice([1, 1, 2, 3])))


@pytest.mark.parametrize("seed", range(4))
def test_random_cron_triggers_fire_when_apscheduler_says(seed):
    chance, compared = random.Random(seed), 0
    for _ in range(150):
        fields = {name: random_field(chance, name) for name in chance.sample(sorted(RANGES), chance.randint(1, 4))}
        if "week" in fields and ("year" in fields or " " in fields.get("day", "")):
            del fields["week"]
        start = moment(chance) if chance.random() < 0.3 else None
        # With no end, APScheduler would search to the year 9999 for a date that never comes.
        end = (start or NOW) + timedelta(days=chance.choice([40, 900, 15_000, 15_000]))
        trigger = CronTrigger(**fields, start_date=start, end_date=end, timezone=chance.choice(ZONES))
        compared += compare(trigger, moment(chance))
    assert compared > 75


def test_random_intervals_fire_when_apscheduler_says():
    chance, compared = random.Random(0), 0
    for _ in range(300):
        units = {unit: chance.randint(1, 50) for unit in chance.sample(["weeks", "days", "hours", "seconds"], 2)}
        start, zone = moment(chance), chance.choice(ZONES)
        end = chance.choice([None, start + timedelta(**units) * chance.randint(0, 30)])
        trigger, now = IntervalTrigger(**units, start_date=start, end_date=end, timezone=zone), moment(chance)
        assert ours(trigger, now, 12) == theirs(trigger, now, 12), (trigger, now)
        compared += bool(theirs(trigger, now, 1))
    assert compared > 200


def test_random_calendar_intervals_fire_when_apscheduler_says():
    chance, compared = random.Random(0), 0
    for _ in range(400):
        units = chance.choice([["days"], ["weeks"], ["weeks", "days"], ["months"], ["years"], ["years", "months"]])
        start = chance.choice([moment(chance).date(), date(2028, chance.choice([1, 2, 8]), 29), date(2027, 3, 31)])
        trigger = CalendarIntervalTrigger(
            **{unit: chance.randint(1, 3 if unit == "years" else 14) for unit in units},
            hour=chance.randrange(24),
            minute=chance.randrange(60),
            second=chance.choice([0, 30]),
            start_date=start,
            end_date=start + timedelta(days=chance.choice([100, 3000, 15_000])),
            timezone=chance.choice(ZONES),
        )
        compared += compare(trigger, moment(chance))
    assert compared > 250


@pytest.mark.parametrize("week", [1, 52, 53, "*/2"])
def test_weeks_that_straddle_the_new_year(week):
    trigger = CronTrigger(week=week, hour=9, timezone="UTC")
    assert ours(trigger, NOW, 80) == theirs(trigger, NOW, 80)


@pytest.mark.parametrize("now", [datetime(2027, 3, 27, 12, tzinfo=UTC), datetime(2027, 10, 30, 12, tzinfo=UTC)])
def test_when_the_clocks_change(now):
    for fields in ({"minute": 30}, {"hour": "1-4", "minute": "*/20"}):
        trigger = CronTrigger(**fields, timezone="Europe/Paris")
        assert ours(trigger, now, 30) == theirs(trigger, now, 30), fields
    nightly = CronTrigger(hour=2, minute=30, timezone="Europe/Paris")
    that_night = [sum(time - now < timedelta(days=1) for time in source(nightly, now, 3)) for source in (ours, theirs)]
    assert that_night == [1, 1 if now.month == 3 else 2]


def test_conversions_read_as_a_person_would_write_them():
    paris, when = ZoneInfo("Europe/Paris"), datetime(2027, 1, 5, 9, tzinfo=ZoneInfo("Europe/Paris"))
    expected = {
        CronTrigger.from_crontab("*/15 9-17 * * 0-4", paris): cron("*/15 9-17 * * mon-fri", tz=paris),
        CronTrigger(day=13, day_of_week="fri", timezone=pytz.timezone("Europe/Paris")): (
            cron("0 0 13 * *", tz=paris).on("fri")
        ),
        CronTrigger(day="2nd mon", timezone=paris): cron("0 0 * * mon#2", tz=paris),
        IntervalTrigger(minutes=5, start_date=when): every("5m", tz=paris).starting(when),
        DateTrigger(when): at(when),
    }
    assert list(map(to_timetable, expected)) == list(expected.values())
    common = {"hour": 9, "start_date": when.date(), "timezone": paris}
    fortnightly, quarterly = CalendarIntervalTrigger(weeks=2, **common), CalendarIntervalTrigger(months=3, **common)
    assert to_timetable(fortnightly) == weekly("tue", "09:00", every=2, tz=paris).starting(when.date())
    assert to_timetable(quarterly) == monthly(5, "09:00", every=3, tz=paris).starting(when.date())


@pytest.mark.parametrize("tz", ZONES)
def test_an_or_trigger_has_the_times_of_all_of_its_triggers(tz):
    week = OrTrigger([CronTrigger(day_of_week="mon-fri", hour=9, timezone=tz), CronTrigger(hour=11, timezone=tz)])
    others = [
        IntervalTrigger(hours=7, start_date=NOW, end_date=NOW + timedelta(days=9), timezone=tz),
        CronTrigger(day="1-5", hour="9,10", timezone=tz),
        DateTrigger(NOW + timedelta(hours=50)),
    ]
    times = {time for each in (*week.triggers, *others) for time in theirs(each, NOW, 90)}
    assert ours(OrTrigger([week, *others]), NOW, 90) == sorted(times)[:90]
    assert ours(week, NOW, 40) == theirs(week, NOW, 40)


class Holidays(CronTrigger):
    pass


@pytest.mark.parametrize(
    ("trigger", "words"),
    [
        (CronTrigger(hour=9, jitter=60, timezone=UTC), "no jitter.*spread=60"),
        (IntervalTrigger(hours=1, jitter=5, timezone=UTC), "no jitter.*spread=5"),
        (IntervalTrigger(seconds=1 / 3, timezone=UTC), "whole number of milliseconds"),
        (CalendarIntervalTrigger(months=1, days=1, timezone=UTC), "both months and days"),
        (CronTrigger(year=2030, week=5, timezone=UTC), "week cannot be kept beside year"),
        (CronTrigger(day="1st mon", week="1-9", timezone=UTC), "week cannot be kept"),
        (CronTrigger(year=2500, timezone=UTC), "1970-2199"),
        (OrTrigger([CronTrigger(hour=9, timezone=tz) for tz in ZONES[:2]]), "one zone"),
        (OrTrigger([DateTrigger(NOW)], jitter=9), "no jitter.*spread=9"),
        (OrTrigger([]), "has no triggers"),
        (AndTrigger([DateTrigger(NOW)] * 2), "with filters"),
        (Holidays(timezone=UTC), "Holidays may fire at any time"),
        ("cron", "not a trigger of APScheduler 3"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_change_meaning_is_refused_by_name(trigger, words):
    with pytest.raises(InvalidValue, match=words) as refusal:
        to_timetable(trigger)
    assert str(refusal.value).startswith(repr(trigger))
