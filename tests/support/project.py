"""Running an app as its users would: real commands, in a folder of its own."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import wait_until
from tickonce import Scheduler

ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, argv, folder, env, log):
        self._log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def until(self, condition, what):
        """Wait for a condition, but no longer than this process lives."""

        def look():
            assert self.popen.poll() is None, f"It exited while the test waited for {what}."
            return condition()

        return wait_until(look, what, timeout=120)

    def get(self, url, **options):
        """Give the first answer of 200."""

        def answer():
            with contextlib.suppress(httpx.TransportError):
                response = httpx.get(url, trust_env=False, timeout=60, **options)
                return response.status_code == 200 and response

        return self.until(answer, f"an answer from {url}")

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(120)

    def kill(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TICKONCE_", "DJANGO_"))}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = inherited | {"PATH": path, "HOME": str(folder), "COLUMNS": "200", "no_proxy": "127.0.0.1"}

    def copy(self, path, **env):
        shutil.copytree(ROOT / path, self.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.db*"))
        self.env |= env

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(f"\n{text}\n")

    def start(self, command, **env):
        argv = shlex.split(command) if isinstance(command, str) else command
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(argv, self.folder, self.env | env, log))
        return self.processes[-1]

    def run(self, command, status=0, **env):
        """Give the output of a command, which must exit with this status."""
        process = self.start(command, **env)
        assert process.popen.wait(120) == status, process.log
        return process.log


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.processes:
        process.kill()
        print(f"$ {shlex.join(process.popen.args)}\n{process.log[-4000:]}")


@pytest.fixture
def client_of():
    """Open a scheduler that only reads and controls."""
    with contextlib.ExitStack() as stores:

        def open_client(url, **options):
            client = Scheduler(url, **options)
            stores.callback(client.store.close)
            return client

        yield open_client
