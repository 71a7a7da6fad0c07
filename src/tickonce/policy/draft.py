"""A schedule while policy works on it, and the store change that it becomes."""

from typing import Final, get_args

from msgspec import Struct, json
from msgspec.structs import replace

from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import pauses
from tickonce.policy.formats import (
    FORMAT,
    NO_STATE,
    Attempt,
    Entry,
    Failure,
    FirstReason,
    Pause,
    Schedule,
    SkipReason,
    Status,
    is_paused,
)
from tickonce.policy.names import LETTER, SEPARATOR, Tick, lane_name, schedule_key
from tickonce.policy.shares import LARGE_RECORD
from tickonce.policy.suspects import SUSPECT_AFTER
from tickonce.stores.contract import ABSENT, NEVER, Change, Record, RecordId, Row
from tickonce.timetables import from_spec
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import zone

FORGET_FAILURE_AFTER: Final = 7 * 86_400_000
"""How long a one-shot's failure stays a problem. No later success would ever clear it."""

REPORT_WITHIN: Final = 5000
"""An overlapping tick's worker tells its schedule at once. After this long, whoever claims its record does."""

UNREADABLE_RETRY: Final = 300_000
"""How often a parked record is tried again, in case a newer worker can read it."""

_decode = json.Decoder(Schedule).decode
_encode = json.Encoder().encode


class Draft(Struct, gc=False):
    """A decoded record, with the history rows and new records that go with its next write."""

    job: str
    record_key: str
    schedule: Schedule
    version: str = ABSENT
    leased: bool = False
    token: int = 0
    releases: bool = False
    """Set by the lease's holder when it is done with the record."""
    rows: tuple[Row, ...] = ()
    spawn: tuple[Change, ...] = ()
    presumed: bool = False
    """Its claim is taken to have started the stored tick, without asking the timetable about later ones."""
    job_pauses: tuple[Pause, ...] = ()
    """The pauses of its whole job, where they are known, to explain the ticks that it skips."""

    @property
    def key(self) -> str:
        """The key as users know it."""
        return schedule_key(self.record_key)

    @property
    def record_id(self) -> RecordId:
        return self.job, self.record_key

    @property
    def is_overlapping_tick(self) -> bool:
        return self.record_key.partition(SEPARATOR)[2][:1].isdigit()

    @property
    def is_letter(self) -> bool:
        return LETTER in self.record_key

    @property
    def has_to_report(self) -> bool:
        """Whether it is an overlapping tick that is over, and whose schedule may not know yet."""
        return self.is_overlapping_tick and self.schedule.previous is not None

    def tick_of(self, attempt: Attempt | Failure) -> Tick:
        return Tick(self.job, self.key, attempt.tick, attempt.origin == "trigger")

    def log(self, status: Status, tick: int, at: int, entry: Entry) -> None:
        """Add a history row. Whoever commits it gives it its `seq`."""
        usual = entry.attempt, entry.cause, entry.worker, entry.started_at
        body = _encode(usual if entry == Entry(*usual) else entry).decode()  # a third as long, with the same meaning
        self.rows += (Row(self.job, schedule_key(self.record_key), status, at, 0, tick, body),)

    def log_skip(self, reason: SkipReason, tick: int, at: int, entry: Entry) -> None:
        if reason in get_args(FirstReason):
            entry.reason = reason  # type: ignore[assignment]
        else:
            entry.newer_reason = reason
        self.log("skipped", tick, at, entry)

    def log_dropped(self, attempt: Attempt | Failure, reason: SkipReason, at: int) -> None:
        """Record that a tick which waited for a run, or for a person, gets none."""
        self.log_skip(reason, attempt.tick, at, Entry(0, attempt.origin, "", None, origin=attempt.origin))

    def change(self, now: int) -> Change:
        schedule = self.schedule
        schedule.pinned = self.leased and not self.releases
        failure = schedule.failure
        manual = spent = suspect = behind = takeover = False
        steps = schedule.steps
        if steps is not None and self.is_letter:
            due_at, manual, spent = NEVER if steps.has_letters else now + REPORT_WITHIN, True, True
        elif has_work(schedule):
            due_at, manual = due_at_of(schedule, now), _has_manual_work(schedule)
            if schedule.queue:
                suspect, behind = schedule.queue[0].crashes >= SUSPECT_AFTER, next_tick_due(schedule) < due_at < NEVER
                takeover = schedule.queue[0].cause == "takeover" and not suspect
        elif SEPARATOR in self.record_key and self.has_to_report:
            due_at, manual, spent, failure = now + REPORT_WITHIN, True, True, None
        elif failure is not None and not self.is_overlapping_tick and now < self._forgets_at(failure):
            due_at, spent = self._forgets_at(failure), True
        elif steps is not None and (steps.received or (self.record_key and now < steps.keep_until)):
            # Key "" keeps its state anyway, and is tidied soon, so that release 0.1.0 can read it after a rollback.
            due_at, spent = steps.keep_until if self.record_key else now + REPORT_WITHIN, True
        elif steps is not None and is_paused(schedule.pauses):
            due_at, spent = pauses.ends_at(pauses.current(schedule.pauses)), True
        elif has_ended(schedule) and SEPARATOR not in self.record_key:
            due_at, spent = NEVER, True
        elif schedule.pinned or (not self.record_key and _has_memory(schedule)):
            due_at = NEVER
            schedule.failure = schedule.steps = failure = None
        else:
            return Change(self.job, self.record_key, self.version, None, "", NEVER, True, self.rows, self.spawn)
        body = _encode(schedule).decode()
        health = failure.kind if failure else ""
        lane = lane_name(self.job, health, manual, spent, len(body) > LARGE_RECORD, suspect, behind, takeover)
        return Change(self.job, self.record_key, self.version, body, lane, due_at, self.releases, self.rows, self.spawn)

    def _forgets_at(self, failure: Failure) -> int:
        recurs = self.schedule.timetable or self.schedule.steps
        return NEVER if failure.held or recurs else failure.at + FORGET_FAILURE_AFTER


