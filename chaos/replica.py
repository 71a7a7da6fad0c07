"""A place in the cluster, and the supervisor that fills it again when a neighbour has killed or frozen its worker."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final

from chaos.journal import true_time
from chaos.process import Process
from chaos.pulse import Pulse
from chaos.workload import GIL_LEASES, KILLED_BY_A_JOB
from tests.servers.proxy import Proxy
from tests.support.waiting import wait_until

PROBE_LEASES: Final = GIL_LEASES + 1.5
"""A worker whose pulse is silent for this many leases is killed."""


class Replica:
    """One worker process after another fills it. They share a log, and each has an id and a pulse of its own."""

    def __init__(
        self, stem: Path, url: str, proxy: Proxy | None, journal: Path, lease: float, environment: dict[str, str]
    ) -> None:
        self.proxy: Any = proxy
        """None for SQLite, which gets no fault that needs one."""
        self.log = stem.with_suffix(".log")
        self.pulses: dict[str, Pulse] = {}
        self._stem = stem
        self.environment = environment
        self._patience = PROBE_LEASES * lease * 1000
        self._settings = {"url": proxy.reroute(url) if proxy else url, "journal": journal, "lease": lease}
        self._hand = threading.Lock()
        self._probed_out: Process | None = None
        self._is_retired = False

    def start(self) -> None:
        """Start a new process."""
        self.worker_id = f"{self._stem.name}.{len(self.pulses)}"
        path = self._stem.with_name(f"{self.worker_id}.pulse")
        self.pulses[self.worker_id] = pulse = Pulse(path)
        settings = self._settings | {"worker_id": self.worker_id, "pulse": path}
        self.process = Process("chaos.worker", self.log, self.environment, **settings)
        self._watched = self.process, pulse

    def ask(self, request: str, *arguments: Any) -> Any:
        """Return the worker's answer, or None if it is dead before it can give one."""
        try:
            return self.process.ask(request, *arguments)
        except (RuntimeError, BrokenPipeError):
            self.process.wait()
            self._refuse_own_exit()
            return None

    def stop(self, end: Callable[[Process], object]) -> int:
        """Have `end` tell the process to exit, wait for that, and return its status."""
        self._refuse_own_exit()
        with suppress(RuntimeError, BrokenPipeError):  # it has died before it could answer
            end(self.process)
        status = self.process.wait()
        self.close()
        return status

    def retire(self) -> None:
        """Shut the worker down, and have no other in its place."""
        with self.in_hand():
            self._is_retired = True
            self.stop(lambda process: process.send(signal.SIGTERM))

    def close(self) -> None:
        """Leave no process or pipe behind."""
        self.process.kill()

    @contextmanager
    def in_hand(self) -> Iterator[None]:
        """Keep a process that has started in place, for a fault. It may still die meanwhile."""
        with self._hand:
            process, pulse = self._watched
            wait_until(lambda: pulse.has_started or process.exit_code is not None, "a worker to start")
            yield

    def tend(self) -> None:
        """Kill a process that has stopped answering, as a liveness probe would, and replace one that is dead."""
        process, pulse = self._watched
        if pulse.has_started and true_time() - pulse.last > self._patience:
            self._probed_out = process
            process.send(signal.SIGKILL)
        if self._hand.acquire(blocking=False):
            try:
                if self.process.exit_code is not None and not self._is_retired:
                    self.stop(Process.kill)
                    self.start()
            finally:
                self._hand.release()

    def _refuse_own_exit(self) -> None:
        if (code := self.process.exit_code) not in (None, KILLED_BY_A_JOB) and self.process is not self._probed_out:
            raise RuntimeError(f"A worker exited by itself, with status {code}. See {self.log}.")


@contextmanager
def supervising(replicas: Sequence[Replica]) -> Iterator[None]:
    """Tend the replicas in the background, for the length of a block."""
    over = threading.Event()

    def supervise() -> None:
        while not over.wait(0.05):
            for replica in replicas:
                replica.tend()

    with ThreadPoolExecutor(1) as pool:
        supervisor = pool.submit(supervise)
        try:
            yield
        finally:
            over.set()
        supervisor.result()
