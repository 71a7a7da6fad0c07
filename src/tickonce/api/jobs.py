"""A job's controls: scheduling it, and stepping in."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache, partial, update_wrapper
from itertools import starmap
from time import time_ns
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from msgspec import Raw

from tickonce.api.core import Core
from tickonce.cluster import causes, directory, failures, listing, steps, transactions
from tickonce.cluster.audit import Audited, note_absent_key
from tickonce.cluster.failures import Unresolved
from tickonce.cluster.namespace import Namespace
from tickonce.cluster.schedules import Schedules
from tickonce.cluster.sharing import OneShot
from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.events import Hookable
from tickonce.policy import edits, pauses, periods
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Action, Plan, Request
from tickonce.policy.names import Tick, check_job_name, check_key
from tickonce.policy.rules import Rules
from tickonce.proof.coverage import check_period, coverage
from tickonce.proof.reports import Coverage, Stats, StatsUnit
from tickonce.proof.stats import stats
from tickonce.registry.definitions import Definition, running_under
from tickonce.registry.handlers import encode_args
from tickonce.stores.contract import ABSENT, NEVER
from tickonce.timetables import Period, Timetable
from tickonce.values.aio import Ending, blocking, blocking_last, end_with, result_of
from tickonce.values.checks import check_choice, check_text, shown
from tickonce.values.times import Duration, duration_ms, iso, to_ms, zone_name
from tickonce.views import ScheduleInfo

Params = ParamSpec("Params")
Result = TypeVar("Result")

Args = Mapping[str, Any]
Wanted = Mapping[str, Timetable | tuple[Timetable, Args | None]]
IfExists = Literal["replace", "keep"]


class StoredJob:
    """The controls of a job, whether or not this process has its code. `scheduler[name]` returns one."""

    def __init__(self, name: str, core: Core | None) -> None:
        self.name = self._subject = name
        self.cores = [core] if core else []
        """A group's job may belong to several schedulers, the latest last."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    @blocking
    def schedule(
        self,
        timetable: Timetable,
        *,
        key: str = "",
        args: Args | None = None,
        if_exists: IfExists = "replace",
        connection: object = None,
    ) -> bool:
        """Store a timetable under a key, and return whether anything changed. The same timetable again is a no-op.

        With a `connection`, it happens only if that connection's transaction commits, and the answer is always True.
        """
        key, plan = self._run_time_key(key), self._plan(timetable, args, self._own_rules, _keeps(if_exists))
        return self._write(self._request(key, plan), connection, lambda: self._schedules(key=key).put({key: plan}))

    @blocking_last
    def once(
        self,
        *,
        delay: Duration | None = None,
        at: datetime | None = None,
        key: str | None = None,
        args: Args | None = None,
        if_exists: IfExists = "replace",
        max_delay: Duration | None = None,
        connection: object = None,
    ) -> str:
        """Run once: after a delay, at a time, or with neither, now. Returns the key, which is unique if none is given.

        Calling again with a key replaces its pending run, and `max_delay` bounds how long after the first call that is.
        With a `connection`, it happens only if that connection's transaction commits.
        """
        if delay is not None and at is not None:
            raise InvalidValue(f"once() got both delay={shown(delay)} and at={shown(at)}. Give one of them.")
        core, is_new = self._core, key is None
        namespace = core.namespace
        key = _unique_key() if key is None else self._run_time_key(key)
        plan = Plan("", None, core.settings.tz, self._encode(args), _keeps(if_exists), at is None, is_new)
        if core.traceparent is not None:
            plan.traceparent = core.traceparent()
        wait = 0 if delay is None else duration_ms(delay, "delay", allow_zero=True)
        if at is not None:
            plan.at = to_ms(at, "at")
            plan.tz = zone_of(at, plan.tz)
        if max_delay is not None:
            plan.max_delay = duration_ms(max_delay, "max_delay")
            if is_new or at is not None or plan.max_delay < wait:
                raise InvalidValue(
                    f"max_delay={shown(max_delay)} bounds how long further calls can put off a key's run. "
                    "Give it with key=, and with a delay= that is no longer, in place of at=."
                )

        def put() -> int:
            if at is None:
                plan.at = namespace.reading().after(wait)
            stored = self._schedules(namespace if is_new else None, key=key)
            return stored.put({key: plan}, from_once=True)

        if connection is None and core.open_transaction() is None:
            write = OneShot((self.name, key), plan, wait)
            end_with(Ending(put, write.is_left, (core.batcher_of(namespace), write)))
        else:
            request = Request(self.name, key, plan, wait if at is None else None, from_once=True)
            end_with(Ending(partial(self._write, request, connection, put)))
        return key

    @blocking
    def schedule_many(
        self, schedules: Wanted | Callable[[], Wanted | Awaitable[Wanted]], *, prune: bool = False
    ) -> int:
        """Store many keys' timetables, all checked first. Returns how many schedules changed.

        `prune` also unschedules every other key of the job, except "". Given a function that returns the timetables, it
        leaves alone each key that someone schedules or unschedules while that function reads them.
        """
        transaction = self._core.open_transaction()
        if callable(schedules):
            if transaction is None:
                return self._keep_in_step(schedules, prune)
            transaction.on_commit(partial(self._keep_in_step, schedules, prune))
            return 0
        plans = self._plans(schedules)
        put = partial(self._put_many, plans, prune)
        if transaction is None:
            return put()
        if transaction.connection is None:
            transaction.on_commit(put)
            return len(plans)
        namespace = self._core.namespace
        others = self._schedules(namespace).keys_but(plans) if prune else []
        for request in (*starmap(self._request, plans.items()), *(Request(self.name, key) for key in others)):
            transactions.post(namespace, transaction.connection, request)
        if others:
            transaction.on_commit(self._audit_of_pruning(others).write_now)
        return len(plans) + len(others)

    @blocking
    def unschedule(self, key: str, *, connection: object = None) -> bool:
        """Remove a schedule, and return whether there was one. A run under way finishes, and is not retried.

        With a `connection`, it happens only if that connection's transaction commits, and the answer is always True.
        """
        request = Request(self.name, self._run_time_key(key))

        def unschedule() -> int:
            stored = self._schedules(key=key)
            if not (count := stored.unschedule([key])):
                note_absent_key(stored.namespace, self.name, key)
            return count

        return self._write(request, connection, unschedule)

    @blocking
    def reschedule(self, timetable: Timetable | None, key: str = "") -> bool:
        """Give a schedule another timetable, and return whether that changed it. Its args and, by default, zone stay.

        One that is declared in code is overridden until the code declares another, or until `reschedule(None)`.
        """
        detail = "to the timetable in code" if timetable is None else f"to {check_timetable(timetable)!r:.2000}"
        stored = self._schedules(self._audited("reschedule", key, detail))
        return stored.edit(key, stored.rescheduling(timetable))

    @blocking
    def get(self, key: str = "") -> ScheduleInfo | None:
        """Return the schedule with this key, or None."""
        return listing.get(self._core.caught_up(self.name, key), self.name, check_key(key))

    @blocking
    def coverage(self, period: Period | str, *, expect: Iterable[str] | None = None) -> Coverage:
        """Return what became of each key in a period, such as "2027-01". `expect` has the keys that should have run."""
        self._core.require_job(self.name)
        return coverage(
            self._core.caught_up(self.name), self.name, check_period(period), expect, self._core.settings.tz
        )

    @blocking
    def stats(self, *, since: datetime | None = None, by: StatsUnit = "day") -> list[Stats]:
        """Return the outcomes, duration and lateness of each day or hour in which a run ended, oldest first."""
        self._core.require_job(self.name)
        return stats(self._core.namespace, self.name, since, by)

    @blocking
    def trigger(self, key: str = "") -> str:
        """Run now, behind any current run and even if paused. Returns the run id, shared by triggers that coalesce.

        With `once_per` it runs the current period's tick early, and is refused if that period has had one.
        """
        ticks: list[Tick] = []
        audited = self._audited("trigger", key)
        stored = self._schedules(audited)
        rules, followed = stored.rules(), stored.followed(key)

        def trigger(draft: Draft, now: int) -> bool:
            if not key and draft.version == ABSENT and not draft.schedule.declared and followed is None:
                self._encode(None)
            ticks.append(edits.trigger(draft, now, rules, followed))
            audited.entry.detail = ticks[-1].id
            return True

        stored.edit(key, trigger)
        return ticks[-1].id

    @blocking
    def backfill(
        self,
        start: datetime | Period | str,
        end: datetime | Period | str | None = None,
        key: str = "",
        *,
        rerun: bool = False,
        dry_run: bool = False,
    ) -> list[datetime]:
        """Run the timetable's past ticks from `start` to `end`, both included, in order. Returns those ticks.

        Each is a time, or a period such as "2027-01". A period needs no `end`.
        Ticks that succeeded are left out unless `rerun`, and so are those that are about to run anyway.
        """
        first = _time_or_period(start, "start")
        last = first if end is None and isinstance(first, Period) else _time_or_period(end, "end")
        if isinstance(first, int) and isinstance(last, int):
            _in_order(first, last)
        elif isinstance(first, Period) and isinstance(last, Period) and first.start >= last.end:
            raise InvalidValue(f"The range starts at {first}, after its end at {last}. Swap them.")
        since, until = (iso(each) if isinstance(each, int) else str(each) for each in (first, last))
        audited = self._audited("backfill", key, f"from {since} to {until}{', with rerun' if rerun else ''}")
        return self._schedules(audited).backfill(key, first, last, rerun=rerun, dry_run=dry_run)

    @blocking
    def cancel_backfill(self, key: str = "", start: datetime | None = None, end: datetime | None = None) -> int:
        """Drop the ticks of backfills that wait, here or at a later step, and return how many.

        With `start` or `end`, only those in that range go. The history shows them as skipped, except that ticks which
        a backfill took from behind a pause or a hold are owed again.
        """
        first, last = _in_order(
            0 if start is None else to_ms(start, "start"), NEVER if end is None else to_ms(end, "end")
        )
        detail = "cancelled" + (f" from {iso(first)}" if start else "") + (f" to {iso(last)}" if end else "")
        return self._schedules(self._audited("backfill", key, detail)).cancel_backfill(key, first, last)

    @blocking
    def retry_failed(
        self,
        prefix: str = "",
        since: datetime | None = None,
        dry_run: bool = False,
        *,
        until: datetime | None = None,
        cause: str | None = None,
        key: str | None = None,
    ) -> list[str]:
        """Retry every unresolved failure, or those of keys with this prefix, from `since` to `until`. Returns run ids.

        `cause` chooses those of one `Problem`, and `key` those of one key. Any that are on their way are left out.
        """
        audited, found = self._failures("retry", key, prefix, since, until, cause)
        queued = failures.retry_all(audited, self.name, found, self._core.settings.tz, dry_run=dry_run)
        if queued and not dry_run:
            directory.alert_workers(audited)  # which also has every process count the failures again
        return queued

    @blocking
    def dismiss_failed(
        self,
        prefix: str = "",
        since: datetime | None = None,
        dry_run: bool = False,
        *,
        until: datetime | None = None,
        cause: str | None = None,
        key: str | None = None,
    ) -> list[str]:
        """Give up on every unresolved failure, chosen as for `retry_failed`. Returns the run ids."""
        audited, found = self._failures("dismiss", key, prefix, since, until, cause)
        if dry_run:
            return [each.tick.id for each in found]
        if dismissed := failures.dismiss_all(audited, self.name, found):
            directory.alert_workers(audited)
        return dismissed

    @blocking
    def pause(self, key: str | None = None, *, reason: str = "", until: datetime | Duration | None = None) -> bool:
        """Stop ticks from starting, in the whole cluster, and return whether anything changed.

        With no key it covers the whole job, later keys too. Runs under way finish. It ends by itself at `until`, a time
        or a duration. Pausing again can make a pause longer, but not shorter.
        """
        end, detail = pause_terms(self._core, reason, until)
        audited = self._audited("pause", key, detail)
        if key is None:
            return audited.edit_control(lambda control, now: pauses.pause(control, self.name, reason, now, end))
        stored = self._schedules(audited)
        is_step = stored.parent() is not None
        return stored.edit_with_ticks(key, lambda draft, now: edits.pause(draft, reason, now, end, is_step=is_step))

    @blocking
    def resume(self, key: str | None = None, *, catch_up: bool | None = None) -> bool:
        """Undo `pause` with the same key, and return whether anything changed. A hold needs `retry` or `dismiss`.

        Ticks that fell in the pause are skipped, unless `missed="all"`. With `catch_up=False` they are skipped even
        then, and with `catch_up=True` the pause counts as downtime.
        """
        if not isinstance(catch_up, bool | None):
            raise InvalidValue(f"catch_up={shown(catch_up)} is not a bool. Give True or False, or leave it out.")
        audited = self._audited(
            "resume", key, "" if catch_up is None else "catching up" if catch_up else "skipping its ticks"
        )
        if key is not None:
            stored = self._schedules(audited)
            return stored.edit_with_ticks(key, partial(edits.resume, rules=stored.rules(), catch_up=catch_up))
        return audited.edit_control(lambda control, now: pauses.resume(control, self.name, now, catch_up=catch_up))

    @blocking
    def remove(self) -> None:
        """Delete the job's schedules and history. A live worker that declares the job creates it again."""
        self._audited("remove", None).write_now()
        steps.set_parents(self._core.namespace, {self.name: None})
        directory.purge(self._core.caught_up(self.name), self.name)

    @property
    def _core(self) -> Core:
        if len(self.cores) == 1:
            return self.cores[0]
        if not self.cores:
            raise ConfigurationError(f"Job {self.name!r} has no scheduler yet. Call scheduler.include(jobs) first.")
        return next((core for core in self.cores if core.registry is running_under.get()), self.cores[-1])

    @property
    def _declared(self) -> Definition | None:
        return self._core.registry.jobs.get(self.name)

    def _run_time_key(self, key: str) -> str:
        if key == "" and (declared := self._declared) is not None and declared.timetable is not None:
            raise edits.declared_in_code(self.name)
        return check_key(key)

    def _encode(self, args: Args | None) -> Raw:
        declared = (registry := self._core.registry).jobs.get(self.name)
        return declared.handler.encode_args(args, registry.provided) if declared else encode_args(args)

    @property
    def _own_rules(self) -> Rules:
        return declared.rules if (declared := self._declared) else edits.ONE_SHOT_RULES

    def _plan(self, timetable: object, args: Args | None, rules: Rules, keep: bool = False) -> Plan:
        zoned = check_timetable(timetable).in_zone(self._core.settings.tz)
        periods.check_fits(self.name, zoned, rules)  # storing checks too, but may come after the caller has returned
        return edits.plan_for(zoned, self._encode(args), keep=keep)

    def _plans(self, schedules: object) -> dict[str, Plan]:
        if not isinstance(schedules, Mapping):
            raise InvalidValue(f"{shown(schedules)} is not a dict. Pass {{key: timetable or (timetable, args)}}.")
        plans, rules = dict[str, Plan](), self._schedules(self._core.namespace).rules()
        without_args = cache(lambda timetable: self._plan(timetable, None, rules))
        for key, entry in schedules.items():
            timetable, args = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, None)
            try:
                plan = without_args(check_timetable(timetable)) if args is None else self._plan(timetable, args, rules)
                plans[self._run_time_key(key)] = plan
            except InvalidValue as error:
                raise InvalidValue(f"For key {shown(key)}: {error}") from None
        return plans

    def _keep_in_step(self, read: Callable[[], object], prune: bool) -> int:
        seen = self._schedules().look()
        return self._put_many(self._plans(result_of(read)), prune, seen)

    def _put_many(self, plans: dict[str, Plan], prune: bool, seen: Mapping[str, object] | None = None) -> int:
        stored = replace(self._schedules(), seen=seen)
        changed = stored.put(plans)
        if prune and (others := stored.keys_but(plans)):
            changed += replace(stored, namespace=self._audit_of_pruning(others)).unschedule(others)
        return changed

    def _request(self, key: str, plan: Plan) -> Request:
        return Request(self.name, key, plan, spread=self._own_rules.spread)

    def _write(self, request: Request, connection: object, directly: Callable[[], int]) -> bool:
        """Make an edit inside the app's transaction, or after it if that is elsewhere, or else now."""
        if connection is None and (transaction := self._core.open_transaction()) is not None:
            if transaction.connection is None:
                transaction.on_commit(directly)
                return True
            connection = transaction.connection
        return bool(directly()) if connection is None else transactions.post(self._core.namespace, connection, request)

    def _schedules(self, namespace: Namespace | None = None, *, key: str | None = None) -> Schedules:
        namespace = namespace or self._core.caught_up(self.name, key)
        return Schedules(namespace, self.name, self._declared, self._core.settings.tz)

    def _audited(self, action: Action, key: str | None, detail: str = "") -> Audited:
        self._core.require_job(self.name)
        namespace = self._core.caught_up(self.name, key)
        return Audited(namespace, action, self.name, None if key is None else check_key(key), detail)

    def _audit_of_pruning(self, keys: list[str]) -> Audited:
        detail = f"pruned {len(keys):,} key(s): {', '.join(map(repr, keys[:20])):.2000}{', ...' if keys[20:] else ''}"
        only_key = keys[0] if len(keys) == 1 else None
        return Audited(self._core.namespace, "remove", self.name, only_key, detail).on_keys(keys)

    def _failures(
        self,
        action: Action,
        key: str | None,
        prefix: str,
        since: datetime | None,
        until: datetime | None,
        cause: str | None,
    ) -> tuple[Audited, list[Unresolved]]:
        """By key, and then oldest first."""
        if not isinstance(cause, str | None) or cause == "":
            raise InvalidValue(f"cause={shown(cause)} is not a cause. Give the `cause` of one of `problems()`.")
        audited, prefix = self._audited(action, key), check_key(prefix)
        first, last = 0 if since is None else to_ms(since, "since"), to_ms(until, "until") if until else NEVER
        every = sorted(failures.unresolved(audited, self.name, audited.lanes().wakes), key=lambda each: each.tick)
        chosen = every if cause is None else causes.having(cause, every)
        of_keys = (each for each in chosen if key in (None, each.tick.key) and each.tick.key.startswith(prefix))
        found = [each for each in of_keys if first <= each.failure.at <= last]
        terms = [
            "all failures" if cause is None else f"failures with the cause {cause!r:.300}",
            prefix and f"of keys that start with {prefix!r}",
            f"since {iso(first)}" if since else "",
        ]
        audited.entry.detail = f"{', '.join(filter(None, terms))}: {len(found):,}"
        return audited.on_keys([each.tick.key for each in found]), found


