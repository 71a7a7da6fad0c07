"""Pauses, and the control record that holds those of whole jobs.

One that ends by itself is stored as open, with its end before its reason, until a reader `lapse`s it. One that has
ended and counts as downtime is stored with no length, and with its true start as its reason.
"""

from collections.abc import Callable
from typing import Final

from tickonce.policy.formats import Control, Pause, Schedule
from tickonce.policy.names import SEPARATOR, is_built_in
from tickonce.stores.contract import NEVER

PAUSES_REMEMBERED: Final = 4
"""A tick that fell in a pause is skipped only when a worker gets to it, so the last few ended pauses are kept."""


def of_job(control: Control, job: str) -> tuple[Pause, ...]:
    """The pauses that cover a whole job. Built-in jobs go on under `pause_all`, so that alerts still come."""
    own = control.jobs.get(job, ())
    return own if is_built_in(job) else own + control.everything


def pause(control: Control, job: str | None, reason: str, now: int, until: int = NEVER) -> bool:
    return _change(control, job, lambda pauses: begin(pauses, reason, now, until))


def resume(control: Control, job: str | None, now: int, *, catch_up: bool = False) -> bool:
    return _change(control, job, lambda pauses: end(pauses, now, catch_up=catch_up))


def _change(control: Control, job: str | None, change: Callable[[tuple[Pause, ...]], tuple[Pause, ...]]) -> bool:
    before = control.everything if job is None else control.jobs.get(job, ())
    after = change(before)
    if job is None:
        control.everything = after
    elif after != before:
        control.jobs[job] = after
    return after != before


def begin(pauses: tuple[Pause, ...], reason: str, now: int, until: int = NEVER) -> tuple[Pause, ...]:
    """A second pause may make the first longer, but never cuts short what someone else has asked for."""
    ending = "" if until == NEVER else f"{SEPARATOR}{until}{SEPARATOR}"
    if (earlier := current(pauses)) is None:
        return (*pauses, Pause(now, reason=ending + reason))[-PAUSES_REMEMBERED:]
    if until <= ends_at(earlier):
        return pauses
    return (*pauses[:-1], Pause(earlier.since, reason=ending + (reason or reason_for(earlier))))


def end(pauses: tuple[Pause, ...], now: int, *, catch_up: bool = False) -> tuple[Pause, ...]:
    """With `catch_up`, it counts as downtime: no tick is skipped merely for having fallen in it."""
    return tuple(
        pause if pause.until != NEVER else Pause(now, now, str(pause.since)) if catch_up else Pause(pause.since, now)
        for pause in pauses
    )


def began_at(pause: Pause) -> int:
    return int(pause.reason) if pause.since == pause.until and pause.reason.isdecimal() else pause.since


def current(pauses: tuple[Pause, ...]) -> Pause | None:
    return next((pause for pause in pauses if pause.until == NEVER), None)


def ends_at(pause: Pause | None) -> int:
    """When an open pause ends by itself."""
    end = pause.reason.split(SEPARATOR)[1] if pause is not None and pause.reason.startswith(SEPARATOR) else ""
    return int(end) if end.isdecimal() else NEVER


def reason_for(pause: Pause) -> str:
    return pause.reason.rpartition(SEPARATOR)[2]


def next_lapse(control: Control) -> int:
    return min(ends_at(current(pauses)) for pauses in (control.everything, *control.jobs.values()))


def lapsed(control: Control, now: int) -> Control:
    """As if whoever paused had resumed on time."""
    jobs = {job: _lapsed(pauses, now) for job, pauses in control.jobs.items()}
    return Control(_lapsed(control.everything, now, catch_up=True), jobs)


def lapse(schedule: Schedule, now: int) -> None:
    """The same for a schedule's own pause."""
    set_own(schedule, _lapsed(schedule.pauses, now))


def set_own(schedule: Schedule, pauses: tuple[Pause, ...]) -> bool:
    changed, schedule.pauses = schedule.pauses != pauses, pauses
    schedule.timed_pause = ends_at(current(pauses)) < NEVER
    return changed


def _lapsed(pauses: tuple[Pause, ...], now: int, *, catch_up: bool = False) -> tuple[Pause, ...]:
    until = ends_at(current(pauses))
    return end(pauses, until, catch_up=catch_up) if until <= now < NEVER else pauses
