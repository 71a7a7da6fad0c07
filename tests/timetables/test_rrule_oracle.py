"""Recurrence rules against dateutil's own expansion from their start, in zones with odd changes."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest
from dateutil.rrule import rrulestr

from tests.timetables.oracles import ODD_ZONES, assert_round_trips, assert_ticks, first_reached, ms, shown_at
from tickonce import InvalidValue, rrule
from tickonce.values.times import zone

CODES = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
DAYS_CHECKED = {
    "YEARLY": 9000,
    "MONTHLY": 2000,
    "WEEKLY": 900,
    "DAILY": 500,
    "HOURLY": 40,
    "MINUTELY": 4,
    "SECONDLY": 2,
}


def basic(when):
    return f"{when:%Y%m%dT%H%M%S}"


def random_parts(chance):
    """Parts that dateutil reads as RFC 5545 does, and that leave it something to find."""

    def some(values, most=3):
        return ",".join(map(str, chance.sample(list(values), chance.randint(1, most))))

    frequency = chance.choice([*DAYS_CHECKED, "YEARLY", "MONTHLY", "WEEKLY"])
    # dateutil searches until the year 9999 for a step that the week and the day never meet.
    intervals = {"HOURLY": [1, 5, 11, 25], "MINUTELY": [11, 13, 79], "SECONDLY": [79, 3601]}.get(
        frequency, [1, 1, 2, 3, 5]
    )
    month_days, numbered = some([1, 2, 13, 28, 31, -1, -3]), [f"{n}{code}" for n in (1, 2, -1, -2, 5) for code in CODES]
    choices = [{}, {"BYDAY": some(CODES, 5)}]
    if frequency in ("YEARLY", "MONTHLY"):
        choices += [{"BYDAY": some(numbered)}, {"BYDAY": some(CODES), "BYMONTHDAY": month_days}]
    if frequency in ("YEARLY", "MONTHLY", "DAILY"):
        choices += [{"BYMONTHDAY": month_days}]
    if frequency == "YEARLY":
        weeks = some([1, 2, 20, 50, 51, -1])  # in some years, dateutil takes the end of week 52 for week 53
        choices += [{"BYYEARDAY": some([1, 60, 200, 366, -1, -366])}, {"BYWEEKNO": weeks, "BYDAY": some(CODES)}]
        choices += [{"BYWEEKNO": weeks}]
    parts = {
        "FREQ": frequency,
        "INTERVAL": chance.choice(intervals),
        "WKST": chance.choice(CODES),
        **chance.choice(choices),
    }
    if DAYS_CHECKED[frequency] > 100 and not {"BYYEARDAY", "BYWEEKNO"} & parts.keys() and chance.random() < 0.3:
        parts["BYMONTH"] = f"{some([1, 3, 10, 12])},{some(range(1, 13))}"
    for name, values in (("BYHOUR", [0, 1, 2, 3, 9, 23]), ("BYMINUTE", [0, 15, 45]), ("BYSECOND", [0, 30, 59])):
        if chance.random() < 0.3:
            parts[name] = some(values)
    if any(name.startswith("BY") for name in parts) and chance.random() < 0.35:
        parts["BYSETPOS"] = f"{chance.choice([1, -1])},{some([1, 2, 3, -1, -2, 7], 2)}"
    return parts


def expansion(parts, start):
    """The naive times of a rule with no end."""
    text = ";".join(f"{name}={value}" for name, value in parts.items())
    if parts["FREQ"] != "WEEKLY" or "BYSETPOS" not in parts:
        return rrulestr(text, dtstart=start)
    # dateutil cuts the first week short before it picks from it. The RFC picks from the whole week.
    earlier = start - timedelta(weeks=parts["INTERVAL"])
    return (each for each in rrulestr(text, dtstart=earlier) if each >= start)


def names_its_times(parts):
    frequency = parts["FREQ"]
    if frequency == "HOURLY":
        return "BYHOUR" in parts or parts["INTERVAL"] >= 24
    return DAYS_CHECKED[frequency] > 100 or {"BYHOUR", "BYMINUTE"} <= parts.keys()


def next_change(local, since):
    days = (since + timedelta(days=n) for n in range(400))
    return next((day for day in days if local.utcoffset(day) != local.utcoffset(since)), since)


def check(seed):
    chance = random.Random(seed)
    parts, tz = random_parts(chance), chance.choice(ODD_ZONES)
    local, length = zone(tz), timedelta(days=DAYS_CHECKED[parts["FREQ"]])
    start = datetime(2024, 1, 1) + timedelta(days=chance.randrange(1500), minutes=chance.choice([0, 150, 540, 1410]))
    if length.days < 100:
        start = next_change(local, start) - timedelta(days=1, seconds=chance.randrange(86400))
    times = list(takewhile((start + length + timedelta(days=2)).__gt__, islice(expansion(parts, start), 100_000)))
    ending = chance.choice(["", "COUNT", "UNTIL"]) if times else ""
    if ending:
        times = times[: chance.randint(1, len(times))]
        parts[ending] = len(times) if ending == "COUNT" else basic(times[-1])
    if parts["FREQ"] == "YEARLY" and "BYWEEKNO" in parts:  # dateutil takes what must be spelt out here
        parts.setdefault("BYDAY", ",".join(CODES))
    if parts["FREQ"] == "YEARLY" and "BYMONTHDAY" in parts:
        parts.setdefault("BYMONTH", ",".join(map(str, range(1, 13))))
    lines = [f"DTSTART:{basic(start)}", "RRULE:" + ";".join(f"{name}={value}" for name, value in parts.items())]
    if len(times) > 3 and chance.random() < 0.5:
        added = [start + timedelta(minutes=chance.randrange(-600, length.days * 1440)) for _ in range(3)] + times[:1]
        excluded, day_off = chance.sample(times + added, 3), chance.choice(times).date()
        lines += [f"RDATE:{','.join(map(basic, added))}", *(f"EXDATE:{basic(each)}" for each in excluded)]
        lines += [f"EXDATE;VALUE=DATE:{day_off:%Y%m%d}"]
        times = [each for each in times + added if each not in excluded and each.date() != day_off]
    if names_its_times(parts):
        ticks = [first_reached(each, local) for each in times]
    else:
        ticks = [tick for each in times for tick in shown_at(each, local)]
    try:
        timetable = rrule("\n".join(lines), tz=tz)
    except InvalidValue as error:
        assert ("never fires" in str(error), ticks) == (True, []), error
        return False
    begins = ms(start.replace(tzinfo=UTC))
    assert_ticks(
        assert_round_trips(timetable), ticks, begins - 3 * 86_400_000, begins + length.days * 86_400_000, chance
    )
    if ending and ticks and lines[-1].startswith("RRULE"):
        assert (timetable.after(max(ticks), 0), timetable.at_or_before(2**47, 0)) == (None, max(ticks))
    return bool(ticks)


@pytest.mark.parametrize("seed", range(8))
def test_random_rules_fire_when_dateutil_says(seed):
    assert sum(check(seed * 1000 + case) for case in range(25)) >= 20


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=DAILY;INTERVAL=11",
        "FREQ=WEEKLY;INTERVAL=3;WKST=SU;BYDAY=SU,WE",
        "FREQ=MONTHLY;INTERVAL=7;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
        "FREQ=YEARLY;INTERVAL=2;BYWEEKNO=1,53;BYDAY=FR,SA",
        "FREQ=HOURLY;INTERVAL=101",
    ],
)
def test_a_rule_from_1990_keeps_its_phase_into_the_next_century(rule):
    start, since = datetime(1990, 5, 17, 9, 30, tzinfo=UTC), datetime(2095, 1, 1, tzinfo=UTC)
    expected = rrulestr(rule, dtstart=start).between(since, datetime(2110, 1, 1, tzinfo=UTC))
    assert rrule(rule, start=start).upcoming(len(expected), since) == expected


def test_rolled_ticks_of_days_with_different_times_are_all_kept():
    text = "DTSTART:20270101T090000\nRRULE:FREQ=DAILY;COUNT=4\nRDATE:20270102T120000\nEXDATE:20270104T090000"
    ticks = rrule(text).business_days(roll="forward").upcoming(9, datetime(2026, 1, 1, tzinfo=UTC))
    assert [f"{tick:%a %H}" for tick in ticks] == ["Fri 09", "Mon 09", "Mon 12"]
