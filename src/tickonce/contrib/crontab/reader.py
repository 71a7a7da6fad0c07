"""Reads a user or system crontab, as crontab(5) describes it."""

import os
import re
import unicodedata
from contextlib import suppress
from typing import Any, Final

from tickonce.api.declaring import definer
from tickonce.contrib.crontab.accounts import Account, is_system_path, looks_like_user, read_account
from tickonce.contrib.crontab.directives import DIRECTIVE, read_directive
from tickonce.contrib.crontab.model import Crontab, Entry
from tickonce.contrib.crontab.names import default_name, tell_twins_apart
from tickonce.contrib.crontab.programs import missing_program
from tickonce.contrib.crontab.zones import host_zone
from tickonce.errors import InvalidValue
from tickonce.timetables import Timetable, cron
from tickonce.timetables.crons.dialects import ZONE_PREFIX
from tickonce.timetables.crons.scatter import unscatter
from tickonce.timetables.words import WEEKDAYS, find_name
from tickonce.values.checks import shown
from tickonce.values.times import zone_name

MAX_BYTES: Final = 1_000_000
MAX_FAULTS: Final = 20

_VARIABLE: Final = re.compile(r"""(["']?)([A-Za-z_][^\s="']*)\1[ \t]*=[ \t]*(.*)""")
_COMMAND_LINE: Final = re.compile(
    rf"(?:{ZONE_PREFIX})?((?i:@every)[ \t]+\S+|@\S+|(?:[0-9*~]|H(?=[ \t(/]))\S*(?:[ \t]+\S+){{4}})[ \t]+(.+)"
)
_ESCAPE_OR_PERCENT: Final = re.compile(r"\\.|%")
_TYPESET: Final = re.compile("[\u00a0\u200b\u202f\u2013\u2014\u2018\u2019\u201c\u201d]")

_NOTICES: Final = {
    "MAILTO": "MAILTO is not used: no mail is sent. Output is kept in the history, and a failure raises a problem.",
    "TZ": "TZ is passed to commands, but does not move their times. Set CRON_TZ for that.",
    "RANDOM_DELAY": "RANDOM_DELAY is not used. To delay a line, put `# tickonce: spread=10m` above it.",
}


def read_crontab(path: str | os.PathLike[str], *, system: bool | None = None) -> Crontab:
    """Read and check a whole file. Raises `InvalidValue`, with their numbers, if any lines are bad.

    A `system` crontab has a user between the time and the command. By default, a file under /etc is one.
    """
    reader = _Reader(is_system_path(path) if system is None else system)
    for number, line in enumerate(_lines(path), 1):
        reader.read(number, line.strip(" \t"))
        if len(reader.faults) == MAX_FAULTS:
            break
    else:
        reader.finish()
    if reader.faults:
        raise InvalidValue("\n".join(f"{os.fspath(path)}, {fault}" for fault in reader.faults))
    return Crontab(tell_twins_apart(reader.entries), reader.notices, reader.host_zone)


