"""The countries, subdivisions and markets of the `holidays` package, which is imported when one is first named."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.timetables.days import date_of, day_of
from tickonce.values.checks import shown

if TYPE_CHECKING:
    from holidays import HolidayBase

# Some countries have changed their weekend. Asking about a fixed year keeps the answer the same on every replica.
_WEEKEND_YEAR = 2026


def is_calendar_object(value: object) -> bool:
    """Whether a value is one of the package's own calendars."""
    package = sys.modules.get("holidays")
    return package is not None and isinstance(value, package.HolidayBase)


def release() -> str:
    """The version of the package that this process uses. It is empty if there is none."""
    try:
        from holidays.version import __version__
    except ModuleNotFoundError:
        return ""
    return __version__


@lru_cache(maxsize=1024)
def checked_name(name: str) -> str:
    """A name such as "DE", "US-CA" or "NYSE", as it is stored."""
    code, dash, part = name.partition("-")
    code = code.upper()
    whole = _calendar(code) if re.fullmatch("[A-Z][A-Z0-9]{1,7}", code) else None
    if whole is None:
        raise InvalidValue(
            f"holidays: {shown(name)} is not a calendar of the holidays package. Give the code of a country "
            '("DE"), a subdivision ("US-CA") or a market ("NYSE"), a date, or a list of them.'
        )
    if not dash:
        return code
    known = {each: each for each in whole.subdivisions} | dict(whole.subdivisions_aliases)
    for spelling, subdivision in known.items():
        if spelling.lower() == part.lower():
            return f"{code}-{subdivision}"
    choices = f"It has {', '.join(whole.subdivisions)}" if whole.subdivisions else f"Give {code!r} alone"
    raise InvalidValue(f"holidays: {code} has no subdivision {shown(part)}. {choices}.")


@lru_cache(maxsize=1024)
def weekend(name: str) -> frozenset[int]:
    """A calendar's days off, with Monday as 0."""
    return frozenset(_year(name, _WEEKEND_YEAR).weekend)


@lru_cache(maxsize=65_536)
def is_holiday(names: tuple[str, ...], day: int) -> bool:
    """Whether any of these calendars has a holiday on a day."""
    year = date_of(day).year
    return any(day in _known(name, year).holidays for name in names)


@lru_cache(maxsize=65_536)
def is_working_weekend(names: tuple[str, ...], days_off: frozenset[int], day: int) -> bool:
    """Whether all of these calendars have made a day of their weekend a working day, as China and Hungary do."""
    year = date_of(day).year
    # A day that makes up for a holiday is listed under the holiday's year, which may be the one before or after.
    return all(
        weekend(name) == days_off and any(day in _known(name, each).working for each in (year, year - 1, year + 1))
        for name in names
    )


@lru_cache(maxsize=1024)
def last_year(name: str) -> int:
    """The last year for which the installed package has a calendar's holidays."""
    return _year(name, _WEEKEND_YEAR).end_year


class _Known(NamedTuple):
    holidays: frozenset[int]
    working: frozenset[int]


@lru_cache(maxsize=16_384)
def _known(name: str, year: int) -> _Known:
    calendar = _year(name, year)
    return _Known(frozenset(map(day_of, calendar)), frozenset(map(day_of, calendar.weekend_workdays)))


def _year(name: str, year: int) -> HolidayBase:
    """A new object each time, since looking a date up in one changes it, and threads would share it."""
    code, _, subdivision = name.partition("-")
    calendar = _calendar(code, subdivision or None, year)
    assert calendar is not None
    return calendar


def _calendar(code: str, subdivision: str | None = None, year: int | None = None) -> HolidayBase | None:
    try:
        import holidays
    except ModuleNotFoundError:
        raise ConfigurationError(
            f"holidays={code!r} needs the holidays package. Run: pip install 'tickonce[holidays]'"
        ) from None
    for load in (holidays.country_holidays, holidays.financial_holidays):
        # The package looks a code up among all of its names, so one such as "MON" finds a number and calls it.
        with suppress(NotImplementedError, TypeError):
            return load(code, subdiv=subdivision, years=year)
    return None
