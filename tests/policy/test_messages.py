"""What letters and reports do to their schedule."""

import pytest
from msgspec import Raw

from tickonce.policy import messages
from tickonce.policy.draft import Draft
from tickonce.policy.formats import NO_ARGS, Attempt, Failure
from tickonce.policy.records import EarlierFailure, Erased, Letter, Report, Schedule, Steps
from tickonce.policy.rules import Rules

FAILURE = Failure("failing", 9, 5, "schedule", "declined")
SUCCEEDED, FAILED = Report(Attempt(5), "UTC", True), Report(Attempt(5, Raw(b'{"n":1}')), "UTC", False, FAILURE)


def letter_key(tick):
    return f"k\t {tick:03}"


def deliver_letters(schedule, ticks):
    """Return the ticks whose letters have to wait. The others are to be deleted."""
    mail = [Draft("job", letter_key(tick), Letter(Attempt(tick), "UTC", 100 + tick)) for tick in ticks]
    messages.apply(Draft("job", "k", schedule), mail, {}, Rules(), 10)
    return [each.body.step.tick for each in mail if each.body != Erased() and each.body.has_to_wait]


def taken_in(schedule):
    return [step.tick for step in schedule.steps.waiting]


@pytest.mark.parametrize("count", [1, 20, 21, 25])
@pytest.mark.parametrize("deliveries", [1, 2])
def test_a_schedule_takes_in_20_letters_once_each(count, deliveries):
    schedule, ticks = Schedule(), list(range(count))
    for _ in range(deliveries):
        assert deliver_letters(schedule, ticks) == ticks[20:]
    assert (taken_in(schedule), schedule.steps.has_letters) == (ticks[:20], count > 20)
    assert schedule.steps.keep_until == 100 + ticks[:20][-1]


@pytest.mark.parametrize(
    ("steps", "have_to_wait", "then"),
    [
        (Steps((Attempt(1),), has_letters=True), [2, 3], [1]),
        (Steps(has_letters=True), [], [2, 3]),
        (Steps(received=(letter_key(2),)), [], [3]),
    ],
    ids=["none overtakes those that wait", "an empty schedule fetches them", "one that has run is not taken again"],
)
def test_later_letters(steps, have_to_wait, then):
    schedule = Schedule(steps=steps)
    assert (deliver_letters(schedule, [2, 3]), taken_in(schedule)) == (have_to_wait, then)


def test_a_schedule_forgets_a_letter_once_it_is_deleted():
    schedule = Schedule(steps=Steps(received=(letter_key(1), letter_key(2))))
    deliver_letters(schedule, [2, 3])
    assert schedule.steps.received == (letter_key(2), letter_key(3))


def deliver_report(schedule, report, earlier=None):
    target, message = Draft("job", "k", schedule), Draft("job", "k\t5", report)
    messages.apply(target, [message], {earlier.record_id: earlier} if earlier else {}, Rules(missed="all"), 10)
    assert (message.body, target.spawn) == (Erased(), ())


REPORTS = {
    "a success": ({"next": 8}, SUCCEEDED, {"watermark": 5}),
    "an older success": ({"next": 8, "watermark": 7}, SUCCEEDED, {}),
    "the success of what had failed": ({"next": 8, "failure": FAILURE}, SUCCEEDED, {"watermark": 5, "failure": None}),
    "a success at an idle step": ({"steps": Steps()}, SUCCEEDED, {"watermark": 5}),
    "a failure": ({"next": 8}, FAILED, {"failure": FAILURE}),
    "a saved state": ({"next": 8}, Report(Attempt(5), "UTC", False, state=Raw(b"3")), {"state": Raw(b"3")}),
    "no saved state": ({"next": 8, "state": Raw(b"3")}, SUCCEEDED, {"watermark": 5}),
    "a success after the schedule has gone": ({}, Report(Attempt(5), "UTC", True, state=Raw(b"3")), {}),
    "a failure after it has gone": ({}, FAILED, {"failure": FAILURE, "args": FAILED.attempt.args}),
}


@pytest.mark.parametrize(("before", "report", "changes"), REPORTS.values(), ids=REPORTS)
def test_a_report_has_its_effect_once(before, report, changes):
    schedule = Schedule(**before)
    for _ in range(2):
        deliver_report(schedule, report)
        assert schedule == Schedule(**before | changes)


@pytest.mark.parametrize(("report", "is_resolved"), [(SUCCEEDED, True), (FAILED, False)])
def test_a_failure_with_its_own_record_is_ended_by_its_success_and_not_counted_again(report, is_resolved):
    schedule, earlier = Schedule(next=8), Draft("job", "k\t!5", EarlierFailure(FAILURE, NO_ARGS, "UTC"))
    deliver_report(schedule, report, earlier)
    assert (earlier.body == Erased(), schedule.failure) == (is_resolved, None)
