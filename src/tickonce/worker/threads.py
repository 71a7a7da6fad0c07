"""The threads of a started scheduler. Each is a loop around one part of the worker."""

import logging
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from math import inf
from queue import SimpleQueue
from random import SystemRandom
from threading import Event, Thread, Timer
from time import monotonic, sleep
from typing import Final

from tickonce.cluster.namespace import Namespace
from tickonce.errors import IncompatibleStore
from tickonce.policy import polling
from tickonce.registry.definitions import Registry, running_under
from tickonce.registry.settings import Settings
from tickonce.stores.support import caller
from tickonce.values.tracebacks import summary
from tickonce.values.tracing import mute_tracing
from tickonce.worker import leases
from tickonce.worker.claim import Claim
from tickonce.worker.follow_ups import takes_more_calls
from tickonce.worker.health import CLAIMING, DECLARING, LIMITING, POLLING, RENEWING
from tickonce.worker.keeper.board import PULSE, Board
from tickonce.worker.keeper.keeper import Keeper, silence_for
from tickonce.worker.reporter import Reporter
from tickonce.worker.runners.loop import Loop
from tickonce.worker.runners.pools import TaskRunner, ThreadRunner
from tickonce.worker.shutdown import HAND_BACK_WAIT, Shutdown
from tickonce.worker.table import Effects
from tickonce.worker.traces import STORE_EVERY, Traces
from tickonce.worker.worker import Worker

FIRST_TRY_WAIT: Final = 5.0
"""How long `start` waits to see the jobs stored, before it leaves that to the background."""

LOOK_EVERY: Final = 0.5
STARVED: Final = 0.05
"""A thread that wakes this many seconds late has had to wait for the GIL."""

_jitter = SystemRandom().uniform  # the app may have seeded the shared generator, and alike in every replica


