"""The script of a commit."""

from collections.abc import Sequence
from typing import Final
from zlib import crc32

from tickonce.stores.contract import ABSENT, Change
from tickonce.stores.mysql.script import Script
from tickonce.stores.transactions import INBOX

_WITH_BODIES: Final = ("create", "update", "spawn", "log")
"""The steps whose items end in a body."""


def in_lock_order(changes: Sequence[Change]) -> list[Change]:
    """Commits that lock their records in the same order do not deadlock."""
    return sorted(changes, key=lambda change: (change.job, change.key))


def commit(
    namespace: str, op: str, changes: Sequence[Change], *, together: bool = False, unless_posted: bool = False
) -> Script:
    steps: dict[str, list[tuple[object, ...]]] = {
        name: [] for name in ("create", "decide", "update", "delete", "spawn", "log")
    }
    for place, change in enumerate(changes, 1):
        is_new = change.expect == ABSENT and change.body is not None
        steps["decide"].append((change.job, change.key, op if is_new else change.expect))
        if change.body is None:
            steps["delete"].append((change.job, change.key, place))
        else:
            steps["create" if is_new else "update"].append(_write(change, place))
        for child in change.spawn:
            steps["spawn"].append(_write(child, place))
        for row in change.rows:
            steps["log"].append((row.job, row.key, place, row.status, row.at, row.seq, row.tick, row.body))
    script = tidying(op, Script(namespace=namespace, op=op))
    if unless_posted:
        script.add("unless_posted", inbox=INBOX)
    script.add("begin")
    for name, items in steps.items():
        if items and name in _WITH_BODIES:
            script.add(name, items=[item[:-1] for item in items], bodies=tuple(item[-1] for item in items))
        elif items or name == "decide":
            script.add(name, items=items)
        if together and name == "decide":
            script.add("all_or_nothing", items=[write[:3] for write in steps["create"]])
    return script.add("end_commit")


def _write(change: Change, place: int) -> tuple[object, ...]:
    return change.job, change.key, place, change.lane, change.due_at, int(change.release), change.body


def tidying(op: str, script: Script) -> Script:
    """One op in 32 clears up after the others."""
    return script if crc32(op.encode()) % 32 else script.add("expire_receipts")
