"""A recurrence rule in English."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from tickonce.timetables.rrules.expansion import Selection, selection, times_in_step
from tickonce.timetables.rrules.pattern import Pattern
from tickonce.timetables.words import (
    MONTHS,
    WEEKDAYS,
    counted,
    describe_weekdays,
    each,
    format_moment,
    format_time,
    listed,
    ordinal,
)
from tickonce.values.times import HOUR, MINUTE, SECOND

_MOST_LISTED = 6


def describe_pattern(pattern: Pattern, start: date, wall: int) -> str:
    """Such as "At 09:00 on the last Friday of every month". `wall` is the start in wall time."""
    chosen, noun = selection(pattern, start), pattern.frequency.noun
    step, days = each(pattern.interval, noun), _days(pattern, chosen)
    months = listed([MONTHS[month - 1] for month in chosen.months]) if chosen.months else ""
    if pattern.frequency.unit == "day":
        lead = (
            f"{step.capitalize()}{_clock(pattern, wall)}" if pattern.is_within_day else f"{_at(pattern, wall)} {step}"
        )
        text = lead + (f", on {days}" if days else "") + (f", in {months}" if months else "")
    elif noun == "year" and months:
        text = f"{_at(pattern, wall)} on {days} of {months} in {step}"
    else:
        text = f"{_at(pattern, wall)} on {days} of {step}" + (f", in {months}" if months else "")
    if pattern.positions:
        text += f", but only the {_places(pattern.positions)} of those in each {noun}"
    if pattern.week_start and (pattern.weeks or (noun == "week" and (pattern.interval > 1 or pattern.positions))):
        text += f", with weeks from {WEEKDAYS[pattern.week_start]}"
    return text


def describe_exceptions(excluded: Sequence[date], added: Sequence[date]) -> str:
    """EXDATE and RDATE, to follow the rest."""
    text = ""
    for word, values in (("also", added), ("but not", excluded)):
        if values:
            few = len(values) <= 3
            text += f", {word} {listed([*map(format_moment, values)]) if few else 'on ' + counted(len(values), 'date')}"
    return text


def _days(pattern: Pattern, chosen: Selection) -> str:
    """The conditions on a day, all of which it must meet."""
    month_follows = pattern.frequency.unit == "month" or (pattern.frequency.unit == "year" and chosen.months)
    plain = frozenset(day for day, nth in chosen.weekdays if not nth)
    weekdays = [describe_weekdays(plain)] if plain else []
    weekdays += [f"the {ordinal(nth)} {WEEKDAYS[day]}" for day, nth in chosen.weekdays if nth]
    conditions = [listed(weekdays)] if weekdays else []
    if chosen.month_days:
        conditions.append(f"the {_places(chosen.month_days)} day{'' if month_follows else ' of each month'}")
    if pattern.year_days:
        conditions.append(f"the {_places(pattern.year_days)} day of the year")
    text = " when it is ".join(conditions)
    return f"{text or 'each day'} in the {_places(pattern.weeks)} week" if pattern.weeks else text


def _at(pattern: Pattern, wall: int) -> str:
    times = times_in_step(pattern, wall)
    is_picked = pattern.positions and pattern.frequency.unit == "day"  # the words for BYSETPOS follow all the times
    if len(times) <= _MOST_LISTED and not is_picked:
        return f"At {listed([format_time(ms) for ms in times])}"
    return _clock(pattern, wall).removeprefix(", ").capitalize()


def _clock(pattern: Pattern, wall: int) -> str:
    """Such as ", at minutes 0 and 30 of hour 9"."""
    terms: list[str] = []
    for noun, given, size, base in (
        ("second", pattern.seconds, SECOND, 60),
        ("minute", pattern.minutes, MINUTE, 60),
        ("hour", pattern.hours, HOUR, 24),
    ):
        values = given or ((wall // size % base,) if size < pattern.frequency.length else ())
        if values and (given or noun != "second" or values != (0,)):
            word = "of" if terms else "at" if size < pattern.frequency.length else "in"
            terms.append(f"{word} {noun}{'s' if len(values) > 1 else ''} {_numbers(values)}")
    return f", {' '.join(terms)}" if terms else ""


def _numbers(values: Sequence[int]) -> str:
    is_run = len(values) > 2 and values[-1] - values[0] == len(values) - 1
    return f"{values[0]} through {values[-1]}" if is_run else listed([str(value) for value in values])


def _places(values: Sequence[int]) -> str:
    is_run = len(values) > 2 and list(values) == list(range(values[0], values[-1] + 1))
    return f"{ordinal(values[0])} through {ordinal(values[-1])}" if is_run else listed([*map(ordinal, values)])
