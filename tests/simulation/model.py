"""The promises, checked against a journal. This file imports nothing of tickonce."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf

from tests.simulation.journal import Claimed, Deployed, Edited, Recorded, Started, Times

MOST_DEATHS = 5
GIVING_UP = ("dismissed", "unscheduled", "replaced")
SETTLES_WITHIN = 45_000
"""Longer than any period, and any spread."""


@dataclass
class Era:
    """The stretch for which a schedule had one timetable."""

    times: Times
    anchor: int
    first: int
    index: int
    until: float = inf
    ended_by: Edited | None = None

    def ticks(self, now):
        """Those that can be known beforehand."""
        if self.times.kind == "once":
            return [self.first]
        if self.times.kind == "from_finish":
            return [self.first] if self.first <= min(self.until, now) else []
        period, last = self.times.ms, min(self.until, now)
        second = self.first + period - (self.first - self.anchor) % period
        return [self.first, *range(second, last + 1, period)] if self.first <= last else []

    def may_have(self, tick):
        return self.times.kind == "from_finish" and self.first <= tick <= self.until


class Model:
    def __init__(self, journal, now):
        self.now = now
        self.claims, self.starts, self.rows, self.edits, deploys = (
            [entry for entry in journal if isinstance(entry, kind)]
            for kind in (Claimed, Started, Recorded, Edited, Deployed)
        )
        self.journal = journal
        self.options = {deploy.worker: deploy.options for deploy in deploys}
        self.delays = [deploy.delays for deploy in deploys]
        self.claim_of = {(claim.record, claim.token): claim for claim in self.claims}
        self.eras = defaultdict(list)
        for edit in self.edits:
            self.follow(edit)
        self.ticks = {
            key: {tick: era for era in eras for tick in era.ticks(now)} for key, eras in list(self.eras.items())
        }
        self.rows_of, self.starts_of = defaultdict(list), defaultdict(list)
        for row in self.rows:
            if row.attempt:
                self.rows_of[row.id].append(row)
        for start in self.starts:
            self.starts_of[start.id].append(start)
        self.backfilled, self.reruns, self.retried = Counter(), Counter(), Counter()
        for edit in self.edits:
            if edit.what == "backfill":
                self.backfilled.update(run_id(edit.key, tick) for tick in edit.result or ())
                self.reruns.update(run_id(edit.key, tick) for tick in edit.result or () if edit.value)
            elif edit.what == "retry":
                self.retried[edit.value] += 1

    def follow(self, edit):
        current = next((era for era in self.eras[edit.key][-1:] if era.ended_by is None), None)
        repeats = current is not None and current.times.kind != "once"
        if edit.what == "release":
            start, next_at = edit.value
            if next_at is None or start.record != start.key or self.is_final(start, edit):
                return
            if repeats and next_at <= edit.at:
                return
            if repeats:
                anchor = 0 if current.times.kind == "cron" else next_at
                era = Era(current.times, anchor, next_at, edit.index)
            elif current is None or self.was_taken(edit.key, current.first, self.claim(start)):
                next_at = max(next_at, start.tick + 1, self.newest_success(edit) + 1)  # an id is never used again
                era = Era(Times("once", next_at), 0, next_at, edit.index)
            else:
                return  # a follow-up is queued
        elif edit.what in ("schedule", "once", "declare") and edit.value is not None:
            times = edit.value
            assert not repeats or edit.what != "once", f"{edit} replaced a recurring schedule"
            if repeats and current.times == times:
                return
            anchor = 0 if times.kind == "cron" else edit.at
            first = times.ms if times.kind == "once" else edit.at + times.ms - (edit.at - anchor) % times.ms
            era = Era(times, anchor, first, edit.index)
            if repeats and {current.times.kind, times.kind} == {"every", "from_finish"}:
                era = self.countdown(current, era, edit)
            elif repeats and times.kind == "cron" and self.is_rollback(edit):
                era.first = self.newest_tick_since(current, era, edit)
        elif edit.what in ("declare", "unschedule"):
            era = None
        else:
            return
        if current is not None:
            current.until, current.ended_by = edit.at, edit
        if era is not None:
            self.eras[edit.key].append(era)

    def is_rollback(self, edit):
        return edit.what == "declare" and any(era.times == edit.value for era in self.eras[edit.key])

    def newest_tick_since(self, current, afresh, edit):
        """A rollback runs the newest tick that fell due while the other timetable ruled, unless a later one has."""
        newest, ruled_since = afresh.first - afresh.times.ms, self.journal[current.index].at
        others = [tick for era in self.eras[edit.key] for tick in era.ticks(edit.at) if tick <= edit.at]
        others += [
            each.tick
            for each in self.starts
            if each.key == edit.key and each.index < edit.index and each.cause == "schedule"
        ]
        # The same timetable with other options is a new release, and the journal does not say whose edit this was.
        options = [each.options for each in self.journal if isinstance(each, Deployed) and each.times == edit.value]
        is_recorded = any(row.key == edit.key and row.tick <= newest <= row.last_tick for row in self.rows)
        if any(each != options[0] for each in options) and not is_recorded:
            return afresh.first
        return newest if newest > max((ruled_since, *others)) else afresh.first

    def countdown(self, current, afresh, edit):
        """A period that is rolled back, or changed again before it has ticked, counts from the last tick."""
        if not self.is_rollback(edit) and current.first <= edit.at:
            return afresh
        # Under `from_finish` the last tick is not known beforehand, so this only sets a bound. The ledger is exact.
        assert edit.next <= afresh.first, f"{edit} put the next tick off"
        return Era(afresh.times, edit.next, edit.next, edit.index)

    def newest_success(self, edit):
        rows = (row for row in self.rows if row.key == edit.key and row.index < edit.index)
        return max((row.tick for row in rows if row.status == "succeeded"), default=0)

    def was_taken(self, key, tick, claim):
        """Whether a one-shot had been begun by this claim or an earlier one."""
        return any(
            each.key == key
            and each.tick == tick
            and (self.claim(each) if each in self.starts else each).index <= claim.index
            for each in (*self.starts, *self.rows)
        )

    def claim(self, start):
        return self.claim_of[start.record, start.token]

    def is_final(self, start, edit):
        """Whether its key was unscheduled during the run, or during one that it has taken over."""
        claims = [claim for claim in self.claims if claim.record == start.record and claim.index < start.index]
        rows = [row for row in self.rows if row.id == start.id and row.index < start.index and row.cause != "takeover"]
        if start.cause == "takeover":  # that row names the worker that began the tick
            claims = [claim for claim in claims if claim.worker == rows[-1].worker and claim.index < rows[-1].index]
        else:
            claims = [self.claim(start)]
        return self.edited(("unschedule",), (start.key,), claims[-1].index, edit.index)

    def edited(self, whats, keys, after, before=inf):
        return any(edit.what in whats and edit.key in keys and after < edit.index < before for edit in self.edits)

    def always(self, option, value):
        return all(options[option] == value for options in self.options.values())

    def asked_for(self, id_):
        return self.backfilled[id_] + self.retried[id_]

    def first_starts(self):
        return [start for start in self.starts if start.cause == "schedule"]

    def check(self):
        for name in vars(Model):
            if name.startswith("check_"):
                getattr(self, name)()

    def check_one_holder_at_a_time(self):
        for start in self.starts:
            for other in (self.journal[index] for index in start.beside):
                assert other.id != start.id, f"two holders of one tick: {other} and {start}"
                may_overlap = not self.always("overlap", False) and other.record != start.record
                assert other.key != start.key or may_overlap, f"two runs of one schedule: {other} and {start}"

    def check_tokens_only_grow(self):
        for entries in (self.claims, self.starts):
            highest = defaultdict(int)
            for entry in entries:
                assert entry.token > highest[entry.record], f"the token did not grow: {entry}"
                highest[entry.record] = entry.token

    def check_only_the_holder_writes(self):
        writes = [(edit, edit.value) for edit in self.edits if edit.what == "save"]
        for row in self.rows:
            if row.attempt and (row.status == "succeeded" or row.reason == "when"):
                mine = [s for s in self.starts_of[row.id] if (s.worker, s.attempt) == (row.worker, row.attempt)]
                mine = [start for start in mine if start.index < row.index and start.result == row.status]
                assert mine, f"no handler ended like this: {row}"
                writes.append((row, mine[-1]))
        for write, start in writes:
            for claim in self.claims[self.claims.index(self.claim(start)) + 1 :]:
                assert claim.record != start.record or claim.index > write.index, f"{write} came after {claim}"

    def check_no_tick_starts_early(self):
        for start in self.starts:
            assert start.at >= start.tick or start.id.endswith("~trigger"), f"started early: {start}"
        for start in self.first_starts():
            delay = 0 if self.is_one_shot(start) else min(delays[start.key] for delays in self.delays)
            assert start.at >= start.tick + delay, f"started before its share of the spread: {start}"

    def is_one_shot(self, run):
        era = self.ticks.get(run.key, {}).get(run.tick)
        return era is not None and era.times.kind == "once"

    def is_overtaken(self, key, tick, by, index=inf, but_for=()):
        """A rollback may put a tick in the past, so `index` says which timetables were stored by then."""
        ticks = (each for each in self.ticks[key].items() if each[0] not in but_for)
        return any(tick < later <= by and era.times.kind != "once" and era.index < index for later, era in ticks)

    def has_countdown(self, key):
        return any(era.times.kind == "from_finish" for era in self.eras[key])

    def check_no_tick_is_skipped_without_cause(self):
        for row in (row for row in self.rows if not row.attempt):
            # A takeover writes rows in the dead worker's name, and a person's edit in none.
            end = next((each for each in self.rows if each.index > row.index and each.attempt), row)
            lost = end.worker == row.worker and (end.status in ("lost", "aborted") or end.attempt >= MOST_DEATHS)
            releases = self.options.values() if lost or not row.worker else [self.options[row.worker]]
            assert any(self.may_skip(row, options) for options in releases), f"skipped without cause: {row}"

    def may_skip(self, row, options):
        late, keeps_all = row.at - row.last_tick, options["missed"] == "all"
        overtaken = self.is_overtaken(row.key, row.last_tick, row.at) or self.has_countdown(row.key)
        is_stale = not keeps_all and (overtaken or (options["missed"] == "skip" and late > options["grace"] * 1000))
        return {
            "missed": is_stale,
            "lookback": options["lookback"] and late > options["lookback"] * 1000,
            "busy": is_stale or options["missed"] == "skip",
            "held": is_stale and not self.always("on_failure", "continue"),
            "paused": self.is_suspended(row) if keeps_all else self.edited(("pause",), (row.key, None), -1, row.index),
            "released": self.edited(("release",), (row.key,), row.index),
            "dismissed": any(edit.what == "dismiss" and edit.value == row.id for edit in self.edits),
            "unscheduled": self.edited(("unschedule",), (row.key,), -1),
            "replaced": self.edited(("schedule", "once", "declare"), (row.key,), -1),
        }[row.reason]

    def suspensions(self, key):
        """The first pause and the resume of each pause that was ended with `catch_up=False`."""
        for level in (key, None):
            pause = None
            for edit in (edit for edit in self.edits if edit.key == level):
                if edit.what == "resume" and edit.value is False and pause is not None:
                    yield pause, edit
                if edit.what in ("pause", "resume", "unschedule"):
                    pause = pause or edit if edit.what == "pause" else None

    def is_suspended(self, row):
        first_due = row.tick + max(delays[row.key] for delays in self.delays)
        return any(pause.at < first_due and row.last_tick <= resume.at for pause, resume in self.suspensions(row.key))

    def check_no_stale_tick_starts(self):
        for start in self.first_starts():
            claims = [each for each in self.claims if each.record == start.record and each.answered_at >= start.tick]
            if start.record != start.key or claims[:1] != [self.claim(start)]:
                continue  # an earlier claim may have chosen it
            options = self.options[start.worker]
            horizon = claims[0].at - max(delays[start.key] for delays in self.delays)
            late = (horizon - start.tick) / 1000
            assert late <= (options["lookback"] or inf), f"it is past the lookback: {start}"
            if self.is_one_shot(start):
                continue
            assert late <= options["grace"] or options["missed"] != "skip", f"it is past the grace: {start}"
            backfills = [edit for edit in self.edits if (edit.what, edit.key) == ("backfill", start.key)]
            taken = {tick for edit in backfills for tick in edit.result or ()}
            overtaken = self.is_overtaken(start.key, start.tick, horizon, claims[0].index, but_for=taken)
            assert not overtaken or options["missed"] == "all", f"a newer tick was due: {start}"

    def check_state_and_watermark_are_kept(self):
        if not self.always("overlap", False) or self.edited(("unschedule",), ("",), -1):
            return
        state = watermark = None
        for entry in (entry for entry in self.journal if getattr(entry, "key", None) == ""):
            if isinstance(entry, Edited) and entry.what == "save":
                state = entry.value.index
            elif isinstance(entry, Recorded) and entry.status == "succeeded":
                watermark = max(watermark or 0, entry.tick)
            elif isinstance(entry, Started):
                assert (entry.state, entry.watermark) == (state, watermark), f"{entry} lacks {state}, {watermark}"

    def check_only_what_was_asked_for_starts(self):
        triggers = {edit.result for edit in self.edits if edit.what == "trigger"}
        for start in self.starts:
            era = self.ticks.get(start.key, {}).get(start.tick)
            counted = any(each.may_have(start.tick) for each in self.eras[start.key])
            known = start.id in triggers if start.id.endswith("~trigger") else era or counted
            assert known or self.backfilled[start.id], f"nobody asked for {start}"
            if start.cause == "schedule" and self.is_one_shot(start) and "serial" in start.args:
                released = self.journal[era.index].what == "release"
                assert released or start.args["serial"] == start.tick, f"it has another one-shot's args: {start}"
            if start.cause == "schedule" and era and era.times.kind == "once" and era.ended_by:
                assert self.claim(start).index < era.ended_by.index or self.was_claimed(start.key, era), (
                    f"{start} had been replaced by {era.ended_by}"
                )

    def was_claimed(self, key, era):
        return any(claim.record == key and era.index < claim.index < era.ended_by.index for claim in self.claims)

    def check_each_start_has_one_row(self):
        for id_, starts in self.starts_of.items():
            rows = Counter((row.worker, row.attempt) for row in self.rows_of[id_])
            assert Counter((s.worker, s.attempt) for s in starts) <= rows, f"{starts} are not all in {rows}"
        for id_, rows in self.rows_of.items():
            most = max(Counter(row.attempt for row in rows).values())
            assert most <= 1 + self.backfilled[id_], f"one attempt is recorded twice: {rows}"

    def check_no_tick_is_repeated(self):
        for id_, rows in self.rows_of.items():
            ended = Counter(row.status for row in rows)
            assert ended["succeeded"] <= 1 + self.reruns[id_], f"it succeeded twice: {rows}"
            retries = max(options["retries"] for options in self.options.values())
            failures = ended["failed"] + ended["timed_out"]
            assert failures <= (1 + retries) * (1 + self.asked_for(id_)), f"too many retries: {rows}"
            if not self.asked_for(id_):
                assert all(row.status not in ("succeeded", "aborted") for row in rows[:-1]), f"it went on: {rows}"

    def check_a_tick_that_kills_workers_is_given_up(self):
        for id_, starts in self.starts_of.items():
            deaths, died_alone = Counter(), False
            for start in starts if not self.asked_for(id_) else ():
                retries = sum(row.cause == "retry" and row.attempt <= start.attempt for row in self.rows_of[id_])
                assert deaths[retries] < MOST_DEATHS or not died_alone, f"it has killed too many workers: {starts}"
                deaths[retries] = 0 if start.result == "interrupted" else deaths[retries] + (start.result is None)
                others = (row for row in self.rows if row.worker == start.worker and row.id != id_)
                died_alone = start.result is None and all(row.status not in ("lost", "aborted") for row in others)

    def check_at_most_once_never_starts_twice(self):
        for id_, starts in self.starts_of.items():
            last_words = [start for start in starts[:-1] if self.options[start.worker]["delivery"] == "at_most_once"]
            assert len(last_words) <= self.asked_for(id_), f"an at-most-once tick started twice: {starts}"

    def check_each_tick_is_run_or_recorded(self):
        for key, ticks in self.ticks.items():
            skips = [row for row in self.rows if row.key == key and self.is_first_word(row)]
            for tick, era in ticks.items():
                rows = [row for row in self.rows_of[run_id(key, tick)] if row.cause == "schedule"]
                if era.times.kind != "once":
                    rows += [row for row in skips if row.tick <= tick <= row.last_tick]
                else:
                    rows += [row for row in skips if row.tick == tick]
                assert len(rows) <= 1, f"tick {tick} of {key!r} is accounted for twice: {rows}"
                moved = era.ended_by and era.times.kind == "once" and not self.owes_a_row(era)
                assert rows or moved or self.backfilled[run_id(key, tick)] or tick > self.now - SETTLES_WITHIN, (
                    f"tick {tick} of {key!r} was neither run nor recorded"
                )
            if not self.has_countdown(key):
                for row in skips:
                    due = [t for t, era in ticks.items() if row.tick <= t <= row.last_tick and era.times.kind != "once"]
                    taken = sum(self.backfilled[run_id(key, tick)] > 0 for tick in due)
                    fits = len(due) - taken <= row.ticks <= len(due) or self.is_one_shot(row)
                    assert fits, f"{row} stands for {due}"

    def is_first_word(self, row):
        """Whether a row skips ticks of the timetable, rather than giving up on one that has run or was asked for."""
        has_run = any(earlier.index < row.index for earlier in self.rows_of[row.id])
        return not row.attempt and row.cause == "schedule" and not (has_run and row.reason in GIVING_UP)

    def owes_a_row(self, era):
        """Another one-shot only moves one that is not overdue."""
        edit = era.ended_by
        is_moved = edit.what == "release" or (edit.value is not None and edit.value.kind == "once")
        return era.first <= edit.at - (60_000 if is_moved else 0)

    def check_triggers_and_backfills_run(self):
        for edit in self.edits:
            if edit.what in ("trigger", "backfill", "retry") and edit.result:
                ids = {"trigger": [edit.result], "retry": [edit.value]}.get(edit.what)
                for id_ in ids or [run_id(edit.key, tick) for tick in edit.result]:
                    ran = any(row.index > edit.index for row in self.rows_of[id_])
                    dropped = self.edited(("unschedule", "dismiss"), (edit.key,), edit.index)
                    assert ran or dropped, f"{id_} never ran, despite {edit}"

    def check_a_crash_loses_no_at_least_once_tick(self):
        for rows in self.rows_of.values() if self.always("delivery", "at_least_once") else ():
            if rows and rows[-1].status in ("lost", "interrupted"):
                last = rows[-1]
                aborted = any(edit.what == "abort" and edit.value == last.id for edit in self.edits)
                assert aborted or self.edited(("unschedule",), (last.key,), -1), f"it was never taken over: {last}"

    def check_ticks_start_in_order(self):
        newest = defaultdict(int)
        for start in self.first_starts() if self.always("overlap", False) else ():
            if not self.is_one_shot(start):
                assert start.tick > newest[start.key], f"out of order: {start}"
                newest[start.key] = start.tick

    def check_pauses_hold(self):
        for start in self.first_starts():
            claim = self.claim(start)
            for pause in (edit for edit in self.edits if edit.what == "pause" and edit.index < claim.index):
                if pause.key is None:
                    over = self.edited(("resume",), (None,), pause.index, claim.index)
                else:
                    ends = ("resume", "unschedule", "schedule", "once", "declare", "release")
                    over = pause.key != start.record or self.edited(ends, (pause.key,), pause.index, claim.index)
                assert over, f"{start} began despite {pause}"

    def check_a_failure_holds_its_schedule(self):
        if not (self.always("on_failure", "hold") and self.always("retries", 0) and self.always("overlap", False)):
            return
        for row in self.rows:
            if row.status in ("failed", "timed_out") and row.cause == "schedule":
                for start in self.first_starts():
                    if start.key == row.key and start.index > row.index:
                        lifts = ("dismiss", "retry", "backfill", "unschedule", "schedule", "once", "abort")
                        assert self.edited(lifts, (row.key,), self.began(row), start.index), f"{start} ran past {row}"

    def began(self, row):
        return max(claim.index for claim in self.claims if claim.record == row.key and claim.index < row.index)

    def check_countdowns_go_on(self):
        for key, eras in self.eras.items():
            if eras and eras[-1].ended_by is None and eras[-1].times.kind == "from_finish":
                ticks = [row.last_tick for row in self.rows if row.key == key]
                assert max(ticks, default=0) > self.now - 2 * SETTLES_WITHIN, f"the countdown of {key!r} has stopped"


def run_id(key, tick):
    time = datetime.fromtimestamp(tick // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    return f"job{key and '/'}{key}@{time}{f'.{tick % 1000:03}' if tick % 1000 else ''}Z"
