"""The kinds of record that are stored under a job's name. Each knows when it wakes, and in which lane.

A key has one `Schedule`. Its other records are an `OwnTick` for each tick that runs beside others, an `EarlierFailure`
for each failure that the schedule has no room for, and the messages on their way to it: `Letter` and `Report`.
"""

from typing import ClassVar, Final

from msgspec import Raw, Struct
from msgspec.structs import replace

from tickonce.policy import pauses
from tickonce.policy.formats import NEWEST_ARGS, NO_ARGS, NO_STATE, Attempt, Failure, Pause, Span, Stored
from tickonce.policy.names import Lane
from tickonce.policy.pauses import is_paused
from tickonce.policy.suspects import SUSPECT_AFTER
from tickonce.stores.contract import NEVER
from tickonce.timetables import Period
from tickonce.timetables.days import day_of
from tickonce.values.times import DAY

FAILURE_LASTS: Final = 7 * 86_400_000
"""How long a one-shot's failure stays a problem. No later success would ever clear it."""

DELIVER_WITHIN: Final = 5000
"""The worker that writes a message delivers it at once. In case it dies first, the message wakes after this long."""

PERIOD_REMEMBERED: Final = 10 * DAY
"""How long after a period's end a key remembers it. Another zone, or `roll`, could still give it a tick by then."""

ID_REMEMBERED: Final = 5000
"""Two calls of `once` for a key may count from the same millisecond, and one may reach the store only after the other
has run. So the key remembers the tick for this long, and the slower call gets a run id of its own."""

Wake = tuple[int, Lane]
"""When a record can next be claimed, and the lane in which it waits."""


class Steps(Stored):
    """The ticks that come to a schedule from the job that it runs after. See `policy.steps`."""

    waiting: tuple[Attempt, ...] = ()
    received: tuple[str, ...] = ()
    """The keys of letters that it has dealt with, and that may not be deleted yet."""
    has_letters: bool = False
    """More ticks wait in their letters, since it had no room."""
    keep_until: int = 0
    """When to check, if no tick has come by then, whether more can still come."""


class Runnable(Stored):
    """What the two kinds of record that run ticks have in common."""

    running: Attempt | None = None
    queue: tuple[Attempt, ...] = ()
    """Attempts that wait, such as triggers, retries and takeovers."""
    failure: Failure | None = None
    pauses: tuple[Pause, ...] = ()
    tz: str = "UTC"
    watermark: int | None = None
    """The latest tick that has succeeded."""
    state: Raw = NO_STATE

    @property
    def has_work(self) -> bool:
        """Whether anything is running or will run."""
        return self.running is not None or bool(self.queue)

    @property
    def next_tick_due(self) -> int:
        """When the first tick that has had no attempt may start."""
        return NEVER

    @property
    def has_manual_work(self) -> bool:
        """Whether it has work that a person asked for, which no pause holds back."""
        if self.running is not None and self.running.manual:
            return True
        return any(attempt.manual for attempt in self.queue)

    def startable(self, *, paused: bool) -> list[Attempt]:
        """The queued attempts that may come next. An interrupted tick goes before everything else."""
        attempts = [attempt for attempt in self.queue if attempt.manual or not paused]
        return attempts[:1] if attempts and attempts[0].cause == "takeover" else attempts

    def due_at(self, now: int) -> int:
        """When it next has something to start."""
        due = self._new_work_due(now)
        if self.queue:
            for attempt in self.startable(paused=is_paused(self.pauses)):
                due = attempt.not_before if attempt.cause == "takeover" else min(due, attempt.not_before)
        if self.pauses and (end := pauses.ends_at(self.pauses)) < NEVER:
            resumed = replace(self, pauses=pauses.lapsed(self.pauses, end))
            due = min(due, max(end, resumed.due_at(now)))
        return min(due, NEVER)

    def _new_work_due(self, now: int) -> int:
        return NEVER

    def wake(self, job: str, now: int) -> Wake | None:
        """None if nothing is left for the record to do or to remember."""
        if not self.has_work:
            return self._idle_wake(job)
        due_at, health = self.due_at(now), self.failure.kind if self.failure else ""
        if not self.queue:
            return due_at, Lane(job, health, self.has_manual_work)
        is_suspect = self.queue[0].crashes >= SUSPECT_AFTER
        return due_at, Lane(
            job,
            health,
            manual=self.has_manual_work,
            suspect=is_suspect,
            behind=self.next_tick_due < due_at < NEVER,
            takeover=self.queue[0].cause == "takeover" and not is_suspect,
            queued=True,
        )

    def _idle_wake(self, job: str) -> Wake | None:
        return None


