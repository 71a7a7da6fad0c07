"""What a backfill must offer, what it must not, and what it does to the ledger."""

from tests.simulation.ledger.forms import DAY, HOUR


def check_offer(account, first, last, offered):
    timeline, is_stopped = account.timeline, account.is_paused or account.held_by is not None
    for tick in account:
        if first <= tick.at <= last and tick.origin in ("timetable", "backfill") and tick.at not in offered:
            assert not (tick.is_due and is_stopped), f"it waits behind a pause or a hold, and is left out: {tick}"
            if tick.known_at > timeline.stored_at and timeline.past_tick(tick.at) and not tick.owed_row:
                is_done = tick.has_succeeded or account.is_done(tick.work) or _may_seem_done(account, tick.at)
                assert is_done or tick.wants or tick.run, f"the backfill leaves out {tick}"
    for at in offered:
        name = account.id_of(at)
        tick, due = account.ticks.get(name), timeline.past_tick(at)
        assert first <= at <= last and (due or (tick and tick.is_due)), f"{name} is no tick to backfill"
        if tick is not None:
            assert not tick.has_succeeded, f"it has succeeded, yet it is offered: {tick}"
            assert tick.run is None and (tick.wants is None or tick.is_due), f"it is on its way already: {tick}"
        for done in (each for each in account if due and due.work and each.work == due.work and each.has_succeeded):
            assert _is_far(timeline.form, at, done.at), f"{name} is offered, but its work was done by {done}"


def queue(account, offered, now):
    batch = object()
    for at in offered:
        tick = account.ticks.get(account.id_of(at))
        tick = tick or account.add(at, "backfill", now, work=account.timeline.past_tick(at).work)
        tick.origin, tick.wants, tick.batch, tick.args, tick.failures = "backfill", "backfill", batch, None, 0
        tick.is_manual, tick.is_taken, tick.is_apart, tick.is_final = True, False, False, False
        tick.not_before, tick.allowed_rows = now, set()


# A known gap: a row has no zone, so the product takes a success under an earlier timetable for the tick nearest to it.


def _is_far(form, at, succeeded_at):
    """Whether another of a daily timetable's ticks may be the nearer one, or this zone puts it in another period."""
    if form.kind == "daily":
        return len(form.times) > 1 or abs(at - succeeded_at) >= 11 * HOUR
    is_in_period = form.period_of(form.wall(succeeded_at)) == form.period_of(form.wall(at))
    has_neighbour = form.instant(form.slot_after(succeeded_at - 26 * HOUR)) <= succeeded_at + 26 * HOUR
    return abs(at - succeeded_at) > 26 * HOUR and (has_neighbour or not is_in_period)


def _may_seem_done(account, at):
    timeline, reach = (
        account.timeline,
        {"monthly": 31 * DAY, "weekly": 7 * DAY}.get(account.timeline.form.kind, 26 * HOUR),
    )
    near = (each for each in account if each.has_succeeded and abs(each.at - at) <= reach)
    return timeline.form.has_slots and any(not timeline.past_tick(each.at) for each in near)
