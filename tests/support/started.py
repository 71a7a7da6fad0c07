"""Started schedulers on one SQLite file, in real time."""

import pytest

from tests.support.waiting import wait_until
from tickonce import Scheduler


@pytest.fixture
def make(tmp_path):
    made = []

    def make(url=f"sqlite:///{tmp_path / 'jobs.db'}", **options):
        made.append(Scheduler(url, **options))
        return made[-1]

    yield make
    for scheduler in made:
        scheduler.shutdown(0)
        scheduler.store.close()


def finished(scheduler, job, status, count=1, **filters):
    def enough():
        found = scheduler.history(job, status=status, **filters)
        return found if len(found) >= count else None

    return wait_until(enough, f"{count} {status} run(s) of {job}")
