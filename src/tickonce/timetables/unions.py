"""`a | b`: the ticks of several timetables in one zone, where ticks that meet are one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from tickonce.errors import InvalidValue
from tickonce.timetables.bounds import NO_BOUNDS, Bounds
from tickonce.timetables.business import BusinessDays
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.intervals import Interval
from tickonce.timetables.rule import HORIZON, LONGEST_SPEC, Batch, Rule
from tickonce.timetables.search import Search, search_for
from tickonce.values.times import DAY, END

MOST_SIDES = 50
_MERGED_AT_A_TIME = 1024


class Side(NamedTuple):
    """One of a union's timetables, without its zone."""

    rule: Rule
    filters: Filters = NO_FILTERS
    bounds: Bounds = NO_BOUNDS

    @property
    def spec(self) -> str:
        return self.rule.spec + self.filters.spec + self.bounds.spec

    @property
    def has_start(self) -> bool:
        return self.bounds.starting is not None or self.rule.has_start

    def source(self, tz: str | None) -> str:
        return self.rule.source(tz) + self.bounds.source(self.filters.source)

    def describe(self, zone: tzinfo) -> str:
        return self.rule.describe(zone) + self.filters.description + self.bounds.describe(zone)


@dataclass(frozen=True, slots=True, eq=False)
class Union(Rule):
    """Two sides or more, in the order of their stored text. The union's own filters apply to each."""

    sides: tuple[Side, ...]
    text: str

    @property
    def spec(self) -> str:
        return self.text

    @property
    def spec_without_holidays(self) -> str:
        sides = (Side(rule, filters.without_business_days(), bounds) for rule, filters, bounds in self.sides)
        return _text(side.rule.spec_without_holidays + side.filters.spec + side.bounds.spec for side in sides)

    @property
    def business_calendars(self) -> tuple[BusinessDays, ...]:
        return tuple(each for side in self.sides for each in side.rule.business_calendars + side.filters.calendars)

    @property
    def reach(self) -> int:
        return 3 * HORIZON  # enough for the longest period that a side can have

    @property
    def extent(self) -> tuple[int, int | None] | None:
        return _extent(self)

    @property
    def names_times(self) -> bool:
        return all(side.rule.names_times for side in self.sides)

    @property
    def has_start(self) -> bool:
        return all(side.has_start for side in self.sides)

    @property
    def needs_start(self) -> bool:
        """An `every` in a union needs one too, or which ticks meet would depend on when it is first stored."""
        return any(side.rule.has_phase and not side.has_start for side in self.sides)

    def batches(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        sides = searches(self, filters, zone)
        return _merged([iter(side.within_bounds(start, end, anchor, backwards)) for side in sides], backwards)

    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        if filters == NO_FILTERS:
            return None
        for side in self.sides:
            if reason := side.rule.why_never(side.filters & filters, zone, has_start or side.has_start):
                return f"has a side, {side.source(None):.200}, that {reason}, or filter only the other sides"
        return None

    def describe(self, zone: tzinfo) -> str:
        first, *others = (side.describe(zone) for side in self.sides)
        return "; and ".join([first, *(text[0].lower() + text[1:] for text in others)])

    def source(self, tz: str | None) -> str:
        return " | ".join(side.source(tz) for side in self.sides)


def union(sides: Iterable[Side]) -> Side:
    """The union of timetables, which is the same whatever their order and however often each is given."""
    by_spec = {each.spec: each for side in sides for each in _flattened(side)}
    room = LONGEST_SPEC // 2  # the rest is for the union's own holidays
    if len(by_spec) > MOST_SIDES or sum(map(len, by_spec)) > room:
        raise InvalidValue(
            f"A union has at most {MOST_SIDES} sides, whose specs have {room:,} characters in all. "
            "Give one form several times or days, or use several keys."
        )
    ordered = tuple(by_spec[spec] for spec in sorted(by_spec))
    return ordered[0] if len(ordered) == 1 else Side(_shared(ordered))


def _flattened(side: Side) -> Iterable[Side]:
    rule, filters, bounds = side
    if isinstance(rule, Interval) and rule.from_finish:
        raise InvalidValue(f"{side.source(None)} has no fixed ticks to join with |. Leave from_finish out.")
    if bounds.times is not None and not side.has_start:
        raise InvalidValue(
            f"{side.source(None):.200} does not say where times() counts from. "
            "Add starting() to that side, or write (a | b).times()."
        )
    if not isinstance(rule, Union):
        return [side]
    if bounds == NO_BOUNDS:
        return [Side(each.rule, each.filters & filters, each.bounds) for each in rule.sides]
    raise InvalidValue(
        "A union with starting(), until() or times() cannot be a side of another. "
        "Put those on each of its sides, or after the last |."
    )


@lru_cache(maxsize=16_384)  # one object for equal unions, so that what is cached about it is found again
def _shared(sides: tuple[Side, ...]) -> Union:
    return Union(sides, _text(side.spec for side in sides))


def _text(specs: Iterable[str]) -> str:
    return f"union [{'] ['.join(sorted(specs))}]"


@lru_cache(maxsize=16_384)
def searches(rule: Union, filters: Filters, zone: tzinfo) -> tuple[Search, ...]:
    """The search of each side, under the union's filters."""
    return tuple(search_for(side.rule, side.filters & filters, zone, side.bounds) for side in rule.sides)


@lru_cache(maxsize=16_384)
def _extent(rule: Union) -> tuple[int, int | None] | None:
    if not rule.has_start:
        return None
    sides = searches(rule, NO_FILTERS, UTC)
    low, high = min(side.low for side in sides), max(side.high for side in sides)
    return low // DAY - 1, None if high == END else high // DAY + 1  # a day more covers any zone


def _merged(streams: list[Iterator[Batch]], backwards: bool) -> Iterator[Batch]:
    """The streams' ticks, each once.

    A stretch with ticks of only one stream is passed on whole, so counting it costs nothing. Where streams interleave,
    their ticks are listed: one at first, since most searches want no more, and then ever more at a time.
    """
    step, size = -1 if backwards else 1, 1
    heads = [(batch[::step], stream) for stream in streams if (batch := next(stream, None))]
    while heads:
        firsts = sorted(step * head[0] for head, _ in heads)
        alone_through = firsts[1] - 1 if len(heads) > 1 else END
        through = max(alone_through, min(step * head[min(size, len(head)) - 1] for head, _ in heads))
        cuts = [bisect_right(head, through, key=step.__mul__) for head, _ in heads]
        taken = [head[:cut] for (head, _), cut in zip(heads, cuts, strict=True) if cut]
        yield taken[0][::step] if len(taken) == 1 else sorted(set(chain(*taken)))
        rests = (
            (head[cut:] or next(stream, ())[::step], stream) for (head, stream), cut in zip(heads, cuts, strict=True)
        )
        heads, size = [(head, stream) for head, stream in rests if head], min(2 * size, _MERGED_AT_A_TIME)
