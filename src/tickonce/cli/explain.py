"""`tickonce explain`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Annotated, Any, Final

import typer

from tickonce import InvalidValue, Timetable, cron, every, rrule
from tickonce.cli.options import Json, Zone, read_time
from tickonce.cli.output import clock, heading, plain, print_json, say, table
from tickonce.timetables.crons.dialects import read_cron
from tickonce.timetables.rrules.icalendar import has_start, looks_like_rule
from tickonce.timetables.specs import typed_spec
from tickonce.values.checks import shown
from tickonce.values.times import zone, zone_name
from tickonce.wording import relative

_SECOND: Final = timedelta(seconds=1)
_DAY: Final = timedelta(days=1)

CronDialect = Annotated[
    str | None, typer.Option("--dialect", metavar="NAME", help="Whose cron expression it is: quartz, spring or aws.")
]


def explain(
    expression: Annotated[
        str, typer.Argument(help='In quotes: a cron expression such as "30 2 * * *", an RRULE, a period or a spec.')
    ],
    tz: Zone = None,
    dialect: CronDialect = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="When it starts, as an RRULE's DTSTART.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", min=1, max=1000, help="How many times.")] = 5,
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Count from this date or time.")] = None,
    json: Json = False,
) -> None:
    """Put a cron expression or an RRULE into words, with its next times and what happens when the clocks change."""
    now = datetime.now(UTC)
    timetable, notes = _read(expression, tz, dialect, start, after, now)
    since = read_time(after, "--after", now, timetable.zone) if after else now
    ticks = timetable.upcoming(count, since)
    changes = [_on_clock_change(timetable, at) for at in _clock_changes(timetable.zone, since)]
    if json:
        answer = {"description": timetable.describe(), "notes": notes, "next": ticks, "clock_changes": changes}
        return print_json(answer)
    say(plain(timetable.describe(), "bold"))
    for note in notes:
        say(plain(note, "yellow"))
    heading("Next")
    table((), ((f"  {tick:%a} {clock(tick)}", plain(relative(tick, now), "dim")) for tick in ticks))
    if len(ticks) < count:
        say("  It has no more ticks.")
    heading("When the clocks change")
    for sentence in changes or [f"They do not change in {timetable.tz} within a year."]:
        say(f"  {sentence}")


def _read(
    text: str, tz: str | None, dialect: Any, start: str | None, after: str | None, now: datetime
) -> tuple[Timetable, list[str]]:
    """Return the timetable, and what had to be assumed to read it."""
    local = zone(tz or "UTC")
    notes: list[str] = []
    is_period = text[:1].isdigit() and text[-1].isalpha() and len(text.split()) == 1
    if dialect is not None and (is_period or looks_like_rule(text)):
        raise InvalidValue(f"--dialect is for cron expressions, and {shown(text)} is not one. Leave it out.")
    if (stored := typed_spec(text, tz)) is None and looks_like_rule(text):
        if start is None and has_start(text):
            return rrule(text, tz=tz).in_zone("UTC"), notes
        first: date = read_time(start or after or "today", "--start" if start else "--after", now, local)
        if start is None:
            first = date(first.year, first.month, first.day)
            notes.append(
                f"It has no DTSTART, so it was read as starting at midnight on {first}. Set that with --start."
            )
        return rrule(text, start=first, tz=local), notes
    timetable = (stored or (every(text, tz=tz) if is_period else cron(text, tz, dialect=dialect))).in_zone("UTC")
    if not (stored or is_period) and read_cron(text, dialect).seconds_first:
        notes.append("It has six fields, so the first was read as seconds. If the last is a year, pass --dialect aws.")
    return timetable.starting(read_time(start, "--start", now, timetable.zone)) if start else timetable, notes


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


def _on_clock_change(timetable: Timetable, at: datetime) -> str:
    """Say what the timetable really does then, by asking it."""
    old, new = _offset(timetable.zone, at - _SECOND), _offset(timetable.zone, at)
    before, after, shift = at.astimezone(timezone(old)), at.astimezone(timetable.zone), abs(new - old)
    change = f"{before:%a %Y-%m-%d}, {'forward' if new > old else 'back'} from {before:%H:%M} to {after:%H:%M}"
    if timetable.period is not None:
        return f"{change}: a period is real time, so its ticks move on the clock."
    if new > old:
        skipped = _first_within(replace(timetable, tz=zone_name(timezone(old))), at, shift)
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
