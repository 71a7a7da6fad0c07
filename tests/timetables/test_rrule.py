"""Recurrence rules as people write them and calendars export them. The expected ticks are model-labelled."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import pytz
from dateutil import rrule as dateutil_rrule
from dateutil import tz

from tests.timetables.oracles import assert_round_trips
from tickonce import InvalidValue, rrule

LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
PARIS = ZoneInfo("Europe/Paris")
START = datetime(2027, 1, 5, 9, tzinfo=PARIS)  # a Tuesday

EXPORT = """\
BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VTIMEZONE
TZID:W. Europe Standard Time
BEGIN:STANDARD
DTSTART:16010101T030000
RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY=-1SU;BYMONTH=10
END:STANDARD
END:VTIMEZONE
BEGIN:VEVENT
DESCRIPTION:Payroll. This line is folded
  and mentions RRULE:FREQ=DAILY
ORGANIZER;CN="Accounts: payable":mailto:accounts@example.com
RRULE:FREQ=WEEKLY;UNTIL=20270406T070000Z;INTERVAL=1;BYD
 AY=TU;WKST=MO
EXDATE;TZID="W. Europe Standard Time":20270316T090000,
\t20270323T090000
RDATE;VALUE=PERIOD:20270401T100000Z/PT1H
DTSTART;TZID=W. Europe Standard Time:20270309T090000
DTEND;TZID=W. Europe Standard Time:20270309T093000
BEGIN:VALARM
TRIGGER:-PT15M
END:VALARM
END:VEVENT
END:VCALENDAR
"""


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        ("FREQ=DAILY;INTERVAL=10", "2027-01-05 2027-01-15 2027-01-25 2027-02-04"),
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=TU,SU", "2027-01-05 2027-01-10 2027-01-19 2027-01-24"),
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=TU,SU;WKST=SU", "2027-01-05 2027-01-17 2027-01-19 2027-01-31"),
        ("FREQ=WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2", "2027-01-06 2027-01-13"),
        ("FREQ=MONTHLY;INTERVAL=2;BYDAY=1SU,-1SU", "2027-01-31 2027-03-07 2027-03-28"),
        ("FREQ=MONTHLY;BYDAY=FR,2MO", "2027-01-08 2027-01-11 2027-01-15"),
        ("FREQ=MONTHLY;BYMONTHDAY=-3", "2027-01-29 2027-02-26"),
        ("FREQ=MONTHLY;BYMONTHDAY=15,30", "2027-01-15 2027-01-30 2027-02-15 2027-03-15"),
        ("FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13", "2027-08-13 2028-10-13 2029-04-13"),
        ("FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=3", "2027-01-05 2027-02-03 2027-03-03 2027-04-05"),
        ("FREQ=MONTHLY;BYMONTHDAY=28,29,30,31;BYSETPOS=-1", "2027-01-31 2027-02-28"),
        ("FREQ=YEARLY;BYMONTH=6,7", "2027-06-05 2027-07-05 2028-06-05"),
        ("FREQ=YEARLY;INTERVAL=3;BYYEARDAY=1,100", "2027-04-10 2030-01-01 2030-04-10"),
        ("FREQ=YEARLY;BYDAY=20MO", "2027-05-17 2028-05-15"),
        ("FREQ=YEARLY;BYWEEKNO=53;BYDAY=SA", "2033-01-01 2038-01-02 2044-01-02"),
        ("FREQ=YEARLY;BYWEEKNO=-53;BYDAY=MO", "2031-12-29 2036-12-29 2042-12-29 2047-12-30"),
        ("FREQ=YEARLY;BYWEEKNO=1;BYDAY=MO", "2028-01-03 2029-01-01 2029-12-31"),
        ("FREQ=YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8", "2027-11-02 2031-11-04"),
    ],
)
def test_the_kinds_of_rule_that_the_rfc_shows(rule, days):
    expected = [datetime.fromisoformat(f"{day}T09:00").replace(tzinfo=PARIS) for day in days.split()]
    assert assert_round_trips(rrule(f"{rule};COUNT={len(expected)}", start=START)).upcoming(9, LONG_AGO) == expected


@pytest.mark.parametrize("text", [EXPORT, "\ufeff" + EXPORT.replace("\n", "\r\n")], ids=["lf", "crlf"])
def test_an_exported_event(text):
    timetable = assert_round_trips(rrule(text))
    assert timetable.tz == "Europe/Berlin"
    ticks = [f"{tick:%m-%d %H:%M}" for tick in timetable.upcoming(9, LONG_AGO)]
    assert ticks == ["03-09 09:00", "03-30 09:00", "04-01 12:00", "04-06 09:00"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("RRULE:freq=weekly; byday=TU, TH;", {"start": START.replace(microsecond=7)}),
        ("FREQ=WEEKLY;BYDAY=TH,TU;UNTIL=99991231T235959Z", {"start": START.astimezone(UTC), "tz": "Europe/Paris"}),
        ("FREQ=WEEKLY;BYDAY=TU,TH", {"start": START.replace(tzinfo=None), "tz": PARIS}),
        ("FREQ=WEEKLY;BYDAY=TU,TH", {"start": START.replace(tzinfo=pytz.timezone("Europe/Paris"))}),
        ("FREQ=WEEKLY;BYDAY=TU,TH", {"start": START.astimezone(tz.tzoffset(None, -60)), "tz": PARIS}),
        ("DTSTART:20270105T080000Z\nFREQ=WEEKLY;BYDAY=TU,TH", {"tz": PARIS}),
        ("DTSTART;TZID=Europe/Paris:20270105T090000 RRULE:FREQ=WEEKLY;BYDAY=TU,TH", {}),
        ("\n    DTSTART:20270105T090000\n    DURATION:PT1H\n    RRULE:FREQ=WEEKLY;BYDAY=TU,TH\n  ", {"tz": PARIS}),
        (str(dateutil_rrule.rrule(dateutil_rrule.WEEKLY, START, byweekday=(1, 3))), {"tz": PARIS}),
    ],
)
def test_spellings_of_one_rule(text, options):
    assert rrule(text, **options).spec == "rrule FREQ=WEEKLY BYDAY=TU,TH DTSTART=2027-01-05T09:00:00;tz=Europe/Paris"


def test_a_start_with_no_zone_takes_the_schedulers():
    timetable = rrule("DTSTART;VALUE=DATE:19650301\nRRULE:FREQ=YEARLY")
    assert timetable.in_zone("Europe/Paris").next_after(START) == datetime(2027, 3, 1, tzinfo=PARIS)


def test_a_start_in_a_gap_keeps_the_time_that_was_written():
    ticks = rrule("FREQ=DAILY;COUNT=2", start=datetime(2027, 3, 28, 2, 30, tzinfo=PARIS)).upcoming(9, START)
    assert [f"{tick:%H:%M}" for tick in ticks] == ["03:00", "02:30"]


def test_dates_alone_are_a_rule():
    ticks = rrule("RDATE;VALUE=DATE:20270301,20260101", start=START).upcoming(9, LONG_AGO)
    assert ticks == [START.replace(2026, 1, 1), START, START.replace(2027, 3, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no RRULE"),
        (None, "None is not a rule"),
        ("0 9 * * *", "is not a line of a rule"),
        ("BYDAY=MO", "it has no FREQ"),
        ("FREQ=FORTNIGHTLY", "'FORTNIGHTLY' is not a frequency"),
        ("FREQ=DAILY;BYHOURS=9", "Did you mean 'BYHOUR'?"),
        ("FREQ=DAILY;BYHOUR=9;BYHOUR=10", "BYHOUR is given twice"),
        ("FREQ=DAILY;BYHOUR=24", "'24' is not a value of BYHOUR. It takes 0 to 23"),
        ("FREQ=DAILY;BYHOUR=", "'' is not a value of BYHOUR"),
        ("FREQ=MONTHLY;BYMONTHDAY=0", "1 to 31, or -1 to -31"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL='0' is not a whole number"),
        ("FREQ=YEARLY;INTERVAL=51", "from 1 to 50"),
        ("FREQ=DAILY;COUNT=-1", "COUNT='-1' is not"),
        ("FREQ=YEARLY;COUNT=999", "not reached within 200 years"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20280101", "both COUNT and UNTIL"),
        ("FREQ=DAILY;UNTIL=2028-01-01", "'2028-01-01' is not a value of UNTIL"),
        ("FREQ=DAILY;UNTIL=20280230", "'20280230' is not a value of UNTIL"),
        ("FREQ=DAILY;UNTIL=20260101", "is before its start"),
        ("FREQ=WEEKLY;BYDAY=MON", "'MON' is not a value of BYDAY"),
        ("FREQ=WEEKLY;BYDAY=2TU", "write FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"),
        ("FREQ=MONTHLY;BYDAY=6TU", "1 to 5 or -1 to -5"),
        ("FREQ=WEEKLY;WKST=1", "WKST='1' is not a day"),
        ("FREQ=MONTHLY;BYWEEKNO=1", "does not allow BYWEEKNO with FREQ=MONTHLY"),
        ("FREQ=MONTHLY;BYSETPOS=1", "nothing to pick from"),
        ("DTSTART:20270101\nDTSTART:20270102\nFREQ=DAILY", "more than one DTSTART"),
        ("FREQ=DAILY\nEXRULE:FREQ=WEEKLY", "List the times in EXDATE"),
        ("FREQ=DAILY\nEXDATES:20270106", "'EXDATES:20270106' is not a line"),
        ("FREQ=DAILY\nEXDATE;TZID=Europe/Pariss:20270106T090000", 'Did you mean "Europe/Paris"'),
        ("FREQ=DAILY\nEXDATE:00010101T000000Z", "out of range"),
        ("DTSTART:20270101\nFREQ=DAILY", "start= is given too"),
        (EXPORT * 2, "it has 2 events"),
        ("FREQ=DAILY;BYHOUR=" + "1," * 50_000, "at most 100,000 characters"),
        ("FREQ=DAILY" + "".join(f"\nEXDATE:{year}0101" for year in range(3000, 4001)), "over 1,000 EXDATE"),
        ("BEGIN:VEVENT\nRRULE:FREQ=DAILY\nSTATUS:CANCELLED\nEND:VEVENT", "is cancelled"),
        ("BEGIN:VEVENT\nDESCRIPTION:it was\n RRULE:FREQ=DAILY\nEND:VEVENT", "has no RRULE"),
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30", "never fires"),
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30;COUNT=5", "never fires"),
        ("FREQ=MINUTELY;INTERVAL=2;BYMINUTE=1", "never fires"),
        ("FREQ=HOURLY;INTERVAL=168;BYDAY=MO", "never fires"),
        ("FREQ=YEARLY;INTERVAL=2;BYMONTH=2;BYMONTHDAY=29", "never fires"),
        ("FREQ=MONTHLY;BYDAY=MO;BYSETPOS=6", "never fires"),
        ("FREQ=DAILY;COUNT=1\nEXDATE:20270105T080000Z", "never fires"),
        ("FREQ=MINUTELY;BYMONTH=3;BYMONTHDAY=-1,-2,-3,-4,-5,-6,-7;BYDAY=SU;BYHOUR=2", "when the clocks go forward"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_rules(text, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        rrule(text, start=START)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("FREQ=DAILY", {}, "Give start=, or a DTSTART"),
        ("FREQ=DAILY", {"start": "2027-01-01"}, "is not a date or a datetime"),
        ("FREQ=DAILY", {"start": datetime(2027, 1, 1)}, "has no time zone. Give it one, or give tz="),
        ("FREQ=DAILY", {"start": date.max}, "out of range"),
        ("FREQ=DAILY", {"start": START.replace(tzinfo=tz.tzstr("CET-1CEST"))}, "has no name to store"),
        ("FREQ=DAILY;UNTIL=20280101T000000Z", {"start": START.date()}, "the rule's start has none. Give tz="),
        (EXPORT, {"tz": "Asia/Tokyo"}, "DTSTART is in Europe/Berlin, but tz is Asia/Tokyo"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_starts(text, options, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        rrule(text, **options)


def test_an_old_rule_expands_no_more_than_a_new_one(monkeypatch):
    make, years = dateutil_rrule.rrule.__init__, []

    def counted(rule, frequency, start, **options):
        years.append(start.year)
        make(rule, frequency, start, **options)

    monkeypatch.setattr(dateutil_rrule.rrule, "__init__", counted)
    timetable = rrule("FREQ=MONTHLY;BYMONTHDAY=7,11,19", start=START - timedelta(days=365 * 37))
    assert timetable.next_after(START).day == 7
    assert years == [1990, 2027]
