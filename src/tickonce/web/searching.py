"""What a person means by what they have typed or pasted into a search."""

from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Final, NamedTuple

from tickonce import InvalidValue, Scheduler
from tickonce.cluster import listing
from tickonce.policy.names import check_key, parse_run_id

HISTORIES_SEARCHED: Final = 20
"""History is stored by job, so a key that has no schedule left takes a read for each job."""


class Owners(NamedTuple):
    """The jobs that have a key, and how they spell it."""

    key: str
    jobs: list[str]
    jobs_left_out: int = 0


def run_id_in(text: str) -> str | None:
    """Return the run id that the text is, if it is one."""
    with suppress(InvalidValue):
        return parse_run_id(text.strip()).id
    return None


def spellings(key: str) -> list[str]:
    """Return the keys that the text may stand for, the likeliest first. Text that no key could be gives none."""
    found = []
    for spelling in dict.fromkeys((key, key.strip(), key.strip().lower())):
        with suppress(InvalidValue):
            found.append(check_key(spelling))
    return list(filter(None, found))


def job_meant(text: str, names: Sequence[str]) -> str:
    """Return the name that differs from the text only in case or outer spaces, or else the text."""
    alike = [name for name in names if name.casefold() == text.strip().casefold()]
    return alike[0] if len(alike) == 1 and text not in names else text


def jobs_like(text: str, names: Sequence[str]) -> list[str]:
    """Return a few names to suggest for one that no job has."""
    wanted = text.strip().casefold()
    return [name for name in names if wanted in name.casefold()][:10] or get_close_matches(wanted[:200], names)


def owners_of(scheduler: Scheduler, text: str, names: Sequence[str]) -> Owners:
    """Look for a key among the schedules of all these jobs, and failing that, in the history of the first few."""
    for key in spellings(text):
        if found := listing.with_key(scheduler.core.namespace, names, key):
            return Owners(key, sorted(schedule.job for schedule in found))
    for key in spellings(text):
        if jobs := [job for job in names[:HISTORIES_SEARCHED] if scheduler.history(job, key=key, limit=1)]:
            return Owners(key, sorted(jobs))
    return Owners(text, [], len(names[HISTORIES_SEARCHED:]))
