"""Ticks whose args do not fit a worker's handler, as in the middle of a deploy that changes its parameters.

Such a tick keeps its due time, in a lane that names the handler's signature and the worker's time of birth. Workers
with another signature take it at once. A younger one with the same tries too, since a type may have changed under its
old name. Any edit puts the record back in its usual lane.

Putting the tick off for a moment would be simpler. But it would lose its due time, and so never show as overdue, which
guarantee 10 needs, and its worker would claim it again and again.
"""

from typing import Final

from tickonce.policy.formats import Attempt
from tickonce.policy.names import SEPARATOR, UNFIT, Lane
from tickonce.policy.records import Body, Schedule

PROBLEM_AFTER: Final = 2000
"""A worker that fits would have taken it within this many milliseconds."""


def lane_for(usual: str, claimed_from: Lane, signature: str, born_at: int) -> str:
    others = [tag for tag in claimed_from.unfit if not tag.startswith(signature)]
    return SEPARATOR.join((usual, *(UNFIT + tag for tag in sorted([*others[-7:], f"{signature}:{born_at}"]))))


def has_been_tried(lane: Lane, signature: str, born_at: int) -> bool:
    return any(tag.startswith(signature) and born_at <= int(tag.rpartition(":")[2]) for tag in lane.unfit)


def is_beyond_repair(body: Body, attempt: Attempt) -> bool:
    """A retry keeps its args through every edit, so it would hold up its schedule's later ticks for good."""
    return (
        attempt.cause == "retry" and isinstance(body, Schedule) and bool(body.timetable) and attempt.args != body.args
    )
