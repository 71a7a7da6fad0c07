"""All that `shop.py` left in each store under release 0.2.0 is there, and goes on. Only the public API is used."""

from datetime import timedelta

import pytest

from tests.support.waiting import wait_until
from tests.upgrades.dumps import restore
from tests.upgrades.shop import ADVICE, FAR, JOBS, LATER, NAMESPACE, WORKDAYS, ticks, wait_for
from tickonce import Scheduler, SchedulerError

PERIOD = timedelta(milliseconds=100)


class Shop(Scheduler):
    """The app after its upgrade, in which every handler succeeds."""

    def work(self, *jobs):
        self.ran, self.errors = [], []
        self.on(SchedulerError)(self.errors.append)
        for name, options in JOBS.items():
            self.job(name, **options)(lambda run, **args: self.ran.append((run, args)))
        self.start(only=jobs)

    def finish(self):
        """Stop, so that a run too many is not still on its way when the test counts them."""
        assert self.shutdown(timeout=60)
        assert self.errors == []

    def runs(self, job, key=None):
        return [run for run, _ in self.ran if run.job == job and key in (None, run.key)]

    def args(self, job, key):
        return [args for run, args in self.ran if (run.job, run.key) == (job, key)]

    def rows(self, job, key=None, status="succeeded"):
        return sorted(self.history(job, key=key, status=status, limit=100_000), key=lambda row: row.scheduled_at)


@pytest.fixture
def shop(empty):
    restore(*empty, 2)
    shop = Shop(empty[1], namespace=NAMESPACE, poll=0.2)
    yield shop
    shop.shutdown()


def times(runs):
    return [run.scheduled_at for run in runs]


def test_waiting_steps_run_once_and_in_order(shop):
    due = {key: times(shop.rows("extract", key)) for key in ("acme", "busy", "beta")}
    assert [len(each) for each in due.values()] == [25, 25, 2]
    assert [job.after for job in shop.jobs(["load", "transform"])] == ["transform", "extract"]
    assert len(shop["load"].get("beta").queued) == 2
    shop.work("extract", "transform", "load")
    wait_for(shop, "load", 52)
    shop.finish()
    for key, own in due.items():
        assert times(shop.runs("transform", key)) == ([] if key == "beta" else own)
        assert times(shop.runs("load", key)) == times(shop.rows("load", key)) == own
        assert shop.args("load", key) == [{"table": key}] * len(own)
    assert [run.cause for run in shop.runs("transform", "busy")] == ["takeover"] + ["schedule"] * 24
    assert shop.runs("extract") == shop.runs("transform", "broken") == shop.runs("load", "broken") == []
    assert [each for each in shop.schedules("transform") + shop.schedules("load") if each.queued] == []


def test_a_failed_step_is_retried_and_its_chain_goes_on(shop):
    [failure] = shop.rows("transform", status="failed")
    assert shop["transform"].retry_failed() == [failure.id]
    shop.work("transform", "load")
    wait_for(shop, "load", 1, "broken")
    shop.finish()
    for job in ("transform", "load"):
        assert times(shop.runs(job, "broken")) == [failure.scheduled_at]
        assert shop.args(job, "broken") == [{"table": "broken"}]
    assert shop["transform"].retry_failed() == []


def test_limits_keep_their_count_and_a_dead_workers_share_returns(shop):
    call, render = shop.jobs(["call", "render"])
    assert (call.limit.name, call.limit.rate, render.limit.running) == ("partner", "2/31d", 1)
    shop.work("call", "render")
    wait_for(shop, "render", 2)
    assert sorted((run.key, run.attempt) for run in shop.runs("render")) == [("first", 2), ("second", 1)]
    # No rate has a longer window than 31 days, so only until then do the dump's two starts hold back the third.
    left = shop.rows("call")[0].started_at + timedelta(days=31) - shop.now()
    if left > timedelta(minutes=10):
        shop.finish()
        assert (call.limit.started, call.limit.is_full, shop.runs("call")) == (2, True, [])
        assert shop["call"].get("third").status == "scheduled"
    elif left < timedelta(0):
        wait_for(shop, "call", 3)
        assert [run.key for run in shop.runs("call")] == ["third"]


def test_timed_pauses_hold_until_their_end(shop):
    for job, key, expected in [("remind", "frozen", ("key", "on leave")), ("frozen", "k", ("job", "audit"))]:
        assert [(each.scope, each.reason, each.until) for each in shop[job].get(key).pauses] == [(*expected, FAR)]
    shop.work("remind", "frozen", "thawed")
    wait_for(shop, "remind", 1)
    wait_for(shop, "thawed", 1)
    assert sorted((run.job, run.key) for run, _ in shop.ran) == [("remind", "thawed"), ("thawed", "k")]
    assert shop["remind"].resume("frozen", catch_up=True) and shop["frozen"].resume(catch_up=True)
    wait_for(shop, "remind", 2)
    wait_for(shop, "frozen", 1)
    shop.finish()
    assert len(shop.ran) == 4
    assert {entry.by for entry in shop.audit(action="pause")} == {"ada"}


