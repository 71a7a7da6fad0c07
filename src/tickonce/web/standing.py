"""What a run's row does not say: whether it is stuck, goes on or succeeded later, and which controls would work."""

from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from typing import Final, NamedTuple

from tickonce import RunRecord, Scheduler
from tickonce.cluster import directory, failures, reads
from tickonce.cluster.status import ClusterStatus
from tickonce.policy.formats import Action, Status
from tickonce.policy.names import parse_run_id
from tickonce.stores.contract import HistoryQuery
from tickonce.values.times import from_ms, to_ms
from tickonce.views import stored_run

ENDED_BADLY: Final[tuple[Status, ...]] = ("failed", "timed_out", "lost", "aborted", "interrupted")
SUCCESSES_READ: Final = 3000


class Standing(NamedTuple):
    """Of the runs on one page."""

    stuck: set[str]
    lingering: dict[str, str]
    """By run id, the worker on which its cancelled handler goes on."""
    controls: dict[str, list[Action]]
    succeeded_at: dict[str, datetime]
    """By the id of a run that ended badly, when its tick last succeeded."""
    knows_all_successes: bool

    def was_mended(self, run: RunRecord) -> bool:
        success, end = self.succeeded_at.get(run.id), run.finished_at
        return run.status in ENDED_BADLY and success is not None and end is not None and success >= end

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
    stuck = ClusterStatus(namespace, busy).stuck_runs() if busy else set()
    return Standing(stuck, lingering, controls, *_later_successes(scheduler, runs, controls))


def _later_successes(
    scheduler: Scheduler, runs: Sequence[RunRecord], in_full: Container[str]
) -> tuple[dict[str, datetime], bool]:
    """Reads each job's successes since its oldest failure, and says whether they were few enough to read all."""
    namespace = scheduler.core.namespace
    failed = [run for run in runs if run.status in ENDED_BADLY and run.finished_at]
    ticks, jobs = {parse_run_id(run.id) for run in failed}, {run.job for run in failed}
    found = [row for tick in ticks if tick.id in in_full for row in reads.rows_of(namespace, tick, ["succeeded"])]
    is_whole = True
    for job in jobs:
        ends = [run.finished_at for run in failed if run.job == job and run.finished_at and run.id not in in_full]
        if ends:
            most = SUCCESSES_READ // len(jobs)
            query = HistoryQuery(job=job, statuses=["succeeded"], since=to_ms(min(ends), "end"), limit=most + 1)
            rows = namespace.ask(namespace.store.history, query)
            found += rows
            is_whole &= len(rows) <= most
    wanted = {(tick.job, tick.key, tick.at) for tick in ticks}
    own = sorted((row for row in found if (row.job, row.key, row.tick) in wanted), key=lambda row: row.at)
    return {stored_run(row).id: from_ms(row.at) for row in own}, is_whole
