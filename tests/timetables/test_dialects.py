"""Expressions from other tools mean what they did there, or are refused with the fix. The cases are model-labelled."""

import random
import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta

import pytest
import pytz
from dateutil import tz

from tests.timetables.oracles import assert_round_trips
from tickonce import InvalidValue, at, cron, daily, every

NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("dialect", "expression", "ours"),
    [
        ("quartz", "0 0 9 ? * 2-6", cron("0 9 * * mon-fri")),
        ("quartz", "0 0 9 ? * MON-FRI *", cron("0 9 * * mon-fri")),
        ("spring", "0 0 9 1,15 * 6#1", cron("0 9 1 * *").on("sat")),
        ("spring", "0 0 9 1,15 * MON,FRI#3", cron("0 9 1,15 * *").on("mon") | cron("0 9 15 * *").on("fri")),
        ("spring", "0 0 9 1 JAN/3 ?", cron("0 9 1 1/3 *")),
        ("quartz", "0 0 9 ? * 1", cron("0 9 * * sun")),
        ("quartz", "0 0 9 ? * L", cron("0 9 * * sat")),
        ("quartz", "0 0 9 ? * 6L", cron("0 9 * * friL")),
        ("quartz", "0 0 9 ? * 6#3", cron("0 9 * * fri#3")),
        ("quartz", "0 0 9 ? * 2/2", cron("0 9 * * mon,wed,fri")),
        ("quartz", "0 0 9 ? * */2", cron("0 9 * * sun,tue,thu,sat")),
        ("quartz", "0 0 9 ? * 7-1", cron("0 9 * * sun,sat")),
        ("quartz", "/15 /5 * L * ?", cron("*/15 */5 * L * *")),
        ("spring", "0 0 9 ? * 2-6", cron("0 9 * * tue-sat")),
        ("spring", "0 0 9 * * 7", cron("0 9 * * sun")),
        ("spring", "0 0 9 * * */2", cron("0 9 * * 0-1,3,5")),
        ("spring", "0 0 9 13 * FRI", cron("0 9 13 * *").on("fri")),
        ("spring", "0 0 9 1-7 * SAT-MON", cron("0 9 1-7 * *").on("sat-mon")),
        ("spring", "@daily", cron("0 0 * * *")),
        ("aws", "0 9 * * ? *", cron("0 9 * * *")),
        ("aws", "cron(0/15 8-17 ? * 2-6 *)", cron("0/15 8-17 * * mon-fri")),
        ("aws", "rate(5 minutes)", every("5m")),
        ("spring", "0 0/15 0/1 * * ?", cron("0 0/15 * * * *", dialect="spring")),
        ("aws", "rate(1 day)", every("24h")),
        (None, "0 0 9 ? * MON-FRI", cron("0 9 * * 1-5")),
        (None, "0 0 9 ? * MON#2", cron("0 9 * * 1#2")),
        (None, "@every 1h30m", every("90m")),
        (None, "CRON_TZ=UTC 5 * * * *", cron("5 * * * *", "UTC")),
        (None, "TZ=Asia/Tokyo @daily", cron("0 0 * * *", "Asia/Tokyo")),
    ],
)
def test_meanings(dialect, expression, ours):
    assert assert_round_trips(cron(expression, dialect=dialect)) == ours


