"""Pauses, and the control record that holds those of whole jobs."""

from collections.abc import Callable
from typing import Final

from tickonce.policy.formats import Control, Pause, is_paused
from tickonce.policy.names import is_built_in
from tickonce.stores.contract import NEVER

PAUSES_REMEMBERED: Final = 4
"""A tick that fell in a pause is skipped only when a worker gets to it, so the last few ended pauses are kept."""


def of_job(control: Control, job: str) -> tuple[Pause, ...]:
    """The pauses that cover a whole job. Built-in jobs go on under `pause_all`, so that alerts still come."""
    own = control.jobs.get(job, ())
    return own if is_built_in(job) else own + control.everything


def pause(control: Control, job: str | None, reason: str, now: int) -> bool:
    return _change(control, job, lambda pauses: begin(pauses, reason, now))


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


def begin(pauses: tuple[Pause, ...], reason: str, now: int) -> tuple[Pause, ...]:
    return pauses if is_paused(pauses) else (*pauses, Pause(now, reason=reason))[-PAUSES_REMEMBERED:]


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
