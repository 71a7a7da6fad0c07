"""Plays a life on the app and on the ledger side by side, and tells the story of one that goes wrong."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

from tests.lives.app import App
from tests.lives.dues import MILLISECOND, Dues, Tick, is_same
from tests.lives.ledger import Broken, Ledger, Pause, require
from tests.lives.plans import DAY, DAYS_IN
from tickonce import InvalidValue

SECOND = timedelta(seconds=1)


class Player:
    """Each step is a method. One that makes no sense at that point, such as a resume with no pause, returns `False`."""

    def __init__(self, life, app):
        self.life, self.app = life, app
        self.dues, self.ledger = Dues(life.start, life.options.get("once_per")), Ledger(life.options)
        self.story, self.rows_seen = [], Counter()

    def play(self):
        for step in self.life.steps:
            self.do(*step)
        # The troubles end, and time passes until any plan has run out. By then nothing may be owed.
        self.do("accept")
        for scope in ("key", "job", "all"):
            self.do("resume", scope, True)
        for _ in range(3):
            if self.ledger.open_ticks():
                self.do("retry")
                self.do("wait", self.dues.now + timedelta(hours=31))
        if plan := self.dues.plan:
            self.do("wait", self.dues.now + DAY * DAYS_IN[plan.unit] * (2 + (self.dues.left or 0)))
        if self.ledger.open_ticks():
            self.do("wait", self.dues.now + timedelta(minutes=1))
        self.ledger.judge_nothing_waits(self.dues.now - timedelta(minutes=1))

    def do(self, name, *arguments):
        self.story.append((name, *arguments))
        if getattr(self, name)(*arguments) is False:
            self.story.pop()

    def read_skips(self):
        rows = Counter()
        for row in self.app.skips():
            identity = (row.id, row.reason, row.finished_at, row.ticks)
            rows[identity] += 1
            if rows[identity] > self.rows_seen[identity]:
                self.story.append(("  skipped", row.id, row.period, row.reason, f"ticks={row.ticks}"))
                self.ledger.judge_skip(row)
        self.rows_seen = rows

    def ticks_ahead(self):
        """Those that are not yet due, but whose time no edit can change, as a later one has been triggered."""
        return [tick for tick in self.ledger.open_ticks() if tick.due > self.dues.now]

    def excuse(self, reason, ticks):
        for tick in ticks:
            tick.excuses.add(reason)

    # Time

    def wait(self, until):
        """While no trouble can hold a tick back, each must run on time."""
        ledger, since, until = self.ledger, self.dues.now, max(until, self.dues.now)
        is_troubled = self.app.is_declining or self.app.will_crash or ledger.pauses_at(since) or ledger.extra_ids
        is_smooth = not is_troubled and all(tick.state == "waiting" for tick in ledger.open_ticks())
        ledger.owe(self.dues.pass_time(until))
        self.app.harness.advance(until, raise_errors=False)
        calls, self.app.calls = self.app.calls, []
        for call in calls:
            self.story.append((f"  {call.outcome}", call.id, call.period, f"price={call.price}", call.when))
            ledger.judge_call(call, since if is_smooth else None)
        self.read_skips()
        if is_smooth:
            ledger.judge_nothing_waits(until)

    def downtime(self, until):
        until = max(until, self.dues.now)
        self.ledger.owe(self.dues.pass_time(until))
        self.app.harness.downtime(until - self.app.harness.now)

    # Edits

    def schedule(self, plan, price):
        is_over = self.is_over()
        self.app.schedule(plan, price)
        if not (is_over and is_same(self.dues.plan, plan) and self.app.has_ended()):  # An ended plan keeps its args.
            self.ledger.price = price
        for tick in self.ticks_ahead():
            tick.prices.add(price)
        self.change(plan, is_over, is_deploy=False)

    def deploy(self, plan):
        self.downtime(self.dues.now + SECOND)
        is_over = self.is_over()
        self.app.deploy(plan)
        self.change(plan, is_over, is_deploy=True)
        self.wait(self.dues.now)

    def is_over(self):
        """The manual does not say whether a failure or a trigger keeps a plan going, so then the app is asked."""
        if not self.dues.plan or self.dues.is_live():
            return not self.dues.plan
        return not (self.ledger.open_ticks() or self.ledger.extra_ids) or self.app.has_ended()

    def change(self, plan, is_over, is_deploy):
        # The manual does not say whether a key's pause outlives its last tick, so the app is asked.
        if is_over and not self.app.is_paused_by_key():
            self.ledger.forget_pauses("key")
        self.dues.is_stored |= (
            bool(self.dues.plan) and not is_over
        )  # A waiting trigger keeps a plan that came too late.
        self.ledger.owe(self.dues.change(plan, is_over, is_deploy))

    def unschedule(self):
        if self.life.is_declared or not self.dues.plan:
            return False
        self.app.job.unschedule(self.app.key)
        self.dues.leave()
        self.ledger.forget_pauses("key")
        self.excuse("unscheduled", self.ledger.open_ticks())
        self.read_skips()
        for tick in self.ledger.open_ticks():
            is_due = tick.state == "waiting" and tick.due <= self.dues.now
            require(not is_due, "lost", f"{tick} was due when the key left, and has no row")
            tick.is_optional = True

    def export_and_import(self):
        self.app.export_and_import()

    # Pauses

    def pause(self, scope, until):
        is_paused = any(pause.scope == scope for pause in self.ledger.pauses_at(self.dues.now))
        if is_paused or (until and until <= self.dues.now) or not self.dues.is_live():
            return False
        if scope == "all":
            self.app.scheduler.pause_all(until=until)
        else:
            self.app.job.pause(self.app.key if scope == "key" else None, until=until)
        skips = scope != "all" and self.ledger.missed != "all"
        pause = Pause(scope, self.dues.now, until, skips)
        self.ledger.pauses.append(pause)
        for tick in self.ticks_ahead():
            tick.pauses.append(pause)

    def resume(self, scope, catch_up):
        pause = next((pause for pause in self.ledger.pauses_at(self.dues.now) if pause.scope == scope), None)
        if not pause or (scope == "key" and not self.app.job.get(self.app.key)):
            return False
        self.app.resume(scope, catch_up)
        pause.until = self.dues.now
        if catch_up is not None:
            pause.skips = not catch_up and (scope != "all" or self.ledger.missed != "all")
        self.read_skips()
        self.downtime(self.dues.now + SECOND)  # So that the next step is plainly after the pause.

    # Failures

    def decline(self):
        self.app.is_declining = True

    def accept(self):
        if not self.app.is_declining:
            return False
        self.app.is_declining = False

    def crash(self):
        self.app.crash()

    def retry(self):
        return bool(self.app.job.retry_failed())

    def dismiss(self):
        ids = self.app.job.dismiss_failed()
        dismissed = [tick for tick in self.ledger.open_ticks() if tick.id in ids and tick.state != "waiting"]
        self.excuse("dismissed", dismissed)
        self.read_skips()
        for tick in dismissed:  # One that failed again in a backfill is entered twice, and has one row.
            if any(twin.id == tick.id and twin.state == "closed" for twin in dismissed):
                tick.state = "closed"

    # Runs that a person asks for

    def trigger(self):
        dues, ledger = self.dues, self.ledger
        if not dues.is_live():
            return False
        if not dues.once_per:
            ledger.extra_ids.add(self.app.trigger())
            return None
        period = dues.current_period()
        waiting = [tick for tick in ledger.open_ticks() if tick.state == "waiting"]
        try:
            run_id = self.app.trigger()
        except InvalidValue as error:
            has_started = dues.has_had(period) and not any(t.period == period and not t.asked_by for t in waiting)
            return require(has_started, "refused", f"{period} has not run, but: {error}")
        if any(tick.id == run_id for tick in waiting):
            return None  # Triggers that wait become one.
        if not dues.has_had(period):
            ledger.owe([replace(dues.trigger(), is_scheduled=False)])
        tick = next((tick for tick in ledger.open_ticks() if tick.period == period and tick.state == "waiting"), None)
        require(tick, "twice", f"{period} has had its tick, but a trigger queues {run_id}")
        tick.id, tick.due, tick.asked_by = run_id, min(tick.due, dues.now), tick.asked_by or "trigger"

    def backfill(self, start, rerun):
        dues, ledger = self.dues, self.ledger
        if not dues.plan or dues.was_stored_too_late or start >= dues.now:
            return False
        rerun = rerun and not ledger.open_ticks()
        self.story[-1] = ("backfill", start, rerun)
        queued = self.app.backfill(start, dues.now, rerun)
        self.story.append(("  queued", *sorted(queued)))
        slots = {slot.at: slot for slot in dues.plan.slots(start - MILLISECOND, dues.now)}
        for at in slots.keys() - queued:
            self.judge_left_out(slots[at], rerun)
        waiting = {tick.at: tick for tick in ledger.open_ticks() if tick.state == "waiting"}
        for at in sorted(queued):
            if at in waiting:  # It may have fallen due under an earlier timetable.
                waiting[at].asked_by = waiting[at].asked_by or "backfill"
            else:
                require(at in slots, "not owed", f"the backfill queues {at}, which the timetable does not have")
                self.owe_again(dues.period(slots[at]), at, rerun)
        self.read_skips()

    def judge_left_out(self, slot, rerun):
        """With `times`, a slot may lie before the plan began or after it ended, so any may be left out."""
        period, ledger = self.dues.period(slot), self.ledger
        has_rival = any(tick.period == period or tick.at == slot.at for tick in ledger.open_ticks())
        is_in_backlog = any(t.is_scheduled and t.state == "waiting" and t.at < slot.at for t in ledger.open_ticks())
        has_succeeded = ledger.successes[period] or any(tick.at == slot.at and tick.id for tick in ledger.ticks)
        may_be_left = has_rival or is_in_backlog or self.dues.plan.times or (has_succeeded and not rerun)
        require(may_be_left, "lost", f"the backfill leaves out {period}, which has not succeeded")

    def owe_again(self, period, at, rerun):
        ledger = self.ledger
        require(rerun or not ledger.successes[period], "twice", f"{period} has succeeded, but is queued")
        ledger.reruns[period] = ledger.successes[period]
        if rerun:  # After a change of unit, the id that is run again may be for another period.
            for tick in ledger.ticks:
                if tick.at == at:
                    ledger.period_of_id.pop(tick.id, None)
        self.dues.remember(period, at)
        ledger.owe([Tick(period, at, self.dues.now, is_scheduled=False, asked_by="backfill")])

    def cancel_backfill(self):
        backfilled = [tick for tick in self.ledger.open_ticks() if tick.asked_by == "backfill"]
        if not backfilled:
            return False
        self.app.cancel_backfill()
        for tick in backfilled:
            if tick.is_scheduled and tick.state == "waiting":
                tick.asked_by = None  # It was taken from behind a pause or a hold, and is owed again.
            else:
                tick.excuses.add("cancelled")
        self.read_skips()
        for tick in backfilled:
            require(tick.state != "waiting" or tick.is_scheduled, "not cancelled", f"{tick} has no row")


def play(life, make_app=App):
    """Returns the promise that the life finds broken, or `None`, and its story so far."""
    with closing(make_app(life)) as app:
        player = Player(life, app)
        try:
            player.play()
        except Broken as broken:
            return broken, player.story
        except Exception as error:
            return Broken("error", repr(error)), player.story
    return None, player.story


def shrink(life, make_app=App):
    """Leaves out every step that the same kind of fault can do without."""
    kind = play(life, make_app)[0].kind
    while True:
        before = life
        for index in reversed(range(len(life.steps))):
            shorter = replace(life, steps=life.steps[:index] + life.steps[index + 1 :])
            broken, _ = play(shorter, make_app)
            if broken and broken.kind == kind:
                life = shorter
        if life is before:
            return life


def tell(life, make_app=App):
    broken, story = play(shrink(life, make_app), make_app)
    lines = [f"Life {life.seed} begins at {life.start:%a %F %T} UTC, in a job with {life.options}."]
    for name, *details in story:
        words = [f"{detail:%a %F %T}" if isinstance(detail, datetime) else str(detail) for detail in details]
        lines.append(f"  {name} {', '.join(words)}")
    return "\n".join([*lines, f"  => {broken}"])
