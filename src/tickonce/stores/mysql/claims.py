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
from tickonce.stores.mysql.script import PER_UNION, Script
from tickonce.stores.mysql.session import Rows
from tickonce.stores.mysql.writes import tidying
from tickonce.stores.support import in_batches

decode_record: Final = json.Decoder(Record).decode


def claim(link: Link, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str) -> Claimed:
    """Take one request, unless a lease has run out or a record is edited just as it is claimed."""
    [(now, current, heads, gave_way, count)], rows = link.run(usual_claim(namespace, op, wants, lease, control))
    if gave_way:
        return _claim_with_leased(link, _begin(namespace, op, lease, control, replay=False), wants, wants)
    if len(rows) == count:
        records = sorted((decode_record(record) for (record,) in rows), key=attrgetter("due_at"))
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
    script = _note_wakes(tidying(op, Script(namespace=namespace, op=op, lease=lease)), wants, leased=[True])
    _take(script.add("begin_claim", control=control, replay=False), "woken", wants)
    _note_wakes(script, wants, leased=[False])
    return script.add("gather", lanes=list({want.lane for want in wants if want.limit}))


def _begin(namespace: str, op: str, lease: int, control: str, *, replay: bool) -> Script:
    return Script(namespace=namespace, op=op, lease=lease).add("begin_claim", control=control, replay=replay)


def _claim_with_leased(link: Link, script: Script, wants: Sequence[Want], takes: Sequence[Want]) -> Claimed:
    _take(script, "woken_with_leased", takes)
    [(now, current, heads)], records = link.run(_note_wakes(script, wants, leased=[True, False]).add("end_claim"))
    return Claimed(now, current, in_order(records), _wakes(wants, heads))


def _take(script: Script, part: str, wants: Sequence[Want]) -> None:
    for batch in in_batches([want for want in wants if want.limit], PER_UNION):
        each = [{"lane": want.lane, "limit": want.limit, "nth": nth} for nth, want in enumerate(batch, 1)]
        script.add_union(part, each, within="take", marks=tuple(want.mark for want in batch))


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
