"""Slowing down whoever tries many wrong tokens."""

from collections import OrderedDict
from threading import Lock
from time import monotonic
from typing import Final

from fastapi import HTTPException

FREE: Final = 10
SECONDS_EACH: Final = 1.0
LONGEST_WAIT: Final = 5.0
_ADDRESSES: Final = 10_000


class Guesses:
    """After a few wrong tokens, an address gets one answer a second.

    The right token waits its turn too, since a quick answer would tell a guesser what the slow ones hold back.
    """

    def __init__(self) -> None:
        self._paid_at: OrderedDict[str, float] = OrderedDict()
        """When each address will have served the time for its wrong tokens."""
        self._lock = Lock()

    def wait_for(self, address: str, *, is_wrong: bool) -> float:
        """Count a try, and return the seconds to hold back its answer. Raises 429 if too many are held back."""
        with self._lock:
            now = monotonic()
            paid_at = max(self._paid_at.get(address, now), now)
            wait = max(0, paid_at - now - FREE * SECONDS_EACH)
            if wait > LONGEST_WAIT:
                detail = "Too many wrong tokens have come from this address. Wait a few seconds, and try again."
                raise HTTPException(429, detail, {"Retry-After": f"{LONGEST_WAIT:.0f}"})
            if is_wrong:
                self._paid_at[address] = paid_at + SECONDS_EACH
                self._paid_at.move_to_end(address)
                if len(self._paid_at) > _ADDRESSES:
                    self._paid_at.popitem(last=False)
            return wait
