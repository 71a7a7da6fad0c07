"""A namespace with all that release 0.2.0 added to the stored formats, made through the public API.

The dumps are opened on any later day, so whatever ticks has an end, or begins in `FAR`.
"""

import logging
import os
import socket
import threading
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta

from tests.support.drivers import connect
from tests.support.waiting import wait_until
from tickonce import Limit, Scheduler, acting_as, at, daily, every, monthly

NAMESPACE = "shop"
FAR = datetime(2999, 1, 1, tzinfo=UTC)
LATER = daily("09:00", tz="UTC").starting(FAR)
WORKDAYS = daily("09:00", tz="Europe/Paris").business_days().starting(FAR)
WITH_INBOX = ("sqlite", "postgres", "mysql")

JOBS = {
    "extract": {"missed": "all"},
    "transform": {"after": "extract"},
    "load": {"after": "transform"},
    "call": {"limit": Limit(rate="2/31d", name="partner")},
    "render": {"limit": Limit(running=1)},
    "remind": {},
    "frozen": {},
    "thawed": {},
    "digest": {},
    "news": {},
    "instalment": {"missed": "all"},
    "sync": {"missed": "all"},
    "invoice": {"missed": "all"},
    "crawl": {"overlap": True, "missed": "all"},
    "picky": {"when": lambda: False},
    "dropped": {},
    "billing": {"missed": "all"},
    "welcome": {},
}

ADVICE = "The bank says no. " * 30 + "That is all."
"""It makes an error long enough to be stored once for all its rows."""

# A traceback names each frame's file, so the handler is compiled under a name that is no path.
HANDLER = """
def handle(run, **args):
    if is_declined(run):
        error = ValueError(f"declined {run.id}")
        error.add_note(ADVICE)
        raise error
"""


def ticks(count):
    return every("100ms").times(count)


def wait_for(scheduler, job, count, key=None, status="succeeded"):
    def rows():
        return scheduler.history(job, key=key, status=status)

    wait_until(lambda: len(rows()) >= count, f"{count} of {status!r} from {job!r}")


def let_ticks_pass(scheduler):
    end = scheduler.now() + timedelta(seconds=1)
    wait_until(lambda: scheduler.now() > end, "the ticks to fall due")


def work(url):
    """Leave the store as a worker does that dies with much to do."""
    logging.disable()
    socket.gethostname = lambda: "host"
    scheduler = Scheduler(url, namespace=NAMESPACE, worker_id="w1", lease=10, poll=0.2)
    blocked = []

    def is_declined(run):
        if run.job in ("crawl", "render") or (run.job, run.key) == ("transform", "busy"):
            blocked.append(run.job)
            threading.Event().wait()
        if run.job == "invoice":
            return len(scheduler.history("invoice", status="failed")) < 3
        return (run.job, run.key) in [("transform", "broken"), ("dropped", "dismissed")]

    names = {"is_declined": is_declined, "ADVICE": ADVICE}
    exec(compile(HANDLER, "app.py", "exec"), names)
    for name, options in JOBS.items():
        scheduler.job(name, **options)(names["handle"])
    for name in ("load", "digest", "news", "sync"):
        scheduler.worker.pause(name)
    scheduler.start()
    with acting_as("ada"):
        for part in (steps, limits, ended_pauses, plans, failures, skips, billing, late_steps):
            part(scheduler)
    scheduler["crawl"].schedule(ticks(2), key="site")
    wait_until(lambda: sorted(blocked) == ["crawl", "crawl", "render", "transform"], "the runs that never end")
    os._exit(0)


def steps(scheduler):
    """`beta` waits at the third job, `broken` has failed at the second, and 24 steps wait behind a run of `busy`."""
    scheduler["extract"].schedule(ticks(2), key="beta", args={"table": "beta"})
    scheduler["extract"].schedule(ticks(1), key="broken", args={"table": "broken"})
    wait_for(scheduler, "transform", 2)
    wait_for(scheduler, "transform", 1, status="failed")
    scheduler["extract"].schedule(ticks(25), key="busy", args={"table": "busy"})
    wait_for(scheduler, "extract", 25, "busy")


