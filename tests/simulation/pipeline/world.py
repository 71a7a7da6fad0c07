"""Workers with several jobs, which share a limit and follow one another, on a virtual clock.

One thread takes every step. A step stalls by letting other steps happen inside one of its store calls.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tickonce import Fail, Limit, Retry, Scheduler, StoreUnavailable, every
from tickonce.cluster.namespace import Namespace
from tickonce.testing.stepping import SteppedWorker
from tickonce.testing.virtual import VirtualClock, VirtualStore
from tickonce.values.times import from_ms, to_ms
from tickonce.views import stored_run
from tickonce.worker import leases

START, LEASE, PUT_OFF = 1_800_000_000_000, 8000, 3000
NAMESPACE = "default"
PARENTS = {"extract": None, "sync": None, "transform": "extract", "load": "transform", "mail": "extract"}
PARENTS["report"], AWAITED = None, ("extract", "transform", "load")
KEYS, PERIOD, TICKS, RETRIES = "ab", 5000, 6, 1
RAISED = {"succeeded": None, "failed": RuntimeError(), "retry": Retry(PUT_OFF / 1000), "fail": Fail()}


class Setup(NamedTuple):
    running: int | None
    starts: int | None
    window: int
    limited: tuple[str, ...]
    """The jobs that share the limit."""
    each_team: tuple[int | None, int | None] | None = None
    """A second limit of theirs, for each value of an arg: how many may run, and start in a second."""


def args_of(key):
    return {"tenant": key, "team": sum(key.encode()) % 2}


class Fault(NamedTuple):
    """What goes wrong in one of a step's store calls, before or after the store has acted."""

    kind: str  # "stall", "no_answer", "outage" or "crash"
    call: int
    applied: bool
    meanwhile: list


class Crash(BaseException):
    """Ends a worker wherever it is."""


@dataclass
class Start:
    """A call of a handler."""

    job: str
    key: str
    tick: int
    attempt: int
    args: dict
    at: int
    beside: int
    """How many other handlers under the limit had been told nothing of a lost permit."""
    beside_in_team: int
    rows: int
    """How long the history was."""
    result: str | None = None
    ended_at: int = 0


class Link:
    """One worker's way to the store."""

    def __init__(self, world):
        self.world = world
        self.fault, self.calls, self.refusals, self.is_cut = None, 0, 0, False

    def __getattr__(self, method):
        def call(*args, **kwargs):
            fault = self.fault if self.fault and self.fault.call == self.calls else None
            self.calls += 1
            if self.refusals:  # for longer than a caller with little patience keeps trying
                self.refusals -= 1
                self.world.wait(1100)
                raise StoreUnavailable("an outage")
            if fault and not fault.applied:
                self.strike(fault)
            answer = getattr(self.world.store, method)(*args, **kwargs)
            if fault and fault.applied:
                self.strike(fault)
            return answer

        return call

    def strike(self, fault):
        self.world.say(f"  {fault.kind} {'after' if fault.applied else 'before'} call {fault.call}")
        for step in fault.meanwhile:
            self.world.take(step)
        self.world.say("  it goes on")
        if fault.kind == "crash" or self.is_cut:
            raise Crash
        if fault.kind != "stall":
            self.refusals = 2 * (fault.kind == "outage")
            raise StoreUnavailable("no answer")


class Replica(SteppedWorker):
    """Each method stands for one of a worker's threads. Its handlers end when a step says so."""

    def __init__(self, world, name):
        self.world, self.link = world, Link(world)
        scheduler = world.scheduler_behind(self.link, lease=LEASE / 1000, worker_id=name)
        running, starts, window, limited, each_team = world.setup
        limits = [Limit(running=running, rate=starts and f"{starts}/{window}ms", name="api")]
        if each_team:
            limits.append(
                Limit(running=each_team[0], rate=each_team[1] and f"{each_team[1]}/s", name="team", per="team")
            )
        for job, parent in PARENTS.items():
            options = {"after": parent} if parent else {"missed": "all"}
            options |= {"limit": limits} if job in limited else {}
            options |= {"wait_for": AWAITED[-1]} if job == "report" else {}
            scheduler.job(job, retries=RETRIES, backoff=1, **options)(lambda tenant, team: None)
        super().__init__(scheduler.core)
        self.handlers = {}
        self.busy = set()

    def act(self, action, args, fault):
        thread = {"poll": "claim"}.get(action, action)  # they share the lock around the control record
        if thread in self.busy or (action in ("claim", "limit") and self.limiter.turn.locked()):
            return
        link = self.link
        outer, link.fault, link.calls = (link.fault, link.calls), fault, 0
        self.busy.add(thread)
        try:
            with suppress(StoreUnavailable):
                getattr(self, action)(*args if action == "end" else ())
        finally:
            self.busy.remove(thread)
            (link.fault, link.calls), link.refusals = outer, 0

    def poll(self):
        self.poller.poll()
        self.limiter.hear(None)

    def limit(self):
        self.limiter.update_all()

    def claim(self):
        if self.table.may_claim and (shares := self.table.plan()[0]):
            self.claimer.claim(shares)

    def commit(self):
        batch, self.to_commit = self.to_commit, []
        self.committer.commit(batch)

    def renew(self):
        self.carry_out(leases.renew(self.namespace, self.table, LEASE))

    def watch(self):
        self.carry_out(self.table.check_times())

    def start(self):
        while self.launched:
            claim, world = self.launched.popleft(), self.world
            if (run := self.runs.begin(claim)) is not None:
                fields = run.job, run.key, to_ms(run.scheduled_at, "tick"), run.attempt, run.args
                start = Start(*fields, world.now, world.under_way(), world.under_way(run.args["team"]), len(world.rows))
                self.handlers[claim] = run, start
                world.starts.append(start)
                world.say(f"  {start}")

    def end(self, which=0, result="succeeded"):
        if self.handlers:
            claim = list(self.handlers)[which % len(self.handlers)]
            run, start = self.handlers.pop(claim)
            start.result, start.ended_at = result, self.world.now
            self.world.say(f"  {run.id} ends: {result}")
            self.runs.conclude(claim, True, RAISED[result])
            self.runs.end([claim])


