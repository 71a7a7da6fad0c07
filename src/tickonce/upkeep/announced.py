"""Which problems a listener has been told of, and so what it should be told next."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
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

_Id = tuple[str, ProblemKind, str]
"""A problem's job, kind and cause, which is empty if it has none."""

_Since = dict[_Id, int]


class Announced:
    """The open problems that one built-in job has announced. It keeps them, packed, in its state."""

    def __init__(self, packed: str | None) -> None:
        self._since = _unpack(packed) if packed else {}
        self.open: list[Problem] = []
        """Those that had been announced, and that the last call of `news` still found."""

    def pack(self) -> str:
        return _pack(self._since)

    def note(self, news: News) -> None:
        if isinstance(news, ProblemRaised):
            self._since |= _entries([news.problem])
        else:
            del self._since[_id(news.problem)]

    def news(self, namespace: Namespace, concerns: Callable[[str], bool]) -> list[News]:
        """Look at the store, and return what has changed for the jobs that concern the listener."""
        # Workers take turns at this, so one that reused an old count would clear what another has just raised.
        status = ClusterStatus(namespace, is_fresh=True)
        found = {_id(each): each for each in status.problems() if concerns(each.job)}
        self.open = [each for id_, each in found.items() if id_ in self._since]
        # A cause that has only dropped among the others is not over. Nor are the problems that dormancy hides.
        going_on = {*found, *((job, kind, "") for job, kind, _ in found)}
        dormant = {job for job, kind, _ in found if kind == "dormant"}
        over = [
            Problem(job=job, kind=kind, cause=cause or None, message=_ending(kind, cause), since=from_ms(since))
            for (job, kind, cause), since in self._since.items()
            if (job, kind, cause) not in going_on and job not in dormant and concerns(job)
            if job not in status.causes or (kind, cause) not in status.causes[job].groups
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


def _ending(kind: str, cause: str) -> str:
    return f"The job is no longer {kind}{f' with this cause: {cause}'.rstrip('.') if cause else ''}."


def _id(problem: Problem) -> _Id:
    return problem.job, problem.kind, problem.cause or ""


def _entries(problems: list[Problem]) -> _Since:
    return {_id(problem): to_ms(problem.since, "since") for problem in problems}


def _pack(since: _Since) -> str:
    """Release 0.2.0 knows no causes, and goes by the last row for a job and kind, so that row has none."""
    rows: list[object] = []
    for (job, kind), ids in groupby(sorted(since), itemgetter(0, 1)):
        by_cause = {id_[2]: since[id_] for id_ in ids}
        if any(by_cause):
            rows.append((job, kind, by_cause))
        rows.append((job, kind, min(by_cause.values())))
    return b64encode(zlib.compress(json.encode(rows))).decode()


def _unpack(packed: str) -> _Since:
    since: _Since = {}
    for (job, kind), rows in groupby(json.decode(zlib.decompress(b64decode(packed))), itemgetter(0, 1)):
        first = next(rows)[2]
        by_cause = first if isinstance(first, dict) else {"": first}
        since |= {(job, kind, cause): time for cause, time in by_cause.items()}
    return since
