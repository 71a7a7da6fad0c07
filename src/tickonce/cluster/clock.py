"""Every reading of time that decides something. The local wall clock is never read."""

import time
from collections.abc import Callable
from typing import Final

from msgspec import Struct

DRIFT: Final = 0.2
"""How many milliseconds a second two clocks may move apart."""

_WIDEST: Final = 50
"""When the bounds on the store's time are more milliseconds apart than this, the store is asked again."""


class Reading(Struct, gc=False):
    """Two times between which the store's clock is."""

    now: int
    ceiling: int

    def after(self, delay: int) -> int:
        """The store's time a delay from now, never early. With no delay, a time that is already due."""
        return self.ceiling + delay if delay else self.now


class Clock:
    """This process's monotonic time, and the store's time.

    The store reads its time between a request and its reply, so each answer bounds the difference between the two.
    """

    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    sleep: Callable[[float], None] = staticmethod(time.sleep)

    def __init__(self) -> None:
        # The store's time minus the monotonic clock lies between two bounds, as of a monotonic time.
        self._bounds = (0.0, 0.0, float("-inf"))

    def observe(self, now: int, sent: float) -> None:
        """Take in the time that came with an answer, for a request sent at monotonic time `sent`."""
        received = self.monotonic()
        low, high = now - received * 1000, now + 1 - sent * 1000
        old_low, old_high, as_of = self._bounds
        drift = (received - as_of) * DRIFT
        both_low, both_high = max(low, old_low - drift), min(high, old_high + drift)
        if both_low <= both_high:
            self._bounds = (both_low, both_high, received)
        elif sent >= as_of:  # the store's clock was set, and this answer is certainly the later one
            self._bounds = (low, high, received)

    @property
    def is_fresh(self) -> bool:
        low, high, as_of = self._bounds
        return self.monotonic() - as_of < 2 and high - low < _WIDEST

    def now(self) -> int:
        """A time that the store's clock has reached."""
        return int(self._bounds[0] + self.monotonic() * 1000)

    def ceiling(self) -> int:
        """A time that the store's clock has not passed, from which a delay can be counted."""
        return int(self._bounds[1] + self.monotonic() * 1000) + 1

    def seconds_until(self, moment: int) -> float:
        return (moment - self._bounds[0]) / 1000 - self.monotonic()
