"""`wait_for` and `requires`."""

import threading
from datetime import timedelta

import pytest

from tests.support.waiting import wait_until
from tickonce import InvalidValue, Limit, Retry, Scheduler, at, daily, every
from tickonce.diagnosis import why
from tickonce.testing import Harness


class Nightly:
    """Tenants are extracted at 02:00, and a report waits for them."""

    def __init__(self, *, report=None, step=None, **options):
        self.scheduler, self.raises = Scheduler("memory://"), {}
        self.extract = self.scheduler.job("extract", **options)(self.handle)
        if step is not None:
            self.scheduler.job("load", after="extract", **step)(self.handle)
        awaited = self.extract if step is None else "load"
        self.report = self.scheduler.job("report", daily("02:00"), wait_for=awaited, **report or {})(lambda: None)
        self.harness = Harness(self.scheduler)
        self.extract.schedule_many({key: daily("02:00") for key in "abc"})

    def handle(self, run):
        if errors := self.raises.get(f"{run.job}/{run.key}"):
            raise errors.pop(0)

    def reports(self, time):
        runs = self.harness.advance(time, raise_errors=False)
        return [f"{run.started_at:%H:%M}" for run in runs if (run.job, run.status) == ("report", "succeeded")]


@pytest.mark.parametrize(
    "report", [{}, {"missed": "skip"}, {"missed": "all", "overlap": True}, {"limit": Limit(running=1)}]
)
def test_it_waits_for_a_retry_and_is_overdue_meanwhile(report):
    app = Nightly(report=report)
    app.raises["extract/b"] = [Retry("1h"), Retry("1h")]
    assert app.reports("150m") == []
    assert "waits for key 'b' of job 'extract'" in why(app.scheduler, "report") or report.get("overlap")
    [problem] = app.scheduler.problems()
    assert (problem.job, problem.kind) == ("report", "overdue") and "key 'b' of job 'extract'" in problem.message
    assert app.reports("2h") == ["04:00"]
    assert [run.attempt for run in app.scheduler.history("report")] == [1]
    assert app.reports("1d") == ["02:00"]


def test_it_waits_for_ticks_that_spread_or_a_limit_has_put_off():
    app = Nightly(spread="30m", limit=Limit(rate="1/1h"))
    assert len(app.reports("6h")) == 1
    assert [run.job for run in app.scheduler.history()] == ["report", "extract", "extract", "extract"]


def test_failed_held_and_paused_keys_hold_nothing_back():
    app = Nightly(on_failure="hold", missed="all")
    app.raises["extract/a"] = [RuntimeError("declined")]
    app.extract.pause(key="b")
    assert app.reports("2d") == ["02:00", "02:00"]
    app.extract.pause()
    assert app.reports("1d") == ["02:00"]


def test_later_ticks_hold_nothing_back():
    app = Nightly()
    app.raises["extract/a"], app.raises["extract/late"] = [Retry("1h")], [Retry("10h")]
    app.extract.schedule(daily("02:01"), key="late")
    assert app.reports("6h") == ["03:00"]


@pytest.mark.parametrize("slow", ["extract/c", "load/c"])
def test_for_a_step_the_jobs_before_it_count_too(slow):
    app = Nightly(step={})
    app.raises[slow] = [Retry("1h")]
    assert app.reports("6h") == ["03:00"]
    assert app.scheduler.history()[0].job == "report"


def test_it_waits_for_a_takeover():
    app = Nightly()
    app.harness.crash("extract")
    app.reports("3h")
    assert [run.status for run in app.scheduler.history()[:3]] == ["succeeded", "succeeded", "lost"]
    assert app.scheduler.history()[0].job == "report"


def test_a_job_that_always_lags_does_not_starve_the_one_that_waits():
    scheduler = Scheduler("memory://")

    @scheduler.job("slow", every("1m"), missed="all", overlap=True)
    def slow(run):
        if run.attempt == 1:
            raise Retry("150s")

    scheduler.job("report", every("1m"), wait_for=slow)(lambda: None)
    runs = Harness(scheduler).advance("10m")
    assert sum((run.job, run.status) == ("report", "succeeded") for run in runs) >= 3


