"""What workers do to the ledger: each choice, start and end must be one that the manual allows."""

from tests.simulation.ledger.accounts import Problem, Stretch
from tests.simulation.ledger.forms import Period

REPORTED_WITHIN = 5000
"""How long a tick that ran apart may take to tell its schedule that it has failed."""


def claim(account, rules, now):
    """Unless `missed="all"`, retries stop when the next tick is due."""
    if rules.missed != "all" and not account.is_paused and account.next_due <= now:
        for tick in account:
            if tick.wants == "retry" and tick.is_unfinished:
                give_up(account, tick, rules, now)


def take(account, tick, rules, now, *, apart):
    """A worker has chosen a tick. It starts at once, or from a record of its own, or when a handler fits its args."""
    assert tick.wants, f"it is not to run, or not again: {tick}"
    if tick.wants == "schedule" and not tick.is_taken:
        assert not account.is_paused, f"it was chosen in a pause: {tick}"
        if held := account.held_by:
            assert held.is_apart and now <= held.problem.since + REPORTED_WITHIN, f"{tick} ran past the hold of {held}"
        assert not any(each.is_unfinished for each in account), f"it did not wait for an earlier tick: {tick}"
        if tick.origin == "timetable":
            _apply_missed(account, tick, rules, now)
        assert now - tick.fell_due_at <= (rules.lookback or now), f"it is past the lookback: {tick}"
    if tick.wants in ("schedule", "backfill") and not tick.is_taken:
        tick.period = tick.due.period if tick.due and rules.has_periods else None
    if apart and not tick.is_apart:
        tick.args = account.args if tick.due_args is None else tick.due_args
    tick.is_taken, tick.is_apart = True, apart


def _apply_missed(account, tick, rules, now):
    others = [each for each in account if each.is_due and each is not tick]
    if rules.missed == "all":
        assert not account.suspensions_of(tick), f"it fell in a suspension: {tick}"
    else:
        due = tick.fell_due_at
        assert all(each.at < tick.at for each in others), f"a newer tick was due: {tick}"
        assert now - due <= rules.grace or rules.missed != "skip", f"it is past the grace: {tick}"
        fell_in = [pause for pause in account.pauses if pause.since < due <= pause.until and not pause.catch_up]
        assert not fell_in or tick.known_at > fell_in[0].until, f"it fell in a pause: {tick}"
    for each in others:
        if each.at < tick.at:
            each.wants, each.owed_row = None, "overtaken"


def misfit(account, tick, rules, now, *, apart):
    """It waits for a handler that fits, but for a retry whose args no edit of the schedule could mend."""
    take(account, tick, rules, now, apart=apart)
    if tick.wants == "retry" and account.timeline.form and tick.args not in (None, account.args) and not apart:
        tick.wants, tick.rules, tick.run, tick.failures = None, rules, Stretch(now), rules.retries
    else:
        account.unserved.open(now)


def start(account, tick, run, fits, rules, now, *, apart, has_pruned):
    cause, args = run.cause, run.args
    assert cause == tick.wants, f"it started as a {cause}: {tick}"
    assert now >= max(0 if tick.is_early else tick.at, tick.not_before), f"it started early: {tick}"
    assert tick.is_manual or not account.is_paused, f"it started in a pause: {tick}"
    assert apart or not any(each.run and not each.is_apart for each in account), f"it overlaps: {tick}"
    take(account, tick, rules, now, apart=apart)
    _check_period(account, tick, run.period and Period(run.period.unit, run.period.start))
    expected = account.args_of(tick, rules, fits)
    assert args == expected or (cause == "retry" and has_pruned), f"it has the args {args}, not {expected}: {tick}"
    tick.args_on_record = args if args != expected else account.own_args_of(tick)
    tick.wants, tick.args, tick.rules, tick.run = None, args, rules, Stretch(now)
    if not apart:
        account.runs.append(tick.run)


def _check_period(account, tick, period):
    """A tick that began before its job had periods may get one later."""
    assert period == tick.period or (tick.period is None and tick.is_taken), (
        f"it is for {period}, not {tick.period}: {tick}"
    )
    tick.period = period


def end(account, tick, row, rules, now):
    """`rules` are those of the worker that records it."""
    assert tick.run is not None, f"{row} is for a tick that is not running: {tick}"
    if row.status == "lost":
        account.lost_runs.append(Stretch(tick.run.since, now))
        tick.args = tick.args_on_record
    tick.run.until, tick.run = min(tick.run.until, now), None
    tick.endings.append(row.status)
    tick.ended_at = now
    if row.status == "succeeded":
        tick.succeeded_in = account.timeline.form and account.timeline.form.zone
        assert tick.endings.count("succeeded") == 1, f"it has succeeded twice: {tick}"
        account.resolve(tick, now)
        _supersede(account, tick, rules)
    elif row.status == "failed":
        _fail(account, tick, rules, now)
    elif "at_most_once" in (rules.delivery, tick.rules.delivery):
        give_up(account, tick, rules, now)
    else:
        tick.wants, tick.not_before = "takeover", now


def _fail(account, tick, rules, now):
    tick.failures += 1
    tick.wants, tick.not_before, tick.is_manual = "retry", now + rules.backoff, False
    gives_way = rules.missed != "all" and tick.is_unfinished and tick.not_before >= account.next_due
    if tick.failures > rules.retries or tick.is_final or gives_way:
        give_up(account, tick, rules, now)
    elif rules.missed == "all" and tick.is_unfinished:
        account.unserved.insert(0, Stretch(now, tick.not_before))


def give_up(account, tick, rules, now):
    tick.wants = None
    if tick.is_final:
        return
    holds = rules.on_failure == "hold" and tick.origin != "trigger"
    tick.problem = Problem(now)
    _supersede(account, tick, rules)
    if tick.origin == "trigger" or not (holds or rules.missed == "all"):  # another's end may be reported after this one
        others = (each for each in account if each.is_apart and each is not tick)
        tick.problem.may_end = any(now - each.ended_at <= REPORTED_WITHIN for each in others)
    if holds and account.held_by is None:
        account.held_by = tick
        account.holds.open(now)


def _supersede(account, tick, rules):
    """A schedule's next success ends its problem, and its next failure replaces it; but not under "all" or a hold."""
    reporters = account.live_rules if tick.is_apart else ()  # any of them may tell its schedule
    all_stay = all(each.missed == "all" for each in (rules, *reporters))
    for other in account:
        if other is not tick and other.problem and other is not account.held_by and other.rules is not None:
            is_past_it = not tick.has_succeeded or tick.at >= other.at
            was_open = not other.problem.may_end
            other.problem.may_end |= (is_past_it and not all_stay) or other.origin == "trigger"
            if other.problem.may_end and account.timeline.form is None and other.origin != "trigger":
                other.allowed_rows.add("replaced")
                other.problem.needs_row |= was_open and tick.origin == other.origin == "once"
