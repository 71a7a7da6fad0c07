"""The stored text, and timetables as values."""

import datetime
import pickle
import subprocess
import sys
from zoneinfo import ZoneInfo

import pytest

from tickonce import timetables
from tickonce.errors import InvalidValue
from tickonce.timetables import at, cron, daily, every, from_spec, hourly, monthly, quarterly, rrule, weekly, yearly

# Stores hold these specs. Add to the list, but never change one.
KNOWN = [
    (
        cron("0 9 * * mon-fri", tz="Asia/Tokyo"),
        "cron 0 9 * * 1-5;tz=Asia/Tokyo",
        "At 09:00 on Monday through Friday (Asia/Tokyo)",
    ),
    (cron("*/10 * * * * *"), "cron */10 * * * * *", "Every 10th second of every minute"),
    (hourly(5), "cron 5 * * * *", "At minute 5 of every hour"),
    (every(5400, tz="UTC"), "every 1h30m;tz=UTC", "Every 1h30m"),
    (every("5s", from_finish=True), "every 5s from_finish", "5s after each run ends"),
    (every(0, from_finish=True), "every 0s from_finish", "As soon as each run ends"),
    (
        every("15m", tz="-03:30").between("22:00", "06:00").on("sun,mon-wed"),
        "every 15m;tz=-03:30;on=mon-wed,sun;between=22:00-06:00",
        "Every 15m, only on Monday through Wednesday and Sunday, from 22:00 until 06:00 (-03:30)",
    ),
    (
        every("1m").between("09:00", "00:00").unless_between("12:00", "13:00"),
        "every 1m;unless_between=12:00-13:00;unless_between=00:00-09:00",
        "Every 1m, except from 12:00 until 13:00 and from 00:00 until 09:00",
    ),
    (
        at(datetime.datetime(2027, 10, 31, 2, 30, 0, 250_000, ZoneInfo("Europe/Paris"), fold=1)),
        "at 2027-10-31T01:30:00.250Z;tz=Europe/Paris",
        "Once, at 2027-10-31 02:30:00.250 (Europe/Paris)",
    ),
    (daily("17:00:30", "9:00"), "daily 09:00 17:00:30", "At 09:00 and 17:00:30 every day"),
    (weekly("thu,mon", "09:00"), "weekly mon,thu 09:00", "At 09:00 on Monday and Thursday"),
    (monthly(15), "monthly 15 00:00", "At 00:00 on day 15 of every month"),
    (monthly(31), "monthly last 00:00", "At 00:00 on the last day of every month"),
    (quarterly(), "quarterly 1 1 00:00", "At 00:00 on day 1 of January, April, July and October"),
    (yearly(2, 29), "yearly feb 29 00:00", "At 00:00 on day 29 of February, or the last day of a shorter February"),
    (
        weekly("tue", "09:00", every=2).times(12).starting(datetime.date(2027, 1, 5)),
        "weekly tue 09:00 every=2;starting=2027-01-05;times=12",
        "At 09:00 on Tuesday of every 2nd week, starting on 2027-01-05, 12 times in all",
    ),
    (
        every("14d", tz="Asia/Tokyo").until(datetime.datetime(2028, 1, 1, tzinfo=datetime.UTC)),
        "every 14d;tz=Asia/Tokyo;until=2028-01-01T00:00:00Z",
        "Every 14d, ending at 2028-01-01 09:00 (Asia/Tokyo)",
    ),
    (
        monthly("last", "18:00").business_days(["2027-12-24", "de-bayern"], roll="back"),
        "monthly last 18:00;weekend=sat,sun;holidays=DE-BY,2027-12-24;roll=back",
        "At 18:00 on the last day of every month, "
        "moved back to the nearest business day from Saturday, Sunday, DE-BY holidays and 2027-12-24",
    ),
    (
        daily("07:00").business_days(weekend="sat,fri").on("mon-sat"),
        "daily 07:00;on=mon-sat;weekend=fri,sat",
        "At 07:00 every day, only on Monday through Saturday, only on business days, skipping Friday and Saturday",
    ),
    (
        rrule("byday=+2TU;freq=monthly;interval=1;count=6", start=datetime.datetime(2027, 1, 1, 9), tz="Europe/Paris"),
        "rrule FREQ=MONTHLY BYDAY=2TU DTSTART=2027-01-01T09:00:00 COUNT=6;tz=Europe/Paris",
        "At 09:00 on the 2nd Tuesday of every month, starting on 2027-01-01, 6 times (Europe/Paris)",
    ),
    (
        rrule("DTSTART:20270101T093000 RRULE:FREQ=HOURLY;INTERVAL=3;UNTIL=20280101 EXDATE:20270501 RDATE:20280301"),
        "rrule FREQ=HOURLY INTERVAL=3 DTSTART=2027-01-01T09:30:00 UNTIL=2028-01-01 EXDATE=2027-05-01 "
        "RDATE=2028-03-01T09:30:00",
        "Every 3rd hour, at minute 30, starting at 2027-01-01 09:30, ending on 2028-01-01, "
        "also at 2028-03-01 09:30, but not on 2027-05-01",
    ),
    (
        cron("0 9 15W,L-2 * *"),
        "cron 0 9 15W,L-2 * *",
        "At 09:00 on the weekday nearest the 15th day and the 3rd-last day of every month",
    ),
    (
        cron("0 0 9 ? * 2-4,6L 2027-2029", dialect="quartz"),
        "cron 0 0 9 * * 1-3,5L 2027-2029",
        "At 09:00 on Monday through Wednesday and the last Friday of the month, in 2027 through 2029",
    ),
]


