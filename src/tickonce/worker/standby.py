"""Leaving a tick to the few workers that are first in line for it, so that a large fleet does not race for each.

The others step in when a poll finds it still due. A worker that has no room for due work rings a bell, which reaches
them as a hint, and for a while every worker claims on time.
"""

from collections.abc import Mapping
from typing import Final

from tickonce.cluster.namespace import Namespace, overwrite
from tickonce.policy import polling
from tickonce.policy.deploys import BELL, lane_of
from tickonce.policy.formats import Heartbeat, Manifest
from tickonce.policy.names import parse_lane
from tickonce.registry.definitions import Definition

HEAD_START: Final = 25
"""Milliseconds after which a tick that is still due is anybody's."""

RING_EVERY: Final = 2_000
BELL_LASTS: Final = 5_000
BELL_LANE: Final = lane_of(BELL[0])


class Standby:
    """Any thread may use it."""

    def __init__(self, poll: int) -> None:
        self._worker = ""
        self.delay = min(poll, 1000) + 4 * HEAD_START
        """How long a worker that stands by would wait. By then a poll has usually shown if the tick was taken."""
        self.hears_bell = False
        self._fleet: dict[str, tuple[Manifest, tuple[str, ...]]] = {}
        self._is_first: dict[str, bool] = {}
        self._rung_at = 0
        self._heard_at = 0

    @property
    def is_in_use(self) -> bool:
        return self.hears_bell and len(self._fleet) > polling.SMALL_FLEET

    def meet(self, own_id: str, beats: Mapping[str, Heartbeat], manifests: Mapping[str, Manifest]) -> None:
        """Take in the live workers."""
        self._worker = own_id
        fleet = {
            worker: (manifests[beat.manifest], beat.paused_jobs)
            for worker, beat in sorted(beats.items())
            if beat.manifest in manifests and not (beat.paused or beat.stopping or beat.faults)
        }
        if fleet != self._fleet:
            self._fleet, self._is_first = fleet, {}

    def waits_for(self, lane: str, job: Definition, now: int) -> bool:
        if not self.is_in_use or job.limit is not None or now < self._heard_at + BELL_LASTS:
            return False
        if (flags := parse_lane(lane)).unfit or flags.suspect:  # those first in line may not take them
            return False
        if (is_first := (known := self._is_first).get(job.name)) is None:
            able = [
                worker
                for worker, (manifest, paused) in self._fleet.items()
                if job.name in manifest.digests and job.name not in manifest.excluded and job.name not in paused
            ]
            is_first = known[job.name] = polling.is_first_in_line(self._worker, job.name, able)
        return not is_first

    def ring(self, namespace: Namespace) -> None:
        if (now := namespace.clock.now()) >= max(self._rung_at, self._heard_at) + RING_EVERY:
            self._rung_at = now
            namespace.rewrite({BELL: lambda record, _: overwrite(BELL, record, {}, due_at=0)})

    def hear_bell(self, now: int) -> bool:
        """Say whether this worker was standing by."""
        was_quiet, self._heard_at = now >= self._heard_at + BELL_LASTS, now
        return was_quiet
