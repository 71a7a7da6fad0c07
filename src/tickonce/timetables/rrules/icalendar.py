"""Reads a recurrence rule as people write it and calendars export it, and puts its times into one zone."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tickonce.errors import InvalidValue
from tickonce.timetables.bounds import MOST_TIMES
from tickonce.timetables.rrules.lines import Line, read_lines
from tickonce.timetables.rrules.pattern import Pattern, read_number, read_pattern, refuse_ambiguous, split_parts
from tickonce.timetables.rrules.recurrence import recurrence
from tickonce.timetables.rule import Rule
from tickonce.timetables.unions import Side, union
from tickonce.values.checks import shown
from tickonce.values.times import zone, zone_name

_LONGEST = 100_000
_MOMENT = re.compile("[0-9]{8}(T[0-9]{6}Z?)?")


class _Repeat(NamedTuple):
    """An RRULE."""

    pattern: Pattern
    count_of_ticks: int | None
    until: date | None


class _Event(Struct, frozen=True):
    """What the text says. A datetime is aware if the text gives its zone."""

    repeats: tuple[_Repeat, ...]
    start: date | None
    excluded: tuple[date, ...]
    added: tuple[date, ...]
    moved_to: tuple[date, ...]
    """The new times of occurrences that were moved, whose old times are among `excluded`."""


def looks_like_rule(text: str) -> bool:
    """Whether text is meant as a recurrence rule."""
    return re.search(r"(?i)\b(FREQ=|RRULE\b|DTSTART\b)", text) is not None


def has_start(text: str) -> bool:
    """Whether a rule's text has a DTSTART."""
    return re.search(r"(?i)\bDTSTART\b", text) is not None


def read_rrule(text: str, start: date | None, tz: str | tzinfo | None) -> tuple[Rule, str | None]:
    """The rule, and the name of its zone if it has one."""
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise InvalidValue(
            f'rrule: {shown(text)} is not a rule. Give text such as "FREQ=WEEKLY;BYDAY=MO", '
            f"of at most {_LONGEST:,} characters."
        )
    try:
        name = None if tz is None else zone_name(tz)
        return _in_one_zone(_read_event(text, name), start, name)
    except InvalidValue as error:
        raise InvalidValue(f"rrule: {shown(text)}: {error}") from None
    except OverflowError:
        raise InvalidValue(f"rrule: {shown(text)}: a time is out of range. Keep to the years 1900 to 9000.") from None


def _in_one_zone(event: _Event, given: date | None, tz: str | None) -> tuple[Rule, str | None]:
    start = _start(event.start, given, tz)
    own = _zone_of(start, tz)
    if tz and event.start and own not in (None, "UTC", tz):
        raise InvalidValue(f"its DTSTART is in {own}, but tz is {tz}. Leave tz out, or make them the same.")
    tz = tz or own
    first = _local(start, tz) if isinstance(start, datetime) else datetime.combine(start, time())

    def at_a_time(when: date) -> datetime:
        return _local(when, tz) if isinstance(when, datetime) else datetime.combine(when, first.time())

    moved_to = set(map(at_a_time, event.moved_to))
    excluded = {_local(each, tz) if isinstance(each, datetime) else each for each in event.excluded} - moved_to
    added = moved_to.union(map(at_a_time, event.added))
    rules = [
        recurrence(pattern, first, count, _until(until, tz), excluded, added) for pattern, count, until in event.repeats
    ]
    return rules[0] if len(rules) == 1 else union(map(Side, rules)).rule, tz


def _start(written: date | None, given: date | None, tz: str | None) -> date:
    if given is None:
        if written is None:
            raise InvalidValue("it has no start, which sets its phase and its time of day. Give start=, or a DTSTART.")
        return written
    if written is not None:
        raise InvalidValue("it has a DTSTART, and start= is given too. Keep one, or add .starting() to begin later.")
    if not isinstance(given, date):
        raise InvalidValue(f"start={shown(given)} is not a date or a datetime. Give one such as date(2027, 3, 1).")
    if isinstance(given, datetime) and given.tzinfo is None and tz is None:
        raise InvalidValue(f"start={given.isoformat()} has no time zone. Give it one, or give tz=.")
    return given


def _zone_of(when: date, tz: str | None) -> str | None:
    """The name of a time's own zone. It may have none that can be stored, if `tz` stands in for it."""
    if not isinstance(when, datetime) or when.tzinfo is None:
        return None
    try:
        return zone_name(when.tzinfo)
    except InvalidValue:
        if tz is None:
            raise
        return None


def _until(until: date | None, tz: str | None) -> date | None:
    if until is not None and until.year > 9000:
        return None  # some calendars write the year 9999 for "never"
    return _local(until, tz) if isinstance(until, datetime) else until


def _local(when: datetime, tz: str | None) -> datetime:
    """The wall time in `tz`, in whole seconds."""
    if when.tzinfo is not None:
        if tz is None:
            raise InvalidValue(f"{when.isoformat()} has a zone, but the rule's start has none. Give tz=.")
        if _zone_of(when, tz) != tz:  # a time in this zone stays as it was written, even if the clocks skip it
            when = when.astimezone(zone(tz))
    return datetime(when.year, when.month, when.day, when.hour, when.minute, when.second)


