"""Rows for skipped ticks: each must stand for exactly the ticks that it counts, and give their true reason."""

from math import inf

from tests.simulation.ledger.forms import DAY

WEEK = 7 * DAY
GIVING_UP = ("dismissed", "unscheduled", "replaced", "cancelled")


def record(account, row, possible_rules, ledger):
    first = account.find(row.at, row.is_trigger)
    if row.reason == "dismissed" and first.owed_row != "dismissed" and _may_lapse(account, first, ledger.now):
        account.resolve(first, ledger.now)
        first.endings.append(row.reason)
        return
    if row.reason in GIVING_UP:
        _give_up(account, first, row, ledger.now)
        return
    ticks = [tick for tick in account if row.at <= tick.at <= row.last and _waits_for_a_word(tick)]
    if first.origin == "once" and first.wants == "schedule" and not first.is_taken and row.reason == "lookback":
        ticks, first.wants = [first], None
    assert len(ticks) == row.ticks and first in ticks, f"{row} stands for {ticks}"
    for tick in ticks:
        assert any(_may_skip(account, tick, row, rules) for rules in possible_rules), f"{row} has no cause: {tick}"
        reasons = _true_reasons(account, tick, row, ledger)
        assert row.reason in reasons, f"{row} should give one of {sorted(reasons)}: {tick}"
        tick.wants, tick.owed_row = None if tick.is_due else tick.wants, None
        tick.endings.append(row.reason)


def _may_lapse(account, tick, now):
    """A failure that no later tick could end is a problem for a week, unless it is held."""
    if tick.problem is None or tick is account.held_by or now < tick.problem.since + WEEK:
        return False
    had_no_timetable = any(each.meets(tick.problem.since, now) for each in account.had_no_timetable)
    return tick.origin in ("once", "request") or had_no_timetable


def _waits_for_a_word(tick):
    """A run may end between the commit of an `unschedule` and its being applied, and skip what that would."""
    is_unscheduled = tick.owed_row == "unscheduled" and tick.origin == "timetable" and not tick.is_taken
    return tick.is_due or tick.owed_row == "overtaken" or is_unscheduled


def _give_up(account, first, row, now):
    ticks = [first]
    if row.ticks > 1:
        alike = (tick for tick in account if (tick.origin, tick.batch) == (first.origin, first.batch))
        ticks = [each for each in alike if row.at <= each.at <= row.last and each.owed_row and not each.is_taken]
    assert len(ticks) == row.ticks, f"{row} stands for {ticks}"
    for tick in ticks:
        assert row.reason in (tick.owed_row, *tick.allowed_rows), f"nobody gave up on it, despite {row}: {tick}"
        if row.reason not in ("dismissed", "cancelled"):
            assert not tick.has_succeeded, f"{row} is for a tick that has succeeded"
            tick.wants = tick.wants if tick.is_manual and row.reason == "replaced" else None
            account.resolve(tick, now)
        if tick.owes_two_rows:
            tick.owes_two_rows = False
        else:
            tick.owed_row, tick.allowed_rows = None, set()
        tick.endings.append(row.reason)


def _overtaken_at(account, tick):
    later = (each for each in account if each.at > tick.at and each.origin == "timetable")
    return min((each.fell_due_at for each in later), default=inf)


def _may_skip(account, tick, row, rules):
    due, runs = tick.fell_due_at, account.runs + account.lost_runs
    late = row.written_at - due
    if row.reason == "lookback":
        return late > (rules.lookback or inf)
    if rules.missed == "all":
        return row.reason == "paused" and bool(account.suspensions_of(tick))
    return (
        _overtaken_at(account, tick) <= row.written_at
        or late > (rules.lookback or inf)
        or any(pause.since < due <= pause.until and not pause.catch_up for pause in account.pauses)
        or (rules.missed == "skip" and (late > rules.grace or any(run.meets(due, due) for run in runs)))
    )


def _true_reasons(account, tick, row, ledger):
    """What stood in its way at some time between its own and the next tick's."""
    chance = tick.fell_due_at, min(_overtaken_at(account, tick), row.written_at)
    obstacles = {
        "paused": account.pauses,
        "held": account.holds,
        "busy": account.runs + (account.lost_runs if row.ticks == 1 else []),
        "missed": ledger.downtimes + account.unserved,
    }
    reasons = {reason for reason, stretches in obstacles.items() if any(each.meets(*chance) for each in stretches)}
    # A tick that an edit put in the past had no chance, and a backlog that `missed="all"` built up keeps no reasons.
    has_backlog = any(each.meets(tick.at, row.written_at) for each in ledger.keeping_all[account.job])
    has_lost_its_turn = any(run.since == tick.at for run in account.runs)  # to a run that started in its millisecond
    has_no_reason = tick.at < tick.known_at or has_backlog or has_lost_its_turn
    return reasons | {"lookback"} | ({"missed"} if has_no_reason else set())
