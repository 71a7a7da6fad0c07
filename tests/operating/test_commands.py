"""The same from the command line."""

import signal
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import Limit, daily, every
from tickonce.cli import check

APP = """
import logging
from datetime import date
from tickonce import Run, Scheduler, daily

scheduler = Scheduler()

@scheduler.around(provides="session")
def connect():
    yield {"session": "open"}

@scheduler.job("report", daily("03:00", tz="Asia/Tokyo"))
async def report(run: Run, session: str, month: date = date(2000, 1, 1), stop: bool = False):
    if stop:
        breakpoint()
    print(run.key, session, month.month, run.scheduled_at.isoformat(), 1 // (month.year - 1999))
"""


def test_recovery_from_an_outage(cli, scheduler):
    down = [True]
    job = scheduler.job("bill", on_failure="hold")(lambda: 1 / (not down))
    for key in ("eu-1", "eu-2", "us-1"):
        job.once(key=key)
    scheduler.start()
    finished(scheduler, "bill", "failed", 3)
    assert len(cli("schedules", "bill", "--status", "held", "--json").json) == 3
    assert "Would retry 2 failed ticks" in cli("retry", "--job", "bill", "--failing", "--prefix", "eu", "--dry-run").out
    again = cli("retry", "--job", "bill", "--failing", "--wait")
    assert again.status == 1 and "3 ticks done, of which 3 ended badly" in again.out
    down.clear()
    assert "Dismissed 1 failed tick" in cli("dismiss", "--job", "bill", "--failing", "--prefix", "us").out
    assert cli("retry", "--job", "bill", "--failing", "--since", "1h", "--wait").status == 0 == cli("check").status
    assert [entry["action"] for entry in cli("audit", "bill", "--json").json] == ["retry", "dismiss", "retry"]


@pytest.mark.parametrize("words", [[], ["--job", "bill"], ["--failing"], ["bill@2027-01-01T00:00:00Z", "--dry-run"]])
def test_half_a_choice_is_refused(cli, scheduler, words):
    assert "--job JOB --failing" in cli("retry", *words).err


def test_a_pause_waits_for_runs_and_says_when_it_ends(cli, scheduler):
    gate = threading.Event()
    scheduler.job("slow")(lambda: gate.wait()).trigger()
    scheduler.start()
    wait_until(lambda: scheduler.history("slow"), "the run")
    impatient = cli("pause", "slow", "--for", "2h", "--timeout", "0.1")
    assert impatient.status == 1 and "Paused job 'slow' until" in impatient.out and "The pause stays" in impatient.err
    assert "paused,running" in cli("list").out
    gate.set()
    assert "No run is under way" in cli("pause", "--all", "--wait").out
    assert "tickonce resume --all" in cli("resume", "slow").err


def test_check_warns_of_a_forgotten_pause_all_unless_it_has_an_end(cli, scheduler, monkeypatch):
    scheduler["job"].schedule(daily())
    monkeypatch.setattr(check, "FORGOTTEN_AFTER", timedelta(seconds=-1))
    scheduler.pause_all(until="1d")
    assert cli("check").status == 0
    scheduler.pause_all()
    assert (answer := cli("check")).status == 1 and "everything has been paused" in answer.out


def test_a_backfill_is_cancelled(cli, scheduler):
    scheduler["job"].schedule(daily())
    cli("backfill", "job", "--from", "3d")
    assert "Cancelled 3 ticks" in cli("backfill", "job", "--cancel").out
    assert "--from" in cli("backfill", "job").err


def test_an_export_is_piped_into_another_store_and_renamed(cli, scheduler, tmp_path):
    scheduler["old"].schedule(every("1d"), key="k")
    command, other = f"{sys.executable} -m tickonce", f"sqlite:///{tmp_path}/other.db"
    subprocess.run(f"{command} export | {command} import - --url {other}", shell=True, check=True)
    assert "Did you mean 'old'" in cli("rename", "olde", "new", "--url", other).err
    assert cli("rename", "old", "new", "--url", other).status == 0
    [moved], [original] = cli("schedules", "--json", "--url", other).json, cli("schedules", "--json").json
    assert moved == original | {"job": "new"}


