"""What a run's row does not say: whether it is stuck, whether its handler goes on, and which controls would work."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tickonce import RunRecord, Scheduler
from tickonce.cluster import directory, failures
from tickonce.cluster.status import ClusterStatus
from tickonce.policy.formats import Action
from tickonce.policy.names import parse_run_id


class Standing(NamedTuple):
    """Of the runs on one page."""

    stuck: set[str]
    lingering: dict[str, str]
    """By run id, the worker on which its cancelled handler goes on."""
    controls: dict[str, list[Action]]

    def is_stuck(self, run: RunRecord) -> bool:
        return run.status == "running" and run.id in self.stuck

    def lingers(self, run: RunRecord) -> bool:
        return run.status in ("aborted", "timed_out", "lost") and self.lingering.get(run.id) == run.worker


def standing_of(scheduler: Scheduler, runs: Sequence[RunRecord], controlled: Iterable[str] = ()) -> Standing:
    """Finding a run's controls takes several reads, so it is done only for the ids in `controlled`."""
    namespace = scheduler.core.namespace
    busy = sorted({run.job for run in runs if run.status == "running"})
    beats = directory.live_heartbeats(namespace)
    lingering = {run_id: worker for worker, beat in beats.items() for run_id in beat.lingering}
    controls = {run_id: failures.controls_for(namespace, parse_run_id(run_id)) for run_id in set(controlled)}
    for run_id in controls.keys() & lingering.keys():  # a retry would run beside the handler that has not stopped
        controls[run_id] = [action for action in controls[run_id] if action != "retry"]
    return Standing(ClusterStatus(namespace, busy).stuck_runs() if busy else set(), lingering, controls)
