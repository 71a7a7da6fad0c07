"""Checks that no limit was passed and no permit leaked, in ways that no delay can trip. It does no I/O."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from math import inf

from chaos.checker import Evidence, Tick, Violation
from chaos.journal import Line
from chaos.timeline import Span
from chaos.workload import FILLS_LIMIT, HOLDS_GIL, OPTIONS, PACED, PER_TENANT, RUNNING, SHARED, STARTS, TENANTS, WINDOW


class Limits:
    """Counts from the journal alone. Times are milliseconds.

    When the store's clock jumps forward, it ends permits and windows early, which a worker learns within a lease.
    Runs that may have had their permits or tokens at such a jump are left out.
    """

    def __init__(self, evidence: Evidence, lease: float) -> None:
        self._lines = evidence.lines
        self._true_time_of = evidence.true_time_of
        self._jumps = [Span(step.jumped_forward_at, step.jumped_forward_at + lease) for step in evidence.clock_steps]
        sharing = {job for job, options in OPTIONS.items() if options.get("limit") == SHARED} | {PER_TENANT}
        self._running = list(self._count_running(self._runs(sharing)))
        self._started = list(self._count_starts())

    def __str__(self) -> str:
        running, started = (max((count for _, count in each), default=0) for each in (self._running, self._started))
        return f"limits reached {running} of {RUNNING} running and {started} of {STARTS} starts"

    def check(self) -> list[Violation]:
        return [
            *(
                _broken("over running", line, f"{count} ran at once")
                for line, count in self._running
                if count > RUNNING
            ),
            *(
                _broken("over rate", line, f"{count} shared a window")
                for line, count in self._started
                if count > STARTS
            ),
            *self._tenants(),
            *self._leaks(),
        ]

    def _tenants(self) -> Iterator[Violation]:
        for tenant in range(TENANTS):
            runs = (run for run in self._runs({PER_TENANT}) if int(run[0].key) % TENANTS == tenant)
            for line, count in self._count_running(runs):
                if count > 1:
                    yield _broken("over running", line, f"{count} of its tenant ran at once")

    def _count_running(self, runs: Iterable[tuple[Line, Line]]) -> Iterator[tuple[Line, int]]:
        """Yield each start, with how many runs were then under way.

        A run counts if it reached its end without being told to stop, since nothing can stop a thread or a frozen
        process. It cannot be told while a neighbour has the GIL, so such a run is left out too.
        """
        freezes = list(self._runs({HOLDS_GIL}))
        ends: list[float] = []
        for start, end in runs:
            own = [Span(began.at, ended.at) for began, ended in freezes if began.worker == start.worker]
            held = Span(self._claimed_at(start), end.at)
            if end.detail is not None and not any(map(held.overlaps, own + self._jumps)):
                ends = [*(at for at in ends if at > start.at), end.detail]
                yield start, len(ends)

    def _runs(self, jobs: set[str]) -> Iterator[tuple[Line, Line]]:
        lines = sorted((line for line in self._lines if line.job in jobs), key=lambda line: line.at)
        ends = {(line.job, line.key, line.token): line for line in lines if line.event == "end"}
        for line in lines:
            if line.event == "start" and (end := ends.get((line.job, line.key, line.token))):
                yield line, end

    def _count_starts(self) -> Iterator[tuple[Line, int]]:
        """Yield each start, with how many are sure to lie in the window that its claim begins.

        A run starts between its claim and its handler's first line.
        """
        lines = (line for line in self._lines if (line.job, line.event) == (PACED, "start"))
        starts = sorted(lines, key=self._claimed_at)
        for index, first in enumerate(starts):
            window = Span(self._claimed_at(first), self._claimed_at(first) + WINDOW)
            if not any(map(window.overlaps, self._jumps)):
                claimed = starts[index : bisect_left(starts, window.ended, key=self._claimed_at)]
                yield first, sum(line.at < window.ended for line in claimed)

    def _claimed_at(self, line: Line) -> float:
        """A token is its claim's time on the store's clock, in microseconds."""
        return self._true_time_of(line.token // 1000)

    def _leaks(self) -> Iterator[Violation]:
        """Once the faults are over, runs that wait for one another get every permit."""
        lines = [line for line in self._lines if line.job == FILLS_LIMIT]
        first_end = min((line.at for line in lines if line.event == "end"), default=inf)
        if lines and (met := len({line.key for line in lines if line.at < first_end})) < RUNNING:
            yield _broken("leaked permit", lines[0], f"only {met} runs could be under way together")


def _broken(rule: str, line: Line, detail: str) -> Violation:
    return Violation(rule, Tick(line.job, line.key, line.tick), detail)
