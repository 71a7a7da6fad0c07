"""Rules in real time: a fixed period, and a single instant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo

from tickonce.timetables.business import BusinessDays
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.offsets import in_order, local_day, reached, stretches, wall_time
from tickonce.timetables.rule import HORIZON, ROLLS_TOO_OFTEN, Batch, Rule
from tickonce.timetables.words import call
from tickonce.values import times
from tickonce.values.times import DAY, END, WEEK, format_duration, from_ms, iso

_LONGEST_WAIT = HORIZON // 5


@dataclass(frozen=True, slots=True)
class Interval(Rule):
    """Ticks a period apart, counted from an anchor or from the end of each run."""

    period: int
    from_finish: bool

    @property
    def spec(self) -> str:
        return f"every {format_duration(self.period)}{' from_finish' if self.from_finish else ''}"

    @property
    def reach(self) -> int:
        return HORIZON + self.period

    @property
    def has_phase(self) -> bool:
        return True

    def batches(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        if (rolling := filters.rolling) is None:
            yield from self._unmoved(start, end, anchor, filters, zone, backwards)
            return
        for days in rolling.sources(start // DAY - 1, end // DAY + 2, backwards):
            low, high = reached(zone, days.start * DAY), reached(zone, days.stop * DAY)
            unmoved = self._unmoved(low, high, anchor, filters, zone, False) if days else ()
            moved = {_moved(tick, rolling, zone) for ticks in unmoved for tick in ticks}
            yield from ((tick,) for tick in sorted(moved, reverse=backwards) if start <= tick < end)

    def _unmoved(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[range]:
        step = 1 if self.from_finish else self.period  # a run can finish at any moment, so any moment can be a tick
        for low, high in _allowed(start, end, filters, zone, backwards):
            if ticks := range(low + (anchor - low) % step, high, step):
                yield ticks

    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        if filters.rolling is not None and self.from_finish:
            return "already waits for the next business day, and has no fixed ticks to move. Leave roll out"
        if filters.rolling is not None and self.period < DAY:
            return ROLLS_TOO_OFTEN
        if not filters.open_weekdays:
            return "never fires: all of its days are the weekend. Change the days or the weekend"
        if self.from_finish or has_start or filters == NO_FILTERS or _passes_from_any_anchor(self.period, filters):
            return None
        return (
            "may never fire: depending on when it is first registered, every tick can fall outside the filters. "
            "Use a shorter period or a wider window, put starting() before the filters, "
            "or name the times with daily(), weekly() or cron()"
        )

    def describe(self, zone: tzinfo) -> str:
        period = format_duration(self.period)
        if not self.from_finish:
            return f"Every {period}"
        return f"{period} after each run ends" if self.period else "As soon as each run ends"

    def source(self, tz: str | None) -> str:
        return call("every", format_duration(self.period), from_finish=self.from_finish, tz=tz)


def _moved(tick: int, rolling: BusinessDays, zone: tzinfo) -> int:
    """A tick at the same local time on the nearest business day."""
    day, time = divmod(wall_time(zone, tick), DAY)
    landing = rolling.moved(day)
    return tick if landing == day else reached(zone, landing * DAY + time)


def _allowed(start: int, end: int, filters: Filters, zone: tzinfo, backwards: bool) -> Iterator[tuple[int, int]]:
    """The parts of real time from `start` up to `end` that pass the filters."""
    if filters == NO_FILTERS:
        yield start, end
        return
    for low, high, offset, _ in stretches(zone, start, end, backwards):
        for day in filters.days(low + offset, high + offset, backwards):
            midnight = day * DAY - offset
            for opens, closes in in_order(filters.windows, backwards):
                yield max(low, midnight + opens), min(high, midnight + closes)


def _passes_from_any_anchor(period: int, filters: Filters) -> bool:
    """Whether some tick passes the filters in good time, wherever in the week the first one falls."""
    from fractions import Fraction

    # The ticks keep returning to this many evenly spaced places in the week.
    places = Fraction(period, WEEK).limit_denominator(max(1, _LONGEST_WAIT // period)).denominator
    # Magnify the space between two places to a week, and fold every window into it: they must leave no hole.
    folded = []
    for day in filters.open_weekdays:
        for opens, closes in filters.windows:
            start, length = (day * DAY + opens) * places % WEEK, (closes - opens) * places
            folded += [(start, start + length), (start - WEEK, start - WEEK + length)]
    covered = 0
    for start, end in sorted(folded):
        if start <= covered:
            covered = max(covered, end)
    return covered >= WEEK


@dataclass(frozen=True, slots=True)
class Instant(Rule):
    """A single tick."""

    ms: int

    @property
    def spec(self) -> str:
        return f"at {iso(self.ms)}"

    @property
    def reach(self) -> int:
        return END + HORIZON

    def batches(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        if start <= self.ms < end and filters.allows(local_day(zone, self.ms)):
            yield (self.ms,)

    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        return None if filters == NO_FILTERS else "is a single time, which takes no filters. Leave them out"

    def describe(self, zone: tzinfo) -> str:
        local = from_ms(self.ms, zone).replace(tzinfo=None)
        return f"Once, at {local.isoformat(' ', 'milliseconds').removesuffix('.000')}"

    def source(self, tz: str | None) -> str:
        return f"at({from_ms(self.ms, times.zone(tz or 'UTC'))!r})"
