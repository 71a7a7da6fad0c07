"""Noticing that this worker cannot run a job, so that the job's ticks are left to others."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from time import monotonic
from typing import Final

from tickonce.policy.formats import Fault
from tickonce.registry.definitions import Registry
from tickonce.worker.claim import Claim
from tickonce.worker.health import Health
from tickonce.worker.table import ClaimTable, Effects

MOST_LEFT_BEHIND: Final = 100
"""A job stops once this many of its handlers have ignored their cancellation, or of its runs cannot be recorded."""

MOST_RUNAWAYS: Final = 500
"""With this many such handlers in all, the worker is used up."""

IMPORT_AGAIN_AFTER: Final = 20
"""Seconds for which a job is left to other workers, after a child process could not import it."""

_STOP_THEM: Final = "Give their calls timeouts or set isolation='process', and restart the worker."


@dataclass
class Vitals:
    """`check` is called from one thread only."""

    registry: Registry
    table: ClaimTable
    health: Health
    _flagged: frozenset[str] = frozenset()
    _stopped: frozenset[str] = frozenset()
    _import_again_at: dict[str, float] = field(default_factory=dict)

    def note_no_child(self, job: str, why: str) -> Effects:
        """The fault outlasts the wait, so that it stays up for as long as each new try fails."""
        self._import_again_at[job] = monotonic() + IMPORT_AGAIN_AFTER
        fault = Fault(f"its child processes cannot import job {job!r} ({why})", (job,))
        advice = "The job's ticks wait. If the code on disk has changed, restart the worker."
        self.health.flag(f"import {job}", fault, advice, lasts=3 * IMPORT_AGAIN_AFTER, is_grave=False)
        return Effects(wake_watchdog=True)

    def check(self, refused: Collection[Claim], is_loop_blocked: bool) -> Effects:
        runaways = self.table.runaways()
        unimportable = {job for job, at in list(self._import_again_at.items()) if monotonic() < at}
        if not (runaways or unimportable or refused or is_loop_blocked or self._stopped):
            return Effects()
        jobs = [
            job for job in list(self.registry.jobs.values()) if job.pool != "built_in" and self.registry.serves(job)
        ]
        stopped, flagged = {*_too_many(refused), *unimportable}, set()

        def stop(name: str, message: str, names: Collection[str], advice: str, *, is_grave: bool = True) -> None:
            self.health.flag(name, Fault(message, tuple(names)), advice, is_grave=is_grave)
            stopped.update(names)
            flagged.add(name)

        if is_loop_blocked and (on_loop := [job.name for job in jobs if self.registry.needs_loop(job)]):
            advice = "It leaves the jobs that need the loop to other workers. Move blocking calls out of `async def`."
            stop("loop", "its event loop is blocked", on_loop, advice)
        if len(runaways) >= MOST_RUNAWAYS:
            message = f"{MOST_RUNAWAYS} cancelled handlers still run, so it is used up"
            stop("used up", message, [job.name for job in jobs], _STOP_THEM)
        for name in (hung := _too_many(runaways)):
            message = f"{MOST_LEFT_BEHIND} cancelled handlers of job {name!r} still run, so it starts no more"
            stop(f"hung {name}", message, [name], _STOP_THEM, is_grave=all(job.name in hung for job in jobs))
        for name in self._flagged - flagged:
            self.health.clear(name)
        self._flagged = frozenset(flagged)
        self._stopped = frozenset(stopped)
        return self.table.stop_jobs(self._stopped)


def _too_many(claims: Collection[Claim]) -> list[str]:
    counts = Counter(claim.definition.name for claim in claims)
    return [job for job, count in counts.items() if count >= MOST_LEFT_BEHIND]
