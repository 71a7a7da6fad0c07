"""Going on where beat stopped. A new schedule has no past, so it is given the ticks that beat never sent."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Final

from tickonce import Job, Jobs, UnreadableRecord
from tickonce.api.core import Core
from tickonce.cluster.namespace import Namespace, edited, editing
from tickonce.policy import edits
from tickonce.policy.draft import Draft
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import ABSENT, Change, Record
from tickonce.values.times import DAY

LONGEST_MOVE: Final = DAY
"""The rows never learn of our runs. Without a bound, a new or emptied store would repeat all ticks since the move."""


def resume_keys(job: Job[..., Any], due: Mapping[str, int]) -> None:
    """Have each of these keys go on from the time at which beat would next have sent it."""
    namespace = job.cores[-1].caught_up(job.name)
    namespace.rewrite({(job.name, key): editing(job.name, key, partial(_start_at, tick)) for key, tick in due.items()})


def resume_jobs(jobs: Jobs, due: Mapping[str, int]) -> None:
    """The same for a group's jobs. It waits for a worker, since a command may read the rows while beat still runs."""

    def set_up(core: Core) -> None:
        done: Namespace | None = None

        def resume() -> None:
            nonlocal done
            if (namespace := core.namespace) is not done:
                declared = core.registry.jobs
                namespace.rewrite({(job, ""): partial(_resume_job, declared[job], tick) for job, tick in due.items()})
                done = namespace

        core.before_beat.append(resume)

    if due:
        [*jobs.declared.values()][-1].set_ups.append(set_up)  # a scheduler has them all once it adopts the last


def _resume_job(job: Definition, tick: int, record: Record | None, now: int) -> Change | None:
    def edit(draft: Draft, now: int) -> bool:
        is_new = draft.version == ABSENT and edits.declare(draft, job.timetable, job.rules, now)
        has_its_timetable = job.timetable is not None and draft.schedule.timetable == job.timetable.spec
        return (has_its_timetable and _start_at(tick, draft, now)) or is_new

    if tick > now - LONGEST_MOVE:
        with suppress(UnreadableRecord):  # the worker that claims it will park and report it
            return edited(job.name, "", edit, record, now)
    return None


def _start_at(tick: int, draft: Draft, now: int) -> bool:
    schedule = draft.schedule
    if is_new := bool(schedule.timetable) and schedule.previous is None and tick < (schedule.next or 0):
        schedule.next = tick
    return is_new
