"""What the ledger knows of each schedule and each of its ticks."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from tests.simulation.ledger.timeline import Due, Timeline


class Rules(NamedTuple):
    """A job's options, with durations in milliseconds."""

    missed: str
    grace: int
    lookback: int | None
    delivery: str
    overlap: bool
    retries: int
    backoff: int
    on_failure: str
    once_per: str | None = None

    @property
    def has_periods(self):
        return self.missed == "all" or self.once_per is not None


class Row(NamedTuple):
    """A row of the history."""

    at: int
    is_trigger: bool
    status: str
    attempt: int
    cause: str
    reason: str | None
    ticks: int
    last: int
    written_at: int
    worker: str


@dataclass
class Stretch:
    """A pause, a hold, a run or a downtime."""

    since: int
    until: float = inf
    catch_up: bool | None = None
    """How a pause was ended, as for `resume`."""
    ends_at: float = inf
    """When a pause is to end by itself."""

    def meets(self, first, last):
        return self.since <= last and first <= self.until


class Stretches(list):
    @property
    def is_open(self):
        return bool(self) and self[-1].until == inf

    def open(self, now, ends_at=inf):
        """A second pause may lengthen the first, but not shorten it."""
        if not self.is_open:
            self.append(Stretch(now, ends_at=ends_at))
        self[-1].ends_at = max(self[-1].ends_at, ends_at)

    def lapse(self, now, *, catch_up=None):
        """A tick at the very end of a timed pause is outside it."""
        if self.is_open and self[-1].ends_at <= now:
            self.close(self[-1].ends_at - 1, catch_up=catch_up)

    def close(self, now, *, catch_up=None):
        if self.is_open:
            self[-1].until, self[-1].catch_up = now, catch_up


@dataclass
class Problem:
    since: int
    may_end: bool = False
    """A later tick has ended, under rules that let it take this one's place."""
    needs_row: bool = False
    """That tick was a one-shot, which may have been other work."""


@dataclass(eq=False)
class Tick:
    id: str
    at: int
    origin: str  # "timetable", "once", "trigger", "backfill" or "request"
    known_at: int
    """Later than `at` if an edit has put it in the past."""
    due: Due | None = field(default=None, repr=False)
    """What its timetable says of it."""
    period: object = field(default=None, repr=False)
    """The one that its runs were told."""
    wants: str | None = None
    """The cause of the run that it waits for."""
    not_before: int = field(default=0, repr=False)
    is_manual: bool = False
    """A person asked for that run, so no pause holds it back."""
    is_early: bool = False
    """Under `once_per`, a trigger has asked for it."""
    is_taken: bool = False
    """A worker has chosen it, so no later tick overtakes it."""
    is_apart: bool = False
    """It runs beside the schedule's others."""
    is_final: bool = False
    """It was unscheduled while it ran."""
    args: dict | None = field(default=None, repr=False)
    due_args: dict | None = field(default=None, repr=False)
    """Those that it fell due with, if it keeps them through an edit."""
    args_on_record: dict | None = field(default=None, repr=False)
    """Those that its run would have had, if its handler had taken them."""
    was_owed: bool = False
    """A backfill has taken it from among the ticks that were due."""
    batch: object = field(default=None, repr=False)
    """The backfill that asked for it."""
    run: Stretch | None = None
    rules: Rules | None = field(default=None, repr=False)
    ended_at: int = field(default=0, repr=False)
    succeeded_in: str | None = field(default=None, repr=False)
    """Its schedule's zone at that time."""
    failures: int = 0
    problem: Problem | None = None
    error: str | None = None
    """What its handler last raised, without the numbers."""
    owed_row: str | None = None
    """It will not run, and the history has yet to say so: with this reason, or for "overtaken", with a true one."""
    owes_two_rows: bool = False
    """One is for its failure, and one for the backfill that was to run it again."""
    allowed_rows: set = field(default_factory=set, repr=False)
    """The reasons for which an edit may have given up on it."""
    endings: list = field(default_factory=list)

    @property
    def fell_due_at(self):
        return self.known_at if self.due and self.due.is_moved else self.at

    @property
    def is_due(self):
        """Whether it is a tick of the timetable that no worker has chosen yet."""
        return self.wants == "schedule" and self.origin == "timetable" and not self.is_taken

    @property
    def is_unfinished(self):
        """Whether the timetable's later ticks wait for it."""
        is_own = self.origin in ("timetable", "once", "request") and not self.is_manual and not self.is_apart
        return is_own and self.wants is not None and self.is_taken

    @property
    def has_succeeded(self):
        return "succeeded" in self.endings

    @property
    def is_borrowed(self):
        """Whether it waits in a backfill, and would be due without it."""
        return self.was_owed and self.wants == "backfill" and not self.is_taken

    def owe_again(self):
        self.origin, self.wants, self.batch = "timetable", "schedule", None
        self.is_manual = self.was_owed = False