@pytest.mark.parametrize(
    ("dialect", "expression", "message"),
    [
        (None, "0 0 9 ? * 2-6", 'Write day names, such as MON-FRI; or pass dialect="quartz"'),
        (None, "0 9 ? * MON,6L", "could count Sunday as 1"),
        (None, "0 0 9 ? * */2", "could count Sunday as 1"),
        (None, "0 9 * * ? *", 'dialect="aws"'),
        (None, "0 9 ? * MON *", 'dialect="aws"'),
        (None, "0 9 1 1 * 2027", 'dialect="aws"'),
        (None, "cron(0 9 * * ? *)", 'dialect="aws"'),
        (None, "rate(5 minutes)", 'dialect="aws"'),
        (None, "0 0 9 * * ? 2027", 'dialect="quartz"'),
        (None, "H * * * *", 'Write "0 * * * *", and give the job spread="1h"'),
        (None, "H/15 9-17 * * *", 'Write "*/15 9-17 * * *", and give the job spread="15m"'),
        (None, "H H(2-7) H * *", 'Write "0 2 1 * *", and give the job spread="6h"'),
        (None, "0~30 3 * * *", 'Write "0 3 * * *", and give the job spread="31m"'),
        (None, "@every day", "is not a duration"),
        (None, "CRON_TZ=Paris 0 9 * * *", 'Did you mean "Europe/Paris"'),
        (None, "0 9 L-31 * *", "'L-31' is not a valid day-of-month field"),
        (None, "0 9 30W 2 *", "never fires"),
        ("quartz", "0 9 * * *", "expected 6 fields (second minute"),
        ("quartz", "0 0 9 ? * 0", "It takes 1 (Sunday) to 7"),
        ("quartz", "0 0 9 13 * 6", "not both '13' and '6'"),
        ("quartz", "0 0 9 * * ? 27", "'27' is not a valid year field"),
        ("quartz", "0 0 9 * * ? 2030-2027", "not a valid year field"),
        ("quartz", "0 0 9 29 2 ? 2027", "never fires"),
        ("spring", "0 0 9 * * ? 2027", "expected 6 fields"),
        ("spring", "0 0 9 1-7 * 5L", "Spring needs both '1-7' and '5L' to match"),
        ("spring", "0 0 9 15 * 6#1", "never fires: Spring needs both"),
        ("spring", "0 0 9 28W * ?", "Spring lets '28W' stray"),
        ("quartz", "0 0 9 31W * ?", "Quartz lets '31W' stray"),
        ("quartz", "0 0 9 1 JAN/3 ?", "Quartz ignores a step after a name, as in 'JAN/3'"),
        ("quartz", "0 0 9 ? * MON-FRI/2", "Quartz ignores a step"),
        *(
            (None, text, "systemd's OnCalendar")
            for text in (
                "OnCalendar=daily",
                "weekly",
                "Mon..Fri 09:30",
                "*-*-01",
                "Sat *-*~03",
                "*:0/15",
                "Mon,Thu 9:00",
            )
        ),
        ("aws", "rate(2 weeks)", "minutes, hours or days"),
        ("aws", "at(2027-01-01T09:00:00)", "Write at(datetime("),
        ("Quartz", "0 0 9 * * ?", "Did you mean 'quartz'?"),
    ],
)
def test_refusals(dialect, expression, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        cron(expression, dialect=dialect)


def test_a_zone_in_the_expression_must_agree_with_tz():
    assert cron("CRON_TZ=UTC @daily", UTC).tz == "UTC"
    with pytest.raises(InvalidValue, match="names the zone UTC, but tz is Asia/Tokyo"):
        cron("CRON_TZ=UTC @daily", "Asia/Tokyo")


def test_years_limit_an_expression_however_far_apart():
    timetable = assert_round_trips(cron("0 9 1 1 ? 2005,2028/85", "Asia/Tokyo", dialect="aws"))
    assert [tick.year for tick in timetable.upcoming(9, NEW_YEAR)] == [2028, 2113, 2198]
    assert timetable.count(0, 2**47, 0) == 4
    assert cron("0 15 10 * * ? 2005", dialect="quartz").next_after(NEW_YEAR) is None


def nearest_weekday(day):
    """Saturday goes back and Sunday forward, unless that would leave the month."""
    step = {5: -1, 6: 1}.get(day.weekday(), 0)
    return day + timedelta(step if (day + timedelta(step)).month == day.month else -2 * step)


@pytest.mark.parametrize("term", ["1W", "15W", "30W", "31W", "L-1", "L-2", "L-29", "L-3W"])
def test_days_counted_from_the_end_or_moved_to_a_weekday(term):
    expected, number = [], int(term.strip("LW"))
    for year, month in ((year, month) for year in range(2027, 2056) for month in range(1, 13)):
        length = monthrange(year, month)[1]
        if 1 <= (day := number if number > 0 else length + number) <= length:
            expected.append(nearest_weekday(date(year, month, day)) if "W" in term else date(year, month, day))
    assert [tick.date() for tick in cron(f"0 9 {term} * *").upcoming(len(expected), NEW_YEAR)] == expected


def test_a_range_that_wraps_goes_round_the_clock():
    chance = random.Random(0)
    for _ in range(100):
        first, last, step = chance.randrange(24), chance.randrange(24), chance.randint(1, 5)
        hours = [first]
        while hours[-1] != last:
            hours.append((hours[-1] + 1) % 24)
        ticks = cron(f"30 {first}-{last}/{step} * * *").upcoming(48, NEW_YEAR)
        assert {tick.hour for tick in ticks} == set(hours[::step])


def test_other_libraries_zones_are_read_by_name_or_as_fixed_offsets():
    zones = [pytz.timezone("Europe/Paris"), pytz.utc, pytz.FixedOffset(-90), tz.UTC, tz.tzoffset(None, 7200)]
    assert [daily(tz=zone).tz for zone in zones] == ["Europe/Paris", "UTC", "-01:30", "UTC", "+02:00"]
    assert at(zones[0].localize(datetime(2027, 7, 1, 9))).spec == "at 2027-07-01T07:00:00Z;tz=Europe/Paris"
    with pytest.raises(InvalidValue, match="has no name to store"):
        daily(tz=tz.tzlocal())
