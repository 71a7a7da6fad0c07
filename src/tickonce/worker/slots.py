"""When each lane next wakes, and how much this worker has room to claim from it."""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from heapq import heapify, heappop, heappush
from itertools import groupby
from operator import attrgetter, itemgetter
from random import SystemRandom
from typing import Final, get_args

from msgspec import Struct

from tickonce.cluster.clock import Clock
from tickonce.policy.names import parse_lane
from tickonce.policy.polling import LONGEST_STANDING_BY
from tickonce.policy.shares import LARGE_RECORD, fair_share
from tickonce.registry.definitions import Definition, Pool, Registry
from tickonce.registry.settings import Settings
from tickonce.stores.contract import NEVER
from tickonce.worker.claim import Claim
from tickonce.worker.gates import Gate, Gates

BUILT_IN_SLOTS: Final = 4

HEAD_START: Final = 25
"""A tick that has been due for this many milliseconds is claimed even by a worker that stands by."""

AHEAD_WINDOW: Final = 20
"""A tick is claimed without a slot only if one should come free for it within this many milliseconds."""

LIMITED_WINDOW: Final = 100
"""The same under a limit. Without claiming ahead, runs of 20 ms reached 77% to 87% of their limit on PostgreSQL."""

MOST_AHEAD: Final = 1000

LARGE_AT_ONCE: Final = 16
MOST_LARGE_BYTES: Final = 32_000_000
"""A job whose large records come to this much in the worker waits for some of them to end."""


class Share(Struct):
    """One lane's part of a claim."""

    lane: str
    job: Definition
    slots: int
    ahead: int = 0
    """How many more records than slots to claim."""
    to_sort: int = 0
    """How many to claim beyond those, only to move them to their tenants' lanes."""
    gate: Gate | None = None
    """Where it has reserved as much as it has slots, until `release_gate`."""
    is_reserved: bool = True
    refused_by: Gate | None = None
    """A gate that has had no room for one of its ticks, which stays in the lane."""

    @property
    def records(self) -> int:
        return self.slots + self.ahead + self.to_sort

    def release_gate(self) -> None:
        if self.gate is not None and self.is_reserved:
            self.gate.in_use -= self.slots
        self.is_reserved = False


