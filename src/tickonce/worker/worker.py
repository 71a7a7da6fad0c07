"""A started scheduler: its threads, its health and its shutdown."""

import atexit
import os
from asyncio import AbstractEventLoop
from collections.abc import Callable
from threading import Event, Thread
from time import monotonic, sleep
from typing import Final

from tickonce.definitions import Registry
from tickonce.ledger import Ledger
from tickonce.local import LocalWorker
from tickonce.settings import Settings
from tickonce.stores.contract import Lanes
from tickonce.worker import scout
from tickonce.worker.calls import summary
from tickonce.worker.claimer import Claimer
from tickonce.worker.committer import Committer
from tickonce.worker.gate import Gate
from tickonce.worker.leases import Leases
from tickonce.worker.loops import Loop
from tickonce.worker.reporter import Reporter, logger
from tickonce.worker.runs import Runs

FIRST_TRY_WAIT: Final = 5.0
"""How long `start` waits to see the jobs stored, before it leaves that to the background."""

HAND_BACK_WAIT: Final = 2.0
"""The least time that a shutdown allows for cancelling and committing, however short its timeout."""


class Worker:
    """Holds the parts together. It runs once: starting a scheduler again makes a new one."""

    def __init__(
        self,
        ledger: Ledger,
        registry: Registry,
        settings: Settings,
        local: LocalWorker,
        app_loop: AbstractEventLoop | None,
        before_beat: Callable[[], None],
        on_closed: Callable[["Worker"], None],
    ) -> None:
        self.id = local.id
        self.ledger = ledger
        self.registry = registry
        self.settings = settings
        self.local = local
        self.stopping = False
        self.closed = Event()
        self.retry_pause = min(0.25, settings.lease / 10_000)
        self.after_poll: list[Callable[[Lanes], None]] = []
        """Called on the polling thread with each poll's answer."""
        self._pid = os.getpid()
        self._on_closed = on_closed
        self._answered_at: float | None = None
        self._stop_asked = Event()
        self._cancel_at = self._give_up_at = float("inf")
        self._exiting = False
        self.drained = Event()
        self.ended_cleanly = False
        self.loop = Loop(app_loop, self._on_loop_closing)
        self.reporter = Reporter(registry, self.id, self.loop.wait_for)
        self.scout = scout.Scout(self, before_beat)
        self.gate = Gate(ledger, registry, local, self.reporter, self.scout.on_control_change)
        self.runs = Runs(self)
        self.leases = Leases(self)
        self.committer = Committer(self)
        self.claimer = Claimer(self)

    def start(self) -> None:
        duties = {
            "poll": self.scout.poll_forever,
            "listen": self.scout.listen_forever,
            "claim": self.claimer.claim_forever,
            "commit": self.committer.commit_forever,
            "renew": self.leases.renew_forever,
            "watch": self.leases.watch_forever,
            "hooks": self._call_hooks,
            "shutdown": self._shut_down_when_asked,  # started now, since no thread can be started at exit
        }
        for name, duty in duties.items():
            Thread(target=self._serve, args=(duty,), name=f"tickonce-{name}", daemon=True).start()
        atexit.register(self._at_exit)

    def _serve(self, duty: Callable[[], None]) -> None:
        try:
            duty()
        except BaseException as error:  # half a worker would keep leases on ticks that it can no longer finish
            self.reporter.error(f"One of the worker's threads failed, so it shuts down: {summary(error)}", error)
            self.ask_to_stop(0)
        if self.closed.is_set() and duty in (self.scout.poll_forever, self.scout.listen_forever):
            self._on_closed(self)  # it was still in a call, which may have connected again

    @property
    def is_superseded(self) -> bool:
        """Whether the scheduler was started again, under the same id, while this worker's last threads finish."""
        return self.local._started not in (self, None)

    def wait_for_first_try(self, or_until: Callable[[], bool]) -> None:
        limit = monotonic() + FIRST_TRY_WAIT
        while not self.scout.first_try.wait(0.1) and not or_until() and monotonic() < limit:
            pass
        if self.scout.first_error is not None:
            self.shutdown(0)
            raise self.scout.first_error
        logger.info("Worker %s started on %r.", self.id, self.ledger.store, extra={"worker": self.id})

    @property
    def healthy(self) -> bool:
        if self.stopping or self._answered_at is None or self.reporter.failing - {scout.LISTENING}:
            return False
        return self.ledger.clock.monotonic() - self._answered_at < self.settings.poll / 1000 + 3

    def look_again(self) -> None:
        """Act on a change in this process: a new job or a local pause."""
        self.scout.look_now(beat=True)

    def answered(self, activity: str) -> None:
        """Note that the store has answered."""
        now = self.ledger.clock.monotonic()
        silence = 0 if self._answered_at is None else now - self._answered_at
        if silence > self.settings.lease / 2000 + self.settings.poll / 1000 or activity in self.reporter.failing:
            # Leases may have run out only because the store was away. Let their holders get back to it first.
            self.claimer.hold_off(3 * self.retry_pause)
        self._answered_at = now
        self.reporter.recovered(activity)

    def persist(self, activity: str, error: Exception, failures: int) -> bool:
        """The patience of calls whose outcome must be learnt: they are replayed until the store answers."""
        if failures:  # the first failure is usually just a connection that had gone stale
            self.reporter.failed(activity, error)
            sleep(self.retry_pause)
        return not self.closed.is_set()

    def cannot_start(self, error: RuntimeError) -> None:
        self.reporter.error(f"Could not start a handler, so its tick is handed back: {error}", error)
        self.claimer.hold_off(1)
        if self.loop.is_gone:
            self._on_loop_closing()

    def ask_to_stop(self, timeout: float) -> None:
        """Begin the shutdown, or shorten one that has begun."""
        now = monotonic()
        self._cancel_at = min(self._cancel_at, now + timeout - min(1.0, timeout / 10))
        self._give_up_at = min(self._give_up_at, now + max(timeout, HAND_BACK_WAIT))
        self.stopping = True
        self._stop_asked.set()

    def shutdown(self, timeout: float) -> bool:
        """Ask for a shutdown and, unless that would keep a run from ending, wait for it."""
        self.ask_to_stop(timeout)
        needs_this_loop = self.loop.is_current and any(holding.task for holding in list(self.runs.launched))
        if needs_this_loop or self.runs.inside.get():
            return self.drained.is_set() and self.ended_cleanly
        self.drained.wait()
        return self.ended_cleanly

    def _on_loop_closing(self) -> None:
        if not self.stopping:
            self.reporter.error("The event loop ended while the scheduler ran on it. Use `async with scheduler:`.")
        self.ask_to_stop(0)

    def _call_hooks(self) -> None:
        self.runs.inside.set(True)
        self.reporter.deliver_forever()

    def _shut_down_when_asked(self) -> None:
        self._stop_asked.wait()
        runs = self.runs
        self.claimer.wake()
        self.look_again()

        def is_idle() -> bool:
            runs.withdraw(list(runs.launched))
            return not self.claimer.is_claiming and not runs.live and not runs.launched

        def only_threads_left() -> bool:
            left = list(runs.live | runs.launched)
            return is_idle() or (not self.claimer.is_claiming and all(map(runs.is_unstoppable, left)))

        _wait_until(is_idle, lambda: self._cancel_at)
        unfinished = list(runs.launched)
        runs.cancel([holding for holding in unfinished if not runs.is_unstoppable(holding)], "interrupted")
        _wait_until(only_threads_left, lambda: self._give_up_at)
        self.ended_cleanly = not unfinished and is_idle()
        if not is_idle():
            self.drained.set()
            # A live thread keeps its lease, and its tick, until it ends or the process does.
            _wait_until(lambda: not runs.launched or self._exiting, lambda: float("inf"))
            limit = monotonic() + self.settings.lease / 1000
            _wait_until(is_idle, lambda: limit)
        self._close()

    def _close(self) -> None:
        self.scout.leave()
        limit = max(monotonic() + 0.1, min(self._give_up_at, monotonic() + HAND_BACK_WAIT))
        self.scout.left.wait(limit - monotonic())
        self.reporter.flush(max(0, limit - monotonic()))
        self.closed.set()
        for part in (self.committer, self.leases, self.runs, self.reporter, self.loop):
            part.close()
        atexit.unregister(self._at_exit)
        try:
            self._on_closed(self)
        finally:
            logger.info("Worker %s stopped.", self.id, extra={"worker": self.id})
            self.drained.set()

    def _at_exit(self) -> None:
        """Hand back what still runs, since the process is about to take it along."""
        if os.getpid() != self._pid:
            return
        self.shutdown(0)
        left = list(self.runs.launched)
        self.runs.cancel(left, "interrupted")
        self.runs.abandon(left)
        self._exiting = True
        self.closed.wait(HAND_BACK_WAIT)


def _wait_until(condition: Callable[[], bool], limit: Callable[[], float]) -> None:
    pause = 0.001
    while not condition() and monotonic() < limit():
        sleep(pause)
        pause = min(pause * 2, 0.02)
