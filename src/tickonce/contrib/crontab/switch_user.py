"""A program that becomes another user and then a command: `switch_user.py USER "VARIABLE ..." COMMAND ...`.

`su` and `runuser` would start a new session or stay as a parent. This keeps the process and its group, so a timeout or
the worker's death still ends the command. It runs as a script, and imports nothing of tickonce.
"""

import fcntl
import os
import pwd
import signal
import sys
import termios
from contextlib import suppress

# The worker's other variables hold its secrets, such as the store's URL, which are not for another user to read.
_KEPT = (
    *("PATH", "LANG", "TZ"),
    *("TICKONCE_RUN_ID", "TICKONCE_JOB", "TICKONCE_KEY", "TICKONCE_ATTEMPT"),
    *("TICKONCE_FENCING_TOKEN", "TICKONCE_SCHEDULED_AT", "TICKONCE_PERIOD"),
)


def main(user: str, variables: str, *argv: str) -> None:
    """Replace this process with the command."""
    account = pwd.getpwnam(user)
    environment = {name: os.environ[name] for name in (*_KEPT, *variables.split()) if name in os.environ}
    # If the worker was started from root's terminal, the command could otherwise type into it.
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)
    os.initgroups(user, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    with suppress(OSError):  # a service's user often has no home
        os.chdir(environment["HOME"])
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(ignored, signal.SIG_DFL)
    os.execvpe(argv[0], argv, environment)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (KeyError, OSError) as error:
        sys.exit(f"The command cannot be run as {sys.argv[1]}: {error}")
