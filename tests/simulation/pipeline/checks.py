"""Playing a scenario, and what must then be true."""

import logging
from collections import defaultdict
from itertools import chain, pairwise

import pytest

from tests.simulation.pipeline.world import AWAITED, KEYS, LEASE, PARENTS, PUT_OFF, RAISED, RETRIES, World, args_of
from tickonce import LeaseLost, StoreUnavailable
from tickonce.policy.names import parse_lane
from tickonce.stores.contract import NEVER
from tickonce.values.times import to_ms


def simulate(setup, steps, tell=print):
    world = World(setup)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.getLogger("tickonce"), "disabled", True)
        try:
            for step in steps:
                world.take(step)
            catch_up(world)
            check_errors(world)
            check_limit(world)
            check_verdicts(world)
            check_steps(world)
            check_reports(world)
            check_nothing_has_leaked(world)
        except BaseException:
            tell("\n".join(world.story))
            raise


def catch_up(world):
    """End the faults, and let the workers catch up."""
    world.say("The faults end.")
    if not world.replicas:
        world.boot(0)
    busy_at, limit = world.now, world.now + 900_000  # a suspect may sit out for ten minutes
    while world.now < busy_at + LEASE:  # after which no dead worker has a share
        world.serve()
        if left := [record for record in world.records() if has_work(record)]:
            busy_at = world.now
        assert world.now < limit, f"it never ends: {left}"
        world.wait(1300)


def has_work(record):
    is_letter = "\t " in record.key
    return record.lease_until or is_letter or (record.due_at < NEVER and not parse_lane(record.lane).spent)


def tick_of(run):
    return run.job, run.key, to_ms(run.scheduled_at, "tick")


def check_limit(world):
    running, most, window, limited, each_team = world.setup
    starts = [start for start in world.starts if start.job in limited]
    for start in starts if running else ():
        assert start.beside < running, f"too many ran beside {start}"
    for first, last in zip(starts, starts[most:], strict=False) if most else ():
        assert last.at - first.at >= window, f"too many started from {first} to {last}"
    running, most = each_team or (None, None)
    for team in (0, 1):
        own = [start for start in starts if start.args["team"] == team]
        for start in own if running else ():
            assert start.beside_in_team < running, f"too many of its team ran beside {start}"
        for first, last in zip(own, own[most:], strict=False) if most else ():
            assert last.at - first.at >= 1000, f"too many of a team started from {first} to {last}"


def check_reports(world):
    """Once a report has started, the jobs that it waits for add no row for a tick up to its own."""
    history = world.history()
    for start in world.starts:
        if start.job == "report":
            late = [run.id for run in history[start.rows :] if run.job in AWAITED and tick_of(run)[2] <= start.tick]
            assert not late, f"{start} did not wait for {late}"


def check_verdicts(world):
    """Each tick goes on until it succeeds, raises `Fail` or has used up its retries, and no further."""
    starts, rows = {}, defaultdict(list)
    for start in world.starts:
        assert starts.setdefault((start.job, start.key, start.tick, start.attempt), start) is start, f"twice: {start}"
    for run in world.history():
        rows[tick_of(run)].append(run)
    assert {tick for tick in rows if not PARENTS[tick[0]]} == set(world.due)
    for tick, runs in rows.items():
        assert [run.attempt for run in runs] == list(range(1, len(runs) + 1))
        failures = 0
        for run in runs:
            start, following = starts.get((*tick, run.attempt)), starts.get((*tick, run.attempt + 1))
            if run.status == "lost":
                is_last = False
            elif "died" in (run.error or ""):
                is_last = True
            else:
                assert run.status == {"retry": "deferred", "fail": "failed"}.get(start.result, start.result)
                failures += start.result == "failed"
                is_last = start.result in ("succeeded", "fail") or failures > RETRIES
            assert is_last == (run is runs[-1]), f"{run.id} has {[each.status for each in runs]}"
            if run.status == "deferred" and following:
                assert following.at >= start.ended_at + PUT_OFF, f"too soon: {following}"


def check_steps(world):
    """Each success has one step of each follower, with its key, time and args, after it and in its order."""
    history = world.history()
    successes = {tick_of(run): index for index, run in enumerate(history) if run.status == "succeeded"}
    for job, parent in PARENTS.items():
        for key in KEYS if parent else ():
            expected = [(job, key, at) for *schedule, at in successes if schedule == [parent, key]]
            ticks = [tick_of(run) for run in history if (run.job, run.key) == (job, key)]
            assert [tick for before, tick in pairwise([None, *ticks]) if tick != before] == expected, (
                f"wrong steps: {ticks}"
            )
    for start in world.starts:
        if parent := PARENTS[start.job]:
            assert successes[parent, start.key, start.tick] < start.rows, f"before its parent: {start}"
        assert start.args == args_of(start.key)


def check_errors(world):
    for error in chain(*world.errors):
        if not isinstance(error, LeaseLost | StoreUnavailable) and error not in RAISED.values():
            raise error


def check_nothing_has_leaked(world):
    in_teams = [2 * bound for bound in world.setup.each_team or () if bound]
    before, full = len(world.starts), min((*filter(None, world.setup[:2]), *in_teams))
    world.add(2 * full + 2)
    world.serve(ending=False)
    assert len(world.starts) - before == full, "the limit is not reached again"
