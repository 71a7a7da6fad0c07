"""Holds the handlers' journal and the history against the ticks that were due. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Final, NamedTuple

from chaos.journal import Line
from chaos.timeline import ClockStep, when_store_reached
from chaos.workload import AWAITED, DEBOUNCED, FAILS, HAS_LABEL, LABELLED, LEDGER, NEIGHBOURS, OPTIONS, PARENTS, WAITS
from tickonce import RunRecord

CRASHES_BEFORE_GIVING_UP: Final = 5
HANDED_ON: Final = ("lost", "interrupted")
VERDICTS: Final = {"retry": "deferred", "fail": "failed"}
"""What a handler writes before it raises `Retry` or `Fail`, and the status that this must get."""


class Tick(NamedTuple):
    """One due time of a schedule, in milliseconds."""

    job: str
    key: str
    at: int


class Violation(NamedTuple):
    """A broken promise."""

    rule: str
    tick: Tick
    detail: str


class Evidence:
    """What happened to the ticks up to `horizon`.

    Args:
        due: The ticks that had to run or be recorded. Each success adds those of its job's steps.
        uncertain: Ticks that may or may not have been due, such as one-shots whose scheduling call failed.
        booked: The rows of the ledger table.
        clock_steps: When the store's clock differed from the journal's.
    """

    def __init__(
        self,
        due: Iterable[Tick],
        horizon: int,
        journal: Iterable[Line],
        history: Iterable[RunRecord],
        uncertain: Iterable[Tick] = (),
        booked: Iterable[Tick] = (),
        clock_steps: Sequence[ClockStep] = (),
    ) -> None:
        self.clock_steps = clock_steps
        self.horizon = horizon
        self.booked = Counter(tick for tick in booked if tick.at <= horizon)
        self.lines = [line for line in journal if line.tick <= horizon]
        self.starts: dict[Tick, list[Line]] = defaultdict(list)
        for line in self.lines:
            if line.event == "start":
                self.starts[_tick_of(line)].append(line)
        self.rows: dict[Tick, list[RunRecord]] = defaultdict(list)
        self.skips: list[RunRecord] = []
        for row in sorted(history, key=lambda row: row.attempt):
            if (tick := Tick(row.job, row.key, to_ms(row.scheduled_at))).at <= horizon:
                (self.skips if row.status == "skipped" else self.rows[tick]).append(row)
        # Unscheduling a key, as the catching up does, records that its failed and lost ticks are given up.
        self.skips = [row for row in self.skips if row.reason != "unscheduled" or not self._has_rows(row)]
        # A debounce replaces a one-shot that is due and has not started. `Edits` judges when its ticks were due.
        self.skips = [row for row in self.skips if (row.job, row.reason) != (DEBOUNCED, "replaced")]
        self.dismissed = [row for row in self.skips if (row.job, row.reason) == (FAILS, "dismissed")]
        self.skips = [row for row in self.skips if row not in self.dismissed]
        self.due = {tick for tick in due if tick.at <= horizon}
        self.due.update(tick for tick in uncertain if tick in self.starts or tick in self.rows)
        self.due.update(tick for tick in self.rows if tick.job == DEBOUNCED)
        successes = [tick for tick, rows in self.rows.items() if any(row.status == "succeeded" for row in rows)]
        for step, parent in PARENTS.items():
            self.due.update(tick._replace(job=step) for tick in successes if tick.job == parent)
        self.verdicts = {(_tick_of(line), line.attempt): line for line in self.lines if line.event in VERDICTS}
        self.skipped = self._count_skips()

    def _has_rows(self, skip: RunRecord) -> bool:
        rows = self.rows.get(Tick(skip.job, skip.key, to_ms(skip.scheduled_at)))
        return rows is not None and rows[-1].status in ("failed", *HANDED_ON)

    def _count_skips(self) -> Counter[Tick]:
        by_schedule = defaultdict(list)
        for tick in self.due:
            by_schedule[tick.job, tick.key].append(tick)
        skipped: Counter[Tick] = Counter()
        self.miscounted = []
        for row in self.skips:
            first, last = to_ms(row.scheduled_at), to_ms(row.last_tick_at)
            covered = [tick for tick in by_schedule[row.job, row.key] if first <= tick.at <= last]
            skipped.update(covered)
            if last <= self.horizon and len(covered) != row.ticks:
                self.miscounted.append((Tick(row.job, row.key, first), row.ticks, len(covered)))
        return skipped

    def was_failed_by_handler(self, tick: Tick) -> bool:
        """Whether its last attempt raised `Fail`, and is recorded so."""
        rows = self.rows.get(tick)
        verdict = self.verdicts.get((tick, rows[-1].attempt)) if rows and rows[-1].status == "failed" else None
        return verdict is not None and verdict.event == "fail"

    def true_time_of(self, reading: float) -> float:
        """Give the journal's time at which the store's clock first reached a reading."""
        return when_store_reached(reading, self.clock_steps)

    def row_of(self, line: Line) -> RunRecord | None:
        """Give the history's row for the attempt that wrote this line."""
        rows = self.rows.get(_tick_of(line), ())
        return next((row for row in rows if (row.attempt, row.worker) == (line.attempt, line.worker)), None)


