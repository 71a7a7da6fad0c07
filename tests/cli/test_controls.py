import io
from datetime import timedelta

import pytest

from tests.support.cli_jobs import fail, hang, reach, start, succeed
from tickonce import daily, every


def test_trigger_queues_and_warns_when_nobody_can_run_it(cli, scheduler):
    scheduler["job"].schedule(every("1h"), key="acme")
    result = cli("trigger", "job", "--key", "acme")
    assert result.out == f"Queued {scheduler['job'].get('acme').queued[0]}\n"
    assert "No live worker has job 'job'" in result.err
    waited = cli("trigger", "job", "--key", "acme", "--timeout", "10ms")
    assert waited.status == 1
    assert "nothing was cancelled. It cannot run, because no worker is alive" in waited.err


def test_wait_follows_retries_to_the_outcome(cli, scheduler):
    scheduler.job("flaky", retries=2, backoff="300ms")(lambda run: run.attempt == 2 or fail())
    start(scheduler)
    result = cli("trigger", "flaky", "--wait")
    assert result.status == 0
    assert [word for word in result.out.split() if word in ("failed", "succeeded")] == ["failed", "succeeded"]


def test_wait_follows_the_retry_of_an_overlapping_tick(cli, scheduler):
    job = scheduler.job("flaky", retries=1, backoff="1s", overlap=True)(lambda run: run.attempt == 2 or fail())
    job.schedule(daily())
    start(scheduler)
    result = cli("trigger", "flaky", "--wait")
    assert (result.status, "succeeded" in result.out) == (0, True)


def test_a_failure_is_shown_and_can_be_retried(cli, scheduler):
    scheduler.job("job")(lambda run: run.attempt > 1 or fail())
    start(scheduler)
    failed = cli("trigger", "job", "--wait")
    assert (failed.status, "Traceback" in failed.out) == (1, True)
    run_id = failed.out.split()[1]
    assert cli("retry", run_id, "--wait").status == 0
    assert [run.status for run in scheduler.attempts(run_id)] == ["succeeded", "failed"]
    assert "nothing to retry" in cli("retry", run_id).err
    assert "has no run" in cli("retry", "job@2001-01-01T00:00:00Z").err


def test_abort(cli, scheduler):
    job = scheduler.job("job")(hang)
    start(scheduler)
    run_id = reach(scheduler, job.trigger(), "running")
    assert cli("abort", run_id).out == f"Aborting {run_id}\n"
    reach(scheduler, run_id, "aborted")
    assert "already ended" in cli("abort", run_id).out


def test_pause_and_resume(cli, scheduler):
    job = scheduler["job"]
    job.schedule_many({"a": every("1h"), "b": every("1h")})

    def reasons():
        return [job.get(key).pause_reason for key in "ab"]

    assert cli("pause", "job", "--key", "a", "--reason", "unpaid").out == "Paused key 'a' of job 'job'.\n"
    assert reasons() == ["unpaid", None]
    cli("resume", "job", "--key", "a")
    cli("pause", "job", "--reason", "deploy")
    assert reasons() == ["deploy", "deploy"]
    assert "already paused" in cli("pause", "job", "--reason", "deploy").out
    cli("pause", "--all", "--reason", "moving")
    assert "still covers it. To end that: tickonce resume --all" in cli("resume", "job").err
    assert reasons() == ["moving", "moving"]
    assert cli("resume", "--all").out.startswith("Resumed namespace 'default'. Any ticks that fell in the pause")
    assert reasons() == [None, None]


def test_a_job_can_be_paused_ahead_of_its_first_deploy(cli, scheduler):
    job = scheduler.job("job", every("1h"))(succeed)
    assert "no worker has started with it" in cli("trigger", "job", scheduler=scheduler).err
    assert cli("pause", "job", scheduler=scheduler).status == 0
    start(scheduler)
    assert job.get().status == "paused"


@pytest.mark.parametrize("words", [[], ["job", "--all"], ["--all", "--key", "a"], ["--key", "a"]])
@pytest.mark.parametrize("command", ["pause", "remove"])
def test_everything_is_never_meant_by_accident(cli, scheduler, command, words):
    assert cli(command, *words) == (1, "", "Error: Name one job, with or without --key, or else pass --all.\n")


@pytest.mark.parametrize(
    ("words", "answer", "status", "left"),
    [
        (["job"], "", 1, "abc"),
        (["job"], "\n", 1, "abc"),
        (["--all"], "n\n", 1, "abc"),
        (["job", "--key", "nobody"], "y\n", 1, "abc"),
        (["job"], "y\n", 0, "c"),
        (["job", "--key", "a", "--yes"], "", 0, "bc"),
        (["--all", "--yes"], "", 0, ""),
    ],
)
def test_remove_asks_first(cli, scheduler, monkeypatch, words, answer, status, left):
    scheduler["job"].schedule_many({"a": every("1h"), "b": every("1h")})
    scheduler["other"].schedule(every("1h"), key="c")
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert cli("remove", *words).status == status
    assert "".join(schedule.key for schedule in scheduler.schedules()) == left


@pytest.mark.parametrize("overlap", [False, True])
def test_backfill(cli, scheduler, overlap):
    days = []

    @scheduler.job("job", daily("02:30", tz="Europe/Paris"), overlap=overlap)
    def job(run):
        days.append(run.scheduled_at.day)
        if days.count(28) == 1 and run.scheduled_at.day == 28:
            fail()

    start(scheduler)
    words = ("backfill", "job", "--from", "2024-10-26", "--to", "2024-10-28")
    listed = cli(*words, "--dry-run").out.splitlines()
    assert listed[:3] == ["2024-10-26 02:30:00 CEST", "2024-10-27 02:30:00 CEST", "2024-10-28 02:30:00 CET"]
    assert (job.get().backfill_left, days) == (0, [])
    first = cli(*words, "--wait")
    assert (first.status, sorted(days)) == (1, [26, 27, 28])
    assert first.out.endswith("3 ticks done, of which 1 ended badly.\n")
    assert (cli(*words, "--wait").status, days[3:]) == (0, [28])
    assert cli(*words).out.startswith("Nothing to run")
    assert "Would run 3 ticks" in cli(*words, "--rerun", "--dry-run").out


def test_backfill_shows_a_bar_on_a_terminal(cli, scheduler, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    scheduler.job("job", every("1h"))(succeed)
    start(scheduler)
    end = (scheduler.now() - timedelta(minutes=90)).isoformat()
    assert "4/4" in cli("backfill", "job", "--from", "5h30m", "--to", end, "--wait").err
