"""When a silence becomes a problem."""

from typing import Final

from tickonce.policy import misfits
from tickonce.policy.draft import next_tick_due
from tickonce.policy.formats import Pause, Schedule, is_paused
from tickonce.policy.names import Lane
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


def behind_since(schedule: Schedule, rules: Rules, job_pauses: tuple[Pause, ...]) -> int:
    """When a schedule that is busy with earlier ticks became overdue. Only `missed="all"` can fall behind."""
    if rules.missed != "all" or (schedule.failure is not None and schedule.failure.held):
        return NEVER
    return max((next_tick_due(schedule), *(pause.until for pause in schedule.pauses + job_pauses))) + rules.grace


def stuck_since(schedule: Schedule, rules: Rules) -> int:
    """When the running attempt became, or will become, stuck."""
    if schedule.running is None:
        return NEVER
    if rules.timeout is not None:
        return schedule.running.started_at + rules.timeout
    # With no next tick to wait (a one-shot, a countdown from the finish), a hang would otherwise never show.
    waits_from = next_tick_due(schedule) if next_tick_due(schedule) < NEVER else 0
    return max(schedule.running.started_at + STUCK_AFTER, waits_from)