def to_ms(time: datetime) -> int:
    """Give a time as the journal has it."""
    return round(time.timestamp() * 1000)


def check(evidence: Evidence) -> list[Violation]:
    """Give every violation, of every rule."""
    rules = (unaccounted, _skips, _starts, _repeats, _successes, _tokens, _saves, _ledger, _verdicts, _steps)
    return [violation for rule in (*rules, _waits, _labels) for violation in rule(evidence)]


def unaccounted(evidence: Evidence) -> Iterator[Violation]:
    """Every tick ended as its job should, or the history says for good why not."""
    for tick in evidence.due:
        rows = evidence.rows.get(tick, [])
        if evidence.was_failed_by_handler(tick):
            continue
        if tick not in evidence.skipped and not (rows and _is_final(tick, rows)):
            yield Violation("unaccounted", tick, f"its history is {[(row.status, row.error) for row in rows]}")


def _is_final(tick: Tick, rows: list[RunRecord]) -> bool:
    last = rows[-1]
    if last.finished_at is None:
        return False
    if last.status == (NEIGHBOURS[tick.job].ends if tick.job in NEIGHBOURS else "succeeded"):
        return True
    if last.status == "failed":  # the other handlers' own failures all have a retry left
        return sum(row.status == "lost" for row in rows) >= CRASHES_BEFORE_GIVING_UP - 1 and "died" in str(last.error)
    return last.status in HANDED_ON and _is_at_most_once(tick)


def _skips(evidence: Evidence) -> Iterator[Violation]:
    """A skipped tick is skipped once, never runs, and belongs to a job that allows it."""
    for tick, times in evidence.skipped.items():
        if OPTIONS[tick.job].get("missed") not in ("latest", "skip"):
            yield Violation("wrong skip", tick, "its job must run every tick")
        if times > 1 or tick in evidence.starts or tick in evidence.rows:
            yield Violation("wrong skip", tick, "it was also run, or skipped again")
    for tick, said, covered in evidence.miscounted:
        yield Violation("wrong skip", tick, f"the row counts {said} ticks and covers {covered}")


def _starts(evidence: Evidence) -> Iterator[Violation]:
    """Every start is of a tick that was due by then, and is in the history."""
    for tick, starts in evidence.starts.items():
        if tick not in evidence.due:
            yield Violation("never due", tick, "no timetable has it")
        for start in starts:
            if (early := evidence.true_time_of(tick.at) - start.at) > 0:
                yield Violation("early", tick, f"it started {early:.1f} ms early")
            if evidence.row_of(start) is None:
                yield Violation("unrecorded start", tick, f"attempt {start.attempt} on {start.worker} has no row")


def _repeats(evidence: Evidence) -> Iterator[Violation]:
    """A tick starts again only as a flagged takeover of a lost attempt, or as the retry of a failed one."""
    for tick, starts in evidence.starts.items():
        if len(starts) > 1 and _is_at_most_once(tick):
            yield Violation("at-most-once twice", tick, f"it started {len(starts)} times")
        if len({start.attempt for start in starts}) < len(starts):
            yield Violation("double start", tick, f"attempts {[start.attempt for start in starts]} started")
        ended = {row.attempt: row.status for row in evidence.rows.get(tick, ())}
        for start in starts:
            before = ended.get(start.attempt - 1)
            flag = "takeover" if before in HANDED_ON else "retry" if before in ("failed", "deferred") else None
            if start.attempt > 1 and start.cause != flag:
                yield Violation("double start", tick, f"attempt {start.attempt} is a {start.cause} after {before}")


def _successes(evidence: Evidence) -> Iterator[Violation]:
    """An attempt has one row, and a success is of a handler that reached its end while it held its schedule."""
    newest: dict[object, int] = {}
    ended = set()
    for line in evidence.lines:
        holder = newest[_lease_of(line)] = max(line.token, newest.get(_lease_of(line), 0))
        if line.event == "end":
            ended.add((_tick_of(line), line.attempt, line.worker))
            if line.token < holder and (row := evidence.row_of(line)) and row.status == "succeeded":
                yield Violation("stale commit", _tick_of(line), f"attempt {line.attempt} ended after a later start")
    for tick, rows in evidence.rows.items():
        successes = [row for row in rows if row.status == "succeeded"]
        if len(successes) > 1 or [row.attempt for row in rows] != list(range(1, len(rows) + 1)):
            yield Violation("wrong history", tick, f"it has {[(row.attempt, row.status) for row in rows]}")
        for row in successes:
            if (tick, row.attempt, row.worker) not in ended:
                yield Violation("false success", tick, f"the handler of attempt {row.attempt} never reached its end")


def _tokens(evidence: Evidence) -> Iterator[Violation]:
    """Tokens grow from tick to tick and from attempt to attempt."""
    for starts in _starts_by_lease(evidence):
        for earlier, later in pairwise(starts):
            if later.token <= earlier.token:
                yield Violation("token", _tick_of(later), f"token {later.token} follows {earlier.token}")


