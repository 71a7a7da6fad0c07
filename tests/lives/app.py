"""The app that a life happens to: one job under a `Harness`, whose handler notes all that it sees."""

import io
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, date, datetime
from functools import lru_cache
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import tickonce
from tickonce.cli import main
from tickonce.testing import Harness, harness
from tickonce.testing.virtual import VirtualClock, VirtualStore


@lru_cache(maxsize=64)
def timetable_of(plan):
    """Running the source that a story prints means that the story can be pasted into a test."""
    return eval(str(plan), {"date": date}, vars(tickonce))


class Call(NamedTuple):
    """What the handler saw. `outcome` is `succeeded`, `failed`, or `lost` if the worker then died."""

    id: str
    attempt: int
    period: str | None
    at: datetime
    price: int | None
    when: datetime
    outcome: str


class App:
    def __init__(self, life):
        self.options, self.key = life.options, "" if life.is_declared else "acme"
        self.clock = VirtualClock(int(life.start.timestamp() * 1000))
        self.store = VirtualStore(self.clock.now)
        self.calls, self.is_declining = [], False
        self.harness = None
        self.deploy(None)

    def handle(self, run, price=None):
        period = run.period and str(run.period)
        fails = self.is_declining and period is not None
        outcome = "lost" if self.will_crash else "failed" if fails else "succeeded"
        self.will_crash = False
        self.note(Call(run.id, run.attempt, period, run.scheduled_at, run.args.get("price"), self.harness.now, outcome))
        if fails:
            raise tickonce.TickonceError("the card was declined")

    def note(self, call):
        self.calls.append(call)

    def schedule(self, plan, price):
        self.job.schedule(timetable_of(plan), key=self.key, args={"price": price})

    def deploy(self, plan):
        self.plan, self.will_crash = plan, False
        self.open(tickonce.Scheduler(), plan)

    def open(self, scheduler, plan, has_job=True):
        """A harness makes an empty store. A deploy needs the old one, which is the only use of anything private."""
        self.close()
        self.scheduler = scheduler
        if has_job:
            self.job = scheduler.job("bill", plan and timetable_of(plan), **self.options)(self.handle)
        harness.VirtualClock, harness.VirtualStore = lambda start: self.clock, lambda now: self.store
        try:
            self.harness = Harness(scheduler)
        finally:
            harness.VirtualClock, harness.VirtualStore = VirtualClock, VirtualStore

    def resume(self, scope, catch_up):
        if scope == "all":
            self.scheduler.resume_all(catch_up=catch_up)
        else:
            self.job.resume(self.key if scope == "key" else None, catch_up=catch_up)

    def backfill(self, start, end, rerun):
        return {at.astimezone(UTC) for at in self.job.backfill(start, end, key=self.key, rerun=rerun)}

    def cancel_backfill(self):
        self.job.cancel_backfill(self.key)

    def trigger(self):
        return self.job.trigger(self.key)

    def has_ended(self):
        info = self.job.get(self.key)
        return info is None or info.status in ("ended", "failing")

    def is_paused_by_key(self):
        info = self.job.get(self.key)
        return info is not None and any(pause.scope == "key" for pause in info.pauses)

    def crash(self):
        if not self.will_crash:
            self.harness.crash()
        self.will_crash = True

    def export_and_import(self):
        with NamedTemporaryFile("w", suffix=".jsonl") as file:
            self.command("export", output=file)
            file.flush()
            self.store = VirtualStore(self.clock.now)
            self.open(tickonce.Scheduler(), None, has_job=False)
            self.command("import", file.name, "--backup", output=io.StringIO())
        self.deploy(self.plan)

    def command(self, *words, output):
        with redirect_stdout(output), redirect_stderr(io.StringIO()) as errors:
            status = main(list(words), scheduler=self.scheduler)
        assert status == 0, errors.getvalue()

    def skips(self):
        """The rows of skipped ticks, oldest first."""
        return self.scheduler.history("bill", status="skipped", limit=10_000)[::-1]

    def close(self):
        if self.harness:
            self.harness.close()
