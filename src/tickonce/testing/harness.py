"""`Harness`: the app's own scheduler, on a clock that the test moves."""

from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, Self

from tickonce.api.jobs import StoredJob, name_of
from tickonce.api.scheduler import Scheduler
from tickonce.api.timers import sync_timers
from tickonce.cluster import tracebacks
from tickonce.cluster.namespace import Namespace
from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.policy.names import parse_lane
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import NEVER
from tickonce.testing.recording import START, make_run
from tickonce.testing.stepping import SteppedWorker
from tickonce.testing.virtual import VirtualClock, VirtualStore
from tickonce.upkeep.problems import announce, has_problem_hooks
from tickonce.values.checks import Names, check_count, shown
from tickonce.values.times import Duration, duration_ms, from_ms, iso, to_ms, zone
from tickonce.verdicts import Retry, verdict_in
from tickonce.views import RunRecord, stored_run
from tickonce.worker.claim import Claim
from tickonce.worker.run_control import ClaimControl
from tickonce.worker.runners.calls import drive
from tickonce.worker.runners.inline import AsyncCaller, SyncCaller
from tickonce.worker.runners.loop import running_loop

MAX_RUNS: Final = 100_000


class Harness:
    """Runs a scheduler's jobs on virtual time, in the calling thread, with the code of a real worker.

    Until it is closed, the scheduler uses an empty store in memory, and its own is never touched.

    Args:
        scheduler: The app's scheduler, not started.
        start: The time to begin at. By default, midnight UTC on Monday 1 January 2024.
        only: The names or tags of the jobs to run. By default, all.
        exclude: The names or tags of jobs not to run.
        max_runs: The most runs in one `advance`, which ends a job that loops without letting time pass.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        *,
        start: datetime = START,
        only: Names | None = None,
        exclude: Names = (),
        max_runs: int = MAX_RUNS,
    ) -> None:
        if not isinstance(scheduler, Scheduler):
            raise InvalidValue(f"{shown(scheduler)} is not a Scheduler. Give a Jobs group to scheduler.include first.")
        if scheduler.core.is_started:
            raise ConfigurationError(
                "The scheduler is started, or has a harness already. Shut it down, or close that harness, first."
            )
        self.scheduler = scheduler
        """The scheduler that was given."""
        self._clock = VirtualClock(to_ms(start, "start"))
        self._store = VirtualStore(self._clock.now)
        self._max_runs = check_count(max_runs, "max_runs")
        self._crashes: list[str | None] = []
        self._turns: dict[str | tuple[str, str], int] = {}
        self._lanes: list[tuple[str, int, Definition]] = []
        self._caller = SyncCaller()
        self._problems = make_run()
        self._refusal: str | None = None
        self._undo = ExitStack()
        with self._undo:  # in case it fails half-way
            self._undo.callback(self._caller.close)
            core = scheduler.core
            self._undo.enter_context(core.lent_to(Namespace(self._store, scheduler.namespace, self._clock), "harness"))
            core.registry.choose(only, exclude)
            self._worker = core.worker = SteppedWorker(core, batch_size=1)
            sync_timers(core)
            self._worker.registrar.beat()
            self._undo = self._undo.pop_all()

    @property
    def now(self) -> datetime:
        """The virtual time, in the scheduler's zone."""
        return from_ms(self._clock.time, zone(self.scheduler.core.settings.tz))

    @property
    def advance(self) -> "Advance":
        """Move time on, running what falls due: `advance("3d")`, or `await advance.aio("3d")`."""
        return Advance(self._advance, self._caller, lambda: self._refusal is None)

    def downtime(self, time: Duration | datetime) -> None:
        """Move time on, by a duration or to a moment, with no worker alive. The next `advance` catches up."""
        self._clock.time = self._target(time)

    def crash(self, job: str | StoredJob | None = None) -> None:
        """Kill the worker once: when the next handler, of this job or of any, has ended and before that is recorded.

        The run is taken over when its lease runs out, so advance at least that far.
        """
        self._crashes.append(self._worker.registry.known(name_of(job)))

    def close(self) -> None:
        """Give the scheduler its own store back, and forget the timers that were set meanwhile."""
        self._refusal = "This harness is closed. Make a new one."
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _target(self, time: Duration | datetime) -> int:
        if self._refusal is not None:
            raise ConfigurationError(self._refusal)
        if not isinstance(time, datetime):
            return self._clock.time + duration_ms(time, "time", allow_zero=True)
        if (target := to_ms(time, "time")) < self._clock.time:
            raise InvalidValue(f"{iso(target)} is past: it is now {iso(self._clock.time)}. Give an earlier `start`.")
        return target

    async def _advance(self, caller: AsyncCaller, time: Duration | datetime, raise_errors: bool) -> list[RunRecord]:
        until, written = self._target(time), self._store.written
        written.clear()
        self._refusal = "The harness is already advancing. Move time from the test, not from a handler or a hook."
        try:
            self._worker.registrar.beat()
            while await self._step(caller, until, raise_errors):
                if len(written) > self._max_runs:
                    raise InvalidValue(
                        f"Over {self._max_runs:,} runs fell due by {iso(self._clock.time)}, the last of job "
                        f"{written[-1].job!r}. Advance less far, `exclude` that job, or raise `max_runs`."
                    )
            return [stored_run(row) for row in tracebacks.whole(self._worker.namespace, written)]
        finally:
            self._refusal = None

    async def _step(self, caller: AsyncCaller, until: int, raise_errors: bool) -> bool:
        """Claim and run the earliest record that wakes by `until`, or end a pause, and return whether it did."""
        worker, clock = self._worker, self._clock
        wake, lane = self._next_wake()
        is_due = wake <= until
        clock.time = max(clock.time, wake) if is_due else until
        failure = None
        if is_due and lane:
            worker.slots.forget_wakes()  # so that lanes run in the order of their times, and take no turns
            self._join_limits()
            worker.table.add_wakes({lane: wake})
            worker.claim()
            worker.commit()
            if worker.launched:
                failure = await self._run(caller, worker.launched.popleft())
        else:
            worker.registrar.beat()
        # A look reads every failure, so the runs of one instant share one.
        if has_problem_hooks(worker.registry) and ((failure and raise_errors) or self._next_wake()[0] > clock.time):
            await self._call_hooks(caller)
            announce(worker, self._problems)
            self._problems.saved.clear()
        if worker.reporter.events or worker.reporter.awaitables:
            await self._call_hooks(caller)
        errors, worker.reporter.errors = worker.reporter.errors, []
        for error in errors if failure is None else (failure, *errors):
            if raise_errors or not isinstance(error, Exception):
                raise error
        return is_due

    def _next_wake(self) -> tuple[int, str]:
        worker = self._worker
        if worker.must_register:
            worker.must_register = False
            worker.registrar.beat()
        wakes = worker.poller.poll().wakes
        jobs = self._lanes = [
            (lane, wake, job) for lane, wake in wakes.items() if (job := worker.controls.job_of(lane))
        ]
        allowed = ((self._once_allowed(job, lane, wake), self._turn(lane), wake, lane) for lane, wake, job in jobs)
        wake, _, _, lane = min(((worker.controls.next_lapse, (0, 0), 0, ""), *allowed))
        return wake, lane

    def _join_limits(self) -> None:
        """Only one lane is claimed at a time, but every due lane waits at its limit, as it does on a real worker."""
        for lane, wake, job in self._lanes:
            is_due = job.limit is not None and wake <= self._clock.time and not parse_lane(lane).spent
            if is_due and (gate := self._worker.slots.gates.of_lane(lane, job)) is not None:
                gate.reserve(lane, job.name, 0)

    def _turn(self, name: str) -> tuple[int, int]:
        """Jobs that share a limit take turns, and so do a job's tenants."""
        lane = parse_lane(name)
        return self._turns.get(lane.job, 0), self._turns.get((lane.job, lane.tenant), 0)

    def _once_allowed(self, job: Definition, lane: str, wake: int) -> int:
        gate = None if job.limit is None else self._worker.slots.gates.of_lane(lane, job)
        return wake if gate is None or gate.opens_at == NEVER else max(wake, gate.opens_at)

    async def _run(self, caller: AsyncCaller, claim: Claim) -> BaseException | None:
        worker, failure = self._worker, None
        if claim.definition.limit is not None:
            lane = parse_lane(claim.lane)
            self._turns[lane.job] = self._turns[lane.job, lane.tenant] = max(self._turns.values(), default=0) + 1
        if (run := worker.runs.begin(claim)) is not None:
            run.control = _HarnessControl(worker.runs, claim)
            if worker.reporter.events:
                await self._call_hooks(caller)
            ran, failure = await caller.call(claim.definition, claim.take_values(), run, worker.registry.arounds)
            worker.runs.conclude(claim, ran, failure)
            worker.runs.end([claim])
            if ran and (crash := run.job if run.job in self._crashes else None) in self._crashes:
                self._crashes.remove(crash)
                worker.table.committed((), worker.to_commit, {})
                worker.to_commit.clear()
            if isinstance(verdict_in(failure), Retry):
                failure = None
            if failure is not None:
                failure.add_note(f"Raised by {run.id}, attempt {run.attempt}.")
        worker.commit()
        return failure

    async def _call_hooks(self, caller: AsyncCaller) -> None:
        reporter = self._worker.reporter
        while reporter.events or reporter.awaitables:
            if not reporter.awaitables:
                reporter.deliver(reporter.events.popleft())
                continue
            try:
                await caller.wait_for(reporter.awaitables.popleft())
            except Exception as error:
                reporter.log_error(f"An async hook failed: {error!r}", error, None)


@dataclass
class Advance:
    """Moves time on by a duration or to a moment, and runs what falls due up to and including then, in order.

    It returns what was added to the history, oldest first. An exception from a handler or a hook is recorded and then
    raised, with the clock left at that run, unless `raise_errors` is False.
    """

    _advance: Callable[..., Coroutine[Any, Any, list[RunRecord]]]
    _caller: SyncCaller
    _is_idle: Callable[[], bool]

    def __call__(self, time: Duration | datetime = 0, *, raise_errors: bool = True) -> list[RunRecord]:
        if running_loop() is not None and self._is_idle():
            raise ConfigurationError("advance() cannot block an event loop. Write `await harness.advance.aio(...)`.")
        return drive(self._advance(self._caller, time, raise_errors))

    async def aio(self, time: Duration | datetime = 0, *, raise_errors: bool = True) -> list[RunRecord]:
        """Do the same on the running event loop."""
        return await self._advance(AsyncCaller(), time, raise_errors)


class _HarnessControl(ClaimControl):
    def complete_in(self, connection: object) -> None:
        """The store takes no part in the app's transaction, so this counts as committed."""
        if not self.release(None):
            raise self._lost()
