"""Real workers and a client around one store, over weeks of virtual time. All that they do is told to the ledger."""

from collections import Counter
from typing import NamedTuple

from tests.simulation.ledger import audits, edits, runs
from tests.simulation.ledger.accounts import Row, Tick
from tests.simulation.ledger.book import JOBS, Ledger
from tests.simulation.ledger.store import Refusal, WatchedStore
from tickonce import InvalidValue, Run, Scheduler
from tickonce.cluster import failures
from tickonce.cluster.namespace import Namespace
from tickonce.policy.names import SEPARATOR
from tickonce.stores.transactions import INBOX
from tickonce.testing.stepping import SteppedWorker
from tickonce.testing.virtual import VirtualClock
from tickonce.values.times import from_ms, to_ms
from tickonce.views import stored_run

NAMESPACE = "default"
LEASE = "3650d"
"""No lease needs renewing. A crash ends its worker's by hand."""


class Mood(NamedTuple):
    """How a key's handler behaves."""

    fails: bool = False
    takes: int = 0
    chains: int = 0
    """A one-shot names a next tick this long after its own."""


class Handler(NamedTuple):
    run: Run
    tick: Tick
    mood: Mood
    ends_at: int


class Replica(SteppedWorker):
    def __init__(self, world, name, release):
        scheduler = world.scheduler(worker_id=name, tz=release.zone, lease=LEASE, threads=1000, concurrency=1000)
        release.declare_on(scheduler)
        super().__init__(scheduler.core)
        self.release, self.handlers = release, {}

    def fits(self, args):
        return args.keys() <= set(self.release.parameters)


