"""What a scenario does: through the public API, and then in the ledger."""

import json
import sqlite3
from contextlib import closing, contextmanager, suppress
from math import inf

import pytest

from tests.simulation.ledger import audits, backfills, edits
from tests.simulation.ledger.book import JOBS
from tests.simulation.ledger.forms import MINUTE, Form
from tests.simulation.ledger.releases import timetable_of
from tests.simulation.ledger.runs import REPORTED_WITHIN
from tests.simulation.ledger.store import Crash
from tests.simulation.ledger.world import NAMESPACE
from tickonce import InvalidValue, NotFound
from tickonce.stores.contract import CONTROL, Change, HistoryQuery
from tickonce.testing import make_run
from tickonce.upkeep.cleanup import clean_up
from tickonce.values.times import from_ms, to_ms


def serve(world, ms, loses_reports=False):
    if not world.replicas:
        world.boot(world.stable)
    world.store.loses_reports = loses_reports
    world.serve(ms)
    world.store.loses_reports = False
    world.serve(REPORTED_WITHIN if loses_reports else 0)
    world.audit(is_idle=True)


def go_down(world, ms):
    """Every worker dies. They come back at the next `serve`."""
    roll_back(world)
    for replica in world.replicas[:]:
        if any("lost" in handler.tick.endings for handler in replica.handlers.values()):
            look(world)
            world.shut_down(replica)  # a second death would make a suspect, which is for the other simulation
        else:
            world.kill(replica)
    world.ledger.downtimes.open(world.now)
    world.move_to(world.now + max(ms, MINUTE))
    world.audit(is_idle=True)


def stall(world, ms):
    """The workers live on, but do nothing. Afterwards they claim what they knew to be due before they look again."""
    look(world)
    if world.replicas:
        world.ledger.downtimes.open(world.now)
        world.move_to(world.now + ms)
        world.ledger.downtimes.close(world.now)


def behave(world, target, mood):
    world.moods[target] = mood


def deploy(world, release):
    look(world)
    for replica in world.replicas[:]:
        world.shut_down(replica)
    world.stable = release
    world.boot(release)


def canary(world, release):
    roll_back(world)
    look(world)
    if not world.replicas:
        world.boot(world.stable)
    world.replicas[0].registrar.beat()
    world.boot(release)


def roll_back(world):
    if len(world.replicas) == 2:
        look(world)
        world.shut_down(world.replicas[1])
        world.beat(world.replicas[0], is_alone=True)


def look(world):
    """A client's read applies the requests that wait."""
    world.client.schedules()
    world.tell_ledger()


@contextmanager
def transaction(world, is_used):
    """The store takes any transaction to commit. An edit without one applies the requests that wait first."""
    if not is_used:
        look(world)
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection if is_used else None


def schedule(world, target, form, parameters, in_transaction):
    args = dict.fromkeys(parameters, world.now)
    if world.ledger.accounts[target].has_no_tick_to_count_from(form):
        return
    if form.kind == "at":
        form = form._replace(ms=world.now + form.ms)
        if passes_for_a_tick(world, target, form.ms):
            return
    if not form.fits(world.rules(target[0]).once_per):
        look(world)
        with pytest.raises(InvalidValue, match="once_per"):
            world.client[target[0]].schedule(timetable_of(form), key=target[1], args=args)
        return
    with transaction(world, in_transaction) as connection:
        world.client[target[0]].schedule(timetable_of(form), key=target[1], args=args, connection=connection)
    edits.schedule(world.ledger.accounts[target], form, args, world.rules(target[0]), world.now)


def passes_for_a_tick(world, target, at):
    """A known gap: a one-shot from before its key's last tick passes for the timetable's, once it is queued."""
    return at <= world.ledger.accounts[target].timeline.newest


def amend(world, target, changes, in_transaction):
    """Store a key's timetable again, with new args, and perhaps in another zone or at another day, time or period."""
    account = world.ledger.accounts[target]
    if (form := account.timeline.form) is not None:
        schedule(world, target, form._replace(**changes.get(form.kind, {})), tuple(account.args), in_transaction)


def reschedule(world, target, changes):
    """The same with the args as they are, and also over the timetable in code. With no changes, back to that one."""
    look(world)
    (job, key), account = target, world.ledger.accounts[target]
    if (old := account.timeline.form) is None or (key and changes is None):
        return
    form = world.ruling[job][0] if changes is None else old._replace(**changes.get(old.kind, {}))
    if form.fits(world.rules(job).once_per) and not account.has_no_tick_to_count_from(form):
        changed = world.client[job].reschedule(changes and timetable_of(form), key)
        assert changed == (form != old), f"reschedule answered {changed}, from {old} to {form}"
        edits.retime(account, form, world.rules(job), world.now)


