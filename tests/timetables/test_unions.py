"""`a | b`, against the plain union of ticks that are listed without it."""

import random
import re
from datetime import UTC, date, datetime, time, timedelta

import pytest

from tests.timetables.oracles import ODD_ZONES, assert_round_trips, assert_ticks, first_reached, ms, shown_at, wall
from tests.timetables.test_business_oracle import business_days, calendar_form
from tickonce import InvalidValue, at, cron, daily, every, hourly, monthly, nth_business_day, rrule, weekly, yearly
from tickonce.contrib.sentry.schedules import schedule_of
from tickonce.timetables import from_spec
from tickonce.timetables.tick_periods import has_one_tick_per, period_of
from tickonce.values.times import zone

NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)
NAMES = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
SHOP = weekly("mon-fri", "09:00") | weekly("sat,sun", "11:00")


def random_side(chance, tz, days):
    """A timetable, and each of its ticks on these days with the time that it names."""
    local, begins = zone(tz), datetime.combine(days[0], time(), UTC) - timedelta(days=1)
    match chance.choice(["weekly", "weekly", "cron", "every", "at"]):
        case "weekly":
            weekdays = chance.sample(range(7), chance.randint(3, 7))
            clock = [time(chance.choice([0, 1, 2, 3, 23]), chance.choice([0, 30])) for _ in range(2)]
            side = weekly(",".join(NAMES[each] for each in weekdays), *clock, tz=tz)
            named = [datetime.combine(day, each) for day in days if day.weekday() in weekdays for each in clock]
            return side, [(each, first_reached(each, local)) for each in named]
        case "cron":
            step = chance.choice([15, 20, 30])
            named = [datetime.combine(day, time(*divmod(n, 60))) for day in days for n in range(0, 1440, step)]
            return cron(f"*/{step} * * * *", tz), [(each, tick) for each in named for tick in shown_at(each, local)]
        case "every":
            step = chance.choice([25, 90, 180])
            grid = range(ms(begins), ms(begins + timedelta(days=len(days) + 2)), step * 60_000)
            return every(step * 60, tz=tz).starting(begins), [(wall(tick, local), tick) for tick in grid]
    when = begins + timedelta(hours=chance.randrange(72, 200))
    return at(when), [(None, ms(when))]


def days_around_a_clock_change(chance, local):
    mornings = [datetime(2027, 1, 1, 6) + timedelta(days=n) for n in range(365)]
    changes = [day for day in mornings if local.utcoffset(day) != local.utcoffset(day + timedelta(days=1))]
    middle = chance.choice(changes or mornings).date()
    return [middle + timedelta(days=n) for n in range(-7, 8)]


@pytest.mark.parametrize("tz", ODD_ZONES)
def test_random_unions_have_each_tick_of_their_sides_once(tz):
    for case in range(12):
        chance = random.Random(f"{tz} {case}")
        days = days_around_a_clock_change(chance, zone(tz))
        start, end = (ms(datetime.combine(days[n], time(), UTC)) for n in (1, -2))
        timetable, named = daily("02:30", tz=tz), [datetime.combine(day, time(2, 30)) for day in days]
        named = [(each, first_reached(each, zone(tz))) for each in named]
        for _ in range(chance.randint(1, 3)):
            side, ticks = random_side(chance, tz, days)
            if side.instant is None and chance.random() < 0.4:
                side, ticks = side.on("tue-sun"), [(each, tick) for each, tick in ticks if each.weekday()]
            if side.instant is None and chance.random() < 0.4:
                stop = chance.randrange(start + 5 * 86_400_000, end) // 1000
                side, ticks = side.until(datetime.fromtimestamp(stop, UTC)), [t for t in ticks if t[1] <= stop * 1000]
            timetable, named = chance.choice([timetable | side, side | timetable]), named + ticks
        if all(each for each, _ in named) and chance.random() < 0.5:
            timetable = timetable.unless_between("03:40", "05:00")
            named = [(each, tick) for each, tick in named if not time(3, 40) <= each.time() < time(5)]
        ticks = sorted({tick for _, tick in named if tick > start})
        if chance.random() < 0.4:
            count = chance.randint(1, len(ticks))
            timetable = timetable.starting(datetime.fromtimestamp(start / 1000 + 1, UTC)).times(count)
            ticks = ticks[:count]
        assert_ticks(assert_round_trips(timetable), ticks, start, end, chance)


