"""Beginning, lengthening and ending pauses."""

import pytest

from tickonce.policy import pauses
from tickonce.policy.formats import Control, Pause
from tickonce.stores.contract import NEVER

ENDLESS, TIMED, ENDED = Pause(1, reason="first"), Pause(1, reason="first", ends_at=50), Pause(1, 5)


@pytest.mark.parametrize(
    ("before", "reason", "until", "after"),
    [
        ((), "why", NEVER, (Pause(10, reason="why"),)),
        ((ENDED,), "", 50, (ENDED, Pause(10, ends_at=50))),
        ((ENDLESS,), "second", NEVER, (ENDLESS,)),
        ((ENDLESS,), "second", 50, (ENDLESS,)),
        ((TIMED,), "second", 40, (TIMED,)),
        ((TIMED,), "second", 50, (TIMED,)),
        ((TIMED,), "second", 60, (Pause(1, reason="second", ends_at=60),)),
        ((TIMED,), "", NEVER, (ENDLESS,)),
        ((Pause(0, 1), ENDED, ENDED, ENDED), "", NEVER, (ENDED, ENDED, ENDED, Pause(10))),
    ],
)
def test_a_pause_can_be_lengthened_but_not_shortened(before, reason, until, after):
    assert pauses.begin(before, reason, 10, until) == after


@pytest.mark.parametrize(
    ("catch_up", "ended"),
    [(None, Pause(1, 10)), (False, Pause(1, 10, skips_all=True)), (True, Pause(1, 10, is_downtime=True))],
)
def test_resuming_ends_only_the_current_pause(catch_up, ended):
    assert pauses.end((ENDED, TIMED), 10, catch_up=catch_up) == (ENDED, ended)


@pytest.mark.parametrize(
    ("before", "now", "after"),
    [(TIMED, 49, TIMED), (TIMED, 50, Pause(1, 49)), (TIMED, 99, Pause(1, 49)), (ENDLESS, NEVER, ENDLESS)],
)
def test_a_timed_pause_ends_just_before_its_own_time_whenever_that_is_noticed(before, now, after):
    assert pauses.lapsed((before,), now) == (after,)


@pytest.mark.parametrize(
    ("own", "is_paused", "ends_at"),
    [((), False, NEVER), ((ENDED,), False, NEVER), ((ENDLESS,), True, NEVER), ((ENDED, TIMED), True, 50)],
)
def test_whether_and_until_when_it_is_paused(own, is_paused, ends_at):
    assert (pauses.is_paused(own), pauses.ends_at(own)) == (is_paused, ends_at)


@pytest.mark.parametrize(("job", "covering"), [("job", (TIMED, ENDLESS)), ("other", (ENDLESS,)), ("tickonce:x", ())])
def test_pausing_everything_covers_all_but_built_in_jobs(job, covering):
    assert pauses.of_job(Control((ENDLESS,), {"job": (TIMED,)}), job) == covering


@pytest.mark.parametrize(("scope", "other"), [("job", None), (None, "job")])
def test_only_the_same_scope_undoes_a_pause_and_each_call_says_whether_it_changed_anything(scope, other):
    control = Control()
    assert [pauses.pause(control, scope, "", now) for now in (1, 2)] == [True, False]
    assert not pauses.resume(control, other, 3)
    assert [pauses.resume(control, scope, now) for now in (4, 5)] == [True, False]
    assert control == (Control(jobs={"job": (Pause(1, 4),)}) if scope else Control((Pause(1, 4),)))


def test_a_timed_pause_of_everything_ends_as_downtime_and_a_jobs_does_not():
    control = Control((Pause(1, ends_at=60),), {"job": (TIMED,), "other": (ENDLESS,)})
    assert (pauses.next_lapse(control), pauses.next_lapse(Control())) == (50, NEVER)
    assert pauses.lapsed_control(control, 60) == Control(
        (Pause(1, 59, is_downtime=True),), {"job": (Pause(1, 49),), "other": (ENDLESS,)}
    )
