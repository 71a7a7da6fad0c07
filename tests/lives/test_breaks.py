"""Apps that break a promise on purpose, through the public API. The check of lives must catch each one."""

from dataclasses import replace
from datetime import UTC, date, timedelta

import pytest

from tests.lives.app import App, timetable_of
from tests.lives.drawing import draw_life
from tests.lives.plans import period_of
from tests.lives.playing import play, tell


class RunsLateTicksTwice(App):
    def note(self, call):
        self.calls += [call] * (2 if call.when > call.at else 1)


class ForgetsTheKeyWhenItLeaves(App):
    def schedule(self, plan, price):
        if self.job.get(self.key) is None:
            self.job.remove()
            self.deploy(None)
        super().schedule(plan, price)


class BackfillsWhatHasSucceeded(App):
    def backfill(self, start, end, rerun):
        return super().backfill(start, end, rerun=True)


class StartsEachTimetableNow(App):
    """The tick that an edit moves into the past is outside the bounds, and so is lost."""

    def schedule(self, plan, price):
        timetable = timetable_of(plan) if plan.starting else timetable_of(plan).starting(self.harness.now)
        self.job.schedule(timetable, key=self.key, args={"price": price})


class SkipsEveryPause(App):
    def resume(self, scope, catch_up):
        super().resume(scope, catch_up=False)


class BillsTheSuspended(App):
    def resume(self, scope, catch_up):
        super().resume(scope, catch_up=True)


class HidesItsSkips(App):
    def skips(self):
        return []


class LabelsByTheDateInUtc(App):
    def note(self, call):
        if call.period == period_of("month", call.at.date()):
            call = call._replace(period=period_of("month", call.at.astimezone(UTC).date()))
        super().note(call)


class GivesEachAttemptAnId(App):
    def note(self, call):
        super().note(call._replace(id=f"{call.id}/{call.when}") if call.period else call)


class CutsIdsToTheMonth(App):
    def note(self, call):
        super().note(call._replace(id=f"{call.at:%Y-%m}") if call.period else call)


class UsesTheNewestArgs(App):
    price = None

    def schedule(self, plan, price):
        self.price = price
        super().schedule(plan, price)

    def note(self, call):
        super().note(call._replace(price=self.price))


class GivesPlansOneTickMore(App):
    def schedule(self, plan, price):
        super().schedule(replace(plan, times=plan.times and plan.times + 1), price)


class RunsAnHourLate(App):
    def note(self, call):
        super().note(call._replace(when=call.when + timedelta(hours=1)))


class IgnoresHolds(App):
    def __init__(self, life):
        super().__init__(replace(life, options=life.options | {"on_failure": "continue"}))


class DropsWhatIsOverADayLate(App):
    def __init__(self, life):
        super().__init__(replace(life, options={"lookback": "1d"} | life.options))


class NeverTakesOver(App):
    def __init__(self, life):
        is_changed = "retries" not in life.options
        super().__init__(replace(life, options=life.options | {"delivery": "at_most_once"}) if is_changed else life)


class NeverCancels(App):
    def cancel_backfill(self):
        pass


class MovesOnlyTheTimetable(App):
    """In place of an export, it stores each schedule afresh."""

    def export_and_import(self):
        if self.key and (info := self.job.get(self.key)) and info.timetable:
            self.job.remove()
            self.deploy(None)
            self.job.schedule(info.timetable, key=self.key, args=info.args)


class NeverRollsBack(App):
    """Each deploy has an end of its own, far away, so none is seen to bring an earlier timetable back."""

    def deploy(self, plan):
        self.end = getattr(self, "end", date(2070, 1, 1)) + timedelta(days=1)
        super().deploy(plan and replace(plan, until=plan.until or self.end))


@pytest.mark.parametrize(
    ("broken_app", "step", "kind"),
    [
        (RunsLateTicksTwice, "downtime", "twice"),
        (ForgetsTheKeyWhenItLeaves, "unschedule", "twice"),
        (BackfillsWhatHasSucceeded, "backfill", "twice"),
        (StartsEachTimetableNow, "schedule", "lost"),
        (SkipsEveryPause, "pause", "lost"),
        (HidesItsSkips, "pause", "lost"),
        (BillsTheSuspended, "resume", "paused"),
        (LabelsByTheDateInUtc, "wait", "mislabelled"),
        (GivesEachAttemptAnId, "crash", "id changed"),
        (CutsIdsToTheMonth, "wait", "id repeated"),
        (UsesTheNewestArgs, "downtime", "wrong args"),
        (GivesPlansOneTickMore, "schedule", "not owed"),
        (RunsAnHourLate, "wait", "late"),
        (IgnoresHolds, "decline", "not held"),
        (DropsWhatIsOverADayLate, "downtime", "lost"),
        (NeverTakesOver, "crash", "lost"),
        (NeverCancels, "cancel_backfill", "not cancelled"),
        (MovesOnlyTheTimetable, "export_and_import", "lost"),
        (NeverRollsBack, "deploy", "lost"),
    ],
)
def test_a_deliberate_break_is_caught(broken_app, step, kind):
    """Only lives that have `step` are played, to find one sooner."""
    life = first_life_to_catch(broken_app, step, kind)
    assert play(life)[0] is None


def test_a_broken_life_is_told_with_only_the_steps_that_matter():
    life = first_life_to_catch(IgnoresHolds, "decline", "not held")
    story = tell(life, IgnoresHolds)
    assert story.startswith(f"Life {life.seed} ") and "  decline" in story and "=> not held: " in story
    assert len(story.splitlines()) < len(play(life, IgnoresHolds)[1])


def first_life_to_catch(broken_app, step, kind):
    for life in map(draw_life, range(3000)):
        if any(name == step for name, *_ in life.steps):
            broken, _ = play(life, broken_app)
            if broken and broken.kind == kind:
                return life
    pytest.fail(f"No life was reported as {kind!r}.")