@pytest.mark.parametrize("seed", range(20))
def test_business_days_on_each_side_or_after_the_union(seed):
    chance = random.Random(seed)
    tz, is_after = chance.choice(ODD_ZONES), seed % 2
    options, landing = business_days(chance)
    while not options["roll"]:
        options, landing = business_days(chance)
    (first, moving), (second, other) = calendar_form(chance, tz, None), calendar_form(chance, tz, None)
    timetable = (first | second).business_days(**options) if is_after else first.business_days(**options) | second
    named = [datetime.combine(landing(each.date()), each.time()) for each in moving + other * is_after]
    ticks = [first_reached(each, zone(tz)) for each in named + other * (not is_after)]
    assert_ticks(assert_round_trips(timetable), ticks, ms(NEW_YEAR), ms(NEW_YEAR.replace(2029)), chance)


def test_a_union_is_the_same_in_any_order_and_grouping():
    a, b, c = daily("09:00"), weekly("sat", "11:00").times(2).starting(NEW_YEAR), monthly(5).business_days("DE")
    assert (a | b) | c == c | (b | a) == a | b | c | a
    assert a | a == a
    assert (a | b).on("sat") | c == a.on("sat") | b.on("sat") | c


def test_its_text():
    assert SHOP.spec == "union [weekly mon-fri 09:00] [weekly sat,sun 11:00]"
    assert SHOP.describe() == "At 09:00 on Monday through Friday; and at 11:00 on Saturday and Sunday"
    narrowed = SHOP.times(3).in_zone("Asia/Tokyo")
    assert narrowed.describe().endswith("Sunday; together, 3 times in all (Asia/Tokyo)")
    assert repr(SHOP.times(3)) == "(weekly('mon-fri', '09:00') | weekly('sat,sun', '11:00')).times(3)"
    assert SHOP.fields is None
    assert cron("TZ=Asia/Tokyo 0 9 * * 1-5 | @monthly") == (cron("0 9 * * 1-5") | cron("@monthly")).in_zone(
        "Asia/Tokyo"
    )


def test_a_start_after_the_union_sets_the_phase_of_sides_that_have_none():
    both = (every("10d") | weekly("mon", "09:00", every=2)).starting(date(2027, 1, 4))
    assert [f"{tick:%d %H}" for tick in both.upcoming(5, NEW_YEAR)] == ["04 00", "04 09", "14 00", "18 09", "24 00"]


def test_a_dense_side_is_counted_without_listing_it():
    both = every("1ms").starting(NEW_YEAR) | daily("09:00")
    assert both.count(ms(NEW_YEAR), ms(NEW_YEAR) + 10**10, 0) == 10**10


JUNE, JULY = date(2027, 6, 30), date(2027, 7, 1)


@pytest.mark.parametrize(
    ("timetable", "unit"),
    [
        (SHOP, "day"),
        (daily("09:00").on("mon-fri") | daily("11:00").on("sat,sun"), "day"),
        (daily("09:00") | weekly("sat", "09:00"), "day"),
        (weekly("mon") | weekly("thu"), weekly("mon,thu").unit),
        (monthly(1) | monthly(15), cron("0 0 1,15 * *").unit),
        ((monthly(1) | monthly(2)).on("mon"), cron("0 0 1,2 * *").on("mon").unit),
        (yearly(1) | yearly(7), cron("0 0 1 1,7 *").unit),
        (cron("0 9 1 1-6 *") | cron("0 7 15 7-12 *"), "month"),
        (monthly(1) | cron("0 0 1 * *"), "month"),
        (monthly(1).until(JUNE) | monthly(15).starting(JULY), "month"),
        (monthly(1).until(JULY) | monthly(15).starting(JULY), "week"),
        (monthly(1).starting(NEW_YEAR).times(1) | monthly(15).starting(JULY).times(1), "month"),
        ((monthly(1) | monthly(15, "10:00")).business_days(roll="back"), "week"),
        (nth_business_day(4) | nth_business_day(12), "week"),
        (daily("09:00") | daily("17:00"), None),
        (weekly("mon") | yearly(2, 29, "10:00"), None),  # they first share a day in 2044
        (SHOP.business_days(roll="forward"), None),  # Sunday's tick would come after Monday's
        (monthly(1) | at(NEW_YEAR), None),
        (monthly(1) | hourly(), None),
    ],
    ids=repr,
)
def test_its_unit_follows_from_its_ticks(timetable, unit):
    assert timetable.unit == from_spec(timetable.spec).unit == unit
    if unit is not None:
        periods = [period_of(timetable, unit, ms(tick)) for tick in timetable.upcoming(100, NEW_YEAR)]
        assert periods == sorted(set(periods))
        assert has_one_tick_per(timetable, unit)


