"""Calling the app's hooks for problems, and again those that raised, so that a pager's outage loses no alert."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, overwrite
from tickonce.events import Hook, ProblemRaised, name_of
from tickonce.policy.deploys import PROOF
from tickonce.policy.names import SEPARATOR
from tickonce.run import Run
from tickonce.upkeep.announced import News
from tickonce.views import Problem
from tickonce.worker.reporter import Reporter


class ProblemHooks:
    """Which hooks have yet to hear of each problem is stored, since the next check may be on another worker."""

    def __init__(self, namespace: Namespace, reporter: Reporter, job: str) -> None:
        self._namespace, self._reporter, self._id = namespace, reporter, (PROOF, f"{job}{SEPARATOR}unheard")
        self._stored = directory.readable(namespace.get(self._id), dict[str, list[str]]) or {}
        self._unheard = dict(self._stored)

    def tell(self, news: News, only: list[str] | None = None) -> None:
        hooks = ((name, hook) for name, hook in self._named_hooks(news) if only is None or name in only)
        failed = [name for name, hook in hooks if not self._reporter.call(hook, news)]
        self._unheard.pop(_key_of(news.problem), None)
        if failed and isinstance(news, ProblemRaised):
            self._unheard[_key_of(news.problem)] = failed

    def try_again(self, problems: Iterable[Problem], run: Run) -> None:
        for problem in problems:
            if (names := self._unheard.get(_key_of(problem))) and not run.stopping:
                run.check()
                self.tell(ProblemRaised(problem.job, problem), names)
        self.save()

    def save(self) -> None:
        if self._unheard != self._stored:
            self._namespace.rewrite({self._id: lambda record, now: overwrite(self._id, record, self._unheard)})
            self._stored = dict(self._unheard)

    def _named_hooks(self, news: News) -> Iterator[tuple[str, Hook]]:
        """Hooks may share a name, as lambdas do, so each also gets a number among its namesakes."""
        seen = Counter[str]()
        for hook in self._reporter.hooks_for(news.job, type(news)):
            seen[name := name_of(hook)] += 1
            yield f"{name} {seen[name]}", hook


def _key_of(problem: Problem) -> str:
    return SEPARATOR.join((problem.job, problem.kind, problem.cause or ""))
