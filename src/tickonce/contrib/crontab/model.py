"""A crontab as it was read, and the jobs that it becomes."""

import os
from dataclasses import dataclass, field

from tickonce.api.declaring import JobOptions
from tickonce.api.scheduler import Scheduler
from tickonce.contrib.crontab.zones import zone_check
from tickonce.timetables import Timetable


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One command line of a crontab."""

    line: int
    """Its number in the file, from 1."""
    name: str
    timetable: Timetable
    command: str
    """What the shell is given: the text before the first `%`."""
    stdin: str | None
    """The text after the first `%`."""
    options: JobOptions
    env: dict[str, str] = field(repr=False)
    """The variables that are set above it, and `SHELL`."""


@dataclass(frozen=True)
class Crontab:
    """What `read_crontab` returns."""

    entries: list[Entry]
    notices: list[str]
    """Where the file will not do what its author may expect. Show them to a person."""
    host_zone: str | None
    """The host's zone, if some line depends on it."""

    def declare(self, scheduler: Scheduler) -> None:
        """Declare each entry as a command job."""
        home = os.path.expanduser("~")
        folder = home if os.path.isdir(home) else None  # a container's user often has no home
        for entry in self.entries:
            scheduler.command(
                entry.name,
                [entry.env["SHELL"], "-c", entry.command],
                entry.timetable,
                cwd=entry.env.get("HOME") or folder,
                env=entry.env,
                stdin=entry.stdin,
                **entry.options,
            )
        if self.host_zone is not None:
            scheduler.core.register(zone_check(scheduler, self.host_zone))
