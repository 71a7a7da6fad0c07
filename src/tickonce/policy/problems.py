"""When a silence becomes a problem."""

from typing import Final

from tickonce.policy import misfits
from tickonce.policy.formats import Pause
from tickonce.policy.names import Lane
from tickonce.policy.pauses import is_paused
from tickonce.policy.records import Runnable
from tickonce.policy.rules import Rules
from tickonce.stores.contract import NEVER

STUCK_AFTER: Final = 900_000
TAKEOVER_ALLOWANCE: Final = 2_000
"""How long after its end a lease that nobody takes over becomes a problem."""


def overdue_through(lane: Lane, rules: Rules, pauses: tuple[Pause, ...], now: int) -> int:
    """Records of this lane that woke at or before this time should have been started by now."""
    if lane.spent or lane.health == "unreadable":
        return -1
    through = now - (min(rules.grace, misfits.PROBLEM_AFTER) if lane.unfit else rules.grace)
    if not lane.manual and (is_paused(pauses) or any(pause.until > through for pause in pauses)):
        return -1  # the grace starts again when a pause ends
    return through


def behind_since(body: Runnable, rules: Rules, job_pauses: tuple[Pause, ...]) -> int:
    """When a schedule that is busy with earlier ticks became overdue. Only `missed="all"` can fall behind."""
    if rules.missed != "all" or (body.failure is not None and body.failure.held):
        return NEVER
    return max((body.next_tick_due, *(pause.until for pause in body.pauses + job_pauses))) + rules.grace


def stuck_since(body: Runnable, rules: Rules) -> int:
    """When the running attempt became, or will become, stuck."""
    if body.running is None:
        return NEVER
    if rules.timeout is not None:
        return body.running.started_at + rules.timeout
    # With no next tick to wait (a one-shot, a countdown from the finish), a hang would otherwise never show.
    waits_from = body.next_tick_due if body.next_tick_due < NEVER else 0
    return max(body.running.started_at + STUCK_AFTER, waits_from)
