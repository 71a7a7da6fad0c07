from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import pytest

from tickonce.errors import InvalidValue
from tickonce.values.times import duration_ms, format_duration, from_ms, iso, to_ms, zone, zone_name


@pytest.mark.parametrize(
    ("value", "ms"),
    [
        (90, 90_000),
        (0.001, 1),
        (1.001, 1001),
        (timedelta(minutes=2, milliseconds=5), 120_005),
        ("250ms", 250),
        ("90s", 90_000),
        ("1h30m", 5_400_000),
        ("1h 30m", 5_400_000),
        ("1.5h", 5_400_000),
        ("1 hour 30 min", 5_400_000),
        ("2 weeks 1 sec", 1_209_601_000),
        ("1m1ms", 60_001),
        ("7d", 604_800_000),
        ("2w", 1_209_600_000),
        ("36525d", 3_155_760_000_000),
    ],
)
def test_durations(value, ms):
    assert duration_ms(value, "lease") == ms
    assert duration_ms(format_duration(ms), "lease") == ms


@pytest.mark.parametrize(
    ("cause", "values"),
    [
        ("is not a duration", [True, None, float("nan"), float("inf"), "", "90", "1h30", "1M", "1y", "1e3s", b"1s"]),
        ("is not a duration", ["1 month", "1 year", "hour"]),
        ("is negative", [-1, "-5s", timedelta(seconds=-1)]),
        ("is too short", [0, "0s", 0.0009, "0.5ms", timedelta(microseconds=999)]),
        ("is over 100 years", ["36526d", 1e308, 10**30, timedelta.max]),
    ],
)
def test_a_bad_duration_is_refused_by_name_value_and_cause(cause, values):
    for value in values:
        with pytest.raises(InvalidValue) as error:
            duration_ms(value, "lease")
        assert str(error.value).startswith(f"lease: {value!r} {cause}. Give ")


def test_a_huge_value_is_cut_short_in_the_error():
    with pytest.raises(InvalidValue) as error:
        duration_ms("1s" * 1_000_000, "lease")
    assert len(str(error.value)) < 300


def test_zero_can_be_allowed_but_a_fraction_of_a_millisecond_cannot():
    assert [duration_ms(zero, "grace", allow_zero=True) for zero in (0, "0s", timedelta())] == [0, 0, 0]
    with pytest.raises(InvalidValue, match="0 or at least 1ms"):
        duration_ms(0.0001, "grace", allow_zero=True)


def test_formatted_durations():
    assert [format_duration(ms) for ms in (0, 250, 5_400_000, 90_061_001, 1_209_600_000, -1500)] == [
        *("0s", "250ms", "1h30m", "1d1h1m1s1ms", "14d", "-1s500ms")
    ]


def test_instants_are_exact_and_round_up():
    assert to_ms(datetime(1970, 1, 1, tzinfo=UTC), "at") == 0
    assert to_ms(datetime(1970, 1, 1, 0, 0, 0, 1, tzinfo=UTC), "at") == 1
    last = datetime(9000, 12, 31, 23, 59, 59, 999_000, tzinfo=UTC)
    assert from_ms(to_ms(last, "at")) == last


def test_the_two_passes_of_a_fold_are_different_instants():
    first = datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    assert iso(to_ms(first, "at")) == "2027-10-31T00:30:00Z"
    assert iso(to_ms(first.replace(fold=1), "at") + 250) == "2027-10-31T01:30:00.250Z"
    assert from_ms(to_ms(first.replace(fold=1), "at"), first.tzinfo).fold == 1


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (datetime(2027, 1, 1), "has no time zone"),
        (date(2027, 1, 1), "is not a datetime"),
        ("2027-01-01T00:00:00Z", "is not a datetime"),
        (datetime(1969, 12, 31, tzinfo=UTC), "1970 to 9000"),
        (datetime(9001, 1, 1, tzinfo=UTC), "1970 to 9000"),
        (datetime.max.replace(tzinfo=ZoneInfo("America/New_York")), "1970 to 9000"),
    ],
)
def test_bad_instants(value, cause):
    with pytest.raises(InvalidValue, match=f"^since: .*{cause}"):
        to_ms(value, "since")


@pytest.mark.parametrize(
    ("given", "name", "hours"),
    [
        ("Europe/Paris", "Europe/Paris", 1),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo", 9),
        (UTC, "UTC", 0),
        (ZoneInfo("UTC"), "UTC", 0),
        ("-00:00", "UTC", 0),
        ("+02:00", "+02:00", 2),
        (timezone(timedelta(hours=-3.5), "NST"), "-03:30", -3.5),
    ],
)
def test_zone_names_round_trip(given, name, hours):
    assert zone_name(given) == name
    assert zone(name) == zone(given)
    assert zone(name).utcoffset(datetime(2027, 1, 1)) == timedelta(hours=hours)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("Europe/Pariss", 'Did you mean "Europe/Paris"'),
        ("europe/paris", 'Did you mean "Europe/Paris"'),
        ("New York", 'Did you mean "America/New_York"'),
        ("utc", 'Did you mean "UTC"'),
        ("localtime", "is not a time zone"),
        ("../UTC", "is not a time zone"),
        ("+24:00", "IANA name"),
        ("", "IANA name"),
        (None, "no name to store"),
        (tzinfo(), "no name to store"),
    ],
)
def test_bad_zones(given, advice):
    with pytest.raises(InvalidValue, match=advice):
        zone_name(given)
