"""What code has declared: jobs, wrappers and hooks. The worker reads it, and it does no I/O."""

import inspect
from bisect import insort
from collections.abc import Callable, Iterable, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Final, Literal

from msgspec import field

from tickonce.errors import InvalidValue, NotFound
from tickonce.events import Hooks
from tickonce.policy.deploys import digest_of
from tickonce.policy.formats import Declaration, Options, Registration, StoredLimit
from tickonce.registry.handlers import Handler
from tickonce.registry.portable import Portable
from tickonce.timetables import Timetable
from tickonce.values.checks import Names, as_names, suggest

Pool = Literal["async", "thread", "process", "command", "built_in"]
"""Where a job runs. Built-in jobs have room of their own, so that they also run on a full worker."""


class Definition(Options, eq=False, kw_only=True):
    """One declared job."""

    name: str
    handler: Handler
    pool: Pool
    timetable: Timetable | None = None
    when: Handler | None = None
    portable: tuple[Portable, ...] = ()
    """In the process pool: its handler, and its `when` if it has one."""
    is_announced: bool = False
    """A worker has stored its registration."""
    hooks: Hooks = field(default_factory=list)
    only_limit: StoredLimit | None = None
    """Set where one limit counts all of its ticks alike, so that a claim can be made to fit it."""
    is_checked_after_claim: bool = False
    """Whether a tick may start depends on which tick it is. See `worker.admission`."""

    def __post_init__(self) -> None:
        self.only_limit = None if self.limit is None or self.limit.per or self.other_limits else self.limit
        self.is_checked_after_claim = bool(self.wait_for) or self.limit is not self.only_limit

    def registration(self) -> Registration:
        options = {name: getattr(self, name) for name in Options.__struct_fields__}
        declaration = Declaration(self.timetable.spec if self.timetable else "", **options)
        return Registration(declaration, digest_of(declaration))


def check_beside(job: Definition, others: Mapping[str, Definition]) -> None:
    """Refuse a job that would close a cycle, or that gives another's limit different numbers."""
    if cycle := _cycle_from(job, others):
        raise InvalidValue(
            f"These jobs would run in a cycle: {' after '.join(map(repr, cycle))}. Drop one `after` or `wait_for`."
        )
    own = {limit.key: limit for limit in job.limits}
    for other in others.values() if own else ():
        for limit in other.limits:
            if own.get(limit.key, limit) != limit:
                raise InvalidValue(
                    f"Jobs {other.name!r} and {job.name!r} give the limit {limit.key!r} different numbers. "
                    "Share one Limit between them, or give each a name of its own."
                )


def _cycle_from(job: Definition, others: Mapping[str, Definition]) -> list[str]:
    """The jobs that lead from this one back to it, each of which runs after the next or waits for it."""
    paths, seen = [[job.name]], set()
    while paths:
        path = paths.pop()
        last = job if len(path) == 1 else others.get(path[-1])
        for earlier in filter(None, (last.after, *last.wait_for) if last else ()):
            if earlier == job.name:
                return [*path, earlier]
            if earlier not in seen:
                seen.add(earlier)
                paths.append([*path, earlier])
    return []


class Around:
    """A generator that wraps each run."""

    def __init__(
        self,
        generator: Callable[..., Any],
        provides: Iterable[str] | None,
        *,
        only: Callable[[Definition], bool] | None = None,
        stays: bool = False,
        depth: int = 0,
    ) -> None:
        self.depth = depth
        """Below 0 it goes outside the app's own, and above 0 inside them, whenever those are added."""
        self._only = only
        self.portable = Portable(generator, f"The `around` {getattr(generator, '__qualname__', generator)}")
        self._stays = stays
        """It wraps even a child process's run from within the worker."""
        self.is_async = inspect.isasyncgenfunction(generator)
        if not self.is_async and not inspect.isgeneratorfunction(generator):
            raise InvalidValue(f"{generator!r} is not a generator. An `around` must `yield` once, where the run goes.")
        self._enter: Callable[..., Any] = asynccontextmanager(generator) if self.is_async else contextmanager(generator)
        self._wants_run = "run" in inspect.signature(generator).parameters
        self.provides = None if provides is None else frozenset(as_names(provides, "provides"))

    def wraps(self, job: Definition) -> bool:
        return job.pool != "built_in" and (self._only is None or self._only(job))

    @cached_property
    def packed(self) -> bytes | None:
        """What a child process finds it by, or None if it stays in the worker."""
        return None if self._stays else self.portable.pack()

    def context(self, run: object) -> Any:
        return self._enter(run=run) if self._wants_run else self._enter()


