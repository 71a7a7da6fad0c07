"""`Limit`, as users write it."""

import re
from collections.abc import Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from tickonce.errors import InvalidValue
from tickonce.policy.formats import StoredLimit
from tickonce.policy.limits import name_of
from tickonce.policy.names import SEPARATOR
from tickonce.values.checks import check_count, check_text, shown
from tickonce.values.times import duration_ms

SHORTEST_WINDOW: Final = 100
LONGEST_WINDOW: Final = 31 * 86_400_000
MOST_LIMITS: Final = 10

_RATE: Final = re.compile(r"\s*([0-9][0-9_,]{0,12})\s*(?:/|per )\s*([0-9.]*)\s*(\S{1,20})\s*", re.ASCII)
_UNITS: Final = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h", "day": "d"}


class Limit(Struct, frozen=True, kw_only=True):
    """A bound on a job's runs in the whole cluster. Jobs that give one name share it.

    Args:
        running: The most handlers under way at once.
        rate: The most starts in any stretch of time, such as "100/1m" or "10/s".
        name: With none, each job that has this limit counts alone.
        per: The name of an arg, such as "tenant". Each of its values is then counted apart.
    """

    running: int | None = None
    rate: str | None = None
    name: str | None = None
    per: str | None = None

    def __post_init__(self) -> None:
        if self.running is None and self.rate is None:
            raise InvalidValue('A Limit needs running=, rate= or both, as in Limit(running=5, rate="100/1m").')
        _stored(self, "")


def stored_limits(given: Limit | Sequence[Limit], job: str) -> list[StoredLimit]:
    limits = [given] if isinstance(given, Limit) else given
    if not isinstance(limits, list | tuple) or not all(isinstance(limit, Limit) for limit in limits):
        raise InvalidValue(f"limit={shown(given)} is not a Limit or a list of them. Write limit=Limit(running=5).")
    if len(limits) > MOST_LIMITS:
        raise InvalidValue(f"limit= lists {len(limits)} limits. Give job {job!r} at most {MOST_LIMITS}.")
    stored: list[StoredLimit] = []
    for limit in dict.fromkeys(limits):
        own = _stored(limit, job)
        if limit.name is None and (rank := sum(not name_of(each) and each.per == own.per for each in stored)):
            own = replace(own, key=f"{own.key}{SEPARATOR}{rank}")  # such as 10 a second, and also 1,000 an hour
        if any(each.key == own.key for each in stored):
            raise InvalidValue(f"Job {job!r} has two limits named {own.key!r}. Give each a name of its own.")
        stored.append(own)
    return stored


def is_stored_as(limit: Limit, stored: StoredLimit) -> bool:
    return limit.name == name_of(stored) and replace(_stored(limit, ""), key=stored.key) == stored


def _stored(limit: Limit, job: str) -> StoredLimit:
    if limit.per is not None and not (isinstance(limit.per, str) and limit.per.isidentifier()):
        raise InvalidValue(f'per={shown(limit.per)} is not the name of an arg. Write per="tenant", for example.')
    own_key = SEPARATOR.join(("", job, f"per {limit.per}") if limit.per else ("", job))
    key = own_key if limit.name is None else check_text(limit.name, "A limit's name", 200)
    running = None if limit.running is None else check_count(limit.running, "running", maximum=1_000_000)
    starts, window = (None, 0) if limit.rate is None else _read_rate(limit.rate)
    return StoredLimit(key, running, starts, window, limit.per or "")


def _read_rate(rate: object) -> tuple[int, int]:
    advice = 'Write a count and a time, such as "100/1m", "10/s" or "5000/1h".'
    if not isinstance(rate, str) or not (match := _RATE.fullmatch(rate)):
        raise InvalidValue(f"rate={shown(rate)} is not a rate. {advice}")
    count, number, unit = match.groups()
    try:
        window = duration_ms(f"{number or 1}{_UNITS.get(unit.removesuffix('s'), unit)}", "rate")
    except InvalidValue:
        raise InvalidValue(f"rate={shown(rate)} has no length of time after its count. {advice}") from None
    if not SHORTEST_WINDOW <= window <= LONGEST_WINDOW or not re.fullmatch(r"[1-9]\d*|[1-9]\d{0,2}([_,]\d{3})+", count):
        raise InvalidValue(f"rate={shown(rate)} needs a whole count above 0, and a time from 100ms to 31d. {advice}")
    return int(re.sub(r"\D", "", count)), window
