"""What a scenario does: through the public API, and then in the model. One that does not apply does nothing."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

from tests.simulation.chains.model import DAY, FIRST, PARENTS, ROLES, Debt, tick_at, time_of
from tests.simulation.chains.world import DAILY, Crash, tick_of

ABANDONED_AFTER = 30 * DAY


def pick(choices, which):
    """One of them, or none if there are none."""
    return [choices[which % len(choices)]] if choices else []


def expect(world, why, fewest, most=None):
    """The rows that an action has written: for each role, key and tick, from the fewest to the most."""
    rows, fewest = world.dropped(why), Counter(fewest)
    assert not (missing := fewest - rows), f"{why} without a row: {missing}"
    assert not (extra := rows - (most or fewest)), f"recorded as {why} in vain, or twice: {extra}"


# Time and workers


def work(world):
    world.work()


def wait(world, hours):
    """No run outlasts its lease."""
    world.end_all_runs()
    world.move(timedelta(hours=hours))
    world.work()


def behave(world, role, mood):
    world.moods[role] = mood


def crash(world, writes):
    """The worker dies so many writes into recording its runs and passing them on, or else once it is idle."""
    debts = (debt for line in world.model.lines.values() for debt in (*line.running, *line.waiting))
    if any(debt.was_lost or debt.is_dead for debt in debts):
        return  # a second death would make a suspect, which is for the other simulations
    world.writes_left = writes
    with suppress(Crash):
        world.work()
    world.writes_left = None
    world.kill()


# Schedules


def schedule(world, key, version):
    world.job(FIRST).schedule(DAILY, key=key, args={"version": version})
    world.model.scheduled[key] = {"version": version}


def once(world):
    at = world.model.now.replace(microsecond=0)
    key = world.job(FIRST).once(at=at, key=f"{at:%j-%H%M%S}", args={"version": 0})
    world.model.line(FIRST, key).waiting.append(Debt(tick_at(at), "schedule", {"version": 0}))


def unschedule(world, role, key):
    if (role, key) != (FIRST, "") and role not in world.model.removed:
        world.job(role).unschedule(key)
        if role == FIRST:
            world.model.scheduled.pop(key, None)
        expect_unscheduled(world, [world.model.line(role, key)])


def expect_unscheduled(world, lines):
    bounds = Counter(), Counter()
    for line in lines:
        for bound, ticks in zip(bounds, world.model.unschedule(line), strict=True):
            bound.update({(line.role, line.key, tick): count for tick, count in ticks.items()})
    expect(world, "unscheduled", *bounds)


def trigger(world, role, key):
    if world.model.is_kept(role, key):
        line, tick = world.model.line(role, key), tick_of(world.job(role).trigger(key))
        waiting = [debt.tick for debt in line.waiting if debt.is_own_trigger and debt.is_fresh and not debt.is_apart]
        assert waiting in ([], [tick]), f"triggers that wait must become one: {line}"
        if not waiting:
            args = None if role == FIRST else world.model.scheduled[key]
            line.waiting.append(Debt(tick, "trigger", args, is_asked_for=True, is_own_trigger=True))


def backfill(world, key, days, rerun):
    """It ends before the ticks that the timetable still owes. The ledger checks which ticks are offered."""
    if key in world.model.scheduled:
        line = world.model.line(FIRST, key)
        owed = (time_of(debt.tick) - DAY for debt in line.waiting if debt.cause == "schedule")
        end = min(owed, default=world.model.now)
        for time in world.job(FIRST).backfill(end - days * DAY, end, key, rerun=rerun):
            line.waiting.append(Debt(tick_at(time), "backfill", None, is_asked_for=True))


def cancel_backfill(world, key):
    if key not in world.model.scheduled:
        return
    world.job(FIRST).cancel_backfill(key)
    dropped = []
    for line in world.model.lines_of(*ROLES):
        if line.key == key:
            for debt in [each for each in line.waiting if each.can_be_cancelled]:
                line.waiting.remove(debt)
                dropped.append((line.role, key, debt.tick))
    expect(world, "cancelled", dropped)


def pause(world, role, key):
    if role in world.model.removed:
        return
    if key is None:
        world.job(role).pause()
        world.model.paused.add(role)
    elif role != FIRST or key in world.model.scheduled:
        world.job(role).pause(key)
        world.model.line(role, key).is_paused = True


def resume(world, role):
    if role in world.model.paused:
        assert world.job(role).resume(catch_up=True), "the pause had ended by itself"
        world.model.paused.remove(role)
    for line in world.model.lines_of(role):
        if line.is_paused:
            assert world.job(role).resume(line.key, catch_up=True), "the pause had ended by itself"
            line.is_paused = False


# Single ticks


def ended_badly(world):
    """The failures and the aborted ticks that no debt is owed for, and the ticks that wait for a retry."""
    found = []
    for line in world.model.lines.values():
        for tick, last in line.ended.items():
            causes = [debt.cause for debt in line.debts(tick)]
            is_over = not causes and (tick in line.failures or last.result == "aborted")
            if is_over or (causes == ["retry"] and line.debts(tick)[0] not in line.running):
                found.append((line, tick))
    return found


def owe_retry(line, tick):
    if retries := [debt for debt in line.waiting if (debt.tick, debt.cause) == (tick, "retry")]:
        retries[0].is_asked_for = True
    else:
        last = line.ended[tick]
        line.waiting.append(Debt(tick, last.origin, last.args, "retry", True, last.is_own_trigger))


def retry(world, which):
    for line, tick in pick(ended_badly(world), which):
        is_on_its_way = any(debt.is_asked_for for debt in line.debts(tick))
        assert world.client.retry(world.id_of(line, tick)) != is_on_its_way, f"the wrong answer for {tick}: {line}"
        owe_retry(line, tick)


def retry_failed(world, role):
    if role not in world.model.removed:
        ids = {world.id_of(line, tick): (line, tick) for line in world.model.lines_of(role) for tick in line.failures}
        for run_id in world.job(role).retry_failed():
            owe_retry(*ids[run_id])


def dismiss(world, which):
    for line, tick in pick(ended_badly(world), which):
        is_open = tick in line.failures or bool(line.debts(tick))
        assert world.client.dismiss(world.id_of(line, tick)) == is_open, f"the wrong answer for {tick}: {line}"
        line.resolve(tick)
        line.waiting = [debt for debt in line.waiting if debt.tick != tick]
        expect(world, "dismissed", [(line.role, line.key, tick)] * is_open)


def abort(world, role, which):
    """Of the first job's ticks, those that its timetable or a backfill has yet to hand out cannot be aborted."""
    lines = world.model.lines_of(role)
    debts = [(line, debt) for line in lines for debt in (*line.running, *line.waiting) if not debt.is_aborted]
    debts = [(line, debt) for line, debt in debts if len(line.debts(debt.tick)) == 1]
    if role == FIRST:
        debts = [(line, debt) for line, debt in debts if debt in line.running or debt.cause in ("retry", "trigger")]
    for line, debt in pick(debts, which):
        assert world.client.abort(world.id_of(line, debt.tick)), f"{debt.tick} cannot be aborted: {line}"
        debt.is_aborted = True
        if debt not in line.running:
            line.waiting.remove(debt)
            line.ended[debt.tick], debt.result = debt, "aborted"
            expect(world, "aborted", [(role, line.key, debt.tick)])


