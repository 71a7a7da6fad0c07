"""Random scenarios, each made from a seed."""

from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from tests.simulation.ledger import steps
from tests.simulation.ledger.accounts import Rules
from tests.simulation.ledger.book import JOBS, KEYS
from tests.simulation.ledger.forms import DAY, HOUR, MINUTE, Form
from tests.simulation.ledger.releases import HANDLERS, Release
from tests.simulation.ledger.world import Mood
from tickonce import Retention

STARTS = [(1, 27), (3, 11), (3, 25), (10, 1), (10, 28), (11, 4), (12, 28)]
"""Days of 2027, just before a month ends or the clocks change."""

ZONES = ["UTC", "Europe/Paris", "America/New_York", "Australia/Lord_Howe", "Pacific/Kiritimati", "Pacific/Pago_Pago"]
TIMES = ["00:00", "01:30", "02:15", "03:00", "09:00", "23:30"]
DAYS = {"daily": [0], "weekly": [0, 2, 6], "monthly": [1, 15, 31], "cron": [0, 1, 3]}

PACES = {DAY: ["daily", "daily", "daily", "hours"], 4 * DAY: ["weekly", "weekly", "cron"], 20 * DAY: ["monthly"]}
"""The kinds of timetable for each unit of time, so that no scenario has many ticks."""

RETENTIONS = [
    Retention(),
    Retention(successes=1, failures=5),
    Retention(successes=2, failures=1),
    Retention(successes=4, failures=3),
    Retention(success_age="2d", failure_age="1d"),
]
TARGETS = [(job, key) for job in JOBS for key in KEYS]
LEVELS = ["key", "job", "all"]


class Scenario(NamedTuple):
    start: int
    retention: Retention
    steps: list
    """Each is a function of `steps`, and its arguments."""


