"""Cron expressions. The cases in cron_cases.json are model-made and model-labelled."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tickonce.errors import InvalidValue
from tickonce.timetables import cron

CASES = json.loads(Path(__file__).with_name("cron_cases.json").read_text())


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=lambda case: case["note"])
def test_labelled_ticks(case):
    timetable = cron(case["cron"], tz=case["tz"])
    ticks = timetable.upcoming(len(case["next"]), datetime.fromisoformat(case["after"]))
    assert [tick.astimezone(UTC) for tick in ticks] == [datetime.fromisoformat(tick) for tick in case["next"]]
    assert timetable.describe().endswith(f"({case['tz']})")


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["note"])
def test_labelled_refusals(case):
    with pytest.raises(InvalidValue, match=re.escape(case["cron"])):
        cron(case["cron"])


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        (" 00  09 * * mon-FRI\n", "0 9 * * 1-5"),
        ("0 0 9 * * *", "0 9 * * *"),
        ("0 9 ? * MON", "0 9 * * 1"),
        ("0 9 1 jan,Dec ?", "0 9 1 1,12 *"),
        ("0 9 * * FRI-SUN", "0 9 * * 5-7"),
        ("0 9 * * SUN-TUE", "0 9 * * 0-2"),
        ("0 9 * * SUN-SUN", "0 9 * * 0-0"),
        ("0 9 * * fril,SUN#2", "0 9 * * 5L,0#2"),
        ("0 9 lw * *", "0 9 LW * *"),
        ("@Annually", "0 0 1 1 *"),
        ("0 22-2 * NOV-FEB *", "0 0-2,22-23 * 1-2,11-12 *"),
        ("50-10/7 22-4/2 28-3 * *", "4,50,57 0,2,4,22 1-3,28-31 * *"),
        ("0 9 * * FRI-MON", "0 9 * * 0-1,5-6"),
        ("0 9 * * 7-2", "0 9 * * 0-2"),
        ("0 9 * april-Sept tues,thursday-Friday,fridayl", "0 9 * 4-9 2,4-5,5L"),
        ("0 9 15w,l-02 * *", "0 9 15W,L-2 * *"),
    ],
)
def test_spellings(written, canonical):
    assert cron(written).spec == f"cron {canonical}"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("61 * * * *", "'61' is not a valid minute field. It takes 0-59"),
        ("61 * * * * *", "'61' is not a valid second field"),
        ("? * * * *", "'?' is not a valid minute field"),
        ("*/0 * * * *", "'*/0' is not a valid minute field"),
        ("*/2/3 * * * *", "'*/2/3' is not a valid minute field"),
        ("0 25-2 * * *", "'25-2' is not a valid hour field"),
        ("0 0 L/2 * *", "'L/2' is not a valid day-of-month field"),
        ("0 0 1-5W * *", "'1-5W' is not a valid day-of-month field"),
        ("0 0 * MON *", "'MON' is not a valid month field"),
        ("0 0 * * MON#6", "'MON#6' is not a valid day-of-week field"),
        ("0 0 * * */MON", "'*/MON' is not a valid day-of-week field"),
        ("0 0 * * *;tz=UTC", "'*;tz=UTC' is not a valid day-of-week field"),
        ("*/90 * * * *", "the step in the minute field '*/90' is over 60"),
        ("", "not 0"),
        ("0 0 31 4,6 *", "never fires: no date matches"),
        ("0," * 600 + "0 * * * *", "at most 1000 characters"),
        (None, "None is not an expression"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_field_and_the_value(expression, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        cron(expression)


def test_an_expression_that_only_matches_in_a_gap_is_refused_in_that_zone():
    second_sunday_of_march = cron("*/20 2 8-14 3 */7")
    assert second_sunday_of_march.in_zone("Europe/Paris").tz == "Europe/Paris"
    with pytest.raises(InvalidValue, match="skipped when the clocks go forward"):
        second_sunday_of_march.in_zone("America/New_York")


def test_the_rarest_date_is_found_across_a_century_with_no_leap_day():
    leap_sunday = cron("0 0 29 2 */7", tz="Europe/Paris")
    first, second = leap_sunday.upcoming(2, datetime(2070, 1, 1, tzinfo=UTC))
    assert (first.year, second.year) == (2088, 2128)
    assert leap_sunday.at_or_before(int(second.timestamp()) * 1000 - 1, 0) == first.timestamp() * 1000
