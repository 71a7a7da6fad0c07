"""Which ticks one schedule should have, through changes of its timetable. See "Changing a timetable" in the manual."""

from datetime import datetime
from typing import NamedTuple

from tests.simulation.ledger.forms import Period


class Due(NamedTuple):
    at: int
    wall: datetime
    """Its time as its timetable has it."""
    has_slot: bool
    period: Period | None
    is_moved: bool = False
    """An edit has put it in the past, so it fell due at that edit."""


class Timeline:
    """The recurring ticks of one key."""

    def __init__(self):
        self.form = self.next = self.slot = self.last = None
        self.stored_at = self.on_calendar_since = 0
        self.has_ticked = False
        self.moved = []
        """The slots that an edit has put in the past, for periods that had a tick coming."""
        self.had = set()
        """The periods that have had their tick."""

    def ticks_through(self, now):
        while self.moved:
            slot = self.moved.pop(0)
            yield self.count(self.due(max(self.form.instant(slot), (self.last or 0) + 1), slot, is_moved=True))
        while self.form is not None and (at := self.upcoming) <= now:
            yield self.count(self.due(at, self.slot, is_moved=at != self.next))
            self.go_on_after(self.next)

    def due(self, at, slot, *, is_moved=False):
        return Due(at, slot or self.form.wall(at), bool(slot), slot and self.form.period_of(slot), is_moved)

    def count(self, due):
        self.last, self.has_ticked = due.at, True
        self.had.add(due.period)
        return due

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

    def change(self, new, now, *, has_periods, is_rollback):
        old, self.form = self.form, new
        is_rezoned = old is not None and new is not None and old._replace(zone=new.zone) == new
        if old == new or (is_rezoned and new.kind == "every"):
            return
        if new is None:
            pass
        elif has_periods and old and old.unit and old.unit == new.unit:
            self.keep_periods(old, now)
            if is_rollback and not self.moved:
                self.go_on_after(self.carries_on_from(old, now, is_rollback))
        elif is_rezoned and new.has_slots:
            self.go_to(self.slot)
            if self.last is None and self.next <= self.on_calendar_since:
                self.go_on_after(self.on_calendar_since)
        elif old and old.kind == new.kind == "every":
            self.change_period(now, from_last=is_rollback or not self.has_ticked)
        else:
            self.go_on_after(self.carries_on_from(old, now, is_rollback))
        while has_periods and new is not None and new.unit and self.has_had(new.period_of(self.slot)):
            self.go_on_after(self.next)
        self.stored_at, self.has_ticked = now, False

    def keep_periods(self, old, now):
        """A period that had a tick coming keeps it, even if its new time is past."""
        new, coming = self.form, old.period_of(self.slot)
        self.go_on_after(now)
        for slot in new.slots_from(coming.start):
            if new.instant(slot) > now:
                return
            period = new.period_of(slot)
            if old.period_of(next(old.slots_from(period.start))) == period:
                self.moved.append(slot)
                self.had.add(period)

    def has_had(self, period):
        """Ticks keep their order, so a period before one that has had its tick gets none either."""
        return any(each and each.unit == period.unit and each >= period for each in self.had)

    def carries_on_from(self, old, now, is_rollback):
        new = self.form
        if old is None or old.kind == "every":
            self.on_calendar_since = now
        if old is None or new.kind == "every":
            return now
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
            return self.due(at, slot) if form.instant(slot) == at else None
        is_tick = form.hour_after(at - 1) == at if form.kind == "hours" else not (self.next - at) % form.ms
        return self.due(at, None) if is_tick else None
