"""What must be true whenever the workers have done all that they can."""

from tests.simulation.ledger.forms import DAY


def check_problems(account, shown, now):
    """`shown` has the ids of the failures that the product reports. Those that were free to end are closed."""
    for tick in account:
        if (problem := tick.problem) is None:
            assert tick.id not in shown, f"it is a problem, but has not failed or is resolved: {tick}"
        elif tick.id not in shown and not tick.wants and not tick.run:
            if problem.may_end:
                assert not problem.needs_row, f"a one-shot's failure has ended without a row: {tick}"
                account.resolve(tick, now)
            else:  # a retry that gives way is stored with the end of the run that it gives way to
                assert any(each.run and each.run.since == problem.since for each in account), f"it is hidden: {tick}"


def check_nothing_waits_in_vain(account, fits, now):
    for tick in account:
        if tick.wants:
            assert _has_to_wait(account, tick, fits, now), f"it should have started: {tick}"
        elif tick.owed_row:  # a claim's skips are stored with the end of the run that it starts
            is_late = tick.owed_row == "overtaken" and any(each.run for each in account)
            assert is_late, f"it has vanished without a row: {tick}"


def _has_to_wait(account, tick, fits, now):
    if now < tick.not_before or (account.is_paused and not tick.is_manual):
        return True
    if tick.is_apart:
        return is_unfit(account, tick, fits)
    others = [each for each in account if not each.is_apart]
    if any(each.run or is_unfit(account, each, fits) for each in others):
        return True
    if tick.wants == "schedule" and not tick.is_taken:
        return account.held_by is not None or any(each.is_unfinished for each in others)
    if tick.wants == "backfill":  # it keeps its order
        earlier = (each for each in others if each is account.held_by or (each.wants and each.is_taken))
        return any(each.origin == "backfill" and each is not tick for each in earlier)
    return False


def is_unfit(account, tick, fits):
    return bool(tick.wants) and tick.is_taken and not fits(account, tick)


def overdue_ticks(account, rules, fits, has_workers, now):
    """Ticks that have waited for longer than the grace, and not for a pause or a hold."""
    since = now - rules.grace
    if any(each.until > since for each in (*account.pauses, *account.holds)):
        return []
    waiting = (tick for tick in account if tick.wants == "schedule" and max(tick.at, tick.known_at) <= since)
    is_free = not any(each.run or each.is_unfinished for each in account)
    is_behind = rules.missed == "all" or (is_free and not has_workers)
    return [tick for tick in waiting if is_behind or (has_workers and is_unfit(account, tick, fits))]


def check_pruning(before, after, count, age, now):
    """Each recurring schedule keeps its rows of the last 8 days, and at least 14. Both lists are newest first."""
    for index, written_at in enumerate(before[: min(count, 200)]):
        is_kept = (index < 14 or written_at >= now - 8 * DAY) and (age is None or written_at >= now - age)
        assert not is_kept or after[index : index + 1] == [written_at], f"row {index} of {before} was pruned"
