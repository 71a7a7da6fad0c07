"""Calendar forms and intervals with every=, filters, business days and bounds, against a walk from day to day."""

import random
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta

import holidays
import pytest

from tests.timetables.oracles import ODD_ZONES, assert_round_trips, assert_ticks, first_reached, midnight, ms, wall
from tickonce import InvalidValue, cron, daily, every, monthly, weekly, yearly
from tickonce.values.times import from_ms, zone

NAMES = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
FIRST, LAST = date(2026, 1, 1), date(2031, 1, 1)
DAYS = [FIRST + timedelta(days=n) for n in range(-60, (LAST - FIRST).days + 60)]
CALENDARS = {
    "DE": holidays.DE(),
    "US-CA": holidays.US(subdiv="CA"),
    "NYSE": holidays.NYSE(),
    "JP": holidays.JP(),
}


def calendar_form(chance, tz, start):
    """A timetable, and the naive times that it names."""
    clock = sorted(
        {time(chance.choice([0, 1, 2, 9, 23]), chance.choice([0, 15, 30])) for _ in range(chance.randint(1, 3))}
    )
    n = chance.choice([1, 1, 2, 3, 5]) if start else 1
    origin = start or FIRST
    weekdays, number, month = (
        chance.sample(range(7), 2),
        chance.choice([1, 2, 15, 29, 30, 31]),
        chance.choice([1, 3, 12]),
    )
    monday = origin - timedelta(days=origin.weekday())

    def is_day(day):
        return day.day == min(number, monthrange(day.year, day.month)[1])

    timetable, fires = chance.choice(
        [
            (daily(*clock, every=n, tz=tz), lambda day: (day - origin).days % n == 0),
            (
                weekly(",".join(NAMES[each] for each in weekdays), *clock, every=n, tz=tz),
                lambda day: day.weekday() in weekdays and (day - monday).days // 7 % n == 0,
            ),
            (
                monthly(number, *clock, every=n, tz=tz),
                lambda day: is_day(day) and ((day.year - origin.year) * 12 + day.month - origin.month) % n == 0,
            ),
            (
                yearly(month, number, *clock, every=n, tz=tz),
                lambda day: is_day(day) and day.month == month and (day.year - origin.year) % n == 0,
            ),
        ]
    )
    return timetable, [datetime.combine(day, at) for day in DAYS if fires(day) for at in clock]


def business_days(chance):
    """The arguments of `business_days`, and a function from a day to the one on which its ticks fire, if any."""
    weekend = chance.choice([[5, 6], [4, 5], [6], [], [0, 2, 3, 4, 5, 6]])
    names, roll = chance.sample(sorted(CALENDARS), chance.randint(0, 2)), chance.choice([None, "back", "forward"])
    closure = chance.randrange(100, len(DAYS) - 200)
    dates = {*chance.sample(DAYS, chance.choice([0, 200])), *DAYS[closure : closure + chance.choice([0, 80])]}

    def landing(day):
        while day.weekday() in weekend or day in dates or any(day in CALENDARS[name] for name in names):
            if roll is None:
                return None
            day += timedelta(days=1 if roll == "forward" else -1)
        return day

    return {"holidays": [*names, *dates], "weekend": ",".join(NAMES[each] for each in weekend), "roll": roll}, landing


def edge(chance, low, high):
    day = FIRST + timedelta(days=chance.randint(low, high))
    return chance.choice([None, day, datetime.combine(day, time(chance.randrange(24)), UTC)])


def check(seed):
    chance = random.Random(seed)
    tz = chance.choice(ODD_ZONES)
    local, anchor = zone(tz), ms(datetime(2026, 2, 1, tzinfo=UTC)) + chance.randrange(10**7) * 1000
    start, until, count = edge(chance, 0, 400), edge(chance, 500, 1500), chance.choice([None, None, 1, 4, 50])
    low = start and (ms(start) if isinstance(start, datetime) else midnight(start, local))

    if chance.random() < 0.25:
        period = chance.choice([24, 25, 24 * 3, 24 * 14]) * 3_600_000
        timetable, origin = every(period / 1000, tz=tz), low or anchor
        grid = range(origin - 500 * 86_400_000 // period * period, midnight(DAYS[-1], local), period)
        named = [(wall(tick, local), tick) for tick in grid]
    else:
        timetable, times = calendar_form(chance, tz, start and wall(low, local).date())
        named = [(at, first_reached(at, local)) for at in times]

    calls = [("starting", [start], {})] if start else []
    if chance.random() < 0.3:
        calls.append(("on", ["tue-sat"], {}))
        named = [(at, tick) for at, tick in named if 1 <= at.weekday() <= 5]
    if chance.random() < 0.2:
        calls.append(("unless_between", ["01:00", "02:20"], {}))
        named = [(at, tick) for at, tick in named if not time(1) <= at.time() < time(2, 20)]
    # A date judges a tick before it moves, and a datetime where it lands.
    if type(start) is date:
        named, low = [(at, tick) for at, tick in named if at.date() >= start], 1
    if type(until) is date:
        named = [(at, tick) for at, tick in named if at.date() <= until]
    ticks = [tick for _, tick in named]
    if chance.random() < 0.8:
        options, landing = business_days(chance)
        calls.append(("business_days", [], options))
        landed = ((at, tick, landing(at.date())) for at, tick in named)
        ticks = [
            tick if day == at.date() else first_reached(datetime.combine(day, at.time()), local)
            for at, tick, day in landed
            if day
        ]

    ticks = sorted({tick for tick in ticks if tick >= (low or (anchor + 1 if count else 0))})
    if until:
        calls.append(("until", [until], {}))
        ticks = [tick for tick in ticks if type(until) is date or tick <= ms(until)]
    if count:
        calls.append(("times", [count], {}))
        ticks = ticks[:count]

    try:
        for name, arguments, options in calls:
            timetable = getattr(timetable, name)(*arguments, **options)
    except InvalidValue as error:
        if "may never fire" not in str(error):  # which holds for some anchor, but perhaps not for this one
            assert ("never fires" in str(error), ticks) == (True, []), error
        return False
    stored = assert_round_trips(timetable)
    assert_ticks(stored, ticks, midnight(FIRST, local) - 1, midnight(LAST - timedelta(days=90), local), chance, anchor)
    if ticks and (until or len(ticks) == count):
        assert timetable.after(ticks[-1], anchor) is None
        assert timetable.at_or_before(2**46, anchor) == ticks[-1]
    return bool(ticks)


@pytest.mark.parametrize("seed", range(8))
def test_random_timetables_fire_when_a_walk_through_the_days_says(seed):
    assert sum(check(seed * 1000 + case) for case in range(25)) >= 15


@pytest.mark.parametrize("tz", ODD_ZONES)
def test_times_ends_within_a_day_of_many_ticks(tz):
    chance, start = random.Random(tz), datetime(2027, 3, 27, 11, 7, tzinfo=UTC)
    for endless in (cron("*/7 * * * *", tz), every("11m", tz=tz).between("22:00", "04:00"), cron("5,6 0-23 * * *", tz)):
        ticks = [ms(tick) for tick in endless.starting(start).upcoming(400, from_ms(0))]
        for count in chance.sample(range(1, 400), 4):
            assert_ticks(endless.starting(start).times(count), ticks[:count], ms(start) - 5000, ticks[-1], chance)