class World:
    def __init__(self, start, retention):
        self.clock = VirtualClock(start)
        self.store = WatchedStore(self.clock.now)
        self.ledger = Ledger(start)
        self.client = self.scheduler(retention=retention)
        self.replicas = []
        """The stable release's worker, and then a canary's."""
        self.releases = {}
        """Each worker's that there has been, by its id."""
        self.stable, self.ruling, self.have_ruled = None, {}, {job: [] for job in JOBS}
        self.moods, self.pruned, self.story, self.links = {}, set(), [], 0

    @property
    def now(self):
        return self.clock.time

    def scheduler(self, **settings):
        scheduler = Scheduler(**settings)
        scheduler.core.opened, scheduler.core.default_store = Namespace(self.store, NAMESPACE, self.clock), None
        return scheduler

    def say(self, *words):
        self.story.append((self.now, words))

    def move_to(self, time):
        self.clock.time = time
        self.ledger.move_to(time)

    def rules(self, job):
        return self.ruling[job][1]

    def fits(self, account, tick):
        """Whether some worker's handler takes this tick's args."""
        return any(
            each.fits(account.args_of(tick, each.release.rules[account.job], each.fits)) for each in self.replicas
        )

    def tell_ledger(self, replica=None):
        """Pass on what the store has accepted from this worker, or from the client."""
        ledger, news = self.ledger, self.store.news
        while news:
            kind, what = news.popleft()
            account = ledger.accounts[what.job, what.key]
            rules = replica.release.rules[what.job] if replica else self.rules(what.job)
            if kind == "claimed":
                if not any(tick.run and not tick.is_apart for tick in account):
                    runs.claim(account, rules, self.now)
            elif kind == "apart":
                self.say("  apart:", what.id)
                runs.take(account, account.find(what.at, what.triggered), rules, self.now, apart=True)
            else:
                run = stored_run(what)
                self.say("  row:", run.id, run.status, run.reason or run.cause, run.ticks, run.worker)
                fields = run.status, run.attempt, run.cause, run.reason, run.ticks, to_ms(run.last_tick_at, "last")
                row = Row(what.tick, run.id.endswith("~trigger"), *fields, what.at, run.worker)
                ledger.record(account, row, rules, self.releases[run.worker].rules[what.job] if run.worker else rules)

    def boot(self, release):
        replica = Replica(self, f"w{len(self.releases) + 1}", release)
        self.releases[replica.id] = release
        self.replicas.append(replica)
        self.ledger.downtimes.close(self.now)
        self.beat(replica, is_alone=len(self.replicas) == 1)

    def beat(self, replica, *, is_alone):
        """A new declaration rules at once, and one that has ruled before when no other is left alive."""
        replica.registrar.beat()
        for job in JOBS:
            (form, rules), before = (declaration := replica.release.declaration(job)), self.ruling.get(job)
            is_rollback = declaration in self.have_ruled[job]
            if declaration != before and (is_alone or not is_rollback):
                self.ruling[job] = declaration
                self.have_ruled[job].append(declaration)
                if before is None or form != before[0]:
                    self.declare(job, form, rules, is_rollback=is_rollback)
            self.ledger.note_workers(job, [each.release.rules[job] for each in self.replicas])
        self.tell_ledger(replica)

    def declare(self, job, form, rules, *, is_rollback):
        account = self.ledger.accounts[job, ""]
        if form is not None and form.kind == "at" and form.ms <= self.now:
            # Only the history says whether it ran. A known gap: with that pruned, the product has to guess.
            earlier, stored = account.ticks.get(account.id_of(form.ms)), self.client[job].get()
            if stored is None or stored.timetable is None:
                form = None if is_rollback and (job, "succeeded") in self.pruned else form
            elif earlier and (job, "succeeded" if earlier.has_succeeded else "failed") in self.pruned:
                earlier.is_taken = earlier.has_succeeded and is_rollback
        edits.declare(account, form, rules, self.now, is_rollback=is_rollback)

    def shut_down(self, replica):
        """Its runs are handed back."""
        for claim in replica.handlers:
            replica.runs.cancel(claim, "interrupted")
            replica.runs.conclude(claim, True, RuntimeError())
            replica.runs.end([claim])
        replica.commit()
        replica.registrar.leave()
        self.tell_ledger(replica)
        self.replicas.remove(replica)

    def kill(self, replica):
        leases = [(*id_, claim.draft.token) for id_, claim in replica.table.leased().items()]
        self.store.renew(NAMESPACE, leases, 0)
        for handler in replica.handlers.values():
            handler.tick.run.until = self.now
            self.ledger.accounts[handler.run.job, handler.run.key].unserved.insert(0, handler.tick.run)
        self.replicas.remove(replica)

    def serve(self, ms):
        """Let time pass while the workers do all that falls due."""
        until = self.now + ms
        while True:
            wakes = self.work()
            if self.now == until:
                return
            ends = (handler.ends_at for replica in self.replicas for handler in replica.handlers.values())
            self.move_to(min([until, *wakes, *ends, *self.ledger.ends_of_pauses()]))

    def work(self):
        """Do all that is due now, and return when there will be more. A claim comes before the first poll."""
        for _ in range(1000):
            is_busy, wakes = False, []
            for replica in self.replicas[:: -1 if self.now // 1000 % 2 else 1]:
                is_busy |= replica.claim()
                replica.commit()
                self.tell_ledger(replica)
                is_busy |= self.start_runs(replica) | self.end_runs(replica)
                wakes += (at for lane, at in replica.poller.poll().wakes.items() if replica.controls.job_of(lane))
                self.tell_ledger(replica)
                self.check_errors(replica)
            if (not is_busy or len(self.replicas) == 1) and min(wakes, default=self.now + 1) > self.now:
                return wakes
        raise AssertionError("the work never ends, although time stands still")

    def start_runs(self, replica):
        any_launched = bool(replica.launched)
        while replica.launched:
            claim = replica.launched.popleft()
            name, apart = claim.draft.tick_of(claim.attempt), SEPARATOR in claim.draft.record_key
            account, rules = self.ledger.accounts[name.job, name.key], replica.release.rules[name.job]
            run = replica.runs.begin(claim)
            self.say("  start:" if run else "  unfit:", name.id, claim.attempt.cause, replica.id)
            tick = account.find(name.at, name.triggered)
            if run is None:
                runs.misfit(account, tick, rules, self.now, apart=apart)
                continue
            assert replica.fits(run.args), f"its handler does not take {run.args}: {tick}"
            has_pruned = (name.job, "failed") in self.pruned
            runs.start(account, tick, run, replica.fits, rules, self.now, apart=apart, has_pruned=has_pruned)
            if not any(audits.is_unfit(account, each, self.fits) for each in account):
                account.unserved.close(self.now)
            mood = self.moods.get((name.job, name.key), Mood())
            replica.handlers[claim] = Handler(run, tick, mood, self.now + mood.takes)
        replica.commit()
        self.tell_ledger(replica)
        return any_launched

    def end_runs(self, replica):
        ended = [claim for claim, handler in replica.handlers.items() if handler.ends_at <= self.now]
        for claim in ended:
            run, tick, mood, _ = replica.handlers.pop(claim)
            account = self.ledger.accounts[run.job, run.key]
            if mood.chains and tick.origin == "once" and account.timeline.form is None and self.links < 6:
                self.links += 1
                replica.poller.poll()
                run.release(from_ms(tick.at + mood.chains))
                self.tell_ledger(replica)
                edits.chain(account, tick, tick.at + mood.chains, self.now)
            tick.error = ("declined", "revoked")[self.now // 1000 % 2] if mood.fails else None
            replica.runs.conclude(claim, True, RuntimeError(f"{tick.error} {self.now}") if mood.fails else None)
            replica.runs.end([claim])
            replica.commit()
            self.tell_ledger(replica)
        return bool(ended)

    def check_errors(self, replica):
        """Handlers may fail, args may not fit, a report may be lost, and the pauses may be a newer release's."""
        for error in replica.reporter.errors:
            if type(error) not in (RuntimeError, InvalidValue, Refusal) and "stored pauses" not in str(error):
                raise error
        replica.reporter.errors.clear()
        replica.reporter.events.clear()

    def audit(self, *, is_idle):
        """Hold what the product reports against the ledger. `is_idle` says that the workers have done all they can."""
        if self.store.scan(NAMESPACE, INBOX, limit=1):
            return  # asking would apply the requests, which is for a later step
        problems = self.client.problems()
        for job in JOBS:
            shown = Counter(each.tick.id for each in failures.among(self.client.core.namespace.scan(job)))
            accounts = [account for account in self.ledger.accounts.values() if account.job == job]
            kinds = {problem.kind for problem in problems if problem.job == job}
            assert max(shown.values(), default=1) == 1, f"a failure is counted twice: {shown}"
            by_cause = [problem.count for problem in problems if problem.job == job and problem.cause]
            assert sum(by_cause) == len(shown), f"{problems} do not add up to {shown}"
            for account in accounts:
                self.learn_which_holds(account)
                audits.check_problems(account, shown, self.now)
                if is_idle and self.replicas:
                    audits.check_nothing_waits_in_vain(account, self.fits, self.now)
                if is_idle and not kinds & {"overdue", "stuck", "lost"}:
                    late = audits.overdue_ticks(account, self.rules(job), self.fits, bool(self.replicas), self.now)
                    assert not late, f"it is overdue, and no problem says so: {late[0]}"
                if not self.replicas and account.is_paused:
                    self.check_paused_takeovers(account, problems)

    def learn_which_holds(self, account):
        """Of ticks that fail side by side, the first to tell its schedule holds it."""
        if (
            (held := account.held_by) is not None
            and held.is_apart
            and (stored := self.client[account.job].get(account.key))
        ):
            other = account.ticks.get(stored.failed_run_id)
            if other and other.problem and abs(other.problem.since - held.problem.since) <= runs.REPORTED_WITHIN:
                account.held_by = other

    def check_paused_takeovers(self, account, problems):
        is_job_paused = any(level.is_open for level in account.levels[1:])
        has_manual_work = any(each.is_manual and (each.wants or each.run) for each in account)
        for problem in problems:
            tick = account.ticks.get(problem.run_id)
            if tick and tick.run and "died" in problem.message and not has_manual_work:
                assert not is_job_paused or "pause" in problem.message, f"the pause is not named: {problem}"
