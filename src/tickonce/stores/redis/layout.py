"""How records and rows are laid out in Redis, and how they travel to and from the scripts.

Every key of a namespace starts with `tickonce:{namespace}:`, so all are in one Cluster slot. Values are MessagePack.
An id is a job and a key, and a stream is a job and a status, each joined by NUL.

    meta              hash        the format, the last token, and how far mending has come
    records           hash        id -> the record as it was last committed
    leases            hash        id -> what a claim changed, while the record is held
    history:<stream>  sorted set  rows, whose bytes sort by (at, seq)
    receipts          hash        the recent ops, and a filler named ""; old-receipts is the generation before

The other keys are indexes, which the scripts rebuild if they are lost:

    ids               sorted set  every id, in order
    lane:<lane>       sorted set  ids by wake time
    lanes             hash        lane -> its earliest wake time
    histories         sorted set  every stream, in order
"""

from collections.abc import Sequence
from functools import cache
from hashlib import sha1
from itertools import accumulate
from typing import Any, Final
from urllib.parse import quote

from msgspec import DecodeError, Struct, msgpack

from tickonce.stores.contract import NEVER, Change, Record, Row

pack: Final = msgpack.Encoder().encode

_ROW_HEADER: Final = b"\x95"  # an array of five
_GARBAGE: Final = (DecodeError, UnicodeDecodeError, RecursionError)


class _Lease(Struct, array_like=True, gc=False):
    version: str
    token: int
    until: int
    claimed_at: int
    mark: str
    lane: str


_unpack_record: Final = msgpack.Decoder(Record).decode
_unpack_lease: Final = msgpack.Decoder(_Lease).decode
_unpack_row: Final = msgpack.Decoder(tuple[int, int, str, int, str]).decode


@cache
def key_prefix(namespace: str) -> str:
    """Return what a namespace's keys start with. Quoting keeps braces out of the hash tag, which may not be empty."""
    return f"tickonce:{{{quote(namespace, safe='') or '%'}}}:"


def join(job: str, rest: str) -> str:
    """Return a record's id, a stream's name, or the start of either."""
    return f"{job}\0{rest}"


def encode_changes(op: str, changes: Sequence[Change]) -> tuple[tuple[object, ...], bytes]:
    """Return the changes as columns, and their rows and values as one run of pieces, which Lua stores unread."""
    pieces = [pack((row.at, row.seq, row.key, row.tick, row.body)) for change in changes for row in change.rows]

    def write(change: Change) -> tuple[int, str, int, bool]:
        pieces.append(pack((change.job, change.key, op, change.lane, change.due_at, change.body, 0)))  # 0 is its token
        return len(pieces), change.lane, change.due_at, change.release

    columns = (
        [f"{change.job}\0{change.key}" for change in changes],
        [change.expect for change in changes],
        [change.body is not None and write(change) for change in changes],
        [
            (number, join(child.job, child.key), write(child))
            for number, change in enumerate(changes, 1)
            for child in change.spawn
        ],
        [number for number, change in enumerate(changes, 1) for _ in change.rows],
        [f"{row.job}\0{row.status}" for change in changes for row in change.rows],
        list(accumulate(map(len, pieces), initial=0)),
    )
    return columns, b"".join(pieces)


def decode_records(reply: list[Any]) -> list[Record]:
    """Return the records in a script's reply, each with its lease laid over it."""
    ids, values, runs = reply
    try:
        records = list(map(_unpack_record, values))
    except _GARBAGE:
        names = ids.decode(errors="replace").split("\0")
        records = list(map(_salvage, names[::2], names[1::2], values))
    end = 0
    for text, count in zip(runs[::2], runs[1::2], strict=True):
        start, end = end, end + count
        if text:
            lease = _unpack_lease(text)
            for record in records[start:end]:
                record.version = lease.version
                record.lane = lease.lane
                record.token = lease.token
                record.lease_until = lease.until
                record.claimed_at = lease.claimed_at
                record.mark = lease.mark
    return records


def _salvage(job: str, key: str, value: bytes) -> Record:
    """Show a garbage value as the body of a record, so that the caller finds it unreadable and reports it."""
    try:
        return _unpack_record(value)
    except _GARBAGE:
        version = sha1(value, usedforsecurity=False).hexdigest()
        return Record(job, key, version, "", NEVER, repr(value))


def decode_wakes(reply: bytes) -> dict[str, int]:
    """Return the lanes and times that a script joined with NUL."""
    parts = reply.decode().split("\0")
    return dict(zip(parts[::2], map(int, parts[1::2]), strict=False))


def decode_row(stream: str, value: bytes) -> Row | None:
    """Return a stream's row, or None for garbage."""
    try:
        at, seq, key, tick, body = _unpack_row(value)
    except _GARBAGE:
        return None
    job, _, status = stream.partition("\0")
    return Row(job, key, status, at, seq, tick, body)


def row_bound(at: int, seq: int = 0) -> bytes:
    """Return bytes that sort just before the row `(at, seq)`: MessagePack's unsigned integers sort as numbers do."""
    return _ROW_HEADER + pack(max(at, 0)) + pack(max(seq, 0))


def row_needle(key: str | None, tick: int | None) -> bytes:
    """Return bytes that every row with this key and tick holds. Others may hold them too."""
    return b"".join(pack(part) for part in (key, tick) if part is not None)
