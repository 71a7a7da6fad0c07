"""Running a command job: its own process group, a bounded tail of output, and no life beyond its worker's."""

import os
import selectors
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import IO, Final

from tickonce.errors import CommandFailed
from tickonce.run import Run

MAX_OUTPUT_BYTES: Final = 16_384
KILL_AFTER: Final = 2.0
"""Seconds between SIGTERM and SIGKILL."""

# The guard leads the command's process group. If our end of its pipe closes without a line, as when this process is
# killed, it kills the group.
_GUARD: Final = ("/bin/sh", "-c", "trap '' HUP INT TERM; echo; read line || kill -s KILL 0")

_lifelines: set[IO[bytes]] = set()


def _drop_lifelines() -> None:
    """A forked child's copy of a pipe would keep the command alive after its worker has died."""
    null = os.open(os.devnull, os.O_WRONLY)
    for lifeline in _lifelines:
        os.dup2(null, lifeline.fileno(), inheritable=False)
    os.close(null)
    _lifelines.clear()


os.register_at_fork(after_in_child=_drop_lifelines)


@contextmanager
def _guarded_group() -> Iterator[int]:
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0) as guard:
        assert guard.stdin is not None and guard.stdout is not None
        _lifelines.add(guard.stdin)
        try:
            guard.stdout.read(1)  # from here on it ignores SIGTERM
            yield guard.pid
            with suppress(BrokenPipeError):
                guard.stdin.write(b"\n")  # as under cron, what a finished command left in the background lives on
        finally:
            _lifelines.discard(guard.stdin)


def run_command(
    run: Run, argv: Sequence[str], cwd: str | None, env: Mapping[str, str], stdin: str | None = None
) -> None:
    environment = os.environ | {
        **env,
        "TICKONCE_RUN_ID": run.id,
        "TICKONCE_JOB": run.job,
        "TICKONCE_KEY": run.key,
        "TICKONCE_ATTEMPT": str(run.attempt),
        "TICKONCE_FENCING_TOKEN": str(run.token),
        "TICKONCE_SCHEDULED_AT": run.scheduled_at.isoformat(),
    }
    with (
        _guarded_group() as group,
        _input(stdin) as source,
        subprocess.Popen(
            argv,
            cwd=cwd,
            env=environment,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=group,
        ) as process,
    ):
        tail, was_stopped = _follow(run, process, group)
        code = process.wait()
        run.control.record_output(code, tail.decode(errors="replace"))
        if was_stopped:
            run.check()  # leaving by an exception has the guard kill what is left of the group
    if code != 0:
        how = f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
        raise CommandFailed(f"The command {how}.")


@contextmanager
def _input(text: str | None) -> Iterator[IO[bytes] | int]:
    if text is None:
        yield subprocess.DEVNULL
        return
    from tempfile import TemporaryFile

    with TemporaryFile() as file:  # a pipe would block this thread if the command did not read it
        file.write(text.encode())
        file.seek(0)
        yield file


def _follow(run: Run, process: "subprocess.Popen[bytes]", group: int) -> tuple[bytes, bool]:
    """Collect output until the command ends, and end it if the run is cancelled."""
    assert process.stdout is not None
    tail = b""
    kill_at = None
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            ended = process.poll() is not None
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.02)
            elif selector.select(0 if ended else 0.02):
                chunk = os.read(process.stdout.fileno(), 1 << 20)
                tail = (tail + chunk)[-MAX_OUTPUT_BYTES:]
                if not chunk:
                    selector.unregister(process.stdout)
            if ended:
                return tail, kill_at is not None
            if kill_at is None and (why := run.control.cancellation()) is not None:
                # With the lease lost, another worker is about to start the same command.
                kill_at = monotonic() + {"lost": 0, "interrupted": 0.5}.get(why, KILL_AFTER)
                os.killpg(group, signal.SIGTERM)
            if kill_at is not None and monotonic() >= kill_at:
                os.killpg(group, signal.SIGKILL)
                process.kill()  # in case it has left the group
