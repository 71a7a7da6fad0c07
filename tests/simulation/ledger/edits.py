"""What people, the app and deploys do to the ledger, by the reference. `answer` is what the product said."""

from tests.simulation.ledger.accounts import Problem
from tests.simulation.ledger.forms import MINUTE


def schedule(account, form, args, rules, now):
    if not account.has_pending_one_shot or account.first_call == float("inf"):
        account.first_call = now
    if account.timeline.form is None:
        for tick in account:
            if tick.origin == "once" and tick.wants == "schedule":
                is_moved = form.kind == "at" and tick.at > now - max(rules.grace, MINUTE) and not tick.is_taken
                drop(tick, "replaced", silently=is_moved or (form.kind == "at" and form.ms == tick.at))
            elif tick.origin in ("once", "trigger", "request") or tick.at < account.unscheduled_at:
                tick.allowed_rows.add("replaced")  # its retries and its hold may go
    if args != account.args:
        keep_due_args(account, rules)
    account.args = args
    retime(account, form, rules, now)


def keep_due_args(account, rules):
    """Under `missed="all"`, a tick keeps the args that it fell due with."""
    keeps = rules.missed == "all" and account.timeline.form is not None
    for tick in account:
        is_due = tick.wants == "schedule" or (tick.wants == "trigger" and tick.is_early)
        if keeps and tick.due_args is None and (is_due or tick.is_borrowed):
            tick.due_args = account.args
        elif tick.is_taken and not (keeps and is_due):
            tick.due_args = None


def refuse(account, args, now):
    """A request from a transaction has turned out to be impossible."""
    account.add(now, "request", now, args=args, problem=Problem(now), owed_row="failed")


def declare(account, form, rules, now, *, is_rollback):
    for tick in account:
        if tick.origin == "once" and tick.wants == "schedule" and not tick.is_taken:
            is_at = form is not None and form.kind == "at"
            if not is_at or form.ms != tick.at:
                drop(tick, "replaced", silently=is_at and tick.at > now - rules.grace)
    earlier = account.ticks.get(account.id_of(form.ms)) if form is not None and form.kind == "at" else None
    has_begun = earlier is not None and (earlier.is_taken or earlier.wants)
    retime(account, None if has_begun else form, rules, now, is_rollback=is_rollback)


def retime(account, form, rules, now, *, is_rollback=False):
    is_one_shot = form is not None and form.kind == "at"
    if form is not None and form == account.timeline.form:
        return
    account.one_shot, account.edited_at = form.ms if is_one_shot else None, now
    account.timeline.change(None if is_one_shot else form, rules, now, is_rollback=is_rollback)
    if account.timeline.form is None:
        account.had_no_timetable.open(now)
    else:
        account.had_no_timetable.close(now)
    account.catch_up(now)


def chain(account, tick, next_at, now):
    """A one-shot's handler has named its next tick."""
    if account.next_due == float("inf") and not tick.is_final:
        account.one_shot = max(next_at, *(each.at + 1 for each in account if each.has_succeeded))
        account.edited_at, account.first_call = now, float("inf")
        account.catch_up(now)


def unschedule(account, rules, now, *, is_request):
    may_end_first = is_request and any(tick.run for tick in account)  # and so take an earlier failure's place
    for tick in account:
        if tick.is_borrowed:
            tick.owe_again()
        if tick.run is not None:
            tick.is_final = True
            tick.allowed_rows.add("unscheduled")
        elif tick.origin == "request" and not tick.is_taken and not tick.wants:
            tick.allowed_rows.add("unscheduled")
            continue
        elif tick.wants or tick.problem:
            tick.owes_two_rows = tick.problem is not None and tick.wants == "backfill" and not tick.is_taken
            drop(tick, "unscheduled", silently=may_end_first and not tick.wants and tick is not account.held_by)
        account.resolve(tick, now)
    account.one_shot, account.args, account.unscheduled_at = None, {}, now
    account.timeline.change(None, rules, now, is_rollback=False)
    account.timeline.leave(rules, is_running=any(tick.run and not tick.is_apart for tick in account))
    account.had_no_timetable.open(now)
    account.own_pauses.close(now)


def drop(tick, reason, *, silently=False):
    tick.wants, tick.owed_row = None, None if silently else reason
    tick.allowed_rows.add(reason)


def trigger(account, answer, rules, now):
    """`answer` is None if it was refused."""
    if waiting := next((tick for tick in account if tick.wants == "trigger" and not tick.is_apart), None):
        tick = waiting
    elif rules.once_per and account.timeline.form:
        if tick := _tick_of_this_period(account, now):
            tick.wants, tick.period, tick.is_manual, tick.is_taken = "trigger", tick.due.period, True, True
            tick.is_early = True
    else:
        tick = account.add(now, "trigger", now, wants="trigger", is_manual=True)
    assert answer == (tick and tick.id), f"the trigger was named {answer}, and not as {tick}"


def _tick_of_this_period(account, now):
    """With none left, the trigger counts as the period's tick. None if the period has had one."""
    timeline = account.timeline
    period = timeline.period_of(timeline.form.wall(now))
    if owed := next((tick for tick in account if tick.is_due and tick.due.period == period), None):
        return owed
    if (due := timeline.take_early(period)) is None and not timeline.has_had(period):
        timeline.note(due := timeline.due(now, timeline.form.wall(now)))
    return due and account.add(due.at, "timetable", now, due=due)


def retry(account, tick, answer, now):
    is_idle = tick.run is None and tick.wants is None
    assert answer or not (tick.problem and is_idle), f"an unresolved failure cannot be retried: {tick}"
    if answer:
        assert not tick.has_succeeded and tick.run is None, f"it is to run again: {tick}"
        account.retried_at = now
        if is_idle:
            tick.wants, tick.failures, tick.is_apart, tick.is_final = "retry", 0, False, False
        tick.is_manual, tick.is_taken, tick.not_before, tick.allowed_rows = True, True, now, set()


def dismiss(account, tick, answer, now):
    is_idle = tick.run is None and tick.wants is None
    if not answer:
        assert tick.wants != "retry" and not (tick.problem and is_idle), f"it cannot be dismissed: {tick}"
        return
    assert tick.problem or tick.wants == "retry", f"there was nothing to dismiss: {tick}"
    tick.owed_row, tick.wants = "dismissed", None if tick.wants == "retry" else tick.wants
    account.resolve(tick, now)
