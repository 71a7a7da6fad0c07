"""Bar charts of single runs and of a job's stats, as the numbers that a template draws."""

from collections.abc import Sequence
from datetime import timedelta
from math import ceil
from typing import Final, Literal, NamedTuple

from tickonce import RunRecord, Stats
from tickonce.cluster.namespace import Namespace
from tickonce.proof.stats import totals_by
from tickonce.proof.totals import sum_of
from tickonce.values.times import DAY, HOUR
from tickonce.wording import tone

Reach = Literal["day", "month", "year"]

_COLUMNS: Final[dict[Reach, tuple[int, int]]] = {"day": (HOUR, 24), "month": (DAY, 31), "year": (7 * DAY, 53)}
"""The length of time that a column stands for, and how many there are."""

_STACKED: Final = ("good", "calm", "warn", "bad")

_ROUND_SECONDS: Final = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 6, 10, 20, 30, 60, 120, 240, 600, 1200, 1800, 3600)


class Bar(NamedTuple):
    """One run. Its place and height are percentages."""

    run: RunRecord
    value: timedelta
    left: float
    height: float


class Chart(NamedTuple):
    """Oldest on the left."""

    bars: list[Bar]
    bar_width: float
    top: timedelta
    median: timedelta
    p95: timedelta


def chart(newest_first: Sequence[tuple[RunRecord, timedelta | None]], room: int) -> Chart | None:
    """Lay out the runs that have a value from the right of a chart with `room` bars, or return None if none has."""
    measured = [(run, value) for run, value in newest_first if value is not None]
    if not measured:
        return None
    values = sorted(value for _, value in measured)
    top = _round_length(values[-1])
    step = 100 / max(len(measured), room // 3)
    bars = [
        Bar(run, value, round(100 - step * place, 2), round(max(100 * value / top, 1.5), 1))
        for place, (run, value) in enumerate(measured, 1)
    ]
    return Chart(bars[::-1], round(step * 0.72, 2), top, _percentile(values, 50), _percentile(values, 95))


def _percentile(ascending: Sequence[timedelta], percent: int) -> timedelta:
    return ascending[ceil(len(ascending) * percent / 100) - 1]


class Trend(NamedTuple):
    """A job's stats over a day, a month or a year."""

    reach: Reach
    columns: list[Stats]
    """Oldest first, the empty ones too."""
    whole: Stats
    most_runs: int
    longest: dict[str, timedelta]
    """The top of the scale, for "duration" and "lateness"."""

    def stack(self, column: Stats) -> list[tuple[str, float, float]]:
        """A column's outcomes from the bottom: the tone of each, and its top and its height as percentages."""
        parts, top = [], 0.0
        for each in _STACKED:
            if runs := sum(count for status, count in column.counts.items() if tone(status) == each):
                height = max(100 * runs / self.most_runs, 2)  # so that one failure among thousands shows
                top += height
                parts.append((each, round(top, 1), round(height, 1)))
        return parts


def trend(namespace: Namespace, job: str, reach: Reach) -> Trend:
    (step, number), unit = _COLUMNS[reach], HOUR if reach == "day" else DAY
    end = (namespace.now() // unit + 1) * unit
    starts = range(end - number * step, end, step)
    totals = totals_by(namespace, job, starts[0], "hour" if reach == "day" else "day")
    sums = [sum_of(totals[at] for at in range(start, start + step, unit) if at in totals) for start in starts]
    columns = [each.as_stats(start) for start, each in zip(starts, sums, strict=True)]
    longest = {
        name: _round_length(
            max((each.p95 for column in columns if (each := getattr(column, name))), default=timedelta())
        )
        for name in ("duration", "lateness")
    }
    most_runs = _round_count(max(sum(column.counts.values()) for column in columns))
    return Trend(reach, columns, sum_of(sums).as_stats(starts[0]), most_runs, longest)


def _round_length(highest: timedelta) -> timedelta:
    seconds = highest.total_seconds()
    return timedelta(seconds=next((each for each in _ROUND_SECONDS if each >= seconds), ceil(seconds / 3600) * 3600))


def _round_count(highest: int) -> int:
    """It is even, since the scale also shows its half."""
    power: int = 10 ** (len(str(highest)) - 1)
    return next(each * power for each in (1, 2, 4, 6, 8, 10) if each * power >= max(highest, 2))
