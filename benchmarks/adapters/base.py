"""What the benchmarks ask of a scheduler."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from datetime import UTC, datetime
from time import time
from typing import Any

from benchmarks.adapters.children import ChildStarts
from benchmarks.contenders import Contender

STARTS: list[tuple[str, float]] = []
"""The key and the start time of each run in this process."""

SPANS: list[tuple[str, float, float]] = []
"""With the option `sleep`, in place of that: the key, the start and the end of each run."""


def record(key: str) -> None:
    """All that a handler does."""
    STARTS.append((key, time()))


def utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


class Adapter(ABC):
    """One scheduler with one job, whose handler calls `record`. Times are Unix seconds."""

    def __init__(self, contender: Contender, url: str) -> None:
        self.contender = contender
        self.url = url
        self.tasks: list[asyncio.Task[Any]] = []
        self.in_children: ChildStarts | None = None
        """Set where the handler runs in child processes."""

    @abstractmethod
    async def open(self) -> None:
        """Connect, and create what the scheduler needs in its store."""

    @abstractmethod
    async def work(self) -> None:
        """Start a worker in the background."""

    @abstractmethod
    async def add(self, key: str, due: float | None) -> None:
        """Schedule one run, for now if `due` is None."""

    async def add_many(self, keys: Sequence[str], due: float) -> float:
        """Schedule many runs in the quickest way that there is, and give the due time as it was stored."""
        for key in keys:
            await self.add(key, due)
        return due

    async def busy(self) -> bool | None:
        """Whether the store still has runs that are due or unreported. None where that is not measured."""
        return None

    async def history_size(self, since: float) -> int | None:
        """How many successes the store has recorded. None where that is not checked."""
        return None

    async def handle(self, key: str) -> None:
        """The handler of a scheduler that takes only coroutines, which leaves threads to its users."""
        if "sleep" in self.contender.options:
            began = time()
            await asyncio.sleep(self.contender.options["sleep"])
            SPANS.append((key, began, time()))
        elif self.contender.threads:
            await asyncio.to_thread(record, key)
        else:
            record(key)

    def background(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.tasks.append(asyncio.create_task(coroutine))
