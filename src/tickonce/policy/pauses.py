"""Pauses, and the control record that holds those of whole jobs."""

from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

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


def resume(control: Control, job: str | None, now: int) -> bool:
    return _change(control, job, lambda pauses: end(pauses, now))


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


def end(pauses: tuple[Pause, ...], now: int) -> tuple[Pause, ...]:
    return tuple(replace(pause, until=now, reason="") if pause.until == NEVER else pause for pause in pauses)


def current(pauses: tuple[Pause, ...]) -> Pause | None:
    return next((pause for pause in pauses if pause.until == NEVER), None)