class Dice(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.start = int(datetime(2027, *self.choice(STARTS), self.randrange(24), 7, tzinfo=UTC).timestamp()) * 1000
        self.unit = self.choice([DAY, *PACES])
        units = {DAY: ["day"], 4 * DAY: ["day", "week"], 20 * DAY: ["week", "month", "month"]}[self.unit]
        self.once_per = {job: self.pick(None, None, None, self.choice(units)) for job in JOBS}
        self.zones = self.sample(ZONES, 3)
        self.targets = self.sample(TARGETS, 2) * 4 + TARGETS
        self.keyed = [target for target in self.targets if target[1]]
        self.parameters = self.choice([[("tenant",)], [("tenant",)], list(HANDLERS)[:3]])

    def pick(self, *choices):
        return self.choice(choices)

    def length(self):
        return self.pick(MINUTE, 3 * HOUR, self.unit // 2, self.unit, self.unit, 2 * self.unit, 4 * self.unit)

    def period(self):
        return self.pick(self.unit // 2, self.unit, 3 * self.unit)

    def slots(self, kind):
        if kind == "daily" and self.pick(False, False, True):
            return {"times": self.pick(("02:15", "02:45"), ("09:00", "12:00", "15:00")), "spelling": "plain"}
        spelling = "plain" if kind == "cron" else self.pick("plain", "plain", "cron", "rrule")
        return {"day": self.choice(DAYS[kind]), "times": (self.choice(TIMES),), "spelling": spelling}

    def form(self):
        kind, zone = self.pick(*PACES[self.unit] * 2, "every", "every"), self.choice(self.zones)
        if kind in DAYS:
            return Form(kind, zone=zone, **self.slots(kind))
        return Form(kind, ms=self.period() if kind == "every" else self.pick(8, 12) * HOUR, zone=zone)

    def changes(self):
        """For each kind of timetable, what to change in it."""
        zone = self.pick({}, {"zone": self.choice(self.zones)}, {"zone": self.choice(self.zones)})
        changes = dict.fromkeys((*DAYS, "hours", "every"), zone)
        if self.pick(False, True):
            changes |= {kind: zone | self.slots(kind) for kind in DAYS}
            changes["every"] = zone | {"ms": self.period()}
        return changes

    def declared(self):
        once = Form("at", ms=self.start + self.pick(HOUR, self.unit, 3 * self.unit) + 77)
        return self.pick(None, once, self.form(), self.form(), self.form())

    def rules(self, job):
        delivery = self.pick("at_least_once", "at_least_once", "at_most_once")
        return Rules(
            missed=self.pick("latest", "latest", "all", "all", "skip"),
            grace=self.pick(MINUTE, MINUTE, 4 * HOUR),
            lookback=self.pick(None, None, None, 2 * self.unit),
            delivery=delivery,
            overlap=self.pick(False, False, False, True),
            retries=self.pick(0, 0, 1) if delivery == "at_least_once" else 0,
            backoff=self.pick(10 * MINUTE, 2 * self.unit),
            on_failure=self.pick("continue", "continue", "hold"),
            once_per=self.once_per[job],
        )

    def release(self):
        forms, rules = {job: self.declared() for job in JOBS}, {job: self.rules(job) for job in JOBS}
        return Release(self.choice(self.zones), self.choice(self.parameters), forms, rules)

    def next_release(self, release):
        other, changes = self.release(), self.changes()
        amended = {job: form and form._replace(**changes.get(form.kind, {})) for job, form in release.forms.items()}
        return Release(
            self.pick(release.zone, other.zone),
            other.parameters,
            self.pick(release.forms, amended, amended, other.forms),
            self.pick(release.rules, release.rules, other.rules),
        )

    def mood(self):
        slow = self.pick(2 * HOUR, 5 * self.unit // 2)
        return self.pick(Mood(), Mood(True), Mood(True), Mood(False, slow), Mood(True, slow), Mood(chains=HOUR))

    def edit_during_a_sync(self):
        return self.pick(
            (steps.amend, self.changes(), self.pick(False, True)), (steps.unschedule, False), (steps.retry, 0)
        )

    def actions(self, releases):
        """Each is a weight, a step, and for each argument a function that draws it."""

        def of(*choices):
            return lambda: self.choice(choices)

        target, keyed, either, which = of(*self.targets), of(*self.keyed), of(False, True), of(0, 0, 1, -1)
        parameters, catch_up, delay = of(*self.parameters), of(None, None, False, True), of(-HOUR, 0, HOUR, self.unit)
        return [
            (3, steps.go_down, self.length),
            (1, steps.stall, self.length),
            (3, steps.behave, target, self.mood),
            (2, steps.deploy, of(*releases)),
            (3, steps.canary, of(*releases[1:])),
            (2, steps.roll_back),
            (2, steps.schedule, keyed, self.form, parameters, either),
            (1, steps.schedule, keyed, lambda: Form("at", ms=delay()), parameters, either),
            (5, steps.amend, keyed, self.changes, either),
            (3, steps.once, keyed, delay, parameters, either),
            (3, steps.reschedule, target, lambda: self.pick(None, self.changes(), self.changes())),
            (1, steps.sync, keyed, lambda: self.pick(None, self.form()), parameters, self.edit_during_a_sync),
            (2, steps.debounce, keyed, of(HOUR, 2 * HOUR), of(2 * HOUR, self.unit), parameters, either),
            (1, steps.unschedule, keyed, either),
            (1, steps.pause, target, of(*LEVELS)),
            (2, steps.resume, target, of(*LEVELS), catch_up),
            (2, steps.pause_for, target, of(*LEVELS), self.length, catch_up),
            (2, steps.pause_until, target, of(*LEVELS), self.length, either),
            (0.3, steps.pause_from_a_newer_release, self.length),
            (2, steps.trigger, target),
            (3, steps.retry, target, which),
            (2, steps.dismiss, target, which),
            (2, steps.resolve_cause, of(*JOBS), of("declined", "revoked"), either),
            (3, steps.backfill, target, of(self.unit, 3 * self.unit, 6 * self.unit), of(self.unit, 3 * self.unit)),
            (2, steps.cancel_backfill, target),
            (3, steps.prune, of(-1, -1, 0, 1, 2, 3, 4, 5)),
        ]

    def plot(self):
        """A few steps on one key, of the kind that chance would seldom line up."""
        target, slow = self.choice(self.keyed), Mood(False, 3 * self.unit)
        serve, parameters = (steps.serve, self.pick(2, 4) * self.unit), self.choice(self.parameters)
        request = self.pick(
            (steps.unschedule, target, True), (steps.schedule, target, Form("at", ms=HOUR), parameters, True)
        )
        amend, backfill = (steps.amend, target, self.changes(), False), (steps.backfill, target, *[3 * self.unit] * 2)
        fail, recover = (steps.behave, target, Mood(True)), (steps.behave, target, Mood())
        debounce = (steps.debounce, target, 2 * HOUR, 3 * HOUR, parameters, self.pick(False, True))
        return self.pick(
            [(steps.unschedule, target, False), *[debounce, (steps.serve, HOUR + MINUTE)] * 4],
            [fail, serve, recover, (steps.resolve_cause, target[0], "declined", self.pick(False, True)), serve],
            [serve, (steps.stall, 2 * self.unit), request, serve],
            [(steps.once, target, HOUR, parameters, False), (steps.go_down, 2 * HOUR), request],
            [serve, amend, backfill],
            [(steps.trigger, target), self.pick(serve, (steps.serve, MINUTE)), amend, (steps.trigger, target)],
            [serve, (steps.prune, self.randrange(6)), backfill],
            [fail, serve, self.pick(recover, serve), (steps.retry, target, 0), serve],
            [(steps.behave, target, slow), serve, (steps.pause, target, "job"), (steps.go_down, HOUR)],
            [(steps.pause, target, self.choice(LEVELS)), serve, (steps.backfill, target, *[self.unit] * 2), amend],
            [(steps.pause, target, "key"), serve, amend, backfill, (steps.cancel_backfill, target)],
            [serve, (steps.unschedule, target, False), (steps.schedule, target, self.form(), parameters, False), amend],
        )


def scenario(seed):
    """Each leaves out a third of the actions, so that the rest meet more often than they would by chance."""
    dice = Dice(seed)
    first = dice.release()
    releases = [first, dice.next_release(first), dice.next_release(first)]
    actions = [action for action in dice.actions(releases) if dice.pick(True, True, False)]
    weights = [action[0] for action in actions]
    actions.append((0, steps.serve, dice.length, lambda: dice.pick(False, False, True)))
    weights.append(sum(weights) / 2 + 1)
    taken = [(steps.deploy, first)]
    for target in dict.fromkeys(dice.targets[:3]):
        taken.append((steps.behave, target, dice.pick(Mood(), dice.mood())))
        if target[1] and dice.pick(True, True, False):
            taken.append((steps.schedule, target, dice.form(), dice.choice(dice.parameters), False))
    for _, step, *arguments in dice.choices(actions, weights, k=dice.pick(12, 24, 36)):
        taken += dice.plot() if dice.random() < 0.06 else [(step, *(draw() for draw in arguments))]
    return Scenario(dice.start, dice.choice(RETENTIONS), taken)
