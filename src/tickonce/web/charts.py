"""Bar charts of runs, as the numbers that a template draws."""

from collections.abc import Sequence
from datetime import timedelta
from math import ceil
from typing import Final, NamedTuple

from tickonce import RunRecord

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
    highest = values[-1].total_seconds()
    top = timedelta(seconds=next((each for each in _ROUND_SECONDS if each >= highest), ceil(highest / 3600) * 3600))
    step = 100 / max(len(measured), room // 3)
    bars = [
        Bar(run, value, round(100 - step * place, 2), round(max(100 * value / top, 1.5), 1))
        for place, (run, value) in enumerate(measured, 1)
    ]
    return Chart(bars[::-1], round(step * 0.72, 2), top, _percentile(values, 50), _percentile(values, 95))


def _percentile(ascending: Sequence[timedelta], percent: int) -> timedelta:
    return ascending[ceil(len(ascending) * percent / 100) - 1]
