"""The user column of a system crontab: telling it from a command, and running a command as that user."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from tickonce.contrib.crontab.programs import SHELL_WORDS
from tickonce.errors import InvalidValue
from tickonce.values.checks import shown

_NAME: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_.@-]*\$?")
_IN_BIN: Final = re.compile(r"/(?:\S+/)?s?bin/\S+")
_USUAL_USERS: Final = frozenset({"root", "www-data", "nobody", "apache", "ubuntu", "ec2-user"})


class Account(NamedTuple):
    """A user of this host."""

    name: str
    uid: int
    home: str

    @property
    def is_current(self) -> bool:
        """Whether this process runs as that user."""
        return self.uid == os.geteuid()

    @property
    def is_within_reach(self) -> bool:
        """Whether this process may run commands as that user."""
        return self.is_current or os.geteuid() == 0


def is_system_path(path: str | os.PathLike[str]) -> bool:
    """Whether a file lies under /etc, but not in /etc/crontabs, where BusyBox keeps users' crontabs."""
    places = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))
    return any(place.is_relative_to("/etc") and not place.is_relative_to("/etc/crontabs") for place in places)


def find_account(name: str) -> Account | None:
    """The user with this name, if this host has one."""
    if sys.platform == "win32" or not _NAME.fullmatch(name):
        return None
    import pwd

    try:
        found = pwd.getpwnam(name)
    except KeyError:
        return None
    return Account(name, found.pw_uid, found.pw_dir)


def read_account(word: str) -> Account:
    """The user that a system crontab's line names."""
    if (account := find_account(word)) is None:
        what = shown(word) if _NAME.fullmatch(word) else "The word after the time"  # PASSWORD=... must not be quoted
        raise InvalidValue(
            f"{what} is not a user of this host, and a system crontab names one before each command. "
            "Add the user, or if the file has no user column, pass --no-system (system=False in Python)."
        )
    return account


def looks_like_user(first: str, second: str, path: str | None) -> bool:
    """Whether a command's first two words are rather a user and a command. `path` is where commands are looked for.

    Some names, such as `mail` and `backup`, are both users and programs, so the second word has to bear it out.
    """
    if first in _USUAL_USERS:
        return True
    if first in SHELL_WORDS or not _NAME.fullmatch(first):
        return False
    is_account, is_program = find_account(first) is not None, shutil.which(first, path=path) is not None
    if _IN_BIN.fullmatch(second):
        return is_account or not is_program
    if is_program:
        return False
    if is_account:
        return second in SHELL_WORDS or bool(re.match(r"[./~$(]|\w+=", second) or shutil.which(second, path=path))
    return second in ("cd", "[")


def as_account(account: Account, argv: Sequence[str], variables: Iterable[str]) -> list[str]:
    """The command that runs `argv` as another user, with only these variables and the run's own."""
    # -I and -S keep the crontab's variables, such as PYTHONPATH, from reaching code that still runs as root.
    program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("switch_user.py"))]
    return [*program, account.name, " ".join(variables), *argv]
