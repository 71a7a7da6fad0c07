"""A rule with its zone, filters and bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timezone, tzinfo
from functools import lru_cache

from msgspec.structs import replace

from tickonce.errors import InvalidValue
from tickonce.timetables.bounds import NO_BOUNDS, Bounds, Edge, read_edge, read_times
from tickonce.timetables.business import BusinessDays, Holidays, Roll, read_business_days
from tickonce.timetables.fields import Fields, fields_of
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.holiday_calendars import last_year
from tickonce.timetables.intervals import Instant, Interval
from tickonce.timetables.periods import UNITS, PeriodUnit
from tickonce.timetables.rule import Rule
from tickonce.timetables.search import Search, search_for
from tickonce.timetables.union_units import union_unit
from tickonce.timetables.unions import Side, Union, searches, union
from tickonce.timetables.words import TimeOfDay, call, is_whole
from tickonce.values.checks import shown
from tickonce.values.times import from_ms, to_ms_rounded_down, zone, zone_name

_MOST_UPCOMING = 100_000


@dataclass(frozen=True, slots=True, repr=False)
class Timetable:
    """The times of a schedule. Make one with `cron`, `every`, `at`, `rrule`, `daily` or another calendar form.

    Timetables are immutable and hashable. Two are equal if their `spec` is.
    """

    rule: Rule = field(compare=False)
    filters: Filters = field(compare=False)
    tz: str | None = field(compare=False)
    """The name of the zone, or None if the scheduler's zone applies."""
    bounds: Bounds = field(default=NO_BOUNDS, compare=False)
    written: str = field(default="", compare=False)
    """The calls that added its filters, as the user wrote them, for errors to quote."""
    zone: tzinfo = field(init=False, compare=False)
    """The zone in which the times are read: UTC if none was given."""
    spec: str = field(init=False)
    """The text that is stored, which `from_spec` reads."""
    names_times: bool = field(init=False, compare=False)
    """Whether its ticks are fixed times on the local clock, each of which comes once a day."""
    search: Search = field(init=False, compare=False)

    def __post_init__(self) -> None:
        rule, tz = self.rule, f";tz={self.tz}" if self.tz else ""
        object.__setattr__(self, "zone", zone(self.tz or "UTC"))
        object.__setattr__(self, "spec", f"{rule.spec}{tz}{self.filters.spec}{self.bounds.spec}")
        object.__setattr__(self, "names_times", rule.names_times)
        object.__setattr__(self, "search", search_for(rule, self.filters, self.zone, self.bounds))

    def __repr__(self) -> str:
        return _source(self, self.filters.source)

    def __or__(self, other: Timetable) -> Timetable:
        """The ticks of both, where ticks that meet are one. Both need the same zone."""
        return joined([self, other]) if isinstance(other, Timetable) else NotImplemented

    def on(self, days: str) -> Timetable:
        """Keep only the ticks on these days of the week, such as "mon-fri" or "mon,thu"."""
        return self._filtered(self.filters.on(days), call("on", days))

    def between(self, start: TimeOfDay, end: TimeOfDay) -> Timetable:
        """Keep only the ticks from `start` up to, but not at, `end`. The window may cross midnight."""
        return self._filtered(self.filters.between(start, end), call("between", start, end))

    def unless_between(self, start: TimeOfDay, end: TimeOfDay) -> Timetable:
        """Drop the ticks from `start` up to, but not at, `end`. The window may cross midnight."""
        return self._filtered(self.filters.unless_between(start, end), call("unless_between", start, end))

    def business_days(
        self, holidays: Holidays | None = None, *, weekend: str | None = None, roll: Roll | None = None
    ) -> Timetable:
        """Drop the ticks that fall on a weekend or a holiday, or with `roll`, move them.

        Args:
            holidays: Dates, names from the `holidays` package such as "DE", "US-CA" or "NYSE", or a list of both.
            weekend: Such as "fri,sat", or "" for none. By default that of the named holidays, or else "sat,sun".
            roll: "back" or "forward" moves a tick to the nearest business day, where ticks that meet are one.
        """
        days = read_business_days(holidays, weekend, roll)
        return self._filtered(self.filters.business_days(days), f"business_days({', '.join(days.arguments)})")

    def _filtered(self, filters: Filters, written: str) -> Timetable:
        return checked(self.rule, filters, self.tz, self.bounds, f"{self.written or self.filters.source}.{written}")

    def _bounded(self, **changes: Edge) -> Timetable:
        return checked(self.rule, self.filters, self.tz, replace(self.bounds, **changes), self.written)

    def starting(self, when: date | datetime) -> Timetable:
        """Have no tick for a day before this one, or before this aware datetime. It sets the phase of `every` too."""
        return self._bounded(starting=read_edge(when, "starting"))

    def until(self, when: date | datetime) -> Timetable:
        """Have no tick for a day after this one, or after this aware datetime."""
        return self._bounded(until=read_edge(when, "until"))

    def times(self, n: int) -> Timetable:
        """End after `n` ticks, counted from the timetable's start or, if it has none, from when it is first stored."""
        return self._bounded(times=read_times(n))

    def next_after(self, dt: datetime) -> datetime | None:
        """The first tick after `dt`, in the timetable's zone, or None if there is none.

        With no start, `every` and `times` count from `dt`.
        """
        return next(iter(self.upcoming(1, dt)), None)

    def upcoming(self, n: int, after: datetime | None = None) -> list[datetime]:
        """The next `n` ticks from `after` or from now, or as many as there are.

        With no start, `every` and `times` count from that moment.
        """
        if not is_whole(n, 0, _MOST_UPCOMING):
            raise InvalidValue(f"upcoming: {shown(n)} is not a number of ticks. Give 0 to {_MOST_UPCOMING}.")
        # Rounded down, or a tick within the next millisecond would be passed over.
        ms = anchor = to_ms_rounded_down(datetime.now(UTC) if after is None else after, "after")
        ticks: list[datetime] = []
        while len(ticks) < n and (tick := self.after(ms, anchor)) is not None:
            require_holidays(self, tick)
            ticks.append(from_ms(tick, self.zone))
            ms = tick
        return ticks

    def describe(self) -> str:
        """The timetable in English, such as "At 09:00 on Monday through Friday (Asia/Tokyo)"."""
        narrowing = self.filters.description + self.bounds.describe(self.zone)
        if narrowing and isinstance(self.rule, Union):
            narrowing = f"; together{narrowing}"
        text = self.rule.describe(self.zone) + narrowing
        has_edge = self.bounds.starting is not None or self.bounds.until is not None
        zone_matters = self.period is None or self.filters != NO_FILTERS or has_edge
        return f"{text} ({self.tz})" if self.tz and zone_matters else text

    def in_zone(self, default: str) -> Timetable:
        """This timetable if it has a zone, and otherwise the same one in `default`."""
        require_start(self)
        return self if self.tz else _in_zone(self, default)

    @property
    def fields(self) -> Fields | None:
        """What a calendar form was made from, as a new dict with its `kind`; None for any other timetable."""
        return fields_of(self.rule, self.filters, self.bounds, self.tz, self.zone)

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

    @property
    def unit(self) -> PeriodUnit | None:
        """The longest of day, week, month, quarter and year in which it never has two ticks, whatever its filters."""
        if isinstance(self.rule, Union):
            return union_unit(self.rule, self.search)
        return max(self.rule.units, key=UNITS.index, default=None)

    @property
    def sides(self) -> tuple[Search, ...]:
        """The search of each side of a union, or else its own."""
        return searches(self.rule, self.filters, self.zone) if isinstance(self.rule, Union) else (self.search,)

    @property
    def business_calendars(self) -> tuple[BusinessDays, ...]:
        """All the business days on which its ticks depend."""
        return self.rule.business_calendars + self.filters.calendars

    @property
    def moves_with_holidays(self) -> bool:
        """Whether other holidays could move a tick to another day, and not only drop it."""
        return any(side.filters.rolling or side.rule.business_calendars for side in self.sides)

    @property
    def counts_from_anchor(self) -> bool:
        """Whether it has `times` but no start, so that its ticks are the first few after `anchor`."""
        return self.search.counts_from_anchor

    def after(self, ms: int, anchor: int) -> int | None:
        """The first tick strictly after `ms`, in milliseconds since 1970.

        `anchor` is when the timetable was first stored, and matters only if it has no start. The ticks of `every` lie
        a whole number of periods before or after it, and `times` counts those after it. With `from_finish`, the answer
        is the first moment that the filters allow from `ms` plus the period, or from a start that is still to come.
        """
        rule, search = self.rule, self.search
        if search.phase is None:
            require_start(self)
        if type(rule) is Interval and rule.from_finish and ms >= search.low:
            return search.first(ms + rule.period, anchor)
        return search.first(ms + 1, anchor)

    def at_or_before(self, ms: int, anchor: int) -> int | None:
        """The last tick at or before `ms`. None with `from_finish`, which has no ticks until runs end."""
        require_start(self)
        return None if self.from_finish else self.search.last(ms, anchor)

    def count(self, after: int, through: int, anchor: int) -> int:
        """How many ticks lie after `after` and at or before `through`. 0 with `from_finish`."""
        require_start(self)
        return 0 if self.from_finish else self.search.count(after + 1, through, anchor)