def _saves(evidence: Evidence) -> Iterator[Violation]:
    """Each run saves its token. A save that was accepted came before the next claim, so the next run must see it."""
    accepted = {(line.job, line.key, line.token) for line in evidence.lines if line.event == "saved"}
    for starts in _starts_by_lease(evidence):
        saved = 0
        for start in starts:
            if (start.detail or 0) < saved:
                yield Violation("stale save", _tick_of(start), f"it saw {start.detail}, but {saved} was accepted")
            saved = start.token if (start.job, start.key, start.token) in accepted else start.detail or 0


def _ledger(evidence: Evidence) -> Iterator[Violation]:
    """A tick that completes in its handler's transaction leaves exactly one row."""
    for tick in {tick for tick in evidence.due if tick.job == LEDGER} | evidence.booked.keys():
        expected = sum(row.status == "succeeded" for row in evidence.rows.get(tick, ()))
        if evidence.booked[tick] != min(expected, 1):
            yield Violation("ledger", tick, f"it has {evidence.booked[tick]} rows and {expected} successes")


def _verdicts(evidence: Evidence) -> Iterator[Violation]:
    """`Retry` puts a tick off until its time, and nothing else does. `Fail` ends a tick."""
    for (tick, attempt), line in evidence.verdicts.items():
        if (row := evidence.row_of(line)) is None or row.status in HANDED_ON or "died" in str(row.error):
            continue
        later = [start for start in evidence.starts.get(tick, ()) if start.attempt > attempt]
        if row.status != VERDICTS[line.event]:
            yield Violation("wrong verdict", tick, f"attempt {attempt} asked to {line.event}, and is {row.status}")
        elif line.event == "fail":
            if later and tick.job != FAILS:  # `Causes` knows which of that job's ticks a person has retried
                yield Violation("retry after Fail", tick, f"attempt {later[0].attempt} started")
        elif later and (early := evidence.true_time_of(line.detail) - later[0].at) > 0:
            yield Violation("early retry", tick, f"it started {early:.1f} ms early")
    for tick, rows in evidence.rows.items():
        for row in rows:
            if row.status == "deferred" and (tick, row.attempt) not in evidence.verdicts:
                yield Violation("wrong verdict", tick, f"attempt {row.attempt} is deferred, and never asked for that")


def _steps(evidence: Evidence) -> Iterator[Violation]:
    """A step starts after its parent's success, and after the step of the success before that."""
    ended: set[Tick] = set()
    newest: dict[object, int] = {}
    for line in evidence.lines:
        if line.event == "end" and (row := evidence.row_of(line)) and row.status == "succeeded":
            ended.add(_tick_of(line))
        elif (
            line.event == "start" and line.job in PARENTS and Tick(PARENTS[line.job], line.key, line.tick) not in ended
        ):
            yield Violation("early step", _tick_of(line), "its parent had not succeeded")
    # A frozen worker writes its line late, so the order is that of the claims. Each parent succeeds in tick order.
    for start in sorted((line for line in evidence.lines if line.job in PARENTS), key=lambda line: line.token):
        if start.event == "start" and start.tick < newest.get(_lease_of(start), 0):
            yield Violation("step order", _tick_of(start), f"it came after the step of {newest[_lease_of(start)]}")
        newest[_lease_of(start)] = max(start.tick, newest.get(_lease_of(start), 0))


def _waits(evidence: Evidence) -> Iterator[Violation]:
    """A tick that waits for a step starts after each success, up to its own time, of that step and the jobs before."""
    awaited = [AWAITED]
    while awaited[-1] in PARENTS:
        awaited.append(PARENTS[awaited[-1]])
    cleared = 0
    for line in evidence.lines:
        if (line.job, line.event) == (WAITS, "start"):
            cleared = max(cleared, line.tick)
        elif line.job in awaited and line.event == "end" and line.tick <= cleared:
            row = evidence.row_of(line)
            if row is not None and row.status == "succeeded":
                yield Violation("not waited for", _tick_of(line), f"the tick at {cleared} had started already")


def _labels(evidence: Evidence) -> Iterator[Violation]:
    for line in evidence.lines:
        if line.job == LABELLED and not line.worker.startswith(HAS_LABEL):
            yield Violation("no label", _tick_of(line), f"it ran on {line.worker}")


def _starts_by_lease(evidence: Evidence) -> Iterator[list[Line]]:
    by_lease: dict[object, list[Line]] = defaultdict(list)
    for starts in evidence.starts.values():
        by_lease[_lease_of(starts[0])] += starts
    return (sorted(starts, key=lambda start: (start.tick, start.attempt)) for starts in by_lease.values())


def _lease_of(line: Line) -> object:
    """Runs that give the same value must never hold a lease together."""
    is_out_of_order = OPTIONS[line.job].get("overlap") or line.job == FAILS  # whose earlier ticks are retried last
    return _tick_of(line) if is_out_of_order else (line.job, line.key)


def _tick_of(line: Line) -> Tick:
    return Tick(line.job, line.key, line.tick)


def _is_at_most_once(tick: Tick) -> bool:
    return OPTIONS[tick.job].get("delivery") == "at_most_once"
