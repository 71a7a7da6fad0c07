"""Checks that no job harmed another, with allowance for the injected faults. It does no I/O. Times are milliseconds."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf
from typing import Final, NamedTuple

from chaos.checker import CRASHES_BEFORE_GIVING_UP, HANDED_ON, Evidence, Tick, Violation, to_ms
from chaos.journal import Line
from chaos.timeline import Span, Timeline, covered, without
from chaos.workload import BLOCKS_LOOP, HOLDS_GIL, KEEPS_GIL, KILLS, KILLS_ONCE, NEIGHBOURS, PUNCTUAL, PUNCTUAL_ASYNC
from tickonce import RunRecord

SECOND: Final = 1000
RECOVERY: Final = SECOND
"""How long a worker may take to get to work, after its start or a fault."""

LOOP_NOTICE: Final = 2 * SECOND
"""How long a worker may go on claiming for an event loop that is blocked."""

SUSPECT_AFTER: Final = 2


class Wait(NamedTuple):
    """How long a punctual tick waited while some worker had room, and what it may be excused beyond the bound."""

    tick: Tick
    length: float
    allowance: float


class Containment:
    """A worker has room while it is alive and spared by the injected faults, and no neighbour holds its GIL.

    For a coroutine, its event loop must be free too. Busy slots are no excuse, since no job may take them all.
    """

    def __init__(self, evidence: Evidence, timeline: Timeline, lease: float) -> None:
        self._evidence = evidence
        self._timeline = timeline
        self._lease = lease
        self.bound = lease + SECOND
        """A worker hears of a tick by its next poll, which here is within a lease. A takeover has the same bound."""
        self._freezes = self._spans_of(HOLDS_GIL)
        self._blocks = self._spans_of(BLOCKS_LOOP)
        self._killed = {line.worker for line in evidence.lines if line.job in (KILLS, KILLS_ONCE)}
        self._room = {job: list(self._room_for(job)) for job in PUNCTUAL}
        self.waits = list(self._waits())

    def check(self, *, timed: bool = True) -> list[Violation]:
        """Return every violation. A machine that is too busy starts ticks late and loses leases, so those are timed."""
        always = [*self._wronged(), *self._cut_short()]
        return [*always, *self._late(), *self._repeated(), *self._left_behind()] if timed else always

    def _late(self) -> Iterator[Violation]:
        """A punctual tick starts within the bound."""
        for tick, length, allowance in self.waits:
            if length > (most := self.bound + allowance):
                yield Violation("late", tick, f"it waited {length:.0f} ms while a worker had room; {most:.0f} may pass")

    def _repeated(self) -> Iterator[Violation]:
        """A punctual tick, or one that holds the GIL, is handed on only by a worker that was struck or is gone."""
        for tick, rows in self._evidence.rows.items():
            if tick.job in (*PUNCTUAL, HOLDS_GIL, KEEPS_GIL):
                for row in rows:
                    if row.status in HANDED_ON and not self._was_struck(row) and not self._was_gone(row):
                        detail = f"attempt {row.attempt} was {row.status} on {row.worker}, which no fault had reached"
                        yield Violation("needless repeat", tick, detail)

    def _left_behind(self) -> Iterator[Violation]:
        """A shutdown hands its ticks back, and leaves none to be lost, unless another fault or the GIL holds it up."""
        for worker, shutdown, _ in self._timeline.shutdowns:
            hindrances = [each for each in self._timeline.strikes_on(worker) if each != shutdown]
            for tick, row in self._rows_of(worker, "lost"):
                held = Span(_span_of(row).began - RECOVERY, shutdown.ended)
                is_excused = any(map(held.overlaps, hindrances + self._freezes[worker]))
                # Leases are renewed every quarter of their length. So one that ends in the first half lease of a
                # shutdown had missed its renewals before that began, as happens on a busy machine.
                was_lapsing = _span_of(row).ended < shutdown.began + self._lease / 2
                if _span_of(row).overlaps(shutdown) and not is_excused and not was_lapsing:
                    yield Violation("not handed back", tick, f"attempt {row.attempt} was lost as {worker} shut down")

    def _cut_short(self) -> Iterator[Violation]:
        """A shutdown that says that every run ended in time has interrupted no handler."""
        for worker, _, was_clean in self._timeline.shutdowns:
            for tick, row in self._rows_of(worker, "interrupted"):
                if was_clean and any(start.attempt == row.attempt for start in self._starts_of(row)):
                    yield Violation("cut short", tick, f"attempt {row.attempt} was interrupted on {worker}")

    def _rows_of(self, worker: str, status: str) -> Iterator[tuple[Tick, RunRecord]]:
        for tick, rows in self._evidence.rows.items():
            yield from ((tick, row) for row in rows if (row.worker, row.status) == (worker, status))

    def _wronged(self) -> Iterator[Violation]:
        """An innocent tick fails for good only if an injected fault, and not a neighbour, ended its last attempt."""
        for tick, (*_, last) in self._evidence.rows.items():
            if self._evidence.was_failed_by_handler(tick):
                continue
            if tick.job not in NEIGHBOURS and last.status == "failed" and not self._was_struck(self._last_death(tick)):
                yield Violation("innocent failed", tick, str(last.error))

    def _last_death(self, tick: Tick) -> RunRecord:
        """A tick that has sat out is failed by a worker that never started it, so the row before has its death."""
        *earlier, last = self._evidence.rows[tick]
        return earlier[-1] if sum(row.status == "lost" for row in earlier) >= CRASHES_BEFORE_GIVING_UP else last

    def _was_struck(self, row: RunRecord) -> bool:
        held = _span_of(row)
        held = Span(held.began - RECOVERY, held.ended)
        return any(strike.overlaps(held) for strike in self._timeline.strikes_on(row.worker))

    def _was_gone(self, row: RunRecord) -> bool:
        if row.job == KEEPS_GIL and any(start.attempt == row.attempt for start in self._starts_of(row)):
            return row.worker in self._killed  # its pulse stops in any case, and the helper must record the timeout
        return self._timeline.lives[row.worker].ended <= _span_of(row).ended

    def _starts_of(self, row: RunRecord) -> list[Line]:
        return self._evidence.starts.get(Tick(row.job, row.key, to_ms(row.scheduled_at)), [])

    def _spans_of(self, job: str) -> defaultdict[str, list[Span]]:
        """Return when each worker was in this job's handler."""
        lines = [line for line in self._evidence.lines if line.job == job]
        ends = {(line.key, line.attempt): line.at for line in lines if line.event == "end"}
        spans = defaultdict(list)
        for line in lines:
            if line.event == "start":
                last_pulse = self._timeline.lives[line.worker].ended
                spans[line.worker].append(Span(line.at, ends.get((line.key, line.attempt), max(line.at, last_pulse))))
        return spans

    def _room_for(self, job: str) -> Iterator[Span]:
        for worker, life in self._timeline.lives.items():
            gaps = [Span(began, ended + RECOVERY) for began, ended in self._timeline.strikes_on(worker)]
            gaps += self._freezes[worker] + (self._blocks[worker] if job == PUNCTUAL_ASYNC else [])
            yield from without(Span(life.began + RECOVERY, life.ended), gaps)

    def _waits(self) -> Iterator[Wait]:
        rows = self._evidence.rows
        ticks = sorted(tick for tick in rows if tick.job in PUNCTUAL)
        # A schedule has one run at a time, so a tick's wait begins no sooner than the end of the one before.
        free_at = {tick: _span_of(rows[before][-1]).ended for before, tick in pairwise(ticks) if before[:2] == tick[:2]}
        for tick in ticks:
            if starts := self._evidence.starts.get(tick):
                wait = Span(max(tick.at, free_at.get(tick, 0)), self._began(starts[0]))
                allowance = self._allowance(tick.job, wait, deaths=starts[0].attempt - 1)
                yield Wait(tick, covered(wait, self._room[tick.job]), allowance)

    def _began(self, start: Line) -> float:
        """A neighbour can take the GIL between a run's start and its handler's first line."""
        if (row := self._evidence.row_of(start)) is not None:
            lag = Span(_span_of(row).began, start.at)
            if any(lag.began <= freeze.began + SECOND / 10 <= lag.ended for freeze in self._freezes[start.worker]):
                return lag.began
        return start.at

    def _allowance(self, job: str, wait: Span, deaths: int) -> float:
        """A worker can claim a tick and then be unable to start it. The others must wait for it to be given back."""
        if deaths >= SUSPECT_AFTER:
            return inf  # a suspect waits its turn among the other suspects
        is_struck = any(strike.span.overlaps(wait) for strike in self._timeline.strikes)
        blocks = [block for blocks in self._blocks.values() for block in blocks] if job == PUNCTUAL_ASYNC else []
        unnoticed = sum(Span(began, began + LOOP_NOTICE).overlaps(wait) for began, _ in blocks)
        return (deaths + is_struck) * self.bound + unnoticed * LOOP_NOTICE


def _span_of(row: RunRecord) -> Span:
    return Span(to_ms(row.started_at or row.scheduled_at), to_ms(row.finished_at) if row.finished_at else inf)
