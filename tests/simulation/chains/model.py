"""What each job owes for each key. A job goes by its role here, whatever it has been renamed to."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

FIRST = "load"
PARENTS = {"clean": FIRST, "mail": FIRST, "report": "clean", "publish": "report"}
ROLES = (FIRST, *PARENTS)
START = datetime(2027, 3, 1, 12, tzinfo=UTC)
BACKOFF, DAY, WEEK = timedelta(hours=3), timedelta(days=1), timedelta(days=7)
NOTHING = (None, None)


class Options(NamedTuple):
    retries: int
    holds: bool
    overlaps: bool = False


def tick_at(time):
    """A tick is known by the end of its run id."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def time_of(tick):
    return datetime.fromisoformat(tick.removesuffix("~trigger"))


@dataclass(eq=False)
class Debt:
    """One chain of attempts that is owed: for a tick of the timetable, a parent's success or a person's request."""

    tick: str
    origin: str
    args: dict | None
    """None where the schedule gives them."""
    cause: str = ""
    """That of its next attempt."""
    is_asked_for: bool = False
    """A person wants it, so no pause or hold keeps it back."""
    is_own_trigger: bool = False
    is_apart: bool = False
    """Under `overlap=True`, it has been let go to run beside the others."""
    not_before: datetime = START
    failures: int = 0
    result: str | None = None
    """How its handler ended."""
    was_lost: bool = False
    is_dead: bool = False
    is_aborted: bool = False
    is_unscheduled: bool = False

    def __post_init__(self):
        self.cause = self.cause or self.origin

    @property
    def is_fresh(self):
        return self.cause not in ("retry", "takeover")

    @property
    def can_be_cancelled(self):
        """A takeover has work to finish, and a retry that a person asks for is no part of the backfill."""
        return self.origin == "backfill" and (self.is_fresh or (self.cause == "retry" and not self.is_asked_for))


@dataclass
class Line:
    """One key of one job."""

    role: str
    key: str
    waiting: list[Debt] = field(default_factory=list)
    running: list[Debt] = field(default_factory=list)
    ended: dict[str, Debt] = field(default_factory=dict)
    """The last of each tick to have run or been aborted."""
    failures: dict[str, datetime] = field(default_factory=dict)
    held_by: str | None = None
    is_paused: bool = False
    state: object = None
    last_success_at: datetime | None = None
    may_forget: bool = False
    is_unsure: bool = False
    """A run that outlasts `unschedule` may or may not count as its last success."""

    def debts(self, tick):
        return [debt for debt in (*self.running, *self.waiting) if debt.tick == tick]

    def resolve(self, tick):
        self.failures.pop(tick, None)
        if self.held_by == tick:
            self.held_by = None


