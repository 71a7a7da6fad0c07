"""A record while policy works on it, and the store change that it becomes."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import codec
from tickonce.policy.formats import Attempt, Entry, Failure, Pause, SkipReason, Status
from tickonce.policy.names import Lane, Tick, lane_name
from tickonce.policy.records import Body, Erased, OwnTick, Runnable, Schedule
from tickonce.policy.shares import LARGE_RECORD
from tickonce.stores.contract import ABSENT, NEVER, Change, Record, RecordId, Row
from tickonce.timetables import from_spec
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import zone

UNREADABLE_RETRY: Final = 300_000
"""How often a parked record is tried again, in case a newer worker can read it."""


class Draft(Struct, gc=False):
    """A decoded record, with the history rows and new records that go with its next write."""

    job: str
    record_key: str
    body: Body
    version: str = ABSENT
    leased: bool = False
    token: int = 0
    start_is_stored: bool = False
    """It was written under its present lease, so its body says what is running, and its mark need not be replayed."""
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
        return codec.schedule_key(self.record_key)

    @property
    def record_id(self) -> RecordId:
        return self.job, self.record_key

    @property
    def schedule(self) -> Schedule:
        """The body, for a caller that knows its kind."""
        assert isinstance(self.body, Schedule)
        return self.body

    @property
    def runnable(self) -> Schedule | OwnTick:
        """The same for either kind that runs ticks."""
        assert isinstance(self.body, Runnable)
        return self.body

    @property
    def may_have_others(self) -> bool:
        """Whether a schedule's key may have records of other kinds. Those can outlast the schedule itself."""
        return self.schedule.has_other_records or self.version == ABSENT

    def tick_of(self, attempt: Attempt | Failure) -> Tick:
        return Tick(self.job, self.key, attempt.tick, attempt.origin == "trigger")

    def log(self, status: Status, tick: int, at: int, entry: Entry) -> None:
        """Add a history row. Whoever commits it gives it its `seq`."""
        key = codec.schedule_key(self.record_key)
        self.rows += (Row(self.job, key, status, at, 0, tick, codec.write_entry(entry)),)

    def log_dropped(self, attempt: Attempt | Failure, reason: SkipReason, at: int, why: str | None = None) -> None:
        """Record that a tick which waited for a run, or for a person, gets none."""
        entry = Entry(
            0, attempt.origin, "", None, origin=attempt.origin, reason=reason, error=why, period=attempt.period
        )
        entry.tz = attempt.tz or ("" if isinstance(self.body, Erased) else self.body.tz)
        self.log("skipped", attempt.tick, at, entry)

    def create(self, job: str, record_key: str, body: Body, now: int) -> None:
        """Have its next write create another record too, unless that exists."""
        self.spawn += (Draft(job, record_key, body).change(now),)

    def change(self, now: int) -> Change:
        """The write that stores it as it now is, or deletes it if nothing is left."""
        body, is_leased = self.body, self.leased and not self.releases
        if (wake := body.wake(self.job, now)) is None:
            holds_a_lease = is_leased and isinstance(body, Runnable)
            if not holds_a_lease and (self.record_key or not self.schedule.has_memory):
                return Change(self.job, self.record_key, self.version, None, "", NEVER, True, self.rows, self.spawn)
            wake = NEVER, Lane(self.job)
        (due_at, lane), text = wake, codec.write_body(body, is_leased=is_leased)
        name = lane_name(replace(lane, large=True) if len(text) > LARGE_RECORD else lane)
        return Change(self.job, self.record_key, self.version, text, name, due_at, self.releases, self.rows, self.spawn)


def new_draft(job: str, key: str) -> Draft:
    """The schedule of a key that has no record yet."""
    return Draft(job, key, codec.new_schedule())


def decode(record: Record) -> Draft:
    """Read a record's body as it was written. `starts.open_record` also works out what its claim started."""
    try:
        body, start_is_stored = codec.read_body(record.key, record.body)
        if isinstance(body, Schedule):
            if body.timetable:
                from_spec(body.timetable)
            if body.tz != "UTC":
                zone(body.tz)
            for span in body.owed + body.backfills:
                from_spec(span.timetable)
        elif isinstance(body, OwnTick):
            zone(body.tz)
    except (*UNDECODABLE, InvalidValue) as error:
        raise unreadable(record, error) from error
    return Draft(record.job, record.key, body, record.version, record.lease_until != 0, record.token, start_is_stored)


def readable_body(record: Record) -> Body | None:
    try:
        return decode(record).body
    except UnreadableRecord:
        return None


def unreadable(record: Record, cause: Exception) -> UnreadableRecord:
    return UnreadableRecord(
        f"The schedule {record.key!r} of job {record.job!r} cannot be read: {cause}. It is kept and does not run. "
        "Upgrade tickonce if a newer release wrote it; otherwise unschedule it and schedule it again."
    )


def park(record: Record, now: int, *, release: bool) -> Change:
    """Set an unreadable record aside, whole."""
    lane = lane_name(Lane(record.job, "unreadable", large=len(record.body) > LARGE_RECORD))
    return Change(record.job, record.key, record.version, record.body, lane, now + UNREADABLE_RETRY, release)
