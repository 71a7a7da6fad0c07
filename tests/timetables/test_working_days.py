"""`nth_business_day` and working weekends, against the `holidays` package's own `is_working_day`."""

import random
import re
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby

import holidays
import pytest

from tests.timetables.oracles import ODD_ZONES, assert_round_trips, assert_ticks, first_reached, midnight
from tickonce import InvalidValue, daily, monthly, nth_business_day
from tickonce.values.times import zone

DAYS = [date(2022, 1, 1) + timedelta(days=n) for n in range(6 * 365 + 1)]
START = datetime(2026, 1, 1, tzinfo=UTC)


def working_days(name):
    calendar = holidays.country_holidays(name, years=range(2021, 2029))
    return [day for day in DAYS if calendar.is_working_day(day)]


def dates(timetable, count, after=START):
    return [str(tick.date()) for tick in timetable.upcoming(count, after)]


@pytest.mark.parametrize("name", ["CN", "HU", "RU", "TW", "DE", "SA"])
def test_business_days_are_the_packages_working_days(name):
    expected = working_days(name)
    ticks = daily("09:00").business_days(name).upcoming(len(expected), datetime(2022, 1, 1, tzinfo=UTC))
    assert [tick.date() for tick in ticks] == expected


def test_a_weekend_day_is_worked_only_if_every_calendar_works_it_and_the_weekend_is_theirs():
    saturday = date(2024, 10, 12)

    def is_worked(*arguments, **options):
        timetable = daily().business_days(*arguments, **options)
        return timetable.next_after(datetime(2024, 10, 11, 12, tzinfo=UTC)).date() == saturday

    assert is_worked("CN")
    assert not any([is_worked(["CN", "DE"]), is_worked(["CN", saturday]), is_worked("CN", weekend="fri-sun")])


@pytest.mark.parametrize("name", ["CN", "DE", "SA", "JP"])
def test_the_nth_business_day_is_the_nth_of_each_months_working_days(name):
    chance = random.Random(name)
    months = [list(days) for _, days in groupby(working_days(name), lambda day: day.month)]
    for n in (1, 4, 17, 22, -1, -3, -31):
        tz, clock = chance.choice(ODD_ZONES), chance.sample([time(0), time(2, 30), time(23, 30)], chance.randint(1, 2))
        chosen = [days[min(n, len(days)) - 1] if n > 0 else days[max(n, -len(days))] for days in months]
        ticks = [first_reached(datetime.combine(day, each), zone(tz)) for day in chosen for each in clock]
        timetable = assert_round_trips(nth_business_day(n, *clock, holidays=name, tz=tz))
        assert_ticks(timetable, ticks, midnight(DAYS[0], zone(tz)) - 1, midnight(DAYS[-1], zone(tz)), chance)
        assert timetable.unit == ("month" if len(clock) == 1 else None)


def test_its_text_and_its_fields():
    closing = nth_business_day(-2, "18:00", holidays=["DE", date(2026, 1, 29)])
    assert closing.spec == "nth_business_day -2 18:00 weekend=sat,sun holidays=DE,2026-01-29"
    assert closing.describe() == (
        "At 18:00 on the 2nd-last business day of every month, "
        "not counting Saturday, Sunday, DE holidays and 2026-01-29"
    )
    assert closing.fields == {
        "kind": "nth_business_day",
        "n": -2,
        "times": ["18:00"],
        "tz": None,
        "holidays": ["DE", date(2026, 1, 29)],
        "weekend": "sat,sun",
        "roll": None,
    }
    assert dates(assert_round_trips(closing.starting(START).times(2)), 5) == ["2026-01-28", "2026-02-26"]
    assert dates(assert_round_trips(nth_business_day(3, weekend="")), 1) == ["2026-01-03"]


def test_a_month_with_no_business_day_has_no_tick():
    closed = [date(2026, 2, day) for day in range(1, 29)]
    assert dates(nth_business_day(1, "09:00", holidays=closed), 2) == ["2026-01-01", "2026-03-02"]


@pytest.mark.parametrize("n", [0, 32, -32, True, "last", "09:00"])
def test_a_bad_place_is_refused(n):
    with pytest.raises(InvalidValue, match=re.escape(f"nth_business_day: {n!r} is not a place in a month")):
        nth_business_day(n)


@pytest.mark.parametrize("timetable", [monthly(5).business_days("JP"), nth_business_day(1, holidays="JP") | monthly(9)])
def test_a_year_past_the_packages_data_is_refused(timetable):
    last = holidays.JP().end_year
    assert timetable.next_after(datetime(last, 6, 1, tzinfo=UTC)).year == last
    with pytest.raises(InvalidValue, match=f"knows JP only through {last}, and not in {last + 1}"):
        timetable.next_after(datetime(last, 12, 31, tzinfo=UTC))
