"""A job's totals by the hour and the day, which outlast its history.

The cleanup adds rows to one record for each day, always before it prunes them. A record says through which time rows
are counted, so the totals and that time change in one write. A read adds the later rows from the history.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Final, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from tickonce.cluster import directory, reads
from tickonce.cluster.namespace import Namespace, erase, new_op, overwrite
from tickonce.policy.deploys import PROOF
from tickonce.policy.names import SEPARATOR, is_built_in
from tickonce.proof.placing import earliest_date
from tickonce.proof.reports import Stats, StatsUnit
from tickonce.proof.totals import Totals, sum_of
from tickonce.stores.contract import NEVER, REPLAY_WINDOW, HistoryQuery, Record, Row
from tickonce.values.checks import check_choice
from tickonce.values.times import DAY, HOUR, to_ms

DAYS_KEPT: Final = 400
DAYS_KEPT_BY_HOUR: Final = 8
COUNT_EVERY: Final = 600_000

_CLOSED_AFTER: Final = 2
"""In days. A row may be committed late, so a day's earliest date is looked up only when another has passed."""
_LAST_DAY: Final = NEVER // DAY
_COUNTED: Final = (PROOF, "tickonce:counted")
"""Says how far each job is counted, which only spares the cleanup from reading every job's totals."""


class Day(Struct, omit_defaults=True, gc=False):
    """The totals of a job's rows that were written on one day, in UTC."""

    number: int
    """Counted from 1970."""
    through: int = 0
    """Every row up to this time is counted, in this record or an earlier day's."""
    hours: dict[int, Totals] = {}
    """By their starts."""
    whole: Totals | None = None
    """In place of the hours, once those are too old."""
    earliest_date: int | None = None
    """No row of this day is for an earlier date, counted from 1970. None until the day after it is over too."""
    id: str = field(default_factory=new_op)
    """Tells it from the same day of another job, with which a rename may merge it."""


def stats(namespace: Namespace, job: str, since: datetime | None, by: StatsUnit) -> list[Stats]:
    first, unit = 0 if since is None else to_ms(since, "since"), check_choice(by, "by", get_args(StatsUnit))
    return [totals.as_stats(start) for start, totals in totals_by(namespace, job, first, unit).items()]


