"""Rules in the shapes that Exchange, AWX and rrule.js give them. The samples and their ticks are model-labelled."""

import re
from datetime import UTC, datetime

import pytest

from tests.timetables.oracles import assert_round_trips
from tickonce import InvalidValue, rrule

BERLIN = "W. Europe Standard Time"
WEEKLY = ("UID:1", f"DTSTART;TZID={BERLIN}:20270601T090000", "RRULE:FREQ=WEEKLY;COUNT=4")
ALL_DAY = ("UID:1", "DTSTART;VALUE=DATE:20270601", "RRULE:FREQ=WEEKLY;UNTIL=20270621T220000Z")


def export(*events, zone=BERLIN):
    zones = ["BEGIN:VTIMEZONE", f"TZID:{zone}", "END:VTIMEZONE"] if zone else []
    lines = [line for event in events for line in ("BEGIN:VEVENT", *event, "END:VEVENT")]
    return "\r\n".join(["BEGIN:VCALENDAR", *zones, *lines, "END:VCALENDAR", ""])


def moved(old, new, *more):
    return "UID:1", f"RECURRENCE-ID;TZID={BERLIN}:202706{old}0000", f"DTSTART;TZID={BERLIN}:202706{new}0000", *more


def ticks(text, **options):
    found = assert_round_trips(rrule(text, **options)).upcoming(9, datetime(2027, 1, 1, tzinfo=UTC))
    return " ".join(f"{tick:%dT%H}" for tick in found)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([WEEKLY, moved("08T09", "09T14")], "01T09 09T14 15T09 22T09"),
        ([moved("08T09", "09T14"), WEEKLY], "01T09 09T14 15T09 22T09"),
        ([WEEKLY, moved("08T09", "08T09", "SUMMARY:Renamed")], "01T09 08T09 15T09 22T09"),
        ([WEEKLY, moved("08T09", "15T09"), moved("15T09", "30T09")], "01T09 15T09 22T09 30T09"),
        ([WEEKLY, moved("08T09", "08T09", "STATUS:CANCELLED")], "01T09 15T09 22T09"),
    ],
)
def test_occurrences_that_were_edited(events, expected):
    assert ticks(export(*events)) == expected


@pytest.mark.parametrize("tz", [None, "Europe/Berlin", "America/Los_Angeles", "Pacific/Auckland"])
def test_an_all_day_event_has_the_same_dates_in_every_zone(tz):
    change = ("UID:1", f"RECURRENCE-ID;TZID={BERLIN}:20270615T000000", "DTSTART;VALUE=DATE:20270616")
    assert ticks(export((*ALL_DAY, f"EXDATE;TZID={BERLIN}:20270608T000000"), change), tz=tz) == "01T00 16T00 22T00"
    assert ticks("DTSTART;VALUE=DATE:20270601 RRULE:FREQ=DAILY;UNTIL=20270602T235959Z", tz=tz) == "01T00 02T00"


def test_a_zone_that_only_the_file_defines_is_given_as_tz():
    text = export(WEEKLY).replace(BERLIN, "Customized Time Zone")
    assert rrule(text, tz="Europe/Berlin") == rrule(export(WEEKLY))
    with pytest.raises(InvalidValue, match=r"only this file defines\. Give the zone that it stands for as tz="):
        rrule(text)


@pytest.mark.parametrize(
    "text",
    [
        "DTSTART;TZID=Asia/Tokyo:20270601T090000 RRULE:FREQ=DAILY;INTERVAL=1;COUNT=2",
        "RRULE:FREQ=DAILY;COUNT=2 DTSTART;TZID=Asia/Tokyo:20270601T090000",
        "DTSTART;TZID=Asia/Tokyo:20270601T090000;RRULE:FREQ=DAILY;COUNT=2",
        r"DTSTART;TZID=Asia/Tokyo:20270601T090000\nRRULE:FREQ=DAILY;COUNT=2",
        "FREQ=DAILY;DTSTART=20270601T090000;TZID=Asia/Tokyo;COUNT=2",
        "RRULE:DTSTART=20270601T090000;TZID=Asia/Tokyo;FREQ=DAILY;COUNT=2",
    ],
)
def test_one_line_forms(text):
    assert rrule(text).spec == "rrule FREQ=DAILY DTSTART=2027-06-01T09:00:00 COUNT=2;tz=Asia/Tokyo"


def test_several_rules_are_a_union():
    text = "DTSTART:20270601T090000Z RRULE:FREQ=DAILY;COUNT=3 RRULE:FREQ=WEEKLY;COUNT=2 EXDATE:20270602T090000Z"
    assert ticks(text) == "01T09 03T09 08T09"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DTSTART:20270601T090000Z RRULE:FREQ=DAILY EXRULE:FREQ=WEEKLY;BYDAY=SA", "has no EXRULE"),
        (export(moved("08T09", "09T14")), "Export the whole series"),
        (export(WEEKLY, ("UID:2", *moved("08T09", "09T14")[1:])), "of more than one series"),
        (export(WEEKLY, ("UID:1", "RECURRENCE-ID;RANGE=THISANDFUTURE:20270608T070000Z")), "a rule for each part"),
        (export(ALL_DAY, zone=None), "the day of 2027-06-21T22:00:00+00:00 depends on the zone"),
        (export(WEEKLY).partition(";COUNT")[0], "is cut short"),
        ("DTSTART:20270601 FREQ=YEARLY".replace(" ", "\n") + ";BYWEEKNO=20", "add BYDAY=MO,TU,WE,TH,FR,SA,SU"),
        ("DTSTART:20270601 RRULE:FREQ=YEARLY;BYMONTHDAY=18", "such as BYMONTH=3. For all of them, add BYMONTH=1,2,"),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals_give_the_true_cause(text, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        rrule(text)
