"""Real workers, policy and store on a virtual clock, under faults, against a model of the promises.

The examples are the same on every run. `TICKONCE_SIMULATIONS=5000` tries that many new ones for each test instead.
"""

import logging
import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, note, settings

from tests.simulation import operators
from tests.simulation.journal import KEYS, LEASE, START, Recorded
from tests.simulation.model import MOST_DEATHS, Model
from tests.simulation.scenarios import scenarios
from tests.simulation.world import JOB, NAMESPACE, World, timetable_of
from tickonce.stores.contract import HistoryQuery

MORE = int(os.environ.get("TICKONCE_SIMULATIONS", 0))

simulation = settings(
    max_examples=MORE or 300,
    derandomize=not MORE,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)

pytestmark = pytest.mark.timeout(0 if MORE else 600)  # shrinking a failure may take minutes


@simulation
@given(scenarios(redeploys=False))
def test_one_release_keeps_every_promise(scenario):
    simulate(*scenario)


@simulation
@given(scenarios(redeploys=True))
def test_redeploys_keep_every_promise(scenario):
    simulate(*scenario)


def simulate(release, steps):
    world = World(release)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.getLogger("tickonce"), "disabled", True)
        try:
            world.boot(0)
            for step in steps:
                world.take(step)
            settle(world)
            Model(world.journal, world.now).check()
            check_all_is_settled(world)
        except BaseException:
            note("\n".join(f"{(time - START) / 1000:9.3f}  {line}" for time, line in world.story))
            raise
    return world


def settle(world):
    """End the faults: one release is left, nothing is paused or held, and every handler succeeds."""
    world.say("The faults end.")
    for slot, replica in list(world.replicas.items()):
        if replica.release != world.release:
            world.kill(slot)
    if not world.replicas:
        world.boot(0)
    world.serve(LEASE + 2000)
    for replica in world.replicas.values():
        replica.beat()
    for _ in range(2):  # an old failure may yet hold its schedule, once its retry is dropped
        for key in (None, *KEYS):
            operators.resume(world, key, None, None)
        operators.end_holds(world)
        world.serve(LEASE + 5000)
        if any(isinstance(e, Recorded) and e.status == "lost" and e.attempt >= MOST_DEATHS for e in world.journal):
            world.serve(600_000)  # a suspect may sit out for this long
    world.serve(50_000)


def check_all_is_settled(world):
    for record in world.records():
        assert not record.lease_until and record.due_at > world.now, f"it is still held or due: {record}"
        assert "\t" not in record.key.replace("\t!", ""), f"an overlapping tick's record is left: {record}"
    for replica in world.replicas.values():
        world.check_errors(replica)
        assert replica.table.is_idle(), f"{replica.id} still holds something"
        assert not any(replica.slots.busy.values()), f"{replica.id} has miscounted its free slots"

    stored = world.store.history(NAMESPACE, HistoryQuery(job=JOB, limit=100_000))
    journaled = [entry for entry in world.journal if isinstance(entry, Recorded)]
    assert Counter((row.tick, row.status) for row in stored) == Counter((row.tick, row.status) for row in journaled)

    times, _ = world.release
    if times is not None:
        assert world.job.get().timetable == timetable_of(times).in_zone("UTC"), "the last release does not rule"