def sync(world, target, form, parameters, meanwhile):
    """Follow a table that has only this key, or with no form, none. The app edits the key while the table is read."""
    look(world)
    (job, key), args = target, dict.fromkeys(parameters, -world.now)
    accounts = {each.key: each for each in world.ledger.accounts.values() if each.job == job and each.key}
    account, rules = accounts[key], world.rules(job)
    if any(has_lost_track(world, (job, each)) for each in accounts):
        return
    if form and (account.has_no_tick_to_count_from(form) or not form.fits(rules.once_per)):
        return

    def terms():
        return account.timeline.form, account.args if account.timeline.form else None

    def read():
        if account.timeline.form is not None:
            meanwhile[0](world, target, *meanwhile[1:])
            look(world)
        return {key: (timetable_of(form), args)} if form else {}

    before = terms()
    world.client[job].schedule_many(read, prune=True)
    for each in accounts.values():
        if each is account and terms() != before:
            continue
        if each is account and form:
            edits.schedule(account, form, args, rules, world.now)
        else:
            edits.unschedule(each, rules, world.now, is_request=False)


def debounce(world, target, delay, max_delay, parameters, in_transaction):
    look(world)
    account, args = world.ledger.accounts[target], dict.fromkeys(parameters, world.now)
    at = min(world.now + delay, account.first_call + max_delay if account.has_pending_one_shot else inf)
    if account.timeline.form is not None or passes_for_a_tick(world, target, at):
        return
    with transaction(world, in_transaction) as connection:
        options = {"delay": delay / 1000, "max_delay": max_delay / 1000, "args": args, "connection": connection}
        world.client[target[0]].once(key=target[1], **options)
    edits.schedule(account, Form("at", ms=at), args, world.rules(target[0]), world.now)


def once(world, target, delay, parameters, in_transaction):
    account, args = world.ledger.accounts[target], dict.fromkeys(parameters, world.now)
    if passes_for_a_tick(world, target, world.now + delay):
        return
    is_recurring, is_refused = account.timeline.form is not None, False
    with transaction(world, in_transaction) as connection:
        try:
            world.client[target[0]].once(at=from_ms(world.now + delay), key=target[1], args=args, connection=connection)
        except InvalidValue:
            is_refused = True
    assert in_transaction or is_refused == is_recurring, "once must refuse a recurring key, and no other"
    if not is_recurring:
        edits.schedule(account, Form("at", ms=world.now + delay), args, world.rules(target[0]), world.now)
    elif in_transaction:
        edits.refuse(account, args, world.now)


def unschedule(world, target, in_transaction):
    if has_lost_track(world, target):
        return
    with transaction(world, in_transaction) as connection:
        world.client[target[0]].unschedule(target[1], connection=connection)
    edits.unschedule(world.ledger.accounts[target], world.rules(target[0]), world.now, is_request=in_transaction)


def has_lost_track(world, target):
    """A known gap: a key that ends and is then used again no longer knows of its earlier ticks' own records."""
    account = world.ledger.accounts[target]
    left = (tick for tick in account if tick.problem or (tick.is_apart and (tick.wants or tick.run)))
    if not any(each.meets(tick.known_at, world.now) for tick in left for each in account.had_no_timetable):
        return False
    look(world)
    records = world.store.scan(NAMESPACE, target[0], prefix=target[1], limit=2)
    return len(records) == 2 and records[0].key == target[1] and "overlaps" not in records[0].body


def pause(world, target, level, ends_at=inf):
    (job, key), until = target, None if ends_at == inf else from_ms(ends_at)
    if level == "key":
        look(world)
        account = world.ledger.accounts[target]
        if account.timeline.form or account.one_shot:
            world.client[job].pause(key, until=until)
            account.own_pauses.open(world.now, ends_at)
    else:
        world.client.pause_all(until=until) if level == "all" else world.client[job].pause(until=until)
        world.ledger.pauses[None if level == "all" else job].open(world.now, ends_at)


def pause_until(world, target, level, ms, ends_on_a_tick):
    form, ends_at = world.ledger.accounts[target].timeline.form, world.now + ms
    if ends_on_a_tick and form is not None and form.has_slots:
        ends_at = form.instant(form.slot_after(ends_at))
    pause(world, target, level, ends_at)


def resume(world, target, level, catch_up):
    """With `catch_up` None, each level has its default."""
    (job, key), options = target, {} if catch_up is None else {"catch_up": catch_up}
    if level == "all":
        catch_up = None if catch_up is False else True  # it never skips under `missed="all"`
    if level == "key":
        look(world)
        if catch_up is False and world.rules(job).missed != "all":
            catch_up = None  # a key's pause is settled at once, by the rules of that moment
        with suppress(NotFound):
            world.client[job].resume(key, **options)
            world.ledger.accounts[target].own_pauses.close(world.now, catch_up=catch_up)
    else:
        world.client.resume_all(**options) if level == "all" else world.client[job].resume(**options)
        world.ledger.pauses[None if level == "all" else job].close(world.now, catch_up=catch_up)


def pause_for(world, target, level, ms, catch_up):
    pause(world, target, level)
    serve(world, ms)
    resume(world, target, level, catch_up)


