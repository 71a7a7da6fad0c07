"""Workers and an operator around one store, each behind a link that can fail. One thread takes every step.

A step stalls by letting other steps happen inside one of its store calls, which is how they interleave.
"""

import json
from contextlib import contextmanager
from typing import NamedTuple

from tests.simulation.journal import KEYS, LEASE, START, Claimed, Deployed, Edited, Recorded, Started
from tickonce import LeaseLost, Scheduler, StoreUnavailable, at, cron, every
from tickonce.cluster.namespace import Namespace
from tickonce.policy.deploys import AUDIT
from tickonce.stores.contract import CONTROL, NEVER
from tickonce.testing.stepping import SteppedWorker
from tickonce.testing.virtual import VirtualClock, VirtualStore
from tickonce.values.times import from_ms, to_ms
from tickonce.views import stored_run
from tickonce.worker import leases

JOB = "job"
NAMESPACE = "default"


class Fault(NamedTuple):
    """What goes wrong in a step's store call."""

    kind: str  # "stall", "no_answer" or "crash"
    call: int
    applied: bool
    """Whether it strikes after the store has acted."""
    meanwhile: list


class Crash(BaseException):
    """Ends a worker wherever it is."""


def timetable_of(times):
    if times is None:
        return None
    if times.kind == "cron":
        return cron(f"*/{times.ms // 1000} * * * * *")
    if times.kind == "once":
        return at(from_ms(times.ms))
    return every(times.ms / 1000, from_finish=times.kind == "from_finish")


class Link:
    """One process's way to the store. It writes the journal's account of what the store accepted."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.fault, self.calls, self.intent = None, 0, None
        self.is_cut = False
        self.asked_at = None
        """When the step last asked for the time, as an edit does before it is worked out."""
        self.journaled = set()

    @contextmanager
    def step(self, fault, intent=None):
        """`intent` goes into the journal at the moment when the step's write is accepted."""
        outer = self.fault, self.calls, self.intent, self.asked_at
        self.fault, self.calls, self.intent, self.asked_at = fault, 0, intent, None
        try:
            yield
        finally:
            self.fault, self.calls, self.intent, self.asked_at = outer

    def __getattr__(self, method):
        def call(*args, **kwargs):
            fault = self.fault if self.fault and self.fault.call == self.calls else None
            self.calls += 1
            if method == "commit" and not kwargs["replay"]:
                sent[args[1]] = (self.intent and self.asked_at) or self.world.now
            if fault and not fault.applied:
                self.strike(fault)
            answer = getattr(self.world.store, method)(*args, **kwargs)
            if method == "claim":
                for record in answer.records:
                    self.note(record.token, record.key, Claimed(self.name, record.key, record.token))
                    self.world.answered(record)
            elif method == "commit":
                self.note_commit(args[1], args[2], answer.conflicts)
            if fault and fault.applied:
                self.strike(fault)
            return answer

        sent = self.world.sent
        return call

    def strike(self, fault):
        self.world.say(f"  {self.name}: {fault.kind} {'after' if fault.applied else 'before'} call {fault.call}")
        if fault.kind == "crash" and self.name != "operator":
            raise Crash
        for step in fault.meanwhile:
            self.world.take(step)
        self.world.say(f"  {self.name}: goes on")
        if self.is_cut:
            raise Crash
        if fault.kind == "no_answer":
            raise StoreUnavailable("no answer")

    def note_commit(self, op, changes, conflicts):
        for change in changes:
            if change.job in (JOB, CONTROL[0]) and (change.job, change.key) not in conflicts:
                entries = [recorded(row) for row in change.rows if row.job != AUDIT]
                if self.intent is not None and (change.job == JOB) == (self.intent.key is not None):
                    self.intent.next = json.loads(change.body or "{}").get("next")
                    entries.append(self.intent)
                    self.intent = None
                self.note(op, change.key, *entries, at=self.world.sent[op])

    def note(self, op, key, *entries, at=None):
        if (op, key) not in self.journaled:
            self.journaled.add((op, key))
            for entry in entries:
                self.world.log(entry, at)


class LinkedNamespace(Namespace):
    def now(self, *, ask=False):
        self.store.asked_at = super().now(ask=ask)
        return self.store.asked_at


def recorded(row):
    run = stored_run(row)
    last = to_ms(run.last_tick_at, "last")
    return Recorded(
        run.worker, run.key, row.tick, run.id, run.attempt, run.cause, run.status, run.reason, run.ticks, last
    )