def totals_by(namespace: Namespace, job: str, since: int, by: StatsUnit) -> dict[int, Totals]:
    """The totals of each hour or day that has any, by its start and oldest first, from the one that holds `since`."""
    step, days_kept = (HOUR, DAYS_KEPT_BY_HOUR) if by == "hour" else (DAY, DAYS_KEPT)
    first = max(since - since % step, (namespace.now() // DAY - days_kept) * DAY)
    while True:
        parts: defaultdict[int, list[Totals]] = defaultdict(list)
        newest = _newest(namespace, job)
        for _, day in _days(namespace, job, batch=days_kept + 2):
            if day.number < first // DAY:
                break
            for hour, totals in ({day.number * DAY: day.whole} if day.whole else day.hours).items():
                parts[hour - hour % step].append(totals)
        for hour, totals in _by_hour(namespace, job, max(first, newest.through + 1), NEVER).items():
            parts[hour - hour % step].append(totals)
        if _newest(namespace, job).through == newest.through:  # or else a cleanup has moved rows meanwhile
            return {start: _sum(parts[start]) for start in sorted(parts) if start >= first}


def days_for_dates_from(namespace: Namespace, job: str, date: int) -> set[int]:
    """The days on which every row that was written is for this date or a later one. Coverage need not read those."""
    is_later: dict[int, bool] = {}
    for _, day in _days(namespace, job, batch=8) if date < namespace.now() // DAY else ():
        if day.number < date - 1:
            break
        is_later[day.number] = is_later.get(day.number, True) and (day.earliest_date or 0) >= date
    return {number for number in is_later if is_later[number]}


def keep_up(namespace: Namespace, newest_at: Mapping[str, int], last_cleanup: int) -> None:
    """Count new rows now and then, so that reads have few to add. `newest_at` has the time of each job's newest.

    A row may be committed some time after its run ended, so the latest are left for later. The last cleanup, and not
    the clock, says which those are, since the store may have been away since.
    """
    settled, record = last_cleanup - REPLAY_WINDOW, namespace.get(_COUNTED)
    before = directory.readable(record, dict[str, int]) or {}
    counted = {job: before.get(job, 0) for job in newest_at if not is_built_in(job)}
    for job, through in counted.items():
        has_gone_quiet = through < newest_at[job] + _CLOSED_AFTER * DAY <= settled  # once more, to close its last day
        if through < min(newest_at[job], settled - COUNT_EVERY) or has_gone_quiet:
            counted[job] = count_through(namespace, job, settled)
    if counted != before:
        namespace.commit([overwrite(_COUNTED, record, counted)])


def count_through(namespace: Namespace, job: str, time: int) -> int:
    """Add the rows up to a time to the stored totals. Returns the time through which rows are now counted."""
    while True:
        record, newest = next(_days(namespace, job, batch=1), (None, Day(0)))
        if newest.through >= time:
            return newest.through
        is_open = record is not None and record.key == _key_of(job, newest.number)
        days = {newest.number: newest} if is_open else {}
        days.setdefault(time // DAY, Day(time // DAY))
        for hour, totals in _by_hour(namespace, job, newest.through + 1, time).items():
            days.setdefault(hour // DAY, Day(hour // DAY)).hours.setdefault(hour, Totals()).add(totals)
        # One day at a time and in order, so that after a crash the newest record says where to go on.
        for number, day in sorted(days.items()):
            day.through = min(time, (number + 1) * DAY - 1)
            change = overwrite((PROOF, _key_of(job, number)), record if day is newest else None, day)
            if conflict := namespace.commit([change]):
                _erase_if_unreadable(namespace, *conflict.values())
                break  # another cleanup has counted some of these rows
        else:
            if time // DAY > newest.number:
                _thin_out(namespace, job, time // DAY)
            return time


def copy(namespace: Namespace, old: str, new: str) -> None:
    """Put a job's totals beside another's. Count both through the same time first. A second call adds nothing."""
    copies = []
    for _, day in _days(namespace, old):
        day.earliest_date = day.earliest_date or 0  # or it could be looked up before the rows have followed
        copies.append(overwrite((PROOF, SEPARATOR.join((_key_of(new, day.number), day.id))), None, day))
    namespace.commit(copies)


def _thin_out(namespace: Namespace, job: str, today: int) -> None:
    """Delete the days that are too old, add up the hours that are, and note the earliest date of each closed day."""
    changes = []
    for record, day in _days(namespace, job):
        if day.number < today - DAYS_KEPT or (day.number < today and not (day.hours or day.whole)):
            changes.append(erase(record))
            continue
        before = replace(day)
        if day.number < today - DAYS_KEPT_BY_HOUR and day.hours:
            day.hours, day.whole = {}, sum_of(day.hours.values())
        if day.number <= today - _CLOSED_AFTER and day.earliest_date is None:
            rows = _rows(namespace, job, day.number * DAY, (day.number + 1) * DAY - 1)
            day.earliest_date = min(map(earliest_date, rows), default=day.number)
        if day != before:
            changes.append(overwrite((PROOF, record.key), record, day))
    namespace.commit(list(filter(None, changes)))


def _erase_if_unreadable(namespace: Namespace, record: Record | None) -> None:
    if directory.readable(record, Day) is None and (change := erase(record)) is not None:
        namespace.commit([change])


def _sum(parts: list[Totals]) -> Totals:
    return parts[0] if len(parts) == 1 else sum_of(parts)


def _by_hour(namespace: Namespace, job: str, first: int, last: int) -> dict[int, Totals]:
    hours: defaultdict[int, Totals] = defaultdict(Totals)
    for row in _rows(namespace, job, first, last):
        hours[row.at - row.at % HOUR].add_row(row)
    return hours


def _rows(namespace: Namespace, job: str, first: int, last: int) -> Iterator[Row]:
    return reads.rows(namespace, HistoryQuery(job=job, since=first, before=(last + 1, 0), limit=200))


def _newest(namespace: Namespace, job: str) -> Day:
    return next((day for _, day in _days(namespace, job, batch=1)), Day(0))


def _days(namespace: Namespace, job: str, batch: int = 1000) -> Iterator[tuple[Record, Day]]:
    """Newest first. Among one day's records, the job's own comes before those that a rename has brought."""
    for record in namespace.scan(PROOF, prefix=_prefix_of(job), batch=batch):
        if (day := directory.readable(record, Day)) is not None:
            yield record, day


def _prefix_of(job: str) -> str:
    return f"{job}{SEPARATOR}stats{SEPARATOR}"


def _key_of(job: str, day: int) -> str:
    return f"{_prefix_of(job)}{_LAST_DAY - day:07}"  # stores scan only forwards, and the newest is wanted first
