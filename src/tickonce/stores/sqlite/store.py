"""The store contract on a SQLite file."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final, TypeVar, cast

import msgspec

from tickonce.errors import ConfigurationError, InvalidValue
from tickonce.stores.contract import (
    CONTROL,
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
    Want,
)
from tickonce.stores.sqlite.connection import Connection, Session, queries, schema_statements
from tickonce.stores.support import END_OF_HISTORY, after_fork, hints_for, merge_hints
from tickonce.stores.transactions import INBOX, Execute, TransactionalStore

Shape = TypeVar("Shape")

HINT_POLL: Final = 0.25
"""How many seconds pass between looks at what other processes have committed."""

_FORGET_EVERY: Final = 1000
_CONTROL: Final = {"job": CONTROL[0], "key": CONTROL[1]}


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
        self._writer = Connection(self.path, create)
        self._reader = Connection(self.path, create)  # its own, so that reads never wait for the write lock
        self._forgot_at = 0
        self._reset_subscribers()
        after_fork(self, SQLiteStore._reset_subscribers)

    def __repr__(self) -> str:
        return "sqlite:///" + str(self.path).replace("%", "%25").replace("?", "%3F")

    def now(self) -> int:
        return self._fetch("time", int)

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        marks_by_limit: defaultdict[int, dict[str, str]] = defaultdict(dict)  # LIMIT cannot vary within a statement
        for want in wants:
            marks_by_limit[want.limit][want.lane] = want.mark
        with self._writer.transaction() as session:
            now, current, token, format_ = session.fetch("before_claim", Any, namespace=namespace, **_CONTROL)
            session.check_format(format_)
            claim = {"namespace": namespace, "op": op, "now": now, "until": now + lease}
            if not (replay and session.run("take_again", **claim)) and current == control:
                claim["token"] = max(token + 1, now * 1000)
                taken = [session.run("take", marks=_json(m), limit=n, **claim) for n, m in marks_by_limit.items()]
                if any(taken):
                    session.run("spend_token", **claim)
            shape = tuple[list[Record], dict[str, int | None]]
            records, wakes = session.fetch("after_claim", shape, lanes=_json([want.lane for want in wants]), **claim)
        return Claimed(now, current, records, {lane: wake for lane, wake in wakes.items() if wake is not None})

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        return self._commit(namespace, op, changes, replay, together=False)

    def commit_together(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> bool:
        return not self._commit(namespace, op, changes, replay, together=True).conflicts

    def post(self, execute: Execute, namespace: str, suffix: str, body: str) -> None:
        # The app may hold the write lock, so all of this uses its connection, even setting up the tables.
        sql = queries()
        file = execute(sql["file"], {})
        if not file or not self.path.exists() or not self.path.samefile(file):
            raise InvalidValue(f"connection= is to {file or 'a database in memory'}, and the store is {self.path}.")
        if not execute(sql["has_table"], {"table": "tickonce_meta"}):
            for statement in schema_statements():
                execute(statement, {})
        values = {"namespace": namespace, "op": suffix, "inbox": INBOX}
        execute(sql["post"], values | {"body": body})
        execute(sql["hint_post"], values)

    def _commit(self, namespace: str, op: str, changes: Sequence[Change], replay: bool, together: bool) -> Committed:
        commit = {"namespace": namespace, "op": op}
        with self._writer.transaction() as session:
            if replay and (retry := session.fetch("refused_before", set[RecordId] | None, **commit)) is not None:
                changes = [change for change in changes if (change.job, change.key) in retry]
            expected = _json([(change.job, change.key, change.expect) for change in changes])
            now, format_, rowids = session.fetch("before_commit", Any, expected=expected, **commit)
            session.check_format(format_)
            accepted, refused = [], []
            for change, rowid in zip(changes, rowids, strict=True):
                if rowid or (rowid == 0 and change.body is not None):
                    accepted.append((change, rowid))
                else:
                    refused.append((change.job, change.key))
            conflicts: dict[RecordId, Record | None] = dict.fromkeys(refused)
            if refused:
                accepted = [] if together else accepted
                for record in session.fetch("read", list[Record], ids=_json(refused), **commit):
                    conflicts[record.job, record.key] = record
            hints = hints_for((change for change, _ in accepted), now)
            if accepted:
                _apply(session, accepted, commit)
                session.run(
                    "remember_commit", now=now, hints=_json(hints) if hints else None, refused=_json(refused), **commit
                )
                if abs(now - self._forgot_at) > _FORGET_EVERY:
                    session.run("forget_commits", since=now - REPLAY_WINDOW)
                    self._forgot_at = now
        if hints:
            for nudge in self._nudges.copy():
                nudge.set()
        return Committed(now, conflicts)

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        renewal = {"namespace": namespace, "leases": _json(leases), "lease": lease}
        with self._writer.transaction() as session:
            if session.run("renew", **renewal) == len(leases):
                return []
            return [leases[index][:2] for index in session.fetch("lost", list[int], **renewal)]

    def lanes(self, namespace: str) -> Lanes:
        return Lanes(*self._fetch("lanes", tuple[int, str, dict[str, int]], namespace=namespace, **_CONTROL))

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        return self._fetch("read", list[Record], namespace=namespace, ids=_json(list(dict.fromkeys(ids))))

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        start = max(prefix, after or "")
        return self._fetch(
            "scan", list[Record], namespace=namespace, job=job, prefix=prefix, start=start, after=after, limit=limit
        )

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        return self._fetch("held", list[Record], namespace=namespace, job=job, limit=limit)

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        return self._fetch("peek", list[Record], namespace=namespace, lanes=_json(lanes), limit=limit)

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        return self._fetch("count", dict[str, int], namespace=namespace, lanes=_json(lanes), limit=limit)

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        at, seq = query.before or END_OF_HISTORY
        statuses = None if query.statuses is None else _json(query.statuses)
        since = -END_OF_HISTORY[0] if query.since is None else query.since
        bounds = msgspec.structs.asdict(query) | {"statuses": statuses, "since": since, "at": at, "seq": seq}
        return self._fetch("history", list[Row], namespace=namespace, **bounds)

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        return self._fetch(
            "latest", list[Row], namespace=namespace, jobs=_json(jobs), statuses=_json(statuses), limit=limit
        )

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        rows = {"namespace": namespace, "job": job, "status": status}
        with self._writer.transaction() as session:
            expired = (before - 1, 2**53)
            at, seq = max(expired, session.fetch("first_surplus", tuple[int, int] | None, keep=keep, **rows) or expired)
            rowids, newest = session.fetch("oldest", Any, at=at, seq=seq, limit=limit, **rows)
            return Pruned(session.run("delete_rows", items=_json(rowids)), newest)

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        with self._writer.transaction() as session:
            count = session.run("purge_records", namespace=namespace, job=job, limit=limit)
            return count + session.run("purge_rows", namespace=namespace, job=job, limit=limit - count)

    def subscribe(self, namespace: str) -> Hints:
        return _Subscriber(self._fetch, self._nudges, namespace)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _fetch(self, name: str, shape: type[Shape], **parameters: object) -> Shape:
        with self._reader.session() as session:
            return cast(Shape, session.fetch(name, shape, **parameters))

    def _reset_subscribers(self) -> None:
        self._nudges: set[threading.Event] = set()


class _Subscriber:
    """Reads hints from the log of commits: at once after this store's own, and every `HINT_POLL` for the others."""

    def __init__(self, fetch: Callable[..., Any], nudges: set[threading.Event], namespace: str) -> None:
        self._fetch = fetch
        self._nudges = nudges
        self._namespace = namespace
        self._seen: int = fetch("last_commit", int)
        self._closed = False
        self._nudge = threading.Event()
        nudges.add(self._nudge)

    def wait(self, timeout: float) -> dict[str, int]:
        deadline = time.monotonic() + timeout
        hints: dict[str, int] = {}
        while not hints:
            self._nudge.wait(min(HINT_POLL, deadline - time.monotonic()))
            self._nudge.clear()
            if self._closed:
                break
            self._seen, commits = self._fetch("hints", Any, namespace=self._namespace, after=self._seen)
            for written in commits:
                merge_hints(hints, written)
            if time.monotonic() >= deadline:
                break
        return hints

    def close(self) -> None:
        self._closed = True
        self._nudges.discard(self._nudge)
        self._nudge.set()


def _apply(session: Session, accepted: list[tuple[Change, int]], commit: dict[str, str]) -> None:
    deleted, updated, created = [], [], []
    rows: list[Row] = []
    spawn: list[Change] = []
    for change, rowid in accepted:
        if change.body is None:
            deleted.append(rowid)
        elif rowid:
            updated.append((rowid, change.lane, change.due_at, change.release, change.body))
        else:
            created.append(change)
        rows += change.rows
        spawn += change.spawn
    new = [(change.job, change.key, change.lane, change.due_at, change.body) for change in created + spawn]
    for name, items in (("delete", deleted), ("update", updated), ("create", new), ("add_rows", rows)):
        if items:
            session.run(name, items=_json(items), **commit)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