class Slots:
    """Knowing each lane's wake time lets a claim name only the lanes that are due, however many jobs there are.

    The table holds its lock around every call.
    """

    def __init__(
        self, settings: Settings, registry: Registry, clock: Clock, job_of: Callable[[str], Definition | None]
    ) -> None:
        self._settings = settings
        self._registry = registry
        self._job_of = job_of
        self._limits = {"thread": settings.threads, "process": settings.processes, "built_in": BUILT_IN_SLOTS}
        self._wakes: dict[str, int] = {}
        self._heap: list[tuple[int, str]] = []
        self._due: dict[Pool, OrderedDict[str, None]] = {pool: OrderedDict() for pool in get_args(Pool)}
        self._turns: deque[Pool] = deque(get_args(Pool))
        self._busy_jobs: dict[str, int] = {}
        self._large_bytes: Counter[str] = Counter()
        self._timings: dict[str, tuple[int, int]] = {}  # each job's recent runs, and their milliseconds in all
        self.busy: dict[Pool, int] = dict.fromkeys(get_args(Pool), 0)
        self.most_claims = 2 * (settings.concurrency + MOST_AHEAD)
        self.stopped: frozenset[str] = frozenset()
        """Jobs that the worker cannot run for now."""
        self.suspect_room = 1
        self.gates = Gates(clock)
        self._sorting: set[str] = set()
        self._clock = clock
        self.may_stand_by = False
        self._stands_by_until: dict[str, int] = {}

    def stand_by(self, lane: str) -> None:
        """After a claim that got nothing, leave the lane's next few ticks to the workers that were quicker."""
        if self.may_stand_by:
            now = self._clock.now()
            self._stands_by_until = {each: until for each, until in self._stands_by_until.items() if until > now}
            self._stands_by_until[lane] = now + SystemRandom().randrange(LONGEST_STANDING_BY)

    def add_wakes(self, wakes: dict[str, int]) -> bool:
        """Take in wake times, and say whether the earliest moved. One that is too early costs an empty claim."""
        earliest = self.next_wake()
        for lane, wake in wakes.items():
            if wake < self._stands_by_until.get(lane, 0) and wake > self._clock.now() - HEAD_START:
                continue
            if wake < self._wakes.get(lane, NEVER) and self._job_of(lane) is not None:
                self._wakes[lane] = wake
                heappush(self._heap, (wake, lane))
        if len(self._heap) > 2 * len(self._wakes) + 100:
            self._heap = [(wake, lane) for lane, wake in self._wakes.items()]
            heapify(self._heap)
        return self.next_wake() < earliest

    def forget_wakes(self) -> None:
        self._wakes, self._heap = {}, []
        for lanes in self._due.values():
            lanes.clear()

    def next_wake(self) -> int:
        return self._heap[0][0] if self._heap else NEVER

    def share_out(self, now: int, waiting: Mapping[Definition, Sized]) -> list[Share]:
        """Take the free slots for the due lanes. The jobs that have fewest come first, and equals take turns."""
        while self._heap and self._heap[0][0] <= now:
            wake, lane = heappop(self._heap)
            if self._wakes.get(lane) == wake:
                del self._wakes[lane]
                if (job := self._job_of(lane)) is not None:
                    self._due[job.pool][lane] = None
        batch_size = self._settings.batch_size
        free, shares = min(batch_size, self._free()), self._share_pool("built_in", NEVER)
        pools = [pool for pool in self._turns if pool != "built_in" and self._due[pool]]
        for index, pool in enumerate(pools):
            if taken := self._share_pool(pool, -(-free // (len(pools) - index))):
                self._turns.remove(pool)
                self._turns.append(pool)
            free -= sum(share.slots for share in taken)
            shares += taken
        room = min(MOST_AHEAD, batch_size - sum(share.slots for share in shares)) // (len(shares) or 1)
        for share in shares:
            share.ahead = max(0, min(room, self._ahead(share), MOST_AHEAD - len(waiting.get(share.job, ()))))
            if share.lane in self._sorting:
                share.to_sort = MOST_AHEAD
        return shares

    def _free(self, pool: Pool | None = None) -> int:
        """The free slots of a pool, or of `concurrency`, which does not count the built-in jobs."""
        if pool is None:
            return self._settings.concurrency - sum(self.busy.values()) + self.busy["built_in"]
        return self._limits.get(pool, NEVER) - self.busy[pool]

    def _share_pool(self, pool: Pool, most: int) -> list[Share]:
        due, free = self._due[pool], min(most, self._free(pool))
        shares: list[Share] = []
        served = []
        for index, lane in enumerate(self._neediest_first(due)):
            if free <= 0:
                break
            if (job := self._job_of(lane)) is not None:
                slots = self._allowed(lane, job, max(1, free // (len(due) - index)))
                gate = None if job.limit is None or slots <= 0 else self.gates.of_lane(lane, job)
                if gate is not None and not (slots := self._within_limit(gate, lane, job, slots)) and gate.tenant:
                    served.append(lane)  # thousands of tenants may wait, so each is left to its gate to wake
                if slots <= 0:
                    continue
                self._busy_jobs[job.name] = self._busy_jobs.get(job.name, 0) + slots
                self.busy[job.pool] += slots
                if parse_lane(lane).suspect:
                    self.suspect_room -= slots
                shares.append(Share(lane, job, slots, gate=gate))
                free -= slots
            served.append(lane)
        for lane in served:
            del due[lane]
        return shares

    def _neediest_first(self, lanes: Iterable[str]) -> Iterator[str]:
        """If lanes only took turns, slow jobs would end up with every slot, and a quick one would run at their pace."""
        served = []
        for lane in lanes:
            if (job := self._job_of(lane)) is not None and (taken := self._busy_jobs.get(job.name)):
                served.append((taken, lane))
            else:
                yield lane
        yield from (lane for _, lane in sorted(served, key=itemgetter(0)))

    def _allowed(self, lane_name: str, job: Definition, slots: int) -> int:
        """Cut down a lane's share to what leaves room for other jobs."""
        lane, taken = parse_lane(lane_name), self._busy_jobs.get(job.name, 0)
        if job.name in self.stopped or self._large_bytes[job.name] >= MOST_LARGE_BYTES:
            return 0
        if lane.large:
            slots = min(slots, LARGE_AT_ONCE)
        if lane.suspect:
            slots = min(slots, self.suspect_room)
        if job.max_per_worker is not None:
            return min(slots, job.max_per_worker - taken)
        if job.pool == "built_in":
            return slots
        share = fair_share(self._settings.concurrency, self._free(), taken)
        if share < slots and self._registry.serves_others(job):
            slots = share
        share = fair_share(self._limits.get(job.pool, NEVER), self._free(job.pool), taken)
        return share if share < slots and self._registry.serves_others(job, job.pool) else slots

    def _within_limit(self, gate: Gate, lane: str, job: Definition, slots: int) -> int:
        if not parse_lane(lane).spent:
            return gate.reserve(lane, job.name, slots)
        gate.in_use += slots  # such records start nothing, so they need not wait for the limit
        return slots

    def wake_for(self, gate: Gate) -> bool:
        """Say whether lanes wait at a gate that may now have room."""
        if gate.tenant and gate.due and gate.room > 0:
            self.add_wakes(dict.fromkeys(gate.due, 0))
        return bool(gate.due)

    def send_to(self, share: Share, gate: Gate | None) -> None:
        """Have a lane wait at this gate, or with None, at its usual one."""
        earlier = self.gates.of_lane(share.lane, share.job)
        self.gates.refused_by.pop(share.lane, None)
        if gate is not None:
            self.gates.refused_by[share.lane] = gate
        if earlier is not None and earlier is not self.gates.of_lane(share.lane, share.job):
            earlier.forget(share.lane)

    def sort_next(self, share: Share, is_worth_it: bool) -> None:
        """Where most of a claim has gone to tenants' lanes, others' ticks may be far behind more of the same."""
        self._sorting.discard(share.lane)
        if is_worth_it and not parse_lane(share.lane).large and share.job.rules.delivery != "at_most_once":
            self._sorting.add(share.lane)

    def claim_answered(self, share: Share, *, is_drained: bool) -> None:
        share.release_gate()
        if is_drained and share.gate is not None:
            share.gate.forget(share.lane)
            self.gates.refused_by.pop(share.lane, None)

    def room_for(self, gate: Gate) -> dict[str, int]:
        """How many ticks of each of a gate's due lanes this worker has slots for, where that is any."""
        jobs = {lane: job for lane in gate.due if (job := self._job_of(lane)) is not None}
        gate.due = {lane: job.name for lane, job in jobs.items()}
        room = {lane: self._allowed(lane, job, min(self._free(), self._free(job.pool))) for lane, job in jobs.items()}
        return {lane: slots for lane, slots in room.items() if slots > 0}

    def forget_lanes(self, gate: Gate, lanes: Iterable[str]) -> None:
        """Another worker has taken what was due in them."""
        for lane in lanes:
            gate.due.pop(lane, None)
            self.gates.refused_by.pop(lane, None)
            for due in self._due.values():
                due.pop(lane, None)

    def vacate(self, job: Definition, slots: int) -> bool:
        """Count slots as free again, and say whether a lane is waiting for one."""
        self.busy[job.pool] -= slots
        if left := self._busy_jobs.pop(job.name) - slots:
            self._busy_jobs[job.name] = left
        return any(self._due.values())

    def weigh(self, claims: Iterable[Claim], sign: int) -> bool:
        """Count large claims in or out, and say whether there were any."""
        large = [claim for claim in claims if claim.size > LARGE_RECORD]
        for claim in large:
            self._large_bytes += Counter({claim.definition.name: sign * claim.size})  # which drops a zero
            self._timings.pop(claim.definition.name, None)
        return bool(large)

    def time_runs(self, claims: Iterable[Claim]) -> None:
        for job, own in groupby(claims, attrgetter("definition")):
            lengths = [outcome.finished_at - outcome.started_at for claim in own if (outcome := claim.outcome)]
            runs, total = self._timings.get(job.name, (0, 0))
            if not job.is_timer:  # an app may use any number of timer names, each of which runs one at a time
                halve = runs > 2 * MOST_AHEAD
                self._timings[job.name] = (runs >> halve) + len(lengths), (total >> halve) + sum(lengths)

    def _ahead(self, share: Share) -> int:
        """Runs shorter than a round trip to the store would leave slots idle, so more of those are claimed."""
        job, slots, lane = share.job, share.slots, parse_lane(share.lane)
        runs, total = self._timings.get(job.name, (0, 0))
        if lane.large or lane.suspect or job.rules.delivery == "at_most_once":  # a crash would lose those that waited
            return 0
        if share.gate is not None:
            is_worth_it = runs > 0 and job.only_limit is not None and share.gate.may_pass_permits_on
            return slots * min(4, LIMITED_WINDOW * runs // (total + 1)) if is_worth_it else 0
        if total > runs:
            return 0
        return min(3 * runs, slots * AHEAD_WINDOW * runs // (total + 1))