class Account:
    """One key of one job."""

    def __init__(self, job, key, wider_pauses):
        self.job, self.key = job, key
        self.timeline = Timeline()
        self.one_shot = None
        """The time of one that is not due yet."""
        self.first_call = 0
        """When the first call was made that its latest one-shot stands for."""
        self.args, self.edited_at, self.unscheduled_at, self.retried_at = {}, 0, 0, 0
        self.ticks = {}
        self.own_pauses, self.holds, self.runs, self.unserved = Stretches(), Stretches(), Stretches(), Stretches()
        """It is unserved while no handler fits, its run's worker may be dead, or a retry from under "all" waits."""
        self.lost_runs = []
        """Each up to when it was found, since nobody knows when its worker died."""
        self.levels = (self.own_pauses, *wider_pauses)
        self.held_by = None
        self.live_rules = []
        """Those of the workers that are alive."""
        self.had_no_timetable = Stretches([Stretch(0)])

    def __iter__(self):
        return iter(list(self.ticks.values()))

    def add(self, at, origin, known_at, **fields):
        name = self.id_of(at, origin == "trigger")
        assert name not in self.ticks, f"the ledger would have two ticks named {name}"
        self.ticks[name] = Tick(name, at, origin, known_at, **fields)
        return self.ticks[name]

    def id_of(self, at, is_trigger=False):
        time = datetime.fromtimestamp(at // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%S")
        fraction = f".{at % 1000:03}" if at % 1000 else ""
        return f"{self.job}{self.key and '/'}{self.key}@{time}{fraction}Z{'~trigger' if is_trigger else ''}"

    def find(self, at, is_trigger=False):
        name = self.id_of(at, is_trigger)
        assert name in self.ticks, f"no such tick should exist: {name}"
        return self.ticks[name]

    def catch_up(self, now):
        for due in self.timeline.ticks_through(now):
            self.add(due.at, "timetable", max(due.at, self.timeline.stored_at), due=due, wants="schedule")
        if self.one_shot is not None and self.one_shot <= now:
            self.ticks.pop(self.id_of(self.one_shot), None)  # a declared one may come back, if it never ran
            self.add(self.one_shot, "once", max(self.one_shot, self.edited_at), wants="schedule")
            self.one_shot = None

    @property
    def has_pending_one_shot(self):
        due = (tick for tick in self if tick.origin == "once" and tick.wants == "schedule")
        return self.one_shot is not None or any(due)

    @property
    def is_paused(self):
        return any(level.is_open for level in self.levels)

    @property
    def pauses(self):
        return [pause for level in self.levels for pause in level]

    @property
    def next_due(self):
        """The time of its first tick that no worker has chosen."""
        times = [tick.at for tick in self if tick.wants == "schedule" and not tick.is_taken]
        times += (due.at for due in self.timeline.moved)
        return min([*times, self.one_shot or inf, self.timeline.upcoming if self.timeline.form else inf])

    def has_no_tick_to_count_from(self, form):
        """The manual does not say whether a changed period may count from a tick from before the key was last free."""
        old, last = self.timeline.form, self.timeline.last or 0
        is_stale = bool(self.ticks) and last < self.had_no_timetable[-1].until
        return old is not None and old.kind == form.kind == "every" and is_stale

    def own_args_of(self, tick):
        earlier = None if tick.wants == "backfill" else tick.args
        return next(each for each in (earlier, tick.due_args, self.args) if each is not None)

    def args_of(self, tick, rules, fits):
        """Under `missed="all"`, it gets the newest args if only those fit."""
        own = self.own_args_of(tick)
        may_change = rules.missed == "all" and self.timeline.form and not tick.is_apart
        return self.args if may_change and not fits(own) else own

    def suspensions_of(self, tick):
        """The pauses that it fell in, and that were ended with `catch_up=False`."""
        return [each for each in self.pauses if each.catch_up is False and each.since < tick.fell_due_at <= each.until]

    def resolve(self, tick, now):
        tick.problem = None
        if self.held_by is tick:
            self.held_by = None
            self.holds.close(now)
