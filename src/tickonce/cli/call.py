"""`tickonce call`."""

import sys
import traceback
from contextlib import closing
from datetime import UTC, datetime
from time import monotonic
from typing import Annotated, Any

import typer
from msgspec import Raw, json
from msgspec.structs import replace

from tickonce import ConfigurationError, InvalidValue, Retry, Run, ScheduleInfo
from tickonce.cli.logs import set_up_logging
from tickonce.cli.options import JobName, Key, read_time
from tickonce.cli.output import complain
from tickonce.cli.target import Target, targeted
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Status, StoredProgress
from tickonce.policy.names import check_key
from tickonce.policy.periods import period_for
from tickonce.policy.records import Schedule
from tickonce.run import RunControl
from tickonce.values.checks import shown
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import to_ms, zone
from tickonce.verdicts import verdict_in
from tickonce.views import Progress
from tickonce.worker.runners.calls import drive
from tickonce.worker.runners.inline import SyncCaller


@targeted
def call(
    target: Target,
    job: JobName,
    *,
    key: Key = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Its tick, in the job's zone. By default, now.")
    ] = None,
    args: Annotated[
        str | None, typer.Option(metavar="JSON", help="Its args. By default, those stored for --key.")
    ] = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger where it raises.")] = False,
) -> None:
    """Run a job's handler here, in the foreground, with no lease and no history."""
    if not target.has_code:
        raise ConfigurationError("It needs the job's code. Name your scheduler with --app app:scheduler.")
    with target.open(create=True) as scheduler, closing(SyncCaller()) as caller:
        registry, now = scheduler.core.registry, datetime.now(UTC)
        definition = registry.jobs[registry.known(job) or ""]
        stored = scheduler[job].get(key) if key is not None else None
        if key and stored is None:
            complain(f"Job {job!r} has no schedule with key {key!r}, so there are no stored args or state.", "yellow")
        timetable = stored.timetable if stored else definition.timetable
        tz = (timetable and timetable.tz) or scheduler.core.settings.tz
        given = stored.args if stored and args is None else _read_args(args)
        encoded = definition.handler.encode_args(given, registry.provided)
        tick = to_ms(read_time(at, "--at", now, zone(tz)) if at else now, "--at")
        schedule = Schedule(timetable=timetable.spec if timetable and timetable.instant is None else "", tz=tz)
        _remember(schedule, stored)
        attempt = (
            Attempt(tick, encoded, worker="call")
            if at
            else Attempt(tick, encoded, None, 0, "trigger", "trigger", worker="call")
        )
        attempt.period = period_for(schedule.span_of(tick), tick, definition.rules) if schedule.timetable else ""
        run = Run(Draft(job, check_key(key or ""), schedule, token=1000 * to_ms(now, "now")), attempt, _Foreground())
        set_up_logging(None)
        values = definition.handler.fit(encoded, registry.provided)
        ran, error = drive(caller.call(replace(definition, capture_logs=None), values, run, registry.arounds))
    if error is None:
        return complain(f"{run.id} succeeded." if ran else f"{run.id} was skipped: its `when` said no.", "dim")
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(verdict := verdict_in(error), Retry):
        complain(f"{run.id} asked for a retry. {verdict}", "yellow")
    else:
        traceback.print_exception(error)
    if pdb:
        from pdb import post_mortem

        post_mortem(error.__traceback__)
    raise typer.Exit(1)


def _read_args(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else json.decode(text, type=dict[str, Any])
    except UNDECODABLE as error:
        raise InvalidValue(f"""--args {shown(text)} is not a JSON object: {error}. Write '{{"name": 1}}'.""") from None


def _remember(schedule: Schedule, stored: ScheduleInfo | None) -> None:
    if stored is not None:
        schedule.state = Raw(json.encode(stored.state))
        schedule.watermark = to_ms(stored.last_success_at, "last_success_at") if stored.last_success_at else None


class _Foreground(RunControl):
    """What a worker would store is only printed."""

    def __init__(self) -> None:
        self._shown_at = 0.0

    def is_stopping(self) -> bool:
        return False

    def cancellation(self) -> Status | None:
        return None

    def save(self, state: Raw) -> None:
        complain(f"Not saved: {shown(json.decode(state))}", "dim")

    def release(self, next_at: int | None) -> bool:
        return True

    def complete_in(self, connection: object) -> None:
        return

    def report(self, progress: StoredProgress) -> None:
        if monotonic() >= self._shown_at + 1:
            self._shown_at = monotonic()
            complain(str(Progress(*progress)), "dim")

    def write(self, output: bytes, exit_code: int | None = None) -> None:
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
