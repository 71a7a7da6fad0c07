"""What the rolling tests do as a client of either release: `python -m tests.upgrades.client URL FUNCTION [ARG ...]`."""

import json
import sys
from contextlib import closing, nullcontext
from datetime import timedelta

import tickonce
from tests.support.drivers import connect
from tests.support.waiting import wait_until
from tests.upgrades.shop import FAR, WITH_INBOX, WORKDAYS, ticks
from tickonce import Scheduler

PLANS = {"long": 23, "short": 3, "single": 1}
"""How many ticks each key has. The first has more steps than its schedule holds, so some wait in letters."""


def begin_chains(scheduler, name):
    for key, count in PLANS.items():
        scheduler["extract"].schedule(ticks(count), key=f"{name} {key}")


def leave_work(scheduler, name):
    begin_chains(scheduler, name)
    scheduler["held"].schedule(ticks(4), key=name)
    scheduler["fails_at_first"].schedule(ticks(3), key=name, args={"amount": 5})
    scheduler["remind"].schedule(WORKDAYS, key=name)
    scheduler["remind"].pause(name, reason="on leave", until=FAR)
    scheduler["report"].pause(reason="audit", until=FAR)
    scheduler["report"].once(key=name)


def take_up_work(scheduler, name):
    """Undo what `leave_work` has paused, and retry what has failed."""
    assert scheduler["remind"].resume(name) and scheduler["report"].resume(catch_up=True)
    return scheduler["fails_at_first"].retry_failed()


def pause_briefly(scheduler, name):
    """Pause a key and a job that each have a tick to run, and give the time at which both pauses end."""
    scheduler["remind"].once(at=FAR, key=f"{name} brief")
    until = scheduler.now() + timedelta(seconds=3)
    scheduler["remind"].pause(f"{name} brief", until=until)
    scheduler["report"].pause(until=until)
    for job in ("remind", "report"):
        scheduler[job].once(key=f"{name} brief")
    return until.timestamp() * 1000


def request(scheduler, name):
    """Make these edits through the inbox, where the store has one."""
    url, mail = sys.argv[1], scheduler["mail"]
    mail.schedule(WORKDAYS, key=f"{name} left")
    with closing(connect(url)) if url.startswith(WITH_INBOX) else nullcontext() as connection:
        mail.schedule(WORKDAYS, key=f"{name} joined", connection=connection)
        mail.unschedule(f"{name} left", connection=connection)
        for number in range(3):
            mail.once(key=f"{name} {number}", connection=connection)
        if connection:
            connection.commit()


def read(scheduler, *jobs):
    """Give all that is stored of these jobs, as far as the last release shows it.

    That lists only 20 of a step's waiting ticks, and has no `next_at` in a pause.
    """
    return [
        [
            [(row.id, row.attempt, row.status, row.worker, row.error, row.args) for row in scheduler.history(job)],
            [
                (each.key, each.status, each.timetable and each.timetable.spec, each.args, each.queued[:20])
                for each in scheduler.schedules(job)
            ],
            [each.next_at for each in scheduler.schedules(job) if not each.pauses],
            [(pause.scope, pause.until, pause.reason) for each in scheduler.schedules(job) for pause in each.pauses],
        ]
        for job in jobs
    ]


def clean_up(scheduler):
    """Have a worker delete the jobs that nobody declares."""
    scheduler["abandoned"].schedule(WORKDAYS, key="k")
    with Scheduler(scheduler.store, auto_clear="1ms") as worker:

        def has_deleted():
            worker["tickonce:cleanup"].trigger()
            return (
                not worker.schedules("abandoned") and len(worker.history("tickonce:cleanup", status="succeeded")) >= 3
            )

        wait_until(has_deleted, "the clean-up")


def resume_held(scheduler, key):
    """Give the ids of the runs that are under way."""
    scheduler["held"].resume(key)
    return [run.id for run in scheduler.history("held", status="running")]


if __name__ == "__main__":
    url, function, *arguments = sys.argv[1:]
    print(json.dumps([tickonce.__file__, globals()[function](Scheduler(url), *arguments)], default=str))