# Deploys


def rename(world, role, suffix, writes, is_live):
    """With the workers stopped, or as the manual has it for a live cluster. A name may come back."""
    model, old, new = world.model, world.names[role], role + suffix
    if old == new or model.undeclared:
        return
    paused = {role, PARENTS.get(role, role)} - model.paused if is_live else ()
    for each in sorted(paused):
        pause(world, each, None)
    if is_live:
        moods, world.moods = world.moods, dict.fromkeys(ROLES, "succeeds")
        world.work()  # what `--wait` waits for
        world.moods = moods
    world.shut_down()
    world.names[role] = new
    world.gone.discard(new)
    if is_live:
        world.app()[new].pause()
        world.boot()
    world.rename(old, new, writes)
    world.gone.add(old)
    world.read_rows()
    for each in sorted(paused):
        world.job(each).resume(catch_up=True)
        model.paused.remove(each)


def undeclare(world, role):
    """Deploy code without this step. Ticks still go to it, and wait."""
    world.shut_down()
    world.model.undeclared.setdefault(role, world.model.now)
    world.boot()


def remove(world):
    model = world.model
    for role in sorted(model.undeclared.keys() - model.removed):
        world.job(role).remove()
        world.gone.add(world.names[role])
        world.rows = Counter({row: count for row, count in world.rows.items() if row[0] != role})
        model.lines = {place: line for place, line in model.lines.items() if line.role != role}
        model.removed.add(role)
        model.paused.discard(role)


def declare_all(world):
    if world.model.undeclared:
        world.shut_down()
        world.gone -= set(world.names.values())
        world.model.undeclared.clear()
        world.model.removed.clear()
        world.boot()


def clean_up(world, days):
    """The built-in job runs, so many days after the last step left the code."""
    model = world.model
    if model.undeclared:
        wait(world, max(0, days - (model.now - max(model.undeclared.values())).days) * 24)
    world.boot()
    world.clean_up()
    abandoned = [role for role, since in model.undeclared.items() if model.now >= since + ABANDONED_AFTER]
    expect_unscheduled(world, model.lines_of(*abandoned))