@lru_cache(maxsize=16_384)
def _in_zone(timetable: Timetable, tz: str) -> Timetable:
    return checked(timetable.rule, timetable.filters, tz, timetable.bounds)


def is_arithmetic(timetable: Timetable) -> bool:
    """Whether its ticks are the same on every machine, whatever time zone data and holidays that has."""
    filters, bounds = timetable.filters, timetable.bounds
    if any(each.calendars for each in timetable.business_calendars):
        return False
    if isinstance(timetable.zone, timezone):
        return True
    has_local_day = isinstance(bounds.starting, date) or isinstance(bounds.until, date)
    return timetable.period is not None and filters == NO_FILTERS and not has_local_day


def require_start(timetable: Timetable) -> None:
    """Refuse an `every=` that has no start. That cannot be done when it is made, since `starting` is called later."""
    if timetable.bounds.starting is None and timetable.rule.needs_start:
        raise InvalidValue(
            f"{_brief(timetable)} does not say where every{'' if isinstance(timetable.rule, Union) else '='} counts "
            "from. Add a start, such as .starting(date(2027, 1, 5))."
        )


def require_holidays(timetable: Timetable, tick: int) -> None:
    """Refuse a tick in a year whose holidays are unknown, which was worked out as if that year had none."""
    for name in (name for days in timetable.business_calendars for name in days.calendars):
        if (year := from_ms(tick, timetable.zone).year) > last_year(name):
            raise InvalidValue(
                f"The holidays package knows {name} only through {last_year(name)}, and not in {year}. "
                "Upgrade it, or give the holidays as dates."
            )


