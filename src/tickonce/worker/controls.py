"""Which lanes this worker may claim from: those of its own jobs that nothing has paused."""

from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock

from tickonce.cluster import steps
from tickonce.cluster.namespace import Namespace, read_control
from tickonce.errors import UnreadableRecord
from tickonce.policy import misfits, pauses
from tickonce.policy.formats import Control
from tickonce.policy.names import parse_lane
from tickonce.policy.pauses import is_paused
from tickonce.policy.steps import NO_STEPS, Chains
from tickonce.registry.definitions import Definition, Registry
from tickonce.stores.contract import ABSENT, CONTROL, NEVER
from tickonce.worker.health import READING_PAUSES, Health


@dataclass
class Controls:
    """This worker's copy of the control record."""

    namespace: Namespace
    registry: Registry
    health: Health
    current: tuple[Control, str] = (Control(), ABSENT)
    """The pauses, and the version that they were read from."""
    next_lapse: int = NEVER
    """When the first pause ends by itself."""
    chains: Chains = NO_STEPS
    """The steps of every worker's jobs, not only of this one's."""
    opened: frozenset[str] = frozenset()
    """The lanes whose ticks have waited for other jobs, and whose first may now start."""
    _is_readable: bool = True
    _lock: Lock = field(default_factory=Lock)

    @property
    def version(self) -> str:
        return self.current[1]

    def lapse(self, now: int) -> None:
        """End the pauses whose time is up."""
        if self.next_lapse <= now:
            with self._lock:
                self._keep(pauses.lapsed_control(self.current[0], now), self.version)

    def _keep(self, control: Control, version: str) -> None:
        self.current, self.next_lapse = (control, version), pauses.next_lapse(control)

    @cached_property
    def born_at(self) -> int:
        """Orders workers by age, as far as `policy.misfits` needs."""
        return self.namespace.clock.now()

    def job_of(self, lane_name: str) -> Definition | None:
        lane = parse_lane(lane_name)
        job = self.registry.jobs.get(lane.job)
        if job is None or not self._is_readable or not self.registry.claims(job):
            return None
        if lane.awaits and job.wait_for and lane_name not in self.opened:
            return None
        if lane.unfit and misfits.has_been_tried(lane, job.handler.signature, self.born_at):
            return None
        return job if lane.manual or not is_paused(pauses.of_job(self.current[0], lane.job)) else None

    def reload(self) -> None:
        with self._lock:
            record = self.namespace.get(CONTROL)
            self.chains = steps.stored_chains(self.namespace)
            try:
                control, version = read_control(record)
            except UnreadableRecord as error:  # any job may be paused, so none is claimed
                assert record is not None
                self._is_readable = False
                self._keep(Control(), record.version)
                self.health.failed(READING_PAUSES, error)
            else:
                self._keep(pauses.lapsed_control(control, self.namespace.clock.now()), version)
                self._is_readable = True
                self.health.recovered(READING_PAUSES)
