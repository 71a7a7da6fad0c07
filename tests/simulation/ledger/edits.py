"""What people, the app and deploys do to the ledger, by the reference. `answer` is what the product said."""

from tests.simulation.ledger.accounts import Problem
from tests.simulation.ledger.forms import DAY, HOUR, MINUTE


def schedule(account, form, args, rules, now):
    if account.timeline.form is None:
        for tick in account:
            if tick.origin == "once" and tick.wants == "schedule":
                is_moved = form.kind == "at" and tick.at > now - MINUTE and not tick.is_taken
                drop(tick, "replaced", silently=is_moved)
            elif tick.origin in ("once", "trigger", "request"):  # its retries and its hold may go
                tick.allowed_rows.add("replaced")
    account.args = args
    retime(account, form, rules, now)


def refuse(account, args, now):
    """A request from a transaction has turned out to be impossible."""
    account.add(now, "request", now, args=args, problem=Problem(now, stays=True), owed_row="failed")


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
    account.one_shot = form.ms if is_one_shot else None
    account.timeline.change(
        None if is_one_shot else form, now, keeps_all=rules.missed == "all", is_rollback=is_rollback
    )
    if account.timeline.form is None:
        account.had_no_timetable.open(now)
    else:
        account.had_no_timetable.close(now)
    account.catch_up(now)
    for tick in account:
        if not tick.is_apart:  # a retry that waits comes no later than the new timetable's first tick
            tick.not_before = min(tick.not_before, account.next_due)


def chain(account, tick, next_at, now):
    """A one-shot's handler has named its next tick."""
    if account.next_due == float("inf") and not tick.is_final:
        account.one_shot = max(next_at, *(each.at + 1 for each in account if each.has_succeeded))
        account.catch_up(now)


def unschedule(account, now):
    for tick in account:
        if tick.run is not None:
            tick.is_final = True
            tick.allowed_rows.add("unscheduled")
        elif tick.origin == "request" and not tick.is_taken and not tick.wants:
            tick.allowed_rows.add("unscheduled")
            continue
        elif tick.wants or tick.problem:
            drop(tick, "unscheduled")
        account.resolve(tick, now)
    account.one_shot, account.args = None, {}
    account.timeline.change(None, now, keeps_all=False, is_rollback=False)
    account.timeline.last = None
    account.had_no_timetable.open(now)
    account.own_pauses.close(now)


def drop(tick, reason, *, silently=False):
    tick.wants, tick.owed_row = None, None if silently else reason
    tick.allowed_rows.add(reason)


def trigger(account, answer, now):
    if (waiting := account.ticks.get(answer)) is not None:
        assert waiting.wants == "trigger", f"the trigger was merged with one that has started: {waiting}"
    else:
        tick = account.add(now, "trigger", now, wants="trigger", is_manual=True)
        assert tick.id == answer, f"the trigger was named {answer}"


def retry(tick, answer, now):
    is_idle = tick.run is None and tick.wants is None
    assert answer or not (tick.problem and is_idle), f"an unresolved failure cannot be retried: {tick}"
    if answer:
        assert not tick.has_succeeded and tick.run is None, f"it is to run again: {tick}"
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


def backfill(account, first, last, answer, now):
    is_stopped = account.is_paused or account.held_by is not None
    for tick in account:
        has_no_run_coming = (tick.is_due and is_stopped) or not (tick.wants or tick.run or tick.owed_row)
        is_current = tick.known_at > account.timeline.stored_at and account.timeline.past_tick(tick.at)
        if first <= tick.at <= last and tick.origin in ("timetable", "backfill") and has_no_run_coming and is_current:
            is_done = (
                tick.has_succeeded or account.is_done(tick.work) or (not tick.is_due and is_unclear(account, tick))
            )
            assert is_done or tick.at in answer, f"the backfill leaves out {tick}"
    batch = object()
    for at in answer:
        tick, due = account.ticks.get(account.id_of(at)), account.timeline.past_tick(at)
        assert first <= at <= last and (due or (tick and tick.is_due)), f"{account.id_of(at)} is no tick to backfill"
        tick = tick or account.add(at, "backfill", now, work=due.work)
        is_done = tick.has_succeeded or (account.is_done(tick.work) and not is_unclear(account, tick))
        assert not is_done, f"its work is done, yet it is to run: {tick}"
        assert tick.run is None and (tick.wants is None or tick.is_due), f"it is on its way already: {tick}"
        tick.origin, tick.wants, tick.batch, tick.args, tick.failures = "backfill", "backfill", batch, None, 0
        tick.is_manual, tick.is_taken, tick.is_apart, tick.is_final = True, False, False, False
        tick.not_before, tick.allowed_rows = now, set()


def is_unclear(account, tick):
    """A known gap: a row has no zone, so a success under an earlier timetable counts for the tick nearest to it.

    That is the wrong one if the times have moved by over half the space between two ticks.
    """
    timeline, form = account.timeline, account.timeline.form
    earlier = [each for each in account if each.has_succeeded and each.known_at <= timeline.stored_at]
    is_dense = form.kind == "daily"
    return any(
        abs(each.at - tick.at) <= (26 * HOUR if is_dense else 31 * DAY)
        and (each.work != tick.work or (is_dense and abs(each.at - tick.at) >= 11 * HOUR) or len(form.times) > 1)
        for each in earlier
        if form.has_slots and not timeline.past_tick(each.at)
    )
