"""Jobs that run after another: once for each of its ticks that succeeds, and for each key one at a time, in order.

A store can create another record in the same write as a success, but cannot edit one. So the success creates a letter,
which is then delivered to the step's schedule and deleted. The schedule remembers the letter for as long as that
exists, so it may be delivered any number of times.
"""

from collections.abc import Mapping
from typing import Final

from msgspec.structs import replace

from tickonce.policy import codec
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Route, same_tick
from tickonce.policy.records import Letter, Schedule, Steps
from tickonce.policy.ticks import previous_tick
from tickonce.policy.zones import keep_dates, own_zone
from tickonce.stores.contract import NEVER

MOST_WAITING: Final = 20
"""How many ticks a step's schedule holds. Later ones wait in their letters."""

LEAST_KEPT: Final = 3_600_000

ABANDONED_AFTER: Final = 30 * 86_400_000
"""A step that no worker has declared for this long loses the ticks that wait at it, which would grow for ever."""


class Chains:
    """Which job each step runs after, in the whole cluster."""

    def __init__(self, parents: Mapping[str, str]) -> None:
        self.parents = parents
        self.routes: dict[str, Route] = {}
        """For each job that has steps after it: those steps, at any depth."""
        for job, parent in sorted(parents.items()):
            for earlier in self.before(job):
                self.routes[earlier] = (*self.routes.get(earlier, ()), (job, parent))

    def before(self, job: str) -> list[str]:
        """The jobs that lead up to this one, nearest first."""
        return _path_up(job, self.parents)[1:]

    def after(self, job: str) -> list[str]:
        """The steps that follow this job, each after its own parent."""
        return sorted((step for step, _ in self.routes.get(job, ())), key=lambda step: len(self.before(step)))

    def route_from(self, job: str, carried: Route) -> Route:
        """The way on for a tick that has succeeded at this job.

        It keeps the route that it began with, so that moving a step neither drops nor doubles it. Where that route
        names a job that has since been renamed or removed, today's route applies.
        """
        gone = {step for step, _ in carried if step not in self.parents}
        kept = {step: parent for step, parent in carried if step not in gone and parent not in gone}
        return tuple((dict(self.routes.get(job, ())) | kept).items())


NO_STEPS: Final = Chains({})


def cycle_through(job: str, parents: Mapping[str, str | None]) -> list[str]:
    """The jobs from this one up through its parents and back to it, or nothing if they do not lead back."""
    path = _path_up(job, parents)
    return [*path, job] if parents.get(path[-1]) == job else []


def _path_up(job: str, parents: Mapping[str, str | None]) -> list[str]:
    path = [job]
    while (parent := parents.get(path[-1])) is not None and parent not in path:
        path.append(parent)
    return path


def write_letters(draft: Draft, attempt: Attempt, chains: Chains, now: int) -> None:
    """Tell each step that follows this job of a tick's success."""
    body, route = draft.runnable, chains.route_from(draft.job, attempt.route)
    previous, origin = previous_tick(body, attempt), "schedule" if attempt.was_owed else attempt.origin
    step = Attempt(attempt.tick, attempt.args, previous, origin=origin, cause=origin, not_before=now, route=route)
    step.tz, step.period = attempt.tz, attempt.period
    # An idle step has to check whether more ticks can come. Waiting for three periods spares it that between ticks.
    keep_until = now + max(LEAST_KEPT, 3 * (attempt.tick - (previous or attempt.tick)))
    if isinstance(body, Schedule) and body.steps is not None:
        keep_until = max(keep_until, body.steps.keep_until)
    elif body.next_tick_due < NEVER:
        keep_until = max(keep_until, now + 3 * (body.next_tick_due - now))
    key = codec.letter_key(draft.key, draft.token, attempt.tick)
    for job, parent in route:
        if parent == draft.job:
            draft.create(job, key, Letter(step, body.tz, keep_until), now)


def steps_of(schedule: Schedule) -> Steps:
    """Make this a step's schedule, if it is not one yet."""
    if schedule.steps is None:
        schedule.steps = Steps()
    schedule.has_other_records = True
    return schedule.steps


def receive(schedule: Schedule, letter_key: str, letter: Letter) -> bool:
    """Take in a letter's tick, and return whether the letter may be deleted. If not, it has to wait for room."""
    steps = steps_of(schedule)
    if letter_key in steps.received:
        return True
    held = schedule.failure if schedule.is_held else None
    ends_hold = held is not None and same_tick(held, letter.step)  # a rerun of that tick would wait behind itself
    if not ends_hold and (steps.has_letters or len(steps.waiting) >= MOST_WAITING):
        steps.has_letters = True
        return False
    tz = schedule.tz if schedule.timetable else letter.tz
    keep_dates(schedule, tz)
    schedule.tz = tz
    step = replace(letter.step, tz=own_zone(letter.step.tick, letter.step.tz or letter.tz, tz))
    if ends_hold:
        schedule.queue += (replace(step, manual=True),)
    else:
        steps.waiting += (step,)
    steps.received += (letter_key,)
    steps.keep_until = max(steps.keep_until, letter.keep_until)
    return True