def test_a_copy_made_while_workers_ran_is_imported_only_as_a_backup(cli, scheduler, tmp_path):
    scheduler.job("bill")(lambda: None).schedule(daily(), key="k")
    file, other = tmp_path / "jobs.jsonl", f"sqlite:///{tmp_path}/other.db"
    with scheduler:
        file.write_text(cli("export").out)
    refused = cli("import", str(file), "--url", other)
    assert refused.status == 1 and "--backup" in refused.err
    assert cli("schedules", "--json", "--url", other).json == []
    assert cli("import", str(file), "--backup", "--url", other).status == 0
    assert [each["key"] for each in cli("schedules", "--json", "--url", other).json] == ["k"]


def test_call_runs_a_handler_here_with_no_store(cli, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    called = cli("call", "report", "--app", "app", "--at", "2027-03-01T03:00", "--args", '{"month": "2027-02-01"}')
    assert (called.status, called.out) == (0, " open 2 2027-03-01T03:00:00+09:00 0\n")
    failed = cli("call", "report", "--app", "app", "--args", '{"month": "1999-01-01"}')
    assert failed.status == 1 and "ZeroDivisionError" in failed.err and "app.py" in failed.err
    assert "not a JSON object" in cli("call", "report", "--app", "app", "--args", "{month: 1}").err
    assert "Did you mean 'report'" in cli("call", "reprot", "--app", "app").err


def test_call_takes_a_keys_stored_args_and_stops_at_a_breakpoint(scheduler, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    scheduler["report"].schedule(daily(), key="acme", args={"month": "2027-07-01", "stop": True})
    command = [sys.executable, "-m", "tickonce", "call", "report", "--app", "app", "--key", "acme"]
    output = subprocess.run(command, input="p session * 2\nc\n", capture_output=True, text=True, check=True).stdout
    assert "'openopen'" in output and "acme open 7" in output and scheduler.history() == []


def test_reload_restarts_the_worker_with_the_new_code(scheduler, spawn, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    worker = spawn("run", "app", "--reload")
    try:
        wait_until(scheduler.workers, "the first worker")
        (tmp_path / "app.py").write_text(APP.replace('"report"', '"summary"'))
        wait_until(lambda: [each.jobs for each in scheduler.workers()] == [("summary",)], "only the new worker")
    finally:
        status = worker.end(signal.SIGTERM)
    assert status == 0 and scheduler.workers() == []


def test_waiting_for_a_pause_and_an_export_count_what_a_pause_does_not_stop(cli, scheduler):
    job = scheduler.job("bill", limit=Limit(rate="1/1h"))(lambda: None)
    job.schedule(daily(), key="k")
    with scheduler:
        assert len(job.backfill(scheduler.now() - timedelta(days=3), scheduler.now(), "k")) == 3
        finished(scheduler, "bill", "succeeded")
        waited = cli("pause", "--all", "--timeout", "1ms")
        assert waited.status and "backfills of job 'bill'" in waited.err
        assert "will repeat what they do" in cli("export").err
        job.cancel_backfill("k")
        assert "No run is under way" in cli("pause", "--all", "--wait").out


def test_a_failed_one_shot_is_listed_as_failing(cli, scheduler):
    job = scheduler.job("bill")(lambda: 1 / 0)
    job.once(key="order-1")
    with scheduler:
        [failed] = finished(scheduler, "bill", "failed")
    [found] = scheduler.schedules("bill", status="failing")
    assert (found.key, found.status, found.failed_run_id) == ("order-1", "failing", failed.id)
    assert job.get("order-1") is None and not scheduler.schedules("bill")
    assert "order-1" in cli("schedules", "bill", "--status", "failing").out
