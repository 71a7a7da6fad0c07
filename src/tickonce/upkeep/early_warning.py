"""Spots signs of a problem in the polls that a worker makes anyway, so that alerts are prompt and idling is cheap."""

from time import monotonic
from typing import Final

from tickonce.policy import edits, pauses
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Fault
from tickonce.policy.names import parse_lane
from tickonce.policy.problems import overdue_through
from tickonce.stores.contract import Lanes
from tickonce.upkeep import cleanup, problems
from tickonce.worker.worker import Worker

QUIET_POLLS: Final = 2
"""However fast jobs flap, a worker asks for no more than one look at the problems in this many polls."""

CLEAN_EVERY: Final = 2.0
_GIVES_WAY: Final = "Old history is deleted so that ticks go on. Give the store more, or lower `retention`."


class EarlyWarning:
    """Called from the polling thread only."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._signs: set[str] = set()
        self._quiet_until = self._cleans_from = 0.0

    def look(self, lanes: Lanes) -> None:
        worker, registry = self._worker, self._worker.registry
        if problems.NAME not in registry.jobs and problems.has_problem_hooks(registry):  # added since the start
            registry.jobs[problems.NAME] = problems.problems_job(worker)
            worker.poll_again(register=True)
            return
        if worker.namespace.is_full and monotonic() >= self._cleans_from and not worker.stopping:
            self._cleans_from = monotonic() + CLEAN_EVERY
            worker.health.flag(
                "full",
                Fault("its store is out of memory", (cleanup.NAME,)),
                _GIVES_WAY,
                lasts=2 * CLEAN_EVERY,
                is_grave=False,
            )
            worker.namespace.edit(cleanup.NAME, "", _trigger)
        watchers = [job.name for job in list(registry.jobs.values()) if problems.WATCHES_PROBLEMS in job.tags]
        if not watchers or worker.stopping or monotonic() < self._quiet_until:
            return
        signs = {name for name, wake in lanes.wakes.items() if self._is_sign(name, wake, lanes.now)}
        if signs != self._signs:
            self._signs = signs
            self._quiet_until = monotonic() + QUIET_POLLS * worker.settings.poll / 1000
            for name in watchers:
                worker.namespace.edit(name, "", _trigger)

    def _is_sign(self, name: str, wake: int, now: int) -> bool:
        lane = parse_lane(name)
        definition = self._worker.registry.jobs.get(lane.job)
        if definition is not None and problems.WATCHES_PROBLEMS in definition.tags:
            return False
        if lane.health or definition is None:
            return bool(lane.health)
        paused = pauses.of_job(self._worker.controls.current[0], lane.job)
        return wake <= overdue_through(lane, definition.rules, paused, now)


def _trigger(draft: Draft, now: int) -> object:
    return draft.schedule.declared and edits.trigger(draft, now)
