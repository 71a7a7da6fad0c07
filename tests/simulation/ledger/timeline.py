"""Which ticks one schedule should have, through changes of its timetable. See "Changing a timetable" in the manual."""

from datetime import datetime, time, timedelta
from typing import NamedTuple


class Due(NamedTuple):
    at: int
    work: object
    """Two ticks with the same work must not both succeed. None where only the time names it."""


class Timeline:
    """The recurring ticks of one key."""

    def __init__(self):
        self.form = self.next = self.slot = self.last = None
        self.stored_at = self.on_calendar_since = 0
        self.has_ticked = False
        self.lineage = 0
        """Goes up when a new timetable does not carry on the work of the one before."""

    def ticks_through(self, now):
        while self.form is not None and (at := self.upcoming) <= now:
            yield Due(at, self.slot and (self.lineage, self.form.work_of(self.slot)))
            self.last, self.has_ticked = at, True
            self.go_on_after(self.next)

    @property
    def upcoming(self):
        """Ids are times, and ticks run in order. So one that a change puts before the last comes just after it."""
        return max(self.next, (self.last or 0) + 1)

    def go_on_after(self, ms):
        self.slot = None
        if self.form.has_slots:
            self.go_to(self.form.slot_after(ms))
        else:
            self.next = self.form.hour_after(ms) if self.form.kind == "hours" else ms + self.form.ms

    def go_to(self, slot):
        self.slot, self.next = slot, self.form.instant(slot)

    def change(self, new, now, *, keeps_all, is_rollback):
        old, self.form = self.form, new
        is_rezoned = old is not None and new is not None and old._replace(zone=new.zone) == new
        if old == new or (is_rezoned and new.kind == "every"):
            return
        if new is None:
            self.lineage += 1
        elif is_rezoned and new.has_slots:
            self.go_to(self.slot)
        elif keeps_all and old and old.kind == new.kind and old.has_one_a_period and new.has_one_a_period:
            self.go_to(next(new.slots_from(old.period_of(self.slot))))
        elif old and old.kind == new.kind == "every":
            self.change_period(now, from_last=is_rollback or not self.has_ticked)
        else:
            self.lineage += 1
            self.go_on_after(self.carries_on_from(old, now, keeps_all, is_rollback))
        if new is not None and self.last is None and self.next <= self.on_calendar_since:
            self.go_on_after(self.on_calendar_since)
        self.stored_at, self.has_ticked = now, False

    def carries_on_from(self, old, now, keeps_all, is_rollback):
        new = self.form
        if old is None or old.kind == "every":
            self.on_calendar_since = now
        if old is None or new.kind == "every":
            return now
        if keeps_all and old.has_slots and new.has_slots:
            today = new.wall(now).date()
            eve, night = (new.instant(datetime.combine(today + timedelta(days), time())) - 1 for days in (0, 1))
            if len(old.ticks_in(eve, night)) == len(new.ticks_in(eve, night)) == 1:
                if eve < self.next <= night:
                    return eve
                if (self.last or 0) > eve:
                    return night
        if is_rollback and (missed := new.ticks_in(self.last or self.on_calendar_since, now)):
            return missed[-1] - 1
        return now

    def change_period(self, now, *, from_last):
        period = self.form.ms
        if self.last is None:  # with no tick yet, a later change counts from when the schedule was stored
            self.last, self.next = self.stored_at, now + period
        elif from_last:
            self.next = self.last + max(period, (now - self.last) // period * period)
        else:
            self.next = now + period

    def past_tick(self, at):
        """The tick that the timetable has at this time, stored then or not; or None."""
        form = self.form
        if form.has_slots:
            slot = form.slot_after(at - 1)
            return Due(at, (self.lineage, form.work_of(slot))) if form.instant(slot) == at else None
        is_tick = form.hour_after(at - 1) == at if form.kind == "hours" else not (self.next - at) % form.ms
        return Due(at, None) if is_tick else None