class Schedule(Runnable):
    """The record of one key of a job."""

    timetable: str = ""
    """Empty for a one-shot, and for a step."""
    next: int | None = None
    """The first tick that is neither started nor recorded as skipped."""
    args: Raw = NO_ARGS
    """What a tick runs with, unless it has brought its own."""
    anchor: int = 0
    delay: int = 0
    """How far `spread` moves each tick."""
    previous: int | None = None
    """The last tick that was started, skipped or backfilled."""
    declared: str = ""
    """The timetable that code last declared, so that declaring it again changes nothing."""
    asked: str = ""
    """The timetable as it was given, where `timetable` has another `times` so that a changed plan keeps its length."""
    owed: tuple[Span, ...] = ()
    """Ticks that were due when their timetable or their args were replaced."""
    backfills: tuple[Span, ...] = ()
    backfill_next: bool = False
    """Ticks and backfills take turns, so that neither starves the other."""
    last_trigger: int = 0
    """Keeps two triggers within one millisecond from sharing an id."""
    last_once: int | None = None
    """Set where the caller of `once` chose the key but not the time: the latest tick that has run, or else 0."""
    busy: tuple[int, int] | None = None
    """When the last run started and ended, under `missed="skip"` or if a tick fell due in it."""
    has_other_records: bool = False
    """Its key may have records of the other kinds. Without this, nobody needs to look for them."""
    steps: Steps | None = None
    last_periods: tuple[str, ...] = ()
    """The latest period of each unit that has had its tick, among the ticks up to `remembered_through`.

    It is empty unless an edit, a trigger or a backfill has left something that the timetable cannot tell.
    """
    remembered_through: int = 0
    traceparent: str = ""
    """That of the one-shot at `next`."""

    @property
    def has_work(self) -> bool:
        if self.next is not None or self.running or self.queue or self.owed or self.backfills:
            return True
        return self.steps is not None and (self.steps.has_letters or bool(self.steps.waiting))

    @property
    def has_ended(self) -> bool:
        """Whether its timetable has had its last tick. It stays, or storing that again would start it afresh."""
        return bool(self.timetable) and self.previous is not None and not self.has_work

    @property
    def has_memory(self) -> bool:
        """Whether it knows anything that the key "" should keep while it has no work."""
        has_run = self.watermark is not None or self.state != NO_STATE
        return bool(self.declared) or has_run or is_paused(self.pauses)

    @property
    def has_manual_work(self) -> bool:
        if not (self.backfills or self.queue or self.running):  # the usual case
            return False
        return self.backfills_may_start or super().has_manual_work

    @property
    def is_held(self) -> bool:
        return self.failure is not None and self.failure.held

    @property
    def needs_letters(self) -> bool:
        """Whether it has started every step that it had taken in, and more wait in their letters."""
        return self.steps is not None and self.steps.has_letters and not self.steps.waiting

    @property
    def next_tick_due(self) -> int:
        due = NEVER
        if self.next is not None:
            due = self.next + self.delay if self.timetable else self.next
        if self.steps is not None and self.steps.waiting:
            due = min(due, self.steps.waiting[0].not_before)
        return min(due, self.falls_due(self.owed[0].first)) if self.owed else due

    def is_first_at_one_shot(self, attempt: Attempt) -> bool:
        """Taking a timetable's tick moves `previous`, so a first attempt at a later tick is a one-shot's."""
        return self.steps is None and attempt.cause == "schedule" and attempt.tick > (self.previous or 0)

    def span_of(self, tick: int) -> Span:
        """The span that has one of its pending ticks. The last is that of all the ticks which are not owed."""
        for span in self.owed:
            if span.first <= tick <= span.last:
                return span
        return Span(self.timetable, self.anchor, self.next or NEVER, NEVER)

    def falls_due(self, tick: int) -> int:
        """When one of its pending ticks may start."""
        return max(tick + self.delay, self.span_of(tick).moved_at if self.owed else 0)

    def due_by(self, time: int) -> int:
        """The opposite: its ticks up to the answer had fallen due by this time."""
        return min((time - self.delay, *(span.first - 1 for span in self.owed if span.moved_at > time)))

    def args_for(self, span: Span) -> Raw:
        return self.args if span.args is NEWEST_ARGS else span.args

    @property
    def ticks_may_start(self) -> bool:
        """False while it is paused or held, or an earlier tick waits for another attempt."""
        if (self.failure and self.failure.held) or (self.queue and any(map(self._blocks, self.queue))):
            return False
        return not (self.pauses and is_paused(self.pauses))

    def _blocks(self, attempt: Attempt) -> bool:
        """At a step, every tick keeps its place, whatever began it."""
        return attempt.blocks_later_ticks or (self.steps is not None and not attempt.manual)

    @property
    def backfills_may_start(self) -> bool:
        """A backfill keeps its order: it waits while one of its ticks is held, or waits for another attempt."""
        if not self.backfills or (self.failure and self.failure.held and self.failure.origin == "backfill"):
            return False
        return not any(attempt.origin == "backfill" for attempt in self.queue)

    @property
    def expires_at(self) -> int:
        """When, if it has no work, it may let go of its failure, of a step's state or of what it remembers."""
        kept_until = self.steps.keep_until if self.steps else 0
        if self.failure is not None:
            return _lapses_at(self.failure, bool(self.timetable), kept_until)
        if self.steps is None:
            ids = [self.last_once + ID_REMEMBERED] if self.last_once else []
            return NEVER if self.has_ended else max((*ids, *map(forgotten_at, self.last_periods)), default=NEVER)
        return pauses.ends_at(self.pauses) if is_paused(self.pauses) else kept_until

    def _new_work_due(self, now: int) -> int:
        due = self.next_tick_due if self.ticks_may_start else NEVER
        if self.steps is not None and self.needs_letters:
            due = min(due, now + DELIVER_WITHIN)
        if self.pauses:
            due = max(due, self.pauses[-1].until)  # it is not overdue for the time that it was paused
        return min(due, now) if self.backfills and self.backfills_may_start else due

    def _idle_wake(self, job: str) -> Wake | None:
        if not (
            self.failure or self.steps or self.last_periods or self.last_once or (self.timetable and self.has_ended)
        ):
            return None
        return self.expires_at, Lane(job, self.failure.kind if self.failure else "", spent=True)


