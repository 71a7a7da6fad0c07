"""What every kind of timetable provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from tickonce.timetables.business import BusinessDays
from tickonce.timetables.filters import Filters
from tickonce.timetables.periods import PeriodUnit
from tickonce.values.times import DAY

Batch = Sequence[int]
"""One or more consecutive ticks, from the earliest. They are worked out only when they are looked at."""

LONGEST_SPEC = 100_000

HORIZON = 50 * 366 * DAY
"""How far a search looks. The rarest date, 29 February on a given weekday, comes round within 40 years."""


class Rule(ABC):
    """A timetable without its zone, filters and bounds.

    The next tick, the last tick and the count are all read from `batches`, so they cannot disagree.
    """

    __slots__ = ()

    @property
    @abstractmethod
    def spec(self) -> str:
        """The rule's part of the stored text."""

    @property
    def spec_without_holidays(self) -> str:
        """The same, less any business days that it names."""
        return self.spec

    @property
    def business_calendars(self) -> tuple[BusinessDays, ...]:
        """The business days on which its own ticks depend."""
        return ()

    @property
    def names_times(self) -> bool:
        """Whether its ticks are fixed times on the local clock, each of which comes once a day."""
        return False

    @property
    def reach(self) -> int:
        """How far from any moment to look for a tick."""
        return HORIZON

    @property
    def extent(self) -> tuple[int, int | None] | None:
        """The rule's first local day, and its last if it ends. None if it has neither."""
        return None

    @property
    def has_start(self) -> bool:
        """Whether it was given a start of its own, from which `times` counts."""
        return False

    @property
    def needs_start(self) -> bool:
        """Whether it has no ticks until `starting` says which days, weeks, months or years are meant."""
        return False

    @property
    def has_phase(self) -> bool:
        """Whether its ticks depend on the anchor."""
        return self.needs_start

    @property
    def units(self) -> frozenset[PeriodUnit]:
        """The units of the calendar in which it never has two ticks, wherever it starts and ends."""
        return frozenset()

    @abstractmethod
    def batches(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        """All ticks from `start` up to `end`, lazily and in order."""

    @abstractmethod
    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        """Why the rule cannot be relied on to fire with these filters, and the fix; None if it can.

        With `has_start`, the caller knows the anchor and checks whatever depends on it.
        """

    @abstractmethod
    def describe(self, zone: tzinfo) -> str:
        """The rule in words."""

    @abstractmethod
    def source(self, tz: str | None) -> str:
        """The Python call that makes the rule."""


ROLLS_TOO_OFTEN = "ticks on every day, so roll would only crowd the next business day. Leave roll out"
