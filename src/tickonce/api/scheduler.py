"""`Scheduler`: a client, a place to declare jobs, and once started, a worker."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from copy import copy
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from msgspec.structs import replace

from tickonce.api.core import Core
from tickonce.api.declaring import Declarer, Jobs, declared_twice
from tickonce.api.jobs import Job
from tickonce.api.local import LocalWorker
from tickonce.api.timers import Timers, sync_timers
from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.events import Hookable
from tickonce.registry.children import child, refuse_in_script
from tickonce.registry.definitions import Around, check_beside
from tickonce.registry.options import read_labels
from tickonce.registry.settings import Retention, Settings, as_retention, lease_ms
from tickonce.values.aio import blocking, calling_loop
from tickonce.values.checks import Names, check_count, check_text
from tickonce.values.linux import usable_cpus
from tickonce.values.signals import stop_signals
from tickonce.values.times import Duration, duration_ms, zone_name

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from tickonce.worker.worker import Worker

Generator = TypeVar("Generator", bound=Callable[..., Any])


class Scheduler(Timers, Declarer, Hookable):
    """Gives each tick of its jobs to one of the processes that share its store.

    Constructing it and declaring jobs do no I/O. Until it is started, it is only a client.

    Args:
        store: A URL, a `Store`, or the app's own pool, client or database object. By default, `TICKONCE_URL`.
        namespace: Keeps apps that share a store apart.
        tz: The zone of timetables that name none.
        lease: How long after a worker's death its runs are taken over. Leases renew themselves.
        concurrency: The most runs at once in this worker.
        threads: The most runs of `def` handlers at once.
        processes: The most runs with `isolation="process"` at once. By default, the CPUs that this process may use.
        batch_size: The most ticks claimed at a time. 1 spreads them most evenly between workers.
        poll: The longest that the worker goes without asking the store.
        worker_id: This worker's name, which no other may share. By default, from its host and process.
        retention: How much history each job keeps: a `Retention`, a number of successes, or their greatest age.
        auto_clear: Delete a job, with its schedules and history, once no worker has declared it for this long.
    """

    def __init__(
        self,
        store: object = None,
        *,
        namespace: str = "default",
        tz: str | tzinfo = "UTC",
        lease: Duration = 30,
        concurrency: int = 100,
        threads: int = 16,
        processes: int | None = None,
        batch_size: int | None = None,
        poll: Duration = 1,
        worker_id: str | None = None,
        retention: Retention | int | Duration = Retention(),  # noqa: B008 (frozen)
        auto_clear: Duration | None = None,
    ) -> None:
        settings = Settings(
            namespace=check_text(namespace, "The namespace", 100),
            tz=zone_name(tz),
            lease=lease_ms(lease),
            concurrency=check_count(concurrency, "concurrency", maximum=100_000),
            threads=check_count(threads, "threads", maximum=10_000),
            processes=usable_cpus() if processes is None else check_count(processes, "processes", maximum=1000),
            batch_size=2000 if batch_size is None else check_count(batch_size, "batch_size", maximum=100_000),
            poll=duration_ms(poll, "poll"),
            retention=as_retention(retention),
            auto_clear=None if auto_clear is None else duration_ms(auto_clear, "auto_clear"),
        )
        super().__init__(Core(settings, None if worker_id is None else check_text(worker_id, "worker_id", 200)))
        if store is not None:
            self.core.use_store(store)
        self.worker = LocalWorker(self.core)
        """This process's own controls."""
        self._hooks = self.core.registry.hooks

    def __repr__(self) -> str:
        return f"<Scheduler {self.namespace!r} on {self.core.opened.store if self.core.opened else 'no store yet'}>"

    def configure(self, *, store: object) -> None:
        """Give the store after construction, as an app factory does."""
        if self.core.is_started:
            raise ConfigurationError("The scheduler is running, so its store cannot change. Shut it down first.")
        self.core.use_store(store)
        self.core.registry.was_configured = True

    def include(self, jobs: Jobs) -> None:
        """Adopt a group's jobs, and any that it declares later."""
        if not isinstance(jobs, Jobs):
            raise InvalidValue(f"{jobs!r:.80} is not a Jobs group. Pass the Jobs() object that the module declares.")
        for job in jobs.declared.values():
            self._adopt(job)
        if self._adopt not in jobs.adopters:
            jobs.adopters.append(self._adopt)

    @overload
    def around(self, generator: Generator, /) -> Generator: ...
    @overload
    def around(self, /, *, provides: Names) -> Callable[[Generator], Generator]: ...
    def around(self, generator: Any = None, /, *, provides: Names | None = None) -> Any:
        """Decorate a generator that wraps each run, in the handler's own thread or task. An error in it fails the run.

        It may take `run`, and may yield a dict of values that handlers take by parameter name. Naming those in
        `provides` keeps the check for missing args when a job is scheduled.
        """

        def add(generator: Generator) -> Generator:
            self.core.registry.add_around(Around(generator, provides))
            return generator

        return add if generator is None else add(generator)

    @blocking
    def start(self, *, only: Names | None = None, exclude: Names = (), labels: Names | None = None) -> None:
        """Begin to run jobs in the background: all of them, or as chosen by name or tag.

        Coroutines run on the caller's event loop, if it has one. If the store is down, the worker keeps trying.
        A job with `requires` runs only where `labels`, or else `TICKONCE_LABELS`, has what it names.
        """
        from tickonce.worker.runners.loop import running_loop

        refuse_in_script("starts the scheduler")
        if child.script is None:  # an app that starts it on import must not do so in each of its child processes
            self._start(only, exclude, labels, running_loop() or calling_loop())

    @blocking
    def shutdown(self, timeout: Duration = 10) -> bool:
        """Stop claiming, wait for runs, and hand back those that outlast the timeout. Returns whether none did.

        Called from a handler, a hook, or the event loop that a run needs, it begins the shutdown and returns False.
        It closes the connections that the scheduler opened, also on one that is only a client.
        """
        seconds = duration_ms(timeout, "timeout", allow_zero=True) / 1000
        if self.core.worker is not None and not self.core.worker.wait_until_drained(0):
            return self.core.worker.shutdown(seconds)
        self.core.close_store()
        return self.core.worker is None or self.core.worker.shutdown(0)

    def run(
        self, *, only: Names | None = None, exclude: Names = (), labels: Names | None = None, timeout: Duration = 10
    ) -> bool:
        """Start, and block until SIGTERM, SIGINT or `shutdown`. Returns whether every run ended within `timeout`.

        A second signal ends the wait.
        """
        seconds = duration_ms(timeout, "timeout", allow_zero=True) / 1000
        if child.script is not None:
            raise ConfigurationError(
                "run() was called while a child process imported a handler. Put it under `if __name__ == '__main__':`."
            )
        with stop_signals(hang_up=False) as signals:
            worker = self._start(only, exclude, labels, None, wait_until=lambda: bool(signals))
            seen = 0
            while not worker.wait_until_drained(0.1):
                if len(signals) > seen:
                    seen = len(signals)
                    worker.ask_to_stop(seconds if seen == 1 else 0)
            return worker.shutdown(0)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    async def __aenter__(self) -> Self:
        await self.start.aio()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown.aio()

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Run for as long as an ASGI app does: `FastAPI(lifespan=scheduler.lifespan)`."""
        async with self:
            yield

    def _add(self, job: Job[..., Any]) -> None:
        core, declared = self.core, job.definition
        known = self._handles.get(job.name, job)
        if not (isinstance(known, Job) and known.definition is declared) or (
            job.name in core.registry.jobs and not core.registry.is_job(job.name)
        ):
            raise declared_twice(job.name)
        check_beside(declared, core.registry.jobs)
        if core.is_started:
            core.registry.check_runnable(declared)
        core.register(replace(declared, timetable=declared.timetable and declared.timetable.in_zone(core.settings.tz)))
        self._handles[job.name] = job
        job.cores = [*(each for each in job.cores if each is not core), core]
        for set_up in job.set_ups:
            set_up(core)

    def _adopt(self, job: Job[..., Any]) -> None:
        """Another scheduler may include the group too, so this one hands out controls of its own."""
        self._add(job)
        own = self._handles[job.name] = copy(job)
        own.cores = [self.core]

    def _start(
        self,
        only: Names | None,
        exclude: Names,
        labels: Names | None,
        loop: "AbstractEventLoop | None",
        wait_until: Callable[[], bool] = lambda: False,
    ) -> "Worker":
        from tickonce.upkeep import built_in_jobs
        from tickonce.worker.threads import ThreadedWorker

        core = self.core
        with core.starting:
            if core.worker is not None and core.is_started:
                return core.worker
            parts = core.worker_id, core.namespace, core.registry, core.settings
            if labels is None:
                labels = os.environ.get("TICKONCE_LABELS", "").replace(",", " ").split()
            core.registry.choose(only, exclude, read_labels(labels, "labels"))
            for job in core.registry.jobs.values():
                core.registry.check_portable(job)
            if core.worker is not None:
                core.worker.registrar.is_superseded = True
            worker = core.worker = ThreadedWorker(*parts, loop, partial(sync_timers, core), self._on_closed)
            core.registry.jobs |= {definition.name: definition for definition in built_in_jobs(worker)}
            worker.start()
        worker.wait_for_first_try(wait_until)
        return worker

    def _on_closed(self, worker: "Worker") -> None:
        if self.core.worker is worker:
            self.core.close_store()
