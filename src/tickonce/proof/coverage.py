"""Which state each of a job's keys is in for a period.

It reads the job's records, for what is still to run, and then its history. In that order, a tick that ends meanwhile is
seen at least once. Last it asks what pruning has removed, since that is recorded before any row goes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final

from tickonce.cluster import directory, reads, steps
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue
from tickonce.policy.codec import read_entry, schedule_key
from tickonce.policy.draft import readable_body
from tickonce.policy.edits import waiting_in
from tickonce.policy.formats import Attempt, Entry, Failure
from tickonce.policy.names import check_key
from tickonce.policy.records import Body, Erased, Schedule
from tickonce.policy.rules import Rules
from tickonce.proof import losses
from tickonce.proof.placing import Calendar, Placer, Purpose, calendar_of, period_before
from tickonce.proof.reports import KEY_STATES, Coverage, KeyState
from tickonce.stores.contract import NEVER, HistoryQuery, Row
from tickonce.stores.support import in_batches
from tickonce.timetables import Period, from_spec
from tickonce.timetables.days import day_of
from tickonce.timetables.own_days import LONGEST_ROLL
from tickonce.values.checks import shown
from tickonce.values.times import DAY, HOUR

_WORST_FIRST: Final[tuple[KeyState, ...]] = ("failed", "unknown", "skipped", "repeated", "pending", "succeeded")
_FURTHEST_ZONE: Final = 14 * HOUR
_YEARS: Final = range(1975, 9000)


def check_period(period: Period | str) -> Period:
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
    return Coverage(job, period, survey.keys_by_state(expected), complete=is_complete or expect is not None)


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
        """The same for ticks that go by their local dates."""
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
        since, begins = self._earliest(self._before.period), self._earliest(self._period.period)
        ends = day_of(self._period.period.end) * DAY + _FURTHEST_ZONE + LONGEST_ROLL
        stretches: list[Row] = []
        for row in reads.rows(self._namespace, HistoryQuery(job=self._job, since=since, limit=1000)):
            # An earlier row matters only if its key may turn out absent, and most need not be decoded to tell.
            if row.tick >= ends or (row.at < begins and row.key in self._own_ticks):
                continue
            entry = read_entry(row)
            if entry.tz and row.key not in self._calendars:  # its key has left, and its other rows may have no zone
                self._calendars[row.key] = self._distinct.setdefault(Calendar(entry.tz), Calendar(entry.tz))
            if entry.ticks == 1:
                self._note_row(row, entry, entry.tz or self._calendars.get(row.key, self._default).tz)
            elif (entry.last_tick or 0) >= since:
                stretches.append(row)
        for batch in in_batches(stretches):
            records = self._namespace.read(list({(self._job, row.key) for row in batch})).values()
            bodies = ((record.key, readable_body(record)) for record in records)
            stored_at = {key: body.anchor for key, body in bodies if isinstance(body, Schedule)}
            for row in batch:
                self._note_stretch(row, read_entry(row), stored_at.get(row.key, NEVER))

    def _note_row(self, row: Row, entry: Entry, tz: str) -> None:
        """Rows come newest first. A success decides, then another attempt that waits, and then the newest row."""
        key, tick = row.key, row.tick
        if entry.unrolled and self._rules.has_periods:  # an earlier release wrote this in place of the period
            tick, tz = entry.unrolled, "UTC"
        if not self._period.has(tick, entry.period, tz):
            if self._before.has(tick, entry.period, tz):
                self._had_a_tick.add(key)
            return
        purpose = _purpose(tick, entry)
        state = self._state(key, purpose)
        if row.status == "succeeded":
            self._set_state(key, purpose, "repeated" if state in ("succeeded", "repeated") else "succeeded")
            if entry.origin != "backfill" and purpose == self._period.text:
                self._first_successes.add(key)
        elif state is None:
            self._set_state(key, purpose, "skipped" if row.status in ("skipped", "deferred") else "failed")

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
            for row in reads.rows(self._namespace, HistoryQuery(job=self._job, statuses=[status], limit=1000)):
                rows_left[row.key] += 1
                if row.key not in intact and row.at < self._earliest_in(self._calendars.get(row.key), earliest):
                    intact.add(row.key)
            loss, others = losses.read(self._namespace, self._job)[status], {key for key, _ in self._other_ticks}
            if loss.any_key_through >= earliest:
                is_complete = False
                doubted = {*expected, *self._calendars, *self._own_ticks, *others, *self._had_a_tick, *rows_left}
            else:
                doubted = {key for key, count in rows_left.items() if count >= loss.rows_left}
            self._unknown.update(
                key for key in doubted - intact if key in others or not self._is_certain_without(key, status)
            )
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
        return day_of(period.start) * DAY - _FURTHEST_ZONE - (LONGEST_ROLL if rolls else 0)

    def _earliest_in(self, calendar: Calendar | None, in_any_zone: int) -> int:
        if calendar is None or not calendar.timetable or from_spec(calendar.timetable).moves_with_holidays:
            return in_any_zone
        return self._period.bounds(calendar.tz).start

    def _state(self, key: str, purpose: Purpose) -> KeyState | None:
        return self._own_ticks.get(key) if purpose == self._period.text else self._other_ticks.get((key, purpose))

    def _set_state(self, key: str, purpose: Purpose, state: KeyState) -> None:
        if purpose == self._period.text:
            self._own_ticks[key] = state
        else:
            self._other_ticks[key, purpose] = state

    def keys_by_state(self, expected: list[str]) -> dict[KeyState, list[str]]:
        states = self._own_ticks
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


def _purpose(tick: int, of: Attempt | Entry | Failure) -> Purpose:
    """A trigger is a tick of its own, even at the time of one on the timetable."""
    return of.period or (-tick if of.origin == "trigger" else tick)
