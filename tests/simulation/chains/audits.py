"""What the public API must say at any moment."""

from collections import Counter

from tests.simulation.chains.model import FIRST, ROLES


def audit(world):
    problems = world.client.problems()
    for role in ROLES:
        if role not in world.model.removed:
            check_failures(world, role, problems)
    for line in world.model.lines.values():
        if line.role != FIRST:
            check_queue(world, line)
    for name in world.gone:
        left = [*world.client.schedules(name), *world.client.history(name), *(p for p in problems if p.job == name)]
        assert not left, f"{name} is gone, but has {left}"


def check_failures(world, role, problems):
    """Problems are the unresolved failures. One whose tick is on its way again need not be offered for a retry."""
    failures = [(line, tick) for line in world.model.lines_of(role) for tick in line.failures]
    unresolved = {world.id_of(line, tick) for line, tick in failures}
    idle = {world.id_of(line, tick) for line, tick in failures if not line.debts(tick)}
    offered = world.job(role).retry_failed(dry_run=True)
    assert len(set(offered)) == len(offered), f"a failure is offered twice: {offered}"
    assert not (extra := set(offered) - unresolved), f"offered for a retry, but resolved: {extra}"
    assert not (hidden := idle - set(offered)), f"unresolved, but not offered for a retry: {hidden}"
    if role in world.model.undeclared:
        return  # its one problem is that it is dormant
    count = sum(each.count for each in problems if (each.job, each.kind) == (world.names[role], "failing"))
    assert count == len(unresolved), f"{count} problems for the failures {unresolved}"


def check_queue(world, line):
    """A known gap: an overlapping tick that waits for another attempt is not listed."""
    info = world.job(line.role).get(line.key)
    waiting = Counter(world.id_of(line, debt.tick) for debt in line.waiting if not debt.is_apart)
    listed, count = (Counter(info.queued), info.queued_count) if info else (Counter(), 0)
    assert listed == waiting, f"not listed as queued: {waiting - listed}; listed in vain: {listed - waiting}"
    assert count == waiting.total(), f"{count} are counted as queued: {line}"
    assert bool(info and info.held) == bool(line.held_by), f"the hold is wrong in {info}: {line}"


def check_history(world):
    """No row was lost or doubled by a rename, and none was slipped in at an earlier time."""
    rows = Counter(map(world.summary, world.history()))
    assert rows == world.rows, f"rows have gone: {world.rows - rows}; rows have come: {rows - world.rows}"
