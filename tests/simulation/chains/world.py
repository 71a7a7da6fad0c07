"""A real worker and a client around one store, on a virtual clock. Only this file uses tickonce's internals."""

from collections import Counter
from contextlib import contextmanager, suppress
from datetime import timedelta

from tests.simulation.chains.model import BACKOFF, DAY, FIRST, PARENTS, ROLES, START, Model, tick_at
from tickonce import Scheduler, cron
from tickonce.cluster.namespace import Namespace
from tickonce.moves.renaming import Rename
from tickonce.policy.names import SEPARATOR, Tick
from tickonce.testing import make_run
from tickonce.testing.stepping import SteppedWorker
from tickonce.testing.virtual import VirtualClock, VirtualStore
from tickonce.upkeep.cleanup import clean_up

MOMENT, LEASE = timedelta(milliseconds=1), timedelta(minutes=20)
DAILY = cron("0 0 * * *", tz="UTC")


class Crash(BaseException):
    """Ends a process wherever it is."""


class Store(VirtualStore):
    writes_left = None
    """The crash comes before the write that finds this at 0."""

    def __init__(self, clock):
        super().__init__(clock)
        self.set_apart = []
        """The records that overlapping ticks have been given."""

    def commit(self, namespace, op, changes, **kwargs):
        if self.writes_left == 0:
            raise Crash
        if self.writes_left:
            self.writes_left -= 1
        committed = super().commit(namespace, op, changes, **kwargs)
        for change in (each for each in changes if (each.job, each.key) not in committed.conflicts):
            self.set_apart += (each for each in change.spawn if each.job == change.job and is_own_tick(each))
        return committed


def is_own_tick(change):
    return change.key.partition(SEPARATOR)[2][:1].isdigit() and '"queue"' in change.body


def tick_of(run_id):
    return run_id.partition("@")[2]


