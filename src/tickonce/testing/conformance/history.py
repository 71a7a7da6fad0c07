"""Reading and pruning history."""

from collections.abc import Iterable
from typing import Any

import pytest

from tickonce.stores import Pruned, Row
from tickonce.testing.conformance.space import JOB, PAST, Space, row

STATUSES = ("succeeded", "failed", "lost")


def newest_first(rows: Iterable[Row]) -> list[Row]:
    """Return rows in the order of `history`."""
    return sorted(rows, key=lambda row: (row.at, row.seq), reverse=True)


def log_a_mixture(space: Space) -> list[Row]:
    """Write rows of several jobs, keys, statuses and ticks, out of order and with many equal times."""
    rows = [
        row(n * 7 % 11, job="xy"[n % 2], key=("", "k")[n // 2 % 2], status=STATUSES[n % 3], tick=n % 5)
        for n in range(60)
    ]
    space.log(*rows[30:])
    space.log(*rows[:30])
    return newest_first(rows)


class HistoryTests:
    """Tests of `history`, `latest` and `prune`."""

    def test_history_is_ordered_by_time_and_then_by_seq(self, space: Space) -> None:
        seqs = [2**53 - 1, 2**53 - 2, 10**15 + 1, 10**15, 10, 9, 1]
        rows = [row(2, seq=1), *(row(1, seq=seq, tick=-seq % PAST) for seq in seqs), row(0, seq=2**53 - 1)]
        space.log(*rows[1::2], *rows[::2])
        assert space.history() == space.history(job=JOB) == space.history(job=JOB, key="") == rows
        assert space.history(before=(PAST + 1, 2**53 - 1), limit=2) == rows[2:4]

    def test_history_applies_every_combination_of_filters(self, space: Space) -> None:
        rows = log_a_mixture(space)
        scopes: list[dict[str, Any]] = [
            {},
            {"job": "x"},
            {"job": "x", "key": ""},
            {"job": "y", "key": "k"},
            {"job": "y", "key": "k", "tick": 0},
            {"job": "missing"},
        ]
        for scope in scopes:
            scoped = [row for row in rows if all(getattr(row, name) == value for name, value in scope.items())]
            for statuses in (None, ["failed"], ["lost", "succeeded", "unused"]):
                found = [row for row in scoped if statuses is None or row.status in statuses]
                between = [row for row in found if PAST + 3 <= row.at < PAST + 8]
                assert space.history(**scope, statuses=statuses) == found
                assert space.history(**scope, statuses=statuses, limit=2) == found[:2]
                assert space.history(**scope, statuses=statuses, since=PAST + 3, before=(PAST + 8, 0)) == between

    def test_history_pages_without_gaps_or_repeats(self, space: Space) -> None:
        rows = log_a_mixture(space)
        for job in (None, "x"):
            seen = space.history(job=job, limit=7)
            while page := space.history(job=job, before=(seen[-1].at, seen[-1].seq), limit=7):
                assert page[0] not in seen
                seen += page
            assert seen == [row for row in rows if job in (None, row.job)]

    def test_history_finds_a_row_behind_many_that_do_not_match(self, space: Space) -> None:
        rare = row(0, key="rare", status="failed", tick=7)
        space.log(rare, *(row(at, key="common", status=STATUSES[at % 2]) for at in range(1, 600)))
        assert space.history(job=JOB, key="rare", limit=1) == [rare]
        assert space.history(job=JOB, key="rare", tick=7, statuses=["failed"], limit=1) == [rare]

    def test_latest_gives_each_jobs_newest_of_these_statuses(self, space: Space) -> None:
        rows = log_a_mixture(space)
        space.log(row(99, job="unasked", status="failed"))
        latest = space.store.latest(space.name, ["y", "missing", "x"], ["failed", "lost"], 4)
        assert len(latest) == 8
        for job in "xy":
            expected = [row for row in rows if row.job == job and row.status != "succeeded"][:4]
            assert [row for row in latest if row.job == job] == expected

    def test_prune_keeps_the_newest_of_one_job_and_status(self, space: Space) -> None:
        rows = [row(at // 2) for at in range(7)]
        spared = [row(0, status="failed"), row(0, job="other")]
        space.log(*rows, *spared)
        pruned = [space.store.prune(space.name, JOB, "succeeded", keep=2, before=0, limit=3) for _ in range(3)]
        assert pruned == [Pruned(3, PAST + 1), Pruned(2, PAST + 2), Pruned(0, 0)]
        assert space.history() == newest_first([*rows[5:], *spared])
        assert space.history(job=JOB, key="", statuses=["succeeded"]) == newest_first(rows[5:])

    def test_delete_rows_deletes_exactly_those(self, space: Space) -> None:
        rows, other = [row(at // 2) for at in range(6)], row(0, status="failed")
        space.log(*rows, other)
        doomed = [(each.at, each.seq) for each in (rows[1], rows[4], other)]
        try:
            space.store.delete_rows(space.name, JOB, "succeeded", [*doomed, (PAST + 9, 1)])
        except NotImplementedError:
            pytest.skip("The store has no delete_rows.")
        assert space.history() == newest_first([rows[0], rows[2], rows[3], rows[5], other])

    def test_prune_deletes_by_age_or_by_count_whichever_takes_more(self, space: Space) -> None:
        store, name = space.store, space.name
        rows = [row(at) for at in range(8)]
        space.log(*rows)
        assert store.prune(name, JOB, "succeeded", keep=100, before=PAST + 2, limit=100) == Pruned(2, PAST + 1)
        assert store.prune(name, JOB, "succeeded", keep=5, before=PAST + 4, limit=100) == Pruned(2, PAST + 3)
        assert store.prune(name, JOB, "succeeded", keep=1, before=PAST + 5, limit=100) == Pruned(3, PAST + 6)
        assert space.history() == rows[7:]
        assert store.prune(name, JOB, "succeeded", keep=0, before=0, limit=100) == Pruned(1, PAST + 7)
        assert store.prune(name, "missing", "succeeded", keep=0, before=PAST, limit=100) == Pruned(0, 0)
        assert space.history() == store.latest(name, [JOB], STATUSES, 5) == []
