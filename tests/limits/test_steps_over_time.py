"""What becomes of a chain's ticks, failures and state through renames, backfills, pauses and deleted code."""

import pytest

from tests.limits.chain import JOBS, KEY, day, run_id
from tickonce import InvalidValue, Limit, NotFound, Scheduler, every
from tickonce.cli import main
from tickonce.testing import Harness

with_any_options = pytest.mark.parametrize(
    "options",
    [{}, {"invoice": {"overlap": True}}, {"email": {"overlap": True}}, {"email": {"limit": Limit(running=1)}}],
    ids=["plain", "overlapping parent", "overlapping step", "limited step"],
)


@pytest.mark.parametrize("waits_at", ["email", "archive"])
@pytest.mark.parametrize("renamed", [["invoice"], ["email"], ["archive"], list(JOBS), list(JOBS)[::-1]], ids="+".join)
def test_after_a_rename_the_ticks_that_waited_go_on_under_the_new_names_only(make_chain, renamed, waits_at):
    chain, names = make_chain(), {job: job.upper() if job in renamed else job for job in JOBS}
    chain[waits_at].pause()
    chain.advance(day(13, 1))
    chain.harness.downtime("1h")
    for job in renamed:
        assert main(["rename", job, names[job]], scheduler=chain.scheduler) == 0
    chain.deploy({names[job]: names.get(parent) for job, parent in JOBS.items()})
    chain[names[waits_at]].resume()
    chain.advance(day(14, 1))
    assert chain.days(names["archive"]) == [11, 12, 13, 14]
    assert {job.name for job in chain.scheduler.jobs()} == {job for job, _ in chain.records()} == set(names.values())
    assert chain.problems() == []


def test_a_tick_on_its_way_does_not_bring_a_removed_step_back(make_chain):
    chain = make_chain()
    chain["email"].pause()
    chain.advance(day(12, 1))
    chain.deploy({"invoice": None, "email": "invoice"})
    chain["archive"].remove()
    chain["email"].resume()
    chain.advance(day(13, 1))
    assert chain.days("email") == [11, 12, 13]
    assert {job.name for job in chain.scheduler.jobs()} == {job for job, _ in chain.records()} == {"invoice", "email"}


@with_any_options
@pytest.mark.parametrize("mended", [11, 12, 13])
def test_a_rerun_of_the_parent_ends_that_ticks_failure_and_no_other(make_chain, options, mended):
    chain = make_chain(**options)
    chain.failing.add("email")
    chain.advance(day(13, 1))
    chain.failing.clear()
    chain["invoice"].backfill(day(mended), day(mended), key=KEY, rerun=True)
    chain.advance()
    assert (chain.days("archive"), chain.problems()) == ([mended], [("email", "failing", 2)])
    assert chain["email"].retry_failed() == [run_id("email", number) for number in (11, 12, 13) if number != mended]


@with_any_options
def test_a_step_that_fails_again_in_a_rerun_is_still_one_failure(make_chain, options):
    chain = make_chain(**options)
    chain.failing.add("email")
    chain.advance(day(13, 1))
    chain["invoice"].backfill(day(11), day(13), key=KEY, rerun=True)
    chain.advance()
    assert (chain.days("email"), chain.problems()) == ([11, 12, 13] * 2, [("email", "failing", 3)])


@with_any_options
def test_the_failed_step_of_a_trigger_outlasts_later_successes(make_chain, options):
    chain = make_chain(**options)
    chain.failing.add("email")
    triggered = chain["invoice"].trigger(KEY)
    chain.advance()
    chain.failing.clear()
    chain.advance(day(12, 1))
    assert (chain.days("archive"), chain.problems()) == ([11, 12], [("email", "failing", 1)])
    assert chain["email"].retry_failed() == [triggered.replace("invoice", "email")]


def test_the_failed_step_of_a_trigger_holds_later_ticks(make_chain):
    chain = make_chain(email={"on_failure": "hold"})
    chain.failing.add("email")
    chain["invoice"].trigger(KEY)
    chain.advance(day(12, 1))
    assert (chain.days("email"), chain["email"].get(KEY).status) == ([10], "held")
    chain.failing.clear()
    chain["email"].retry_failed()
    chain.advance()
    assert (chain.days("archive"), chain.problems()) == ([10, 11, 12], [])


