"""`Period`, and the unit that each spelling of a timetable has."""

import pickle
from datetime import UTC, date, datetime, timedelta

import pytest

from tickonce import InvalidValue, Period, at, cron, daily, every, hourly, monthly, quarterly, rrule, weekly, yearly
from tickonce.timetables import from_spec

PERIODS = [
    ("2027-01-04", "day", date(2027, 1, 4), date(2027, 1, 5)),
    ("2028-02-29", "day", date(2028, 2, 29), date(2028, 3, 1)),
    ("2027-W01", "week", date(2027, 1, 4), date(2027, 1, 11)),
    ("2026-W53", "week", date(2026, 12, 28), date(2027, 1, 4)),
    ("2025-W01", "week", date(2024, 12, 30), date(2025, 1, 6)),
    ("2027-01", "month", date(2027, 1, 1), date(2027, 2, 1)),
    ("2027-12", "month", date(2027, 12, 1), date(2028, 1, 1)),
    ("2027-Q1", "quarter", date(2027, 1, 1), date(2027, 4, 1)),
    ("2027-Q4", "quarter", date(2027, 10, 1), date(2028, 1, 1)),
    ("2027", "year", date(2027, 1, 1), date(2028, 1, 1)),
]


@pytest.mark.parametrize(("text", "unit", "start", "end"), PERIODS)
def test_a_period_reads_both_ways_and_holds_just_its_dates(text, unit, start, end):
    period = Period.parse(text)
    assert (str(period), period.unit, period.start, period.end) == (text, unit, start, end)
    days = [start - timedelta(days=1), start, end - timedelta(days=1), end]
    assert [Period.holding(unit, day) == period for day in days] == [False, True, True, False]
    assert eval(repr(period)) == pickle.loads(pickle.dumps(period)) == Period.parse(f" {text.lower()}\n") == period


def test_periods_of_one_unit_sort_by_date_and_no_two_units_are_equal():
    weeks = ["2026-W09", "2026-W53", "2027-W01"]
    assert [str(each) for each in sorted(map(Period.parse, reversed(weeks)))] == weeks
    assert len({Period.holding(unit, date(2024, 1, 1)) for unit in ("day", "week", "month", "quarter", "year")}) == 5


@pytest.mark.parametrize(
    "text",
    [
        *("", "January", "27-01", "2027-1", "2027-00", "2027-13", "2027-02-29", "2027-01-04T09:00", "2027/01", "0000"),
        *("2027-W00", "2027-W53", "2027-W1", "2027-Q0", "2027-Q5", "\uff12\uff10\uff12\uff17", 2027, None, b"2027"),
    ],
    ids=repr,
)
def test_what_is_no_period_is_refused_with_the_forms_that_are(text):
    with pytest.raises(InvalidValue, match=r"is not a period\. Write 2027-01-04, 2027-W01"):
        Period.parse(text)


def test_a_period_needs_a_unit_and_one_of_its_first_dates():
    with pytest.raises(InvalidValue, match="month"):
        Period.holding("months", date(2027, 1, 1))
    with pytest.raises(InvalidValue, match="No month begins on 2027-01-02"):
        Period("month", date(2027, 1, 2))


START = datetime(2027, 1, 1, 9, tzinfo=UTC)


def rule(text):
    return rrule(text, start=START)


UNITS = {
    None: [
        *(every("1d"), every("30d"), at(START), hourly(), daily("09:00", "17:00"), cron("0 9,17 1 * *")),
        *(rule("FREQ=HOURLY"), rule("FREQ=MONTHLY;BYHOUR=9,17"), hourly().between("09:00", "09:30")),
    ],
    "day": [
        *(daily("09:00"), cron("0 9 * * *"), cron("@daily"), rule("FREQ=DAILY"), cron("0 9 * * 1-5")),
        *(weekly("mon,thu"), cron("0 9 1,5 * *"), daily().on("mon"), daily(every=2).starting(START)),
        *(cron("0 9 1 * 1"), daily("02:30", tz="Europe/Paris"), daily().business_days()),
    ],
    "week": [
        *(weekly("fri"), weekly("sun", "23:59", tz="Pacific/Kiritimati"), weekly(every=2).starting(START)),
        *(cron("0 9 * * 5"), cron("@weekly"), rule("FREQ=WEEKLY"), rule("FREQ=DAILY;INTERVAL=7")),
        *(rule("FREQ=DAILY;BYDAY=FR"), cron("0 0 9 ? * 6", dialect="quartz"), cron("0 9 15,L * *")),
    ],
    "month": [
        *(monthly(1), monthly(31), monthly("last"), monthly(every=2).starting(START), cron("0 9 1 * *")),
        *(cron("0 9 31 * *"), cron("0 9 L * *"), cron("0 9 15W * *"), cron("0 9 * * tue#2"), cron("@monthly")),
        *(rule("FREQ=MONTHLY"), rule("FREQ=MONTHLY;BYDAY=2TU"), rule("FREQ=DAILY;BYMONTHDAY=1")),
        *(rule("FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1"), cron("cron(0 9 1 * ? *)", dialect="aws")),
        *(monthly(1).business_days(roll="back"), monthly(1).times(1), rule("FREQ=MONTHLY;COUNT=1")),
        *(monthly(1).starting(START).until(date(2027, 2, 2)), rule("FREQ=MONTHLY;UNTIL=20270102T000000Z")),
    ],
    "quarter": [quarterly(1), cron("0 9 1 */3 *"), cron("0 9 1 1,7 *"), rule("FREQ=MONTHLY;INTERVAL=3")],
    "year": [yearly(), yearly("feb", 29), cron("0 9 1 1 *"), cron("@yearly"), rule("FREQ=YEARLY")],
}


@pytest.mark.parametrize(("timetable", "unit"), [(each, unit) for unit in UNITS for each in UNITS[unit]], ids=repr)
def test_a_timetables_unit_does_not_depend_on_its_spelling_filters_or_bounds(timetable, unit):
    assert timetable.unit == from_spec(timetable.spec).unit == unit
