"""A rule with its zone and filters."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime, timezone, tzinfo
from functools import lru_cache

from tickonce.errors import InvalidValue
from tickonce.timetables.calendars import is_whole
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.intervals import Instant, Interval
from tickonce.timetables.rule import Rule
from tickonce.timetables.words import TimeOfDay
from tickonce.values import times
from tickonce.values.checks import shown
from tickonce.values.times import END, from_ms, to_ms

_MOST_UPCOMING = 100_000


@dataclass(frozen=True, slots=True, repr=False)
class Timetable:
    """The times of a schedule. Make one with `cron`, `every`, `at`, `daily` or another calendar form.

    Timetables are immutable and hashable. Two are equal if their `spec` is.
    """

    rule: Rule = field(compare=False)
    filters: Filters = field(compare=False)
    tz: str | None = field(compare=False)
    """The name of the zone, or None if the scheduler's zone applies."""
    zone: tzinfo = field(init=False, compare=False)
    """The zone in which the times are read: UTC if none was given."""
    spec: str = field(init=False)
    """The text that is stored, which `from_spec` reads."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "zone", times.zone(self.tz or "UTC"))
        object.__setattr__(self, "spec", self.rule.spec + (f";tz={self.tz}" if self.tz else "") + self.filters.spec)

    def __repr__(self) -> str:
        return self.rule.source(self.tz) + self.filters.source

    def on(self, days: str) -> Timetable:
        """Keep only the ticks on these days of the week, such as "mon-fri" or "mon,thu"."""
        return checked(self.rule, self.filters.on(days), self.tz)

    def between(self, start: TimeOfDay, end: TimeOfDay) -> Timetable:
        """Keep only the ticks from `start` up to, but not at, `end`. The window may cross midnight."""
        return checked(self.rule, self.filters.between(start, end), self.tz)

    def unless_between(self, start: TimeOfDay, end: TimeOfDay) -> Timetable:
        """Drop the ticks from `start` up to, but not at, `end`. The window may cross midnight."""
        return checked(self.rule, self.filters.unless_between(start, end), self.tz)

    def next_after(self, dt: datetime) -> datetime | None:
        """The first tick after `dt`, in the timetable's zone, or None if there is none. `every` counts from `dt`."""
        return next(iter(self.upcoming(1, dt)), None)

    def upcoming(self, n: int, after: datetime | None = None) -> list[datetime]:
        """The next `n` ticks from `after` or from now, or as many as there are. `every` counts from that moment."""
        if not is_whole(n, 0, _MOST_UPCOMING):
            raise InvalidValue(f"upcoming: {shown(n)} is not a number of ticks. Give 0 to {_MOST_UPCOMING}.")
        after = datetime.now(UTC) if after is None else after
        # Rounded down, or a tick within the next millisecond would be passed over.
        ms = anchor = to_ms(after, "after") - bool(after.microsecond % 1000)
        ticks: list[datetime] = []
        while len(ticks) < n and (tick := self.after(ms, anchor)) is not None:
            ticks.append(from_ms(tick, self.zone))
            ms = tick
        return ticks

    def describe(self) -> str:
        """The timetable in English, such as "At 09:00 on Monday through Friday (Asia/Tokyo)"."""
        text = self.rule.describe(self.zone) + self.filters.description
        zone_matters = self.period is None or self.filters != NO_FILTERS
        return f"{text} ({self.tz})" if self.tz and zone_matters else text

    def in_zone(self, default: str) -> Timetable:
        """This timetable if it has a zone, and otherwise the same one in `default`."""
        return self if self.tz else _in_zone(self, default)

    @property
    def instant(self) -> int | None:
        """The time of an `at`, in milliseconds since 1970; None for any other timetable."""
        return self.rule.ms if type(self.rule) is Instant else None

    @property
    def period(self) -> int | None:
        """The period of an `every`, in milliseconds; None for any other timetable."""
        return self.rule.period if type(self.rule) is Interval else None

    @property
    def from_finish(self) -> bool:
        """Whether the period counts from the end of each run."""
        return type(self.rule) is Interval and self.rule.from_finish

    def after(self, ms: int, anchor: int) -> int | None:
        """The first tick strictly after `ms`, in milliseconds since 1970.

        `anchor` matters only to `every`, whose ticks lie a whole number of periods before or after it. With
        `from_finish`, the answer is the first moment that the filters allow from `ms` plus the period.
        """
        rule = self.rule
        if type(rule) is Interval:
            return _first(self, ms + (rule.period if rule.from_finish else 1), anchor)
        return _remembered_first(self, ms + 1, 0)

    def at_or_before(self, ms: int, anchor: int) -> int | None:
        """The last tick at or before `ms`. None with `from_finish`, which has no ticks until runs end."""
        if type(self.rule) is Interval:
            return None if self.rule.from_finish else _last(self, ms, anchor)
        return _remembered_last(self, ms, 0)

    def count(self, after: int, through: int, anchor: int) -> int:
        """How many ticks lie after `after` and at or before `through`. 0 with `from_finish`."""
        if self.from_finish or through <= after:
            return 0
        batches = self.rule.batches(after + 1, min(through + 1, END), anchor, self.filters, self.zone, False)
        return sum(size for _, _, size in batches)


def _first(timetable: Timetable, start: int, anchor: int) -> int | None:
    end = min(start + timetable.rule.reach, END)
    for first, _, _ in timetable.rule.batches(start, end, anchor, timetable.filters, timetable.zone, False):
        return first
    return None


def _last(timetable: Timetable, through: int, anchor: int) -> int | None:
    end = min(through + 1, END)
    for _, last, _ in timetable.rule.batches(
        end - timetable.rule.reach, end, anchor, timetable.filters, timetable.zone, True
    ):
        return last
    return None


# Schedules that share a timetable fall due together and ask the same question.
_remembered_first = lru_cache(maxsize=8192)(_first)
_remembered_last = lru_cache(maxsize=8192)(_last)


@lru_cache(maxsize=16_384)
def _in_zone(timetable: Timetable, tz: str) -> Timetable:
    return checked(timetable.rule, timetable.filters, tz)


def is_arithmetic(timetable: Timetable) -> bool:
    """Whether its ticks are the same on every machine, whatever time zone data that has."""
    return isinstance(timetable.zone, timezone) or (timetable.period is not None and timetable.filters == NO_FILTERS)


def checked(rule: Rule, filters: Filters, tz: str | tzinfo | None) -> Timetable:
    """A timetable that is known to fire."""
    timetable = Timetable(rule, filters, None if tz is None else times.zone_name(tz))
    if reason := _why_never(timetable):
        raise InvalidValue(f"{timetable!r} {reason}.")
    return timetable


@lru_cache(maxsize=8192)
def _why_never(timetable: Timetable) -> str | None:
    return timetable.rule.why_never(timetable.filters, timetable.zone)
