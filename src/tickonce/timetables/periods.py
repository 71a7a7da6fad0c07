"""Days, weeks, months, quarters and years of the local calendar, which are what ticks are for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from itertools import islice
from typing import Final, Literal, get_args

from tickonce.errors import InvalidValue
from tickonce.timetables.days import date_of
from tickonce.values.checks import check_choice, shown

PeriodUnit = Literal["day", "week", "month", "quarter", "year"]

UNITS: Final[tuple[PeriodUnit, ...]] = get_args(PeriodUnit)
"""From the shortest to the longest."""

SAMPLE: Final = 400
"""How many of a rule's ticks are looked at to tell whether it ever has two in a period."""

_MONTHS: Final = {"month": 1, "quarter": 3, "year": 12}
_TEXT: Final = re.compile(
    r"(?P<year>\d{4})(?:-W(?P<week>\d\d)|-Q(?P<quarter>\d)|-(?P<month>\d\d)(?:-(?P<day>\d\d))?)?", re.ASCII
)


@dataclass(frozen=True, slots=True, order=True)
class Period:
    """What a tick is for. It reads "2027-01-04", "2027-W01", "2027-01", "2027-Q1" or "2027". Weeks begin on Monday."""

    unit: PeriodUnit
    start: date
    """Its first date."""

    def __post_init__(self) -> None:
        if self.start != _first_date(check_choice(self.unit, "unit", UNITS), self.start):
            raise InvalidValue(f"No {self.unit} begins on {self.start}. Use Period.holding({self.unit!r}, day).")

    @staticmethod
    def holding(unit: PeriodUnit, day: date) -> Period:
        """The period of this unit that has this date."""
        return Period(unit, _first_date(check_choice(unit, "unit", UNITS), day))

    @staticmethod
    def parse(text: str) -> Period:
        """The period that reads as this text."""
        if not isinstance(text, str) or (period := _parse(text.strip().upper())) is None:
            raise InvalidValue(f"{shown(text)} is not a period. Write 2027-01-04, 2027-W01, 2027-01, 2027-Q1 or 2027.")
        return period

    @property
    def end(self) -> date:
        """The first date after it."""
        if self.unit not in _MONTHS:
            return self.start + timedelta(days=1 if self.unit == "day" else 7)
        year, month = divmod(self.start.year * 12 + self.start.month - 1 + _MONTHS[self.unit], 12)
        return date(year, month + 1, 1)

    def __str__(self) -> str:
        start = self.start
        match self.unit:
            case "day":
                return start.isoformat()
            case "week":
                return f"{start.isocalendar().year}-W{start.isocalendar().week:02}"
            case "month":
                return f"{start.year}-{start.month:02}"
            case "quarter":
                return f"{start.year}-Q{start.month // 3 + 1}"
            case "year":
                return str(start.year)

    def __repr__(self) -> str:
        return f"Period.parse({str(self)!r})"


def _first_date(unit: PeriodUnit, day: date) -> date:
    if unit in _MONTHS:
        return date(day.year, day.month - (day.month - 1) % _MONTHS[unit], 1)
    return date.fromordinal(day.toordinal() - (day.weekday() if unit == "week" else 0))


@lru_cache(maxsize=4096)
def _parse(text: str) -> Period | None:
    if (match := _TEXT.fullmatch(text)) is None:
        return None
    year, week, quarter, month, day = (None if part is None else int(part) for part in match.groups())
    assert year is not None
    with suppress(ValueError):
        if week is not None:
            return Period("week", date.fromisocalendar(year, week, 1))
        if quarter is not None:
            return Period("quarter", date(year, 3 * quarter - 2, 1))
        if month is None:
            return Period("year", date(year, 1, 1))
        return Period("month", date(year, month, 1)) if day is None else Period("day", date(year, month, day))
    return None


@lru_cache(maxsize=4096)
def period_holding(unit: PeriodUnit, day: int) -> Period:
    """As `Period.holding`, for the number of a day."""
    return Period.holding(unit, date_of(day))


def units_with_one_tick(days: Iterable[tuple[int, int]]) -> frozenset[PeriodUnit]:
    """The units in which a rule never has two ticks, given its days in order, each with its number of ticks."""
    latest: dict[PeriodUnit, date | None] = dict.fromkeys(UNITS)
    for day, ticks in islice(days, SAMPLE):
        starts = {unit: _first_date(unit, date_of(day)) for unit in latest if ticks == 1}
        if not (latest := {unit: start for unit, start in starts.items() if start != latest[unit]}):
            break
    return frozenset(latest)
