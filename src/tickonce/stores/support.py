"""What several stores need."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Final, Literal, TypeVar
from weakref import WeakKeyDictionary

from tickonce.stores.contract import HINT_HORIZON, Change

Item = TypeVar("Item")
Owner = TypeVar("Owner")

caller: Final[ContextVar[Literal["app", "run", "worker"]]] = ContextVar("caller", default="app")
"""Who is calling the store. Only the app's calls use the app's connections, and the worker's wait behind nobody's.

A run's calls are its `save` and `release`, and those of built-in jobs. The worker's poll, claim, renew and commit.
"""

END_OF_HISTORY: Final = (2**53, 0)
"""An `(at, seq)` that comes after every row's."""

_resets: WeakKeyDictionary[Any, Callable[[Any], object]] = WeakKeyDictionary()
_reset_for = os.getpid()
_noticing: dict[int, threading.Lock] = {}  # one for each process, since the parent's may be held for good


@contextmanager
def calling_for_a_run() -> Iterator[None]:
    token = caller.set("run")
    try:
        yield
    finally:
        caller.reset(token)


def hints_for(changes: Iterable[Change], now: int) -> dict[str, int]:
    """Return the earliest due time within `HINT_HORIZON` that these changes and their spawn write to each lane."""
    hints: dict[str, int] = {}
    beyond = now + HINT_HORIZON + 1
    for change in changes:
        for write in (change, *change.spawn):
            if write.body is not None and write.due_at < hints.get(write.lane, beyond):
                hints[write.lane] = write.due_at
    return hints


def merge_hints(hints: dict[str, int], more: dict[str, int]) -> None:
    """Add `more` to `hints`, keeping each lane's earliest time."""
    for lane, wake in more.items():
        hints[lane] = min(wake, hints.get(lane, wake))


def in_batches(items: Sequence[Item], size: int = 1000) -> Iterator[Sequence[Item]]:
    return (items[first : first + size] for first in range(0, len(items), size))


def after_fork(owner: Owner, reset: Callable[[Owner], object]) -> None:
    """Call `reset(owner)` in every forked child, without keeping `owner` alive. Pass `Class.method`, unbound.

    The owner calls `notice_fork` before it uses what `reset` replaces.
    """
    notice_fork()
    _resets[owner] = reset


def notice_fork() -> None:
    """Run the resets if this process has not had them. uWSGI forks in C, where Python's hooks do not run."""
    if _reset_for != (pid := os.getpid()):
        with _noticing.setdefault(pid, threading.Lock()):
            if _reset_for != pid:
                _reset_owners()


def _reset_owners() -> None:
    global _reset_for
    for owner, reset in list(_resets.items()):
        reset(owner)
    _reset_for = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_owners)
