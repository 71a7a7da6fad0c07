"""Pauses, and the control record that holds those of whole jobs."""

from collections.abc import Callable
from typing import Final

from tickonce.policy.formats import Control, Pause
from tickonce.policy.names import is_built_in
from tickonce.stores.contract import NEVER

PAUSES_REMEMBERED: Final = 4
"""A tick that fell in a pause is skipped only when a worker gets to it, so the last few ended pauses are kept.

An older one that skips all its ticks stays until `upkeep.old_pauses` has applied it to every schedule.
"""


def current(pauses: tuple[Pause, ...]) -> Pause | None:
    """The one that has not ended."""
    return next((pause for pause in pauses if pause.until == NEVER), None)


def is_paused(pauses: tuple[Pause, ...]) -> bool:
    return bool(pauses) and current(pauses) is not None


def ends_at(pauses: tuple[Pause, ...]) -> int:
    """When the current one ends by itself."""
    return unended.ends_at if (unended := current(pauses)) else NEVER


def begin(pauses: tuple[Pause, ...], reason: str, now: int, until: int = NEVER) -> tuple[Pause, ...]:
    """A second pause may make the first longer, but never cuts short what someone else has asked for."""
    if (earlier := current(pauses)) is None:
        pauses += (Pause(now, reason=reason, ends_at=until),)
        return (*(each for each in pauses[:-PAUSES_REMEMBERED] if each.skips_all), *pauses[-PAUSES_REMEMBERED:])
    if until <= earlier.ends_at:
        return pauses
    return (*pauses[:-1], Pause(earlier.since, reason=reason or earlier.reason, ends_at=until))


def end(pauses: tuple[Pause, ...], now: int, *, catch_up: bool | None = None) -> tuple[Pause, ...]:
    """`catch_up` is as for `resume`."""
    return tuple(
        pause
        if pause.until != NEVER
        else Pause(pause.since, now, is_downtime=bool(catch_up), skips_all=catch_up is False)
        for pause in pauses
    )


def lapsed(pauses: tuple[Pause, ...], now: int, *, catch_up: bool | None = None) -> tuple[Pause, ...]:
    """As if whoever paused for a time had resumed just in time for a tick at its end."""
    until = ends_at(pauses)
    return end(pauses, until - 1, catch_up=catch_up) if until <= now < NEVER else pauses


def of_job(control: Control, job: str) -> tuple[Pause, ...]:
    """The pauses that cover a whole job. Built-in jobs go on under `pause_all`, so that alerts still come."""
    own = control.jobs.get(job, ())
    return own if is_built_in(job) else own + control.everything


def pause(control: Control, job: str | None, reason: str, now: int, until: int = NEVER) -> bool:
    return _change(control, job, lambda pauses: begin(pauses, reason, now, until))


def resume(control: Control, job: str | None, now: int, *, catch_up: bool | None = None) -> bool:
    return _change(control, job, lambda pauses: end(pauses, now, catch_up=catch_up))


def _change(control: Control, job: str | None, change: Callable[[tuple[Pause, ...]], tuple[Pause, ...]]) -> bool:
    before = control.everything if job is None else control.jobs.get(job, ())
    after = change(before)
    if job is None:
        control.everything = after
    elif after != before:
        control.jobs[job] = after
    return after != before


def next_lapse(control: Control) -> int:
    return min(map(ends_at, (control.everything, *control.jobs.values())))


def lapsed_control(control: Control, now: int) -> Control:
    jobs = {job: lapsed(pauses, now) for job, pauses in control.jobs.items()}
    return Control(lapsed(control.everything, now, catch_up=True), jobs)
