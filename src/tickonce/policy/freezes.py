"""Which of a frozen worker's leases its helper renews. A call holds the GIL there, and may never let go.

All of them are renewed for a bounded time, and then go to other workers. The exception is a run that may hold the GIL
itself. Handed on, an endless call would freeze one worker after another, which guarantee 12 rules out.
"""

from collections.abc import Set
from typing import Final

STUCK_LEASES: Final = 3
"""After this many leases, the freeze is a problem."""

RENEWED_LEASES: Final = 10


def threads_to_keep(threads: Set[int], holders: Set[int]) -> Set[int]:
    """The threads whose runs stay past the bound. If none holds the GIL, any may have passed the call to another."""
    return threads & holders or threads
