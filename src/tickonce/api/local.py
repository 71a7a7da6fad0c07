"""`scheduler.worker`: this process's part in the cluster."""

from tickonce.api.core import Core
from tickonce.api.jobs import StoredJob, name_of


class LocalWorker:
    """Controls that hold for this process only, and are not stored."""

    def __init__(self, core: Core) -> None:
        self._core = core

    @property
    def id(self) -> str:
        """The name under which this process appears in `workers()` and in the history."""
        return self._core.worker_id

    @property
    def healthy(self) -> bool:
        """Whether the worker is started and the store is answering it. Reading this does no I/O."""
        return self._core.worker is not None and self._core.worker.healthy

    @property
    def paused(self) -> bool:
        """Whether `pause()` holds for all jobs."""
        return None in self._core.registry.paused

    @property
    def paused_jobs(self) -> tuple[str, ...]:
        """The jobs that `pause(job)` holds for."""
        return self._core.registry.paused_jobs

    def pause(self, job: str | StoredJob | None = None) -> bool:
        """Stop claiming a job, or all jobs, here. Runs under way go on. Returns whether anything changed."""
        return self._set_paused(job, True)

    def resume(self, job: str | StoredJob | None = None) -> bool:
        """Undo `pause` with the same argument. Returns whether anything changed."""
        return self._set_paused(job, False)

    def _set_paused(self, job: str | StoredJob | None, paused: bool) -> bool:
        core = self._core
        name = core.registry.known(name_of(job))
        with core.lock:
            if changed := (name in core.registry.paused) != paused:
                core.registry.paused ^= {name}
        if changed:
            core.tell_worker()
        return changed
