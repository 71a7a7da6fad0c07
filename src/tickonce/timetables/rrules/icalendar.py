"""Reads a recurrence rule as people write it and calendars export it, and puts its times into one zone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from inspect import cleandoc

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.timetables.bounds import MOST_TIMES
from tickonce.timetables.rrules.pattern import Pattern, read_number, read_pattern, split_parts
from tickonce.timetables.rrules.recurrence import Recurrence, recurrence
from tickonce.values.checks import shown
from tickonce.values.times import zone, zone_name

_LONGEST = 100_000
_OURS = "DTSTART|RRULE|EXDATE|RDATE"
_LINE = re.compile(r'([A-Za-z-]+)((?:;(?:"[^"]*"|[^";:])*)*):(.*)')
_MOMENT = re.compile("[0-9]{8}(T[0-9]{6}Z?)?")
_REFUSED = {
    "EXRULE": "RFC 5545 has no EXRULE. List the times in EXDATE, or use a filter.",
    "RECURRENCE-ID": "this event replaces one occurrence of another. Give that one, with an EXDATE and an RDATE.",
}


class _Event(Struct, frozen=True):
    """What the text says. A datetime is aware if the text gives its zone."""

    pattern: Pattern
    count: int | None
    until: date | None
    start: date | None
    excluded: tuple[date, ...]
    added: tuple[date, ...]


def looks_like_rule(text: str) -> bool:
    """Whether text is meant as a recurrence rule."""
    return re.search(r"(?i)\b(FREQ=|RRULE\b|DTSTART\b)", text) is not None


def has_start(text: str) -> bool:
    """Whether a rule's text has a DTSTART."""
    return re.search(r"(?i)\bDTSTART\b", text) is not None


def read_rrule(text: str, start: date | None, tz: str | tzinfo | None) -> tuple[Recurrence, str | None]:
    """The rule, and the name of its zone if it has one."""
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise InvalidValue(
            f'rrule: {shown(text)} is not a rule. Give text such as "FREQ=WEEKLY;BYDAY=MO", '
            f"of at most {_LONGEST:,} characters."
        )
    try:
        return _in_one_zone(_read_event(text), start, None if tz is None else zone_name(tz))
    except InvalidValue as error:
        raise InvalidValue(f"rrule: {shown(text)}: {error}") from None
    except OverflowError:
        raise InvalidValue(f"rrule: {shown(text)}: a time is out of range. Keep to the years 1900 to 9000.") from None


def _in_one_zone(event: _Event, given: date | None, tz: str | None) -> tuple[Recurrence, str | None]:
    start = _start(event.start, given, tz)
    own = _zone_of(start, tz)
    if tz and event.start and own not in (None, "UTC", tz):
        raise InvalidValue(f"its DTSTART is in {own}, but tz is {tz}. Leave tz out, or make them the same.")
    tz = tz or own
    first = _local(start, tz) if isinstance(start, datetime) else datetime.combine(start, time())
    until = _until(event.until, tz)
    excluded = [_local(each, tz) if isinstance(each, datetime) else each for each in event.excluded]
    added = [
        _local(each, tz) if isinstance(each, datetime) else datetime.combine(each, first.time()) for each in event.added
    ]
    return recurrence(event.pattern, first, event.count, until, excluded, added), tz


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
def _read_event(text: str) -> _Event:
    rules: list[str] = []
    moments: dict[str, list[date]] = {"DTSTART": [], "EXDATE": [], "RDATE": []}
    for name, parameters, value in _properties(text):
        if name == "RRULE":
            rules.append(value)
        else:
            tzid = re.search(r'(?i);TZID=("[^"]*"|[^;]*)', parameters)
            tz = _read_tzid(tzid[1].strip('"')) if tzid else None
            # A period is a start, a slash, and an end or a length.
            moments[name] += (_moment(name, each.partition("/")[0], tz) for each in value.split(","))
    starts, excluded, added = moments.values()
    if len(rules) > 1 or len(starts) > 1:
        raise InvalidValue("it has more than one RRULE or DTSTART. Give each rule a schedule, under a key of its own.")
    if not rules and not added:
        raise InvalidValue('it has no RRULE. Write one such as "FREQ=WEEKLY;BYDAY=MO", or for a single time use at().')
    parts = split_parts(rules[0] if rules else "FREQ=DAILY;COUNT=1")  # with only RDATE, the start is an occurrence too
    count = read_number("COUNT", parts["COUNT"], MOST_TIMES) if "COUNT" in parts else None
    until = _moment("UNTIL", parts["UNTIL"], None) if "UNTIL" in parts else None
    return _Event(read_pattern(parts), count, until, starts[0] if starts else None, tuple(excluded), tuple(added))


def _properties(text: str) -> Iterator[tuple[str, str, str]]:
    """The name, parameters and value of each line that bears on the times."""
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    text = cleandoc(text) if text[:1].isspace() else text
    # A line that starts with a blank continues the one before, unless it is only indented, as no export's is.
    indented = "(?!)" if re.search("(?im)^BEGIN:VEVENT", text) else f"(?:{_OURS})[;:]|[ \t]"
    text = re.sub(rf"(?i)\n[ \t]+(?!{indented})", "", text)
    if is_event := (events := len(re.findall("(?im)^BEGIN:VEVENT", text))) > 0:
        if events > 1:
            moved = " For a moved occurrence, add its old time as an EXDATE and its new one as an RDATE."
            raise InvalidValue(
                f"it has {events} events. Give one event for each schedule.{moved * ('RECURRENCE-ID' in text)}"
            )
        text = re.split("(?im)^(?:BEGIN|END):VEVENT", text)[1]  # a VTIMEZONE has rules of its own
    else:
        text = re.sub(rf"(?i)[ \t](?=(?:{_OURS})[;:])", "\n", text)  # several lines, typed as one
    for line in filter(None, map(str.strip, text.split("\n"))):
        match = _LINE.fullmatch(line)
        if match is None and not is_event and re.match("[A-Za-z]+=", line):
            yield "RRULE", "", line
            continue
        name = match[1].upper() if match else ""
        if line.upper() == "STATUS:CANCELLED":
            raise InvalidValue("this event is cancelled. Leave it out, or remove its STATUS line.")
        if name in _REFUSED:
            raise InvalidValue(_REFUSED[name])
        if match and name in _OURS.split("|"):
            yield name, match[2], match[3]
        elif not match or not (is_event or name in ("DTEND", "DURATION")):
            raise InvalidValue(
                f"{shown(line)} is not a line of a rule. Write FREQ=..., or lines that start with DTSTART, RRULE, "
                "EXDATE or RDATE and a colon."
            )


def _read_tzid(tzid: str) -> tzinfo:
    from tzlocal.windows_tz import win_tz  # Outlook writes names such as "W. Europe Standard Time"

    return zone(win_tz.get(tzid, tzid) if tzid != "UTC" else tzid)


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
