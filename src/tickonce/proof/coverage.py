"""Which state each of a job's keys is in for a period.

It reads the job's records, for what is still to run, and then its history. In that order, a tick that ends meanwhile is
seen at least once. Last it asks what pruning has removed, since that is recorded before any row goes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, get_args

from msgspec.structs import replace

from tickonce.cluster import directory, reads, steps
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue
from tickonce.policy.codec import read_entry, schedule_key
from tickonce.policy.draft import readable_body
from tickonce.policy.edits import waiting_in
from tickonce.policy.formats import Attempt, Entry, Failure, Status
from tickonce.policy.names import check_key
from tickonce.policy.records import Body, Erased, Schedule
from tickonce.policy.rules import Rules
from tickonce.proof import losses, stats
from tickonce.proof.placing import FURTHEST_ZONE, Calendar, Placer, Purpose, calendar_of, period_before
from tickonce.proof.reports import KEY_STATES, Coverage, KeyState
from tickonce.stores.contract import NEVER, HistoryQuery, Row
from tickonce.stores.support import in_batches
from tickonce.timetables import Period, from_spec
from tickonce.timetables.days import day_of
from tickonce.timetables.own_days import LONGEST_ROLL
from tickonce.values.checks import shown
from tickonce.values.times import DAY

_WORST_FIRST: Final[tuple[KeyState, ...]] = ("failed", "unknown", "skipped", "repeated", "pending", "succeeded")
_DID_NOT_RUN: Final[tuple[KeyState, ...]] = ("skipped", "absent")
_NOT_SUCCESSES: Final = tuple(status for status in get_args(Status) if status not in ("running", "succeeded"))
_PAGE: Final = 1000
_YEARS: Final = range(1975, 9000)


def check_period(period: Period | str) -> Period:
    if period is None:
        raise InvalidValue(
            'None is not a period. If that was `run.period`, give its job missed="all" or once_per=, '
            "without which runs have none. A one-shot or a plain trigger has none either."
        )
    period = period if isinstance(period, Period) else Period.parse(period)
    if period.start.year not in _YEARS:
        raise InvalidValue(f"The period {period} is out of range. Give one from {_YEARS[0]} to {_YEARS[-1]}.")
    return period


def coverage(namespace: Namespace, job: str, period: Period, expect: Iterable[str] | None, tz: str) -> Coverage:
    """`tz` gives the local date of a tick for which neither its row nor its key's record has a zone."""
    if expect is not None and (isinstance(expect, str | bytes) or not isinstance(expect, Iterable)):
        raise InvalidValue(f"expect={shown(expect)} is not a list of keys. Pass a list, even for one key.")
    expected = [check_key(key) for key in expect or ()]
    jobs = [*reversed(steps.stored_chains(namespace).before(job)), job]
    survey = _Survey(namespace, job, period, directory.rules_of(namespace, jobs[:1]).get(jobs[0], Rules()), tz)
    for each in jobs:  # a tick that has yet to pass an earlier step is pending at this one too
        survey.read_records(each)
    survey.read_history()
    is_complete = survey.read_losses(expected)
    keys = survey.keys_by_state(expected)
    if expect is not None:  # a customer who has left or was suspended is rightly not billed
        should_have_run = set(expected)
        for state in _DID_NOT_RUN:
            keys[state] = [key for key in keys[state] if key in should_have_run]
    return Coverage(job, period, keys, complete=is_complete or expect is not None)


