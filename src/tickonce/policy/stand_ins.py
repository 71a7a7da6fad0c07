"""Which of a timetable's ticks have had their work done by ticks under an earlier zone, day or time."""

from collections.abc import Mapping
from typing import Final

from tickonce.policy.formats import Entry
from tickonce.timetables import Timetable
from tickonce.timetables.offsets import local_day, reached, wall_time
from tickonce.timetables.periods import Periods, nearest
from tickonce.values.times import DAY, HOUR, zone

LocalTimes = Mapping[int, int | None]
"""Ticks, each with the time on the wall clock that it stood for, if that is known."""

_WESTMOST: Final = -12 * HOUR
_EASTMOST: Final = 14 * HOUR
_ZONES_APART: Final = _EASTMOST - _WESTMOST


def local_time(timetable: Timetable, tick: int, tz: str = "") -> int:
    """The time on the wall clock that a tick stands for: that before any `roll`, which may leave its period."""
    local = wall_time(zone(tz) if tz else timetable.zone, tick)
    if timetable.filters.rolling and (periods := Periods.of(timetable)) and periods.plain.after(tick - 1, 0) != tick:
        own = _closest(timetable, 0, reached(timetable.zone, local))
        if own is not None and local_day(timetable.zone, own) == local // DAY:
            return wall_time(timetable.zone, nearest(periods.plain, own, 0) or own)
    return local


def logged_time(timetable: Timetable, tick: int, entry: Entry) -> int | None:
    return entry.unrolled or (local_time(timetable, tick, entry.tz) if entry.tz else None)


def stand_ins(timetable: Timetable, anchor: int, ticks: LocalTimes) -> set[int]:
    """The timetable's ticks that are for the same work as one of these, without being that tick."""
    periods, found = Periods.of(timetable), set()
    for tick, local in ticks.items() if timetable.names_times else ():
        time = _guess(timetable, anchor, tick) if local is None else reached(timetable.zone, local)
        if periods is None:
            own = _closest(timetable, anchor, time)
        else:
            own = periods.tick_in(periods.holding(time))
            own = nearest(timetable, own, anchor) if timetable.filters.rolling else own
        if own is not None and own != tick:
            found.add(own)
    return found


def _closest(timetable: Timetable, anchor: int, time: int) -> int | None:
    """One on the same date comes first."""
    around = filter(None, (timetable.at_or_before(time, anchor), timetable.after(time, anchor)))
    near, date = [tick for tick in around if abs(tick - time) <= _ZONES_APART], local_day(timetable.zone, time)
    return min(near, key=lambda tick: (local_day(timetable.zone, tick) != date, abs(tick - time)), default=None)


def _guess(timetable: Timetable, anchor: int, tick: int) -> int:
    """Rows from older releases name no zone. Only that is taken to have changed, if some zone would explain it."""
    closest = nearest(timetable, tick, anchor)
    if closest is not None and _WESTMOST <= wall_time(timetable.zone, closest) - tick <= _EASTMOST:
        return reached(timetable.zone, local_time(timetable, closest))
    return tick
