"""What jobs, keys, runs and lanes are called."""

from datetime import datetime
from functools import lru_cache
from typing import Any, Final, Literal, NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.policy.formats import Attempt
from tickonce.values.checks import check_text
from tickonce.values.times import iso, to_ms

RESERVED: Final = "tickonce:"
"""Job names that start with this belong to built-in jobs and bookkeeping records."""

SEPARATOR: Final = "\t"
"""Joins the parts of a lane's name, or of a record's key. No name or key may hold it."""

MAX_NAME_BYTES: Final = 200
MAX_KEY_BYTES: Final = 1000

TRIGGER = "~trigger"

Health = Literal["", "failing", "lost", "unreadable"]


def check_key(key: object) -> str:
    return check_text(key, "The key", MAX_KEY_BYTES, allow_empty=True)


def check_job_name(name: object) -> str:
    return check_text(name, "The job name", MAX_NAME_BYTES)


def is_built_in(job: str) -> bool:
    return job.startswith(RESERVED)


class Tick(NamedTuple):
    """What a run id says."""

    job: str
    key: str
    at: int
    triggered: bool

    def is_of(self, attempt: Attempt) -> bool:
        return (attempt.tick, attempt.origin == "trigger") == (self.at, self.triggered)

    @property
    def id(self) -> str:
        job = self.job.replace("%", "%25").replace("/", "%2F")  # so that the first slash starts the key
        return f"{job}{'/' if self.key else ''}{self.key}@{iso(self.at)}{TRIGGER if self.triggered else ''}"


def parse_run_id(run_id: str) -> Tick:
    schedule, _, time = str(run_id).rpartition("@")
    job, _, key = schedule.partition("/")
    try:
        at = to_ms(datetime.fromisoformat(time.removesuffix(TRIGGER)), "run id")
        return Tick(check_job_name(unquote(job)), check_key(key), at, time.endswith(TRIGGER))
    except ValueError:
        raise InvalidValue(
            f"{run_id!r:.200} is not a run id. Copy one from the history, such as 'reports@2027-01-05T03:11:00Z'."
        ) from None


class Lane(Struct, frozen=True, gc=False):
    """A queue of one job's records.

    Sorting records into lanes lets a pause, or a search for problems, cost the same for a million schedules as for one.
    """

    job: str
    health: Health = ""
    manual: bool = False
    """Its records have work that a person asked for, which runs even while the job is paused."""
    spent: bool = False
    """Its records have nothing left to run, and wake only to be delivered or to expire."""
    large: bool = False
    suspect: bool = False
    """Its records wait to take over a tick whose workers keep dying."""
    behind: bool = False
    """Its records wait for a retry, past the time of their next tick."""
    takeover: bool = False
    """Its records wait to take over a tick, which must not wait for the job's backlog."""
    queued: bool = False
    """Its records have an attempt waiting, such as a retry, which may wake long after its tick."""
    awaits: bool = False
    """Its records' ticks wait for other jobs. See `policy.awaiting`."""
    tenant: str = ""
    """Its records wait for one tenant's limit: that limit's place among the job's, a colon, and the tenant."""
    unfit: tuple[str, ...] = ()
    """Its records' args did not fit these handlers. See `policy.misfits`."""

    @property
    def only_remembers(self) -> bool:
        """Its records have no work, no failure and no message."""
        return self.spent and not self.manual and not self.health

    @property
    def has_messages(self) -> bool:
        return self.manual and self.spent


_FLAGS = Lane.__struct_fields__[2:-2]
UNFIT: Final = "unfit:"
_TENANT: Final = "tenant:"


@lru_cache(maxsize=65_536)
def lane_name(lane: Lane) -> str:
    flags = (flag for flag in _FLAGS if getattr(lane, flag))
    return SEPARATOR.join(filter(None, (lane.job, lane.health, *flags)))


def takeover_lane(name: str) -> str:
    """Where a record of this lane goes when its lease has run out. A suspect's lane is apart already."""
    lane = parse_lane(name)
    return name if lane.takeover or lane.suspect else f"{name}{SEPARATOR}takeover"


def awaiting_lane(name: str) -> str:
    return f"{name}{SEPARATOR}awaits"


def tenant_lane(name: str, tenant: str) -> str:
    """Where a record of this lane waits for a tenant's limit."""
    job, *flags = name.split(SEPARATOR)
    kept = (flag for flag in flags if flag != "awaits" and not flag.startswith(_TENANT))
    return SEPARATOR.join((job, *kept, _TENANT + tenant))


@lru_cache(maxsize=65_536)
def parse_lane(name: str) -> Lane:
    job, *flags = name.split(SEPARATOR)
    kinds: tuple[Health, ...] = ("failing", "lost", "unreadable")
    unfit = tuple(flag.removeprefix(UNFIT) for flag in flags if flag.startswith(UNFIT))
    known: dict[str, Any] = {flag: flag in flags for flag in _FLAGS}
    tenant = next((flag.removeprefix(_TENANT) for flag in flags if flag.startswith(_TENANT)), "")
    return Lane(job, next((kind for kind in kinds if kind in flags), ""), **known, tenant=tenant, unfit=unfit)
