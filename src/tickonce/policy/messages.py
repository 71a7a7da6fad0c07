"""What letters and reports do to the schedule that they are for. `cluster.delivery` does the reads and writes."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tickonce.policy import codec, failures, steps
from tickonce.policy.draft import Draft
from tickonce.policy.formats import same_tick
from tickonce.policy.records import EarlierFailure, Erased, Letter, Report, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import remember_hold
from tickonce.policy.zones import own_zone
from tickonce.stores.contract import RecordId


def apply(
    target: Draft, messages: Sequence[Draft], earlier_failures: Mapping[RecordId, Draft], rules: Rules, now: int
) -> None:
    """Change the schedule, and leave each message erased, or marked as having to wait. Doing it twice does no harm.

    `messages` are in the order of their keys. They include each letter that the schedule has received and that still
    exists, and if it needs letters, its oldest ones.
    """
    schedule = target.schedule
    if schedule.steps is not None:
        existing = {each.record_key for each in messages}
        schedule.steps.received = tuple(key for key in schedule.steps.received if key in existing)
        schedule.steps.has_letters &= not schedule.needs_letters
    for message in messages:
        body = message.body
        if isinstance(body, Letter) and not steps.receive(schedule, message.record_key, body):
            body.has_to_wait = True
            continue
        if isinstance(body, Report):
            earlier = earlier_failures.get((target.job, codec.failure_key(target.tick_of(body.attempt))))
            if earlier is None or body.failure is None:
                _take_report(target, body, rules, now)
            if earlier is not None:
                _update(earlier, schedule, body)
        message.body = Erased()


def _update(earlier: Draft, schedule: Schedule, report: Report) -> None:
    """A tick that had failed before has run again. If it has failed again, one record is to have the new error."""
    is_in_schedule = schedule.failure is not None and same_tick(schedule.failure, report.attempt)
    if report.failure is None or (is_in_schedule and schedule.is_held):
        earlier.body = Erased()
    elif isinstance(earlier.body, EarlierFailure):
        earlier.body.failure = replace(report.failure, tz=earlier.body.failure.tz)
        if is_in_schedule:
            schedule.failure = None


def _take_report(target: Draft, report: Report, rules: Rules, now: int) -> None:
    schedule, failure = target.schedule, report.failure
    if failure is None and not schedule.has_work and schedule.steps is None:
        return  # it has ended or been removed since, and only a failure is worth a record
    if report.state is not None:
        schedule.state = report.state
    if failure is not None:
        if not schedule.timetable and not schedule.has_work:
            schedule.tz = report.tz
        tz = own_zone(failure.tick, failure.tz or report.tz, schedule.tz)
        failures.record(target, replace(failure, tz=tz), report.attempt.args, rules)
    elif report.has_succeeded:
        earlier = schedule.failure
        failures.succeed(schedule, report.attempt, rules)
        remember_hold(schedule, earlier, rules, now)
