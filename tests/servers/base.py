"""Throwaway servers on loopback, for tests and benchmarks."""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import wait_until

HOST = "127.0.0.1"

_reservations = []
_started = []


def free_port():
    """Give a port that stays this process's own, even while its server is down.

    It lies below the range of outgoing connections, and a UDP socket of the same number tells other test processes
    that it is taken.
    """
    while True:
        port = random.SystemRandom().randrange(10_000, 22_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def unavailable(reason):
    """Skip the test, or fail where nothing may be skipped."""
    if os.environ.get("TICKONCE_TEST_NO_SKIP") == "1" or "pytest" not in sys.modules:
        raise RuntimeError(reason)
    sys.modules["pytest"].skip(reason)


def require(binary, *directories, hint=""):
    """Give the path of a program that is on PATH or in one of these directories, or skip the test."""
    path = os.pathsep.join([*os.get_exec_path(), *map(str, directories)])
    return shutil.which(binary, path=path) or unavailable(f"{binary} is not installed. {hint}".strip())


def end_leftovers():
    """Stop the servers that this process has left running, and give their descriptions."""
    left = {server: f"{type(server).__name__} on port {server.port}" for server in _started if server.running}
    for server in left:
        server.close()
    return list(left.values())


class Server:
    """A server process with its own port and directory.

    A subclass gives `command()` and `url`, and may override `prepare()`, `ready()`, `stop_signal` and
    `popen_options`. `with` starts the server, and afterwards stops it and removes its directory.
    """

    stop_signal = signal.SIGTERM
    start_timeout = 120

    def __init__(self):
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="tickonce-"))
        self.process = None
        self.popen_options = {}
        self._prepared = False

    @property
    def url(self):
        raise NotImplementedError

    def command(self):
        """Give the argv that runs the server in the foreground."""
        raise NotImplementedError

    def prepare(self):
        """Fill the directory, before the first start."""

    def ready(self):
        """Say whether the server answers."""
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    @property
    def log(self):
        return (self.directory / "server.log").read_text(errors="replace")

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Start the server unless it is running, and wait until it answers."""
        if self.running:
            return self
        if not self._prepared:
            self.prepare()
            self._prepared = True
        with (self.directory / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [str(part) for part in self.command()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                process_group=0,
                **self.popen_options,
            )
        _started.append(self)
        wait_until(lambda: not self.running or self.ready(), f"{type(self).__name__} to answer", self.start_timeout)
        if not self.running:
            raise RuntimeError(f"{type(self).__name__} exited with {self.process.returncode}:\n{self.log[-4000:]}")
        return self

    def stop(self):
        """Shut down cleanly, keeping the data."""
        if self.running:
            self.process.send_signal(self.stop_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
        self.kill()

    def kill(self):
        """Crash the server, keeping the data."""
        if self.running:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def restart(self):
        """Stop, then start on the same port and data."""
        self.stop()
        return self.start()

    def close(self):
        """Stop and remove the data."""
        self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exc_info):
        self.close()
