"""Starts, ends, every=, business days and fields, as a user calls them."""

import re
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import holidays
import pytest

from tests.timetables.oracles import assert_round_trips
from tickonce import InvalidValue, at, cron, daily, every, hourly, monthly, quarterly, rrule, weekly, yearly
from tickonce.timetables.timetable import is_arithmetic

SATURDAY = datetime(2027, 1, 2, 12, tzinfo=UTC)
MARCH = date(2027, 3, 1)
MAY = date(2027, 5, 1)  # a Saturday


@pytest.mark.parametrize(
    ("timetable", "expected"),
    [
        (monthly(15, "09:00").starting(MARCH).times(3), "03-15T09 04-15T09 05-15T09"),
        (monthly(15).starting(date(2026, 11, 1)).times(4), "01-15T00 02-15T00"),
        (daily("09:00").times(2), "01-03T09 01-04T09"),
        (daily("00:00", "23:00", tz="Asia/Tokyo").starting(MARCH).until(MARCH), "03-01T00 03-01T23"),
        (hourly().starting(SATURDAY + timedelta(hours=2)).until(SATURDAY + timedelta(hours=3)), "01-02T14 01-02T15"),
        (daily().until(datetime.combine(date(2027, 1, 3), time.max, UTC)), "01-03T00"),
        (daily().times(9).until(date(2027, 1, 4)), "01-03T00 01-04T00"),
        (daily().starting(date(2020, 1, 1)).until(date(2021, 1, 1)), ""),
        (daily().starting(MAY).starting(MARCH).times(5).times(1), "03-01T00"),
        (every("14d").starting(SATURDAY - timedelta(days=15)).times(4), "01-15T12 01-29T12"),
        (every("7d").starting(MARCH).on("mon").times(2), "03-01T00 03-08T00"),
        (every("1h").times(2), "01-02T13 01-02T14"),
        (every("9d", from_finish=True).starting(date(2027, 1, 4)).until(date(2027, 1, 20)), "01-04T00 01-13T00"),
        (every("1h", from_finish=True).business_days().until(datetime(2027, 1, 4, tzinfo=UTC)), "01-04T00"),
        (weekly("tue", every=2).starting(date(2027, 1, 5)).times(2), "01-05T00 01-19T00"),
        (weekly("tue", every=2).starting(date(2027, 1, 6)).times(1), "01-19T00"),
        (monthly(31, every=5).starting(date(2026, 9, 1)).times(3), "02-28T00 07-31T00"),
        (monthly(1).business_days().starting(MAY).times(1), "06-01T00"),
        (monthly(1).business_days(roll="forward").starting(MAY).times(1), "05-03T00"),
        (monthly(1).business_days(roll="back").starting(MAY).times(2), "04-30T00 06-01T00"),
        (monthly(1, every=2).starting(MAY).business_days(roll="back").times(2), "04-30T00 07-01T00"),
        (monthly(1).business_days(roll="back").starting(datetime(2027, 5, 1, tzinfo=UTC)).times(1), "06-01T00"),
        (monthly(1).business_days(roll="back").starting(MARCH).until(date(2027, 4, 30)), "03-01T00 04-01T00"),
        (monthly(30).business_days(roll="back").starting(MAY).times(1), "05-28T00"),
        (monthly("last").business_days(roll="forward").until(date(2027, 1, 31)), "02-01T00"),
        (monthly("last").business_days(roll="forward").starting(MARCH).times(1), "03-31T00"),
        (every("14d").starting(MAY).business_days(roll="back").times(2), "04-30T00 05-14T00"),
        (rrule("FREQ=MONTHLY;COUNT=2", start=MAY).business_days(roll="back"), "04-30T00 06-01T00"),
        (rrule("FREQ=DAILY", start=date(2027, 1, 1)).times(3), "01-03T00"),
        (rrule("FREQ=DAILY;INTERVAL=3", start=MARCH).starting(date(2027, 3, 2)).times(1), "03-04T00"),
        (daily("09:00").business_days(roll="forward").times(2), "01-04T09 01-05T09"),
        (yearly("mar", 29).business_days("DE", roll="back").times(1), "03-25T00"),  # Easter Monday, past Good Friday
        (daily().on("fri").business_days("NYSE", roll="back").starting(date(2027, 3, 20)).times(1), "03-25T00"),
        (daily().business_days("SA").times(1), "01-03T00"),
        (daily().business_days(date(2027, 1, 4), weekend="").times(2), "01-03T00 01-05T00"),
    ],
    ids=str,
)
def test_all_the_ticks_that_are_left(timetable, expected):
    ticks = assert_round_trips(timetable).upcoming(20, SATURDAY)
    assert [f"{tick:%Y-%m-%dT%H}" for tick in ticks] == [f"2027-{tick}" for tick in expected.split()]


