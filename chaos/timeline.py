"""When each worker lived, and when each injected fault was under way. Times are milliseconds."""

from collections.abc import Iterable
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


class Timeline(NamedTuple):
    lives: dict[str, Span]
    """From each worker's first pulse to its last."""
    strikes: list[Strike]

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
