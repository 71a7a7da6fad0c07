"""Which failures hold, last, get a record of their own, or lapse."""

import pytest

from tickonce.policy import codec, failures
from tickonce.policy.draft import Draft
from tickonce.policy.formats import NO_ARGS, Attempt, Failure
from tickonce.policy.names import Tick
from tickonce.policy.records import EarlierFailure, Erased, Schedule, Steps
from tickonce.policy.rules import Rules

WEEK, ROUTE = 7 * 86_400_000, (("job", "parent"),)


def failed(tick, origin="schedule", held=False):
    return Failure("failing", 9, tick, origin, "declined", held)


def skips(draft):
    return [(row.tick, codec.read_entry(row).reason) for row in draft.rows]


@pytest.mark.parametrize(
    ("attempt", "on_failure", "failure"),
    [
        (Attempt(5), "continue", failed(5)),
        (Attempt(5), "hold", failed(5, held=True)),
        (Attempt(5, origin="backfill"), "hold", failed(5, "backfill", held=True)),
        (Attempt(5, origin="trigger"), "hold", failed(5, "trigger")),
        (Attempt(5, origin="trigger", route=ROUTE), "hold", failed(5, "trigger", held=True)),
        (Attempt(5, final=True), "hold", None),
    ],
)
def test_giving_up_on_a_tick(attempt, on_failure, failure):
    draft = Draft("job", "k", Schedule())
    failures.give_up(draft, attempt, "failing", "declined\nTraceback", Rules(on_failure=on_failure), 9)
    assert draft.body.failure == failure


SECOND_FAILURES = {
    "only the latest tick matters": (Schedule(failure=failed(1)), "latest", 5, []),
    "every tick matters": (Schedule(failure=failed(1)), "all", 5, ["k\t!1"]),
    "it is the same tick": (Schedule(failure=failed(5)), "all", 5, []),
    "the first was a trigger": (Schedule(failure=failed(1, "trigger")), "all", 5, []),
    "the same at a step": (Schedule(failure=failed(1, "trigger"), steps=Steps()), "all", 5, ["k\t!1~trigger"]),
    "the first is about to run again": (Schedule(failure=failed(1), queue=(Attempt(1),)), "all", 5, ["k\t!1"]),
    "the first holds": (Schedule(failure=failed(1, held=True)), "latest", 1, ["k\t!5"]),
}


@pytest.mark.parametrize(("schedule", "missed", "kept", "apart"), SECOND_FAILURES.values(), ids=SECOND_FAILURES)
def test_a_second_failure(schedule, missed, kept, apart):
    failures.record(draft := Draft("job", "k", schedule), failed(5), NO_ARGS, Rules(missed=missed))
    assert (schedule.failure.tick, [change.key for change in draft.spawn]) == (kept, apart)
    assert schedule.has_other_records == bool(apart)


def test_a_hold_goes_on_from_its_start_when_the_retry_fails_under_other_rules():
    draft = Draft("job", "k", Schedule(failure=failed(5, held=True)))
    failures.give_up(draft, Attempt(5), "failing", "declined", Rules(), 99)
    assert draft.body.failure == failed(5, held=True)


@pytest.mark.parametrize(
    ("failure", "steps", "missed", "success", "is_resolved"),
    [
        (failed(5), None, "latest", Attempt(6), True),
        (failed(5), None, "latest", Attempt(4, origin="backfill"), False),
        (failed(5), None, "all", Attempt(6), False),
        (failed(5), None, "all", Attempt(5, origin="backfill"), True),
        (failed(5), None, "all", Attempt(5, origin="trigger"), False),
        (failed(5, held=True), None, "latest", Attempt(6, origin="trigger"), False),
        (failed(5, held=True), None, "latest", Attempt(5), True),
        (failed(5, "trigger"), None, "all", Attempt(4), True),
        (failed(5, "trigger"), Steps(), "all", Attempt(6), False),
    ],
)
def test_which_success_ends_a_failure(failure, steps, missed, success, is_resolved):
    schedule = Schedule(failure=failure, steps=steps, watermark=5)
    failures.succeed(schedule, success, Rules(missed=missed))
    assert (schedule.failure is None, schedule.watermark) == (is_resolved, max(5, success.tick))


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (Schedule(failure=failed(5)), Schedule()),
        (Schedule(queue=(Attempt(5, cause="retry"),)), Schedule()),
        (Schedule(failure=failed(5), queue=(Attempt(5, cause="retry"), Attempt(6))), Schedule(queue=(Attempt(6),))),
        (EarlierFailure(failed(5), NO_ARGS, "UTC"), Erased()),
    ],
)
def test_dismissing_ends_a_failure_and_its_retry_with_one_row(body, left):
    draft = Draft("job", "k", body)
    assert [failures.dismiss(draft, Tick("job", "k", 5, False), Rules(), 20) for _ in range(2)] == [True, False]
    assert (draft.body, skips(draft)) == (left, [(5, "dismissed")])


@pytest.mark.parametrize("failure", [failed(4), failed(5, "trigger")])
def test_dismissing_leaves_another_ticks_failure(failure):
    draft = Draft("job", "k", Schedule(failure=failure))
    assert not failures.dismiss(draft, Tick("job", "k", 5, False), Rules(), 20)
    assert (draft.body.failure, draft.rows) == (failure, ())


@pytest.mark.parametrize("more_may_come", [False, True])
@pytest.mark.parametrize("kind", ["idle", "failed", "earlier failure"])
def test_a_steps_record_expires_on_record_unless_more_ticks_may_come(kind, more_may_come):
    body = Schedule(steps=Steps(keep_until=WEEK), failure=None if kind == "idle" else failed(5))
    if kind == "earlier failure":
        body = EarlierFailure(failed(5), NO_ARGS, "UTC", keep_until=WEEK)
    failures.expire(draft := Draft("job", "k", body), 2 * WEEK, more_may_come=more_may_come)
    if more_may_come:
        assert (draft.body.wake("job", 2 * WEEK)[0], skips(draft)) == (3 * WEEK, [])
    else:
        assert (draft.body.wake("job", 2 * WEEK), skips(draft)) == (None, [] if kind == "idle" else [(5, "dismissed")])