@with_any_options
@pytest.mark.parametrize("stopped_by", ["a pause", "failures"])
def test_steps_keep_their_state_while_the_first_job_has_the_key(make_chain, options, stopped_by):
    chain = make_chain(**options)
    chain.advance(day(11, 1))
    if stopped_by == "a pause":
        chain["invoice"].pause()
    else:
        chain.failing.add("invoice")
    chain.advance("60d")
    chain["invoice"].resume()
    chain.failing.clear()
    chain.advance("1d")
    for job, run in zip(["email", "archive"], chain.runs[-2:], strict=True):
        assert (run.job, run.state, run.last_success_at) == (job, [11, run.scheduled_at.day], day(11))


@with_any_options
def test_steps_leave_no_record_once_the_first_job_has_lost_the_key(make_chain, options):
    chain = make_chain(**options)
    chain.advance(day(11, 1))
    chain["invoice"].unschedule(KEY)
    chain.advance("8d")
    assert chain.records() == []


def test_a_step_that_no_worker_declares_keeps_its_ticks_for_30_days_and_then_records_them_as_skipped(make_chain):
    chain = make_chain()
    chain.deploy({"invoice": None})
    chain.advance("1m")
    chain.clean_up()
    chain.advance("29d23h30m")
    chain.clean_up()
    assert (chain["email"].get(KEY).queued_count, chain.skips("email")) == (30, [])
    for waited, skipped in (("1h", 30), ("2d", 32)):
        chain.advance(waited)
        chain.clean_up()
        assert [reason for _, reason in chain.skips("email")] == ["unscheduled"] * skipped
        assert chain.records() == [("invoice", KEY)]
    chain.deploy(JOBS)
    chain.advance("1d")
    assert chain.days("email") == chain.days("archive") == chain.days("invoice")[-1:]


def test_a_step_that_is_paused_for_over_30_days_loses_nothing(make_chain):
    chain = make_chain()
    chain["email"].pause()
    for _ in range(2):
        chain.clean_up()
        chain.advance("31d")
    chain.clean_up()
    chain["email"].resume()
    chain.advance()
    assert (len(chain.days("invoice")), chain.days("archive")) == (62, chain.days("invoice"))


@pytest.mark.parametrize(("on_failure", "left"), [("continue", 0), ("hold", 3)])
def test_the_failed_steps_of_one_shots_lapse_on_record_after_a_week_unless_they_hold(make_chain, on_failure, left):
    chain = make_chain(email={"on_failure": on_failure})
    chain["invoice"].unschedule(KEY)
    chain.failing.add("email")
    for _ in range(3):
        chain["invoice"].once()
    chain.advance("6d23h")
    assert chain.problems() == [("email", "failing", 3)]
    chain.advance("2h")
    assert (len(chain.records()), chain.skips("email")) == (left, [(10, "dismissed")] * (3 - left))


@with_any_options
@pytest.mark.parametrize("lags", ["email", "archive"])
def test_cancelling_a_backfill_drops_its_steps_and_no_others(make_chain, options, lags):
    chain = make_chain(**options)
    chain.advance(day(30, 1))
    chain[lags].pause()
    chain["invoice"].backfill(day(1), day(25), key=KEY, rerun=True)
    chain.advance(day(31, 1))
    chain.runs.clear()
    assert chain["invoice"].cancel_backfill(KEY) == 25
    chain[lags].resume()
    chain.advance()
    assert (chain.days("archive"), chain.skips(lags)) == ([31], [(number, "cancelled") for number in range(1, 26)])


def rename(chain, **names):
    chain.harness.downtime("1h")
    for old, new in names.items():
        assert main(["rename", old, new, "--new-ids"], scheduler=chain.scheduler) == 0
    chain.deploy({names.get(job, job): names.get(parent, parent) for job, parent in chain.jobs.items()})


DEPLOYS = {
    "none": lambda chain: None,
    "it is renamed": lambda chain: rename(chain, archive="ARCHIVE"),
    "its parent is renamed": lambda chain: rename(chain, email="EMAIL"),
    "the first job is renamed": lambda chain: rename(chain, invoice="INVOICE"),
    "it moves up": lambda chain: chain.deploy(JOBS | {"archive": "invoice"}),
    "it moves to another job": lambda chain: chain.deploy(JOBS | {"other": None, "archive": "other"}),
    "its parent moves to another job": lambda chain: chain.deploy(JOBS | {"other": None, "email": "other"}),
}


