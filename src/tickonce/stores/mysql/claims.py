"""Finding the records that have woken, and leasing them.

A lane is two stretches of one index: its leased records, and the others. Merging them would make the leasing a quarter
slower, so the usual claim reads only the others. It gives way to one that merges if a lease has run out.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Final

from msgspec import json

from tickonce.stores.contract import Claimed, Record, Want
from tickonce.stores.mysql.link import Link
from tickonce.stores.mysql.script import Script
from tickonce.stores.mysql.session import Rows
from tickonce.stores.mysql.writes import tidying

decode_record: Final = json.Decoder(Record).decode

_FIELDS: Final = 6
"""How many the block `gather` gives for each record."""


def claim(link: Link, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str) -> Claimed:
    """Take one request, unless a lease has run out or the records are too long for one value."""
    [(now, current, heads, gave_way, count, text)] = link.rows(usual_claim(namespace, op, wants, lease, control))
    if gave_way:
        return _claim_with_leased(link, _begin(namespace, op, lease, control, replay=False), wants, wants)
    if len(fields := text.split("\0")[:-1]) == count * _FIELDS:
        marks, until = {want.lane: want.mark for want in wants}, now + lease
        records = [
            Record(job, key, op, lane, int(due_at), body, int(token), until, now, marks[lane])
            for job, key, lane, due_at, body, token in zip(*[iter(fields)] * _FIELDS, strict=True)
        ]
        records.sort(key=attrgetter("due_at"))
    else:
        records = in_order(link.rows(Script(namespace=namespace, op=op).add("own_records")))
    return Claimed(now, current, records, _wakes(wants, heads))


def replay(link: Link, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str) -> Claimed:
    """Return what the op still holds, or else claim. The cost grows with all leased records."""
    # Once there is a receipt, the original has ended or will claim nothing.
    leases = link.rows(Script(namespace=namespace, op=op).add("begin").add("end").add("own_leases"))
    script = _begin(namespace, op, lease, control, replay=True).add("reclaim", leases=sorted(leases))
    return _claim_with_leased(link, script, wants, () if leases else wants)


def usual_claim(namespace: str, op: str, wants: Sequence[Want], lease: int, control: str) -> Script:
    script = _note_wakes(Script(namespace=namespace, op=op, lease=lease), wants, leased=[True])
    script.add("begin_claim", control=control, replay=False).add_union("woken", _limits(wants), within="take")
    _note_wakes(script, wants, leased=[False])
    return tidying(op, script.add("gather", lanes=list({want.lane for want in wants if want.limit})))


def _begin(namespace: str, op: str, lease: int, control: str, *, replay: bool) -> Script:
    return Script(namespace=namespace, op=op, lease=lease).add("begin_claim", control=control, replay=replay)


def _claim_with_leased(link: Link, script: Script, wants: Sequence[Want], takes: Sequence[Want]) -> Claimed:
    script.add_union("woken_with_leased", _limits(takes), within="take")
    [(now, current, heads)], records = link.run(_note_wakes(script, wants, leased=[True, False]).add("end_claim"))
    return Claimed(now, current, in_order(records), _wakes(wants, heads))


def _limits(wants: Sequence[Want]) -> list[dict[str, object]]:
    return [{"lane": want.lane, "limit": want.limit, "mark": want.mark} for want in wants if want.limit]


def _note_wakes(script: Script, wants: Sequence[Want], *, leased: Sequence[bool]) -> Script:
    each = [{"lane": want.lane, "place": at, "is_leased": flag} for at, want in enumerate(wants) for flag in leased]
    return script.add_union("next_wake", each, within="note_wakes")


def _wakes(wants: Sequence[Want], heads: str) -> dict[str, int]:
    numbers = list(map(int, heads.split()))
    return earliest((wants[place].lane, wake) for place, wake in zip(numbers[::2], numbers[1::2], strict=True))


def earliest(wakes: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Keep the earlier wake time of each lane's two stretches."""
    return dict(sorted(wakes, key=itemgetter(1), reverse=True))


def in_order(rows: Rows) -> list[Record]:
    """Take records that each come with a wake time. The server would sort their bodies too."""
    return [decode_record(record) for record, _ in sorted(rows, key=itemgetter(1))]
