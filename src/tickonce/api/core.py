"""`scheduler.core`: the state that a scheduler shares with its jobs, and the seam for tickonce's own integrations."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

from tickonce import stores
from tickonce.cluster import directory, transactions
from tickonce.cluster.connections import OpenTransaction
from tickonce.cluster.namespace import Namespace
from tickonce.cluster.sharing import OneShot, batcher_for
from tickonce.errors import ConfigurationError, NotFound
from tickonce.registry.children import child, refuse_in_script
from tickonce.registry.definitions import Definition, Registry
from tickonce.registry.settings import Settings
from tickonce.stores import Store, open_store
from tickonce.stores.support import after_fork, notice_fork
from tickonce.values.batches import Batcher
from tickonce.values.checks import suggest

if TYPE_CHECKING:
    from tickonce.worker.worker import Worker


class Core:
    """It is no part of the public API: what it offers may change in any release."""

    def __init__(self, settings: Settings, worker_id: str | None) -> None:
        self.settings = settings
        self.registry = Registry()
        self.default_store: Callable[[], object] | None = cache(_url_from_environment)
        """Asked at each use until a store is given. When it returns another object, that becomes the store."""
        self.open_transaction: Callable[[], OpenTransaction | None] = lambda: None
        """Finds the transaction that a call without `connection=` is in."""
        self.traceparent: Callable[[], str] | None = None
        """Gives the caller's span, where tracing is on."""
        self.opened: Namespace | None = None
        self.unset_timers: dict[str, int] = {}
        """The delays of timers that were set before the start."""
        self.timeouts: dict[str, Definition] = {}
        """The one-shot timers that are stored. Once one has run, its function is let go."""
        self.before_beat: list[Callable[[], None]] = []
        """What integrations have a worker do before each heartbeat, and so before it first declares its jobs."""
        self._source: object = None
        self._reset(worker_id)
        after_fork(self, Core._reset)

    def _reset(self, worker_id: str | None = None) -> None:
        """A forked child is a client: the parent's threads are gone, and its locks may be held for good."""
        self._worker: Worker | None = None
        self.lock, self.starting, self._opening = Lock(), Lock(), Lock()
        self._worker_id = worker_id
        self._batcher: tuple[Namespace, Batcher[OneShot]] | None = None

    @property
    def worker(self) -> "Worker | None":
        notice_fork()
        return self._worker

    @worker.setter
    def worker(self, worker: "Worker | None") -> None:
        self._worker = worker

    @property
    def worker_id(self) -> str:
        notice_fork()
        if self._worker_id is None:
            import socket

            self._worker_id = f"{socket.gethostname().partition('.')[0]}-{os.getpid()}-{os.urandom(2).hex()}"
        return self._worker_id

    @property
    def is_started(self) -> bool:
        return self.worker is not None and not self.worker.stopping

    @property
    def namespace(self) -> Namespace:
        refuse_in_script("uses the store")  # each new child would schedule the same work again
        if child.stores and (jobs := child.stores.keys() & self.registry.jobs.keys()):
            self.use_store(child.stores[min(jobs)]())
            for job in jobs:
                del child.stores[job]
        if self.default_store is not None and (source := self.default_store()) is not self._source:
            with self._opening:
                if source is not self._source:
                    self._open(source)
        assert self.opened is not None
        return self.opened

    def batcher_of(self, namespace: Namespace) -> Batcher[OneShot]:
        notice_fork()
        if (known := self._batcher) is None or known[0] is not namespace:
            known = self._batcher = namespace, batcher_for(namespace)
        return known[1]

    def caught_up(self, job: str | None = None, key: str | None = None) -> Namespace:
        """Return the namespace, once it shows the edits of every transaction that has committed.

        An edit of a locked schedule is waited for only if it concerns this job, and this key if one is given.
        """
        transactions.drain(namespace := self.namespace, awaits=lambda id_: id_[0] == job and key in (None, id_[1]))
        return namespace

    def use_store(self, store: object) -> None:
        self._open(store)
        self.default_store = None

    def _open(self, source: object) -> None:
        store = open_store(source)
        _check_namespace(self.settings.namespace, store)
        self.opened = Namespace(store, self.settings.namespace)
        self._source = source

    def close_store(self) -> None:
        """Close the store's connections, unless the app made the `Store` itself."""
        if self.opened is not None and self.opened.store is not self._source:
            self.opened.store.close()

    def register(self, definition: Definition) -> None:
        self.registry.jobs[definition.name] = definition
        self.tell_worker()

    def tell_worker(self) -> None:
        """Have a running worker act on a change in this process: a new job or a local pause."""
        if self.worker is not None:
            self.worker.poll_again(register=True)

    def require_job(self, name: str) -> None:
        namespace = self.namespace
        if (
            name in self.registry.jobs
            or directory.registrations(namespace, [name])
            or any(namespace.scan(name, batch=1))
        ):
            return
        known = [*self.registry.jobs, *directory.registrations(namespace)]
        raise NotFound(f"There is no job named {name!r} in namespace {namespace.name!r}.{suggest(name, known)}")

    @contextmanager
    def lent_to(self, namespace: Namespace, worker_id: str) -> Iterator[None]:
        """Use another store for the length of a test, without the built-in jobs and forgetting its timers."""
        before, real = dict(vars(self)), self.registry
        self.opened, self._source, self.default_store, self._worker_id = namespace, namespace.store, None, worker_id
        self.registry, self.unset_timers, self.timeouts = copy(real), dict(self.unset_timers), {}
        self.registry.jobs = {name: job for name, job in real.jobs.items() if job.pool != "built_in"}
        try:
            yield
        finally:
            real.jobs |= {name: job for name, job in self.registry.jobs.items() if not job.is_timer}
            vars(self).update(before)


def _check_namespace(own: str, store: Store) -> None:
    """Ignoring the variable would let staging run production's ticks. Obeying it would strand an app's schedules."""
    named = os.environ.get("TICKONCE_NAMESPACE", "").strip()
    if named not in ("", own) and not isinstance(store, stores.MemoryStore):  # a test's store is shared with nobody
        raise ConfigurationError(
            f"TICKONCE_NAMESPACE is {named!r}, and this scheduler's namespace is {own!r}. To use {named!r}, pass the "
            f"variable's value as the scheduler's `namespace`. To stay in {own!r}, unset the variable."
        )


def _url_from_environment() -> str:
    if url := os.environ.get("TICKONCE_URL", "").strip():
        return url
    raise ConfigurationError(
        "The scheduler has no store. Pass a URL to Scheduler(...), call scheduler.configure(store=...), or set "
        "TICKONCE_URL. All replicas must share that store."
    )
