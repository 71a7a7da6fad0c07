"""Runs the demo: starts the workers, kills one, and clears up."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep, time
from typing import Final
from urllib.parse import quote

from tickonce import ConfigurationError, Scheduler, TickonceError, every
from tickonce.cli.demo.crew import NAMES, Crew
from tickonce.cli.demo.diary import JOB, PERIOD, Diary, Note
from tickonce.cli.demo.view import View, introduce, tally
from tickonce.cli.demo.worker import Cue
from tickonce.cli.output import complain, console
from tickonce.cli.target import override_namespace
from tickonce.cli.web import dashboard
from tickonce.stores import MemoryStore, open_store
from tickonce.values.signals import stop_signals

PATIENCE: Final = 60
"""Seconds with no sign of life before the demo gives up."""

KILL_AFTER: Final = 0.1
LATEST_FATAL_TICK: Final = 20


def direct(seconds: int, url: str | None, address: tuple[str, int] | None) -> int:
    """Return the exit status."""
    ticks = round(seconds / PERIOD)
    with stop_signals() as stopped, ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="tickonce-demo-")))
        store_url = url or f"sqlite:///{quote(str(folder / 'demo.db'))}"
        store = stack.enter_context(closing(open_store(store_url)))
        if isinstance(store, MemoryStore):
            raise ConfigurationError("Processes cannot share a memory store. Leave out --url, or name another store.")
        override_namespace(namespace := f"demo-{os.urandom(6).hex()}")
        scheduler = Scheduler(store, namespace=namespace)
        scheduler.ping()
        stack.callback(scheduler.delete_all, confirm=scheduler.namespace)
        introduce(f"{store!r}, in namespace {scheduler.namespace}" if url else "a temporary SQLite file")
        if address is not None:
            stack.enter_context(dashboard(scheduler, *address, read_only=True))
        crew, diary = Crew(folder), Diary(folder)
        stack.callback(crew.stop)
        crew.start(store_url, scheduler.namespace)
        if _gather(scheduler, crew, stopped):
            cue = _begin(scheduler, crew, ticks)
            with View(diary, crew.pids, cue.first_tick_at, scheduler.now(), ticks) as view:
                for _ in _play(crew, diary, ticks, stopped):
                    view.refresh()
                crew.stop()
                diary.catch_up()
                view.finish(ticks := min(ticks, diary.reached) if stopped else ticks)
            if not tally(diary, ticks):
                return 1
        return 128 + stopped[0] if stopped else 0


def _gather(scheduler: Scheduler, crew: Crew, stopped: list[int]) -> bool:
    """Wait for every worker to appear in the store. Returns False if the demo was stopped first."""
    limit = monotonic() + PATIENCE
    with console().status("Starting the workers"):
        while not stopped and len(scheduler.workers()) < len(NAMES):
            crew.check()
            if monotonic() > limit:
                raise TickonceError(f"The workers did not start within {PATIENCE} s. {crew.last_words()}")
            sleep(0.05)
    return not stopped


def _begin(scheduler: Scheduler, crew: Crew, ticks: int) -> Cue:
    """Store the schedule. The workers claim nothing until they are told, so its first tick can still be read."""
    scheduler[JOB].schedule(every(PERIOD))
    schedule = scheduler[JOB].get()
    assert schedule is not None and schedule.next_at is not None
    cue = Cue(schedule.next_at, fatal_tick=min(ticks // 3 + 1, LATEST_FATAL_TICK))
    crew.tell(cue)
    return cue


def _play(crew: Crew, diary: Diary, ticks: int, stopped: list[int]) -> Iterator[None]:
    """Follow the diary up to the last tick, and kill the worker that lingers. Yields once for each frame."""
    victim: Note | None = None
    heard_at = monotonic()
    while diary.reached < ticks and not stopped:
        for note in diary.catch_up():
            heard_at = monotonic()
            victim = note if note.step == "lingering" else victim
        if victim is not None and time() > victim.at + KILL_AFTER:
            crew.kill(victim.worker)
            diary.write(victim.tick, victim.worker, "killed")
            victim = None
        crew.check()
        if monotonic() > heard_at + PATIENCE:
            return complain(f"Nothing has run for {PATIENCE} s. {crew.last_words()}")
        yield
        sleep(0.05)
