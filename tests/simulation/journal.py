"""What happened in a simulation, in order. The model reads nothing else."""

from dataclasses import dataclass, field

START = 1_800_000_000_000
LEASE = 30_000
KEYS = ("", "a", "b")


@dataclass(frozen=True)
class Times:
    """A timetable as plain arithmetic."""

    kind: str  # "cron", "every", "from_finish" or "once"
    ms: int  # the period, or a one-shot's time


@dataclass(kw_only=True)
class Entry:
    at: int = 0
    """For a write, the time at which its writer worked it out."""
    index: int = field(default=-1, repr=False)


@dataclass
class Deployed(Entry):
    worker: str
    times: Times | None
    options: dict
    delays: dict
    """How far `spread` moves each key."""


@dataclass
class Claimed(Entry):
    worker: str
    record: str
    token: int
    answered_at: int = 0
    """Later than `at` if its first answer was lost."""


@dataclass
class Started(Entry):
    """A line of the handlers' own log."""

    worker: str
    record: str
    key: str
    tick: int
    id: str
    attempt: int
    cause: str
    token: int
    args: dict
    state: object
    watermark: int | None
    beside: list
    """The other handlers that ran at that moment, and still had reason to trust their leases."""
    result: str | None = None


@dataclass
class Recorded(Entry):
    """A history row."""

    worker: str
    key: str
    tick: int
    id: str
    attempt: int
    cause: str
    status: str
    reason: str | None
    ticks: int
    last_tick: int


@dataclass
class Edited(Entry):
    """A write by an operator, a deploy or a handler."""

    what: str
    key: str | None
    value: object = None
    result: object = None
    next: int | None = None
    """The next tick that it stored."""