def pause_from_a_newer_release(world, ms):
    """Its pause of everything has a field that these workers do not know."""

    def rewrite(change):
        [record] = world.store.read(NAMESPACE, [CONTROL])
        body = json.dumps(change(json.loads(record.body)))
        world.store.commit(NAMESPACE, f"{record.version}+", [Change(*CONTROL, record.version, body, record.lane, 0)])

    pause(world, (None, None), "all")
    serve(world, 0)
    rewrite(lambda body: body | {"newer": True})
    world.serve(ms)
    rewrite(lambda body: {name: value for name, value in body.items() if name != "newer"})
    resume(world, (None, None), "all", None)


def trigger(world, target):
    look(world)
    account, answer = world.ledger.accounts[target], None
    if account.timeline.form is None and account.retried_at > account.edited_at:
        return  # the manual does not say which args a key has if only a retry keeps it in use
    with suppress(NotFound):
        with suppress(InvalidValue):
            answer = world.client[target[0]].trigger(target[1])
        edits.trigger(account, answer, world.rules(target[0]), world.now)


def ended_badly(world, target, which):
    """The latest, or the one before, or with -1 the first."""
    ticks = [tick for tick in world.ledger.accounts[target] if {"failed", "lost", "interrupted"} & set(tick.endings)]
    return ticks[::-1][which:][:1]


def retry(world, target, which):
    for tick in ended_badly(world, target, which):
        answer = False
        with suppress(InvalidValue, NotFound):
            answer = world.client.retry(tick.id)
        world.tell_ledger()
        edits.retry(world.ledger.accounts[target], tick, answer, world.now)


def dismiss(world, target, which):
    look(world)
    for tick in ended_badly(world, target, which):
        dismiss_tick(world, world.ledger.accounts[target], tick)


def dismiss_tick(world, account, tick):
    answer = False
    with suppress(NotFound):
        answer = world.client.dismiss(tick.id)
    edits.dismiss(account, tick, answer, world.now)
    world.tell_ledger()


def resolve_cause(world, job, error, retries):
    """Retry or dismiss all of one cause."""
    look(world)
    cause, controls = f"RuntimeError: {error} #", world.client[job]
    count = sum(each.count for each in world.client.problems() if (each.job, each.cause) == (job, cause))
    chosen = set(controls.dismiss_failed(cause=cause, dry_run=True))
    assert len(chosen) == count, f"the problem counts {count} with {cause!r}, and the control chooses {chosen}"
    done = (controls.retry_failed if retries else controls.dismiss_failed)(cause=cause)
    for account in world.ledger.accounts.values():
        for tick in (each for each in account if each.id in chosen):
            is_idle = tick.run is None and tick.wants is None
            assert tick.error == error or not is_idle, f"it has another cause than {cause!r}: {tick}"
            (edits.retry if retries else edits.dismiss)(account, tick, tick.id in done, world.now)


def backfill(world, target, since, length, dry_run=False):
    look(world)
    account, first = world.ledger.accounts[target], world.now - since
    if account.timeline.form is None:
        return
    try:
        times = world.client[target[0]].backfill(from_ms(first), from_ms(first + length), target[1], dry_run=dry_run)
    except InvalidValue as error:
        assert (target[0], "succeeded") in world.pruned, f"nothing was pruned, yet: {error}"
        return
    offered = [to_ms(time, "tick") for time in times]
    world.say("  offered:", *map(account.id_of, offered))
    backfills.check_offer(account, first, first + length, offered)
    backfills.queue(account, () if dry_run else offered, world.rules(target[0]), world.now)


def cancel_backfill(world, target):
    look(world)
    backfills.cancel(world.ledger.accounts[target], world.client[target[0]].cancel_backfill(target[1]))


def prune(world, writes):
    """Clean up, and crash after so many writes."""

    def times(job, status, key=None):
        query = HistoryQuery(job=job, key=key, statuses=[status], limit=100_000)
        return [row.at for row in world.store.history(NAMESPACE, query)]

    look(world)
    core, statuses = world.client.core, ("succeeded", "failed", "lost", "interrupted")
    recurring = [target for target, account in world.ledger.accounts.items() if account.timeline.form]
    sizes = {(job, status): len(times(job, status)) for job in JOBS for status in statuses}
    before = {(job, key): times(job, "succeeded", key) for job, key in recurring}
    world.store.writes_left = writes
    with suppress(Crash):
        clean_up(core.namespace, core.settings, make_run())
    world.store.writes_left = -1
    for (job, status), size in sizes.items():
        if len(times(job, status)) < size or writes >= 0:  # it may have noted what it was about to delete
            world.pruned.add((job, status if status == "succeeded" else "failed"))
    kept = core.settings.retention
    for (job, key), rows in before.items():
        audits.check_pruning(rows, times(job, "succeeded", key), kept.successes, kept.success_age, world.now)
        successes = [tick.at for tick in world.ledger.accounts[job, key] if tick.has_succeeded]
        for at in successes[-8:]:
            backfill(world, (job, key), world.now - at, 0, dry_run=True)
