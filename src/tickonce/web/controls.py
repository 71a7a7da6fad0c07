"""The API's controls."""

from collections.abc import Callable
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Final, TypeVar

from fastapi import APIRouter, Depends, Header, HTTPException, Request
from msgspec import json

from tickonce import InvalidValue, Scheduler, acting_as, rescheduling
from tickonce.diagnosis import pauses_over, refuse_forgotten_key, skipped_by_resuming
from tickonce.policy.formats import Action
from tickonce.policy.names import parse_run_id
from tickonce.values.checks import shown
from tickonce.values.times import Duration, from_ms
from tickonce.web import models
from tickonce.web.access import actor_of
from tickonce.web.dependencies import Client, JobName, RunId
from tickonce.web.receipts import Receipts

MOST_TICKS: Final = 1000
MOST_RUN_IDS: Final = 100

_KEY: Final = "Any unique text. A request that repeats it within a day gets the first answer, and changes nothing."
_STILL_PAUSED: Final = {"key": "its own pause", "job": "the pause of its job", "all": "the pause of all jobs"}

Answer = TypeVar("Answer", bound=models.Answer)


class _Caller:
    """Uses a control in the caller's name, and only once for each `Idempotency-Key`."""

    def __init__(self, request: Request, body: bytes, key: str | None) -> None:
        self._scheduler: Scheduler = request.app.state.scheduler
        self._receipts: Receipts = request.app.state.receipts
        self._name, self._key = actor_of(request), key
        self._request = _digest(request.scope["route"].name, request.path_params, body)

    def does(
        self, action: Action, job: str | None, kind: type[Answer], act: Callable[[], Answer], *, dry_run: bool = False
    ) -> Answer:
        def has_acted(since: int) -> bool:
            # A control's audit entry is written with its edit. The second allows for our estimate of the store's time.
            return bool(self._scheduler.audit(job, action=action, since=from_ms(since - 1000), limit=1))

        with acting_as(self._name):
            if self._key is None or dry_run:
                return act()
            namespace, key = self._scheduler.core.namespace, _digest(self._name, self._key)
            answer = self._receipts.once(namespace, key, self._request, lambda: act().model_dump_json(), has_acted)
        return kind.model_validate_json(answer)

    def changes(self, action: Action, job: str | None, act: Callable[[], bool]) -> models.Changed:
        return self.does(action, job, models.Changed, lambda: models.Changed(changed=act()))


def _digest(*parts: object) -> str:
    return sha256(json.encode(parts)).hexdigest()[:32]


async def _caller(
    request: Request, idempotency_key: Annotated[str | None, Header(max_length=255, description=_KEY)] = None
) -> _Caller:
    if request.query_params:  # ignoring `?key=acme` would pause every key
        raise HTTPException(422, "Controls take no query parameters. Send the values as a JSON body.")
    return _Caller(request, await request.body(), idempotency_key or None)


Caller = Annotated[_Caller, Depends(_caller)]

router = APIRouter()


@router.post("/api/jobs/{name:path}/trigger")
def trigger_job(
    scheduler: Client, caller: Caller, name: JobName, order: models.Trigger = models.Trigger()
) -> models.Triggered:
    """Run a job now, behind any current run and even if it is paused."""

    def trigger() -> models.Triggered:
        return models.Triggered(run_id=scheduler[name].trigger(_key_of(scheduler, name, order)))

    return caller.does("trigger", name, models.Triggered, trigger)


@router.post("/api/jobs/{name:path}/pause", response_model_exclude_none=True)
def pause_job(scheduler: Client, caller: Caller, name: JobName, order: models.Pause = models.Pause()) -> models.Changed:
    """Stop ticks from starting, in the whole cluster. Runs under way finish."""
    until = _end_of_pause(order.until)
    return caller.changes("pause", name, lambda: scheduler[name].pause(order.key, reason=order.reason, until=until))


@router.post("/api/jobs/{name:path}/resume", response_model_exclude_none=True)
def resume_job(
    scheduler: Client, caller: Caller, name: JobName, order: models.Resume = models.Resume()
) -> models.Changed:
    """Undo a pause with the same key. A held schedule needs a retry or a dismissal instead."""

    def resume() -> models.Changed:
        job = scheduler[name]
        skips = "" if order.catch_up else skipped_by_resuming(scheduler, name, order.key, catch_up=order.catch_up)
        changed = job.resume(order.key, catch_up=order.catch_up)
        holds = [_STILL_PAUSED[pause.scope] for pause in pauses_over(scheduler, name, order.key or "")]
        if (schedule := job.get(order.key or "")) and schedule.held:
            holds.append("a failed tick, which needs a retry or a dismissal")
        still = f"It is still stopped by {', and by '.join(holds)}." if holds else ""
        return models.Changed(changed=changed, note=f"{still} {skips}".strip() or None)

    return caller.does("resume", name, models.Changed, resume)


@router.post("/api/pause_all", response_model_exclude_none=True)
def pause_all(scheduler: Client, caller: Caller, order: models.PauseAll = models.PauseAll()) -> models.Changed:
    """Pause every job."""
    until = _end_of_pause(order.until)
    return caller.changes("pause", None, lambda: scheduler.pause_all(reason=order.reason, until=until))


