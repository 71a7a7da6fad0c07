"""A table of claims on a clock that the test moves, with no store and no threads."""

from msgspec.structs import replace

from tickonce import Scheduler
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Mark
from tickonce.policy.names import parse_lane
from tickonce.policy.records import Schedule
from tickonce.testing.virtual import VirtualClock
from tickonce.worker.claim import Claim
from tickonce.worker.keeper.board import Board, size_for
from tickonce.worker.slots import Slots
from tickonce.worker.table import ClaimTable, Effects

LEASE = 30
MOVES = {
    "preparing": {"waiting", "launched", "ending", "done"},
    "waiting": {"launched", "ending"},
    "launched": {"running", "ending"},
    "running": {"cancelled", "winding_down", "ending"},
    "cancelled": {"winding_down", "ending"},
    "winding_down": {"ending"},
    "ending": {"done"},
    "done": set(),
}


class CheckedClaim(Claim):
    def __setattr__(self, name, value):
        assert name != "phase" or value in MOVES[self.phase], f"a claim cannot go from {self.phase} to {value}"
        super().__setattr__(name, value)


class Bench:
    """Plays the store, the committer and the runners. `effects` gathers what the table asks for."""

    def __init__(self, **settings):
        self.scheduler = Scheduler(lease=LEASE, **settings)
        self.clock = VirtualClock(1_000_000)
        self.jobs = self.scheduler.core.registry.jobs
        self.slots = Slots(self.scheduler.core.settings, self.scheduler.core.registry, self.clock, self._job_of)
        self.table = ClaimTable(self.slots, self.clock, LEASE * 1000, Board(bytearray(size_for(5000))))
        self.effects = Effects()
        self._tokens = iter(range(1, 10**9))

    def _job_of(self, lane):
        return self.jobs.get(parse_lane(lane).job)

    def declare(self, name="job", *, is_async=False, **options):
        async def coroutine():
            pass

        self.scheduler.job(name, **options)(coroutine if is_async else lambda: None)
        return self

    def do(self, effects):
        for name in ("launch", "cancel", "commit", "fenced_off"):
            getattr(self.effects, name).extend(getattr(effects, name, ()))
        return effects

    def plan(self, *jobs):
        """Return each due job's slots and how many more it would claim, and give the slots back."""
        self.table.add_wakes(dict.fromkeys(jobs or self.jobs, 0))
        shares = self.table.plan()[0]
        self.table.admit(shares, {}, {})
        return {share.lane: (share.slots, share.ahead) for share in shares}

    def claim(self, count=1, job="job", *, phase="waiting", key=None, size=100, **attempt):
        """Claim up to `count` records of a job, as far as the table has room."""
        self.table.add_wakes({job: 0})
        shares = self.table.plan()[0]
        room = sum(share.slots + share.ahead for share in shares if share.lane == job)
        claims = [self._open(job, phase, key, size, Attempt(0, **attempt)) for _ in range(min(count, room))]
        self.do(self.table.admit(shares, {job: claims}, {}))
        return claims

    def _open(self, job, phase, key, size, attempt):
        definition, token = self.jobs[job], next(self._tokens)
        draft = Draft(job, key or str(token), Schedule(running=replace(attempt)), "op", True, token)
        mark, deadline = Mark("op", "w", definition.rules), self.table.deadline_from(self.now)
        running = draft.schedule.running if phase == "waiting" else None
        return CheckedClaim(definition, mark, job, size, self.now, draft, phase, deadline, running)

    @property
    def now(self):
        return self.clock.monotonic()

    def begin(self, claim):
        self.do(self.table.begin(claim))

    def start(self, count=1, job="job", **options):
        claims = self.claim(count, job, **options)
        for claim in claims:
            self.begin(claim)
        return claims

    def end(self, claim, error=None):
        claim.conclude(True, error, self.clock.now(), self.table.stopping)
        self.do(self.table.end([claim]))

    def wait(self, seconds, *, renewing=True):
        self.clock.time += round(seconds * 1000)
        if renewing:
            self.table.renewed(self.table.leased().values(), [], self.now)
        self.do(self.table.check_times())

    def prove_quick(self, job="job"):
        """Finish enough runs at once for the job to be claimed ahead."""
        for _ in range(3):
            for claim in self.start(1, job):
                self.end(claim)
                self.table.committed([], [claim], {})
        self.effects = Effects()