class _Survey:
    """Collects the state of each tick in the period. It keeps no row and no record."""

    def __init__(self, namespace: Namespace, job: str, period: Period, rules: Rules, tz: str) -> None:
        self._namespace, self._job, self._rules = namespace, job, rules
        self._period, self._before = Placer(period, rules), Placer(period_before(period), rules)
        self._default = Calendar(tz)
        self._calendars: dict[str, Calendar] = {}
        self._distinct: dict[Calendar, Calendar] = {}
        self._own_ticks: dict[str, KeyState] = {}
        """By key, the state of the tick that has this very period."""
        self._other_ticks: dict[tuple[str, Purpose], KeyState] = {}
        """The same for ticks that go by their local dates. Of a key's plain successes, one stands for all."""
        self._plain_successes: dict[str, Purpose] = {}
        self._triggered: set[str] = set()
        """Keys for which a trigger has succeeded that was not a period's own tick."""
        self._had_a_tick: set[str] = set()
        self._failing: set[str] = set()
        """Keys whose records show that a tick in the period has failed, and never succeeded."""
        self._unknown: set[str] = set()
        self._first_successes: set[str] = set()
        """Keys whose own tick has succeeded as it was scheduled, so that no pruned success can have come before it."""

    def read_records(self, job: str) -> None:
        for record in self._namespace.scan(job):
            key, body = schedule_key(record.key), readable_body(record)
            if body is None:
                self._unknown.add(key)
            elif not isinstance(body, Erased):
                if isinstance(body, Schedule):
                    calendar = calendar_of(body)
                    self._calendars[key] = self._distinct.setdefault(calendar, calendar)
                for purpose in self._pending_in(key, body, body.tz):
                    self._set_state(key, purpose, "pending")
                if body.failure is not None and job == self._job:
                    self._note_failure(key, body.failure, body.tz)

    def _pending_in(self, key: str, body: Body, tz: str) -> Iterator[Purpose]:
        period = self._period
        for attempt in (body.running, *waiting_in(body)):
            if attempt is not None and period.has(attempt.tick, attempt.period, attempt.tz or tz):
                yield _purpose(attempt.tick, attempt)
        if not isinstance(body, Schedule):
            return
        for span in body.backfills:
            yield from period.within(span)
        # Nothing else has happened to the ticks that follow, so the first in the period speaks for the rest.
        for span in body.owed:
            if (purpose := next(period.within(span), None)) is not None:
                yield purpose
        if body.next is not None and body.timetable:
            if (purpose := period.first_from(self._calendars[key], body.next)) is not None:
                yield purpose
        elif body.next is not None and body.next in period.bounds(tz):
            yield body.next

    def _note_failure(self, key: str, failure: Failure, tz: str) -> None:
        """A record keeps an unresolved failure even after its row is pruned."""
        purpose = _purpose(failure.tick, failure)
        if self._period.has(failure.tick, failure.period, failure.tz or tz) and self._state(key, purpose) is None:
            self._set_state(key, purpose, "failed")
            if failure.origin != "backfill":  # which may have been a rerun of a success
                self._failing.add(key)

    def read_history(self) -> None:
        """Successes are read after other rows, so that each can be forgotten once it has replaced its tick's state."""
        later_days = stats.days_for_dates_from(self._namespace, self._job, day_of(self._period.period.end))
        stretches: list[Row] = []
        for row, entry, tz in self._entries(_NOT_SUCCESSES, later_days):
            if entry.ticks > 1:
                stretches.append(row)
            elif (purpose := self._place(row, entry, tz)) is not None and self._state(row.key, purpose) is None:
                # An attempt that waits has decided already. Otherwise the newest row does.
                self._set_state(row.key, purpose, "skipped" if row.status in ("skipped", "deferred") else "failed")
        with_stretches = {row.key for row in stretches}
        for row, entry, tz in self._entries(["succeeded"], later_days):
            if (purpose := self._place(row, entry, tz)) is not None:
                self._note_success(row.key, purpose, entry, may_forget=row.key not in with_stretches)
        for batch in in_batches(stretches):
            records = self._namespace.read(list({(self._job, row.key) for row in batch})).values()
            bodies = ((record.key, readable_body(record)) for record in records)
            stored_at = {key: body.anchor for key, body in bodies if isinstance(body, Schedule)}
            for row in batch:
                self._note_stretch(row, read_entry(row), stored_at.get(row.key, NEVER))

    def _entries(self, statuses: Sequence[str], later_days: set[int]) -> Iterator[tuple[Row, Entry, str]]:
        """The rows that may bear on the period, newest first, each with its entry and its tick's zone."""
        since, begins = self._earliest(self._before.period), self._earliest(self._period.period)
        ends = day_of(self._period.period.end) * DAY + FURTHEST_ZONE + LONGEST_ROLL
        query = HistoryQuery(job=self._job, statuses=statuses, since=since, limit=_PAGE)
        for row in _rows_passing_over(later_days, self._namespace, query):
            # An earlier row matters only if its key may turn out absent, and most need not be decoded to tell.
            if row.tick >= ends or (row.at < begins and self._is_accounted_for(row.key)):
                continue
            entry = read_entry(row)
            if entry.tz and row.key not in self._calendars:  # its key has left, and its other rows may have no zone
                self._calendars[row.key] = self._distinct.setdefault(Calendar(entry.tz), Calendar(entry.tz))
            if entry.ticks == 1 or (entry.last_tick or 0) >= since:
                yield row, entry, entry.tz or self._calendars.get(row.key, self._default).tz

    def _is_accounted_for(self, key: str) -> bool:
        return key in self._first_successes or self._own_ticks.get(key) == "pending"

    def _place(self, row: Row, entry: Entry, tz: str) -> Purpose | None:
        """The purpose of a row in the period. One in the period before shows that its key had a tick then."""
        tick = row.tick
        if entry.unrolled and self._rules.has_periods:  # an earlier release wrote this in place of the period
            tick, tz = entry.unrolled, "UTC"
        if self._period.has(tick, entry.period, tz):
            return _purpose(tick, entry)
        if self._before.has(tick, entry.period, tz):
            self._had_a_tick.add(row.key)
        return None

    def _note_success(self, key: str, purpose: Purpose, entry: Entry, *, may_forget: bool) -> None:
        is_repeat = self._state(key, purpose) in ("succeeded", "repeated")
        self._set_state(key, purpose, "repeated" if is_repeat else "succeeded")
        if entry.origin == "backfill":
            return
        if purpose == self._period.text:
            self._first_successes.add(key)
        elif entry.origin == "trigger" and not entry.period:
            self._triggered.add(key)
        elif may_forget and not is_repeat:
            # The later tick succeeded as it was scheduled, so no older row is a success of that tick too.
            later, self._plain_successes[key] = self._plain_successes.get(key), purpose
            if later is not None and self._other_ticks[key, later] == "succeeded":
                del self._other_ticks[key, later]

    def _note_stretch(self, row: Row, entry: Entry, stored_at: int) -> None:
        """It comes after all other rows, since a backfill may have run some of its ticks since."""
        key, calendar = row.key, self._calendars.get(row.key, self._default)
        for _ in self._before.skipped(row.tick, entry, calendar, stored_at):
            self._had_a_tick.add(key)
            break
        for purpose in self._period.skipped(row.tick, entry, calendar, stored_at):
            if purpose is None:
                if key not in self._own_ticks:
                    self._unknown.add(key)
            elif self._state(key, purpose) in (None, "skipped"):
                self._set_state(key, purpose, "skipped")
                break

    def read_losses(self, expected: list[str]) -> bool:
        """Find the keys that may have lost a row for the period. Returns False if a key may have lost all of them."""
        earliest = self._earliest(self._period.period)
        lost = {status for status, loss in losses.read(self._namespace, self._job).items() if loss.through >= earliest}
        is_complete = True
        for status in lost:
            rows_left = Counter[str]()
            intact: set[str] = set()  # a key's oldest rows go first, so an older one shows that no later one has gone
            for row in reads.rows(self._namespace, HistoryQuery(job=self._job, statuses=[status], limit=_PAGE)):
                rows_left[row.key] += 1
                if row.at < earliest:
                    intact.add(row.key)
            loss, others = losses.read(self._namespace, self._job)[status], {key for key, _ in self._other_ticks}
            if loss.any_key_through >= earliest:
                is_complete = False
                doubted = {*expected, *self._calendars, *self._own_ticks, *others, *self._had_a_tick, *rows_left}
            else:
                doubted = {key for key, count in rows_left.items() if count >= loss.rows_left}
            doubted -= intact
            if loss.triggers_through < earliest:  # a trigger is a tick apart, of which the key's own tick says nothing
                doubted = {key for key in doubted if key in others or not self._is_certain_without(key, status)}
            self._unknown |= doubted
        return is_complete

    def _is_certain_without(self, key: str, status: str) -> bool:
        """Whether the state of a key's own tick holds, whatever older rows of this status may have said."""
        state = self._own_ticks.get(key)
        if state == "succeeded":
            return status != "succeeded" or key in self._first_successes
        if state == "failed":  # a success or a dismissal may have come after its row
            return status not in ("succeeded", "skipped") or key in self._failing
        return state in ("pending", "repeated")

    def _earliest(self, period: Period) -> int:
        """No row for a period is older, in any zone."""
        rolls = any(each.timetable and from_spec(each.timetable).moves_with_holidays for each in self._distinct)
        return day_of(period.start) * DAY - FURTHEST_ZONE - (LONGEST_ROLL if rolls else 0)

    def _state(self, key: str, purpose: Purpose) -> KeyState | None:
        return self._own_ticks.get(key) if purpose == self._period.text else self._other_ticks.get((key, purpose))

    def _set_state(self, key: str, purpose: Purpose, state: KeyState) -> None:
        if purpose == self._period.text:
            self._own_ticks[key] = state
        else:
            self._other_ticks[key, purpose] = state

    def keys_by_state(self, expected: list[str]) -> dict[KeyState, list[str]]:
        states = self._own_ticks
        for key in self._triggered:
            if states.get(key) == "succeeded":
                states[key] = "repeated"
        for (key, _), state in self._other_ticks.items():
            states[key] = min(state, states.get(key, state), key=_WORST_FIRST.index)
        for key in self._unknown:
            # A row of a failure proves nothing if the success that came after it may be gone.
            states[key] = "failed" if states.get(key) == "failed" and key in self._failing else "unknown"
        for key in (*expected, *self._had_a_tick):
            states.setdefault(key, "absent")
        keys: dict[KeyState, list[str]] = {state: [] for state in KEY_STATES}
        for key in sorted(states):
            keys[states[key]].append(key)
        return keys


def _rows_passing_over(days: set[int], namespace: Namespace, query: HistoryQuery) -> Iterator[Row]:
    """Leaves out most rows of these days. It jumps only after a full page, so a short history takes no more calls."""
    while True:
        for count, row in enumerate(reads.rows(namespace, query), 1):
            yield row
            if count >= query.limit and (day := row.at // DAY) in days:
                break
        else:
            return
        while day - 1 in days:
            day -= 1
        query = replace(query, before=(day * DAY, 0))


def _purpose(tick: int, of: Attempt | Entry | Failure) -> Purpose:
    """A trigger is a tick of its own, even at the time of one on the timetable."""
    return of.period or (-tick if of.origin == "trigger" else tick)
