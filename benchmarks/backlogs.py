"""What the workloads of limits share: three workers, and more ticks than they get through."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import sleep, time
from typing import Final, NamedTuple

from benchmarks.bench import Bench
from benchmarks.contenders import Contender
from benchmarks.process import Failed, Process

WORKERS: Final = 3
WARM_UP: Final = 2


class Span(NamedTuple):
    began: float
    ended: float


@contextmanager
def behind_a_limit(bench: Bench, contender: Contender, ticks: int) -> Iterator[list[Process]]:
    """Give workers that have warmed up on a backlog, which is an hour old."""
    with bench.fresh(contender, WORKERS, working=False) as workers:
        for first in range(0, ticks, 5000):
            workers[0].call("timed_bulk", f"{first}-", min(5000, ticks - first), time() - 3600)
        for worker in workers:
            worker.call("work")
        sleep(WARM_UP)
        yield workers


def watch(workers: Sequence[Process], ticks: int, seconds: float) -> list[Span]:
    """Give the runs that begin and end in the next seconds, in order. None may run twice, and some must be left."""
    began = time()
    sleep(seconds)
    runs = [run for worker in workers for run in worker.call("spans")]
    if len({key for key, _, _ in runs}) < len(runs):
        raise Failed("A tick ran twice.")
    if len(runs) >= ticks:
        raise Failed(f"All {ticks} ticks have run, so the limit did not hold them back.")
    return sorted(Span(start, end) for _, start, end in runs if start >= began and end < began + seconds)


def runs_a_second(spans: Sequence[Span], together: int) -> float:
    """Runs may start in groups of `together`, so only whole groups are counted."""
    if (count := (len(spans) - 1) // together * together) <= 0:
        raise Failed(f"Only {len(spans)} runs started.")
    return count / (spans[count].began - spans[0].began)
