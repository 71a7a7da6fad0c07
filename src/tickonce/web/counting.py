"""Counts that read a whole job. A small one is made for each page, and a large one in the background."""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any, Concatenate, Final, Generic, ParamSpec, TypeVar

from starlette.types import ASGIApp, Receive, Scope, Send

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import Record
from tickonce.values.times import from_ms

Value = TypeVar("Value")
Params = ParamSpec("Params")

READ_FOR_A_PAGE: Final = 5000
"""How many records and rows a page may read for its counts. A call to the store is taken to cost as much as 25."""

REST: Final = 10
"""A count is made again only after this many times as long as it took."""

MOST_KEPT: Final = 24
KEPT_FOR: Final = 600.0
WANTED_FOR: Final = 60.0
"""A count that waits its turn is left undone if no page has asked for it in this many seconds."""

LONGEST_GIVING_WAY: Final = 0.5


@dataclass(frozen=True)
class Counted(Generic[Value]):
    """`value` is None until the first count is done. `at` is when that began, or None if it was made for this page."""

    value: Value | None
    at: datetime | None = None


@dataclass
class _Task:
    count: Callable[[Namespace], Any]
    namespace: Namespace
    wanted_at: float
    result: Counted[Any] = Counted(None)
    fresh_until: float = 0


class Background:
    """One app's large counts. A single thread makes them, and lasts only while a page wants one."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._tasks: dict[Hashable, _Task] = {}  # the one that was wanted last comes last
        self._thread: Thread | None = None
        self.no_requests = Event()
        self.no_requests.set()

    def has(self, name: Hashable) -> bool:
        with self._lock:
            self._tasks = {key: task for key, task in self._tasks.items() if task.wanted_at > monotonic() - KEPT_FOR}
            return name in self._tasks

    def latest(self, name: Hashable, namespace: Namespace, count: Callable[[Namespace], Value]) -> Counted[Value]:
        """Return the last result, and have it counted again if that is due."""
        with self._lock:
            task = self._tasks.pop(name, None) or _Task(count, namespace, 0)
            task.count, task.wanted_at = count, monotonic()
            self._tasks = dict([*self._tasks.items(), (name, task)][-MOST_KEPT:])
            if task.fresh_until <= task.wanted_at and not (self._thread and self._thread.is_alive()):
                self._thread = Thread(target=self._work, name="tickonce-counting", daemon=True)
                self._thread.start()
            return task.result

    def _next(self) -> tuple[Hashable, _Task] | None:
        with self._lock:
            tasks = self._tasks.items()
            due = [each for each in tasks if max(each[1].fresh_until, monotonic() - WANTED_FOR) <= each[1].wanted_at]
            if not due:
                self._thread = None
            return min(due, key=lambda each: each[1].fresh_until, default=None)

    def _work(self) -> None:
        while (found := self._next()) is not None:
            (name, task), began = found, monotonic()
            try:
                at = from_ms(task.namespace.now())
                task.result = Counted(task.count(_GivingWay(task.namespace, self.no_requests)), at)
            except Exception:
                logging.getLogger("tickonce").exception("The dashboard could not count %s.", name)
            task.fresh_until = monotonic() + max(1, REST * (monotonic() - began))


class Counter:
    """Makes one page's counts: at once while its allowance of reads lasts, and after that in the background."""

    def __init__(self, background: Background, namespace: Namespace) -> None:
        self._background, self._namespace = background, namespace
        self._limited = _Limited(namespace)

    def count(self, name: Hashable, count: Callable[[Namespace], Value]) -> Counted[Value]:
        if not self._background.has(name):
            with suppress(_TooMuch):
                return Counted(count(self._limited))
        return self._background.latest(name, self._namespace, count)


class NotingRequests:
    """Middleware that tells the background when requests are under way."""

    def __init__(self, app: ASGIApp, background: Background) -> None:
        self._app, self._no_requests, self._under_way = app, background.no_requests, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        self._under_way += 1
        self._no_requests.clear()
        try:
            return await self._app(scope, receive, send)
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._no_requests.set()


class _TooMuch(Exception):
    pass


class _Limited(Namespace):
    def __init__(self, namespace: Namespace) -> None:
        super().__init__(namespace.store, namespace.name, namespace.clock)
        self._left = READ_FOR_A_PAGE

    def ask(
        self, method: Callable[Concatenate[str, Params], Value], *args: Params.args, **kwargs: Params.kwargs
    ) -> Value:
        if self._left > 0:
            answer = super().ask(method, *args, **kwargs)
            self._left -= 25 + (len(answer) if isinstance(answer, list) else 0)
            if self._left > 0:
                return answer
        raise _TooMuch


class _GivingWay(Namespace):
    """A busy thread keeps the GIL for 5 ms each time that a request lets go of it, so this one waits for requests."""

    def __init__(self, namespace: Namespace, no_requests: Event) -> None:
        super().__init__(namespace.store, namespace.name, namespace.clock)
        self._no_requests, self._own_turn_until = no_requests, 0.0

    def ask(
        self, method: Callable[Concatenate[str, Params], Value], *args: Params.args, **kwargs: Params.kwargs
    ) -> Value:
        self._give_way()
        return super().ask(method, *args, **kwargs)

    def scan(self, job: str, *, prefix: str = "", after: str | None = None, batch: int = 1000) -> Iterator[Record]:
        for record in super().scan(job, prefix=prefix, after=after, batch=batch):
            self._give_way()
            yield record

    def _give_way(self) -> None:
        is_its_turn = self._no_requests.is_set() or monotonic() < self._own_turn_until
        if not is_its_turn and not self._no_requests.wait(LONGEST_GIVING_WAY):
            self._own_turn_until = monotonic() + LONGEST_GIVING_WAY / 10  # or a busy server would never count
