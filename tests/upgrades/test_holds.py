"""A hold that this release has ended, in a schedule that the last release then runs."""

from tests.upgrades.releases import MAIN
from tests.upgrades.turns import Turns

DECLARE = """
@scheduler.job("sync", on_failure="hold")
def sync(run):
    assert run.scheduled_at.day > 1
"""


def test_the_last_release_runs_the_tick_that_a_hold_has_left(released):
    turns = Turns()
    ending = """
sync.schedule(daily("09:00"), key="k")
harness.advance("3d", raise_errors=False)
scheduler.dismiss(sync.get("k").failed_run_id)
"""
    turns.take(MAIN, DECLARE + ending)
    running = """
assert sync.get("k").status == "scheduled"
assert [run.scheduled_at.day for run in harness.advance("1d")] == [3, 4]
"""
    turns.take(released, DECLARE + running)