def _lines(path: str | os.PathLike[str]) -> list[str]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InvalidValue(f"{os.fspath(path)} is over {MAX_BYTES:,} bytes. Move long commands into scripts.")
        return re.split("\r\n|\r|\n", data.decode("utf-8-sig"))
    except OSError as error:
        raise InvalidValue(f"The crontab {os.fspath(path)} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidValue(f"{os.fspath(path)}, line {number}: This is not UTF-8. Save the file as UTF-8.") from None


class _Reader:
    """Errors do not quote a whole line, which may hold a password."""

    def __init__(self, system: bool) -> None:
        self.entries: list[Entry] = []
        self.notices: list[str] = []
        self.faults: list[str] = []
        self.host_zone: str | None = None
        self._system = system
        self._env = {"SHELL": "/bin/sh"}
        self._directive: tuple[int, dict[str, Any]] | None = None
        self._named_at: dict[str, int] = {}
        self._number = 0

    def read(self, number: int, line: str) -> None:
        self._number = number
        try:
            if "\0" in line:
                raise InvalidValue("This has a NUL character. Save the file as UTF-8 text.")
            if line in ("[Unit]", "[Timer]"):
                raise InvalidValue("This is a systemd unit. Write its OnCalendar as five fields, and then the command.")
            if directive := DIRECTIVE.fullmatch(line):
                self._direct(read_directive(directive[1]))
            elif (variable := _VARIABLE.fullmatch(line)) and not _COMMAND_LINE.fullmatch(line):
                self._set(variable[2], _unquote(variable[3]))
            elif line.startswith("#"):
                if self._directive and _is_disabled_line(line):  # or the next line would get its name and history
                    self._drop_directive()
            elif line:
                self._add(line)
        except InvalidValue as error:
            self.faults.append(f"line {number}: {error} {_typeset_in(line)}".rstrip())
        else:
            if (directive or not line.startswith("#")) and (remark := _typeset_in(line)):
                self._notice(remark)

    def finish(self) -> None:
        self._drop_directive()
        if not self.entries:
            self.notices.append("The crontab has no lines to run.")

    def _notice(self, text: str) -> None:
        self.notices.append(f"line {self._number}: {text}")

    def _drop_directive(self) -> None:
        if self._directive is not None:
            self.notices.append(f"line {self._directive[0]}: No active line follows this comment, so it is not used.")
            self._directive = None

    def _direct(self, settings: dict[str, Any]) -> None:
        earlier = self._directive[1] if self._directive else {}
        for option in sorted(earlier.keys() & settings.keys()):
            raise InvalidValue(f"{option}= is already set for the next command line. Keep one.")
        options = earlier | settings
        definer(options.pop("name", "unnamed"), None, options)  # type: ignore[arg-type]
        if name := settings.get("name"):
            if name in self._named_at:
                raise InvalidValue(f"The name {name!r} is already used on line {self._named_at[name]}. Choose another.")
            self._named_at[name] = self._number
        self._directive = (self._number, earlier | settings)

    def _set(self, name: str, value: str) -> None:
        if name == "CRON_TZ" and value:
            value = zone_name(value)
        if name == "SHELL" and not value:
            raise InvalidValue("SHELL is empty. Name a shell, such as /bin/sh.")
        if value and name in _NOTICES:
            self._notice(_NOTICES[name])
        elif name in ("PATH", "HOME", "SHELL") and re.search("[$~]", value):
            self._notice(f"As in cron, $ and ~ are not expanded in {name}. Write the directories in full.")
        self._env[name] = value

    def _add(self, line: str) -> None:
        settings = self._directive[1] if self._directive else {}
        self._directive = None
        if not (parts := _COMMAND_LINE.fullmatch(line)):
            if line.startswith("export "):
                raise InvalidValue("A crontab exports every variable. Write NAME=value, without export.")
            raise InvalidValue(
                "This is not a comment, NAME=value, or a time and a command. "
                "Write five fields (minute hour day-of-month month day-of-week) or a macro, and then the command."
            )
        own_zone, times, text = parts.groups()
        if times.lower() == "@reboot":
            self._notice("@reboot is not run, as a cluster has no one boot. Start that command from the init system.")
            return
        written, implied = self._read_times(times, own_zone or self._env.get("CRON_TZ") or None, settings.get("spread"))
        user, text = self._split_user(text)
        command, stdin = self._read_command(text)
        self._check_program(command, user)
        zone = "UTC"  # a period is the same in any zone
        if written.tz is None and written.period is None:
            zone = self.host_zone = self.host_zone or host_zone()
        options: Any = {"missed": "skip"} | implied | settings
        entry = Entry(
            line=self._number,
            name=options.pop("name", None) or default_name(written.spec, text, user and user.name),
            timetable=written.in_zone(zone),
            command=command,
            stdin=stdin,
            options=options,
            env=dict(self._env),
            user=user,
        )
        self.entries.append(entry)

    def _read_times(self, written: str, tz: str | None, own: object) -> tuple[Timetable, dict[str, str]]:
        """The timetable, and the options that its spelling implies."""
        times, spread = _fixed(written)
        if spread is None:
            return cron(times, tz), {}
        self._notice(
            f"{written!r} is read as {times!r} with spread={own or spread}, a delay that is the same on every host."
        )
        return cron(times, tz), {"spread": spread}

    def _split_user(self, text: str) -> tuple[Account | None, str]:
        first, *rest = re.split("[ \t]+", text, maxsplit=1)
        if not first.startswith("#"):
            _refuse_time_field(first)
        if self._system:
            return read_account(first), "".join(rest)
        if rest and looks_like_user(first, re.split("[ \t]", rest[0], maxsplit=1)[0], self._env.get("PATH")):
            raise InvalidValue(
                f"{shown(first)} looks like a user, and only a system crontab names one before the command. "
                "Pass --system (system=True in Python), or remove it. If it is a program, write its whole path."
            )
        return None, text

    def _check_program(self, command: str, user: Account | None) -> None:
        home = self._env.get("HOME") or (user.home if user else os.path.expanduser("~"))
        if word := missing_program(command, self._env, home):
            or_user = "" if user or "/" in word else " If it is a user, pass --system (system=True in Python)."
            self._notice(f"{shown(word)} is not a command on this host. Install it, or correct its path.{or_user}")

    def _read_command(self, text: str) -> tuple[str, str | None]:
        """The first bare `%` ends the command. The rest is its input, with each further one as a newline."""
        lines = _ESCAPE_OR_PERCENT.sub(lambda found: {"%": "\n", r"\%": "%"}.get(found[0], found[0]), text)
        command, is_cut, stdin = lines.partition("\n")
        if not command.strip() or command.startswith("#"):
            raise InvalidValue("There is a time but no command. Add one, or remove the line.")
        if is_cut:
            self._notice(r"As in cron, % ends the command and starts its input. For a plain %, write \%.")
        return command, stdin.removesuffix("\n") + "\n" if stdin else None


def _typeset_in(line: str) -> str:
    """A line that is copied from a web page can look right, and yet have other blanks, dashes or quotes."""
    if not (found := _TYPESET.search(line)):
        return ""
    name = unicodedata.name(found[0]).lower()
    return f"This line has a typeset character ({name}). Type it again if you meant the plain one."


def _is_disabled_line(comment: str) -> bool:
    parts = _COMMAND_LINE.fullmatch(comment.lstrip("# \t"))
    with suppress(InvalidValue):
        return parts is not None and (parts[2].lower() == "@reboot" or bool(cron(_fixed(parts[2])[0])))
    return False


def _unquote(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def _fixed(times: str) -> tuple[str, str | None]:
    """The times, and the `spread` that stands for a minute that H or ~ leaves open."""
    ours = unscatter(times.split()) if times[0] != "@" else None
    return (ours.expression, ours.spread) if ours and ours.is_exact else (times, None)


def _refuse_time_field(word: str) -> None:
    terms = re.split("[-0-9*?,/#]", word)
    if all(not term or find_name(term, WEEKDAYS) is not None for term in terms):
        raise InvalidValue(
            f"The command starts with {shown(word)}, which looks like a time field. "
            "A crontab has five, with no seconds or years."
        )
