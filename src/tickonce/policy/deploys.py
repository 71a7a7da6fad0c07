"""Which version of a job rules while several are alive, and when a job is dormant."""

from collections.abc import Collection
from hashlib import blake2b
from typing import Final

from msgspec import json
from msgspec.structs import replace

from tickonce.policy.formats import Declaration, Manifest, Registration
from tickonce.policy.names import SEPARATOR, is_built_in
from tickonce.stores.contract import CONTROL
from tickonce.stores.transactions import INBOX

REGISTRATIONS: Final = "tickonce:jobs"
HEARTBEATS: Final = "tickonce:workers"
MANIFESTS: Final = "tickonce:manifests"
TALLIES: Final = "tickonce:tallies"
PROOF: Final = "tickonce:proof"
TRACEBACKS: Final = "tickonce:tracebacks"
LIMITS: Final = "tickonce:limits"
STEPS: Final = ("tickonce:steps", "")
"""The record that has the parent of each job that runs after another."""

AUDIT: Final = "tickonce:audit"
"""It has rows, and no records."""

LIVE: Final = "tickonce:live"
MOVES: Final = "tickonce:moves"
"""The records that let an import or a rename go on after it was cut short."""

RECEIPTS: Final = "tickonce:receipts"

BELL: Final = ("tickonce:bell", "")
"""Only workers of release 0.2.0 write it."""

_WITH_OWN_LANES: Final = (REGISTRATIONS, HEARTBEATS, MANIFESTS, INBOX, CONTROL[0])
BOOKKEEPING: Final = frozenset(
    (*_WITH_OWN_LANES, TALLIES, PROOF, TRACEBACKS, LIMITS, STEPS[0], AUDIT, LIVE, MOVES, RECEIPTS, BELL[0])
)
"""Records under these job names are not schedules."""

LEFTOVERS_KEPT: Final = 86_400_000


def lane_of(bookkeeping: str) -> str:
    """Workers find jobs by their lanes. They pass over those of the control record, so new kinds go under that."""
    return bookkeeping if bookkeeping in _WITH_OWN_LANES else f"{CONTROL[0]}{SEPARATOR}{bookkeeping}"


def digest_of(value: Declaration | Manifest) -> str:
    return blake2b(json.encode(value, order="deterministic"), digest_size=8).hexdigest()


def ruling_registration(
    job: str, stored: Registration | None, mine: Registration, live: Collection[Manifest], *, starting: bool
) -> Registration:
    """The registration that should be stored, given this worker's own and the manifests of the live workers."""
    if stored is None:
        return mine
    if stored.digest != mine.digest:
        is_new_release = starting and mine.digest not in stored.replaced
        if is_new_release or not any(manifest.digests.get(job) == stored.digest for manifest in live):
            replaced = (*(digest for digest in stored.replaced if digest != mine.digest), stored.digest)[-8:]
            return replace(mine, replaced=replaced, pruned_through=stored.pruned_through)
    return stored if stored.dormant_since is None else replace(stored, dormant_since=None)


def is_forgotten(job: str, registration: Registration, auto_clear: int | None, now: int, *, has_work: bool) -> bool:
    """Whether a job has been dormant for long enough to be deleted. Timers that are over go by themselves."""
    lifetime = auto_clear
    if is_built_in(job) and not registration.digest:
        return False  # no worker ever declared it, so it may be a newer release's bookkeeping
    if is_built_in(job) or (registration.declaration.is_timer and not has_work):
        lifetime = min(LEFTOVERS_KEPT, auto_clear or LEFTOVERS_KEPT)
    return (
        lifetime is not None and registration.dormant_since is not None and registration.dormant_since + lifetime <= now
    )


def is_dormant(job: str, registration: Registration | None, live: Collection[Manifest]) -> bool:
    """Whether no worker declares a job. With no worker alive, what the last ones saw stands."""
    if not live:
        return registration is not None and registration.dormant_since is not None
    return not any(job in manifest.digests for manifest in live)
