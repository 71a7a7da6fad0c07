from datetime import datetime

import pytest

from tickonce import Scheduler, cron, every
from tickonce.cli.target import load


def changes(cli, expression, zone):
    return cli("explain", expression, "--tz", zone, "--after", "2027-01-01", "--json").json["clock_changes"]


def test_explain(cli):
    out = cli("explain", "30 2 * * *", "--tz", "Europe/Paris", "--after", "2027-03-27", "-n", "3").out
    assert out.startswith("At 02:30 every day (Europe/Paris)\n")
    times = [line[2:30].strip() for line in out.splitlines()[3:6]]
    assert times == ["Sat 2027-03-27 02:30:00 CET", "Sun 2027-03-28 03:00:00 CEST", "Mon 2027-03-29 02:30:00 CEST"]
    assert "They do not change in UTC" in cli("explain", "@daily").out


@pytest.mark.parametrize(
    ("expression", "spring", "autumn"),
    [
        ("30 2 * * *", "02:30 does not exist, so it next runs on Sun at 03:00 CEST.", "runs once, at 02:30 CEST."),
        ("30 * * * *", "02:30 does not exist, so it next runs on Sun at 03:30 CEST.", "runs on both passes."),
        ("FREQ=DAILY;BYHOUR=2;BYMINUTE=30", "next runs on Sun at 03:00 CEST.", "runs once, at 02:30 CEST."),
        ("0 3 * * *", "none of its times is affected.", "none of its times is affected."),
        ("30 2 * * mon", "none of its times is affected.", "none of its times is affected."),
        ("24h", "its ticks move on the clock.", "its ticks move on the clock."),
    ],
)
def test_explain_says_what_happens_when_the_clocks_change(cli, expression, spring, autumn):
    forward, back = changes(cli, expression, "Europe/Paris")
    assert forward.startswith("Sun 2027-03-28, forward from 02:00 to 03:00: ") and forward.endswith(spring)
    assert back.startswith("Sun 2027-10-31, back from 03:00 to 02:00: ") and back.endswith(autumn)


@pytest.mark.parametrize(
    ("words", "times", "note"),
    [
        (["0 0 9 ? * 2-6", "--dialect", "quartz"], ["01-01T09:00:00+00:00", "01-04T09:00:00+00:00"], ""),
        (["rate(5 minutes)", "--dialect", "aws"], ["01-01T00:05:00+00:00", "01-01T00:10:00+00:00"], ""),
        (["0 9 * * * *"], ["01-01T00:09:00+00:00", "01-01T01:09:00+00:00"], "the first was read as seconds"),
        (["CRON_TZ=Asia/Tokyo 0 10 * * *"], ["01-01T10:00:00+09:00", "01-02T10:00:00+09:00"], ""),
        (["14d", "--start", "2026-12-20"], ["01-03T00:00:00+00:00", "01-17T00:00:00+00:00"], ""),
        (["FREQ=MONTHLY;BYDAY=2TU"], ["01-12T00:00:00+00:00", "02-09T00:00:00+00:00"], "midnight on 2027-01-01"),
        (["FREQ=DAILY;COUNT=1", "--start", "2027-02-01T09:00", "--tz", "Asia/Tokyo"], ["02-01T09:00:00+09:00"], ""),
        (["DTSTART;TZID=Asia/Tokyo:20270105T090000 RRULE:FREQ=DAILY;COUNT=1"], ["01-05T09:00:00+09:00"], ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_explain_reads_other_tools_and_says_what_it_assumed(cli, words, times, note):
    words = ["explain", *words, "--after", "2027-01-01T00:00Z", "-n", "2"]
    answer, text = cli(*words, "--json").json, " ".join(cli(*words).out.split())
    assert list(map(datetime.fromisoformat, answer["next"])) == [datetime.fromisoformat(f"2027-{t}") for t in times]
    assert [note in each and each in text for each in answer["notes"]] == [True] * bool(note)
    assert ("no more ticks" in text) == (len(times) < 2)


def test_explain_a_change_of_half_an_hour(cli):
    assert changes(cli, "45 1 * * *", "Australia/Lord_Howe")[0] == (
        "Sun 2027-04-04, back from 02:00 to 01:30: 01:45 comes twice, and it runs once, at 01:45 +11."
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["explain", "61 * * * *"], "not a valid minute"),
        (["explain", "cron(0 9 * * ? *)"], "--dialect aws"),
        (["explain", "0 0 9 * * ?", "--dialect", "quarz"], "Did you mean 'quartz'?"),
        (["explain", "FREQ=DAILY", "--dialect", "aws"], "--dialect is for cron"),
        (["new", "job", "--every", "1h", "--dialect", "aws"], "--dialect is for cron"),
        (["explain", ""], "cron"),
        (["explain", "0 9 * * *", "--tz", "paris"], 'Did you mean "Europe/Paris"?'),
        (["new", "job"], "either --every 24h or --cron"),
        (["new", "job", "--every", "soon"], "is not a duration"),
        (["new", "tickonce:job", "--every", "1h"], "reserved"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, words, message):
    result = cli(*words)
    assert (result.status, message in result.err, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("name", "words", "path", "timetable"),
    [
        ("reports:daily", ["--every", "24h"], "reports_daily.py", every("24h", tz="UTC")),
        ("q", ["--cron", "0 0 9 ? * 2", "--dialect", "quartz"], "q.py", cron("0 9 * * 1", "UTC")),
        ("email", ["--cron", "0 9 * * *", "--tz", "Asia/Tokyo"], "job_email.py", cron("0 9 * * *", "Asia/Tokyo")),
        ('../2"); {x} \\ é', ["--every", "1h", "--async", "--dir", "a/b"], "a/b/job_2_x.py", every("1h", tz="UTC")),
    ],
)
def test_new_writes_a_module_that_declares_the_job(cli, name, words, path, timetable):
    assert cli("new", name, *words).out.startswith(f"Wrote {path}: ")
    scheduler = Scheduler("memory://")
    scheduler.include(load(path))
    scheduler[name].trigger()
    assert scheduler[name].get().timetable == timetable


def test_new_never_overwrites(cli, tmp_path):
    (tmp_path / "reports_daily.py").write_text("mine")
    result = cli("new", "reports:daily", "--every", "24h")
    assert (result.status, "exists" in result.err) == (1, True)
    assert (tmp_path / "reports_daily.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("0 9 * * 1-5 | 0 11 * * 6", ["2027-01-01T09", "2027-01-02T11"]),
        ("nth_business_day 4 09:00 weekend=sat,sun holidays=DE", ["2027-01-07T09", "2027-02-04T09"]),
        ("rrule FREQ=WEEKLY DTSTART=2027-01-05T08:00:00", ["2027-01-05T08", "2027-01-12T08"]),
    ],
)
def test_explain_reads_unions_and_specs(cli, text, times):
    answer = cli("explain", text, "--tz", "Europe/Berlin", "--after", "2027-01-01", "-n", "2", "--json").json
    assert [tick[:13] for tick in answer["next"]] == times
