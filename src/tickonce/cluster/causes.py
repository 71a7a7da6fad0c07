"""Counting a job's unresolved failures by cause. Each is read, so that a new cause never hides behind an old one."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import Final, NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from tickonce.cluster.failures import Unresolved, unresolved
from tickonce.cluster.namespace import Namespace
from tickonce.policy.causes import MOST_CAUSES, OTHERS, Group, cause_of
from tickonce.policy.records import Schedule
from tickonce.stores.contract import Lanes
from tickonce.values.times import from_ms
from tickonce.views import Problem

REUSED_FOR: Final = 30
"""A count of many failures is reused for this many times as long as it took, which bounds the load of a dashboard."""


class Causes(NamedTuple):
    """One job's failures, counted."""

    problems: list[Problem]
    groups: Container[Group]
    """All of them, also those that `problems` has only among the others."""


class _Counted(NamedTuple):
    causes: Causes
    control: str
    """The control record's version. Retrying or dismissing in bulk changes it, so that the result shows at once."""
    good_until: float


_counted: Final = WeakKeyDictionary[Namespace, dict[str, _Counted]]()


def of_many(namespace: Namespace, job: str, lanes: Lanes, *, may_reuse: bool) -> Causes:
    known, began = _counted.setdefault(namespace, {}), namespace.clock.monotonic()
    last = known.get(job)
    if may_reuse and last is not None and last.control == lanes.control and began < last.good_until:
        return last.causes
    causes, ended = of(unresolved(namespace, job, lanes.wakes)), namespace.clock.monotonic()
    known[job] = _Counted(causes, lanes.control, ended + REUSED_FOR * (ended - began))
    return causes


def of(failures: Iterable[Unresolved]) -> Causes:
    """Each problem names the oldest of its failures."""
    counts, oldest = Counter[Group](), dict[Group, Unresolved]()
    for each in failures:
        counts[group := each.group] += 1
        if group not in oldest or (each.failure.at, each.tick) < (oldest[group].failure.at, oldest[group].tick):
            oldest[group] = each
    by_age = sorted(counts, key=lambda group: (oldest[group].failure.at, group))
    named = sorted(by_age, key=lambda group: -counts[group])[:MOST_CAUSES]  # among equals, the oldest keep their place
    problems = [_problem(oldest[group], counts[group]) for group in named]
    for kind in ("failing", "lost"):
        if rest := [group for group in by_age if group[0] == kind and group not in named]:
            first = _problem(oldest[rest[0]], sum(counts[group] for group in rest))
            message = f"These have {len(rest):,} other cause{'s' * (len(rest) > 1)}. {first.message}"
            problems.append(replace(first, cause=OTHERS, message=message))
    return Causes(problems, counts.keys())


def _problem(oldest: Unresolved, count: int) -> Problem:
    tick, failure, _, body = oldest
    is_last = isinstance(body, Schedule) and failure.tick >= (body.watermark or 0)
    what = "failed" if failure.kind == "failing" else "was lost, and is not run again"
    message = f"{'The last' if is_last else 'An earlier'} tick {what}: {failure.error.rstrip('. ')}."
    if failure.held:
        message += " The schedule is held until someone retries or dismisses that tick."
    kind, cause = oldest.group
    since = from_ms(failure.at)
    return Problem(
        job=tick.job, kind=kind, cause=cause, message=message, since=since, count=count, key=tick.key, run_id=tick.id
    )


def having(cause: str, failures: list[Unresolved]) -> list[Unresolved]:
    """Choose among all of a job's failures. The cause may also be given as one of its errors."""
    if cause != OTHERS:
        spellings = cause, cause_of(cause)
        return [each for each in failures if each.group[1] in spellings]
    named = {(each.kind, each.cause) for each in of(failures).problems}
    return [each for each in failures if each.group not in named]