def test_a_backfill_waits_for_the_other_jobs_backfill():
    app = Nightly(limit=Limit(rate="1/1m"))
    now = app.harness.now
    app.extract.backfill(now - timedelta(days=2), now, key="a")
    app.report.backfill(now - timedelta(days=2), now)
    assert app.reports("1h") == ["00:00", "00:01"]


def test_a_name_that_no_worker_declares_is_a_problem():
    scheduler = Scheduler("memory://")
    scheduler.job("report", daily("02:00"), wait_for="extrct")(lambda: None)
    with Harness(scheduler) as harness:
        assert harness.advance("1d") == []
        assert "waits for job 'extrct', which no worker has ever declared" in scheduler.problems()[0].message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"wait_for": "new"}, "cycle: 'new' after 'new'"),
        ({"wait_for": ["other", "step"]}, "cycle: 'new' after 'step' after 'new'"),
        ({"after": "waits"}, "cycle: 'new' after 'waits' after 'step' after 'new'"),
        ({"wait_for": [5]}, "does not name jobs"),
        ({"requires": "gpu,bigmem"}, "is not one label"),
    ],
)
def test_bad_values_are_refused_when_declared(options, words):
    scheduler = Scheduler("memory://")
    scheduler.job("step", after="new")(lambda: None)
    scheduler.job("waits", wait_for="step")(lambda: None)
    with pytest.raises(InvalidValue, match=words):
        scheduler.job("new", **options)(lambda: None)


def test_a_report_on_another_worker_waits_for_runs_and_their_steps(make, store_url, namespace):
    extractor, reporter = (make(store_url, namespace=namespace, poll=0.1) for _ in range(2))
    release, done, seen = threading.Event(), [], []
    extract = extractor.job("extract")(lambda run: run.key != "05" or release.wait())
    extractor.job("load", after=extract)(lambda run: done.append(run.key))
    report = reporter.job("report", wait_for="load")(lambda: seen.append(len(done)))
    now = extractor.now()
    extract.schedule_many({f"{number:02}": at(now) for number in range(25)})
    report.once(at=now)
    extractor.start()
    reporter.start()
    wait_until(lambda: "waits for key '05' of job 'extract'" in why(reporter, "report"), "the report to wait")
    release.set()
    wait_until(lambda: seen, "the report")
    assert seen == [25]


def test_only_a_worker_with_the_labels_runs_a_job(make, monkeypatch):
    small, big = make(), make()
    for worker in (small, big):
        job = worker.job("train", requires=["gpu", "bigmem"])(lambda: None)
    job.once()
    small.start(labels="gpu")
    [problem] = small.problems()
    assert problem.kind == "dormant" and "--label bigmem --label gpu" in problem.message
    assert "no live worker has the label 'bigmem' together with 'gpu'" in why(small, "train")
    monkeypatch.setenv("TICKONCE_LABELS", "gpu, bigmem")
    big.start()
    [run] = wait_until(lambda: small.history("train", status="succeeded"), "the run")
    assert run.worker == big.worker.id and small.problems() == []
    assert sorted(worker.labels for worker in small.workers()) == [("bigmem", "gpu"), ("gpu",)]


def test_a_harness_has_every_label():
    scheduler = Scheduler("memory://")
    scheduler.job("train", every("1h"), requires="gpu")(lambda: None)
    with Harness(scheduler) as harness:
        assert len(harness.advance("1h")) == 1 and scheduler.problems() == []


def test_an_earlier_tick_does_not_wait_behind_a_later_one():
    scheduler = Scheduler("memory://")

    @scheduler.job("extract")
    def extract(run):
        if run.attempt == 1:
            raise Retry("4h" if run.key == "early" else "20h")

    report = scheduler.job("report", wait_for=extract)(lambda: None)
    with Harness(scheduler) as harness:
        yesterday = harness.now - timedelta(days=1)
        extract.once(key="early", at=yesterday)
        extract.once(key="late")
        report.once(key="today")
        harness.advance("1h")
        report.once(key="yesterday", at=yesterday)
        runs = [(run.key, run.started_at.hour) for run in harness.advance("1d") if run.job == "report"]
    assert runs == [("yesterday", 4), ("today", 20)]
