"""When each kind of record wakes, and in which lane."""

import pytest

from tickonce.policy.formats import NO_ARGS, Attempt, Failure, Pause, Span
from tickonce.policy.names import Lane
from tickonce.policy.records import EarlierFailure, Erased, Letter, OwnTick, Report, Schedule, Steps
from tickonce.stores.contract import NEVER

NOW, WEEK = 1000, 7 * 86_400_000
DAILY = "daily"  # these rules only ask whether there is a timetable

FAILED = Failure("failing", 100, 50, "schedule", "declined")
LOST = Failure("lost", 100, 50, "schedule", "its worker died")
HELD = Failure("failing", 100, 50, "schedule", "declined", held=True)
HELD_BACKFILL = Failure("failing", 100, 50, "backfill", "declined", held=True)

RETRY = Attempt(50, cause="retry", not_before=3000)
TRIGGER = Attempt(900, origin="trigger", cause="trigger", not_before=900, manual=True)
TAKEOVER = Attempt(50, cause="takeover", crashes=1, not_before=1500)
BACKFILL_RETRY = Attempt(10, origin="backfill", cause="retry", not_before=3000, manual=True)
STEP = Attempt(50, not_before=700, route=(("job", "parent"),))
PAUSED, BACKFILL = (Pause(500),), (Span(DAILY, 0, 10, 20),)


def recurring(**fields):
    return Schedule(timetable=DAILY, next=2000, **fields)


WAKES = {
    "a tick": (recurring(), 2000, ""),
    "a tick that is spread": (recurring(delay=30), 2030, ""),
    "a one-shot, which is not spread": (Schedule(next=2000, delay=30), 2000, ""),
    "an owed tick": (recurring(owed=(Span(DAILY, 0, 10, 20),), delay=30), 40, ""),
    "after a failure": (recurring(failure=FAILED), 2000, "failing"),
    "after a lost run": (recurring(failure=LOST), 2000, "lost"),
    "held": (recurring(failure=HELD), NEVER, "failing"),
    "held, with a trigger": (recurring(failure=HELD, queue=(TRIGGER,)), 900, "failing manual"),
    "paused": (recurring(pauses=PAUSED), NEVER, ""),
    "paused, with a retry": (recurring(pauses=PAUSED, queue=(RETRY,)), NEVER, ""),
    "paused, with a trigger": (recurring(pauses=PAUSED, queue=(TRIGGER,)), 900, "manual"),
    "paused, with a backfill": (recurring(pauses=PAUSED, backfills=BACKFILL), NOW, "manual"),
    "paused until after its tick": (recurring(pauses=(Pause(500, ends_at=5000),)), 5000, ""),
    "paused until before its tick": (recurring(pauses=(Pause(500, ends_at=1500),)), 2000, ""),
    "resumed after its tick": (Schedule(next=600, pauses=(Pause(500, 800),)), 800, ""),
    "a retry that holds up a tick": (recurring(queue=(RETRY,)), 3000, "behind"),
    "a retry before the next tick": (Schedule(timetable=DAILY, next=4000, queue=(RETRY,)), 3000, ""),
    "a takeover, which goes first": (recurring(queue=(TAKEOVER, TRIGGER)), 1500, "manual takeover"),
    "a backfill whose tick is held": (recurring(backfills=BACKFILL, failure=HELD_BACKFILL), NEVER, "failing"),
    "a backfill beside a held tick": (recurring(backfills=BACKFILL, failure=HELD), NOW, "failing manual"),
    "a backfill behind its retry": (recurring(backfills=BACKFILL, queue=(BACKFILL_RETRY,)), 2000, "manual"),
    "a timetable that has ended": (Schedule(timetable=DAILY, previous=50), NEVER, "spent"),
    "the same with a failure": (Schedule(timetable=DAILY, previous=50, failure=FAILED), NEVER, "failing spent"),
    "a failed one-shot": (Schedule(failure=FAILED), 100 + WEEK, "failing spent"),
    "a held one-shot": (Schedule(failure=HELD), NEVER, "failing spent"),
    "a step with a tick": (Schedule(steps=Steps((STEP,))), 700, ""),
    "a paused step with a tick": (Schedule(steps=Steps((STEP,)), pauses=PAUSED), NEVER, ""),
    "a step that has to fetch letters": (Schedule(steps=Steps(has_letters=True)), NOW + 5000, ""),
    "an idle step": (Schedule(steps=Steps(keep_until=9000)), 9000, "spent"),
    "an idle step that is paused": (Schedule(steps=Steps(keep_until=9000), pauses=PAUSED), NEVER, "spent"),
    "a failed step": (Schedule(steps=Steps(keep_until=9000), failure=FAILED), 100 + WEEK, "failing spent"),
    "a failed monthly step": (Schedule(steps=Steps(keep_until=9 * WEEK), failure=FAILED), 9 * WEEK, "failing spent"),
    "an overlapping tick's retry": (OwnTick(queue=(RETRY,)), 3000, ""),
    "the same in a pause": (OwnTick(queue=(RETRY,), pauses=PAUSED), NEVER, ""),
    "an earlier failure": (EarlierFailure(LOST, NO_ARGS, "UTC", DAILY), NEVER, "lost spent"),
    "the same of a one-shot": (EarlierFailure(FAILED, NO_ARGS, "UTC"), 100 + WEEK, "failing spent"),
    "the same if it is held": (EarlierFailure(HELD, NO_ARGS, "UTC"), NEVER, "failing spent"),
    "the same of a step": (EarlierFailure(FAILED, NO_ARGS, "UTC", keep_until=9 * WEEK), 9 * WEEK, "failing spent"),
    "a letter": (Letter(STEP, "UTC", 9000), NOW + 5000, "manual spent"),
    "a letter that has to wait": (Letter(STEP, "UTC", 9000, has_to_wait=True), NEVER, "manual spent"),
    "a report, even of a failure": (Report(RETRY, "UTC", False, FAILED), NOW + 5000, "manual spent"),
}


@pytest.mark.parametrize(("body", "time", "lane"), WAKES.values(), ids=WAKES)
def test_wake_time_and_lane(body, time, lane):
    health = next((word for word in lane.split() if word in ("failing", "lost")), "")
    flags = {word: True for word in lane.split() if word != health}
    assert body.wake("job", NOW) == (time, Lane("job", health, queued=bool(body.queue), **flags))


@pytest.mark.parametrize("body", [Schedule(), Schedule(previous=50, watermark=50), OwnTick(), Erased()])
def test_a_record_with_nothing_to_do_or_remember_never_wakes(body):
    assert body.wake("job", NOW) is None
