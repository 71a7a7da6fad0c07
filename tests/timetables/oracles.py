"""Slow and plain ways to list ticks, which share no code with the timetables."""

import pickle
import sys
import zoneinfo
from bisect import bisect_right
from datetime import UTC, datetime, timedelta

from tickonce import timetables

ODD_ZONES = [
    *("UTC", "-03:30", "Europe/Paris", "America/New_York", "Pacific/Kiritimati", "Asia/Kathmandu"),
    "Australia/Lord_Howe",  # changes by half an hour
    "America/Santiago",  # at midnight
    "Africa/Cairo",
    "Antarctica/Troll",  # by two hours
    "America/Nuuk",  # its gap ends on the next day
]


def ms(when):
    return round(when.timestamp() * 1000)


def wall(tick, zone):
    return datetime.fromtimestamp(tick / 1000, zone).replace(tzinfo=None)


def shown_at(time, zone):
    """Each instant at which the clock shows a naive time: none in a gap, and two in a fold."""
    passes = {ms(time.replace(tzinfo=zone, fold=fold)) for fold in (0, 1)}
    return sorted(tick for tick in passes if wall(tick, zone) == time)


def first_reached(time, zone):
    """The instant at which the clock first shows a naive time, or the end of the gap that it lies in."""
    while not (passes := shown_at(time, zone)):
        time = time.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return passes[0]


def midnight(day, zone):
    return first_reached(datetime(day.year, day.month, day.day), zone)


def assert_ticks(timetable, ticks, start, end, chance, anchor=0):
    """Check that next, previous and count all see these ticks after `start` and up to `end`, and no others."""
    ticks = sorted({tick for tick in ticks if start < tick <= end})
    near = [tick + shift for tick in (*ticks[:3], *ticks[-3:], *ticks[:: len(ticks) // 8 + 1]) for shift in (-1, 0)]
    assert timetable.count(start, end, anchor) == len(ticks), timetable
    for moment in (start, end, *near, *(chance.randrange(start, end) for _ in range(4))):
        passed, context = bisect_right(ticks, moment), (timetable, datetime.fromtimestamp(moment / 1000, UTC))
        following, last = timetable.after(moment, anchor), timetable.at_or_before(moment, anchor)
        assert following == ticks[passed] if passed < len(ticks) else following is None or following > end, context
        assert last == ticks[passed - 1] if passed else last is None or last <= start, context
        assert timetable.count(start, moment, anchor) == passed, context
    walked, tick = [], start
    while len(walked) < 300 and (tick := timetable.after(tick, anchor)) is not None and tick <= end:
        walked.append(tick)
    assert walked == ticks[:300], timetable


def assert_round_trips(timetable):
    assert (
        eval(repr(timetable), {**vars(timetables), "datetime": sys.modules["datetime"], "zoneinfo": zoneinfo})
        == timetable
    )
    stored = pickle.loads(pickle.dumps(timetable))  # by way of its spec
    assert (stored, stored.describe(), stored.fields) == (timetable, timetable.describe(), timetable.fields)
    return stored
