"""When a silence becomes a problem."""

import pytest

from tickonce.policy import problems
from tickonce.policy.formats import Attempt, Failure, Pause
from tickonce.policy.names import Lane
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.stores.contract import NEVER

NOT_OVERDUE, QUARTER_HOUR = -1, 900_000


@pytest.mark.parametrize(
    ("lane", "pauses", "through"),
    [
        (Lane("job"), (), 900),
        (Lane("job", "failing"), (), 900),
        (Lane("job", "unreadable"), (), NOT_OVERDUE),
        (Lane("job", spent=True), (), NOT_OVERDUE),
        (Lane("job", manual=True, spent=True), (), NOT_OVERDUE),
        (Lane("job"), (Pause(1),), NOT_OVERDUE),
        (Lane("job"), (Pause(1, 901),), NOT_OVERDUE),
        (Lane("job"), (Pause(1, 900),), 900),
        (Lane("job", manual=True), (Pause(1),), 900),
    ],
)
def test_a_lane_is_overdue_after_its_grace_which_starts_again_after_a_pause(lane, pauses, through):
    assert problems.overdue_through(lane, Rules(grace=100), pauses, 1000) == through


@pytest.mark.parametrize(
    ("fields", "missed", "job_pauses", "since"),
    [
        ({}, "all", (), 600),
        ({}, "latest", (), NEVER),
        ({"failure": Failure("failing", 9, 5, "schedule", "")}, "all", (), 600),
        ({"failure": Failure("failing", 9, 5, "schedule", "", held=True)}, "all", (), NEVER),
        ({"pauses": (Pause(1, 700),)}, "all", (), 800),
        ({}, "all", (Pause(1, 700),), 800),
        ({}, "all", (Pause(1),), NEVER),
    ],
)
def test_when_a_busy_schedule_falls_behind(fields, missed, job_pauses, since):
    behind = problems.behind_since(Schedule(next=500, **fields), Rules(missed=missed, grace=100), job_pauses)
    assert min(behind, NEVER) == since


@pytest.mark.parametrize(
    ("next_tick", "timeout", "since"),
    [
        (500, 30, 130),
        (500, None, 100 + QUARTER_HOUR),
        (None, None, 100 + QUARTER_HOUR),
        (4 * QUARTER_HOUR, None, 4 * QUARTER_HOUR),
    ],
)
def test_when_a_run_is_stuck(next_tick, timeout, since):
    rules = Rules(timeout=timeout)
    assert problems.stuck_since(Schedule(next=next_tick, running=Attempt(5, started_at=100)), rules) == since
    assert problems.stuck_since(Schedule(next=next_tick), rules) == NEVER