def joined(timetables: Sequence[Timetable]) -> Timetable:
    """The union of one or more timetables. A single time is the same in any zone, so it takes that of the others."""
    zones = {each.tz for each in timetables if not all(type(side.rule) is Instant for side in each.sides)}
    if len(zones) > 1:
        names = " and ".join(sorted(tz or "the scheduler's zone" for tz in zones))
        raise InvalidValue(
            f"The sides of | are in {names}, but a timetable has one zone. "
            "Give each side the same tz=, or give each zone a key of its own."
        )
    tz = zones.pop() if zones else min(each.tz or "UTC" for each in timetables)
    rule, filters, bounds = union(Side(each.rule, each.filters, each.bounds) for each in timetables)
    return Timetable(rule, filters, tz, bounds)


def checked(
    rule: Rule, filters: Filters, tz: str | tzinfo | None, bounds: Bounds = NO_BOUNDS, written: str = ""
) -> Timetable:
    """A timetable that is known to fire."""
    timetable = Timetable(rule, filters, None if tz is None else zone_name(tz), bounds, written)
    reason = _why_never(rule, filters, timetable.zone, bounds.starting is not None)
    if reason is None and bounds is not NO_BOUNDS:
        reason = why_unbounded(timetable) or _why_empty(timetable)
    if reason is not None:
        raise InvalidValue(f"{_brief(timetable)} {reason}.")
    return timetable


def why_unbounded(timetable: Timetable) -> str | None:
    """Why the rule cannot take the bounds that it has, and the fix."""
    if timetable.instant is not None:
        return "is a single time, which takes no starting, until or times. Leave them out"
    if timetable.from_finish and timetable.bounds.times is not None:
        return "has no fixed ticks for times() to count. End it with until(), or leave from_finish out"
    return None


def _why_empty(timetable: Timetable) -> str | None:
    search, bounds, rule = timetable.search, timetable.bounds, timetable.rule
    if bounds.starting is None and (rule.extent is None or bounds.until is None):
        return None
    if bounds.until is None and rule.extent is None and not rule.has_phase:
        return None  # it fires for ever, so any start will do
    if search.first(search.low, search.low - 1) is not None:
        return None
    if bounds.until is None:
        return "never fires: from that start, it has no tick that passes the filters. Change the start or the filters"
    return "never fires: it has no tick from its start to its end. Move them apart, or check their order"


def _source(timetable: Timetable, filters: str) -> str:
    rule, calls = timetable.rule.source(timetable.tz), timetable.bounds.source(filters)
    return f"({rule}){calls}" if calls and isinstance(timetable.rule, Union) else rule + calls


def _brief(timetable: Timetable) -> str:
    text = _source(timetable, timetable.written or timetable.filters.source)
    return text if len(text) <= 400 else f"{text[:200]} ... {text[-200:]}"


@lru_cache(maxsize=8192)
def _why_never(rule: Rule, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
    return rule.why_never(filters, zone, has_start)
