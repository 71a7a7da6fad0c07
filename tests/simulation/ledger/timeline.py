"""Which ticks one schedule should have, through changes of its timetable. See "Changing a timetable" in the manual."""

from datetime import datetime
from typing import NamedTuple

from tests.simulation.ledger.forms import Period


class Due(NamedTuple):
    at: int
    wall: datetime
    """Its time as its timetable has it."""
    zone: str | None
    """None unless that is a fixed local time."""
    period: Period | None
    is_moved: bool = False
    """An edit has put it in the past, so it fell due at that edit."""


class Timeline:
    """The recurring ticks of one key."""

    def __init__(self):
        self.form = self.once_per = self.next = self.slot = self.last = None
        self.stored_at = 0
        self.ruled_since = 0
        """The same, but a change of zone by the wall clock makes no new timetable."""
        self.has_ticked = False
        self.newest = 0
        """The time of its last tick, even if that was a backfill's."""
        self.moved = []
        """The ticks that an edit has put in the past, or just after the last."""
        self.had = set()
        """The periods that have had their tick."""

    def ticks_through(self, now):
        while self.moved and self.moved[0].at <= now:
            yield self.moved.pop(0)
        while self.form is not None and (at := self.upcoming) <= now:
            yield self.count(self.due(at, self.slot, is_moved=at != self.next))
            self.go_on_after(self.next)

    def unit_of(self, form):
        return form and form.unit and (self.once_per or form.unit)

    def period_of(self, slot):
        return (unit := self.unit_of(self.form)) and Period.holding(unit, slot.date())

    def due(self, at, slot, *, is_moved=False):
        return Due(at, slot or self.form.wall(at), slot and self.form.zone, slot and self.period_of(slot), is_moved)

    def count(self, due):
        self.last, self.has_ticked = due.at, True
        self.note(due)
        return due

    def note(self, due):
        self.newest = max(self.newest, due.at)
        self.had.add(due.period)

    def take_early(self, period):
        """The period's tick that is not due yet, if it has one."""
        if early := next((each for each in self.moved if each.period == period), None):
            self.moved.remove(early)
        elif self.period_of(self.slot) == period:
            early = self.count(self.due(self.upcoming, self.slot))
            self.go_on_after(self.next)
        return early

    def leave(self, rules, *, is_running):
        """A key that is unscheduled starts afresh, but for its periods and the ids that it has used."""
        self.moved.clear()
        if not rules.has_periods:
            self.had.clear()
        self.last, self.newest = None, self.newest if is_running or any(self.had) else 0

    @property
    def upcoming(self):
        """Ids are times, and ticks run in order. So one that a change puts before the last comes just after it."""
        return max(self.next, self.newest + 1)

    def go_on_after(self, ms):
        self.slot = None
        if self.form.has_slots:
            self.go_to(self.form.slot_after(ms))
        else:
            self.next = self.form.hour_after(ms) if self.form.kind == "hours" else ms + self.form.ms

    def go_to(self, slot):
        self.slot, self.next = slot, self.form.instant(slot)

    def change(self, new, rules, now, *, is_rollback):
        old, self.form, self.once_per = self.form, new, rules.once_per
        unit = rules.has_periods and self.unit_of(new)
        is_rezoned = old is not None and new is not None and old._replace(zone=new.zone) == new
        if old == new or (is_rezoned and new.kind == "every"):
            return
        since, self.ruled_since = self.ruled_since, now
        if new is None:
            pass
        elif unit and unit == self.unit_of(old):
            self.keep_periods(old, now)
            self.go_on_after(self.before_newest(since, now) if is_rollback else now)
        elif is_rezoned and new.has_slots:
            self.go_to(self.slot)
            self.ruled_since = since
            if self.last is None and self.next <= since:
                self.go_on_after(since)
        elif old and old.kind == new.kind == "every":
            self.change_period(now, from_last=is_rollback or not self.has_ticked)
        else:
            self.go_on_after(self.before_newest(since, now) if is_rollback and old and new.kind != "every" else now)
        while unit and self.has_had(self.period_of(self.slot)):
            self.go_on_after(self.next)
        while new is not None and self.next <= self.newest:
            self.move(self.next, self.slot)
            self.go_on_after(self.next)
        self.stored_at, self.has_ticked = now, bool(self.moved)

    def keep_periods(self, old, now):
        """A period that had a tick coming keeps it, even if its new time is past. One that has had a tick gets none."""
        for slot in self.form.slots_from(self.period_of(self.slot).start):
            if (at := self.form.instant(slot)) > now:
                break
            period = self.period_of(slot)
            if self.period_of(next(old.slots_from(period.start))) == period and not self.has_had(period):
                self.move(at, slot)

    def move(self, at, slot):
        self.moved.append(self.count(self.due(max(at, self.newest + 1), slot, is_moved=True)))

    def has_had(self, period):
        """Ticks keep their order, so a period before one that has had its tick gets none either."""
        return any(each and each.unit == period.unit and each >= period for each in self.had)

    def before_newest(self, since, now):
        """After a rollback, the newest tick that fell due while the other timetable ruled runs now."""
        missed = self.form.ticks_in(max(self.last or 0, since), now)
        return missed[-1] - 1 if missed else now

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