class World:
    def __init__(self, options):
        self.model = Model(options)
        self.clock = VirtualClock(round(START.timestamp() * 1000))
        self.store = Store(self.clock.now)
        self.client = self.scheduler()
        self.names = {role: role for role in ROLES}
        self.gone = set()
        """The names that were renamed or removed."""
        self.moods = dict.fromkeys(ROLES, "succeeds")
        self.worker, self.handlers, self.writes_left = None, {}, None
        self.rows, self.read_until = Counter(), START
        self.story = []
        self.boot()

    def say(self, *words):
        self.story.append(f"{self.model.now:%m-%d %H:%M:%S} {' '.join(map(str, words))}")

    def move(self, time):
        self.clock.time += time // MOMENT
        self.model.move_to(self.model.now + time)

    def job(self, role):
        return self.client[self.names[role]]

    def id_of(self, line, tick):
        return f"{self.names[line.role]}{line.key and '/'}{line.key}@{tick}"

    def line_of(self, run):
        roles = [role for role, name in self.names.items() if name == run.job and name not in self.gone]
        assert roles, f"{run.id} is of a job that is gone"
        return self.model.line(roles[0], run.key)

    # Processes

    def scheduler(self):
        scheduler = Scheduler(lease=LEASE, worker_id=f"w{self.clock.time}", threads=1000, concurrency=1000)
        scheduler.core.opened, scheduler.core.default_store = Namespace(self.store, "default", self.clock), None
        return scheduler

    def app(self):
        """The code as it is now."""
        app = self.scheduler()
        for role, (retries, holds, overlaps) in self.model.options.items():
            own = {"timetable": DAILY, "missed": "all"} if role == FIRST else {"after": self.names[PARENTS[role]]}
            own |= {"retries": retries, "backoff": [BACKOFF], "on_failure": "hold" if holds else "continue"}
            own |= {"overlap": overlaps}
            if role not in self.model.undeclared:
                app.job(self.names[role], **own)(lambda version=None: None)
        return app

    def boot(self):
        self.worker = self.worker or SteppedWorker(self.app().core)
        self.worker.registrar.beat()

    def shut_down(self):
        if self.worker:
            self.end_all_runs()
            self.worker.registrar.leave()
            self.worker = None

    def kill(self):
        self.read_rows()
        for line in self.model.lines.values():
            for debt in line.running:
                debt.is_dead = True
        self.worker, self.handlers = None, {}
        self.move(LEASE + MOMENT)

    @contextmanager
    def crashing(self):
        """The writes in here count towards the crash, if one is planned."""
        self.store.writes_left = self.writes_left
        try:
            yield
        finally:
            self.writes_left, self.store.writes_left = self.store.writes_left, None

    def rename(self, old, new, writes):
        """It is cut short after so many writes, and then run again."""
        for self.writes_left in (writes, None):
            with suppress(Crash), self.crashing():
                Rename(self.client.core.namespace, old, new, new_ids=True).carry_out(lambda count: None)
                break
        self.writes_left = None

    def clean_up(self):
        clean_up(self.client.core.namespace, self.client.core.settings, make_run())

    # The worker

    def work(self):
        """Do all that is due now."""
        self.boot()
        for _ in range(1000):
            self.worker.poller.poll()
            is_busy = self.worker.claim()
            self.worker.commit()
            self.read_rows()
            self.note_ticks_set_apart()
            self.start_runs()
            self.worker.carry_out(self.worker.table.withdraw())  # what it has claimed ahead, as its watchdog would
            self.worker.commit()
            has_ended = self.end_runs(waits=True)
            for error in self.worker.reporter.errors:
                raise error
            if not (is_busy or has_ended):
                return self.model.check_nothing_waits_in_vain()
        raise AssertionError("the work never ends")

    def note_ticks_set_apart(self):
        while self.store.set_apart:
            change = self.store.set_apart.pop(0)
            key, _, time = change.key.partition(SEPARATOR)
            tick = Tick(change.job, key, int(time.removesuffix("~trigger")), time.endswith("~trigger"))
            self.say("  apart:", tick.id)
            self.model.set_apart(self.line_of(tick), tick_of(tick.id))

    def start_runs(self):
        while self.worker.launched:
            claim = self.worker.launched.popleft()
            run = self.worker.runs.begin(claim)
            self.say("  start:", run.id, run.cause)
            debt = self.model.start(line := self.line_of(run), tick_of(run.id), run)
            self.handlers[claim] = run, debt
            if run.attempt == 1:
                run.save(tick_of(run.id))
                line.state = line.state if debt.is_unscheduled else tick_of(run.id)

    def end_all_runs(self):
        if self.worker:
            self.worker.poller.poll()
            self.end_runs(waits=False)

    def end_runs(self, *, waits):
        """End each handler as its job's mood has it. With `waits`, those that linger stay under way."""
        before = len(self.handlers)
        for claim, (run, debt) in list(self.handlers.items()):
            line = self.line_of(run)
            if not (waits and self.moods[line.role] == "lingers"):
                # A trigger's own failure is no step's, and has rules that the ledger checks.
                fails = self.moods[line.role] == "fails" and not debt.is_own_trigger
                debt.result = "aborted" if run.cancelled else "failed" if fails else "succeeded"
                assert debt.is_aborted or not run.cancelled, f"nobody has cancelled {run.id}"
                self.worker.runs.conclude(claim, True, RuntimeError("declined") if fails else None)
                self.worker.runs.end([claim])
                del self.handlers[claim]
        if len(self.handlers) < before:
            with self.crashing():
                self.worker.commit()
            self.read_rows()
        return len(self.handlers) < before

    # The history

    def history(self, since=None):
        return [row for row in self.client.history(since=since, limit=10_000)[::-1] if row.finished_at]

    def summary(self, row):
        return self.line_of(row).role, row.key, tick_of(row.id), row.status, row.attempt, row.finished_at

    def new_rows(self):
        """The clock then moves on, so that no row is read twice."""
        if rows := self.history(self.read_until):
            self.move(MOMENT)
        self.read_until = self.model.now
        for row in rows:
            self.say("  row:", row.id, row.status, row.reason or row.cause, row.ticks)
            self.rows[self.summary(row)] += 1
        return rows

    def read_rows(self):
        for row in self.new_rows():
            self.model.record(self.line_of(row), tick_of(row.id), row)

    def dropped(self, why):
        """Count the new rows by role, key and tick. Each must give this reason, or have this status."""
        ticks = Counter()
        for row in self.new_rows():
            assert (row.reason or row.status) == why, f"it does not say {why}: {row}"
            days = (tick_at(row.scheduled_at + DAY * day) for day in range(1, row.ticks))
            ticks.update((self.line_of(row).role, row.key, tick) for tick in (tick_of(row.id), *days))
        return ticks
