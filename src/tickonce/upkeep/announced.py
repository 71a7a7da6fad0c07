"""Which problems a listener has been told of, and so what it should be told next."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Final

from msgspec import json

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace
from tickonce.cluster.status import ClusterStatus
from tickonce.events import ProblemCleared, ProblemRaised
from tickonce.policy.rules import Rules
from tickonce.values.times import from_ms, to_ms
from tickonce.views import Problem, ProblemKind
from tickonce.worker.reporter import logger

News = ProblemRaised | ProblemCleared

MAX_PACKED_BYTES: Final = 160_000
"""Leaves room in a run's state for what else a listener keeps there."""

_Since = dict[tuple[str, ProblemKind], int]


class Announced:
    """The open problems that one built-in job has announced. It keeps them, packed, in its state."""

    def __init__(self, packed: str | None) -> None:
        rows = json.decode(zlib.decompress(b64decode(packed))) if packed else ()
        self._since: _Since = {(job, kind): since for job, kind, since in rows}

    def pack(self) -> str:
        return _pack(self._since)

    def note(self, news: News) -> None:
        if isinstance(news, ProblemRaised):
            self._since |= _entries([news.problem])
        else:
            del self._since[news.problem.job, news.problem.kind]

    def news(self, namespace: Namespace, concerns: Callable[[str], bool]) -> list[News]:
        """Look at the store, and return what has changed for the jobs that concern the listener."""
        found = {(each.job, each.kind): each for each in ClusterStatus(namespace).problems() if concerns(each.job)}
        # Dormancy hides a job's other problems without ending them.
        dormant = {job for job, kind in found if kind == "dormant"}
        over = [
            Problem(job=job, kind=kind, message=f"The job is no longer {kind}.", since=from_ms(since))
            for (job, kind), since in self._since.items()
            if (job, kind) not in found and job not in dormant and concerns(job)
        ]
        new = self._that_fit(_past_grace(namespace, [each for id_, each in found.items() if id_ not in self._since]))
        return [*(ProblemCleared(each.job, each) for each in over), *(ProblemRaised(each.job, each) for each in new)]

    def _that_fit(self, new: list[Problem]) -> list[Problem]:
        """Hold back the problems that the state has no room for, as they would be raised again at every look."""
        room = len(new)
        while room and len(_pack(self._since | _entries(new[:room]))) > MAX_PACKED_BYTES:
            room //= 2
        if room < len(new):
            logger.error("Too many problems are open: %d more wait to be announced.", len(new) - room)
        return new[:room]


def _past_grace(namespace: Namespace, problems: list[Problem]) -> list[Problem]:
    """Leave out jobs that have only just gone dormant, as they do whenever their workers restart."""
    registrations = directory.registrations(
        namespace, [problem.job for problem in problems if problem.kind == "dormant"]
    )

    def has_lasted(problem: Problem) -> bool:
        rules = registration.declaration.rules if (registration := registrations.get(problem.job)) else Rules()
        return to_ms(problem.since, "since") + rules.grace <= namespace.now()

    return [problem for problem in problems if problem.kind != "dormant" or has_lasted(problem)]


def _entries(problems: list[Problem]) -> _Since:
    return {(problem.job, problem.kind): to_ms(problem.since, "since") for problem in problems}


def _pack(since: _Since) -> str:
    return b64encode(zlib.compress(json.encode([(*id_, since[id_]) for id_ in sorted(since)]))).decode()
