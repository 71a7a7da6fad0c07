"""`tickonce coverage` and `stats`."""

import csv
import io
import sys
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated, Final

import typer

from tickonce import Coverage, InvalidValue, Percentiles, Scheduler, Stats
from tickonce.cli.key_lists import as_cell, read_keys
from tickonce.cli.options import JobName, Json, Since, read_time
from tickonce.cli.output import Cell, badge, complain, plain, print_json, say, table
from tickonce.cli.target import targeted
from tickonce.proof.reports import KEY_STATES, StatsUnit
from tickonce.values.checks import check_choice
from tickonce.wording import counted, length

KEYS_SHOWN: Final = 10
_BY_DEFAULT: Final[dict[StatsUnit, timedelta]] = {"day": timedelta(days=30), "hour": timedelta(days=1)}


@targeted
def coverage(
    scheduler: Scheduler,
    job: JobName,
    period: Annotated[
        str, typer.Argument(metavar="PERIOD", help="Such as 2027-01, 2027-01-04 or 2027-W01.", show_default=False)
    ],
    *,
    expect: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The keys that should have run, one a line. - reads a pipe.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every key and its state as CSV.")] = False,
    json: Json = False,
) -> None:
    """Show which keys ran for a period, and exit with 1 unless all succeeded."""
    if as_csv and json:
        raise InvalidValue("--csv and --json are two forms of the same report. Give one of them.")
    expected = None if expect is None else read_keys(expect)
    report = scheduler[job].coverage(period, expect=expected)
    if json:
        facts = {name: getattr(report, name) for name in ("job", "period", "ok", "complete", "counts")}
        print_json(facts | {"keys": {state: list(report.keys(state)) for state in KEY_STATES}})
    elif as_csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", line_buffering=False)  # another encoding could change a key
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(("key", "state"))
        writer.writerows((as_cell(key), state) for state in KEY_STATES for key in report.keys(state))
    else:
        _print_summary(report)
    if not report.complete:
        complain("Pruning may have removed every trace of other keys. Name all keys with --expect.", "yellow")
    if not report.ok:
        raise typer.Exit(1)


def _print_summary(report: Coverage) -> None:
    total = sum(report.counts.values())
    if not total:
        return say(f"No key of {report.job} has a tick in {report.period}.")
    say(f"{report.job}, {report.period}: {report.counts['succeeded']:,} of {counted(total, 'key')} succeeded.")
    rows = []
    for state, count in report.counts.items():
        if count and state != "succeeded":
            shown = ", ".join(key or '""' for key in islice(report.keys(state), KEYS_SHOWN))
            more = f" and {count - KEYS_SHOWN:,} more, which --csv lists" if count > KEYS_SHOWN else ""
            rows.append((badge(state), f"{count:,}", shown + more))
    return table((), rows)


@targeted
def stats(
    scheduler: Scheduler,
    job: JobName,
    *,
    since: Since = None,
    by: Annotated[str, typer.Option(metavar="UNIT", help="day, for the last 30; or hour, for the last 24.")] = "day",
    json: Json = False,
) -> None:
    """Show a job's outcomes, duration and lateness over time, oldest first."""
    now, unit = scheduler.now(), check_choice(by, "--by", list(_BY_DEFAULT))
    first = read_time(since, "--since", now) if since else now - _BY_DEFAULT[unit]  # type: ignore[index]
    rows = scheduler[job].stats(since=first, by=unit)  # type: ignore[arg-type]
    if json:
        return print_json(rows)
    if not rows:
        return say("No run has ended in that time.")
    statuses = [status for status in rows[0].counts if any(row.counts[status] for row in rows)]

    def cells(row: Stats) -> list[Cell]:
        start = plain(f"{row.start:%Y-%m-%d}" if by == "day" else f"{row.start:%Y-%m-%d %H:%M}", "dim")
        counts = (f"{row.counts[status]:,}" for status in statuses)
        return [start, *counts, *_lengths(row.duration), *_lengths(row.lateness)]

    return table((f"{by} (UTC)", *statuses, "took p50", "p95", "late p50", "p95"), map(cells, rows))


def _lengths(percentiles: Percentiles | None) -> tuple[str, str]:
    return ("", "") if percentiles is None else (length(percentiles.p50), length(percentiles.p95))
