"""A crontab as it was read, and the jobs that it becomes."""

import os
from dataclasses import dataclass, field

from tickonce.api.scheduler import Scheduler
from tickonce.contrib.crontab.accounts import Account, as_account
from tickonce.contrib.crontab.zones import zone_check
from tickonce.errors import ConfigurationError
from tickonce.registry.options import JobOptions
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
    user: Account | None = None
    """Whom it runs as, in a system crontab."""

    @property
    def obstacle(self) -> str | None:
        """Why this process cannot run it, and the fix."""
        if self.user is None or self.user.is_within_reach:
            return None
        return (
            f"line {self.line}: Only root can run a command as {self.user.name}. "
            f"Run the worker as root, or move the line to a crontab for a worker that runs as {self.user.name}."
        )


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
        for obstacle in filter(None, (entry.obstacle for entry in self.entries)):
            raise ConfigurationError(f"The crontab, {obstacle}")
        for entry in self.entries:
            argv, folder, env = _launch(entry)
            scheduler.command(
                entry.name, argv, entry.timetable, cwd=folder, env=env, stdin=entry.stdin, **entry.options
            )
        if self.host_zone is not None:
            scheduler.core.register(zone_check(scheduler, self.host_zone))


def _launch(entry: Entry) -> tuple[list[str], str | None, dict[str, str]]:
    """A line's program with its arguments, the folder that it starts in, and its variables."""
    argv, env, user = [entry.env["SHELL"], "-c", entry.command], entry.env, entry.user
    if user is not None:
        env = {"HOME": user.home, "USER": user.name} | env | {"LOGNAME": user.name}
        if not user.is_current:
            return as_account(user, argv, env), "/", env
    home = os.path.expanduser("~") if user is None else user.home
    return argv, entry.env.get("HOME") or (home if os.path.isdir(home) else None), env  # a container often has no home
