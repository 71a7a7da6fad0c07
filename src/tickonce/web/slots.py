"""The timeline's quarters of an hour, and which of them a timetable ticks in."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from functools import lru_cache
from math import gcd
from typing import Final

from tickonce import JobInfo, ScheduleInfo, Timetable
from tickonce.stores.contract import NEVER
from tickonce.values.times import HOUR, MINUTE, from_ms, to_ms

SLOT: Final = 15 * MINUTE
"""Every zone's offset is a multiple of it, so slots start on the quarter hour for every viewer."""


class Window:
    """Six hours back and 24 ahead. Its slots are numbered from 0."""

    current: Final = 6 * HOUR // SLOT
    size: Final = current + 24 * HOUR // SLOT + 1

    def __init__(self, now: datetime) -> None:
        self.now = now
        self.first = to_ms(now, "now") // SLOT - self.current
        """The number of slot 0, counted from 1970."""

    def slot(self, time: datetime) -> int:
        """Return the slot that holds a time, which may lie outside the window."""
        return int(time.timestamp() * 1000) // SLOT - self.first

    def time(self, slot: int) -> datetime:
        """Return the time at which a slot starts."""
        return from_ms((self.first + slot) * SLOT)

    def hours(self, zone: tzinfo, step: int) -> dict[int, datetime]:
        """Return the slots that start on every nth hour of a zone's clock, with their times there."""
        starts = ((slot, self.time(slot).astimezone(zone)) for slot in range(self.size))
        return {slot: time for slot, time in starts if time.minute == 0 and time.hour % step == 0}

    def due(self, job: JobInfo, schedule: ScheduleInfo) -> Sequence[int]:
        """Return the slots in which a schedule has work: its ticks, `spread` included, and a retry that waits."""
        ends = [to_ms(pause.until, "until") if pause.until else NEVER for pause in schedule.pauses]
        slots = set() if schedule.held else set(self._tick_slots(job, schedule, max(ends, default=0)))
        if schedule.next_at is not None:
            slots.add(max(self.slot(schedule.next_at), self.current))
        return sorted(slot for slot in slots if slot < self.size)

    def _tick_slots(self, job: JobInfo, schedule: ScheduleInfo, resumed: int) -> Sequence[int]:
        timetable = schedule.timetable
        if timetable is None or resumed == NEVER:
            return ()
        delay = job.rules.spread_delay(job.name, schedule.key) if timetable.instant is None else 0
        origin, now = self.first * SLOT - delay, to_ms(self.now, "now")
        # Runs that count from their finish are taken to be brief, and each is spread again.
        step = max((timetable.period or 0) + delay * timetable.from_finish, 1)
        if schedule.next_tick_at is not None:
            due = to_ms(schedule.next_tick_at, "next_tick_at")
        elif timetable.from_finish:  # its countdown begins when the run under way, or its retry, has ended
            due = max(to_ms(schedule.next_at or self.now, "next_at"), now) + step
        else:
            return ()
        tick = (max(due, now, resumed) if timetable.from_finish else due) - delay
        anchor = tick % step if schedule.counted_from is None else to_ms(schedule.counted_from, "counted_from")
        catches_up = job.rules.missed == "all" or all(pause.scope == "all" for pause in schedule.pauses)
        if tick + delay < resumed and timetable.instant is None and not catches_up:
            if (after_the_pause := timetable.after(resumed - delay - 1, anchor)) is None:
                return ()
            tick = after_the_pause
        soonest = (max(tick, resumed - delay, now - delay) - origin) // SLOT
        if timetable.instant is not None or soonest >= self.size:
            return (soonest,)
        if timetable.period is None or timetable.counts_from_anchor:
            if delay:
                origin += -origin % _grain(timetable, self.first * SLOT, job.rules.spread, anchor)
            return (soonest, *_calendar_slots(timetable, origin, soonest + 1, anchor))
        return (soonest, *_interval_slots(timetable, origin, soonest + 1, tick, step))


def _interval_slots(timetable: Timetable, origin: int, first: int, tick: int, step: int) -> Sequence[int]:
    """Arithmetic, unless there are filters or bounds. Most have none, and stepping through 1,000 would be slow."""
    if not timetable.filters.spec and not timetable.bounds.spec:
        start = origin + first * SLOT
        ticks = range(start + (tick - start) % step, origin + Window.size * SLOT, step)
        return range(first, Window.size) if step <= SLOT else [(each - origin) // SLOT for each in ticks]
    if not timetable.from_finish:
        return _calendar_slots(timetable, origin, first, tick % step)
    slots, spread = [], step - (timetable.period or 0)
    while (later := timetable.after(max(tick, origin + first * SLOT - step) + spread, 0)) is not None:
        tick, first = later, (later - origin) // SLOT + 1
        if first > Window.size:
            break
        slots.append(first - 1)
    return slots


@lru_cache(maxsize=1024)
def _grain(timetable: Timetable, start: int, spread: int, anchor: int) -> int:
    """A length that divides a slot and each tick in the window.

    Delays within one grain give the same slots, so the keys of a job with `spread` share a few walks of its timetable.
    """
    grain, time = SLOT, start + Window.current * SLOT - spread - 1
    for _ in range(2000):
        if (tick := timetable.after(time, anchor)) is None or tick >= start + (Window.size + 1) * SLOT:
            return grain
        grain, time = gcd(grain, tick), tick
    return 1


@lru_cache(maxsize=8192)
def _calendar_slots(timetable: Timetable, origin: int, first: int, anchor: int = 0) -> Sequence[int]:
    """The slots from `first` on that hold a tick, where slot 0 starts at `origin`."""
    slots, end = [], origin + Window.size * SLOT
    while (tick := timetable.after(origin + first * SLOT - 1, anchor)) is not None and tick < end:
        slots.append((tick - origin) // SLOT)
        first = slots[-1] + 1
    return slots