@pytest.mark.parametrize(("timetable", "spec", "words"), KNOWN, ids=[spec for _, spec, _ in KNOWN])
def test_spec_words_and_repr(timetable, spec, words):
    assert (timetable.spec, timetable.describe()) == (spec, words)
    stored = from_spec(spec)
    assert stored.describe() == words
    assert stored.after(1_800_000_000_000, 7) == timetable.after(1_800_000_000_000, 7)
    assert {stored, pickle.loads(pickle.dumps(timetable))} == {timetable}
    names = {**vars(timetables), "datetime": datetime, "zoneinfo": sys.modules["zoneinfo"]}
    assert eval(repr(timetable), names) == timetable


@pytest.mark.parametrize(
    "spec",
    [
        *("", "sunrise", "cron", "cron 61 * * * *", "cron @daily", "every 0s", "every 60s", "every 1m later"),
        *("daily", "monthly x 00:00", "quarterly 4 1 00:00", "at tomorrow", "at 2027-01-01T00:00:00"),
        *("every 1m;tz=Mars/Olympus", "every 1m;tz=UTC;tz=UTC", "every 1m;holidays=us", "every 1m;between=09:00"),
        *("daily 09:00 every=2", "daily 09:00 every=1", "daily 09:00;times=0", "daily 09:00;times=2;until=2027-01-01"),
        *("every 1m from_finish;times=2", "at 2027-01-01T00:00:00Z;tz=UTC;times=1", "daily 09:00;starting="),
        *("daily 09:00;weekend=sat,sun;holidays=XX", "daily 09:00;weekend=mon-sun", "daily 09:00;roll=back"),
        *("rrule FREQ=DAILY", "rrule FREQ=DAILY DTSTART=2027-01-01T09:00:00Z", "rrule DTSTART=2027-01-01T09:00:00"),
        *("rrule FREQ=DAILY DTSTART=2027-01-01T09:00:00 SKIP=FORWARD", "cron 0 0 9 * * * *", "cron 0 22-2 * * *"),
        *("at 2027-01-01T00:00:00Z;tz=UTC;on=fri", None, ["daily"], pytest.param("daily" + " 09:00" * 5000, id="long")),
    ],
)
def test_any_other_text_is_refused(spec):
    with pytest.raises(InvalidValue, match="not a stored timetable"):
        from_spec(spec)


def test_a_stored_timetable_that_no_longer_fires_is_still_readable():
    assert from_spec("cron */20 2 8-14 3 */7;tz=America/New_York").after(1_800_000_000_000, 0) is None


def test_filters_have_one_form_whatever_their_order():
    assert hourly().on("mon-fri").between("09:00", "17:00") == hourly().unless_between("17:00", "09:00").on(
        "mon-sat"
    ).on("sun-fri")
    assert hourly().on("mon-sun") == hourly() != hourly(tz="UTC")


def test_a_timetable_never_changes():
    timetable = hourly()
    timetable.on("mon")
    with pytest.raises(AttributeError):
        timetable.tz = "Asia/Tokyo"
    assert timetable.spec == "cron 0 * * * *"


def test_the_default_zone_applies_only_where_none_was_given():
    floating = daily("09:00").on("mon")
    assert (floating.tz, floating.zone) == (None, datetime.UTC)
    tokyo = floating.in_zone("Asia/Tokyo")
    assert tokyo == daily("09:00", tz=ZoneInfo("Asia/Tokyo")).on("mon")
    assert tokyo.in_zone("Europe/Paris") is tokyo


def test_importing_loads_no_parser_and_no_data():
    code = "import sys, tickonce; print(sorted({'cronsim', 'dateutil', 'holidays', 'tzdata'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