@lru_cache(maxsize=256)
def _read_event(text: str, tz: str | None) -> _Event:
    events, zones = read_lines(text)
    series, changes = _series_and_changes(events)

    def moments(event: list[Line], name: str) -> list[date]:
        lines = ((line, _read_tzid(line, zones, tz)) for line in event if line.name == name)
        # A period is a start, a slash, and an end or a length.
        return [_moment(name, each.partition("/")[0], own) for line, own in lines for each in line.value.split(",")]

    starts, excluded, added = (moments(series, name) for name in ("DTSTART", "EXDATE", "RDATE"))
    if len(starts) > 1:
        raise InvalidValue("it has more than one DTSTART. Make an rrule() of each, and join them with |.")
    if not (rules := _values(series, "RRULE")) and not added:
        raise InvalidValue('it has no RRULE. Write one such as "FREQ=WEEKLY;BYDAY=MO", or for a single time use at().')
    repeats = [_read_repeat(rule) for rule in rules or ["FREQ=DAILY;COUNT=1"]]  # beside RDATE, the start counts too
    moved_to: list[date] = []
    for change in changes:
        old = moments(change, "RECURRENCE-ID")
        excluded += old
        moved_to += [] if _is_cancelled(change) else moments(change, "DTSTART") or old
    event = _Event(tuple(repeats), starts[0] if starts else None, tuple(excluded), tuple(added), tuple(moved_to))
    if not starts or isinstance(starts[0], datetime) or any(each.pattern.has_own_times for each in repeats):
        return event
    return _all_day(event, (_known_zone(zones[0]) if len(zones) == 1 else None) or (zone(tz) if tz else None))


def _all_day(event: _Event, home: tzinfo | None) -> _Event:
    """An all-day event's dates have no zone. Exchange gives its end and exceptions as midnight in the zone `home`."""

    def midnight(when: date) -> datetime:
        if isinstance(when, datetime) and when.tzinfo is UTC and when.time() not in (time(), time(23, 59, 59)):
            if home is None:
                raise InvalidValue(
                    f"its start is a whole day, and the day of {when.isoformat()} depends on the zone. "
                    "Give the calendar's zone as tz=."
                )
            when = when.astimezone(home)
        return datetime(when.year, when.month, when.day)

    def end(until: date | None) -> date | None:
        return midnight(until) if isinstance(until, datetime) and until.tzinfo and until.year <= 9000 else until

    # A date is left as it is, to keep the stored text, unless an occurrence was moved to that day.
    taken = set(map(midnight, event.moved_to))
    excluded = (midnight(day) if isinstance(day, datetime) or midnight(day) in taken else day for day in event.excluded)
    repeats = tuple(each._replace(until=end(each.until)) for each in event.repeats)
    return replace(event, repeats=repeats, excluded=tuple(excluded), moved_to=tuple(taken))


def _series_and_changes(events: list[list[Line]]) -> tuple[list[Line], list[list[Line]]]:
    """A calendar exports each occurrence that was edited as a further event, with the same UID and a RECURRENCE-ID."""
    changes = [event for event in events if _values(event, "RECURRENCE-ID")]
    series = [event for event in events if event not in changes]
    if not series:
        raise InvalidValue("this event replaces one occurrence of another. Export the whole series.")
    if len(series) > 1 or any(_values(change, "UID") != _values(series[0], "UID") for change in changes):
        raise InvalidValue(f"it has {len(events)} events, of more than one series. Give one series for each schedule.")
    if _is_cancelled(series[0]):
        raise InvalidValue("this event is cancelled. Leave it out, or remove its STATUS line.")
    if _values(series[0], "EXRULE"):
        raise InvalidValue("RFC 5545 has no EXRULE. List the times in EXDATE, or use a filter.")
    if any("THISANDFUTURE" in line.parameters.upper() for change in changes for line in change):
        raise InvalidValue(
            "RANGE=THISANDFUTURE changes the series from one occurrence on. "
            "Write a rule for each part, and join them with |."
        )
    return series[0], changes


def _values(event: list[Line], name: str) -> list[str]:
    return [line.value for line in event if line.name == name]


def _is_cancelled(event: list[Line]) -> bool:
    return "CANCELLED" in map(str.upper, _values(event, "STATUS"))


def _read_repeat(text: str) -> _Repeat:
    parts = split_parts(text)
    count = read_number("COUNT", parts["COUNT"], MOST_TIMES) if "COUNT" in parts else None
    until = _moment("UNTIL", parts["UNTIL"], None) if "UNTIL" in parts else None
    pattern = read_pattern(parts)
    refuse_ambiguous(pattern)
    return _Repeat(pattern, count, until)


def _read_tzid(line: Line, defined: list[str], tz: str | None) -> tzinfo | None:
    if not (match := re.search(r'(?i);TZID=("[^"]*"|[^;]*)', line.parameters)):
        return None
    if (found := _known_zone(tzid := match[1].strip('"'))) is not None or tzid not in defined:
        return found or zone(tzid)
    if tz is None or len(defined) > 1:
        fix = "Give the zone that it stands for as tz=" if len(defined) == 1 else "Replace it with a name"
        raise InvalidValue(f"{shown(tzid)} is a zone that only this file defines. {fix}, such as Europe/Paris.")
    return zone(tz)


def _known_zone(tzid: str) -> tzinfo | None:
    from tzlocal.windows_tz import win_tz  # Outlook writes names such as "W. Europe Standard Time"

    with suppress(InvalidValue):
        return zone("UTC" if tzid in ("UTC", "tzone://Microsoft/Utc") else win_tz.get(tzid, tzid))
    return None


def _moment(name: str, written: str, tz: tzinfo | None) -> date:
    text = written.strip().upper()
    with suppress(ValueError):
        if _MOMENT.fullmatch(text):
            if "T" not in text:
                return date.fromisoformat(text)
            return datetime.fromisoformat(text).replace(tzinfo=UTC if text.endswith("Z") else tz)
    raise InvalidValue(
        f"{shown(written)} is not a value of {name}. Write 20270301 for a day, 20270301T090000 for a local time, "
        "or 20270301T080000Z for UTC."
    )