def test_a_start_and_an_end_with_microseconds_keep_the_grids_last_tick():
    start = SATURDAY.replace(microsecond=1500)
    assert len(every("1h").starting(start).until(start + timedelta(hours=2)).upcoming(9, SATURDAY)) == 3


def test_a_date_takes_the_schedulers_zone():
    tokyo = every("1d").starting(MARCH).in_zone("Asia/Tokyo")
    assert tokyo.next_after(SATURDAY) == datetime(2027, 3, 1, tzinfo=ZoneInfo("Asia/Tokyo"))


def test_a_start_or_an_end_may_be_centuries_away():
    assert daily(tz="Europe/Paris").starting(date(8000, 1, 1)).next_after(SATURDAY).year == 8000
    assert daily().until(date(1980, 1, 1)).at_or_before(2**47, 0) == datetime(1980, 1, 1, tzinfo=UTC).timestamp() * 1000
    assert yearly(tz="Europe/Paris").starting(MARCH).times(1_000_000).next_after(SATURDAY).year == 2028


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: daily().starting("2027-03-01"), "starting: '2027-03-01' is not a date or a datetime"),
        (lambda: daily().until(datetime(2027, 3, 1)), "until: 2027-03-01T00:00:00 has no time zone"),
        (lambda: daily().until(date.max), "until: 9999-12-31 is out of range"),
        (lambda: daily().starting(MAY).until(MARCH), "no tick from its start to its end"),
        (lambda: monthly(15).until(date(2027, 3, 14)).starting(MARCH), "no tick from its start to its end"),
        (lambda: daily().starting(MAY).until(MAY).business_days(), "no tick from its start to its end"),
        (lambda: rrule("FREQ=DAILY", start=MAY).until(MARCH), "no tick from its start to its end"),
        (lambda: rrule("FREQ=DAILY;COUNT=2", start=MARCH).starting(MAY), "never fires: from that start"),
        (lambda: daily().times(0), "times: 0 is not a number of ticks"),
        (lambda: daily().times(True), "times: True is not"),
        (lambda: daily().times(10**7), "1 to 1,000,000"),
        (lambda: at(SATURDAY).until(MAY), "takes no starting, until or times"),
        (lambda: at(SATURDAY).business_days(), "takes no filters"),
        (lambda: every("1h", from_finish=True).times(2), "End it with until()"),
        (lambda: weekly(every=0), "weekly: every=0 is not a number of weeks"),
        (lambda: yearly(every=51), "Give 1 to 50"),
        (lambda: weekly(every=2).next_after(SATURDAY), "Add a start"),
        (lambda: weekly(every=2, tz="UTC").times(3).in_zone("UTC"), "Add a start"),
        (lambda: daily(every=7).on("tue").starting(MARCH), "never fires: from that start"),
        (lambda: every("14d").business_days(), "put starting() before the filters"),
        (lambda: every("14d").starting(MAY).business_days(), "never fires: from that start"),
        (lambda: every("1h").business_days(roll="back"), "Leave roll out"),
        (lambda: every("9d", from_finish=True).business_days(roll="back"), "Leave roll out"),
        (lambda: rrule("FREQ=HOURLY", start=MAY).business_days(roll="back"), "Leave roll out"),
        (lambda: every("1h", from_finish=True).on("sat").business_days(), "all of its days are the weekend"),
        (lambda: weekly("sat").business_days(), "none of its days passes"),
        (lambda: yearly("dec", 25).business_days("DE"), "none of its days passes"),
        (lambda: daily().business_days(roll="back").on("mon"), "Put it first"),
        (lambda: daily().business_days().business_days("DE"), "in one call"),
        (lambda: daily().business_days(roll="backward"), "Did you mean 'back'?"),
        (lambda: daily().business_days(weekend="mon-sun"), "the whole week"),
        (lambda: daily().business_days(weekend=[5, 6]), "weekend: [5, 6] does not name days"),
        (lambda: daily().business_days("Germany"), "'Germany' is not a calendar"),
        (lambda: daily().business_days("MON"), "'MON' is not a calendar"),
        (lambda: daily().business_days("DE-XX"), "DE has no subdivision 'XX'. It has BB, BE"),
        (lambda: daily().business_days(["DE", "SA"]), "DE and SA have different weekends"),
        (lambda: daily().business_days("24.12.2027"), "'24.12.2027' is not a date"),
        (lambda: daily().business_days([SATURDAY]), "Give a date with no time"),
        (lambda: daily().business_days(5), "5 is not a holiday"),
        (lambda: daily().business_days(holidays.DE()), "Give its name"),
        (lambda: daily().business_days(MAY + timedelta(n) for n in count()), "over 2,000 holidays"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        make()


def test_the_largest_timetable_can_be_stored():
    times = [time(minute // 60, minute % 60, 1) for minute in range(1440)]
    assert_round_trips(daily(*times).business_days([MAY + timedelta(n) for n in range(2000)], roll="forward"))


def test_without_the_holidays_package_only_its_names_are_refused():
    code = """
import sys; sys.modules["holidays"] = None
from tickonce import ConfigurationError, InvalidValue, daily, timetables
daily().business_days("2027-12-24").upcoming(1)
try: daily().business_days("DE")
except ConfigurationError as error: print(error)
try: timetables.from_spec("daily 00:00;weekend=sat,sun;holidays=DE")
except InvalidValue as error: print(error)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).count("tickonce[holidays]") == 2


@pytest.mark.parametrize(
    ("timetable", "fields"),
    [
        (hourly(15), {"kind": "hourly", "minute": 15}),
        (daily("17:30", time(9)), {"kind": "daily", "times": ["09:00", "17:30"], "every": 1}),
        (weekly("thu,mon", every=2), {"kind": "weekly", "days": "mon,thu", "times": ["00:00"], "every": 2}),
        (monthly(31), {"kind": "monthly", "day": "last", "times": ["00:00"], "every": 1}),
        (quarterly(15, month=2), {"kind": "quarterly", "month": 2, "day": 15, "times": ["00:00"]}),
        (yearly("apr", 6), {"kind": "yearly", "month": 4, "day": 6, "times": ["00:00"], "every": 1}),
    ],
    ids=str,
)
def test_fields_are_a_forms_arguments(timetable, fields):
    assert timetable.fields == fields | {"tz": None}


def test_fields_have_the_filters_and_bounds_too():
    timetable = hourly(tz="Asia/Tokyo").on("mon-sat").between("09:00", "17:00").business_days(["JP", MAY], roll="back")
    assert timetable.starting(MARCH).until(SATURDAY + timedelta(days=99)).times(3).fields == {
        "kind": "hourly", "minute": 0, "tz": "Asia/Tokyo", "on": "mon-sat", "between": ("09:00", "17:00"),
        "holidays": ["JP", MAY], "weekend": "sat,sun", "roll": "back",
        "starting": MARCH, "until": SATURDAY + timedelta(days=99), "count": 3,
    }  # fmt: skip
    breaks = [("01:00", "02:00"), ("03:00", "04:00")]
    assert hourly().unless_between(*breaks[0]).unless_between(*breaks[1]).fields["unless_between"] == breaks
    others = (cron("0 9 * * *"), every("1h"), at(SATURDAY), rrule("FREQ=DAILY", start=MAY))
    assert [other.fields for other in others] == [None] * 4


@pytest.mark.parametrize(
    ("timetable", "in_utc", "in_paris"),
    [
        (daily().business_days("DE"), False, False),
        (every("1h").business_days("DE"), False, False),
        (monthly().business_days("DE", roll="back"), False, False),
        (daily().business_days(MAY), True, False),
        (every("1h").business_days(), True, False),
        (every("1h").starting(MAY), True, False),
        (every("1h").until(MAY), True, False),
        (every("1h").starting(SATURDAY).times(3), True, True),
        (rrule("FREQ=HOURLY", start=MAY), True, False),
    ],
    ids=str,
)
def test_what_needs_zone_data_or_the_holidays_package_is_not_arithmetic(timetable, in_utc, in_paris):
    assert [is_arithmetic(timetable.in_zone(tz)) for tz in ("UTC", "Europe/Paris")] == [in_utc, in_paris]
