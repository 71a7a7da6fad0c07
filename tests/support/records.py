"""One schedule's record, taken through policy with no store. Times are minutes after MIDNIGHT."""

from tickonce import Scheduler
from tickonce.policy import codec, edits, outcomes, starts
from tickonce.policy.draft import new_draft
from tickonce.policy.formats import Mark
from tickonce.stores import Record
from tickonce.views import stored_run

MIDNIGHT = 1_893_974_400_000  # 7 January 2030, a Monday


def ms(minutes):
    return MIDNIGHT + round(minutes * 60_000)


def minutes(time):
    return (time - MIDNIGHT) / 60_000


class Stored:
    """It is stored at minute 0, and plays the store's part in claims and commits."""

    def __init__(self, timetable, **options):
        self.rules = Scheduler().job("job", **options)(lambda: None).definition.rules
        self.record, self.rows = None, []
        self.edit(0, lambda draft, now: edits.put(draft, edits.plan_for(timetable.in_zone("UTC")), self.rules, now))

    def open(self):
        return starts.open_record(self.record) if self.record else new_draft("job", "k")

    def write(self, draft, at):
        change, old = draft.change(ms(at)), self.record
        self.rows += map(stored_run, change.rows)
        lease = (old.token, old.lease_until, old.claimed_at, old.mark) if old and not change.release else ()
        self.record = change.body and Record("job", "k", "v", change.lane, change.due_at, change.body, *lease)

    def edit(self, at, edit):
        result = edit(draft := self.open(), ms(at))
        self.write(draft, at)
        return result

    def lease(self, at):
        """Claim it as a store does, and return the mark."""
        record, mark = self.record, Mark(f"op-{at}", "worker", self.rules)
        if not record.lease_until:
            record.claimed_at, record.mark = ms(at), codec.write_mark(mark)
        record.version = mark.op
        record.token, record.lease_until = record.token + 1, ms(at + 0.5)
        return mark

    def claim(self, at):
        """Return the attempt that starts, if any."""
        mark = self.lease(at)
        draft, may_start = starts.take(self.record, mark, ms(at))
        if not may_start:
            self.write(draft, at)
        return draft.body.running

    def finish(self, at, status="succeeded"):
        outcome = outcomes.Outcome(status, ms(at), ms(at), None if status == "succeeded" else "boom")
        self.edit(at, lambda draft, now: outcomes.finish(draft, outcome, self.rules))

    @property
    def due(self):
        return minutes(self.record.due_at)

    @property
    def skips(self):
        return [(row.reason, row.ticks) for row in self.rows if row.status == "skipped"]
