"""The JSON that the API takes and returns."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Struct, structs
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictFloat, create_model

from tickonce import Timetable as TimetableRule
from tickonce import views
from tickonce.policy.rules import Rules
from tickonce.views import JobInfo, RunRecord, ScheduleInfo, WorkerInfo

Item = TypeVar("Item")


def _seconds(duration: object) -> object:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def _from_ms(ms: Any) -> object:
    return [each / 1000 for each in ms] if isinstance(ms, tuple) else ms / 1000 if isinstance(ms, int) else ms


def _timetable(rule: object) -> object:
    if isinstance(rule, TimetableRule):
        return {"description": rule.describe(), "source": repr(rule), "tz": rule.tz}
    return rule


def _text(time: object) -> object:
    if not isinstance(time, str) or "T" not in time.upper():  # pydantic would take a number for a Unix time
        raise ValueError("give a time with its offset, such as 2027-01-05T03:11:00Z")
    return time


Seconds = Annotated[float, BeforeValidator(_seconds)]
StoredSeconds = Annotated[float, BeforeValidator(_from_ms)]
Instant = Annotated[AwareDatetime, BeforeValidator(_text)]


class Answer(BaseModel):
    """Filled from the attributes of what the library returns."""

    model_config = ConfigDict(from_attributes=True)


class Error(Answer):
    """What went wrong, and what to do about it."""

    detail: str


class Health(Answer):
    """Whether the store answers."""

    status: Literal["ok", "unavailable"]


class Page(Answer, Generic[Item]):
    """Part of a list."""

    items: list[Item]
    cursor: str | None = Field(None, description="Pass it as `cursor` for the next page. Null on the last.")


class Timetable(Answer):
    """When a schedule ticks."""

    description: str
    source: str = Field(description="As it is written in Python.")
    tz: str | None


MaybeTimetable = Annotated[Timetable | None, BeforeValidator(_timetable)]


MaybePeriod = Annotated[str | None, BeforeValidator(lambda period: period and str(period))]


def _model(name: str, view: type[Struct], **replaced: object) -> Any:
    """Make the model of what a read returns. A field that is replaced with None is left out."""
    kinds = {field.name: field.type for field in structs.fields(view)} | replaced
    fields: dict[str, Any] = {field: (kind, ...) for field, kind in kinds.items() if kind is not None}
    return create_model(name, __base__=Answer, __doc__=view.__doc__, **fields)


Progress: Any = _model("Progress", views.Progress)
PauseInForce: Any = _model("PauseInForce", views.PauseInfo)
Run: Any = _model(
    "Run", RunRecord, duration=Seconds | None, period=MaybePeriod, lateness=Seconds | None, progress=Progress | None
)
AuditEntry: Any = _model("AuditEntry", views.AuditEntry)
Problem: Any = _model("Problem", views.Problem)
Options = _model(
    "Options",
    Rules,
    backoff=Annotated[float | list[float], BeforeValidator(_from_ms)],
    **dict.fromkeys(("grace", "spread"), StoredSeconds),
    **dict.fromkeys(("lookback", "timeout"), StoredSeconds | None),
)
Options.__doc__ = "A job's options, as declared in code."
Limit: Any = _model("Limit", views.LimitInfo)
Job: Any = _model(
    "Job",
    JobInfo,
    timetable=MaybeTimetable,
    overridden=MaybeTimetable,
    rules=Options,
    problems=list[Problem],
    recent=list[Run],
    uses_threads=None,
    limit=Limit | None,
    limits=list[Limit],
    pauses=list[PauseInForce],
)
BackfillLeft: Any = _model("BackfillLeft", views.BackfillInfo)
Schedule: Any = _model(
    "Schedule",
    ScheduleInfo,
    timetable=MaybeTimetable,
    running=Run | None,
    backfills=list[BackfillLeft],
    pauses=list[PauseInForce],
)
Worker: Any = _model("Worker", WorkerInfo, running=list[Run])


class Triggered(Answer):
    """The run that was queued. Triggers that wait together share one."""

    run_id: str


class Changed(Answer):
    """False if things already were as asked."""

    changed: bool
    note: str | None = Field(default=None, description="After a resume: what still stops it, and what it skips.")


class Backfilled(Answer):
    """The ticks that were queued, or in a dry run would be."""

    count: int
    ticks: list[datetime] = Field(description="The first 1,000 of them.")


class Rescheduled(Answer):
    """The timetable that the schedule has now, or in a dry run would have."""

    changed: bool = Field(description="False in a dry run, and if it had this timetable already.")
    timetable: MaybeTimetable
    ticks: list[datetime] = Field(description="Its next five. Any that is past runs at once.")


class Cancelled(Answer):
    """How many ticks were dropped."""

    count: int


class Resolved(Answer):
    """The failures that were retried or dismissed, or in a dry run would be."""

    count: int
    run_ids: list[str] = Field(description="The first 100 of them.")


class Order(BaseModel):
    """A mistyped field is refused, since a dropped `key` or `dry_run` would do more than was meant."""

    model_config = ConfigDict(extra="forbid")


class Keyed(Order):
    """Which schedule."""

    key: str = ""


class Trigger(Keyed):
    """Which schedule to run now."""


class ResumeAll(Order):
    """How to end the pause of every job."""

    catch_up: StrictBool = Field(default=True, description="Treat the pause as downtime.")


class Resume(Order):
    """Which schedule to resume. With no key, the whole job."""

    key: str | None = None
    catch_up: StrictBool | None = Field(
        default=None, description='True treats the pause as downtime. False skips its ticks even under missed="all".'
    )


class PauseAll(Order):
    """Why, and for how long."""

    reason: str = ""
    until: StrictFloat | str | None = Field(
        default=None, description='When it ends by itself: a time, or from now, in seconds or as text such as "30m".'
    )


class Pause(PauseAll):
    """Which schedule to pause, why, and for how long. With no key, the whole job."""

    key: str | None = None


class Failures(Order):
    """Which of a job's unresolved failures. By default, all."""

    key: str | None = Field(default=None, description="Those of this key.")
    prefix: str = Field(default="", description="Those of keys that start with this.")
    since: Instant | None = None
    until: Instant | None = None
    cause: str | None = Field(default=None, description="Those of one problem, by its `cause`.")
    dry_run: StrictBool = False


class Reschedule(Keyed):
    """A schedule's new timetable. Its args stay, and so do its business days, hours, start and end."""

    timetable: str | None = Field(
        description='A cron expression, an RRULE or a period such as "15m". Null goes back to the timetable in code.'
    )
    tz: str | None = Field(default=None, description="By default, the zone that it has.")
    dry_run: StrictBool = False


class CancelBackfill(Keyed):
    """Which of a schedule's backfilled ticks to drop, both ends included. By default, all."""

    start: Instant | None = None
    end: Instant | None = None


class Backfill(Keyed):
    """Which past ticks to run, both ends included."""

    start: Instant
    end: Instant
    rerun: StrictBool = Field(False, description="Also run ticks that succeeded.")
    dry_run: StrictBool = False
