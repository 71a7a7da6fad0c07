"""Which of a timetable's ticks have had their work done by ticks under an earlier zone, day or time."""

from collections.abc import Iterable
from typing import Final

from tickonce.policy.formats import Schedule
from tickonce.policy.rules import Rules
from tickonce.timetables import Timetable, from_spec
from tickonce.timetables.offsets import wall_time
from tickonce.timetables.periods import Periods, nearest
from tickonce.values.times import HOUR

_WESTMOST: Final = -12 * HOUR
_EASTMOST: Final = 14 * HOUR
_ZONES_APART: Final = _EASTMOST - _WESTMOST


def counterparts(schedule: Schedule, rules: Rules, known: Iterable[int]) -> dict[int, int]:
    """For each of the schedule's known ticks, the one of its timetable that stands for the same work.

    A tick does not say which zone it had, so one near the edge of a period could belong to either side. But under
    `missed="all"` no change skips or repeats a period, so the tick after it tells.
    """
    timetable, anchor = from_spec(schedule.timetable), schedule.anchor
    periods, found, later = Periods.of(timetable), {}, schedule.next
    for tick in sorted(known, reverse=True) if timetable.names_times else ():
        if (closest := nearest(timetable, tick, anchor)) is None:
            continue
        candidates = [closest] if abs(closest - tick) <= _ZONES_APART else []
        if periods is not None and closest != tick:
            candidates = _candidates(timetable, periods, anchor, tick, candidates)
        # The anchor is when it was stored. Before that, it may have been unscheduled for any length of time.
        if len(candidates) > 1 and rules.missed == "all" and later and not tick < anchor <= later:
            candidates = [each for each in candidates if timetable.after(each, anchor) == later] or candidates
        if candidates:
            later = found[tick] = candidates[0]
    return found


def _candidates(timetable: Timetable, periods: Periods, anchor: int, tick: int, near: list[int]) -> list[int]:
    """The likeliest first: a tick that is near if only the zone has changed, or else that of the same period."""
    shifts = (0,) if periods.kind == "daily" else (0, -_ZONES_APART, _ZONES_APART)
    by_period = [nearest(timetable, periods.tick_in(periods.holding(tick + shift)), anchor) or 0 for shift in shifts]
    if near and (timetable.filters.rolling or _WESTMOST <= wall_time(timetable.zone, near[0]) - tick <= _EASTMOST):
        return near + by_period
    return by_period + near
