"""Cuts a rule's text, or a calendar's export, into the lines that bear on its times."""

from __future__ import annotations

import re
from collections.abc import Iterator
from inspect import cleandoc
from typing import NamedTuple

from tickonce.errors import InvalidValue
from tickonce.values.checks import shown

_OF_A_RULE = ("DTSTART", "RRULE", "EXRULE", "EXDATE", "RDATE", "RECURRENCE-ID")
_NAME = f"(?:{'|'.join(_OF_A_RULE)})[;:]"
_LINE = re.compile(r'([A-Za-z0-9-]+)((?:;(?:"[^"]*"|[^";:])*)*):(.*)')


class Line(NamedTuple):
    """A property of an event."""

    name: str
    parameters: str
    value: str


class Lines(NamedTuple):
    """All that a text says."""

    events: list[list[Line]]
    zones: list[str]
    """The TZID of each VTIMEZONE."""


def read_lines(text: str) -> Lines:
    """The lines of each event. A text that is only a rule counts as one event."""
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    text = cleandoc(text) if text[:1].isspace() else text
    # A line that starts with a blank continues the one before.
    if not re.search("(?im)^BEGIN:VEVENT", text):
        return Lines([list(_of_rule(re.sub(rf"(?i)\n[ \t]+(?!{_NAME}|[ \t])", "", text)))], [])
    text = re.sub(r"\n[ \t](?=[ \t]*\S)", "", text)
    text = re.sub(r"(?ims)^BEGIN:VALARM.*?(?:^END:VALARM|\Z)", "", text)
    events = re.split("(?im)^BEGIN:VEVENT", text)[1:]
    if not all(re.search("(?im)^END:VEVENT", event) for event in events):
        raise InvalidValue("an event has no END:VEVENT, so the text is cut short. Export it again.")
    zones = [re.sub(r"\\(.)", r"\1", name).strip() for name in re.findall("(?im)^TZID:(.*)", text)]
    return Lines([list(_of_event(re.split("(?im)^END:VEVENT", event)[0])) for event in events], zones)


def _of_event(text: str) -> Iterator[Line]:
    for line in filter(None, map(str.strip, text.split("\n"))):
        if not (match := _LINE.fullmatch(line)):
            raise _not_a_line(line)
        yield Line(match[1].upper(), match[2], match[3])


def _of_rule(text: str) -> Iterator[Line]:
    # AWX and others put all the lines into one, with a blank, a semicolon or a written \n between them.
    text = re.sub(rf"(?i)(?:[\s;]|(?:\\r)?\\n)(?={_NAME})", "\n", text)
    for line in filter(None, map(str.strip, text.split("\n"))):
        match = _LINE.fullmatch(line)
        if match and match[1].upper() == "RRULE":
            yield from _of_parts(match[3])
        elif match and match[1].upper() in (*_OF_A_RULE, "DTEND", "DURATION"):
            yield Line(match[1].upper(), match[2], match[3])
        elif re.match("[A-Za-z]+=", line):
            yield from _of_parts(line)
        else:
            raise _not_a_line(line)


def _of_parts(rule: str) -> Iterator[Line]:
    """rrule.js used to write the start and its zone as parts of the rule."""
    start, zone = (re.search(f"(?i)(?:^|;){name}=([^;]*)", rule) for name in ("DTSTART", "TZID"))
    if start:
        yield Line("DTSTART", f";TZID={zone[1]}" if zone else "", start[1])
        rule = re.sub("(?i)(?:^|;)(?:DTSTART|TZID)=[^;]*", "", rule)
    yield Line("RRULE", "", rule)


def _not_a_line(line: str) -> InvalidValue:
    return InvalidValue(
        f"{shown(line)} is not a line of a rule. Write FREQ=..., or lines that start with DTSTART, RRULE, "
        "EXDATE or RDATE and a colon."
    )
