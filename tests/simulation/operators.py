"""What people and the app do, through the public API."""

from contextlib import suppress

from hypothesis import assume

from tests.simulation.journal import KEYS, Edited, Recorded, Started, Times
from tests.simulation.world import timetable_of
from tickonce import InvalidValue, NotFound, StoreUnavailable
from tickonce.values.times import from_ms, to_ms


def edit(world, intent, fault, call):
    with world.link.step(fault, intent), suppress(InvalidValue, NotFound):
        try:
            intent.result = call()
        except StoreUnavailable:
            assume(intent.what not in ("trigger", "backfill"))  # the model needs their answers


def schedule(world, key, times, if_exists, fault):
    def call():
        return world.job.schedule(timetable_of(times), key=key, if_exists=if_exists)

    edit(world, Edited("schedule", key, times), fault, call)


def once(world, key, seconds, if_exists, fault):
    time = world.unique_time(seconds)

    def call():
        return world.job.once(at=from_ms(time), key=key, args={"serial": time}, if_exists=if_exists)

    edit(world, Edited("once", key, Times("once", time)), fault, call)


def unschedule(world, key, fault):
    edit(world, Edited("unschedule", key), fault, lambda: world.job.unschedule(key))


def pause(world, key, fault):
    edit(world, Edited("pause", key), fault, lambda: world.job.pause(key))


def resume(world, key, catch_up, fault):
    edit(world, Edited("resume", key, catch_up), fault, lambda: world.job.resume(key, catch_up=catch_up))


def trigger(world, key, fault):
    world.wait(2)  # a trigger is named by its millisecond
    edit(world, Edited("trigger", key), fault, lambda: world.job.trigger(key))
    world.wait(2)


def backfill(world, key, seconds, rerun, fault):
    def call():
        ticks = world.job.backfill(from_ms(world.now - seconds * 1000), from_ms(world.now), key, rerun=rerun)
        return [to_ms(tick, "tick") for tick in ticks]

    edit(world, Edited("backfill", key, rerun), fault, call)


def retry(world, which, fault):
    for row in ended_badly(world)[-1 - which :][:1]:
        edit(world, Edited("retry", row.key, row.id), fault, lambda: world.client.retry(row.id))  # noqa: B023


def dismiss(world, which, fault):
    for row in ended_badly(world)[-1 - which :][:1]:
        edit(world, Edited("dismiss", row.key, row.id), fault, lambda: world.client.dismiss(row.id))  # noqa: B023


def end_holds(world):
    for key in KEYS:
        if (schedule := world.job.get(key)) is not None and schedule.status == "held":
            with world.link.step(None, Edited("dismiss", key, schedule.failed_run_id)):
                assert world.client.dismiss(schedule.failed_run_id)


def ended_badly(world):
    return [e for e in world.journal if isinstance(e, Recorded) and e.status not in ("succeeded", "skipped")]


def abort(world, which, fault):
    runs = [entry for entry in world.journal if isinstance(entry, Started | Recorded)]
    for run in runs[-1 - which :][:1]:
        edit(world, Edited("abort", run.key, run.id), fault, lambda: world.client.abort(run.id))  # noqa: B023
