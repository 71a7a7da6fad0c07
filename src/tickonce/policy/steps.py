"""Jobs that run after another: once for each of its ticks that succeeds, and for each key one at a time, in order.

A store can create another record in the same step as a success, but not edit one. So the success creates a letter,
which is then delivered to the follower's schedule and deleted. The schedule remembers the letter for as long as that
exists, so it may be delivered any number of times.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Final

from msgspec.structs import replace

from tickonce.policy.draft import Draft, next_tick_due
from tickonce.policy.formats import Attempt, Origin, Route, Schedule, Steps
from tickonce.policy.names import LETTER
from tickonce.policy.ticks import previous_tick
from tickonce.policy.zones import keep_dates, own_zone
from tickonce.stores.contract import NEVER

MOST_WAITING: Final = 20
LEAST_KEPT: Final = 3_600_000
"""An idle follower's schedule, with its state, is kept for this long, or for three of its parent's periods."""


def write_letters(draft: Draft, attempt: Attempt, current: Route, now: int) -> None:
    route = tuple((dict(current) | dict(attempt.route)).items())
    followers = [job for job, parent in route if parent == draft.job]
    schedule, previous = draft.schedule, previous_tick(draft.schedule, attempt)
    origin: Origin = "trigger" if attempt.origin == "trigger" else "schedule"
    step = Attempt(attempt.tick, attempt.args, previous, origin=origin, cause=origin, not_before=now, route=route)
    step.tz = attempt.tz
    upcoming = next_tick_due(schedule) if schedule.timetable else NEVER
    period = max(attempt.tick - (previous or attempt.tick), upcoming - now if upcoming < NEVER else 0)
    keep_until = max(now + max(LEAST_KEPT, 3 * period), schedule.steps.keep_until if schedule.steps else 0)
    letter, key = Schedule(tz=schedule.tz, steps=Steps((step,), keep_until=keep_until)), f"{now:015}.{draft.token}"
    draft.spawn += tuple(
        Draft(job, f"{draft.key}{LETTER}{key}.{attempt.tick}", letter).change(now) for job in followers
    )


def deliver(draft: Draft, letters: Iterable[Draft], existing: Container[str]) -> None:
    """Take in as many letters as there is room for. `existing` has those of `received` that are still stored."""
    steps = draft.schedule.steps = draft.schedule.steps or Steps()
    steps.received, draft.schedule.overlaps = tuple(key for key in steps.received if key in existing), True
    for letter in letters:
        assert letter.schedule.steps is not None
        if letter.record_key in steps.received:
            continue
        steps.has_letters |= len(steps.waiting) >= MOST_WAITING
        if not steps.has_letters:
            tz = draft.schedule.tz if draft.schedule.timetable else letter.schedule.tz
            keep_dates(draft.schedule, tz)
            draft.schedule.tz = tz
            for step in letter.schedule.steps.waiting:
                steps.waiting += (replace(step, tz=own_zone(step.tick, step.tz or letter.schedule.tz, tz)),)
            steps.received += (letter.record_key,)
            steps.keep_until = max(steps.keep_until, letter.schedule.steps.keep_until)


def refill(draft: Draft, letters: list[Draft]) -> None:
    """Take in the oldest of the letters that waited, once all that were received before are deleted."""
    assert draft.schedule.steps is not None
    draft.schedule.steps.has_letters = False
    deliver(draft, letters, ())
    draft.schedule.steps.has_letters = bool(letters)


def settle_letter(letter: Draft, *, was_received: bool) -> None:
    """One that has to wait is fetched by its schedule, and need not wake again."""
    assert letter.schedule.steps is not None
    letter.schedule.steps = None if was_received else replace(letter.schedule.steps, has_letters=True)


def routes(parents: Mapping[str, str]) -> dict[str, Route]:
    """The route of each job that has a follower."""
    found: dict[str, Route] = {}
    for job, parent in sorted(parents.items()):
        seen: list[str] = []
        ancestor: str | None = parent
        while ancestor is not None and ancestor not in seen:
            found[ancestor] = (*found.get(ancestor, ()), (job, parent))
            seen.append(ancestor)
            ancestor = parents.get(ancestor)
    return found


def cycle_through(job: str, parents: Mapping[str, str | None]) -> list[str]:
    """The jobs from this one up through its parents and back to it, or nothing if they do not lead back."""
    path = [job]
    while (parent := parents.get(path[-1])) is not None and parent not in path:
        path.append(parent)
    return [*path, job] if parent == job else []
