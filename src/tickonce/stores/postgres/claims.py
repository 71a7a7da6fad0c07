"""The answer to a claim."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct, json

from tickonce.stores.contract import Claimed, Record, Want


class _Columns(Struct, array_like=True):
    """The records that were newly claimed, less what follows from the claim itself."""

    wanted_by: list[int]
    """The number of each one's want, from 1."""
    jobs: list[str]
    keys: list[str]
    due_ats: list[int]
    bodies: list[str]
    own_leases: list[tuple[int, int, str] | None]
    """The token, `claimed_at` and mark of each that differs in these, as after a takeover."""


_decode: Final = json.Decoder(tuple[int, str, dict[str, int], list[Record] | None, _Columns | None]).decode


def read_claim(answer: bytes, op: str, wants: Sequence[Want], lease: int) -> Claimed:
    token, control, wakes, held_before, new = _decode(answer)
    now = token // 1000
    if new is None:
        return Claimed(now, control, held_before or [], wakes)
    until, wanted_by = now + lease, (wants[number - 1] for number in new.wanted_by)
    records = [
        Record(job, key, op, want.lane, due_at, body, token, until, now, want.mark)
        for want, job, key, due_at, body in zip(wanted_by, new.jobs, new.keys, new.due_ats, new.bodies, strict=True)
    ]
    for record, own in zip(records, new.own_leases, strict=True):
        if own is not None:
            record.token, record.claimed_at, record.mark = own
    return Claimed(now, control, records, wakes)