@pytest.mark.parametrize(("before", "after", "in_may"), [(1, 15, "05-14"), (15, 1, "04-30")])
def test_sides_that_hand_over_on_a_date_give_each_month_one_rolled_tick(before, after, in_may):
    old, new = monthly(before).until(date(2027, 4, 30)), monthly(after).starting(date(2027, 5, 1))
    for both in (
        old.business_days(roll="back") | new.business_days(roll="back"),
        (old | new).business_days(roll="back"),
    ):
        ticks = both.upcoming(3, datetime(2027, 3, 31, tzinfo=UTC))
        assert (both.unit, f"{ticks[1]:%m-%d}") == ("month", in_may)
        assert [str(period_of(both, "month", ms(tick))) for tick in ticks] == ["2027-04", "2027-05", "2027-06"]


def test_a_date_after_a_union_judges_each_side_before_it_rolls():
    unmoved = at(datetime(2027, 4, 30, 12, tzinfo=UTC)) | monthly(30, "09:00")
    both = (monthly(1).business_days(roll="back") | unmoved).starting(date(2027, 5, 1))
    assert [f"{tick:%m-%dT%H}" for tick in both.upcoming(2, NEW_YEAR)] == ["04-30T00", "05-30T09"]


def test_a_tick_that_one_side_rolls_keeps_its_period():
    both = monthly(1).business_days(roll="back").until(JUNE) | monthly(20).starting(date(2027, 8, 1))
    [tick] = both.upcoming(1, datetime(2027, 4, 2, tzinfo=UTC))
    assert (tick.date(), str(period_of(both, both.unit, ms(tick)))) == (date(2027, 4, 30), "2027-05")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: daily(tz="Asia/Tokyo") | daily(tz="UTC"), "are in Asia/Tokyo and UTC, but a timetable has one zone"),
        (lambda: daily(tz="UTC") | weekly(), "are in UTC and the scheduler's zone"),
        (lambda: daily() | every("5m", from_finish=True), "no fixed ticks to join"),
        (lambda: daily().times(3) | weekly(), "write (a | b).times()"),
        (lambda: (daily() | every("7h")).in_zone("UTC"), "does not say where every counts from"),
        (lambda: SHOP.until(JUNE) | monthly(), "Put those on each of its sides"),
        (lambda: SHOP.business_days(), "has a side, weekly('sat,sun', '11:00'), that never fires"),
        (lambda: (daily() | at(NEW_YEAR)).on("mon"), "is a single time, which takes no filters"),
        (lambda: (daily().business_days() | weekly()).business_days("DE"), "has its business days already"),
        (lambda: (rrule("FREQ=DAILY", start=JULY) | daily().starting(JULY)).until(JUNE), "never fires"),
        (lambda: cron("|".join(f"{n} * * * *" for n in range(51))), "at most 50 sides"),
        (lambda: cron("0 9 * * * |"), "expected 5 fields"),
        (lambda: cron("0 9 * * * | TZ=UTC 0 8 * * *"), "Name it once"),
        (lambda: schedule_of(SHOP, "job"), "Sentry's monitors cannot follow weekly("),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        make()


@pytest.mark.parametrize(
    "spec",
    [
        *("union [daily 09:00]", "union [daily 10:00] [daily 09:00]", "union []", "]", "union [daily 09:00] [x]"),
        *("union [daily 09:00;tz=UTC] [daily 10:00]", "union [" * 5000 + "]" * 5000, "union [daily 09:00] [every 1h]"),
    ],
    ids=lambda spec: spec[:40],
)
def test_other_stored_text_is_refused(spec):
    with pytest.raises(InvalidValue, match="is not a stored timetable"):
        from_spec(spec)
