"""Which of its declared jobs this process runs."""

from collections.abc import Iterable

from tickonce.errors import InvalidValue
from tickonce.registry.definitions import Definition, Registry
from tickonce.values.checks import as_names, suggest

Names = str | Iterable[str]


class Selection:
    """`only` and `exclude`, and the pauses that hold for this process alone."""

    def __init__(self) -> None:
        self._only: frozenset[str] | None = None
        self._exclude: frozenset[str] = frozenset()
        self.paused: frozenset[str | None] = frozenset()
        """Names of jobs, and None for all of them."""

    @property
    def paused_jobs(self) -> tuple[str, ...]:
        return tuple(sorted(job for job in self.paused if job is not None))

    def choose(self, registry: Registry, only: Names | None, exclude: Names) -> None:
        self._only = None if only is None else _known(registry, only, "only")
        self._exclude = _known(registry, exclude, "exclude")

    def serves(self, job: Definition) -> bool:
        """Whether `only` and `exclude` leave a job to this worker."""
        if job.pool == "built_in" or (self._only is None and not self._exclude):
            return True
        names = (job.name, *job.tags)
        return (self._only is None or not self._only.isdisjoint(names)) and self._exclude.isdisjoint(names)

    def claims(self, job: Definition) -> bool:
        """Whether it serves a job and has not paused it."""
        return job.name not in self.paused and (None not in self.paused or job.pool == "built_in") and self.serves(job)


def _known(registry: Registry, names: Names, what: str) -> frozenset[str]:
    known = {name for job in registry.jobs.values() for name in (job.name, *job.tags)}
    chosen = frozenset(as_names(names, what))
    for name in sorted(chosen - known):
        raise InvalidValue(f"{what}: {name!r} is neither a job nor a tag.{suggest(name, sorted(known))}")
    return chosen