class World:
    def __init__(self, setup):
        self.setup = setup
        self.clock = VirtualClock(START)
        self.store = VirtualStore(self.clock.now)
        self.client = self.scheduler_behind(self.store)
        self.replicas, self.starts, self.story, self.errors = {}, [], [], []
        timetable = every(PERIOD / 1000).starting(from_ms(START + PERIOD)).times(TICKS)
        schedules = [("report", KEYS[0]), *(("extract", key) for key in KEYS)]
        for job, key in schedules:
            self.client[job].schedule(timetable, key=key, args=args_of(key))
        self.due = [(*schedule, START + PERIOD * (number + 1)) for schedule in schedules for number in range(TICKS)]
        self.add(6)
        self.wait(3 * PERIOD)
        self.boot(0)

    @property
    def now(self):
        return self.clock.time

    def scheduler_behind(self, link, **settings):
        scheduler = Scheduler(**settings)
        scheduler.core.opened, scheduler.core.default_store = Namespace(link, NAMESPACE, self.clock), None
        return scheduler

    def say(self, line):
        self.story.append(f"{(self.now - START) / 1000:9.3f}  {line}")

    @property
    def rows(self):
        """The history as it was written. A replayed commit brings the same rows again."""
        return {id(row): row for row in self.store.written}.values()

    def history(self):
        return [stored_run(row) for row in self.rows]

    def records(self):
        return [record for job in PARENTS for record in self.store.scan(NAMESPACE, job, limit=1000)]

    def under_way(self, team=None):
        """Nothing can stop a handler from outside, so one counts only while `run.cancelled` is false."""
        runs = (run for replica in self.replicas.values() for run, _ in replica.handlers.values())
        return sum(
            run.job in self.setup.limited and not run.cancelled and team in (None, run.args["team"]) for run in runs
        )

    def take(self, step):
        """Take a step: (a worker's place or "world", its actions, their arguments, a fault for the last or None)."""
        who, actions, args, fault = step
        self.say(f"{who}: {actions} {args or ''}")
        if who == "world":
            return getattr(self, actions)(*args)
        replica = self.replicas.get(who) or self.boot(who)
        try:
            for number, action in enumerate(names := actions.split(), 1):
                replica.act(action, args, fault if number == len(names) else None)
        except Crash:
            if self.replicas.get(who) is replica:
                self.kill(who)

    def boot(self, place):
        """A worker has the id of the one before it in its place, as in a StatefulSet."""
        replica = self.replicas[place] = Replica(self, f"w{place}")
        self.errors.append(replica.reporter.errors)
        replica.registrar.beat()
        return replica

    def kill(self, place):
        if replica := self.replicas.pop(place, None):
            replica.link.is_cut = True

    def add(self, count):
        for _ in range(count):
            key = str(len(self.due))
            self.client["sync"].once(key=key, args=args_of(key))
            self.due.append(("sync", key, self.now))

    def wait(self, ms):
        """Let time pass with every worker frozen."""
        self.clock.time += ms

    def serve(self, *, ending=True):
        """Let every worker do what it can at this moment, without a fault."""
        before = None
        while before != (before := (len(self.starts), len(self.rows))):
            for replica in self.replicas.values():
                for action in ("watch", "renew", "poll", "claim", "limit", "claim", "commit", "start"):
                    getattr(replica, action)()
                while ending and replica.handlers:
                    replica.end()
                replica.commit()
                replica.limit()
