"""A job that fails for good with several causes, and an operator who deals with two of them after the faults."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Final

from chaos.checker import Evidence, Tick, Violation, to_ms
from chaos.journal import true_time
from chaos.workload import CAUSES, FAILS, cause_of
from tickonce import Scheduler, at, every

RETRIED, DISMISSED, *_ = CAUSES
TICKS_A_KEY: Final = 7
KEYS: Final = 3


class Causes:
    """What to expect comes from the handler's own rule, and the causes are spelt as the manual has them."""

    def __init__(self, client: Scheduler) -> None:
        self._client = client
        self._failed: dict[Tick, str] = {}
        self._found: list[Violation] = []
        self.due: list[Tick] = []

    def schedule(self, seconds: float) -> None:
        """Spread ticks over the run: those of intervals, whose failures pile up, and one-shots."""
        first, period = int(true_time()) + 1000, max(1, round(seconds * 1000 / TICKS_A_KEY))
        times = range(first, first + TICKS_A_KEY * period, period)
        interval = every(f"{period}ms").starting(_time(first)).times(TICKS_A_KEY)
        intervals = {f"interval-{number}": interval for number in range(KEYS)}
        one_shots = [Tick(FAILS, f"one-shot-{number}", due) for number, due in enumerate(times)]
        self._client[FAILS].schedule_many(intervals | {tick.key: at(_time(tick.at)) for tick in one_shots})
        self.due = [*one_shots, *(Tick(FAILS, key, due) for key in intervals for due in times)]

    def deal_with(self, evidence: Evidence) -> None:
        """Dismiss one cause and retry another. Every tick must have failed by now, and the handler be mended."""
        for tick in filter(evidence.was_failed_by_handler, self.due):
            if "died" not in str(evidence.rows[tick][-1].error):
                self._failed[tick] = cause_of(tick.key, tick.at)
        job = self._client[FAILS]
        self._expect_problems(but=())
        self._expect_ids(job.dismiss_failed(cause=DISMISSED), DISMISSED, evidence)
        self._expect_problems(but=(DISMISSED,))
        self._expect_ids(job.retry_failed(cause=RETRIED), RETRIED, evidence)

    def waiting(self, evidence: Evidence) -> Iterator[Violation]:
        """Each tick of the retried cause succeeds."""
        for tick, cause in self._failed.items():
            if cause == RETRIED and evidence.rows[tick][-1].status != "succeeded":
                yield Violation("not retried", tick, f"its cause was {cause!r}")

    def look_again(self) -> None:
        """Once the retries are over, the other causes are as they were."""
        self._expect_problems(but=(DISMISSED, RETRIED))

    def check(self, evidence: Evidence) -> list[Violation]:
        """Give every violation. No tick of another cause may have run again, or be recorded as dismissed."""
        others = (tick for tick, cause in self._failed.items() if cause != RETRIED)
        again = [tick for tick in others if any(row.status == "failed" for row in evidence.rows[tick][:-1])]
        wrong = [Violation("wrong cause", tick, "it ran again") for tick in again]
        dismissed = {Tick(FAILS, row.key, to_ms(row.scheduled_at)) for row in evidence.dismissed}
        for tick in dismissed ^ {tick for tick, cause in self._failed.items() if cause == DISMISSED}:
            wrong.append(
                Violation("wrong cause", tick, "it is dismissed" if tick in dismissed else "it is not dismissed")
            )
        return [*self._found, *self.waiting(evidence), *wrong]

    def _expect_problems(self, but: tuple[str, ...]) -> None:
        expected = sorted(Counter(cause for cause in self._failed.values() if cause not in but).items())
        failing = (each for each in self._client.problems() if (each.job, each.kind) == (FAILS, "failing"))
        shown = sorted((str(each.cause), each.count) for each in failing if "died" not in str(each.cause))
        if shown != expected:
            self._found.append(Violation("wrong problems", Tick(FAILS, "", 0), f"they are {shown}, not {expected}"))

    def _expect_ids(self, ids: list[str], cause: str, evidence: Evidence) -> None:
        expected = [evidence.rows[tick][-1].id for tick, each in self._failed.items() if each == cause]
        if sorted(ids) != sorted(expected):
            detail = f"{cause!r} chose {sorted(ids)}, not {sorted(expected)}"
            self._found.append(Violation("wrong cause", Tick(FAILS, "", 0), detail))


def _time(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