class Replica(SteppedWorker):
    """A worker whose handlers are entries in `handlers`, which end when a step says so."""

    def __init__(self, world, name, release, concurrency):
        self.world, self.release, self.link = world, release, Link(world, name)
        scheduler = world.scheduler_behind(self.link, lease=LEASE / 1000, worker_id=name, concurrency=concurrency)
        times, options = release
        scheduler.job(JOB, timetable_of(times), **options)(lambda serial=0: None)
        super().__init__(scheduler.core)
        self.handlers = {}
        self.busy = set()
        """Those of its threads that are stalled in a store call."""

    @contextmanager
    def on(self, thread, fault, intent=None):
        self.busy.add(thread)
        try:
            with self.link.step(fault, intent):
                yield
        except (StoreUnavailable, LeaseLost) as error:
            self.world.say(f"  {self.id}: {error!r}")
        finally:
            self.busy.discard(thread)

    def beat(self, fault=None):
        with self.on("beat", fault, Edited("declare", "", self.release[0])):
            self.registrar.beat()

    def wakes(self):
        return [wake for lane, wake in self.poller.poll().wakes.items() if self.controls.job_of(lane)]

    def poll(self, fault=None):
        with self.on("poll", fault):
            self.poller.poll()

    def claim(self, fault=None):
        since = len(self.world.journal)
        planned = True
        with self.on("claim", fault):
            planned = super().claim()
        won = {
            (e.record, e.token) for e in self.world.journal[since:] if isinstance(e, Claimed) and e.worker == self.id
        }
        held = {(record.key, record.token) for record in self.world.records() if record.lease_until}
        known = {(claim.draft.record_key, claim.draft.token) for claim in self.table.leased().values()}
        assert won & held <= known, f"{self.id} has claimed records without knowing it: {won - known}"
        return planned

    def commit(self, fault=None):
        with self.on("commit", fault):
            super().commit()

    def renew(self, fault=None):
        with self.on("renew", fault):
            self.carry_out(leases.renew(self.namespace, self.table, LEASE))

    def start(self, fault=None):
        while self.launched:
            claim = self.launched.popleft()
            if (run := self.runs.begin(claim)) is not None:
                tick, record = to_ms(run.scheduled_at, "tick"), claim.draft.record_key
                fields = self.id, record, run.key, tick, run.id, run.attempt, run.cause, run.token, run.args
                memory = run.state, run.last_success_at and to_ms(run.last_success_at, "watermark")
                self.handlers[claim] = run, self.world.log(Started(*fields, *memory, self.world.trusting()))

    def withdraw(self, fault=None):
        """Give back what has not started, as at a shutdown."""
        self.carry_out(self.table.withdraw())

    def end(self, which, result, fault=None):
        if (claim := self.pick(which)) is None:
            return
        run, started = self.handlers.pop(claim)
        if result in ("timed_out", "interrupted"):
            self.runs.cancel(claim, result)
        if not claim.is_decided:
            started.result = result
        self.world.say(f"  {run.id} ends: {result}")
        failed = result not in ("succeeded", "skipped")
        self.runs.conclude(claim, result != "skipped", RuntimeError(result) if failed else None)
        self.runs.end([claim])

    def save(self, which, fault=None):
        if claim := self.pick(which):
            run, started = self.handlers[claim]
            with self.on(claim, fault, Edited("save", run.key, started)):
                run.save(started.index)

    def let_go(self, which, next_in, fault=None):
        if claim := self.pick(which):
            run, started = self.handlers[claim]
            is_apart = "\t" in claim.draft.record_key
            next_at = None if next_in is None or is_apart else self.world.unique_time(next_in)
            if not claim.is_decided:
                started.result = "succeeded"
            with self.on(claim, fault, Edited("release", run.key, (started, next_at), at=self.world.now)):
                run.release(next_at and from_ms(next_at))

    def pick(self, which):
        free = [claim for claim in self.handlers if claim not in self.busy]
        return free[which % len(free)] if free else None

    def work(self, result, fault=None):
        """Do all that is due, without a fault, with every handler ending in this way."""
        idle_claims = 0
        for _ in range(2000):
            self.commit()
            self.start()
            while self.handlers:
                self.end(0, result)
            self.commit()
            if self.launched:
                continue
            self.poll()
            before, entries = self.world.progress(), len(self.world.journal)
            if not self.claim():
                return
            self.commit()
            in_vain = len(self.world.journal) > entries and not self.launched and self.world.progress() == before
            idle_claims = idle_claims + 1 if in_vain else 0
            assert idle_claims < 3, f"a record is due, yet claiming it changes nothing: {before}"
        raise AssertionError("the work never ends, although time stands still")


