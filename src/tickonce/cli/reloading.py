"""`tickonce run --reload`. `watchfiles.run_process` would not do: on Windows it splits a command wrongly."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from tickonce import ConfigurationError
from tickonce.cli.output import complain
from tickonce.values.signals import stop_signals


def run_reloading(crontabs: list[Path], timeout: timedelta) -> None:
    """Start this same command without --reload, and again whenever Python files here, or the crontabs, change."""
    try:
        import watchfiles
    except ImportError:
        raise ConfigurationError("--reload needs its extra: pip install 'tickonce[reload]'") from None
    is_python, files = watchfiles.PythonFilter(), {str(path.resolve()) for path in crontabs}
    command = [sys.executable, *(word for word in sys.orig_argv[1:] if word != "--reload")]
    changes = watchfiles.watch(
        *{Path.cwd(), *(Path(file).parent for file in files)},
        watch_filter=lambda change, path: path in files or is_python(change, path),
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    with stop_signals() as signals:
        next(changes)  # the watching begins here, before the worker has read any file
        while not signals:
            with _running(command, timeout.total_seconds() + 5):
                if changed := next(each for each in changes if each or signals):
                    complain(f"{min(path for _, path in changed)} changed, so it restarts.", "dim")


@contextmanager
def _running(command: list[str], patience: float) -> Iterator[None]:
    if sys.platform == "win32":  # where only a group of processes can be asked to stop
        process = subprocess.Popen(command, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
        stop = signal.CTRL_BREAK_EVENT
    else:
        process, stop = subprocess.Popen(command), signal.SIGTERM
    with process:
        try:
            yield
        finally:
            process.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
            process.kill()
