"""The days and times of a pattern.

dateutil expands a rule from its start, so its cost grows with the rule's age, and one that never fires keeps it busy
until the year 9999. Here it lists the matching days of a single year. INTERVAL is arithmetic on top of that.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import lru_cache, partial
from itertools import groupby, product, repeat
from typing import NamedTuple

from tickonce.timetables.days import Dates, date_of, day_of, days_in, every_nth, period_number
from tickonce.timetables.rrules.pattern import Pattern
from tickonce.values.times import DAY, HOUR, MINUTE, SECOND

Occurrences = tuple[int, tuple[int, ...]]
"""A day, and its times in milliseconds since midnight."""


class Selection(NamedTuple):
    """The parts that choose days, with those that a pattern leaves out taken from the rule's start."""

    months: tuple[int, ...]
    month_days: tuple[int, ...]
    weekdays: tuple[tuple[int, int], ...]


def selection(pattern: Pattern, start: date) -> Selection:
    """The months, days of the month and weekdays that a rule with this start means."""
    if not (pattern.weeks or pattern.year_days or pattern.month_days or pattern.weekdays):
        match pattern.frequency.unit:
            case "year":
                return Selection(pattern.months or (start.month,), (start.day,), ())
            case "month":
                return Selection(pattern.months, (start.day,), ())
            case "week":
                return Selection(pattern.months, (), ((start.weekday(), 0),))
    return Selection(pattern.months, pattern.month_days, pattern.weekdays)


def times_in_step(pattern: Pattern, start: int) -> tuple[int, ...]:
    """The times within one day, or one hour, minute or second of a finer frequency, for a start in wall time."""
    time = start % pattern.frequency.length
    if not (pattern.hours or pattern.minutes or pattern.seconds or pattern.positions):
        return (time,)
    return _times_in_step(
        pattern, *(0 if given else time // size % base * size for given, size, base in _clock(pattern))
    )


def occurrences(
    pattern: Pattern, dates: Dates, start: int, first: int, stop: int, backwards: bool
) -> Iterable[Occurrences]:
    """A pattern's days from `first` up to `stop`. `start` is in wall time, and sets only the phase."""
    days = dates.between(first, stop, backwards)
    if pattern.is_within_day:
        length = pattern.frequency.length
        step, time = length * pattern.interval, start % length
        phases = ((day, (start - time - day * DAY) % step) for day in days)
        return ((day, _times_in_day(pattern, time, phase)) for day, phase in phases if phase < DAY)
    in_phase = every_nth(days, pattern.interval, pattern.frequency.unit, start // DAY, pattern.week_start)
    times = times_in_step(pattern, start)
    if len(times) == 1 or not _picks_days(pattern):
        return zip(in_phase, repeat(times))
    chosen = selection(pattern, date_of(start // DAY))
    return ((day, tuple(times[at] for at in _picked(pattern, chosen, date_of(day).year)[day])) for day in in_phase)


@lru_cache(maxsize=4096)
def dates_of(pattern: Pattern, chosen: Selection) -> Dates:
    """The days that a pattern has in some phase or other."""
    return Dates(partial(_picked, pattern, chosen)) if _picks_days(pattern) else _candidates(pattern, chosen)


def _picks_days(pattern: Pattern) -> bool:
    return bool(pattern.positions) and pattern.frequency.unit != "day"


@lru_cache(maxsize=4096)
def _candidates(pattern: Pattern, chosen: Selection) -> Dates:
    return Dates(partial(_matching_days, pattern, chosen))


def _matching_days(pattern: Pattern, chosen: Selection, year: int) -> set[int]:
    from dateutil import rrule

    # Naming every month makes a yearly rule count "the second Tuesday" within each month, as a monthly one does.
    months = chosen.months or (range(1, 13) if pattern.frequency.unit == "month" else None)
    weekdays = [rrule.weekday(day, nth or None) for day, nth in chosen.weekdays] or list(rrule.weekdays)
    # Given both MO and 2TU, dateutil wants a day to be both. RFC 5545 means either.
    kinds = ([day for day in weekdays if day.n], [day for day in weekdays if not day.n])
    expand = partial(
        rrule.rrule,
        rrule.YEARLY,
        datetime(year, 1, 1),
        interval=10_000,  # the second year is past the last that Python has, so the expansion ends
        wkst=pattern.week_start,
        bymonth=months,
        byyearday=pattern.year_days or None,
        bymonthday=chosen.month_days or None,
    )
    days = {day_of(found) for kind in kinds if kind for found in expand(byweekday=kind)}
    return {day for day in days if _is_in_weeks(day, pattern)} if pattern.weeks else days


def _is_in_weeks(day: int, pattern: Pattern) -> bool:
    """A week belongs to the year of its fourth day. dateutil can put early January in a week 53 that never was."""
    fourth = day - (date_of(day).weekday() - pattern.week_start) % 7 + 3
    year = days_in(date_of(fourth).year)
    return (fourth - year.start) // 7 + 1 in pattern.weeks or (fourth - year.stop) // 7 in pattern.weeks


@lru_cache(maxsize=1024)
def _picked(pattern: Pattern, chosen: Selection, year: int) -> dict[int, list[int]]:
    """The days of a year that BYSETPOS picks, each with the places of its picks among a day's times."""
    wanted, per_day = days_in(year), len(times_in_step(pattern, 0))
    days = _candidates(pattern, chosen).between(wanted.start - 6, wanted.stop + 6, False)  # a week can span two years
    picked: dict[int, list[int]] = {}
    for _, group in groupby(days, partial(period_number, pattern.frequency.unit, week_start=pattern.week_start)):
        period = list(group)
        for place in _pick(range(len(period) * per_day), pattern.positions):
            if (day := period[place // per_day]) in wanted:
                picked.setdefault(day, []).append(place % per_day)
    return picked


def _pick(items: Sequence[int], positions: Iterable[int]) -> list[int]:
    return sorted({items[place - (place > 0)] for place in positions if abs(place) <= len(items)})


def _clock(pattern: Pattern) -> Iterator[tuple[tuple[int, ...], int, int]]:
    """BYHOUR, BYMINUTE and BYSECOND, each with the length of its unit and how many of those there are."""
    return zip((pattern.hours, pattern.minutes, pattern.seconds), (HOUR, MINUTE, SECOND), (24, 60, 60), strict=True)


@lru_cache(maxsize=4096)
def _times_in_step(pattern: Pattern, *from_start: int) -> tuple[int, ...]:
    choices = (
        [value * size for value in given] or [default]
        for (given, size, _), default in zip(_clock(pattern), from_start, strict=True)
        if size < pattern.frequency.length
    )
    times = tuple(map(sum, product(*choices)))
    return tuple(_pick(times, pattern.positions)) if pattern.positions and not _picks_days(pattern) else times


@lru_cache(maxsize=4096)
def _times_in_day(pattern: Pattern, time: int, phase: int) -> tuple[int, ...]:
    """The times of a day whose first step of an hour, a minute or a second is at `phase`."""
    length = pattern.frequency.length
    steps: Iterable[int] = range(phase, DAY, length * pattern.interval)
    for given, size, base in _clock(pattern):
        if given and size >= length:
            steps = [step for step in steps if step // size % base in given]
    within = times_in_step(pattern, time)
    return tuple(step + offset for step in steps for offset in within)