class OwnTick(Runnable):
    """One tick under `overlap=True`, which runs apart from its schedule. Once it is over, it becomes a `Report`."""

    has_saved: bool = False
    """Its handler has saved a state, which is to be passed back."""


class NotRunnable(Struct, gc=False):
    """What the other kinds have in common, so that a worker can treat any claim alike."""

    running: ClassVar[None] = None
    queue: ClassVar[tuple[Attempt, ...]] = ()
    has_work: ClassVar[bool] = False


class EarlierFailure(NotRunnable):
    """An unresolved failure that has made way for another in its schedule, with what its retry would need."""

    failure: Failure
    args: Raw
    tz: str
    timetable: str = ""
    keep_until: int | None = None
    """Set for a step's failure, with the same meaning as in `Steps`."""

    @property
    def expires_at(self) -> int:
        return _lapses_at(self.failure, bool(self.timetable), self.keep_until or 0)

    def wake(self, job: str, now: int) -> Wake:
        return self.expires_at, Lane(job, self.failure.kind, spent=True)


class Letter(NotRunnable):
    """The message that a tick has succeeded, to the schedule of a step that follows it."""

    step: Attempt
    tz: str
    keep_until: int
    has_to_wait: bool = False
    """Its schedule had no room, and will fetch it."""
    failure: ClassVar[None] = None

    def wake(self, job: str, now: int) -> Wake:
        return NEVER if self.has_to_wait else now + DELIVER_WITHIN, message_lane(job)


class Report(NotRunnable):
    """The message that a tick is over, to its own schedule."""

    attempt: Attempt
    """Says which tick it was, and with what args."""
    tz: str
    has_succeeded: bool
    failure: Failure | None = None
    state: Raw | None = None
    """What its handler saved, if anything."""

    def wake(self, job: str, now: int) -> Wake:
        return now + DELIVER_WITHIN, message_lane(job)


class Erased(NotRunnable):
    """What is left of a record that is to be deleted."""

    failure: ClassVar[None] = None

    def wake(self, job: str, now: int) -> None:
        return None


Body = Schedule | OwnTick | EarlierFailure | Letter | Report | Erased


def message_lane(job: str, *, large: bool = False) -> Lane:
    """Messages are delivered even while their job is paused, and are never overdue."""
    return Lane(job, manual=True, spent=True, large=large)


def forgotten_at(period: str) -> int:
    return day_of(Period.parse(period).end) * DAY + PERIOD_REMEMBERED


def _lapses_at(failure: Failure, recurs: bool, not_before: int) -> int:
    return NEVER if failure.held or recurs else max(failure.at + FAILURE_LASTS, not_before)
