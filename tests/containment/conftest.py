import shutil
from pathlib import Path

import psutil
import pytest


class Hostile:
    """Workers of app.py, each a real process, and what their handlers have noted."""

    def __init__(self, project, client_of):
        self.project, self._client_of = project, client_of
        shutil.copy(Path(__file__).with_name("app.py"), project.folder)
        self.use(f"sqlite:///{project.folder}/jobs.db", "default")

    def use(self, url, namespace):
        self.project.env |= {"TICKONCE_URL": url, "TICKONCE_NAMESPACE": namespace}
        self.client = self._client_of(url, namespace=namespace)

    def start(self, command="python app.py", **env):
        known = {worker.id for worker in self.client.workers()}
        process = self.project.start(command, **{name: str(value) for name, value in env.items()})
        process.until(lambda: {worker.id for worker in self.client.workers()} - known, "its heartbeat")
        process.until(self.client.jobs, "its jobs, which it stores next")
        return process

    def notes(self, name):
        path = self.project.folder / f"{name}.notes"
        return path.read_text().splitlines() if path.exists() else []

    def open(self, gate):
        (self.project.folder / gate).touch()

    def statuses(self, job):
        return [run.status for run in reversed(self.client.history(job, limit=1000))]


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def hostile(project, client_of):
    return Hostile(project, client_of)