class ThreadedWorker(Worker):
    """`before_beat` is called before each heartbeat, and `on_closed` once the store's connections may be closed."""

    def __init__(
        self,
        worker_id: str,
        namespace: Namespace,
        registry: Registry,
        settings: Settings,
        app_loop: AbstractEventLoop | None,
        before_beat: Callable[[], None],
        on_closed: Callable[[Worker], None],
    ) -> None:
        self._loop = Loop(app_loop, lambda: self.ask_to_stop(HAND_BACK_WAIT))
        super().__init__(namespace, registry, settings, Reporter(registry, worker_id, self._loop.wait_for))
        self._before_beat = before_beat
        self._on_closed = on_closed
        self._tasks = TaskRunner(self.runs, self._loop, registry)
        self._threads = ThreadRunner(self.runs, self._loop, registry, self._could_not_start)
        self._to_commit: SimpleQueue[list[Claim]] = SimpleQueue()
        self._to_follow_up: SimpleQueue[list[Claim]] = SimpleQueue()
        self._claim_now, self._check_now, self._poll_now = Event(), Event(), Event()
        self._limit_now = self.table.gates.needs_update
        self._first_try = Event()
        self._loops: dict[str, Thread] = {}
        self._first_error: Exception | None = None
        self._beat_now, self._leaving = True, False
        self._renewed_at = monotonic()
        self._shutdown = Shutdown(self.table, self._loop, settings.lease, self.carry_out, self._close)

    def make_board(self, cells: int) -> Board:
        self._keeper = Keeper(self.namespace, self.settings.lease, cells, self.reporter)
        return self._keeper.board

    def start(self) -> None:
        loops: dict[str, Callable[[], None]] = {
            "poll": self._poll,
            "listen": self._listen,
            "claim": self._claim,
            "limit": self._limit,
            "commit": partial(self._commit, self._to_commit),
            "follow_up": partial(self._commit, self._to_follow_up),
            "renew": self._renew,
            "watch": self._watch,
            "hooks": self.reporter.for_hooks.serve,
            "logs": self.reporter.for_log.serve,
            "stop": self._stop,
        }
        self._loop.on_closing(self._on_loop_closing)
        for name, loop in loops.items():  # they all start now, since no thread can be started at exit
            self._loops[name] = Thread(target=self._serve, args=(name, loop), name=f"tickonce-{name}", daemon=True)
            self._loops[name].start()

    def wait_for_first_try(self, or_until: Callable[[], bool]) -> None:
        limit = monotonic() + FIRST_TRY_WAIT
        while not self._first_try.wait(0.1) and not or_until() and monotonic() < limit:
            pass
        if self._first_error is not None:
            self.shutdown(0)
            raise self._first_error
        self.reporter.log(logging.INFO, "Worker %s started on %r.", self.id, self.namespace.store)

    def ask_to_stop(self, timeout: float) -> None:
        self._shutdown.ask(timeout)

    def wait_until_drained(self, seconds: float) -> bool:
        return self._shutdown.drained.wait(seconds)

    def shutdown(self, timeout: float) -> bool:
        self._shutdown.ask(timeout)
        # Waiting in a handler, in a hook or on the loop that a run needs would keep that from ending.
        if running_under.get() is None and not (self._loop.is_current and self._loop.tasks):
            self._shutdown.drained.wait()
        return self._shutdown.drained.is_set() and self._shutdown.was_clean

    def poll_again(self, *, register: bool = False) -> None:
        self._beat_now |= register
        self._poll_now.set()

    def carry_out(self, effects: Effects) -> None:
        if effects.commit:
            self._queue_commits(effects.commit)
        if effects.launch:
            self._launch(effects.launch)
        if effects.wake_claimer and not self._claim_now.is_set():
            self._claim_now.set()
        if effects.wake_watchdog:
            self._check_now.set()
        for claim in effects.cancel:
            if claim.group is not None:
                claim.group.stop(claim.cancellation or "interrupted")
            self._loop.cancel(claim)
        for claim in effects.fenced_off:
            self.reporter.error(
                f"{claim.run_id} was cancelled ({claim.cancellation}), but its handler still runs. It is fenced off, "
                "and its schedule goes on. Call run.check() between steps so that it can stop.",
                job=claim.draft.job,
            )

    def commit_later(self, claims: list[Claim], seconds: float) -> None:
        if claims:
            later = Timer(seconds, self._queue_commits, [claims])
            later.daemon = True
            later.start()

    def _queue_commits(self, claims: list[Claim]) -> None:
        """Those that take several calls have a thread of their own, so that other jobs do not wait for them."""
        if slow := list(filter(partial(takes_more_calls, self.controls.chains), claims)):
            self._to_follow_up.put(slow)
            claims = list(filterfalse(set(slow).__contains__, claims))
        if claims:
            self._to_commit.put(claims)

    def _launch(self, claims: list[Claim]) -> None:
        if on_threads := [claim for claim in claims if claim.definition.pool != "async"]:
            self._threads.launch(on_threads)
            claims = [claim for claim in claims if claim.definition.pool == "async"]
        try:
            if claims:
                self._tasks.launch(claims)
        except RuntimeError as error:
            if self._loop.get().is_closed():
                self._on_loop_closing()
            self._could_not_start(claims, error)

    def _could_not_start(self, claims: list[Claim], error: RuntimeError) -> None:
        """The loop is closed, or the system has no more threads."""
        self.reporter.error(f"Could not start a handler, so its tick is handed back: {error}", error)
        self.health.delay_claims(1)
        while claims:  # their slots pass to ticks that were claimed ahead, which would fare no better
            effects = self.table.withdraw(claims)
            claims, effects.launch = effects.launch, []
            self.carry_out(effects)

    def _serve(self, name: str, loop: Callable[[], None]) -> None:
        if name in ("hooks", "logs"):  # these call the app's code
            running_under.set(self.registry)
        else:
            caller.set("worker")
            mute_tracing()
        try:
            loop()
        except BaseException as error:  # the other threads would keep leases on ticks that can no longer finish
            self.reporter.error(f"One of the worker's threads failed, so it shuts down: {summary(error)}", error)
            self._shutdown.ask(0)
        if self.health.closed.is_set() and name == "poll":
            self._on_closed(self)  # it was still in a call at the shutdown, which may have connected again

    def _poll(self) -> None:
        next_beat = next_poll = next_traces = 0.0
        retry_pause, traces = self.health.retry_pause, Traces(self.namespace)
        while not self._leaving:
            asked = self._poll_now.is_set()
            self._poll_now.clear()
            if self._beat_now or monotonic() >= next_beat:
                self._beat_now = False
                pause = self.registrar.interval if self._attempt(DECLARING, self._beat) else retry_pause
                next_beat = monotonic() + pause
            if asked or monotonic() >= next_poll:
                began, pause = monotonic(), self.settings.poll / 1000 * _jitter(0.8, 1)
                answered = self._attempt(POLLING, lambda: self.after_poll(self.poller.poll()))
                pause = min(pause, 0.01 + max(0, self.namespace.clock.seconds_until(self.poller.needed_at)))
                next_poll = began + (pause if answered else retry_pause)
            self._first_try.set()
            if monotonic() >= next_traces:
                with suppress(Exception):  # it is tried again, and the poll reports a store that is down
                    traces.store(self.table.leased().values())
                next_traces = monotonic() + STORE_EVERY
            self._poll_now.wait(min(next_beat, next_poll, next_traces) - monotonic())
        self._keeper.close()
        with suppress(Exception):  # the heartbeat expires anyway
            self.registrar.leave()

    def _beat(self) -> None:
        self._before_beat()
        lingering, fault = tuple(claim.run_id for claim in self.table.runaways()), self._keeper.fault
        self.registrar.beat(self.stopping, lingering, (fault,) if fault else ())
        self._keeper.ensure_helper()
        self.slots.may_stand_by = polling.may_stand_by(self.registrar.fleet_size, self.settings.poll)

    def _attempt(self, activity: str, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:
            if isinstance(error, IncompatibleStore) and not self._first_try.is_set():
                self._first_error = error
            self.health.failed(activity, error)
            self._first_try.set()
            return False
        self.health.answered(activity)
        return True

    def _listen(self) -> None:
        self._first_try.wait()
        self.listener.serve()

    def _claim(self) -> None:
        while not self.stopping:
            if not (self.health.may_claim and self.table.may_claim):
                sleep(0.02)
                continue
            self._claim_now.clear()
            shares, next_wake = self.table.plan()
            if not shares:
                # The store's clock may be set forward while this thread sleeps, so it looks again after a poll.
                self._claim_now.wait(min(self.namespace.clock.seconds_until(next_wake), self.settings.poll / 1000))
                continue
            try:
                self.claimer.claim(shares)
            except Exception as error:
                self.health.failed(CLAIMING, error)
                self.health.delay_claims(1)

    def _limit(self) -> None:
        """Apart from `_claim`, so that a claim that hangs cannot let permits lapse."""
        while True:
            self._limit_now.clear()
            is_last = self._leaving
            try:
                self.limiter.update_all(self._may_take_permits)
            except Exception as error:
                self.health.failed(LIMITING, error)
            if is_last:
                return
            self._limit_now.wait(min([60, *(gate.update_at / 1000 - monotonic() for gate in self.table.gates.all())]))

    def _may_take_permits(self) -> bool:
        """After an outage, the workers whose handlers still run get to renew their permits first, as with leases."""
        self.health.answered(LIMITING)
        return self.health.may_claim

    def _commit(self, queue: SimpleQueue[list[Claim]]) -> None:
        while not self.health.closed.is_set():
            batch = queue.get()
            while not queue.empty():
                batch += queue.get()
            self.committer.commit(batch)

    def _renew(self) -> None:
        pause = interval = self.settings.lease / 4000
        while not self.health.closed.wait(pause):
            began = monotonic()
            try:
                self.carry_out(leases.renew(self.namespace, self.table, self.settings.lease))
                self.health.recovered(RENEWING)
                self._renewed_at = began
                pause = max(0, began + interval - monotonic())
            except Exception as error:
                self.health.failed(RENEWING, error)
                pause = self.health.retry_pause

    def _watch(self) -> None:
        """Apart from `_renew`, so that a renewal that hangs cannot delay the cancellation that it makes necessary."""
        lease, times, expected = self.settings.lease, self.table.board.times, inf
        pace, in_heartbeat = min(LOOK_EVERY, silence_for(lease) / 3), self._news_for_heartbeat()
        while not self.health.closed.is_set():
            self._check_now.clear()
            if self.table.next_check <= monotonic():
                self.carry_out(self.table.check_times())
            # A renewal needs the GIL many times, so calls that each hold it briefly can starve it: a freeze too.
            if (now := monotonic()) < expected + STARVED or now < self._renewed_at + lease / 2500:
                times[PULSE] = now
            self.carry_out(self.vitals.check(list(self.committer.refused), self._loop.is_blocked()))
            self.reporter.log_late_starts(self.table.handlers())
            news = self._news_for_heartbeat()
            if news != in_heartbeat or now > expected + 0.25:  # the helper may have said that this worker is frozen
                self.poll_again(register=True)
            in_heartbeat, expected = news, max(now, min(self.table.next_check, monotonic() + pace))
            self._check_now.wait(expected - monotonic())
            sleep(0.005)  # a burst of runs with timeouts would otherwise cause a scan for each
        times[PULSE] = inf  # in case the poller, which ends the helper, is still in a call

    def _news_for_heartbeat(self) -> object:
        return self.health.faults, len(self.table.runaways()), self._keeper.fault, self._keeper.exit_status

    def _stop(self) -> None:
        self._shutdown.asked.wait()
        self._claim_now.set()
        self.poll_again(register=True)
        self.limiter.hear(None)
        self._shutdown.drain()

    def _on_loop_closing(self) -> None:
        if not self.stopping:
            self.reporter.error("The event loop ended while the scheduler ran on it. Use `async with scheduler:`.")
        self._shutdown.ask(0)

    def _close(self, limit: float) -> None:
        self._leaving = True
        self._poll_now.set()
        self._limit_now.set()
        self._loops["poll"].join(limit - monotonic())
        self.listener.wait_while_connecting(max(0, limit - monotonic()))
        self.reporter.for_hooks.flush(max(0, limit - monotonic()))
        # Permits that are not given back would stall their jobs for a lease, which is worth a little more waiting.
        self._loops["limit"].join(max(limit - monotonic(), HAND_BACK_WAIT / 2))
        self.health.closed.set()
        self._to_commit.put([])
        self._to_follow_up.put([])
        self._check_now.set()
        for part in (self._threads, self.reporter.for_hooks, self._loop):
            part.close()
        self._on_closed(self)
        self.reporter.log(logging.INFO, "Worker %s stopped.", self.id)
        self.reporter.for_log.flush(max(0.5, limit - monotonic()))
        self.reporter.for_log.close()
