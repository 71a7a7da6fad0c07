"""The day that a tick had before `roll`, or a jump of the clocks, moved it."""

from typing import Final

from tickonce.timetables.offsets import local_day, wall_time
from tickonce.timetables.search import Search
from tickonce.timetables.wallclock import WallClock
from tickonce.values.times import DAY

LONGEST_ROLL: Final = 14 * DAY


def day_before_moving(search: Search, tick: int, anchor: int) -> int:
    """The local day that a tick of one rule stands for."""
    rule, zone, phase = search.rule, search.zone, search.phase or anchor
    day, time = divmod(wall_time(zone, tick), DAY)
    if not isinstance(rule, WallClock):
        return day
    if time == 0 and wall_time(zone, tick - 1) % DAY != DAY - 1:
        # The clocks have jumped to midnight. Unless the rule ticks at midnight, its time was among those skipped.
        at_midnight = any(times[0] == 0 for _, times in rule.days(day - 14, day + 14, False, phase, zone) if len(times))
        day = day if at_midnight else local_day(zone, tick - 1)
    if (rolling := search.filters.rolling) is None:
        return day
    landing = rolling.moved(day)
    [sources] = rolling.sources(landing, landing + 1, False)
    days = (each for each, _ in rule.days(sources.start, sources.stop, True, phase, zone))
    allowed = list(filter(search.filters.allows, days))
    met = list(filter(search.dated.allows, allowed)) or allowed  # an earlier timetable's tick may be out of bounds
    # Where several ticks meet, the one that has not moved keeps its day. If all have moved, the latest does.
    return met[0] if met and day not in met else day