class Job(StoredJob, Hookable, Generic[Params, Result]):
    """A job declared in code. Calling it calls the plain function, with no scheduler involved."""

    def __init__(self, function: Callable[Params, Result], definition: Definition) -> None:
        update_wrapper(self, function, updated=())
        super().__init__(definition.name, None)
        self.function = function
        self.definition = definition
        self._hooks = definition.hooks
        self.set_ups: list[Callable[[Core], None]] = []
        """What integrations do for each scheduler that adopts it."""

    def __call__(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        return self.function(*args, **kwargs)


def name_of(job: str | StoredJob | None) -> str | None:
    return job.name if isinstance(job, StoredJob) else None if job is None else check_job_name(job)


def check_timetable(timetable: object) -> Timetable:
    if not isinstance(timetable, Timetable):
        raise InvalidValue(f'{shown(timetable)} is not a timetable. Write cron("0 9 * * *"), every("30s") or the like.')
    return timetable


def pause_terms(core: Core, reason: str, until: datetime | Duration | None) -> tuple[int, str]:
    """When a pause ends by itself, and what the audit trail says of it."""
    check_text(reason, "The reason", 500, allow_empty=True)
    if until is None:
        return NEVER, reason
    now = core.namespace.now()
    end = to_ms(until, "until") if isinstance(until, datetime) else now + duration_ms(until, "until")
    if end <= now:
        raise InvalidValue(f"until={iso(end)} is past: it is now {iso(now)}. Give a later time, or a duration.")
    return end, f"until {iso(end)}: {reason}" if reason else f"until {iso(end)}"


def _time_or_period(value: Any, name: str) -> int | Period:
    return check_period(value) if isinstance(value, Period | str) else to_ms(value, name)


def _in_order(first: int, last: int) -> tuple[int, int]:
    if first > last:
        raise InvalidValue(f"The range starts at {iso(first)}, after its end at {iso(last)}. Swap them.")
    return first, last


def _unique_key() -> str:
    # The time comes first, so that new keys land together in a store's index and keep it compact.
    return f"{time_ns() // 1_000_000:011x}{os.urandom(8).hex()}"


def _keeps(if_exists: IfExists) -> bool:
    return check_choice(if_exists, "if_exists", ("replace", "keep")) == "keep"


def zone_of(time: datetime, default: str) -> str:
    assert time.tzinfo is not None
    try:
        return zone_name(time.tzinfo)
    except InvalidValue:  # a tzinfo with no name still gives the right instant
        return default
