import json
import re
import signal
import sys
from datetime import timedelta

import pytest

from tests.support.cli_jobs import fail, hang, reach, start, succeed
from tests.support.waiting import wait_until
from tickonce import daily, every

HOSTILE = "[bold red]x[/] :smile: \x1b]0;owned\x07\x1b[2J\x9b1m\u202e\rend"


@pytest.fixture
def runs(scheduler):
    """A live worker, one success and then one failure. Gives their ids."""
    report = scheduler.job("reports:daily", daily("04:11", tz="Europe/Paris"), tags="billing")(succeed)
    printer = scheduler.job("printer", every("2h"))(fail)
    start(scheduler)
    good = reach(scheduler, report.trigger(), "succeeded")
    ended = scheduler.attempts(good)[0].finished_at
    wait_until(lambda: scheduler.now() > ended, "a later millisecond")
    return good, reach(scheduler, printer.trigger(), "failed")


def line_with(text, output):
    return next(line for line in output.splitlines() if text in line)


def test_list(cli, runs):
    out = cli("list").out
    assert re.match(r"ok +reports:daily +At 04:11 every day \(Europe/Paris\) +in .* succeeded ", line_with("rep", out))
    assert re.match(r"failing +printer +Every 2h +in 1h 59m +failed ", line_with("printer", out))
    assert runs[1] in line_with("out of paper", out)
    printer, report = cli("list", "--json").json
    assert (printer["status"], printer["problems"][0]["run_id"]) == ("failing", runs[1])
    assert report["timetable"]["description"] == "At 04:11 every day (Europe/Paris)"


def test_a_narrow_terminal_shortens_words_and_never_names(cli, runs, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    assert "At 04:11 …" in cli("list").out
    assert runs[0] in cli("history").out


def test_history_and_its_filters(cli, runs):
    good, bad = runs

    def ids(*words):
        return [run["id"] for run in cli("history", "--json", *words).json]

    assert ids() == [bad, good]
    assert ids("printer") == ids("--status", "failed,lost") == ids("-n", "1") == [bad]
    assert ids("--since", "1h") == ids("-s", "failed", "-s", "succeeded") == [bad, good]
    assert ids("--until", "1h") == ids("printer", "--key", "acme") == ids("--since", "2999-01-01") == []
    assert "ValueError: out of paper, on w1" in line_with(bad, cli("history").out)
    assert "older runs" in cli("history", "-n", "1").err
    assert isinstance(cli("history", "--json").json[0]["duration"], float)


def test_follow_prints_each_run_once_and_oldest_first(scheduler, runs, spawn):
    follower = spawn("history", "--follow", "--json", "--status", "succeeded,failed")
    expected = list(runs)
    for _ in range(3):
        follower.wait_for(expected[-1])
        expected.append(scheduler["reports:daily"].trigger())
    follower.wait_for(expected[-1])
    assert follower.end(signal.SIGINT) == 130
    assert [json.loads(line)["id"] for line in follower.output.splitlines()] == expected


def test_show_a_job(cli, runs):
    out = cli("show", "reports:daily").out
    assert "It runs next in" in out
    assert "billing" in line_with("Tags", out)
    assert "succeeded" in line_with(runs[0], out)
    shown = cli("show", "printer", "--json").json
    assert (shown["job"]["name"], shown["runs"][0]["id"]) == ("printer", runs[1])


def test_show_a_run_with_its_traceback(cli, runs):
    out = cli("show", runs[1]).out
    assert "Traceback (most recent call last):" in out
    assert 'raise ValueError("out of paper")' in out
    assert cli("show", runs[1], "--json").json["run"]["status"] == "failed"
    assert "has no run" in cli("show", "printer@2001-01-01T00:00:00Z").err


def test_keys(cli, scheduler):
    tenants = {f"tenant-{n}": (every("1h"), {"plan": n}) for n in range(12)}
    scheduler["mail@home"].schedule_many(tenants)
    assert "`tickonce schedules` lists more" in cli("show", "mail@home").out
    assert '{"plan": 7}' in cli("show", "mail@home", "--key", "tenant-7").out
    assert "has no key 'nobody'" in cli("show", "mail@home", "--key", "nobody").err
    found = cli("schedules", "mail@home", "--prefix", "tenant-1", "--json").json
    assert [each["key"] for each in found] == ["tenant-1", "tenant-10", "tenant-11"]
    limited = cli("schedules", "-n", "2")
    assert (limited.out.count("Every 1h"), "There are more" in limited.err) == (2, True)


def test_workers_and_why(cli, scheduler):
    assert "No worker is alive" in cli("workers").out
    job = scheduler.job("slow")(hang)
    start(scheduler)
    run_id = reach(scheduler, job.trigger(), "running")
    assert re.search(r"ok +w1 .* 1/100 +slow", cli("workers").out)
    assert cli("workers", "--json").json[0]["running"][0]["id"] == run_id
    assert cli("why", "slow").out.startswith("It has been running on worker w1 for ")
    assert cli("why", "slow", "--json").json["why"].startswith("It has been running")


@pytest.mark.parametrize("command", ["history", "schedules", "show", "why", "trigger", "pause", "resume", "remove"])
def test_a_mistyped_job_gets_a_suggestion(cli, scheduler, command):
    scheduler["reports"].once(delay="1h")
    message = "Error: There is no job named 'reprots' in namespace 'default'. Did you mean 'reports'?\n"
    assert cli(command, "reprots") == (1, "", message)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["history", "--since", "last week"], "--since: 'last week' is not a time"),
        (["history", "--status", "faild"], "Did you mean 'failed'?"),
        (["history", "--follow", "--until", "1h"], "cannot go with --until"),
        (["history", "--limit", "0"], "limit=0"),
        (["show", "a@b"], "is not a run id"),
    ],
)
def test_bad_input(cli, scheduler, words, message):
    result = cli(*words)
    assert result.status == 1
    assert message in result.err