def decode(record: Record) -> Draft:
    """Read a record's body as it was written. `starts.open_record` also works out what its claim started."""
    try:
        schedule = _decode(record.body)
        if schedule.format != FORMAT:
            raise InvalidValue(f"it has format {schedule.format}, and this release reads format {FORMAT}")
        if schedule.timetable:
            from_spec(schedule.timetable)
        if schedule.tz != "UTC":
            zone(schedule.tz)
        for span in schedule.owed + schedule.backfills:
            from_spec(span.timetable)
    except (*UNDECODABLE, InvalidValue) as error:
        raise unreadable(record, error) from error
    return Draft(record.job, record.key, schedule, record.version, record.lease_until != 0, record.token)


def unreadable(record: Record, cause: Exception) -> UnreadableRecord:
    return UnreadableRecord(
        f"The schedule {record.key!r} of job {record.job!r} cannot be read: {cause}. It is kept and does not run. "
        "Upgrade tickonce if a newer release wrote it; otherwise unschedule it and schedule it again."
    )


def park(record: Record, now: int, *, release: bool) -> Change:
    """Set an unreadable record aside, whole."""
    lane = lane_name(record.job, "unreadable", False, False, len(record.body) > LARGE_RECORD)
    return Change(record.job, record.key, record.version, record.body, lane, now + UNREADABLE_RETRY, release)


def has_work(schedule: Schedule) -> bool:
    """Whether anything is running or will run."""
    if schedule.next is not None or schedule.running or schedule.queue or schedule.owed or schedule.backfills:
        return True
    return schedule.steps is not None and (schedule.steps.has_letters or bool(schedule.steps.waiting))


def has_ended(schedule: Schedule) -> bool:
    """Whether its timetable has had its last tick. The record stays, or storing that again would start it afresh."""
    return bool(schedule.timetable) and schedule.previous is not None and not has_work(schedule)


def next_tick_due(schedule: Schedule) -> int:
    """When the first pending tick may start."""
    due = NEVER
    if schedule.next is not None:
        due = schedule.next + schedule.delay if schedule.timetable else schedule.next
    if schedule.steps is not None and schedule.steps.waiting:
        due = min(due, schedule.steps.waiting[0].not_before)
    return min(due, schedule.owed[0].first + schedule.delay) if schedule.owed else due


def ticks_may_start(schedule: Schedule) -> bool:
    """False while the schedule is paused or held, or an earlier tick waits for another attempt."""
    if schedule.failure is not None and schedule.failure.held:
        return False
    if schedule.queue and any(is_unfinished_tick(attempt) for attempt in schedule.queue):
        return False
    return not (schedule.pauses and is_paused(schedule.pauses))


def backfills_may_start(schedule: Schedule) -> bool:
    """A backfill keeps its order: it waits while one of its ticks is held, or waits for another attempt."""
    failure = schedule.failure
    if not schedule.backfills or (failure is not None and failure.held and failure.origin == "backfill"):
        return False
    return not any(attempt.origin == "backfill" for attempt in schedule.queue)


def same_tick(one: Attempt | Failure, other: Attempt | Failure) -> bool:
    """A trigger is a tick of its own, even at the time of one on the timetable."""
    return one.tick == other.tick and (one.origin == "trigger") == (other.origin == "trigger")


def is_unfinished_tick(attempt: Attempt) -> bool:
    return attempt.origin == "schedule" and not attempt.manual


def startable(schedule: Schedule, *, paused: bool) -> list[Attempt]:
    """The queued attempts that may come next. An interrupted tick goes before everything else."""
    attempts = [attempt for attempt in schedule.queue if attempt.manual or not paused]
    return attempts[:1] if attempts and attempts[0].cause == "takeover" else attempts


def due_at_of(schedule: Schedule, now: int) -> int:
    """When a schedule next has something to start."""
    due = next_tick_due(schedule) if ticks_may_start(schedule) else NEVER
    if schedule.steps is not None and schedule.steps.has_letters and not schedule.steps.waiting:
        due = min(due, now)
    if schedule.pauses:
        due = max(due, schedule.pauses[-1].until)  # it is not overdue for the time that it was paused
    if schedule.backfills and backfills_may_start(schedule):
        due = min(due, now)
    if schedule.queue:
        for attempt in startable(schedule, paused=is_paused(schedule.pauses)):
            due = attempt.not_before if attempt.cause == "takeover" else min(due, attempt.not_before)
    if schedule.timed_pause:
        end = pauses.ends_at(pauses.current(schedule.pauses))
        pauses.lapse(resumed := replace(schedule), end)
        resumed.timed_pause = False
        due = min(due, max(end, due_at_of(resumed, now)))
    return min(due, NEVER)


def _has_manual_work(schedule: Schedule) -> bool:
    if backfills_may_start(schedule) or (schedule.running is not None and schedule.running.manual):
        return True
    return bool(schedule.queue) and any(attempt.manual for attempt in schedule.queue)


def _has_memory(schedule: Schedule) -> bool:
    has_run = schedule.watermark is not None or schedule.state != NO_STATE
    return bool(schedule.declared) or has_run or is_paused(schedule.pauses)
