"""Draws the life of one key from a seed: its job's options, and then what happens to it, step by step."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from random import Random

from tests.lives.plans import DAY, DAYS_IN, Plan
from tests.lives.spellings import SPELLINGS

UNITS = list(DAYS_IN)
USUAL_UNITS = ["day", "day", "week", "month", "month", "month", "quarter", "year"]
# The first two are 25 hours apart. Santiago's clocks change at midnight, and Lord Howe's by half an hour.
ZONES = ["Pacific/Kiritimati", "Pacific/Pago_Pago", "UTC", "Europe/Paris", "America/New_York", "Asia/Tokyo"]
ZONES += ["Pacific/Kiritimati", "Pacific/Pago_Pago", "America/Santiago", "Australia/Lord_Howe"]
CLOCKS = [time(0), time(0, 30), time(1, 30), time(2, 15), time(9), time(9), time(10), time(18), time(23, 30)]
# Lives often begin just before the clocks change somewhere, or before a leap day or the end of a year.
BEGINNINGS = [(2027, 3, 11), (2027, 3, 25), (2027, 4, 1), (2027, 9, 2), (2027, 9, 30), (2027, 10, 28), (2027, 11, 4)]
BEGINNINGS += [(2026, 12, 27), (2027, 12, 28), (2028, 2, 25)]


@dataclass(frozen=True)
class Life:
    """Each step is the name of a method of `Player`, and its arguments."""

    seed: int
    start: datetime
    options: dict
    is_declared: bool
    steps: tuple[tuple, ...]


def draw_life(seed):
    return Drawing(seed).life()


class Drawing:
    def __init__(self, seed):
        self.seed, self.random = seed, Random(seed)
        self.pick = self.random.choice
        self.now = datetime(*self.pick(BEGINNINGS), tzinfo=UTC) + timedelta(seconds=self.random.randrange(3 * 86400))
        self.now += DAY * self.pick([0, self.random.randrange(365)])
        self.options = self.job_options()
        self.is_declared = self.chance(0.2)
        self.price = 1
        self.plan = self.earlier_plan = self.first_plan()

    def chance(self, share):
        return self.random.random() < share

    def job_options(self):
        options = {"missed": "all"}
        if self.chance(0.45):
            options = {"missed": self.pick(["all", "latest", "latest", "skip"]), "once_per": self.pick(USUAL_UNITS)}
        if self.chance(0.3 if "once_per" in options else 0.05):
            options["lookback"] = self.pick([timedelta(hours=3), 3 * DAY])
        if self.chance(0.4):
            options["on_failure"] = "hold"
        if self.chance(0.3):
            options |= {"retries": 1, "backoff": [self.pick(["1m", "30h"])]}
        return options

    def life(self):
        start, steps = self.now, [self.store()]
        # A life has a few kinds of trouble, so that they meet each other often.
        troubles = [self.pause, self.failure, self.downtime, self.crash, self.backfill, self.leave, self.trigger]
        kinds = [self.wait] * 3 + [self.edit] * 3 + self.random.sample(troubles, self.pick([0, 1, 2, 2, 3, 4]))
        self.later = []
        for _ in range(self.random.randint(4, 14)):
            if self.later and self.chance(0.6 if ("cancel_backfill",) in self.later else 0.3):
                steps.append(self.later.pop(self.random.randrange(len(self.later))))
            steps.append(self.pick(kinds)())
        if self.chance(0.04):
            steps.insert(self.random.randint(1, len(steps)), ("export_and_import",))
        return Life(self.seed, start, self.options, self.is_declared, tuple(steps))

    # Timetables

    def first_plan(self):
        unit = self.options.get("once_per") or self.pick(USUAL_UNITS)
        plan = self.with_dates(Plan(unit, "form", self.pick(CLOCKS), self.pick(ZONES)), unit)
        for change, share in [(self.respelt, 0.6), (self.with_holidays, 0.25), (self.with_bounds, 0.35)]:
            if self.chance(share):
                plan = change(plan)
        return plan if plan.ever_fires() else self.first_plan()

    def with_dates(self, plan, unit):
        plan = replace(plan, unit=unit, weekdays=(), fortnightly=False, months=(), day=1, nth=None, twice_a_month=False)
        if unit == "day":
            weekdays = self.pick([range(7)] * 6 + [(0, 3), (1, 5), (2, 6)])
            return replace(plan, weekdays=tuple(weekdays))
        if unit == "week" and self.chance(0.1):
            return replace(plan, months=tuple(range(1, 13)), day=self.random.randint(1, 14), twice_a_month=True)
        if unit == "week":
            weekday = self.pick([0, 6, self.random.randrange(7), (plan.starting or self.now).weekday()])
            return replace(plan, weekdays=(weekday,), fortnightly=bool(plan.starting) and self.chance(0.2))
        gap = {"month": 1, "quarter": self.pick([3, 3, 3, 6]), "year": 12}[unit]
        months = tuple(range(self.pick([1, gap, self.random.randint(1, gap)]), 13, gap))
        if self.chance(0.1):
            return replace(plan, months=months, day=self.random.randrange(7), nth=self.random.randint(1, 4))
        days = [1, 1, 2, 15, 28, 31, 31, self.random.randint(1, 28)] + [29, 30] * (unit == "month")
        return replace(plan, months=months, day=self.pick(days))

    def respelt(self, plan):
        return replace(plan, spelling=self.pick(list(SPELLINGS)))

    def with_holidays(self, plan):
        if plan.holidays is not None and self.chance(0.25):
            return replace(plan, holidays=None, roll=None)
        # They are over a week apart, so a tick that rolls can meet only one that has not moved.
        holidays, today = [], self.now.date()
        for day in plan.days(today - 2 * DAY, today + DAY * (9 + 3 * DAYS_IN[plan.unit])):
            if self.chance(0.4) and (not holidays or day - holidays[-1] > 7 * DAY):
                holidays.append(day)
        rolls = ["back", "forward"] + [None] * (len(plan.weekdays) == 7) + [plan.roll] * 3 * bool(plan.roll)
        return replace(plan, holidays=tuple(holidays), roll=self.pick(rolls))

    def with_bounds(self, plan):
        starting = self.pick([None, (self.now + self.periods(plan, -2, 1)).date()])
        until = (self.now + self.periods(plan, 2, 5) + 7 * DAY * (plan.unit == "day")).date()
        times = self.pick([None, 2, 3, 5])
        fortnightly = plan.fortnightly and bool(starting)
        until = until if self.chance(0.25) else None
        return replace(plan, starting=starting, until=until, times=times, fortnightly=fortnightly)

    def periods(self, plan, least, most):
        return timedelta(seconds=int(86400 * DAYS_IN[plan.unit] * self.random.uniform(least, most)))

    def changed(self, plan):
        once_per = self.options.get("once_per")
        units = [once_per, self.pick(UNITS[UNITS.index(once_per) :])] if once_per else USUAL_UNITS
        changes = [
            *[lambda: self.with_dates(plan, plan.unit)] * 4,
            *[lambda: replace(plan, clock=self.pick(CLOCKS))] * 2,
            *[lambda: replace(plan, zone=self.pick(ZONES))] * 3,
            lambda: self.with_dates(plan, self.pick(units)),
            lambda: self.respelt(plan),
            lambda: self.with_holidays(plan),
            lambda: self.with_bounds(plan),
            lambda: plan,
        ]
        changed = self.pick(changes)()
        return changed if changed.ever_fires() else plan

    # Steps

    def store(self):
        self.price += self.chance(0.5)
        return ("deploy", self.plan) if self.is_declared else ("schedule", self.plan, self.price)

    def edit(self):
        if self.chance(0.4 if self.is_declared else 0.15):
            plan = self.earlier_plan
        else:
            plan = self.changed(self.plan)
            plan = self.changed(plan) if self.chance(0.3) else plan
        self.plan, self.earlier_plan = plan, self.plan
        return self.store()

    def moment(self):
        """A later time, which is often at a tick or close to one."""
        slot = next(self.plan.slots(self.now, self.now + self.periods(self.plan, 1.2, 1.2)), None)
        if slot and self.chance(0.4):
            near = timedelta(seconds=self.pick([0, 7, -7, self.random.randint(-90_000, 90_000)]))
            self.now = max(self.now, slot.at + near)
        else:
            self.now += self.periods(self.plan, 0, self.pick([0, 0.3, 1, 1, 3]))
        return self.now

    def wait(self):
        return ("wait", self.moment())

    def downtime(self):
        return ("downtime", self.moment())

    def pause(self):
        scope = self.pick(["key", "key", "job", "job", "all"])
        self.later.append(("resume", scope, self.pick([True, False] if scope == "all" else [None, True, False])))
        return ("pause", scope, self.now + self.periods(self.plan, 0.1, 3) if self.chance(0.2) else None)

    def failure(self):
        self.later += [("accept",), (self.pick(["retry", "retry", "dismiss"]),)]
        return ("decline",)

    def crash(self):
        return ("crash",)

    def backfill(self):
        if self.chance(0.5):
            self.later.append(("cancel_backfill",))
        return ("backfill", self.now - self.periods(self.plan, 0.5, 3), self.chance(0.15))

    def leave(self):
        self.later.append(self.store())
        return ("unschedule",)

    def trigger(self):
        return ("trigger",)
