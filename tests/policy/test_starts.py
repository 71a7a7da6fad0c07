"""What a claim starts, and what follows from the way that it ends."""

import pytest

from tests.support.records import Stored, minutes, ms
from tickonce import at, cron, every
from tickonce.policy import edits, starts
from tickonce.values.times import from_ms

HOURLY, ZONED = cron("0 * * * *"), cron("0 * * * *", tz="Europe/Paris")


@pytest.mark.parametrize("timetable", [HOURLY, ZONED, every("1h")], ids=repr)
@pytest.mark.parametrize(
    ("options", "claimed", "tick", "skips"),
    [
        ({}, 60, 60, []),
        ({}, 119, 60, []),
        ({}, 200, 180, [("missed", 2)]),
        ({"missed": "all"}, 200, 60, []),
        ({"missed": "all", "lookback": "90m"}, 200, 120, [("lookback", 1)]),
        ({"lookback": "10m"}, 200, None, [("lookback", 3)]),
        ({"missed": "skip"}, 180.5, 180, [("missed", 2)]),
        ({"missed": "skip"}, 182, None, [("missed", 3)]),
    ],
)
def test_missed_ticks(timetable, options, claimed, tick, skips):
    stored = Stored(timetable, **options)
    if attempt := stored.claim(claimed):
        assert stored.open().schedule.running == attempt
        stored.finish(claimed)
    assert (attempt and minutes(attempt.tick), stored.skips) == (tick, skips)


@pytest.mark.parametrize(
    ("options", "status", "due", "then", "failure"),
    [
        ({}, "succeeded", 120, ("schedule", 1), None),
        ({}, "failed", 120, ("schedule", 1), "failing"),
        ({}, "aborted", 120, ("schedule", 1), None),
        ({}, "interrupted", 61, ("takeover", 2), None),
        ({"delivery": "at_most_once"}, "interrupted", 120, ("schedule", 1), "lost"),
        ({"retries": 1, "backoff": ["5m"]}, "timed_out", 66, ("retry", 2), None),
        ({"retries": 1, "backoff": ["2h"]}, "failed", 120, ("schedule", 1), "failing"),
        ({"retries": 1, "backoff": ["2h"], "missed": "all"}, "failed", 181, ("retry", 2), None),
    ],
)
def test_what_follows_a_run(options, status, due, then, failure):
    stored = Stored(HOURLY, **options)
    stored.claim(60)
    stored.finish(61, status)
    kept = stored.open().schedule.failure
    assert (stored.due, kept and kept.kind) == (due, failure)
    following = stored.claim(due)
    assert (following.cause, following.number) == then


def test_a_takeover_runs_the_same_tick_however_late():
    stored = Stored(HOURLY)
    stored.claim(60)
    again = stored.claim(500)
    assert (minutes(again.tick), again.cause, stored.rows[-1].status) == (60, "takeover", "lost")


def test_a_one_shot_runs_however_late_and_leaves_nothing():
    stored = Stored(at(from_ms(ms(5))), missed="skip")
    assert minutes(stored.claim(9999).tick) == 5
    stored.finish(9999)
    assert stored.record is None


@pytest.mark.parametrize(
    ("missed", "catch_up", "tick"),
    [("latest", None, None), ("latest", False, None), ("latest", True, 60), ("all", None, 60), ("all", False, None)],
)
def test_a_tick_that_fell_in_a_pause(missed, catch_up, tick):
    stored = Stored(HOURLY, missed=missed)
    stored.edit(30, lambda draft, now: edits.pause(draft, "", now))
    stored.edit(90, lambda draft, now: edits.resume(draft, now, stored.rules, catch_up=catch_up))
    attempt = stored.claim(90)
    assert (attempt and minutes(attempt.tick), stored.skips) == (tick, [] if tick else [("paused", 1)])


@pytest.mark.parametrize("claimed", [60, 60.5, 61, 100, 125, 200])
@pytest.mark.parametrize("options", [{}, {"missed": "all"}, {"missed": "all", "lookback": "1h"}, {"missed": "skip"}])
def test_other_zone_data_finds_the_same_tick_running(claimed, options):
    """Kolkata's hours fall on Paris's half hours, as if the reader's data had moved Paris's clocks."""
    stored = Stored(ZONED, **options)
    attempt = stored.claim(claimed)
    stored.record.body = stored.record.body.replace("Europe/Paris", "Asia/Kolkata")
    running = stored.open().schedule.running
    assert (running and running.tick) == (attempt and attempt.tick)


def test_a_prompt_claim_in_a_zone_needs_no_commit_unless_a_later_tick_is_due():
    for timetable, tick, may_start in [(ZONED, 60, True), (cron("*/10 * * * * *", tz="Europe/Paris"), 0.5, False)]:
        stored = Stored(timetable)
        mark = stored.lease(tick + 0.1)
        draft, at_once = starts.take(stored.record, mark, ms(tick + 0.1))
        assert (minutes(draft.schedule.running.tick), at_once) == (tick, may_start)
