"""Scheduling the workload, and working out which ticks that makes due without asking the history."""

import threading
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import count
from random import Random
from typing import Final

from chaos.checker import Tick, to_ms
from chaos.journal import true_time
from chaos.workload import FILLS_LIMIT, NEIGHBOURS, ONE_SHOTS, RUNNING, Kind, args_of
from tickonce import Scheduler, StoreError, Timetable, at, every

BATCHES_A_LEASE: Final = 10
HANG_LEASES: Final = 10


class Plan:
    """About `rate` ticks a second, shared between the jobs."""

    def __init__(self, client: Scheduler, jobs: dict[str, Kind], rate: float, lease: float, random: Random) -> None:
        self._client = client
        self._lease = lease
        self._random = Random(random.random())
        total = sum(kind.share for kind in jobs.values())
        self._rates = {name: min(rate * kind.share / total, kind.most) for name, kind in jobs.items()}
        self._intervals: list[tuple[Tick, int]] = []
        self._one_shots: list[Tick] = []
        self.uncertain: list[Tick] = []
        """One-shots whose call failed, so that they may or may not be stored."""

    def schedule_intervals(self) -> None:
        """Give each job keys with periods of about a lease. Call it before a worker can move them on."""
        for job in sorted(self._rates.keys() - {ONE_SHOTS}):
            keys = map(str, range(max(1, round(self._rates[job] * self._lease))))
            periods = {key: round(self._random.randint(700, 1300) * self._lease) for key in keys}
            self._client[job].schedule_many(
                {key: (every(f"{period}ms"), args_of(job, key)) for key, period in periods.items()}
            )
            stored = self._client.schedules(job, limit=len(periods))
            firsts = {info.key: to_ms(info.next_at) for info in stored if info.next_at}
            self._intervals += [(Tick(job, key, firsts[key]), period) for key, period in periods.items()]

    def add_one_shots(self, until: threading.Event) -> None:
        """Keep scheduling one-shots: some due at once, and some after more than a lease."""
        keys = map(str, count())
        pause, delays = self._lease / BATCHES_A_LEASE, (0, 0, round(self._lease * 1500))
        size = max(1, round(self._rates[ONE_SHOTS] * pause))
        while not until.wait(pause):
            now = int(true_time())
            self._add([Tick(ONE_SHOTS, next(keys), now + self._random.choice(delays)) for _ in range(size)])

    def add_visits(self, visits: list[str], workers: int, seconds: float) -> None:
        """Schedule visits evenly, and early enough for the last to hang in full. A short run cuts the hangs short."""
        began, keys = true_time(), map(str, count())
        pause = max(0, seconds - HANG_LEASES * self._lease) / max(1, len(visits))
        for number, job in enumerate(visits):
            time.sleep(max(0, (began - true_time()) / 1000 + number * pause))
            now, size = int(true_time()), NEIGHBOURS[job].per_worker * workers or 1
            until = min(now + HANG_LEASES * self._lease * 1000, began + seconds * 1000)
            # A fault must not spare the workers a visit. The keys are new each time, as a failed call may have worked.
            while not self._add([Tick(job, next(keys), now) for _ in range(size)], {"until": until}):
                time.sleep(self._lease / 4)

    def fill_limit(self, due: int) -> None:
        """Schedule a tick for each permit. They wait for one another, so they need all the permits at once."""
        keys = map(str, count())
        while not self._add([Tick(FILLS_LIMIT, next(keys), due) for _ in range(RUNNING)]):
            time.sleep(self._lease / 4)

    def _add(self, ticks: list[Tick], args: dict[str, float] | None = None) -> bool:
        schedules = {tick.key: (at(datetime.fromtimestamp(tick.at / 1000, UTC)), args) for tick in ticks}
        try:
            self._client[ticks[0].job].schedule_many(schedules)
        except StoreError:
            self.uncertain += ticks
            return False
        self._one_shots += ticks
        return True

    def keep_only(self, ticks: Iterable[Tick]) -> None:
        """Remove the intervals that have none of these ticks, so that the workers catch up on the rest."""
        wanted = {(tick.job, tick.key) for tick in ticks}
        kept: dict[str, dict[str, tuple[Timetable, dict[str, int] | None]]] = {
            first.job: {} for first, _ in self._intervals
        }
        for (job, key, _), period in self._intervals:
            if (job, key) in wanted:
                kept[job][key] = every(f"{period}ms"), args_of(job, key)
        for job, timetables in kept.items():
            self._client[job].schedule_many(timetables.copy, prune=True)

    def due(self, horizon: int) -> Iterator[Tick]:
        """Give the ticks up to a time."""
        yield from (tick for tick in self._one_shots if tick.at <= horizon)
        for first, period in self._intervals:
            yield from (Tick(first.job, first.key, due) for due in range(first.at, horizon + 1, period))


def choose_visits(visits: int, random: Random) -> list[str]:
    """Return each neighbour once, as far as `visits` allows and the slowest first, and then more at random."""
    once = list(NEIGHBOURS)[:visits]
    return once[::-1] + random.choices(once, k=visits - len(once)) if once else []