@router.post("/api/resume_all", response_model_exclude_none=True)
def resume_all(scheduler: Client, caller: Caller, order: models.ResumeAll = models.ResumeAll()) -> models.Changed:
    """Undo `pause_all`. Pauses of single jobs and keys stay."""
    return caller.changes("resume", None, lambda: scheduler.resume_all(catch_up=order.catch_up))


@router.post("/api/jobs/{name:path}/backfill")
def backfill_job(scheduler: Client, caller: Caller, name: JobName, order: models.Backfill) -> models.Backfilled:
    """Run past ticks in order, leaving out those that succeeded."""

    def backfill() -> models.Backfilled:
        ticks = scheduler[name].backfill(order.start, order.end, order.key, rerun=order.rerun, dry_run=order.dry_run)
        return models.Backfilled(count=len(ticks), ticks=ticks[:MOST_TICKS])

    return caller.does("backfill", name, models.Backfilled, backfill, dry_run=order.dry_run)


@router.post("/api/jobs/{name:path}/cancel_backfill")
def cancel_backfill(
    scheduler: Client, caller: Caller, name: JobName, order: models.CancelBackfill = models.CancelBackfill()
) -> models.Cancelled:
    """Drop the ticks of a backfill that have not started."""

    def cancel() -> models.Cancelled:
        return models.Cancelled(
            count=scheduler[name].cancel_backfill(_key_of(scheduler, name, order), order.start, order.end)
        )

    return caller.does("backfill", name, models.Cancelled, cancel)


@router.post("/api/jobs/{name:path}/reschedule")
def reschedule_job(scheduler: Client, caller: Caller, name: JobName, order: models.Reschedule) -> models.Rescheduled:
    """Give a schedule another timetable. One in code is overridden until the code declares another."""

    def reschedule() -> models.Rescheduled:
        key = _key_of(scheduler, name, order)
        change = rescheduling.preview(scheduler, name, key, order.timetable, order.tz)
        changed = not order.dry_run and scheduler[name].reschedule(change.given, key)
        return models.Rescheduled.model_validate({"changed": changed, **change._asdict()})

    return caller.does("reschedule", name, models.Rescheduled, reschedule, dry_run=order.dry_run)


@router.post("/api/jobs/{name:path}/retry_failed")
def retry_failed(
    scheduler: Client, caller: Caller, name: JobName, order: models.Failures = models.Failures()
) -> models.Resolved:
    """Retry every unresolved failure of a job that is not on its way already."""
    return _in_bulk(caller, "retry", name, scheduler[name].retry_failed, order)


@router.post("/api/jobs/{name:path}/dismiss_failed")
def dismiss_failed(
    scheduler: Client, caller: Caller, name: JobName, order: models.Failures = models.Failures()
) -> models.Resolved:
    """Give up on every unresolved failure of a job."""
    return _in_bulk(caller, "dismiss", name, scheduler[name].dismiss_failed, order)


@router.post("/api/runs/{run_id:path}/retry", response_model_exclude_none=True)
def retry_run(scheduler: Client, caller: Caller, run_id: RunId) -> models.Changed:
    """Run a tick that ended badly again, with its id and args."""
    return caller.changes("retry", parse_run_id(run_id).job, lambda: scheduler.retry(run_id))


@router.post("/api/runs/{run_id:path}/dismiss", response_model_exclude_none=True)
def dismiss_run(scheduler: Client, caller: Caller, run_id: RunId) -> models.Changed:
    """Give up on a tick that failed or was lost. Its problem and its hold end."""
    return caller.changes("dismiss", parse_run_id(run_id).job, lambda: scheduler.dismiss(run_id))


@router.post("/api/runs/{run_id:path}/abort", response_model_exclude_none=True)
def abort_run(scheduler: Client, caller: Caller, run_id: RunId) -> models.Changed:
    """Cancel a run wherever it is, or drop one that waits, with no retry."""
    return caller.changes("abort", parse_run_id(run_id).job, lambda: scheduler.abort(run_id))


def _key_of(scheduler: Scheduler, name: str, order: models.Keyed) -> str:
    if "key" not in order.model_fields_set:
        for job in scheduler.jobs([name], recent=0):
            refuse_forgotten_key(scheduler, job, '"key"')
    return order.key


def _in_bulk(
    caller: _Caller, action: Action, job: str, control: Callable[..., list[str]], order: models.Failures
) -> models.Resolved:
    def resolve() -> models.Resolved:
        run_ids = control(order.prefix, order.since, order.dry_run, until=order.until, cause=order.cause, key=order.key)
        return models.Resolved(count=len(run_ids), run_ids=run_ids[:MOST_RUN_IDS])

    return caller.does(action, job, models.Resolved, resolve, dry_run=order.dry_run)


def _end_of_pause(until: float | str | None) -> datetime | Duration | None:
    if not isinstance(until, str) or "-" not in until[1:]:
        return until
    try:
        return datetime.fromisoformat(until)
    except ValueError:
        raise InvalidValue(f'until={shown(until)} is not a time. Write 2027-01-05T03:11:00Z, or "30m".') from None
