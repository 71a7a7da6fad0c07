"""Bringing stored ticks forward after an upgrade of the `holidays` package.

A tick that moves later is put off when it is claimed. One that moves earlier would be claimed too late for that.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from tickonce.cluster import directory, tallies
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import codec
from tickonce.policy.deploys import TALLIES
from tickonce.policy.draft import readable_body
from tickonce.policy.formats import Tally
from tickonce.policy.records import Schedule
from tickonce.policy.ticks import bring_forward
from tickonce.run import Run
from tickonce.timetables import holiday_calendars

_RELEASES_KEPT: Final = 8
"""More than one, or workers with different releases would take turns to read every schedule."""


def follow_holidays(namespace: Namespace, run: Run, cleanup: str, jobs: Iterable[str]) -> None:
    """Read these jobs' schedules once for each release of the package, which the job `cleanup` notes in its tally."""
    if not (release := holiday_calendars.release()):
        return
    tally = directory.readable(namespace.read([(TALLIES, cleanup)]).get((TALLIES, cleanup)), Tally) or Tally()
    if release in tally.holidays:
        return
    for record in (record for job in jobs for record in namespace.scan(job)):
        run.check()
        if run.stopping:
            return
        if codec.SIGN_OF_HOLIDAYS in record.body and isinstance(copy := readable_body(record), Schedule):
            with suppress(InvalidValue, UnreadableRecord):  # the worker that claims it reports that
                if bring_forward(copy, namespace.now()):  # few ticks move, so this saves a read for the rest
                    namespace.edit(record.job, record.key, lambda draft, now: bring_forward(draft.schedule, now))
    tally.holidays = (*tally.holidays, release)[-_RELEASES_KEPT:]
    tallies.save(namespace, {cleanup: tally})
