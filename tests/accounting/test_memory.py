"""What must not run stays so, however much else the job does meanwhile."""

from datetime import timedelta

import pytest

from tests.accounting.conftest import utc
from tickonce import InvalidValue, at, daily, every
from tickonce.moves.renaming import Rename
from tickonce.policy.deploys import PROOF

KEYS = [f"order-{number}" for number in range(8)]
TIMES = {key: utc(1, 1, number) for number, key in enumerate(KEYS)}

WAYS = {
    "once": lambda job, times, connection: [job.once(key=key, at=time) for key, time in times.items()],
    "transaction": lambda job, times, connection: [
        job.once(key=key, at=time, connection=connection) for key, time in times.items()
    ],
    "sync": lambda job, times, connection: job.schedule_many({key: at(time) for key, time in times.items()}),
}


def run_and_prune(app, retention=2):
    job = app.deploy(retention=retention)
    WAYS["sync"](job, TIMES, None)
    app.advance("1d")
    app.clean_up()
    assert len(app.ran) == len(KEYS) and len(app.scheduler.history("job")) <= 2
    return job


@pytest.mark.parametrize("retention", [2, "1h"])
@pytest.mark.parametrize("store_them", WAYS.values(), ids=WAYS)
def test_a_one_shot_whose_row_is_pruned_does_not_run_again_and_a_new_one_does(app, connection, store_them, retention):
    job = run_and_prune(app, retention)
    app.advance("5d")
    store_them(job, TIMES | {"new": utc(1, 1), KEYS[0]: utc(1, 1) + timedelta(minutes=1)}, connection)
    app.advance("1m")
    assert sorted(run.key for run in app.ran[len(KEYS) :]) == ["new", KEYS[0]]


def test_after_a_week_once_refuses_what_the_history_cannot_tell(app, connection):
    job = run_and_prune(app)
    app.advance("9d")
    with pytest.raises(InvalidValue, match="cannot tell whether"):
        job.once(key=KEYS[0], at=TIMES[KEYS[0]])
    job.once(key=KEYS[-1], at=TIMES[KEYS[-1]])  # its row is still there
    job.once(key=KEYS[1], at=TIMES[KEYS[1]], connection=connection)
    WAYS["sync"](job, TIMES, None)
    app.advance("1m")
    assert (len(app.ran), app.problems()) == (len(KEYS), [("failing", 1)])


def test_pruned_one_shots_are_let_go_after_a_week_and_made_up_keys_are_never_kept(app):
    job = run_and_prune(app)
    assert app.store.scan("default", PROOF, prefix="job\tone-shots", limit=1)
    app.advance("9d")
    for _ in range(8):
        job.once()
    app.advance("1m")
    app.clean_up()
    assert not app.store.scan("default", PROOF, prefix="job\tone-shots", limit=1)


def test_a_rename_takes_pruned_one_shots_along(app):
    run_and_prune(app)
    app.harness.downtime("1h")
    Rename(app.scheduler.core.namespace, "job", "new").carry_out(lambda count: None)
    assert WAYS["sync"](app.scheduler["new"], TIMES, None) == 0


def suspend_behind_a_hold(app, times):
    """The 1st fails and holds the key. From the 2nd on, every other day is waived."""
    job = app.deploy(missed="all", on_failure="hold")
    job.schedule(daily("02:00"), key="k")
    app.failing.add("k")
    app.advance("1d")
    for _ in range(times):
        job.pause()
        app.advance("1d")
        job.resume(catch_up=False)
        app.advance("1d")
    app.failing.clear()
    return job


@pytest.mark.parametrize("cleans_up", [False, True])
def test_waived_ticks_stay_waived_after_many_later_pauses(app, cleans_up):
    job = suspend_behind_a_hold(app, 6)
    if cleans_up:
        app.clean_up()
        assert len(app.scheduler.core.namespace.control()[0].jobs["job"]) == 4
    job.retry_failed()
    app.advance()
    assert app.ticks("%d") == ["01", "01", "03", "05", "07", "09", "11", "13"]
    assert app.skips() == [("paused", 1)] * 6


def test_a_rename_into_a_paused_job_keeps_what_was_waived(app):
    suspend_behind_a_hold(app, 2).dismiss_failed()
    app.harness.downtime("1h")
    new = app.scheduler.job("new", missed="all")(app.handler)
    new.pause()
    Rename(app.scheduler.core.namespace, "job", "new").carry_out(lambda count: None)
    new.resume()
    app.advance()
    assert app.ticks("%d") == ["01", "03", "05"]


def test_a_countdown_goes_on_after_its_tick_is_waived(app):
    job = app.deploy(missed="all")
    job.schedule(every("1h", from_finish=True), key="k")
    job.pause("k")
    app.advance("90m")
    job.resume("k", catch_up=False)
    app.advance("150m")
    assert app.ticks("%H:%M") == ["02:30", "03:30"]
