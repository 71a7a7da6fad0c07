"""`tickonce explain`."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Annotated, Final

import typer

from tickonce import Timetable, cron, every
from tickonce.cli.options import Json, Zone, read_time
from tickonce.cli.output import clock, heading, plain, print_json, say, table
from tickonce.wording import relative

_SECOND: Final = timedelta(seconds=1)
_DAY: Final = timedelta(days=1)


def explain(
    expression: Annotated[str, typer.Argument(help='A cron expression in quotes, such as "30 2 * * *", or a period.')],
    tz: Zone = None,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", min=1, max=1000, help="How many times.")] = 5,
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Count from this date or time.")] = None,
    json: Json = False,
) -> None:
    """Put a cron expression into words, with its next times and what happens when the clocks change."""
    is_period = expression[:1].isdigit() and expression[-1].isalpha() and len(expression.split()) == 1
    timetable = (every if is_period else cron)(expression, tz=tz or "UTC")
    now = datetime.now(UTC)
    start = read_time(after, "--after", now, timetable.zone) if after else now
    ticks = timetable.upcoming(count, start)
    changes = [_on_clock_change(expression, timetable, at) for at in _clock_changes(timetable.zone, start)]
    if json:
        return print_json({"description": timetable.describe(), "next": ticks, "clock_changes": changes})
    say(plain(timetable.describe(), "bold"))
    heading("Next")
    table((), ((f"  {tick:%a} {clock(tick)}", plain(relative(tick, now), "dim")) for tick in ticks))
    heading("When the clocks change")
    for sentence in changes or [f"They do not change in {timetable.tz} within a year."]:
        say(f"  {sentence}")


def _offset(zone: tzinfo, at: datetime) -> timedelta:
    return at.astimezone(zone).utcoffset() or timedelta()


def _clock_changes(zone: tzinfo, start: datetime) -> Iterator[datetime]:
    """Return the first instant of each new offset within a year."""
    start = start.astimezone(UTC).replace(microsecond=0)
    for day in range(366):
        low, high = start + day * _DAY, start + (day + 1) * _DAY
        if _offset(zone, low) != _offset(zone, high):
            while high - low > _SECOND:
                middle = low + (high - low) // _SECOND // 2 * _SECOND
                low, high = (middle, high) if _offset(zone, middle) == _offset(zone, low) else (low, middle)
            yield high


def _on_clock_change(expression: str, timetable: Timetable, at: datetime) -> str:
    """Say what the timetable really does then, by asking it."""
    old, new = _offset(timetable.zone, at - _SECOND), _offset(timetable.zone, at)
    before, after, shift = at.astimezone(timezone(old)), at.astimezone(timetable.zone), abs(new - old)
    change = f"{before:%a %Y-%m-%d}, {'forward' if new > old else 'back'} from {before:%H:%M} to {after:%H:%M}"
    if timetable.period is not None:
        return f"{change}: a period is real time, so its ticks move on the clock."
    if new > old:
        skipped = _first_within(cron(expression, timezone(old)), at, shift)
        instead = timetable.next_after(at - _SECOND)
        if skipped and instead:
            return f"{change}: {skipped:%H:%M} does not exist, so it next runs on {instead:%a at %H:%M %Z}."
    elif first := _first_within(timetable, at - shift, shift):
        passes = "on both passes" if _first_within(timetable, at, shift) else f"once, at {first:%H:%M %Z}"
        return f"{change}: {first:%H:%M} comes twice, and it runs {passes}."
    return f"{change}: none of its times is affected."


def _first_within(timetable: Timetable, start: datetime, length: timedelta) -> datetime | None:
    tick = timetable.next_after(start - _SECOND)
    return tick if tick is not None and tick < start + length else None
