"""Holds what the handler saw, and the rows of skipped ticks, against the ticks that were owed."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.lives.dues import GRACE

LEASE = timedelta(seconds=30)


class Broken(Exception):
    """A promise of the manual was not kept."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def require(holds, kind, detail):
    if not holds:
        raise Broken(kind, detail)


@dataclass(eq=False)
class Pause:
    scope: str
    since: datetime
    until: datetime | None
    skips: bool  # Whether the ticks that fall in it are to be skipped.

    def covers(self, moment):
        return self.until is None or moment < self.until

    def has_inside(self, moment):
        return self.since < moment and self.covers(moment)


class Ledger:
    def __init__(self, options):
        self.missed, self.lookback = options["missed"], options.get("lookback")
        self.holds = options.get("on_failure") == "hold"
        self.price = None
        self.ticks, self.pauses, self.crashes = [], [], []
        self.successes, self.reruns = Counter(), Counter()
        self.period_of_id = {}
        self.extra_ids = set()  # Those of triggers that are for no period.

    def open_ticks(self):
        return [tick for tick in self.ticks if tick.state != "closed"]

    def pauses_at(self, moment):
        return [pause for pause in self.pauses if pause.covers(moment)]

    def forget_pauses(self, scope):
        self.pauses = [pause for pause in self.pauses if pause.scope != scope]

    def owe(self, ticks):
        for tick in ticks:
            tick.prices.add(self.price)
            tick.pauses = self.pauses_at(tick.due)
            self.ticks.append(tick)

    def judge_call(self, call, on_time_from):
        if call.outcome == "lost":
            self.crashes.append(call.when)
        if call.id in self.extra_ids:
            return require(call.period is None, "mislabelled", f"the trigger {call.id} is for {call.period}")
        first = self.period_of_id.setdefault(call.id, call.period)
        require(first == call.period, "id repeated", f"{call.id} was for {first}, and now is for {call.period}")
        is_paid = self.successes[call.period] > self.reruns[call.period]
        require(not is_paid, "twice", f"{call.period} has succeeded, and runs again as {call.id}")

        tick = self.tick_of(call)
        require(tick.id in (None, call.id), "id changed", f"{tick} was {tick.id}, and now is {call.id}")
        require(tick.lands in (None, call.at.date()), "wrong date", f"{tick} is dated {call.at}, not {tick.lands}")
        if tick.state == "waiting":
            self.judge_first_call(tick, call, on_time_from)
        require(call.price in tick.prices, "wrong args", f"{tick} has the price {call.price}, not {tick.prices}")

        tick.id, tick.prices, tick.state = call.id, {call.price}, call.outcome
        for twin in self.open_ticks():  # A failed tick and its backfill may both be retried, each with its own args.
            if twin is not tick and twin.id == tick.id and twin.state != "waiting":
                twin.prices = tick.prices = twin.prices | tick.prices
        if call.outcome == "succeeded":
            self.successes[call.period] += 1
            tick.state = "closed"
            for other in self.open_ticks():
                other.is_optional |= other.period == tick.period

    def tick_of(self, call):
        at = call.at.timestamp()  # A datetime in a repeated hour equals none in another zone.
        then = [tick for tick in self.open_ticks() if tick.at.timestamp() == at]
        # A backfill of a tick that has failed is entered beside it, and counts its attempts from 1 again.
        for tick in sorted(then, key=lambda tick: (tick.state == "waiting") != (call.attempt == 1)):
            if tick.period == call.period:
                return tick
        require(not then, "mislabelled", f"{call.id} is for {call.period}, not for {then and then[0].period}")
        owed = [str(tick) for tick in self.open_ticks() if tick.period == call.period]
        require(not owed, "wrong time", f"{call.id} runs in place of {owed}")
        raise Broken("not owed", f"{call.id} runs for {call.period}")

    def judge_first_call(self, tick, call, on_time_from):
        require(call.when >= tick.due, "early", f"{tick} runs at {call.when}, before {tick.due}")
        if on_time_from:
            require(call.when <= max(tick.due, on_time_from), "late", f"{tick} runs only at {call.when}")
        if not tick.asked_by:
            self.judge_turn(tick, call)
            require(not self.pauses_at(call.when), "paused", f"{tick} runs during a pause")
            is_suspended = any(pause.skips and pause.has_inside(tick.due) for pause in tick.pauses)
            require(not is_suspended, "paused", f"{tick} fell in a pause that skips")
        if self.missed != "all":
            tick.prices = {self.price}
        elif not tick.is_scheduled:
            tick.prices.add(self.price)

    def judge_turn(self, tick, call):
        for other in self.open_ticks():
            if other.is_scheduled and not other.asked_by and not other.is_optional and other.at < tick.at:
                require(not (self.holds and other.state == "failed"), "not held", f"{tick} runs after {other} failed")
                is_passed = self.missed == "all" and other.state == "waiting" and not self.may_be_skipped(other, call)
                require(not is_passed, "out of order", f"{tick} runs before {other}")

    def may_be_skipped(self, tick, call):
        """The calls of a stretch of time are judged before its rows are read."""
        return any(pause.skips for pause in tick.pauses) or self.is_stale(tick, call.when)

    def is_stale(self, tick, moment):
        return self.lookback is not None and moment - tick.due > self.lookback

    def judge_skip(self, row):
        if row.id in self.extra_ids:
            return
        last = row.last_tick_at or row.scheduled_at
        ticks = [tick for tick in self.open_ticks() if row.scheduled_at <= tick.at <= last]
        excused = sorted((tick for tick in ticks if self.explains(row, tick)), key=lambda tick: tick.at)
        told = f"a row skips {row.ticks} from {row.id} as {row.reason}"
        require(len(ticks) >= row.ticks, "false row", f"{told}, but {len(ticks)} were owed")
        require(len(excused) >= row.ticks, "lost", f"{told}, which the manual does not explain")
        if len(excused) > row.ticks:
            excused = [tick for tick in excused if tick.state == "waiting"] or excused
        require(str(row.period) == excused[0].period, "mislabelled", f"the row of {excused[0]} is for {row.period}")
        for tick in excused[: row.ticks]:
            tick.state = "closed"

    def explains(self, row, tick):
        age = row.finished_at - tick.due
        is_overtaken = any(other.at > tick.at and other.due <= row.finished_at for other in self.ticks)
        is_missed = self.missed != "all" and (is_overtaken or (self.missed == "skip" and age > GRACE))
        is_stale = self.is_stale(tick, row.finished_at)
        match row.reason:
            case "paused":
                return any(pause.skips or is_missed or is_stale for pause in tick.pauses)
            case "lookback":
                return is_stale
            case "missed":
                return is_missed
            case "busy":
                was_busy = any(crash <= tick.due <= crash + LEASE for crash in self.crashes)
                return is_missed or (self.missed == "skip" and was_busy)
            case "held":
                return self.missed != "all" and self.holds
        return row.reason in tick.excuses

    def judge_nothing_waits(self, now):
        for tick in self.open_ticks():
            is_kept = tick.state != "failed" or self.missed == "all" or self.holds
            is_owed = is_kept and not tick.is_optional and tick.due <= now
            require(not is_owed, "lost", f"{tick} is still {tick.state}, and no row says why")