class Model:
    def __init__(self, options):
        self.options, self.now = options, START
        self.lines = {}
        self.scheduled = {"": {}}
        """The args of each key that the first job runs daily."""
        self.paused, self.removed = set(), set()
        self.undeclared = {}
        """Since when each of these steps is gone from the code."""

    def line(self, role, key):
        if (role, key) not in self.lines:
            self.lines[role, key] = Line(role, key)
        return self.lines[role, key]

    def lines_of(self, *roles):
        return [line for line in self.lines.values() if line.role in roles]

    def chain_to(self, role):
        return [role] if role == FIRST else [*self.chain_to(PARENTS[role]), role]

    def is_kept(self, role, key):
        """Whether the first job has this key scheduled, and the chain from there is whole."""
        return key in self.scheduled and self.removed.isdisjoint(self.chain_to(role))

    def move_to(self, time):
        midnight = self.now.replace(hour=0, minute=0, second=0, microsecond=0)
        while (midnight := midnight + DAY) <= time:
            for key in self.scheduled:
                self.line(FIRST, key).waiting.append(Debt(tick_at(midnight), "schedule", None))
        self.now = time
        for line in self.lines.values():
            line.may_forget |= not (line.waiting or line.running or self.is_kept(line.role, line.key))

    def obstacle(self, line, debt):
        """Why a debt may not start now, if there is a reason."""
        if line.role in self.undeclared:
            return "the lack of a worker"
        if not debt.is_apart and not all(each.is_apart for each in line.running):
            return "another run"
        if debt.is_asked_for:
            return None
        if line.is_paused or line.role in self.paused:
            return "a pause"
        if self.now < debt.not_before:
            return "its backoff"
        if debt.is_fresh and line.role != FIRST and not debt.is_apart:
            if line.held_by:
                return "a hold"
            in_order = [each for each in line.waiting if not (each.is_asked_for or each.is_apart)]
            is_next = debt is in_order[0] or self.options[PARENTS[line.role]].overlaps
            if not is_next or not all(each.is_fresh for each in in_order):
                return "an earlier tick"
        return None

    def set_apart(self, line, tick):
        """A worker has let a tick go, to run beside the others."""
        assert self.options[line.role].overlaps, f"{tick} overlaps: {line}"
        debt = next((each for each in line.waiting if each.tick == tick and each.is_fresh and not each.is_apart), None)
        assert debt, f"nobody asked for {tick}: {line}"
        assert not (obstacle := self.obstacle(line, debt)), f"{tick} is let go in spite of {obstacle}: {line}"
        if any(each.tick == tick and each.is_apart for each in (*line.waiting, *line.running)):
            line.waiting = [
                each for each in line.waiting if each is not debt
            ]  # a rerun joins the tick that is under way
        debt.is_apart = True

    def start(self, line, tick, run):
        """A handler has been called."""
        debt = next((each for each in line.waiting if (each.tick, each.cause) == (tick, run.cause)), None)
        assert debt, f"nobody asked for {run.id}, as a {run.cause}: {line}"
        assert not (obstacle := self.obstacle(line, debt)), f"{run.id} starts in spite of {obstacle}: {line}"
        assert all(each.tick != tick for each in line.running), f"{run.id} runs twice at once: {line}"
        assert debt.args in (None, run.args), f"{run.id} has the wrong args, {run.args}: {debt}"
        assert run.scheduled_at == time_of(tick)
        assert run.attempt == 1 or not debt.is_fresh
        if line.may_forget and run.state is None and (run.last_success_at is None or line.is_unsure):
            line.state, line.last_success_at = NOTHING
        if line.is_unsure:
            line.last_success_at, line.is_unsure = run.last_success_at, False
        if line.role != FIRST and not self.options[line.role].overlaps:
            seen = run.state, run.last_success_at
            assert seen == (line.state, line.last_success_at), f"{run.id} remembers {seen}: {line}"
        line.waiting.remove(debt)
        line.running.append(debt)
        line.may_forget, debt.args, debt.result = False, run.args, None
        return debt

    def record(self, line, tick, row):
        """A worker has written a row."""
        if row.status == "skipped":
            return self.lapse(line, tick, row)
        debt = next((each for each in line.running if (each.tick, each.cause) == (tick, row.cause)), None)
        assert debt, f"a row for a run that never was: {row}"
        line.running.remove(debt)
        cut_off = "aborted" if debt.is_aborted else "lost"
        assert row.status == (cut_off if debt.is_dead else debt.result), f"{row} is not how it ended: {debt}"
        assert row.lateness is None or debt.origin != "backfill", f"a backfill is late: {row}"
        line.ended[tick], debt.result = debt, row.status
        if row.status == "succeeded":
            self.succeed(line, debt)
        elif row.status == "lost":
            debt.cause, debt.is_dead, debt.was_lost = "takeover", False, True
            line.waiting.insert(0, debt)
        elif not (debt.is_aborted or debt.is_unscheduled):
            self.fail(line, debt, row.finished_at)

    def succeed(self, line, debt):
        line.is_unsure = debt.is_unscheduled
        if not debt.is_unscheduled:
            line.resolve(debt.tick)
            line.last_success_at = max(filter(None, (line.last_success_at, time_of(debt.tick))))
        for role, parent in PARENTS.items():
            if parent == line.role and role not in self.removed:
                step = self.line(role, line.key)
                ends_hold = step.held_by == debt.tick  # or else a rerun of that tick would wait behind itself
                step.waiting.append(Debt(debt.tick, debt.origin, debt.args, is_asked_for=ends_hold))

    def fail(self, line, debt, at):
        options = self.options[line.role]
        debt.failures += 1
        if debt.failures <= options.retries:
            debt.cause, debt.not_before, debt.is_asked_for = "retry", at + BACKOFF, False
            line.waiting.append(debt)
        else:
            line.failures[debt.tick] = at
            line.held_by = line.held_by or (debt.tick if options.holds else None)

    def lapse(self, line, tick, row):
        assert (row.reason, row.ticks) == ("dismissed", 1), f"nobody asked to skip {row}"
        assert tick in line.failures, f"it lapses, but is no failure: {row}"
        assert not self.is_kept(line.role, line.key), f"it lapses, but its key is scheduled: {row}"
        assert tick != line.held_by, f"it lapses, but is held: {row}"
        assert self.now >= line.failures.pop(tick) + WEEK, f"it lapses too soon: {row}"

    def unschedule(self, line):
        """Return the fewest and the most rows that each tick gets. A failure may share one with a debt of its tick."""
        fewest = Counter(debt.tick for debt in line.waiting)
        retried = {debt.tick for debt in line.waiting if not debt.is_fresh}
        most = fewest + Counter(line.failures.keys() - retried)
        fewest.update(tick for tick in line.failures if not line.debts(tick))
        for debt in line.running:
            debt.is_unscheduled = True
        line.waiting, line.failures, line.ended, line.held_by = [], {}, {}, None
        line.is_paused, line.may_forget = False, True
        return fewest, most

    def check_nothing_waits_in_vain(self):
        for line in self.lines.values():
            is_served = not (line.is_paused or line.role in self.paused or line.role in self.undeclared)
            assert not (is_served and any(debt.is_dead for debt in line.running)), f"nobody takes it over: {line}"
            # The order of the first job's own ticks is the ledger's business.
            if line.role != FIRST or all(debt.is_fresh for debt in line.waiting):
                for debt in line.waiting:
                    assert self.obstacle(line, debt), f"{debt.tick} should have started: {line}"
