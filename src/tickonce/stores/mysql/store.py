"""The store contract, on MySQL and MariaDB."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Final

from tickonce.errors import InvalidValue
from tickonce.stores.contract import (
    Change,
    Claimed,
    Committed,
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
from tickonce.stores.mysql import claims, history, writes
from tickonce.stores.mysql.link import OLD_VIEW, Link
from tickonce.stores.mysql.script import Script, queries, schema_sql
from tickonce.stores.transactions import INBOX, Execute, TransactionalStore

_DURABILITY: Final = ("innodb_flush_log_at_trx_commit", "sync_binlog")


class MySQLStore(TransactionalStore):
    """Keeps schedules and history in MySQL 8 or MariaDB 10.6, or later, in tables named `tickonce_*`.

    It connects with PyMySQL, whichever driver the URL names. With `create=False`, a database that lacks the tables
    is an error.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._link = Link(url, create)

    def __repr__(self) -> str:
        return f"<MySQLStore {self._link.address.name}>"

    def migrate(self) -> None:
        """Create the tables that are missing. Any other call does this as needed, if its user may."""
        self._link.run(Script().add("use_every_table"))

    def migration_sql(self) -> str:
        """Return the SQL that creates the tables, without connecting. It is safe to repeat."""
        return f"{schema_sql()}\n{queries()['drop_view']};\n"

    def now(self) -> int:
        return int(self._link.rows(Script().add("time"))[0][0])

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        return (claims.replay if replay else claims.claim)(self._link, namespace, op, wants, lease, control)

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        now, refused, _ = self._commit(namespace, op, changes)
        return self._committed(namespace, now, refused)

    def commit_unless_posted(self, namespace: str, op: str, changes: Sequence[Change]) -> Committed | None:
        now, refused, gave_way = self._commit(namespace, op, changes, unless_posted=True)
        return None if gave_way else self._committed(namespace, now, refused)

    def commit_together(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> bool:
        return not self._commit(namespace, op, changes, together=True)[1]

    def _commit(
        self, namespace: str, op: str, changes: Sequence[Change], **terms: bool
    ) -> tuple[int, list[RecordId], int]:
        # The receipt is checked on a first attempt too, since the network may deliver that behind its replay.
        ordered = writes.in_lock_order(changes)
        [(now, applied, gave_way)] = self._link.rows(writes.commit(namespace, op, ordered, **terms))
        refused = (change for change, bit in zip(ordered, applied or "", strict=False) if bit == "0")
        return now, [(change.job, change.key) for change in refused], gave_way

    def _committed(self, namespace: str, now: int, refused: list[RecordId]) -> Committed:
        current = {(record.job, record.key): record for record in self.read(namespace, refused)} if refused else {}
        return Committed(now, {id_: current.get(id_) for id_ in refused})

    def post(self, execute: Execute, namespace: str, suffix: str, body: str) -> None:
        if (database := execute("SELECT DATABASE()", home := {"database": self._database})) != self._database:
            raise InvalidValue(f"connection= is to the database {database}, and the store is in {self._database}.")
        values = {"namespace": namespace.encode().hex(), "op": suffix, "inbox": INBOX, "body": body.encode().hex()}
        execute(queries()["post"], home | values)

    @cached_property
    def _database(self) -> str:
        """Asking sets up the tables, which would commit the app's transaction if it were done there."""
        return str(self._link.rows(Script().add("use_every_table"))[0][0])

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        return self._link.rows(Script(namespace=namespace).add("renew", leases=sorted(leases), lease=lease))

    def lanes(self, namespace: str) -> Lanes:
        [(now, control)], wakes = self._link.run(Script(namespace=namespace).add("lanes"))
        return Lanes(now, control, claims.earliest(wakes))

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        return self._records("read", namespace=namespace, items=list(set(ids))) if ids else []

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        first = prefix if after is None else max(prefix, after + "\x01")  # keys hold no NUL
        return self._records("scan", namespace=namespace, job=job, prefix=prefix, first=first, limit=limit)

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        return self._records("held", namespace=namespace, job=job, limit=limit)

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        each = [{"lane": lane, "is_leased": flag} for lane in set(lanes) for flag in (False, True)]
        script = Script(namespace=namespace, limit=limit).add_union("head", each)
        heads: dict[str, list[Record]] = defaultdict(list)
        for record in claims.in_order(self._link.rows(script)):
            heads[record.lane].append(record)
        return [record for of_lane in heads.values() for record in of_lane[:limit]]

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        each = [
            {"place": place, "lane": lane, "until": until, "is_leased": flag}
            for place, (lane, until) in enumerate(lanes.items())
            for flag in (False, True)
        ]
        counts = [0] * len(lanes)
        for place, count in self._link.rows(Script(namespace=namespace, limit=limit).add_union("count", each)):
            counts[place] = min(counts[place] + count, limit)
        return dict(zip(lanes, counts, strict=True))

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        return history.search(self._link, namespace, query)

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        return history.latest(self._link, namespace, jobs, statuses, limit)

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        return history.prune(self._link, namespace, job, status, keep, before, limit)

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        history.delete(self._link, namespace, [(job, status, *row) for row in sorted(rows)])

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        # Deleting a range would also wait for the row after it, so the rows are found first.
        found = Script(namespace=namespace, job=job, limit=limit).add("first_records").add("first_rows")
        records, rows = self._link.run(found)
        if records:
            self._link.run(Script(namespace=namespace).add("delete_records", items=records))
        history.delete(self._link, namespace, rows := rows[: limit - len(records)])
        return len(records) + len(rows)

    def inspect(self) -> list[str]:
        [settings], [(has_view,)] = self._link.run(Script().add("durability").add("has_table", table=OLD_VIEW))
        risks = [
            f"MySQL has {name} = {value}, so a crash of the server can forget the latest claims and run their ticks "
            "twice. Set it to 1."
            for name, value in zip(_DURABILITY, settings, strict=True)
            if value != 1
        ]
        if has_view:
            risks.append(
                f"MySQL has the view {OLD_VIEW} of release 0.2.0, which can make a backup or a restore of the database "
                "fail. Run `tickonce migrate` as a user that may drop it."
            )
        return risks + report_loss(self)

    def opener(self) -> Callable[[], Store]:
        return partial(MySQLStore, self._link.address.url, create=False)

    def close(self) -> None:
        self._link.close()

    def _records(self, name: str, **values: object) -> list[Record]:
        return [claims.decode_record(record) for (record,) in self._link.rows(Script().add(name, **values))]
