"""Checks `reschedule` and debouncing against the calls that were made. It does no I/O. Times are milliseconds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import Final, NamedTuple

from chaos.checker import Evidence, Tick, Violation
from chaos.timeline import ClockStep, Span
from chaos.workload import DEBOUNCED, DELAY_LEASES, MAX_DELAY_LEASES, RESCHEDULED, args_of

READING_ERROR: Final = 60
"""How far a client's idea of the store's clock may be off."""
READING_AGE: Final = 2000
"""How long a client goes by an earlier reading of that clock."""


class Call(NamedTuple):
    """A call, made again until it was answered. A try that failed may or may not have applied."""

    span: Span
    tries: int = 1
    phase: int = 0
    """For `reschedule`: the new timetable has a tick this long after each whole lease."""


class Edits:
    """Each key's calls are in order. The first of a rescheduled key is the one that stored it."""

    def __init__(
        self,
        reschedules: Mapping[str, Sequence[Call]],
        debounces: Mapping[str, Sequence[Call]],
        lease: int,
        clock_steps: Sequence[ClockStep] = (),
    ) -> None:
        self._reschedules, self._debounces, self._lease, self._steps = reschedules, debounces, lease, clock_steps
        self._delay, self._max_delay = DELAY_LEASES * lease, MAX_DELAY_LEASES * lease

    def __str__(self) -> str:
        reschedules = [call for calls in self._reschedules.values() for call in calls[1:]]
        debounces = [call for calls in self._debounces.values() for call in calls]
        repeated = sum(call.tries > 1 for call in reschedules + debounces)
        return f"{len(reschedules):,} reschedules and {len(debounces):,} debounces, {repeated:,} of them made again"

    def _when(self, call: Call) -> Span:
        """The store's times at which a call may have taken effect. A slow reply adds to a delay, so it counts twice."""
        began, ended = call.span
        offsets = [0.0]
        for span, offset in self._steps:
            if call.span.overlaps(Span(span.began, span.ended + max(READING_AGE, abs(offset)))):
                offsets.append(offset)
        return Span(began + min(offsets) - READING_ERROR, ended + (ended - began) + max(offsets) + READING_ERROR)

    def _grid(self, key: str, call: Call, after: float, through: float) -> Iterator[Tick]:
        first = int(after) + 1 + (call.phase - int(after) - 1) % self._lease
        return (Tick(RESCHEDULED, key, at) for at in range(first, int(through) + 1, self._lease))

    def due(self, horizon: int) -> Iterator[Tick]:
        """Give the ticks of each timetable from the time when it certainly ruled."""
        for key, calls in self._reschedules.items():
            until: float = horizon
            for call in reversed(calls):
                yield from self._grid(key, call, self._when(call).ended, until)
                until = min(until, self._when(call).began)

    def possible(self, horizon: int) -> dict[Tick, list[int]]:
        """Give the ticks of each timetable from the time when it may have ruled, with the numbers of their calls."""
        found = defaultdict(list)
        for key, calls in self._reschedules.items():
            ends = [*(self._when(call).ended for call in calls[1:]), inf]
            for number, call in enumerate(calls):
                for tick in self._grid(key, call, self._when(call).began, min(horizon, ends[number])):
                    found[tick].append(number)
        return found

    def last_due(self) -> int:
        """Give a time by which every debounce is due."""
        lasts = (self._when(calls[-1]).ended for calls in self._debounces.values() if calls)
        return int(max(lasts, default=0) + self._delay) + 1

    def check(self, evidence: Evidence) -> list[Violation]:
        """Give every violation that the rules for all ticks do not find, given `due` and `possible`."""
        return [*self._switches(evidence), *_args(evidence), *self.unfired(evidence), *self._debounce_times(evidence)]

    def _switches(self, evidence: Evidence) -> Iterator[Violation]:
        """A timetable ends at the moment when the next begins, so the two neither mix nor leave a gap."""
        possible = self.possible(evidence.horizon)
        before: dict[str, tuple[int, int]] = {}
        for tick in sorted(possible.keys() & evidence.rows.keys()):
            at, ruling = before.get(tick.key, (tick.at, 0))
            if not (numbers := [number for number in possible[tick] if number >= ruling]):
                yield Violation("doubled by reschedule", tick, f"the tick at {at} was of a later timetable")
                continue
            if tick.at - at > (numbers[-1] - ruling + 1) * self._lease:
                yield Violation("lost by reschedule", tick, f"the tick before it was at {at}")
            before[tick.key] = tick.at, numbers[0]

    def unfired(self, evidence: Evidence) -> Iterator[Violation]:
        """Nothing replaces a key's last call, so it runs."""
        for key, calls in self._debounces.items():
            if calls and len(calls) - 1 not in dict(_fired(evidence, key)):
                yield Violation("never fired", Tick(DEBOUNCED, key, int(calls[-1].span.began)), "its last call is lost")

    def _debounce_times(self, evidence: Evidence) -> Iterator[Violation]:
        """A run is due `delay` after its last call, or `max_delay` after its first if that is sooner.

        It stands for the calls since the run before, and perhaps for a further try of that run's last call.
        """
        for key, calls in self._debounces.items():
            done, done_at = -1, 0
            for number, tick in _fired(evidence, key):
                was_repeated = done >= 0 and calls[done].tries > 1
                if number == done and not was_repeated:
                    yield Violation("fired twice", tick, f"call {number} also ran at {done_at}")
                    continue
                last, first = self._when(calls[number]), self._when(calls[min(done + 1, number)])
                began = min(first.began, self._when(calls[done]).began) if was_repeated else first.began
                least = min(last.began + self._delay, began + self._max_delay)
                most = max(min(last.ended + self._delay, first.ended + self._max_delay), done_at + 1)
                if tick.at < least:
                    yield Violation("fired early", tick, f"call {number} was due {least - tick.at:.0f} ms early")
                if tick.at > most:
                    yield Violation("fired late", tick, f"call {number} was due {tick.at - most:.0f} ms late")
                done, done_at = number, tick.at


def _fired(evidence: Evidence, key: str) -> list[tuple[int, Tick]]:
    """Give a key's ticks, each after the number of its call. Only the history has that if no handler began."""
    firsts = {tick: rows[0] for tick, rows in evidence.rows.items() if tick[:2] == (DEBOUNCED, key)}
    numbers = {tick: row.args["call"] for tick, row in firsts.items() if row.args}
    for line in evidence.lines:
        if (line.event, line.job, line.key) == ("args", DEBOUNCED, key):
            numbers[Tick(line.job, line.key, line.tick)] = line.detail["call"]
    return sorted((number, tick) for tick, number in numbers.items())


def _args(evidence: Evidence) -> Iterator[Violation]:
    for line in evidence.lines:
        if (line.event, line.job) == ("args", RESCHEDULED) and line.detail != (args_of(line.job, line.key) or {}):
            yield Violation("args changed", Tick(line.job, line.key, line.tick), f"it ran with {line.detail}")