@pytest.mark.parametrize("terminal", ["", "1"])
def test_stored_text_stays_text(cli, scheduler, monkeypatch, terminal):
    name = "[blink]job[/nothing]\x9b"

    @scheduler.job(name, every("1h"))
    def job():
        raise ValueError(HOSTILE)

    start(scheduler)
    run_id = reach(scheduler, job.trigger(), "failed")
    job.pause(reason="[/]\x9b")
    if terminal:
        monkeypatch.setenv("FORCE_COLOR", terminal)
        monkeypatch.setenv("COLUMNS", "300")
    for words in (["list"], ["history"], ["show", name], ["show", run_id], ["why", name], ["check"], ["schedules"]):
        for form in ([], ["--json"]):
            out = cli(*words, *form).out
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", re.sub(r"\x1b\[[0-9;]*m", "", out)), words
            assert ("[/]" if words[0] == "why" else "[blink]job[") in out
    assert r"[bold red]x[/] :smile: \x1b]0;owned\x07" in cli("show", run_id).out
    assert HOSTILE in cli("show", run_id, "--json").json["run"]["error"]


def test_check_is_ok_only_with_jobs_and_no_problems(cli, scheduler):
    assert cli("check") == (3, "UNKNOWN - Namespace 'default' has no jobs. Check the store and the namespace.\n", "")
    scheduler.job("job", every("1h"))(succeed)
    start(scheduler)
    line = "OK - no problems; 1 job, 0 paused, 1 live worker | problems=0 jobs=1 paused=0 workers=1\n"
    assert cli("check") == (0, line, "")
    scheduler["old|job"].once(delay="1h")
    dormant = cli("check")
    assert (dormant.status, dormant.out.count("|")) == (1, 1)
    assert dormant.out.startswith("WARNING - 1 problem (old/job dormant)")


def test_check_needs_no_worker(cli, scheduler):
    job = scheduler.job("job")(succeed)
    start(scheduler)
    scheduler.shutdown()
    job.once(at=scheduler.now() - timedelta(hours=1))
    result = cli("check", "--json")
    assert (result.status, result.json["state"], result.json["problems"][0]["kind"]) == (2, "CRITICAL", "overdue")


@pytest.mark.parametrize("words", [[], ["--url", "sqlite:///nothing.db"], ["--bad"], ["--app", "nothing"]])
def test_a_check_that_is_set_up_wrongly_is_unknown(cli, words):
    assert cli("check", *words).status == 3


@pytest.mark.parametrize("command", ["history", "audit", "schedules"])
def test_a_list_that_is_cut_says_so_beside_its_json(cli, runs, command):
    cut, whole = cli(command, "--json", "--limit", "1"), cli(command, "--json")
    assert len(cut.json) == 1 and "Raise --limit" in cut.err
    assert len(whole.json) == 2 and whole.err == ""


def test_show_gives_a_finished_keys_last_success_and_output_without_its_colours(cli, scheduler):
    job = scheduler.command("copy", [sys.executable, "-S", "-c", r"print('\x1b[32mcopied\x1b[0m 3 files')"])
    start(scheduler)
    job.once(key="single")
    [run] = wait_until(lambda: scheduler.history("copy", status="succeeded"), "the run")
    assert line_with("copied", cli("show", run.id).out) == "  copied 3 files"
    assert f"{run.finished_at.astimezone():%H:%M:%S}" in line_with(
        "Last success", cli("show", "copy", "-k", "single").out
    )
