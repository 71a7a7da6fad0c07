"""Durations, instants and zones: from what users write to integer milliseconds, and back."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from tickonce.errors import InvalidValue
from tickonce.values.checks import shown

Duration = float | timedelta | str
"""Seconds, a `timedelta`, or text such as "250ms", "90s", "1h30m" or "7d"."""

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_UNIT_WORDS = "(?:week|day|hour|hr|minute|min|second|sec)s?"
_TERM = rf"([0-9]+(?:\.[0-9]+)?|\.[0-9]+) *({_UNIT_WORDS}|ms|[wdhms]) *"
_LONGEST = 36_525 * DAY
_LONGEST_TEXT = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# These are known by name, because some zones with daylight saving also return an offset when given no date.
_FIXED_OFFSETS = ("pytz._FixedOffset", "dateutil.tz.tz.tzutc", "dateutil.tz.tz.tzoffset")

END = (datetime(9001, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND
"""The first millisecond past the years that tickonce handles."""


def duration_ms(value: Duration, what: str, *, allow_zero: bool = False) -> int:
    """A duration in whole milliseconds. `what` names it in the error."""
    ms = _exact_ms(value)
    if ms is None:
        fault = 'is not a duration. Give seconds, a timedelta, or text with a unit (ms, s, m, h, d, w) such as "1h30m"'
    elif ms < 0:
        fault = "is negative. Give a length of time from now on"
    elif ms > _LONGEST:
        fault = "is over 100 years. Give a shorter duration; a number counts seconds"
    elif ms < 1 and not (allow_zero and ms == 0):
        fault = f"is too short. Give {'0 or ' if allow_zero else ''}at least 1ms"
    else:
        return round(ms)
    raise InvalidValue(f"{what}: {shown(value)} {fault}.")


def _exact_ms(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value / _MILLISECOND
    if isinstance(value, float):
        return value * SECOND if math.isfinite(value) else None
    if isinstance(value, int) and not isinstance(value, bool):
        return value * SECOND
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT and re.fullmatch(f" *-?(?:{_TERM})+", value):
        total = sum(float(number) * _UNITS.get(unit, _UNITS[unit[0]]) for number, unit in re.findall(_TERM, value))
        return -total if "-" in value else total
    return None


@lru_cache(maxsize=1024)  # each run's line in the log needs one
def format_duration(ms: int) -> str:
    """Milliseconds as text that `duration_ms` reads back, such as "1h30m"."""
    text, rest = "", abs(ms)
    for unit in ("d", "h", "m", "s", "ms"):
        number, rest = divmod(rest, _UNITS[unit])
        if number:
            text += f"{number}{unit}"
    return f"-{text}" if ms < 0 else text or "0s"


def roughly(ms: float) -> str:
    """A length of time in its two largest units, from a second up, such as "3m 20s"."""
    largest = next((size for size in (DAY, HOUR, MINUTE) if ms >= size), SECOND)
    step = {DAY: HOUR, HOUR: MINUTE}.get(largest, SECOND)
    return re.sub(r"(?<=[dhm])(?=\d)", " ", format_duration(max(int(ms // step) * step, SECOND)))


def to_ms(dt: datetime, what: str) -> int:
    """An aware datetime as milliseconds since 1970, rounded up so that nothing starts early."""
    if not isinstance(dt, datetime):
        raise InvalidValue(f"{what}: {shown(dt)} is not a datetime. Give one with a zone, such as datetime.now(UTC).")
    if dt.utcoffset() is None:
        raise InvalidValue(
            f"{what}: {dt.isoformat()} has no time zone, so replicas could read it differently. "
            'Give it one, such as tzinfo=UTC or tzinfo=ZoneInfo("Europe/Paris").'
        )
    ms = -((_EPOCH - dt) // _MILLISECOND)
    if not 0 <= ms < END:
        raise InvalidValue(f"{what}: {dt.isoformat()} is out of range. Give a time in the years 1970 to 9000.")
    return ms


def to_ms_rounded_down(dt: datetime, what: str) -> int:
    """An aware datetime as the millisecond since 1970 in which it lies."""
    return to_ms(dt, what) - bool(dt.microsecond % 1000)


def from_ms(ms: int, tz: tzinfo = UTC) -> datetime:
    """Milliseconds since 1970 as an aware datetime in `tz`."""
    return (_EPOCH + _MILLISECOND * ms).astimezone(tz)


@lru_cache(maxsize=256)  # the runs of a burst all have one tick in their ids
def iso(ms: int) -> str:
    """An instant as "2027-01-05T03:11:00Z", with a fraction only where it has milliseconds."""
    return from_ms(ms).isoformat(timespec="milliseconds" if ms % SECOND else "seconds").replace("+00:00", "Z")


def zone(name_or_tzinfo: str | tzinfo) -> tzinfo:
    """The zone for an IANA name, "UTC", a fixed offset such as "+02:00", or a `tzinfo` that has such a name."""
    return _load(name_or_tzinfo if isinstance(name_or_tzinfo, str) else _name_of(name_or_tzinfo))


def zone_name(name_or_tzinfo: str | tzinfo) -> str:
    """The checked name of a zone, fit to store: `zone` gives the zone back on any machine."""
    return _checked_name(name_or_tzinfo if isinstance(name_or_tzinfo, str) else _name_of(name_or_tzinfo))


@lru_cache(maxsize=2048)
def _checked_name(name: str) -> str:
    return _name_of(_load(name))


def _name_of(tz: object) -> str:
    if tz is UTC:
        return "UTC"
    if isinstance(tz, timezone):
        return (
            datetime.min.replace(tzinfo=tz).isoformat().removeprefix(datetime.min.isoformat()).replace("+00:00", "UTC")
        )
    if isinstance(tz, tzinfo):
        if isinstance(name := getattr(tz, "key", None) or getattr(tz, "zone", None), str):  # zoneinfo's, or pytz's
            return name
        if f"{type(tz).__module__}.{type(tz).__name__}" in _FIXED_OFFSETS:
            return _name_of(timezone(tz.utcoffset(None) or timedelta()))
    raise InvalidValue(f'tz: {shown(tz)} has no name to store. Give a name such as "Europe/Paris", or a ZoneInfo.')


@lru_cache(maxsize=2048)
def _load(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if re.fullmatch(r"[+-]([01][0-9]|2[0-3]):[0-5][0-9]", name):
        return timezone(datetime.strptime(name, "%z").utcoffset() or timedelta())
    if name in _iana_names():
        from zoneinfo import ZoneInfo

        return ZoneInfo(name)
    raise InvalidValue(f"tz: {shown(name)} is not a time zone. {_zone_advice(name)}")


@lru_cache(maxsize=1)
def _iana_names() -> frozenset[str]:
    # Not whatever ZoneInfo can open: "localtime", or "europe/paris" on macOS, would differ between replicas.
    import pkgutil

    return frozenset((pkgutil.get_data("tzdata", "zones") or b"").decode().split())


def _zone_advice(name: str) -> str:
    from difflib import get_close_matches

    spellings = {part.lower(): known for known in sorted(_iana_names()) for part in (known, known.split("/")[-1])}
    spellings["utc"] = "UTC"
    for close in get_close_matches(name[:_LONGEST_TEXT].lower().replace(" ", "_"), spellings, n=1, cutoff=0.8):
        return f'Did you mean "{spellings[close]}"?'
    return 'Give an IANA name such as "Europe/Paris", "UTC", or an offset such as "+02:00".'
