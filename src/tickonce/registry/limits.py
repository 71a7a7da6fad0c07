"""`Limit`, as users write it."""

import re
from typing import Final

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.policy.formats import StoredLimit
from tickonce.policy.names import SEPARATOR
from tickonce.values.checks import check_count, check_text, shown
from tickonce.values.times import duration_ms

SHORTEST_WINDOW: Final = 100
LONGEST_WINDOW: Final = 31 * 86_400_000

_RATE: Final = re.compile(r"\s*([0-9][0-9_,]{0,12})\s*(?:/|per )\s*([0-9.]*)\s*(\S{1,20})\s*", re.ASCII)
_UNITS: Final = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h", "day": "d"}


class Limit(Struct, frozen=True, kw_only=True):
    """A bound on a job's runs in the whole cluster. Jobs that give one name share it.

    Args:
        running: The most handlers under way at once.
        rate: The most starts in any stretch of time, such as "100/1m" or "10/s".
        name: With none, each job that has this limit counts alone.
    """

    running: int | None = None
    rate: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.running is None and self.rate is None:
            raise InvalidValue('A Limit needs running=, rate= or both, as in Limit(running=5, rate="100/1m").')
        stored_limit(self, "")


def stored_limit(limit: Limit, job: str) -> StoredLimit:
    if not isinstance(limit, Limit):
        raise InvalidValue(f"limit={shown(limit)} is not a Limit. Write limit=Limit(running=5).")
    key = SEPARATOR + job if limit.name is None else check_text(limit.name, "A limit's name", 200)
    running = None if limit.running is None else check_count(limit.running, "running", maximum=1_000_000)
    return StoredLimit(key, running) if limit.rate is None else StoredLimit(key, running, *_read_rate(limit.rate))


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