class World:
    def __init__(self, release):
        self.clock = VirtualClock(START)
        self.store = VirtualStore(self.clock.now)
        self.journal, self.story, self.sent = [], [], {}
        self.release = release
        self.replicas = {}
        self.serial = 0
        self.link = Link(self, "operator")
        self.client = self.scheduler_behind(self.link)
        self.job = self.client[JOB]

    @property
    def now(self):
        return self.clock.time

    def scheduler_behind(self, link, **settings):
        scheduler = Scheduler(**settings)
        scheduler.core.opened, scheduler.core.default_store = LinkedNamespace(link, NAMESPACE, self.clock), None
        return scheduler

    def say(self, line):
        self.story.append((self.now, line))

    def log(self, entry, at=None):
        entry.at, entry.index = entry.at or at or self.now, len(self.journal)
        self.journal.append(entry)
        self.say(entry)
        return entry

    def answered(self, record):
        claims = (entry for entry in reversed(self.journal) if isinstance(entry, Claimed))
        next(each for each in claims if (each.record, each.token) == (record.key, record.token)).answered_at = self.now

    def records(self):
        return self.store.scan(NAMESPACE, JOB, limit=10_000)

    def progress(self):
        return len(self.store.written), [(record.key, record.lane, record.body) for record in self.records()]

    def trusting(self):
        return [
            started.index
            for replica in self.replicas.values()
            for claim, (_, started) in replica.handlers.items()
            if not claim.is_decided and claim.cancellation != "lost" and self.now / 1000 < claim.deadline
        ]

    def unique_time(self, seconds):
        """A time that no other tick has, so that a run id names one piece of work."""
        self.serial += 1
        return (self.now // 1000 + seconds) * 1000 + 300 + 3 * self.serial

    def take(self, step):
        """Take a step: (who, action, its arguments, a fault or None)."""
        who, action, args, fault = step
        if who == "world":
            self.say(f"{action} {args}")
            getattr(self, action)(*args)
        elif who == "operator":
            self.say(f"operator: {action.__name__} {args}")
            action(self, *args, fault)
        else:
            self.take_as_worker(who, action, args, fault)

    def take_as_worker(self, slot, action, args, fault):
        try:
            if slot not in self.replicas:
                self.boot(slot)
            replica = self.replicas[slot]
            for name in action.split():
                # The lock around the control record makes polling and claiming one thread here.
                needs = {"work": replica.busy, "poll": {"poll", "claim"}, "claim": {"poll", "claim"}}.get(name, {name})
                if replica.busy.isdisjoint(needs):
                    self.say(f"{replica.id}: {name} {args if name in ('work', 'let_go') else ''}")
                    takes_args = name in ("end", "save", "let_go", "work")
                    getattr(replica, name)(*(args if takes_args else ()), None if name == "poll" else fault)
        except Crash:
            if self.replicas.get(slot) is replica:
                self.kill(slot)

    def boot(self, slot):
        self.serial += 1
        replica = self.replicas[slot] = Replica(self, f"w{self.serial}", self.release, concurrency=(4, 1, 2)[slot])
        rules = replica.registry.jobs[JOB].rules
        self.log(Deployed(replica.id, *self.release, {key: rules.spread_delay(JOB, key) for key in KEYS}))
        replica.beat()

    def kill(self, slot):
        if replica := self.replicas.pop(slot, None):
            self.say(f"  {replica.id} is dead")
            replica.link.is_cut = True
            self.check_errors(replica)

    def check_errors(self, replica):
        for error in replica.reporter.errors:
            if not isinstance(error, LeaseLost | StoreUnavailable) and type(error) is not RuntimeError:
                raise error

    def deploy(self, slot, release):
        self.release = release
        self.kill(slot)
        self.boot(slot)

    def poison(self, slot, deaths):
        """Let whatever starts kill its worker, again and again."""
        for _ in range(deaths):
            self.take_as_worker(slot, "poll claim commit start", (), None)
            self.kill(slot)
            self.wait(LEASE)

    def wait(self, ms):
        """Let time pass with every worker frozen."""
        self.clock.time += ms

    def live(self, ms):
        """Let time pass while workers renew their leases and claim nothing."""
        for _ in range(0, ms, 10_000):
            for slot in list(self.replicas):
                self.take_as_worker(slot, "renew", (), None)
            self.wait(min(ms, 10_000))

    def wait_for_wake(self, offset):
        """Go to the next moment at which a record wakes, or to just before it."""
        wakes = (record.lease_until or record.due_at for record in self.records())
        wake = min((wake for wake in wakes if wake > self.now), default=NEVER)
        if wake - self.now < 300_000:
            self.clock.time = wake + offset

    def serve(self, ms):
        """Let every worker run without a fault, and every handler succeed."""
        until = self.now + ms
        while True:
            for replica in self.replicas.values():
                replica.renew()
                replica.work("succeeded")
            if self.now == until:
                return
            wakes = [wake for replica in self.replicas.values() for wake in replica.wakes()]
            self.clock.time = max(self.now + 1, min([until, *wakes]))
