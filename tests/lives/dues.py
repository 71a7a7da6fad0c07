"""Which ticks fall due for a key, and when, by the manual's "Periods" and "Changing a timetable"."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from tests.lives.app import timetable_of
from tests.lives.plans import DAY, DAYS_IN, instant, period_of

GRACE = timedelta(minutes=1)
MILLISECOND = timedelta(milliseconds=1)


@dataclass(eq=False)
class Tick:
    period: str
    at: datetime  # Its `scheduled_at`.
    due: datetime  # When it may run: later than `at` if an edit moved it into the past, earlier if it was triggered.
    lands: date | None = None  # The date that `scheduled_at` must show.
    id: str | None = None
    state: str = "waiting"  # Then `failed` or `lost` if a call ends so, and `closed` by a success or a row.
    prices: set = field(default_factory=set)  # Those that its next call may have.
    pauses: list = field(default_factory=list)  # Those under way when it fell due.
    excuses: set = field(default_factory=set)  # Reasons for skipping it that a person has given.
    is_scheduled: bool = True  # Whether it fell due by the timetable.
    asked_by: str | None = None  # `trigger` or `backfill`. Such a tick waits for no pause or hold.
    is_optional: bool = False

    def __str__(self):
        return f"{self.period} (the tick of {self.at:%F %T} UTC)"


def is_same(plan, other):
    """Two spellings may be one timetable, and `spec` is how the manual says to tell."""
    return plan is not None and other is not None and timetable_of(plan).spec == timetable_of(other).spec


class Dues:
    def __init__(self, now, once_per):
        self.now, self.once_per = now, once_per
        self.plan = None
        self.left = None  # How many ticks a plan with `times` still has.
        self.last_periods = {}  # For each unit, the latest period that has had its tick.
        self.passed_over = set()  # Earlier periods whose ticks were still coming when a trigger took a later one.
        self.last_at = now - 10_000 * DAY
        self.earlier_plans, self.changed_at = [], now
        self.has_ticked = self.is_stored = False  # A plan that comes too late, to a key with no past, is not stored.
        self.was_stored_too_late = False  # Whether the plan was over by then, which leaves nothing to backfill.

    # Periods

    @property
    def unit(self):
        return self.once_per or self.plan.unit

    def period(self, slot):
        return period_of(self.unit, slot.day)

    def current_period(self):
        return period_of(self.unit, self.now.astimezone(ZoneInfo(self.plan.zone)).date())

    def has_had(self, period):
        """Periods only go forward, and those of one unit sort as their text does."""
        return period <= self.last_periods.get(self.unit, "") and period not in self.passed_over

    def is_remembered(self):
        """A key's last period is kept until ten days after it ends."""
        day = (self.now - 10 * DAY).date()
        return any(period_of(unit, day) <= last for unit, last in self.last_periods.items())

    def remember(self, period, at):
        self.last_periods[self.unit] = max(period, self.last_periods.get(self.unit, ""))
        self.passed_over.discard(period)
        self.has_ticked = True
        self.last_at = max(at, self.last_at)

    # Ticks

    def reach(self):
        """Every period that has begun, in any zone, has its tick within this time of now."""
        return DAY * (DAYS_IN[self.unit] + 9)

    def coming(self, through):
        slots = self.plan.slots(self.now, through) if self.plan else ()
        return islice((slot for slot in slots if not self.has_had(self.period(slot))), self.left)

    def is_live(self):
        return any(self.coming(self.now + 1000 * DAY))

    def take(self, slot, is_late=False):
        period = self.period(slot)
        at = slot.at if period in self.passed_over else max(slot.at, self.last_at + MILLISECOND)
        self.remember(period, at)
        if self.left:
            self.left -= 1
        return Tick(period, at, at if is_late else max(at, self.now), slot.lands if at == slot.at else None)

    def pass_time(self, until):
        ticks = [self.take(slot) for slot in self.coming(until)]
        self.now = until
        return ticks

    def trigger(self):
        """The tick that a trigger runs under `once_per`, when the current period has had none."""
        period = self.current_period()
        coming = {self.period(slot): slot for slot in self.coming(self.now + self.reach())}
        self.passed_over |= {earlier for earlier in coming if earlier < period}
        if period in coming:
            return self.take(coming[period])
        is_taken = self.now <= self.last_at < self.now + 100 * MILLISECOND
        at = self.last_at + MILLISECOND if is_taken else self.now
        self.remember(period, at)
        return Tick(period, at, self.now)

    # Edits

    def leave(self):
        self.plan = self.left = None
        self.passed_over.clear()
        self.has_ticked = False

    def change(self, plan, is_over, is_deploy):
        """Returns the ticks that the change makes due at once. `is_over` is whether the old plan's ticks all are."""
        old = self.plan
        if is_same(old, plan):
            return []
        ahead = list(self.coming(self.now + self.reach())) if old else []
        # They lie before a tick that was triggered, or their periods do.
        staying = [
            self.take(slot) for slot in ahead if slot.at <= self.last_at or self.period(slot) in self.passed_over
        ]
        was_coming = {self.period(slot) for slot in self.coming(self.now + self.reach())} if old else set()
        keeps_count = old and plan.times and (old.times, old.starting) == (plan.times, plan.starting)
        keeps_count = keeps_count and (not is_over or is_same(replace(old, zone=plan.zone), plan))
        keeps_count = keeps_count and self.is_stored
        self.left = (self.left if self.is_live() else 0) if keeps_count else plan.times
        self.plan = plan
        self.passed_over &= was_coming

        # The ticks that are due at once, and those that must come a millisecond after the key's last.
        past = plan.slots(self.now - self.reach(), self.now)
        moved = {slot for slot in past if self.period(slot) in was_coming or self.is_first_and_in_grace(slot, old)}
        moved.update(plan.slots(self.now, self.last_at))
        restored = self.restored(old) if is_deploy else set()
        self.earlier_plans.append(old)
        self.changed_at = self.now
        slots = sorted(slot for slot in moved | restored if not self.has_had(self.period(slot)))

        if plan.times and plan.starting and not keeps_count:
            # A new plan with a start counts from there, so the calendar alone says which ticks it has.
            whole = self.first_slots(plan.times)
            slots = [slot for slot in slots if slot in whole]
            self.left = len({*slots, *(s for s in whole if s.at > self.now and not self.has_had(self.period(s)))})
        ticks = [self.take(slot, is_late=slot not in moved) for slot in slots[: self.left]]
        self.was_stored_too_late = not (ticks or self.is_live())
        self.is_stored = not self.was_stored_too_late or is_deploy or self.has_ticked or self.is_remembered()
        return staying + ticks

    def is_first_and_in_grace(self, slot, old):
        is_taken = old and slot.at <= self.last_at and self.unit != (self.once_per or old.unit)
        return self.now - slot.at <= GRACE and not is_taken and [slot] == self.first_slots(1)

    def restored(self, old):
        """After a rollback, the newest tick that fell due while the old timetable ruled."""
        is_rollback = any(is_same(self.plan, earlier) for earlier in self.earlier_plans)
        if not is_rollback or old.times or self.plan.times:
            return set()
        return set(list(self.plan.slots(max(self.changed_at, self.last_at), self.now))[-1:])

    def first_slots(self, count):
        """Those from the plan's start, if it has one. They may lie past its `until`."""
        plan = self.plan
        if not plan.starting:
            return []
        start = instant(plan.starting - 7 * DAY, time(0), plan.zone)  # the first may roll back
        slots = replace(plan, until=None).slots(start, start + 3000 * DAY)
        return list(islice(slots, count))