@pytest.mark.parametrize("deploy", DEPLOYS.values(), ids=DEPLOYS)
@pytest.mark.parametrize("stop", ["job", "key", "hold"])
def test_cancelling_a_backfill_reaches_a_step_whatever_stops_it_and_whatever_was_deployed(make_chain, stop, deploy):
    chain, key = make_chain(archive={"on_failure": "hold"}), KEY if stop == "key" else None
    chain.advance(day(29, 1))
    chain.failing.add("archive") if stop == "hold" else chain["archive"].pause(key)
    chain.advance(day(30, 1))
    chain["invoice"].backfill(day(1), day(25), key=KEY, rerun=True)
    chain.advance()
    deploy(chain)
    first, _, last, *_ = chain.jobs
    assert chain[first].cancel_backfill(KEY, day(1), day(24)) == 24
    chain.failing.clear()
    chain.runs.clear()
    chain[last].retry_failed() if stop == "hold" else chain[last].resume(key)
    chain.advance()
    assert (chain.days(last), chain.skips(last)) == ([30, 25], [(number, "cancelled") for number in range(1, 25)])


def test_cancelling_a_backfill_leaves_the_steps_of_another_jobs_alone(make_chain):
    chain = make_chain(JOBS | {"other": None})
    chain["archive"].pause()
    chain["invoice"].backfill(day(1), day(3), key=KEY)
    chain.advance()
    chain.deploy(chain.jobs | {"archive": "other"})
    assert chain["other"].cancel_backfill(KEY) == 0


@pytest.mark.parametrize("job", ["invoice", "email"])
def test_cancelling_a_backfill_drops_its_waiting_retry(make_chain, job):
    chain = make_chain(**{job: {"retries": 1, "backoff": "1h"}})
    chain.failing.add(job)
    chain["invoice"].backfill(day(1), day(3), key=KEY)
    chain.advance()
    assert chain["invoice"].cancel_backfill(KEY) == 3
    chain.advance("5h")
    assert (chain.days(job), chain.problems()) == ([1], [])


@with_any_options
def test_every_tick_that_waits_at_a_step_is_counted_and_can_be_aborted(make_chain, options):
    chain = make_chain(**options)
    chain["email"].pause()
    chain["invoice"].backfill(day(1), day(4), key=KEY)
    chain.advance(day(31, 1))
    days, waiting = [1, 2, 3, 4, *range(11, 32)], chain["email"].get(KEY)
    assert (waiting.queued_count, list(waiting.queued)) == (25, [run_id("email", number) for number in days])
    assert [chain.scheduler.abort(each) for each in waiting.queued[::2]] == [True] * 13
    assert (chain.scheduler.abort(waiting.queued[-1]), chain["email"].get(KEY).queued_count) == (False, 12)
    chain["email"].resume()
    chain.advance()
    assert sorted(chain.days("archive")) == days[1::2]


@with_any_options
def test_the_steps_of_a_backfill_are_not_late(make_chain, options):
    chain = make_chain(**options)
    chain["invoice"].backfill(day(1), day(1), key=KEY)
    assert [(row.job, row.cause, row.lateness) for row in chain.advance()] == [(job, "backfill", None) for job in JOBS]


@pytest.mark.parametrize("step", ["email", "archive"])
def test_a_step_that_has_never_run_is_triggered_only_with_a_key_of_the_first_job(make_chain, step):
    chain = make_chain()
    with pytest.raises(InvalidValue, match=f"each key of 'invoice'.*'{KEY}'"):
        chain[step].trigger()
    with pytest.raises(NotFound):
        chain[step].trigger("unknown")
    chain[step].trigger(KEY)
    chain.advance()
    assert (chain.runs[0].job, chain.runs[-1].job) == (step, "archive")
    assert all((run.key, run.args) == (KEY, {"price": 5}) for run in chain.runs)


def test_a_rerun_of_the_parent_mends_a_held_step(make_chain):
    chain = make_chain(email={"on_failure": "hold"})
    chain.failing.add("email")
    chain.advance(day(11, 1))
    chain.failing.clear()
    chain["invoice"].backfill(day(11), day(11), key=KEY, rerun=True)
    chain.advance(day(12, 1))
    assert (chain.days("archive"), chain.problems()) == ([11, 12], [])


def test_a_steps_state_can_be_read_between_its_ticks(make_chain):
    chain = make_chain()
    chain.advance(day(12, 1))
    schedule = chain["email"].get(KEY)
    assert (schedule.state, schedule.last_success_at) == ([11, 12], day(12))


def test_waiting_steps_keep_their_order_when_the_stores_clock_goes_back():
    scheduler, ticks, steps = Scheduler(), [], []

    @scheduler.job("parent", every("1m"), missed="all")
    def parent(run):
        ticks.append(run.scheduled_at)
        harness._clock.time += -5000 if len(ticks) == 25 else 100

    step = scheduler.job("step", after=parent)(lambda run: steps.append(run.scheduled_at))
    with Harness(scheduler) as harness:
        step.pause()
        harness.downtime("30m30s")
        harness.advance("10s")
        step.resume()
        harness.advance("10s")
    assert len(ticks) == 30 and steps == ticks
