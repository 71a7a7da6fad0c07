"""A rename neither charges a tick under a second run id, nor brings back a key that has left."""

from functools import partial

import pytest

from tests.accounting.conftest import utc
from tickonce import InvalidValue, Retry, Scheduler, monthly
from tickonce.cli import main
from tickonce.moves.renaming import Rename
from tickonce.testing import Harness


def deploy_new_name(app):
    app.close()
    app.scheduler = Scheduler()
    job = app.scheduler.job("new", missed="all")(app.handler)
    app.harness = Harness(app.scheduler)
    job.pause()
    return job


def fail(run):
    raise TimeoutError


def defer(run):
    raise Retry(after="3d")


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(("handler", "retries"), [(fail, 0), (fail, 1), (defer, 0)])
def test_a_tick_that_has_had_an_attempt_gets_another_id_only_if_asked(app, capsys, handler, retries, overlap):
    old = app.deploy(handler=handler, missed="all", retries=retries, backoff="1h", overlap=overlap)
    old.schedule(monthly(5), key="k")
    app.advance(utc(1, 5, 0, 1))
    new = deploy_new_name(app)
    assert main(["rename", "job", "new"], scheduler=app.scheduler) == 1
    assert "job/k@2027-01-05T00:00:00Z" in capsys.readouterr().err and new.get("k") is None
    assert main(["rename", "job", "new", "--new-ids"], scheduler=app.scheduler) == 0
    new.resume()
    new.retry_failed()
    app.advance("4d")
    assert [run.id for run in app.ran] == ["new/k@2027-01-05T00:00:00Z"]


def test_a_failure_that_is_dismissed_holds_up_no_rename(app):
    app.deploy(handler=fail, missed="all").schedule(monthly(5), key="k")
    app.advance(utc(2, 6))
    new = deploy_new_name(app)
    rename = Rename(app.scheduler.core.namespace, "job", "new")
    with pytest.raises(InvalidValue, match="has 2 tick"):
        rename.carry_out(lambda count: None)
    app.scheduler["job"].dismiss_failed()
    rename.carry_out(lambda count: None)
    assert new.get("k").next_tick_at == utc(3, 5)


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("when", ["before", "during", "while it is cut short"])
def test_a_key_that_leaves_under_the_new_name_stays_away(app, connection, when, in_transaction):
    app.deploy(missed="all").schedule_many(dict.fromkeys(("leaves", "stays"), monthly(5)))
    app.advance(utc(1, 10))
    new = deploy_new_name(app)

    def leave(key="leaves"):
        new.unschedule(key, connection=connection if in_transaction else None)
        app.advance("1s")

    def cut_short(count):
        raise KeyboardInterrupt

    leave("joins")
    new.schedule(monthly(5), key="joins")
    rename = partial(Rename, app.scheduler.core.namespace, "job", "new")
    if when == "while it is cut short":
        with pytest.raises(KeyboardInterrupt):
            rename().carry_out(cut_short)
    if when != "during":
        leave()
    calls = [leave] if when == "during" else []
    rename().carry_out(lambda count: calls and calls.pop()())
    new.resume()
    app.advance(utc(2, 10))
    assert sorted(run.key for run in app.ran if run.job == "new") == ["joins", "stays"]


def test_an_unschedule_that_finds_nothing_leaves_no_entry_unless_its_job_is_paused(app, connection):
    job = app.deploy()
    job.unschedule("k")
    job.unschedule("k", connection=connection)
    app.advance("1s")
    assert app.scheduler.audit() == []