def test_a_pause_that_ended_with_catch_up_counts_as_downtime(shop):
    first = {job: shop[job].get("caught up").next_tick_at for job in ("digest", "news")}
    shop.work("digest", "news")
    wait_for(shop, "digest", 1)
    wait_for(shop, "news", 1)
    wait_for(shop, "digest", 1, "skipped", status="skipped")
    shop.finish()
    for job, tick in first.items():
        assert [(run.key, run.scheduled_at) for run in shop.runs(job)] == [("caught up", tick + 2 * PERIOD)]
    assert [(row.reason, row.ticks) for row in shop.rows("digest", "skipped", "skipped")] == [("paused", 3)]


def test_an_ended_plan_stays_ended(shop):
    assert len(shop.rows("instalment", "paid")) == 2
    assert not shop["instalment"].schedule(ticks(2), key="paid")
    shop["instalment"].schedule(ticks(2), key="new")
    shop.work("instalment")
    wait_for(shop, "instalment", 2, "new")
    shop.finish()
    assert [run.key for run in shop.runs("instalment")] == ["new", "new"]


def test_owed_ticks_run_and_then_the_new_timetable_rules(shop):
    first = shop["sync"].get("moved").next_tick_at
    shop.work("sync")
    wait_for(shop, "sync", 3)
    shop.finish()
    assert times(shop.runs("sync")) == [first, first + PERIOD, first + 2 * PERIOD]
    moved = shop["sync"].get("moved")
    assert (moved.timetable, moved.next_at) == (LATER, FAR + timedelta(hours=9))


def test_earlier_failures_keep_their_tracebacks_and_can_be_retried(shop):
    failures = shop.rows("invoice", status="failed")
    assert len(failures) == 3
    for row in failures:
        line = f"ValueError: declined {row.id}"
        frames = 'Traceback (most recent call last):\n  File "app.py", line 6, in handle'
        assert row.error == f"{line}\n\n{frames}\n{line}\n{ADVICE}"
    assert "failing" in [problem.kind for problem in shop.problems() if problem.job == "invoice"]
    assert shop.dismiss(failures[0].id)
    assert sorted(shop["invoice"].retry_failed()) == [row.id for row in failures[1:]]
    shop.work("invoice")
    wait_for(shop, "invoice", 3)
    wait_until(lambda: all(problem.job != "invoice" for problem in shop.problems()), "the problem to end")
    shop.finish()
    assert sorted(times(shop.runs("invoice"))) == times(failures[1:])
    assert shop.args("invoice", "acme") == [{"amount": 5}] * 2


def test_overlapping_ticks_are_each_taken_over(shop):
    shop.work("crawl")
    wait_for(shop, "crawl", 2)
    shop.finish()
    first, second = shop.rows("crawl", status="lost")
    assert (first.worker, second.scheduled_at - first.scheduled_at) == ("w1", PERIOD)
    runs = sorted((run.id, run.attempt, run.cause) for run in shop.runs("crawl"))
    assert runs == [(first.id, 2, "takeover"), (second.id, 2, "takeover")]


def test_skipped_rows_keep_their_reasons(shop):
    rows = {row.key: (row.reason, row.ticks) for row in shop.history(status="skipped")}
    counts = {"when": 1, "missed": 2, "dismissed": 1, "unscheduled": 3, "replaced": 1}
    assert rows == {reason: (reason, count) for reason, count in counts.items()}


def test_requests_in_the_inbox_are_applied(shop):
    """A store with no inbox had the same edits made directly."""
    shop.work("welcome")
    wait_until(lambda: shop.ran, "the run")  # with no read, since a client would apply the requests itself
    shop.finish()
    assert [(run.key, args) for run, args in shop.ran] == [("ada", {"to": "ada"})]
    left = [(each.key, each.timetable, each.args) for each in shop.schedules("welcome")]
    assert left == [("grace", WORKDAYS, {"to": "grace"})]


@pytest.mark.parametrize("is_moved", [False, True], ids=["as stored", "moved"])
def test_each_month_is_billed_once(shop, is_moved):
    """Moved, the billed key goes to a later day of its month, and the other to one that has passed."""
    billing, [paid] = shop["billing"], shop.rows("billing")
    billed, unbilled = billing.get("billed"), billing.get("unbilled")
    first = month(paid.scheduled_at)
    assert (paid.key, month(billed.next_tick_at), month(unbilled.next_tick_at)) == ("billed", first + 1, first)
    if is_moved:
        assert billing.schedule(unbilled.timetable, key="billed")
        assert billing.schedule(billed.timetable, key="unbilled")
    shop.work("billing")

    def has_caught_up(schedule):
        return schedule.status == "scheduled" and schedule.next_at > shop.now()

    wait_until(lambda: all(map(has_caught_up, shop.schedules("billing"))), "the due ticks")
    shop.finish()
    for key in ("billed", "unbilled"):
        months = [month(tick) for tick in [*times(shop.rows("billing", key)), billing.get(key).next_tick_at]]
        assert months == list(range(first, first + len(months)))


def month(tick):
    return tick.year * 12 + tick.month
