"""Timers as in JavaScript, but one for the whole cluster under each name."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from tickonce.api.client import Client
from tickonce.api.core import Core
from tickonce.api.declaring import declared_twice, definer
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import edits
from tickonce.policy.draft import Draft, readable_body
from tickonce.policy.formats import Plan
from tickonce.policy.names import check_job_name
from tickonce.registry.definitions import Definition
from tickonce.registry.options import JobOptions
from tickonce.stores.contract import NEVER, Record
from tickonce.timetables import Timetable, every
from tickonce.values.aio import blocking
from tickonce.values.times import Duration, duration_ms


class Timers(Client):
    """Each timer is a job whose handler is the latest function that this process gave for its name.

    Every name is a job in the store, so for one timer per user or order, declare one job and use `job.once(key=...)`.
    """

    @blocking
    def set_interval(
        self, function: Callable[..., Any], delay: timedelta | str, name: str, *, timeout: Duration | None = None
    ) -> str:
        """Call a function again and again, `delay` after the end of each call. "0s" makes a loop. Returns the name.

        `timeout` bounds each call, as it does a job's run.
        """
        timetable = every(_timer_ms(delay) / 1000, from_finish=True, tz=self.core.settings.tz)
        return self._set_timer(function, name, timetable, 0, {"timeout": timeout})

    @blocking
    def set_timeout(
        self, function: Callable[..., Any], delay: timedelta | str, name: str, *, timeout: Duration | None = None
    ) -> str:
        """Call a function at most once, after `delay`. Setting the name again moves the time. Returns the name."""
        return self._set_timer(function, name, None, _timer_ms(delay), {"delivery": "at_most_once", "timeout": timeout})

    @blocking
    def set_immediate(self, function: Callable[..., Any], name: str, *, timeout: Duration | None = None) -> str:
        """Call a function at most once, as soon as possible. Returns the name."""
        return self.set_timeout(function, "0s", name, timeout=timeout)

    @blocking
    def clear(self, name: str) -> bool:
        """Stop a timer in the whole cluster, and return whether there was one. A call under way finishes."""
        if self.core.registry.is_job(check_job_name(name)):
            raise InvalidValue(f"{name!r} is a job, not a timer. Pause it, or unschedule one of its keys.")
        was_unset = self.core.unset_timers.pop(name, None) is not None
        definition = self.core.registry.jobs.get(name)

        def clear(draft: Draft, now: int) -> bool:
            if definition is not None and was_unset:  # starting the scheduler would otherwise declare it again
                edits.declare(draft, definition.timetable, definition.rules, now)
            return edits.clear_timer(draft, now)

        return self.core.namespace.edit(name, "", clear) or was_unset

    def _set_timer(
        self, function: Callable[..., Any], name: str, timetable: Timetable | None, delay: int, options: JobOptions
    ) -> str:
        core = self.core
        definition = definer(name, timetable, options)(function, None)
        definition.handler.encode_args(None, self.core.registry.provided)
        definition.is_timer = True
        if self.core.registry.is_job(name):
            raise declared_twice(name)
        with core.lock:
            core.timeouts.pop(name, None)
            core.register(definition)
        if core.is_started:
            _store_timer(core, definition, delay)
        else:
            core.unset_timers[name] = delay
        return name


def sync_timers(core: Core) -> None:
    """Store what integrations and timers have set before the start, and let go of timeouts that are over."""
    for prepare in core.before_beat:
        prepare()
    for name, delay in list(core.unset_timers.items()):
        with suppress(UnreadableRecord):  # the worker that claims it will park and report it
            _store_timer(core, core.registry.jobs[name], delay)
        core.unset_timers.pop(name, None)
    timeouts = {name: timeout for name, timeout in core.timeouts.copy().items() if timeout.is_announced}
    records = core.namespace.read([(name, "") for name in timeouts])
    with core.lock:
        for name, definition in timeouts.items():
            record = records.get((name, ""))
            is_over = record is None or (record.due_at == NEVER and not record.lease_until and _is_idle(record))
            if is_over and core.timeouts.get(name) is definition:
                del core.timeouts[name], core.registry.jobs[name]


def _store_timer(core: Core, definition: Definition, delay: int) -> None:
    def set_timer(draft: Draft, now: int) -> bool:
        if definition.timetable is not None:
            plan = edits.plan_for(definition.timetable)
        else:
            plan = Plan("", core.namespace.reading().after(delay), core.settings.tz, counted=True)
        return edits.set_timer(draft, plan, definition.rules, now)

    core.namespace.edit(definition.name, "", set_timer)
    with core.lock:
        if definition.timetable is None and core.registry.jobs.get(definition.name) is definition:
            core.timeouts[definition.name] = definition


def _is_idle(record: Record) -> bool:
    return (body := readable_body(record)) is not None and not body.has_work


def _timer_ms(delay: timedelta | str) -> int:
    if isinstance(delay, int | float):
        raise InvalidValue(f'delay={delay!r} could mean seconds or milliseconds. Write "{delay}ms" or "{delay}s".')
    return duration_ms(delay, "delay", allow_zero=True)
