"""Reading the long errors of release 0.2.0, whose rows keep one line and name a shared record that has the rest."""

from collections.abc import Sequence
from typing import Final

from msgspec import json
from msgspec.structs import replace

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace
from tickonce.policy.codec import read_entry
from tickonce.policy.deploys import TRACEBACKS
from tickonce.policy.names import SEPARATOR
from tickonce.stores.contract import Row

_FIRST_LINE: Final = "\x01"
"""Stands for the row's own line in a shared text, so that errors which differ only in their messages share one."""


def prefix_of(job: str, status: str) -> str:
    return f"{job}{SEPARATOR}{status}{SEPARATOR}"


def shared_by(row: Row) -> tuple[str, int] | None:
    """The key and the size of the record that has the rest of a row's error."""
    if "]" not in row.body[:-1] or (reference := read_entry(row).traceback) is None:
        return None
    return prefix_of(row.job, row.status) + reference[0], reference[1]


def whole(namespace: Namespace, rows: Sequence[Row]) -> list[Row]:
    """Return the rows with their errors in full."""
    keys = [shared_by(row) for row in rows]
    records = namespace.read([(TRACEBACKS, key[0]) for key in set(keys) if key is not None])
    texts = {key: directory.readable(record, str) for (_, key), record in records.items()}
    return [row if key is None else _with(row, texts.get(key[0])) for row, key in zip(rows, keys, strict=True)]


def _with(row: Row, shared: str | None) -> Row:
    entry = read_entry(row)
    error = entry.error if shared is None else shared.replace(_FIRST_LINE, entry.error or "")
    return replace(row, body=json.encode(replace(entry, error=error, traceback=None)).decode())
