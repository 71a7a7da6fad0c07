"""When each worker lived, and when each injected fault was under way. Times are milliseconds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    began: float
    ended: float

    def overlaps(self, other: "Span") -> bool:
        return self.began <= other.ended and other.began <= self.ended


class Strike(NamedTuple):
    """An injected fault."""

    worker: str | None
    """None if it made the store unavailable to all."""
    span: Span


class Shutdown(NamedTuple):
    """A worker was asked to stop, and exited by itself. It is among the strikes too."""

    worker: str
    span: Span
    was_clean: bool
    """Its `run` said that every run had ended in time."""


class ClockStep(NamedTuple):
    """For a while, the store's clock was `offset` ahead of the true time. No two of these overlap."""

    span: Span
    offset: float

    @property
    def jumped_forward_at(self) -> float:
        return self.span.began if self.offset > 0 else self.span.ended


def when_store_reached(reading: float, steps: Iterable[ClockStep]) -> float:
    """Return the true time at which the store's clock first showed this reading, or a later one."""
    for (began, ended), offset in sorted(steps):
        if reading <= began:
            break
        if reading <= ended + offset:
            return max(began, reading - offset)
        if reading <= ended:
            return ended
    return reading


class Timeline(NamedTuple):
    lives: dict[str, Span]
    """From each worker's first pulse to its last."""
    strikes: list[Strike]
    shutdowns: Sequence[Shutdown] = ()

    def strikes_on(self, worker: str) -> list[Span]:
        """Return the faults that reached this worker, the store's among them."""
        return [strike.span for strike in self.strikes if strike.worker in (worker, None)]


def without(whole: Span, gaps: Iterable[Span]) -> list[Span]:
    """Return what the gaps leave of a span."""
    left, reached = [], whole.began
    for gap in sorted(gap for gap in gaps if gap.overlaps(whole)):
        if gap.began > reached:
            left.append(Span(reached, gap.began))
        reached = max(reached, gap.ended)
    return [*left, Span(reached, whole.ended)] if reached < whole.ended else left


def covered(whole: Span, parts: Iterable[Span]) -> float:
    """Return how much of a span lies in at least one of the parts."""
    return max(0, whole.ended - whole.began - sum(gap.ended - gap.began for gap in without(whole, parts)))
