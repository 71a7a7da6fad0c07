"""What a handler raises to decide about retries itself."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Final

from tickonce.errors import InvalidValue, TickonceError
from tickonce.registry.limits import Limit
from tickonce.values.checks import shown
from tickonce.values.times import Duration, duration_ms, format_duration, iso, to_ms

LONGEST_DELAY: Final = 3650 * 86_400_000
LONGEST_CLOSING: Final = 86_400_000
"""No control opens a limit again, so one wrong answer from an API must not stop all who share it for good."""


class Retry(TickonceError):
    """Try this tick again, using up none of the job's `retries`. It is no failure.

    `after` is a duration, a time, or the value of a `Retry-After` header. By default it is the job's first `backoff`.
    With `limit`, which is one of the job's, nothing else starts under that limit until then, or for a day at most.
    """

    def __init__(self, after: Duration | datetime | None = None, *, limit: Limit | None = None) -> None:
        if not isinstance(limit, Limit | None):
            raise InvalidValue(f"limit={shown(limit)} is not a Limit. Pass the one that the job is declared with.")
        super().__init__(after)
        self.after, self.limit = after, limit
        after = _from_header(after) if isinstance(after, str) else after
        self._at = to_ms(after, "after") if isinstance(after, datetime) else None
        self._delay = (
            None if after is None or isinstance(after, datetime) else duration_ms(after, "after", allow_zero=True)
        )
        if (self._delay or 0) > LONGEST_DELAY:
            raise InvalidValue(
                f"after={shown(self.after)} is over ten years. "
                "If it is a time in seconds since 1970, pass datetime.fromtimestamp(seconds, UTC)."
            )

    def __str__(self) -> str:
        if self._at is not None:
            return f"Put off until {iso(self._at)}."
        return "Put off." if self._delay is None else f"Put off for {format_duration(self._delay)}."

    def due_ms(self, now: int) -> int | None:
        """When the tick is to run again, in milliseconds since 1970, or None for the job's `backoff`."""
        return self._at if self._delay is None else now + self._delay


class Fail(TickonceError):
    """Fail this tick for good, whatever `retries` are left."""


def _from_header(text: str) -> Duration | datetime | None:
    """A header may be empty, or repeated with commas, or have any of HTTP's three forms of a date."""
    if not (first := text.partition(",")[0].strip()) or first.replace(".", "", 1).isdecimal():
        return float(first) if first else None
    if first[0].isalpha():
        from email.utils import parsedate_to_datetime

        with suppress(ValueError):
            time = parsedate_to_datetime(text)
            return time.replace(tzinfo=time.tzinfo or UTC)
    return text


def verdict_in(error: BaseException | None) -> Retry | Fail | None:
    """A `TaskGroup` wraps what its tasks raise. It counts only if they all say the same."""
    if isinstance(error, BaseExceptionGroup):
        found = [verdict_in(each) for each in error.exceptions]
        return found[0] if len({type(each) for each in found}) == 1 else None
    return error if isinstance(error, Retry | Fail) else None
