"""Running a command job: its own process group, a bounded tail of output, and no life beyond its worker's."""

import os
import selectors
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, STDOUT
from typing import IO, Final

from tickonce.errors import CommandFailed
from tickonce.registry.children import run_variables
from tickonce.run import Run
from tickonce.values.linux import nameless_file
from tickonce.worker.runners.groups import ProcessGroup, shell_or_python

# The drain reads what a command's background processes print later, which SIGPIPE would otherwise kill them for.
_SHELL_DRAIN: Final = "exec 3<&0; cat <&3 &"
_PYTHON_DRAIN: Final = """
import os
if os.fork() == 0:
    while os.read(0, 65536): pass"""


def run_command(
    run: Run, argv: Sequence[str], cwd: str | None, env: Mapping[str, str], stdin: str | None = None
) -> None:
    environment = os.environ | {
        **dict(run_variables.get()),
        **env,
        "TICKONCE_RUN_ID": run.id,
        "TICKONCE_JOB": run.job,
        "TICKONCE_KEY": run.key,
        "TICKONCE_ATTEMPT": str(run.attempt),
        "TICKONCE_FENCING_TOKEN": str(run.token),
        "TICKONCE_SCHEDULED_AT": run.scheduled_at.isoformat(),
        "TICKONCE_PERIOD": str(run.period or ""),
    }
    with (
        _input(stdin) as source,
        ProcessGroup(argv, cwd=cwd, env=environment, stdin=source, stdout=PIPE, stderr=STDOUT) as group,
    ):
        run.control.adopt(group)
        _follow(group, run.control.write)
        code = group.process.wait()
        run.control.write(b"", code)
        if code != 0 or group.was_stopped:
            group.raise_if_stopped(run)  # leaving by an exception kills what is left of the group
    if code != 0:
        how = f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
        raise CommandFailed(f"The command {how}.")


@contextmanager
def _input(text: str | None) -> Iterator[IO[bytes] | int]:
    if text is None:
        yield DEVNULL
        return
    with nameless_file() as file:  # a pipe would block this thread if the command did not read it
        file.write(text.encode())
        file.seek(0)
        yield file


def _follow(group: ProcessGroup, write: Callable[[bytes], None]) -> None:
    """Pass on output until the command ends. What it leaves in the background may keep the pipe open for longer."""
    pipe = group.process.stdout
    assert pipe is not None
    with pipe, selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        looks_left = 2  # after its end: one for its last output, and one for the pipe's end
        while looks_left:
            if has_ended := group.process.poll() is not None:
                looks_left -= 1
            if selector.select(0 if has_ended else 0.1):
                if not (chunk := os.read(pipe.fileno(), 1 << 20)):
                    return
                write(chunk)
        drain = shell_or_python(_SHELL_DRAIN, _PYTHON_DRAIN)
        subprocess.run(drain, stdin=pipe, stdout=DEVNULL, stderr=DEVNULL, process_group=group.id, check=False)
