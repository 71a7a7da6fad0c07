"""Scheduled work for apps with many replicas: each tick runs on one of them."""

from tickonce.api.declaring import Jobs
from tickonce.api.jobs import Job, StoredJob
from tickonce.api.scheduler import Scheduler
from tickonce.cluster.audit import acting_as
from tickonce.errors import (
    Cancelled,
    CommandFailed,
    ConfigurationError,
    IncompatibleStore,
    InvalidValue,
    LeaseLost,
    NotFound,
    ProcessFailed,
    StoreError,
    StoreUnavailable,
    TickonceError,
    UnreadableRecord,
)
from tickonce.events import (
    Event,
    ProblemCleared,
    ProblemRaised,
    RunFailed,
    RunFinished,
    RunSkipped,
    RunStarted,
    RunSucceeded,
    SchedulerError,
)
from tickonce.proof.reports import Coverage, Percentiles, Stats
from tickonce.registry.limits import Limit
from tickonce.registry.options import JobOptions
from tickonce.registry.settings import Retention
from tickonce.run import Run
from tickonce.stores import Store
from tickonce.timetables import (
    Period,
    Timetable,
    at,
    cron,
    daily,
    every,
    hourly,
    monthly,
    nth_business_day,
    quarterly,
    rrule,
    weekly,
    yearly,
)
from tickonce.verdicts import Fail, Retry
from tickonce.version import VERSION
from tickonce.views import (
    AuditEntry,
    BackfillInfo,
    JobInfo,
    LimitInfo,
    Page,
    PauseInfo,
    Problem,
    Progress,
    RunRecord,
    ScheduleInfo,
    WorkerInfo,
)

__version__ = VERSION

__all__ = [
    "AuditEntry",
    "BackfillInfo",
    "Cancelled",
    "CommandFailed",
    "ConfigurationError",
    "Coverage",
    "Event",
    "Fail",
    "IncompatibleStore",
    "InvalidValue",
    "Job",
    "JobInfo",
    "JobOptions",
    "Jobs",
    "LeaseLost",
    "Limit",
    "LimitInfo",
    "NotFound",
    "Page",
    "PauseInfo",
    "Percentiles",
    "Period",
    "Problem",
    "ProblemCleared",
    "ProblemRaised",
    "ProcessFailed",
    "Progress",
    "Retention",
    "Retry",
    "Run",
    "RunFailed",
    "RunFinished",
    "RunRecord",
    "RunSkipped",
    "RunStarted",
    "RunSucceeded",
    "ScheduleInfo",
    "Scheduler",
    "SchedulerError",
    "Stats",
    "Store",
    "StoreError",
    "StoreUnavailable",
    "StoredJob",
    "TickonceError",
    "Timetable",
    "UnreadableRecord",
    "WorkerInfo",
    "acting_as",
    "at",
    "cron",
    "daily",
    "every",
    "hourly",
    "monthly",
    "nth_business_day",
    "quarterly",
    "rrule",
    "weekly",
    "yearly",
]