class Registry:
    """Everything that a scheduler's code has declared, and which of its jobs this process runs."""

    def __init__(self) -> None:
        self.jobs: dict[str, Definition] = {}
        self.arounds: list[Around] = []
        self.hooks: Hooks = []
        self.was_configured = False
        """The store was given after the scheduler was made, so a child process may not get it by importing."""
        self.child_setup: list[Callable[[], object]] = []
        """What a child process calls before it imports any of the app."""
        self.paused: frozenset[str | None] = frozenset()
        """The jobs that are paused in this process alone. None stands for all of them."""
        self.labels: tuple[str, ...] | None = None
        """Those that its worker was started with. None stands for every label, as under a harness."""
        self._only: frozenset[str] | None = None
        self._exclude: frozenset[str] = frozenset()

    def add_around(self, around: Around) -> None:
        insort(self.arounds, around, key=lambda each: each.depth)

    @property
    def paused_jobs(self) -> tuple[str, ...]:
        return tuple(sorted(job for job in self.paused if job is not None))

    def choose(self, only: Names | None, exclude: Names, labels: tuple[str, ...] | None = None) -> None:
        """Check and select what a worker is about to run."""
        for job in self.jobs.values():
            self.check_runnable(job)
        self._only = None if only is None else self._selected(only, "only")
        self._exclude = self._selected(exclude, "exclude")
        self.labels = labels

    def _selected(self, names: Names, what: str) -> frozenset[str]:
        known = {name for job in self.jobs.values() for name in (job.name, *job.tags)}
        chosen = frozenset(as_names(names, what))
        for name in sorted(chosen - known):
            raise InvalidValue(f"{what}: {name!r} is neither a job nor a tag.{suggest(name, sorted(known))}")
        return chosen

    def serves(self, job: Definition) -> bool:
        """Whether `only` and `exclude` leave a job to this worker, and it has the labels that the job requires."""
        if job.requires and self.labels is not None and not set(job.requires).issubset(self.labels):
            return False
        if job.pool == "built_in" or (self._only is None and not self._exclude):
            return True
        names = (job.name, *job.tags)
        return (self._only is None or not self._only.isdisjoint(names)) and self._exclude.isdisjoint(names)

    def serves_others(self, job: Definition, pool: Pool | None = None) -> bool:
        """Whether the worker has another of the app's jobs, in this pool or in any."""
        others = (other for other in list(self.jobs.values()) if other is not job and other.pool != "built_in")
        return any(pool in (None, other.pool) and self.serves(other) for other in others)

    def claims(self, job: Definition) -> bool:
        """Whether it serves a job and has not paused it."""
        return job.name not in self.paused and (None not in self.paused or job.pool == "built_in") and self.serves(job)

    def needs_loop(self, job: Definition) -> bool:
        if job.pool in ("async", "process"):
            return job.pool == "async"
        wrapped = any(around.is_async and around.wraps(job) for around in self.arounds)
        return wrapped or (job.when is not None and job.when.is_async)

    def known(self, name: str | None) -> str | None:
        if name is not None and name not in self.jobs:
            raise NotFound(f"This process has no job {name!r}.{suggest(name, list(self.jobs))}")
        return name

    def is_job(self, name: str) -> bool:
        """Whether the name is taken by something other than a timer."""
        return name in self.jobs and not self.jobs[name].is_timer

    def check_runnable(self, definition: Definition) -> None:
        """A declared timetable brings no args. This waits for the start, when it is known what `around` provides."""
        if definition.timetable is not None:
            definition.handler.encode_args(None, self.provided)

    def check_portable(self, definition: Definition) -> None:
        """Raise `InvalidValue` if a job runs in processes, which could not import one of its wrappers."""
        if definition.pool == "process" and self.serves(definition):
            for around in self.arounds:
                _ = around.packed

    def provided(self) -> set[str] | None:
        """The names that `around` wrappers yield, or None if one of them has not said."""
        if any(around.provides is None for around in self.arounds):
            return None
        return {name for around in self.arounds for name in around.provides or ()}


running_under: Final[ContextVar[Registry | None]] = ContextVar("running_under", default=None)
"""Set in handlers, hooks and log handlers. A shutdown that one of them asks for must not wait for it."""
