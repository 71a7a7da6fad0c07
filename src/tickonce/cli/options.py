"""Arguments and options that several commands take."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Annotated

import typer

from tickonce import InvalidValue
from tickonce.values.checks import shown
from tickonce.values.times import duration_ms

JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's name.", show_default=False)]
MaybeJobName = Annotated[str | None, typer.Argument(metavar="JOB", help="The job's name.", show_default=False)]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, as `history` shows it.", show_default=False)]
Key = Annotated[str | None, typer.Option("--key", "-k", metavar="KEY", help="One schedule of the job.")]
Prefix = Annotated[str, typer.Option("--prefix", metavar="TEXT", help="Only keys that start with this.")]
Since = Annotated[
    str | None, typer.Option("--since", metavar="TIME", help="A date, a time, yesterday, or how long ago, such as 2h.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option("--limit", "-n", metavar="N", help="The most to print.")]
Zone = Annotated[str | None, typer.Option("--tz", metavar="ZONE", help="A time zone, such as Europe/Paris.")]
Wait = Annotated[bool, typer.Option("--wait", "-w", help="Wait for the outcome, and exit with 1 if it is bad.")]
Timeout = Annotated[str | None, typer.Option("--timeout", metavar="DURATION", help="Wait, but no longer than this.")]


def read_duration(text: str, option: str) -> timedelta:
    """Read "90s" or "1h30m"; a bare number counts seconds."""
    value: str | float = text
    with suppress(ValueError):
        value = float(text)
    return timedelta(milliseconds=duration_ms(value, option, allow_zero=True))


def read_time(text: str, option: str, now: datetime, zone: tzinfo | None = None, *, end: bool = False) -> datetime:
    """Read an ISO date or time, in `zone` or else this machine's, or a duration that long ago.

    As the `end` of a range, a date means all of that day. A time of day means the last time that the clock showed it.
    """
    with suppress(InvalidValue):
        return now - timedelta(milliseconds=duration_ms(text.removesuffix("ago"), option, allow_zero=True))
    try:
        text = _with_date(text, now.astimezone(zone))
        found = datetime.fromisoformat(text)
        if end:
            with suppress(ValueError):
                found = datetime.combine(date.fromisoformat(text), time(23, 59, 59, 999_000))
        return found if found.tzinfo else found.replace(tzinfo=zone) if zone else found.astimezone()
    except (ValueError, OverflowError):
        raise InvalidValue(
            f"{option}: {shown(text)} is not a time. "
            "Write 2027-01-05, 2027-01-05T09:00, 09:00, yesterday, or 2h for two hours ago."
        ) from None


def _with_date(text: str, now: datetime) -> str:
    """Turn "today", "yesterday" or a time of day into ISO form, and leave other text as it is."""
    today, yesterday = now.date(), now.date() - timedelta(days=1)
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
        at = time.fromisoformat(text if text[2] == ":" else f"0{text}")
        return f"{today if at <= now.time() else yesterday}T{at}"
    return str({"today": today, "yesterday": yesterday}.get(text, text))
