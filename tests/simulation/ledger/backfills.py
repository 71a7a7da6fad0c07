"""What a backfill must offer, what it must not, and what it does to the ledger."""

from tests.simulation.ledger.forms import Period


def check_offer(account, first, last, offered):
    timeline, is_stopped = account.timeline, account.is_paused or account.held_by is not None
    for tick in account:
        if first <= tick.at <= last and tick.origin in ("timetable", "backfill") and tick.at not in offered:
            assert not (tick.is_due and is_stopped), f"it waits behind a pause or a hold, and is left out: {tick}"
            if (due := timeline.past_tick(tick.at)) and not tick.owed_row:
                others = (each for each in account if each is not tick and _stands_in(each))
                is_covered = any(_does_the_work(each, due, timeline.form) is not False for each in others)
                is_done = tick.has_succeeded or is_covered
                assert is_done or tick.wants or tick.run, f"the backfill leaves out {tick}"
    for at in offered:
        name = account.id_of(at)
        tick, due = account.ticks.get(name), timeline.past_tick(at)
        assert first <= at <= last and (due or (tick and tick.is_due)), f"{name} is no tick to backfill"
        if tick is not None:
            assert not tick.has_succeeded, f"it has succeeded, yet it is offered: {tick}"
            assert tick.run is None and (tick.wants is None or tick.is_due), f"it is on its way already: {tick}"
        if tick is None or not (tick.is_due or tick.problem):  # those are to run in any case
            for other in (each for each in account if each is not tick and _stands_in(each)):
                is_sure = _does_the_work(other, due, timeline.form) and not (other.problem and other.problem.may_end)
                assert not is_sure, f"{name} is offered, but its work is done by {other}"


def _stands_in(tick):
    """Whether it has succeeded, is on its way, or is still to be retried."""
    return tick.origin != "trigger" and bool(tick.has_succeeded or tick.wants or tick.run or tick.problem)


def _does_the_work(tick, due, form):
    """Whether a tick is for the same period as this one, or without a unit, for the same time on the wall clock.

    None if the manual does not say, as for a tick that had no fixed local time.
    """
    if not form.has_slots:
        return False
    if tick.due is None or tick.due.zone is None:
        return None
    if due.period is None:
        is_shifted = form.wall(due.at) != due.wall or form._replace(zone=tick.due.zone).wall(tick.at) != tick.due.wall
        return tick.due.wall == due.wall and (None if is_shifted or tick.succeeded_in != tick.due.zone else True)
    return (tick.period or Period.holding(due.period.unit, tick.due.wall.date())) == due.period


def queue(account, offered, rules, now):
    batch = object()
    for at in offered:
        tick = account.ticks.get(account.id_of(at)) or account.add(at, "backfill", now)
        tick.was_owed = tick.is_due
        if not tick.was_owed:
            tick.due, tick.due_args = account.timeline.past_tick(at), None
        account.timeline.note(tick.due if rules.has_periods else tick.due._replace(period=None))
        tick.origin, tick.wants, tick.batch, tick.failures = "backfill", "backfill", batch, 0
        tick.is_manual, tick.is_taken, tick.is_apart, tick.is_final = True, False, False, False
        tick.not_before, tick.allowed_rows = now, set()


def cancel(account, answer):
    """A retry that a person has asked for stays. A tick that was owed is owed again, or goes on if it has begun."""
    count = 0
    for tick in (each for each in account if each.origin == "backfill"):
        if tick.is_borrowed:
            tick.owe_again()
            count += 1
        elif not tick.was_owed and (tick.wants == "backfill" or (tick.wants == "retry" and not tick.is_manual)):
            tick.wants, tick.owed_row = None, "cancelled"
            count += 1
    assert answer == count, f"{answer} ticks were cancelled, not {count}"
