"""The store's operations. Each is a Lua script of the same name."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Final

from redis import Redis, RedisCluster, exceptions

from tickonce.stores.contract import (
    CONTROL,
    HINT_HORIZON,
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
from tickonce.stores.redis import history, layout
from tickonce.stores.redis.clients import Client
from tickonce.stores.redis.hints import Subscription
from tickonce.stores.redis.layout import decode_records, join
from tickonce.stores.redis.link import Link
from tickonce.stores.support import in_batches

_CONTROL_ID: Final = join(*CONTROL)
_PER_SCRIPT: Final = 4_000  # records, so that no script holds the server up for more than some tens of ms


class RedisStore(Store):
    """Keeps schedules and history in Redis 5 or later, or in Valkey.

    It takes the app's own `redis.Redis` or `redis.RedisCluster`, which it never closes, or a URL:

    - `redis://user:password@host:6379/0`, for a server or for any node of a Cluster
    - `unix:///run/redis.sock?db=0`
    - `redis+cluster://host:6379,host:6379`
    - `redis+sentinel://:password@host:26379,host:26379/service/0?sentinel_password=...`

    Write `rediss` for TLS; `valkey` and `valkeys` mean the same. Options are redis-py's, such as `ssl_ca_certs`.
    """

    def __init__(self, url_or_client: str | Redis | RedisCluster) -> None:
        self._link = Link(url_or_client)
        self._clock_namespace: str | None = None  # an ACL may allow no other namespace than the one in use

    def __repr__(self) -> str:
        return f"RedisStore({self._link.name!r})"

    def now(self) -> int:
        return int(self._link.run("now", self._clock_namespace, ()))

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        now, version, reply, wakes, again = self._run(
            "claim", namespace, op, wants, lease, _CONTROL_ID, control, replay, REPLAY_WINDOW
        )
        records = decode_records(reply)
        if again:
            records.sort(key=attrgetter("due_at", "job", "key"))
        return Claimed(now, version.decode(errors="replace"), records, layout.decode_wakes(wakes))

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        # `replay` is not needed: an app's client may resend a script by itself, so the script always checks.
        conflicts: dict[RecordId, Record | None] = {}
        channel = self._channel(namespace)
        for start in range(0, len(changes) or 1, _PER_SCRIPT):
            columns, pieces = layout.encode_changes(op, changes[start : start + _PER_SCRIPT])
            arguments = (op, start, REPLAY_WINDOW, HINT_HORIZON, channel, columns)
            now, refused, current, is_full = self._link.run("commit", namespace, arguments, pieces)
            if refused:
                conflicts |= {tuple(name.decode().split("\0")): None for name in refused}
                conflicts |= {(record.job, record.key): record for record in decode_records(current)}
        return Committed(now, conflicts, bool(is_full))

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        lost: list[RecordId] = []
        for chunk in in_batches(leases, _PER_SCRIPT):
            ids, tokens = [join(job, key) for job, key, _ in chunk], [token for _, _, token in chunk]
            lost += [chunk[number - 1][:2] for number in self._run("renew", namespace, ids, tokens, lease)]
        return lost

    def lanes(self, namespace: str) -> Lanes:
        now, version, wakes = self._run("lanes", namespace, _CONTROL_ID, REPLAY_WINDOW)
        return Lanes(now, version.decode(errors="replace"), layout.decode_wakes(wakes))

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        chunks = in_batches(list({join(job, key) for job, key in ids}), _PER_SCRIPT)
        return [record for chunk in chunks for record in decode_records(self._run("read", namespace, chunk))]

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        first = f"[{join(job, prefix)}" if after is None or after < prefix else f"({join(job, after)}"
        return decode_records(self._run("scan", namespace, first, join(job, prefix), limit))

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        return decode_records(self._run("held", namespace, _start_of(job), limit))

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        chunks = in_batches(list(dict.fromkeys(lanes)), _PER_SCRIPT // max(limit, 1) + 1)
        return [record for chunk in chunks for record in decode_records(self._run("peek", namespace, chunk, limit))]

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        counts = self._run("count", namespace, list(lanes), list(lanes.values()))
        return {lane: min(count, limit) for lane, count in zip(lanes, counts, strict=True)}

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        return history.search(self._link, namespace, query)

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        return history.latest(self._link, namespace, jobs, statuses, limit)

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        stream = join(job, status)
        count, value = self._link.run("prune", namespace, (stream, keep, limit), b"(" + layout.row_bound(before))
        newest = layout.decode_row(stream, value)
        return Pruned(count, newest.at if newest else 0)

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        bounds = (edge + layout.row_bound(at, seq + step) for at, seq in rows for step, edge in enumerate((b"[", b"(")))
        self._link.run("delete_rows", namespace, (join(job, status),), *bounds)

    def secure(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> bool:
        # After a failover, the wait is on a new primary, which may never have had these leases.
        return self._link.wait_for_a_replica(namespace) and not self.renew(namespace, leases, lease)

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        return int(self._run("purge", namespace, _start_of(job), limit))

    def subscribe(self, namespace: str) -> Hints | None:
        def listen(client: Client) -> Hints | None:
            try:
                return Subscription(self._link, client, self._channel(namespace))
            except exceptions.NoPermissionError:
                return None

        return self._link.use(listen)

    def inspect(self) -> list[str]:
        # No key of ours has a TTL, so the volatile-* policies are safe.
        policies = {
            memory["maxmemory_policy"]
            for memory in self._link.use(_memory_settings)
            if memory.get("maxmemory") and memory.get("maxmemory_policy", "").startswith("allkeys")
        }
        return [
            f"Redis at {self._link.name} has maxmemory-policy {policy}, so it deletes schedules and history when "
            "it is full. Set maxmemory-policy to noeviction or to a volatile-* policy."
            for policy in sorted(policies)
        ]

    def opener(self) -> Callable[[], Store] | None:
        return partial(_reopen, recipe) if (recipe := self._link.recipe()) else None

    def close(self) -> None:
        self._link.close()

    def _run(self, script: str, namespace: str, *arguments: object) -> Any:
        self._clock_namespace = namespace  # each node of a Cluster has its own clock
        return self._link.run(script, namespace, arguments)

    def _channel(self, namespace: str) -> str:
        return f"{layout.key_prefix(namespace)}hints:{self._link.database}"  # channels span the databases


def _reopen(recipe: Callable[[], str | Client]) -> Store:
    return RedisStore(recipe())


def _start_of(job: str | None) -> str:
    """Return what the ids and streams of a job, or of all jobs, start with."""
    return "" if job is None else join(job, "")


def _memory_settings(client: Any) -> list[Any]:
    """Ask each primary with INFO, since hosted servers often disable CONFIG."""
    servers = [client] if isinstance(client, Redis) else map(client.get_redis_connection, client.get_primaries())
    try:
        return [server.info("memory") for server in servers]
    except exceptions.ResponseError:  # this user may not ask
        return []
