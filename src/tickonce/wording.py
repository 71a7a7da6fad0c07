"""Times, lengths and counts as people say them, for the command and the dashboard."""

import re
from datetime import datetime, timedelta
from typing import Final

from tickonce import JobInfo, RunRecord, ScheduleInfo
from tickonce.values.times import roughly
from tickonce.values.tracebacks import headline

_SKIPS: Final = {
    "missed": "missed while no worker could start it",
    "lookback": "older than the lookback",
    "busy": "fell due during the previous run",
    "paused": "fell in a pause",
    "when": "its condition was false",
    "released": "passed over by the run before",
    "held": "fell due while its schedule was held",
    "dismissed": "given up on by a person",
    "unscheduled": "its schedule was removed",
    "replaced": "its schedule was replaced",
    "cancelled": "its backfill was cancelled",
    "deferred": "put off until its next tick was due",
    "limited": "overtaken while it waited for its limit",
}
_TONES: Final = {
    "good": ("ok", "succeeded", "scheduled"),
    "busy": ("running",),
    "bad": ("failed", "failing", "timed_out", "lost", "stuck", "unreadable", "held", "unwell"),
    "warn": ("overdue", "dormant", "retrying", "deferred", "aborted", "interrupted", "stopping", "no_worker"),
}
_TONE_OF: Final = {status: tone for tone, statuses in _TONES.items() for status in statuses}
_COLOURS: Final = re.compile(r"\x1b\[[0-9;:]*[mK]")


def tone(status: str) -> str:
    """Return the colour, as a CSS class, of the status of a job, schedule, run or worker."""
    return _TONE_OF.get(status, "calm")


def statuses(subject: JobInfo | ScheduleInfo) -> list[str]:
    """Return its status, and then the other facts that hold at the same time."""
    facts: dict[str, object] = {subject.status: True}
    if isinstance(subject, ScheduleInfo):
        facts |= {"held": subject.held, "failing": subject.failed_run_id and not subject.held}
    elif subject.running and subject.status != "stuck":
        facts["running"] = True
    facts["paused"] = subject.pauses
    return [status for status, holds in facts.items() if holds]


def label(status: str) -> str:
    """Return a status as a word."""
    return "OK" if status == "ok" else status.replace("_", " ").capitalize()


def length(duration: timedelta | None) -> str:
    """Return a duration in at most two units: "84 ms", "2.5 s", "3m 20s"."""
    if duration is None:
        return ""
    seconds = max(duration.total_seconds(), 0)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{round(seconds, 1):g} s" if seconds < 60 else roughly(seconds * 1000)


def relative(time: datetime, now: datetime) -> str:
    """Return "in 3h 20m" or "12s ago"."""
    seconds = (time - now).total_seconds()
    if abs(seconds) < 1:
        return "in under 1s" if seconds > 0 else "just now"
    return f"in {roughly(seconds * 1000)}" if seconds > 0 else f"{roughly(-seconds * 1000)} ago"


def counted(number: int, noun: str) -> str:
    """Return "1 job" or "1,200 jobs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def purpose(run: RunRecord) -> str:
    """Return "for 2027-01", "from 2027-01" for a stretch of skipped ticks, or nothing if it has no period."""
    return f"{'from' if run.ticks > 1 else 'for'} {run.period}" if run.period else ""


def outcome(run: RunRecord) -> str:
    """Return one line on why a run did not succeed, or nothing."""
    if run.reason:
        return f"{counted(run.ticks, 'tick')}: {run.error or _SKIPS[run.reason]}"
    return uncoloured(headline(run.error or ""))


def uncoloured(text: str) -> str:
    """Return a command's output without the codes that colour it in a terminal."""
    return _COLOURS.sub("", text)