def limits(scheduler):
    """`call` has used up its rate, and a run that never ends has all of `render`."""
    for key in ("first", "second"):
        scheduler["call"].once(key=key)
    wait_for(scheduler, "call", 2)
    scheduler["call"].once(key="third")
    scheduler["render"].once(key="first")
    wait_for(scheduler, "render", 1, status="running")
    scheduler["render"].once(key="second")


def ended_pauses(scheduler):
    """Three ticks fell in each pause, and no worker has looked at them since."""
    digest, news = scheduler["digest"], scheduler["news"]
    news.pause()
    news.schedule(ticks(3), key="caught up")
    for key in ("caught up", "skipped"):
        digest.schedule(LATER, key=key)
        digest.pause(key)
        digest.schedule(ticks(3), key=key)
    let_ticks_pass(scheduler)
    news.resume(catch_up=True)
    digest.resume("caught up", catch_up=True)
    digest.resume("skipped")


def plans(scheduler):
    """One plan has ended, and another timetable was replaced with three ticks due."""
    scheduler["instalment"].schedule(ticks(2), key="paid")
    scheduler["sync"].schedule(ticks(3), key="moved")
    wait_for(scheduler, "instalment", 2)
    let_ticks_pass(scheduler)
    scheduler["sync"].schedule(LATER, key="moved")


def failures(scheduler):
    """Three ticks fail with one traceback, and the fourth succeeds."""
    scheduler["invoice"].schedule(ticks(4), key="acme", args={"amount": 5})
    wait_for(scheduler, "invoice", 1)
    scheduler["invoice"].schedule(LATER, key="acme", args={"amount": 6})


def skips(scheduler):
    """Each key is named after the reason in its row."""
    dropped, past = scheduler["dropped"], scheduler.now() - timedelta(hours=1)
    scheduler["picky"].once(key="when")
    dropped.once(key="dismissed")
    wait_for(scheduler, "dropped", 1, status="failed")
    wait_until(dropped.dismiss_failed, "the failure")
    scheduler.worker.pause("dropped")
    dropped.schedule(ticks(3), key="missed")
    dropped.schedule(ticks(3), key="unscheduled")
    dropped.once(at=past, key="replaced")
    let_ticks_pass(scheduler)
    dropped.unschedule("unscheduled")
    dropped.schedule(at(FAR), key="replaced")
    scheduler.worker.resume("dropped")
    wait_for(scheduler, "dropped", 1, "missed")
    wait_for(scheduler, "picky", 1, status="skipped")


def billing(scheduler):
    """This month's tick has run for one key, and is still to come for the other."""
    scheduler["billing"].schedule(monthly("last", "23:59"), key="unbilled")
    soon = scheduler.now() + timedelta(seconds=4)
    scheduler["billing"].schedule(monthly(soon.day, f"{soon:%H:%M:%S}"), key="billed")
    wait_for(scheduler, "billing", 1)


def late_steps(scheduler):
    """`acme` has more steps than its schedule holds too, but no worker has yet looked at the letters with the rest."""
    scheduler.worker.pause("transform")
    scheduler["extract"].schedule(ticks(25), key="acme", args={"table": "acme"})
    wait_for(scheduler, "extract", 25, "acme")


def edit(url):
    """Add what a live worker would have dealt with: pauses that end within seconds, and requests in the inbox."""
    scheduler = Scheduler(url, namespace=NAMESPACE)
    remind, welcome = scheduler["remind"], scheduler["welcome"]
    for job, key in [("remind", "frozen"), ("remind", "thawed"), ("frozen", "k"), ("thawed", "k")]:
        scheduler[job].once(key=key)
    welcome.schedule(LATER, key="left")
    with acting_as("ada"):
        remind.pause("frozen", reason="on leave", until=FAR)
        scheduler["frozen"].pause(reason="audit", until=FAR)
        remind.pause("thawed", reason="lunch", until="5s")
        scheduler["thawed"].pause(reason="lunch", until="5s")
    with closing(connect(url)) if url.startswith(WITH_INBOX) else nullcontext() as connection:
        welcome.once(key="ada", args={"to": "ada"}, connection=connection)
        welcome.schedule(WORKDAYS, key="grace", args={"to": "grace"}, connection=connection)
        welcome.unschedule("left", connection=connection)
        if connection:
            connection.commit()
    os._exit(0)
