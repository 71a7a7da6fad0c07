"""Calendar forms, intervals, single times and filters, as a user calls them."""

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

import pytest

from tickonce.errors import InvalidValue
from tickonce.timetables import at, cron, daily, every, hourly, monthly, quarterly, weekly, yearly
from tickonce.values.times import END

SATURDAY = datetime(2027, 1, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("timetable", "expected"),
    [
        (hourly(), "2027-01-02T13:00 2027-01-02T14:00"),
        (hourly(15), "2027-01-02T12:15 2027-01-02T13:15"),
        (daily(), "2027-01-03T00:00 2027-01-04T00:00"),
        (daily("17:30:15", time(9)), "2027-01-02T17:30:15 2027-01-03T09:00 2027-01-03T17:30:15"),
        (weekly(), "2027-01-04T00:00 2027-01-11T00:00"),
        (weekly("Monday, thu", "9:00"), "2027-01-04T09:00 2027-01-07T09:00 2027-01-11T09:00"),
        (weekly("sat-mon", "09:00"), "2027-01-03T09:00 2027-01-04T09:00 2027-01-09T09:00"),
        (monthly(), "2027-02-01T00:00 2027-03-01T00:00"),
        (monthly(30), "2027-01-30T00:00 2027-02-28T00:00 2027-03-30T00:00"),
        (monthly(31), "2027-01-31T00:00 2027-02-28T00:00 2027-03-31T00:00 2027-04-30T00:00"),
        (quarterly(), "2027-04-01T00:00 2027-07-01T00:00 2027-10-01T00:00 2028-01-01T00:00"),
        (quarterly("last", "18:00"), "2027-03-31T18:00 2027-06-30T18:00 2027-09-30T18:00 2027-12-31T18:00"),
        (quarterly(15, month=2), "2027-02-15T00:00 2027-05-15T00:00"),
        (yearly(), "2028-01-01T00:00 2029-01-01T00:00"),
        (yearly("feb", 29, "06:00"), "2027-02-28T06:00 2028-02-29T06:00 2029-02-28T06:00"),
        (every("90m"), "2027-01-02T13:30 2027-01-02T15:00"),
        (every("1d").on("mon-fri"), "2027-01-04T12:00 2027-01-05T12:00"),
        (every("1ms").on("fri").between("23:00", "00:00"), "2027-01-08T23:00 2027-01-08T23:00:00.001"),
        (hourly().between("13:00", "15:00"), "2027-01-02T13:00 2027-01-02T14:00 2027-01-03T13:00"),
        (hourly().unless_between("13:00", "11:00"), "2027-01-03T11:00 2027-01-03T12:00 2027-01-04T11:00"),
        (hourly().on("mon").between("23:00", "01:00"), "2027-01-04T00:00 2027-01-04T23:00 2027-01-11T00:00"),
        (monthly(1).on("mon-fri"), "2027-02-01T00:00 2027-03-01T00:00 2027-04-01T00:00 2027-06-01T00:00"),
    ],
    ids=str,
)
def test_ticks(timetable, expected):
    ticks = [datetime.fromisoformat(f"{tick}Z") for tick in expected.split()]
    assert timetable.upcoming(len(ticks), SATURDAY) == ticks


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hourly(60), "hourly: 60 is not a minute"),
        (lambda: hourly(True), "hourly: True is not a minute"),
        (lambda: daily("24:00"), "daily: '24:00' is not a time of day"),
        (lambda: daily(9), "daily: 9 is not a time of day"),
        (lambda: daily("09:00", "Europe/Paris"), "any zone as tz="),
        (lambda: daily(time(9, tzinfo=UTC)), "any zone as tz="),
        (lambda: daily(*["09:00"] * 1441), "over the limit of 1440"),
        (lambda: daily(tz="Europe/Pariss"), 'Did you mean "Europe/Paris"'),
        (lambda: weekly("09:00"), "weekly: '09:00' does not name days"),
        (lambda: weekly("mon-wed-fri"), "does not name days"),
        (lambda: weekly(1), "weekly: 1 does not name days"),
        (lambda: monthly(0), "monthly: 0 is not a day of the month"),
        (lambda: monthly("09:00"), "before any times"),
        (lambda: quarterly(month=4), "quarterly: 4 is not a month of a quarter"),
        (lambda: yearly(13), "yearly: 13 is not a month"),
        (lambda: yearly("ju"), "yearly: 'ju' is not a month"),
        (lambda: yearly("feb", 30), "February has no day 30"),
        (lambda: every(0), "every: 0 is too short"),
        (lambda: every("1s", from_finish="no"), "from_finish='no' is not a bool"),
        (lambda: at(datetime(2027, 1, 1)), "has no time zone"),
        (lambda: at(SATURDAY).on("sat"), "takes no filters"),
        (lambda: hourly().on(""), "on: '' does not name days"),
        (lambda: hourly().on("mon").on("tue"), "shares no day"),
        (lambda: hourly().between("09:00", "09:00"), "starts and ends at 09:00"),
        (lambda: hourly().between("09:00", "10:00").between("11:00", "12:00"), "leaves no time of day"),
        (lambda: daily("17:00").between("09:00", "17:00"), "includes its start but not its end"),
        (lambda: weekly("sat").on("mon-fri"), "none of its days passes"),
        (lambda: cron("0 0 LW * *").on("sat,sun"), "none of its days passes"),
        (lambda: hourly().upcoming(-1), "upcoming: -1 is not a number of ticks"),
        (lambda: hourly().upcoming(10**9), "0 to 100000"),
        (lambda: hourly().next_after(datetime(2027, 1, 1)), "has no time zone"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        make()


@pytest.mark.parametrize(
    ("period", "days", "end"),
    [("1w", "mon-fri", "23:00"), ("1d", "mon-sun", "17:00"), ("1h", "mon", "09:59"), ("1d1s", "mon-sun", "10:00")],
)
def test_an_interval_that_some_anchor_would_silence_is_refused(period, days, end):
    with pytest.raises(InvalidValue, match="may never fire"):
        every(period).on(days).between("09:00", end)


@pytest.mark.parametrize("period", ["1h", "59m", "5h", "25h"])
def test_an_interval_that_is_accepted_fires_from_every_anchor(period):
    timetable = every(period).on("mon").between("09:00", "10:00")
    for minutes in range(0, 7 * 1440, 197):
        tick = timetable.next_after(SATURDAY + timedelta(minutes=minutes))
        assert (tick.weekday(), tick.hour) == (0, 9)


def test_a_day_cannot_be_cut_into_endless_windows():
    timetable = every("1s")
    with pytest.raises(InvalidValue, match="over 50 windows"):
        for minute in range(60):
            timetable = timetable.unless_between(f"09:{minute:02}:10", f"09:{minute:02}:20")


def test_an_interval_has_ticks_on_both_sides_of_its_anchor():
    timetable = every("10s")
    assert (timetable.period, timetable.from_finish, timetable.instant) == (10_000, False, None)
    assert [timetable.after(ms, 100_007) for ms in (0, 7, 100_006, 100_007)] == [7, 10_007, 100_007, 110_007]
    assert [timetable.at_or_before(ms, 100_007) for ms in (10_006, 10_007)] == [7, 10_007]
    assert (timetable.count(7, 100_007, 100_007), timetable.count(100_007, 7, 100_007)) == (10, 0)
    assert every("36525d").after(0, 0) == 36_525 * 86_400_000


def test_from_finish_has_no_grid():
    timetable = every("10s", from_finish=True)
    assert (timetable.after(1234, 7), timetable.at_or_before(10**6, 7), timetable.count(0, 10**6, 7)) == (
        11_234,
        None,
        0,
    )
    assert every("0s", from_finish=True).after(1234, 7) == 1234


def test_a_single_time():
    when = datetime(8000, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    timetable, ms = at(when), int(when.timestamp()) * 1000
    assert (timetable.instant, timetable.tz, timetable.period) == (ms, "Asia/Tokyo", None)
    assert [timetable.after(t, 0) for t in (0, ms - 1, ms)] == [ms, ms, None]
    assert [timetable.at_or_before(t, 0) for t in (ms - 1, ms, END)] == [None, ms, ms]
    assert (timetable.count(ms - 1, ms, 0), timetable.count(ms, END, 0)) == (1, 0)
    assert (timetable.upcoming(5, SATURDAY), timetable.next_after(when)) == ([when], None)


def test_a_single_time_in_another_librarys_zone_keeps_its_instant():
    class Foreign(tzinfo):
        def utcoffset(self, dt):
            return timedelta(hours=2)

    assert at(datetime(2027, 1, 1, 2, tzinfo=Foreign())).spec == "at 2027-01-01T00:00:00Z;tz=+02:00"


def test_a_tick_less_than_a_millisecond_away_is_the_next_one():
    assert hourly().next_after(SATURDAY - timedelta(microseconds=1)) == SATURDAY


@pytest.mark.parametrize("name", ["Europe/Kyiv", "America/Ciudad_Juarez", "America/Coyhaique"])
def test_the_oldest_allowed_tzdata_has_the_newer_zones(name):
    assert daily(tz=name).tz == name


def test_ticks_are_given_in_the_timetables_zone():
    assert daily("09:00", tz="Asia/Tokyo").next_after(SATURDAY).isoformat() == "2027-01-03T09:00:00+09:00"


def test_upcoming_starts_now_by_default():
    before = datetime.now(UTC)
    (tick,) = hourly().upcoming(1)
    assert before < tick <= datetime.now(UTC) + timedelta(hours=1)


@pytest.mark.parametrize("timetable", [hourly(tz="Pacific/Kiritimati"), every("1h"), every("1h").on("mon")], ids=str)
def test_ticks_end_with_the_year_9000(timetable):
    assert timetable.after(END - 1, 0) is None
    assert timetable.at_or_before(END * 2, 0) < END


@pytest.mark.parametrize(
    "make",
    [
        lambda: daily("02:30").unless_between("02:00", "03:00"),
        lambda: daily("02:30", "09:00").unless_between("02:00", "03:00").between("01:00", "04:00"),
        lambda: every("1d").unless_between("02:00", "03:00"),
        lambda: hourly().unless_between("03:00", "02:00").unless_between("02:00", "03:00"),
    ],
)
def test_an_error_quotes_the_window_as_it_was_written(make):
    with pytest.raises(InvalidValue, match=r"unless_between\('02:00', '03:00'\)") as refusal:
        make()
    assert ".between('03:00'" not in str(refusal.value)
