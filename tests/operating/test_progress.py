"""What a run shows of itself, while it lasts and afterwards."""

import asyncio
import logging
import sys
import time
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from tickonce import InvalidValue, Progress, Scheduler
from tickonce.policy.deploys import LIVE
from tickonce.testing import Harness, make_run

logger = logging.getLogger("shop.import")


@pytest.fixture(autouse=True)
def default_level(caplog):
    caplog.set_level(logging.DEBUG, "shop")
    caplog.handler.setLevel(logging.WARNING)


def work(run, gate):
    logger.debug("too fine")
    logger.info("reading %s", run.key)
    run.progress(3, 10, "rows")
    while not Path(gate).exists():
        time.sleep(0.01)
    run.progress(10, 10)


async def work_async(run, gate):
    await asyncio.to_thread(work, run, gate)


@pytest.mark.parametrize(("handler", "isolation"), [(work, None), (work_async, None), (work, "process")])
def test_each_run_has_its_own_progress_and_log(cluster, tmp_path, caplog, handler, isolation):
    scheduler = cluster.scheduler(processes=3)
    scheduler.job("job", capture_logs="info", isolation=isolation)(handler)
    cluster.start(scheduler)
    for key in "ab":
        cluster.client["job"].once(key=key, args={"gate": str(tmp_path / "gate")})
    shown = wait_until(
        lambda: (runs := cluster.client.history()) and len([r for r in runs if r.progress]) == 2 and runs, "progress"
    )
    assert {(run.status, run.progress) for run in shown} == {("running", Progress(3, 10, "rows"))}
    (tmp_path / "gate").touch()
    for run in (*shown, *cluster.ended(2)):
        assert (
            run.output.splitlines()[0].endswith(f"INFO shop.import: reading {run.key}") and run.output.count("\n") == 1
        )
    assert {run.progress.fraction for run in cluster.ended(2)} == {1}
    assert "reading" not in caplog.text
    wait_until(lambda: not cluster.store.scan("default", LIVE, limit=1), "the live records to go")


def reports_if(run, reports):
    if reports:
        run.progress(1, 2, "for another tenant")


def test_a_run_in_a_child_does_not_show_the_progress_of_the_run_before(cluster):
    scheduler = cluster.scheduler(processes=1)
    job = scheduler.job("job", isolation="process")(reports_if)
    cluster.start(scheduler)
    for count, reports in enumerate((True, False), 1):
        job.once(key=str(reports), args={"reports": reports})
        runs = cluster.ended(count)
    assert {run.key: run.progress for run in runs} == {"True": Progress(1, 2, "for another tenant"), "False": None}


def test_runs_take_turns_when_a_round_has_no_room_for_all(cluster, monkeypatch):
    monkeypatch.setattr("tickonce.worker.traces.MOST_BYTES_A_ROUND", 1)
    scheduler = cluster.scheduler()

    @scheduler.job("job")
    def job(run):
        while not run.stopping:
            run.progress(time.monotonic())
            time.sleep(0.01)

    for key in "ab":
        job.once(key=key)
    cluster.start(scheduler)

    def shown():
        return {run.key: run.progress for run in cluster.client.history() if run.progress}

    first = wait_until(lambda: len(seen := shown()) == 2 and seen, "the first turns")
    wait_until(lambda: not shown().items() & first.items(), "the second turns")


def test_a_commands_output_shows_while_it_runs(store_cluster, tmp_path):
    scheduler, script = store_cluster.scheduler(), "echo first; until [ -e gate ]; do sleep 0.02; done; echo last"
    scheduler.command("job", ["sh", "-c", script], cwd=tmp_path).once(key="k")
    store_cluster.start(scheduler)
    job = store_cluster.client["job"]
    assert wait_until(lambda: (run := job.get("k").running) and run.output, "live output") == "first\n"
    (tmp_path / "gate").touch()
    assert [(run.output, run.exit_code) for run in store_cluster.ended()] == [("first\nlast\n", 0)]


def test_logs_are_kept_only_when_asked_for_and_are_bounded(caplog, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [caplog.handler])  # pytest's report cannot take a lone surrogate
    scheduler, quiet = Scheduler(), logging.getLogger("shop.quiet")
    quiet.setLevel(logging.ERROR)

    def chatter():
        for number in range(5000):
            logger.info("line %d \ud800", number)
        quiet.warning("a secret")
        logger.warning("the end")

    jobs = scheduler.job("kept", capture_logs="INFO")(chatter), scheduler.job("plain")(chatter)
    with Harness(scheduler) as harness:
        for job in jobs:
            job.once()
        kept, plain = harness.advance()
    assert len(kept.output) == 16_384 and kept.output.endswith("the end\n") and "secret" not in kept.output
    assert plain.output is None and [each.message for each in caplog.records if "shop" in each.name] == ["the end"] * 2
    with pytest.raises(InvalidValue, match="Did you mean 'INFO'"):
        scheduler.job("bad", capture_logs="INFOO")


def test_capturing_leaves_an_app_without_handlers_as_it_was(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    scheduler, methods = Scheduler(), dict(vars(logging.Logger))
    job = scheduler.job("job", capture_logs="INFO")(lambda: (logger.info("quiet"), logger.warning("loud")))
    with Harness(scheduler) as harness:
        job.once()
        [run] = harness.advance()
    assert [line.rpartition(" ")[2] for line in run.output.splitlines()] == ["quiet", "loud"]
    assert (capsys.readouterr().err, logging.root.handlers) == ("loud\n", [])
    assert dict(vars(logging.Logger)) == methods and logging.Logger.isEnabledFor.__module__ == "logging"


def test_progress_never_raises():
    run = make_run()
    for values in [(float("nan"),), (1, float("inf")), (None,), ("many",), (sys.maxsize, 0, "\ud800" * 999), (0.5, 2)]:
        run.progress(*values)
    assert [(each.fraction, len(each.message)) for each in run.reported] == [(None, 200), (0.25, 0)]


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
def test_a_killed_runs_progress_and_output_outlast_its_takeover(cluster, tmp_path, delivery):
    """The job is paused for an hour, in which its dead worker is forgotten."""
    dying = cluster.worker(work, lease="10m", capture_logs="info", delivery=delivery)
    cluster.client["job"].once(key="a", args={"gate": str(tmp_path / "gate")})
    [shown] = wait_until(lambda: [run for run in cluster.client.history() if run.progress], "progress")
    dying.store.freeze()
    (tmp_path / "gate").touch()
    cluster.client["job"].pause()
    cluster.jump(hours=1)
    cluster.worker(work, delivery=delivery)
    cluster.clean_up()
    cluster.client["job"].resume()
    [lost] = cluster.ended(1, status="lost")
    assert (lost.progress, lost.output) == (Progress(3, 10, "rows"), shown.output) and "reading a" in lost.output
