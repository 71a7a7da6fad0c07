"""The store contract on a SQLite file."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Final

import msgspec

from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.stores.contract import (
    CONTROL,
    HINT_HORIZON,
    NEVER,
    REPLAY_WINDOW,
    Change,
    Claimed,
    Committed,
    Hints,
    HistoryQuery,
    Lanes,
    Pruned,
    Record,
    RecordId,
    Row,
    Store,
    Want,
)
from tickonce.stores.losses import report_loss
from tickonce.stores.sqlite.connection import Connection, queries, schema_statements
from tickonce.stores.sqlite.disks import report_network_disk
from tickonce.stores.sqlite.hints import Subscriber
from tickonce.stores.support import END_OF_HISTORY, after_fork, hints_for, notice_fork
from tickonce.stores.transactions import INBOX, Execute, TransactionalStore

_Answer = tuple[int, list[RecordId], list[Record], int]
_CONTROL: Final = {"job": CONTROL[0], "key": CONTROL[1]}
_TIDY_EVERY: Final = 1.0
"""Seconds between the commits that delete old ones. Each that does has one more page to write."""


class SQLiteStore(TransactionalStore):
    """Keeps everything in one SQLite file, which any number of processes on one host may share.

    The file may be the app's own database; it is switched to WAL mode. With `create=False`, a file that is missing or
    has no tickonce tables is an error.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        name = os.fspath(path)
        if name in ("", ":memory:") or name.startswith(("file:", "sqlite:")):
            raise ConfigurationError(
                f"{name!r} is not the path of a file. Give one such as jobs.db, or use memory:// for a store that "
                "lives in one process."
            )
        self.path = Path(name).expanduser().absolute()
        self._writer = Connection(self.path, create, writes=True)
        self._reader = Connection(self.path, create, writes=False)  # so that reads never wait for the write lock
        self._tidies_at = 0.0
        self._reset_subscribers()
        after_fork(self, SQLiteStore._reset_subscribers)

    def __repr__(self) -> str:
        return "sqlite:///" + str(self.path).replace("%", "%25").replace("?", "%3F")

    def now(self) -> int:
        return self._reader.fetch("time", int)

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        shape = tuple[int, str, list[Record], dict[str, int | None]]
        claim = {"namespace": namespace, "op": op, "lease": lease, "control": control, "replay": replay, **_CONTROL}
        with self._writer.session() as session:
            session.define("take")
            now, current, records, wakes = session.call("claim", shape, wants=_json(wants), **claim)
        return Claimed(now, current, records, {lane: wake for lane, wake in wakes.items() if wake is not None})

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        return self._commit(namespace, op, changes, replay)[0]

    def commit_together(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> bool:
        return not self._commit(namespace, op, changes, replay, together=True)[0].conflicts

    def commit_unless_posted(self, namespace: str, op: str, changes: Sequence[Change]) -> Committed | None:
        committed, has_given_way = self._commit(namespace, op, changes, False, yields_to=INBOX)
        return None if has_given_way else committed

    def post(self, execute: Execute, namespace: str, suffix: str, body: str) -> None:
        # The app may hold the write lock, so all of this uses its connection, even setting up the tables.
        sql, home = queries(), {"database": str(self.path)}
        file = execute(sql["file"], home)
        if not file or not self.path.exists() or not self.path.samefile(file):
            raise InvalidValue(f"connection= is to {file or 'a database in memory'}, and the store is {self.path}.")
        if not execute(sql["is_set_up"], home):
            for statement in schema_statements():
                execute(statement, home)
        values = home | {"namespace": namespace, "op": suffix, "inbox": INBOX}
        execute(sql["post"], values | {"body": body})
        execute(sql["hint_post"], values)

    def _commit(
        self,
        namespace: str,
        op: str,
        changes: Sequence[Change],
        replay: bool,
        *,
        together: bool = False,
        yields_to: str | None = None,
    ) -> tuple[Committed, int]:
        with self._writer.session() as session:
            if replay:
                retry = session.fetch("refused_before", set[RecordId] | None, namespace=namespace, op=op)
                changes = [change for change in changes if retry is None or (change.job, change.key) in retry]
            wakes = hints_for(changes, NEVER)
            steps = _lists(changes) | {"together": together, "window": self._window_if_tidying()}
            now, refused, records, gave_way = session.call(
                "commit",
                _Answer,
                tuple([name for name, value in steps.items() if not value]),
                namespace=namespace,
                op=op,
                yields_to=yields_to,
                expected=_json([(change.job, change.key, change.expect, change.body is None) for change in changes]),
                count=len(changes),
                wakes=_json(wakes),
                horizon=HINT_HORIZON,
                **steps,
            )
        if min(wakes.values(), default=NEVER) <= now + HINT_HORIZON:
            for nudge in self._nudges.copy():
                nudge.set()
        conflicts = dict.fromkeys(refused) | {(record.job, record.key): record for record in records}
        return Committed(now, conflicts), gave_way

    def _window_if_tidying(self) -> int:
        if (now := monotonic()) < self._tidies_at:
            return 0
        self._tidies_at = now + _TIDY_EVERY
        return REPLAY_WINDOW

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        with self._writer.session() as session:
            lost = session.call("renew", list[int], namespace=namespace, leases=_json(leases), lease=lease)
        return [leases[index][:2] for index in lost]

    def lanes(self, namespace: str) -> Lanes:
        return Lanes(*self._reader.fetch("lanes", tuple[int, str, dict[str, int]], namespace=namespace, **_CONTROL))

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        return self._reader.fetch("read", list[Record], namespace=namespace, ids=_json(list(dict.fromkeys(ids))))

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        start = max(prefix, after or "")
        return self._reader.fetch(
            "scan", list[Record], namespace=namespace, job=job, prefix=prefix, start=start, after=after, limit=limit
        )

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        return self._reader.fetch("held", list[Record], namespace=namespace, job=job, limit=limit)

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        return self._reader.fetch("peek", list[Record], namespace=namespace, lanes=_json(lanes), limit=limit)

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        return self._reader.fetch("count", dict[str, int], namespace=namespace, lanes=_json(lanes), limit=limit)

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        at, seq = query.before or END_OF_HISTORY
        statuses = None if query.statuses is None else _json(query.statuses)
        since = -END_OF_HISTORY[0] if query.since is None else query.since
        bounds = msgspec.structs.asdict(query) | {"statuses": statuses, "since": since, "at": at, "seq": seq}
        if query.job is not None and query.statuses is not None and len(query.statuses) == 1:
            status = query.statuses[0]
            return self._reader.fetch("history_of_one_range", list[Row], namespace=namespace, status=status, **bounds)
        return self._reader.fetch("history", list[Row], namespace=namespace, **bounds)

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        return self._reader.fetch(
            "latest", list[Row], namespace=namespace, jobs=_json(jobs), statuses=_json(statuses), limit=limit
        )

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        rows = {"namespace": namespace, "job": job, "status": status}
        with self._writer.session() as session:
            expired = (before - 1, 2**53)
            at, seq = max(expired, session.fetch("first_surplus", tuple[int, int] | None, keep=keep, **rows) or expired)
            rowids, newest = session.fetch("oldest", Any, at=at, seq=seq, limit=limit, **rows)
            return Pruned(session.run("delete_oldest", items=_json(rowids), newest=newest, job=job), newest)

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        with self._writer.session() as session:
            session.run("delete_rows", namespace=namespace, job=job, status=status, rows=_json(rows))

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        with self._writer.session() as session:
            count = session.run("purge_records", namespace=namespace, job=job, limit=limit)
            return count + session.run("purge_rows", namespace=namespace, job=job, limit=limit - count)

    def subscribe(self, namespace: str) -> Hints:
        notice_fork()
        return Subscriber(self._reader, self._nudges, namespace, self.path)

    def inspect(self) -> list[str]:
        return report_network_disk(self.path) + report_loss(self)

    def opener(self) -> Callable[[], Store]:
        return partial(SQLiteStore, self.path, create=False)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _reset_subscribers(self) -> None:
        self._nudges: set[threading.Event] = set()


def _lists(changes: Sequence[Change]) -> dict[str, object]:
    """Return the lists that the `commit` block describes, as JSON unless they are empty."""
    deletes, updates, creates, spawn, rows = [], [], [], [], []
    for place, change in enumerate(changes):
        if change.body is None:
            deletes.append(place)
        elif change.expect:
            updates.append((place, change.lane, change.due_at, change.release, change.body))
        else:
            creates.append((place, change.job, change.key, change.lane, change.due_at, change.body))
        for child in change.spawn:
            spawn.append((place, child.job, child.key, child.lane, child.due_at, child.body))
        for row in change.rows:
            rows.append((place, row.job, row.key, row.status, row.at, row.seq, row.tick, row.body))
    lists = {"deletes": deletes, "updates": updates, "creates": creates + spawn, "rows": rows}
    return {name: items and _json(items) for name, items in lists.items()}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
