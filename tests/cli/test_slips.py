"""What people type in a hurry either works, or is answered with what to type instead."""

import shlex
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.cli_jobs import fail, succeed
from tickonce import InvalidValue, Scheduler, daily
from tickonce.cli.options import read_time
from tickonce.testing import Harness

FAILED = "billing/acme@2024-01-01T03:00:00Z"


@pytest.fixture
def harness():
    """A job with a schedule for each customer, of which acme's is held after a failure."""
    scheduler = Scheduler()
    billing = scheduler.job("billing", on_failure="hold")(lambda run: run.key == "acme" and fail())
    scheduler.job("sweep")(succeed)
    with Harness(scheduler) as harness:
        billing.schedule_many({"acme": daily("03:00"), "zeta": daily("03:00")})
        harness.advance("4h", raise_errors=False)
        yield harness


@pytest.fixture
def typed(cli, harness):
    return lambda line: cli(*shlex.split(line), scheduler=harness.scheduler)


@pytest.mark.parametrize(
    ("line", "status", "advice"),
    [
        ("trigger billing", 1, "such as 'acme'. Choose one with --key."),
        ("backfill billing --from 3d", 1, "such as 'acme'. Choose one with --key."),
        ("retry billing", 1, f"Its problem is with {FAILED}."),
        ("abort sweep", 1, "tickonce history sweep --status running"),
        ("why billing/acme", 1, "Give the job 'billing' and the key 'acme' separately."),
        ("run billing", 1, "`tickonce trigger JOB`"),
        ("resume billing", 0, "Key 'acme' is held"),
        ("status", 2, "Did you mean 'list'?"),
        ("logs billing", 2, "Did you mean 'history'?"),
    ],
)
def test_a_slip_gets_advice_and_runs_nothing(typed, harness, line, status, advice):
    result = typed(line)
    assert result.status == status
    assert advice in result.err
    assert harness.advance() == []


@pytest.mark.parametrize("line", ["trigger billing --key ''", "trigger sweep"])
def test_a_run_with_no_key_can_be_asked_for(typed, harness, line):
    assert typed(line).status == 0
    assert [run.key for run in harness.advance()] == [""]


@pytest.mark.parametrize(("way", "runs"), [(0, [FAILED]), (1, [])])
def test_resuming_a_held_schedule_says_how_to_retry_or_dismiss_its_tick(typed, harness, way, runs):
    advice = typed("resume billing --key acme").err.partition(": tickonce ")[2].split(", or tickonce ")
    assert harness.scheduler["billing"].get("acme").status == "held"
    assert typed(advice[way]).status == 0
    assert [run.id for run in harness.advance(raise_errors=False)] == runs
    assert (harness.scheduler.problems() == []) == (not runs)


def test_the_history_names_a_dead_worker_once(typed, harness):
    harness.scheduler["sweep"].trigger()
    harness.crash()
    harness.advance("1m")
    assert typed("history --status lost").out.endswith("  Worker harness died or lost its lease\n")


def test_the_store_may_be_named_before_the_command(cli, url):
    assert cli("--url", url, "migrate").status == 0
    assert "Namespace 'shop' has no jobs" in cli("--namespace=shop", "--url", url, "list").out


def test_a_forgotten_namespace_is_suspected(cli, make_scheduler):
    make_scheduler(namespace="shop")["billing"].once(delay="1h")
    assert "check the store and --namespace" in cli("list").out
    assert "check the store and the namespace" in cli("why", "billing").err


@pytest.mark.parametrize(
    ("text", "end", "expected"),
    [
        ("today", False, "2027-01-05T00:00:00"),
        ("yesterday", True, "2027-01-04T23:59:59.999"),
        ("2:30", True, "2027-01-05T02:30:00"),
        ("23:15:10", False, "2027-01-04T23:15:10"),
    ],
)
def test_times_are_read_as_people_say_them(text, end, expected):
    three_in_tokyo = datetime(2027, 1, 4, 18, tzinfo=UTC)
    found = read_time(text, "--since", three_in_tokyo, ZoneInfo("Asia/Tokyo"), end=end)
    assert found == datetime.fromisoformat(f"{expected}+09:00")


def test_an_hour_that_no_clock_shows_is_refused():
    with pytest.raises(InvalidValue, match="'25:00' is not a time"):
        read_time("25:00", "--since", datetime.now(UTC))


def test_a_held_problem_reads_as_two_sentences(typed):
    assert "out of paper. The schedule is held" in typed("check").out
