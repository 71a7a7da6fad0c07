"""A store's way to its server: it runs scripts, sets the store up, and explains failures."""

import logging
import time
from contextlib import suppress
from functools import partial
from typing import Final

import pymysql

from tickonce.errors import IncompatibleStore, StoreUnavailable
from tickonce.stores.contract import NEVER
from tickonce.stores.losses import LOSS
from tickonce.stores.mysql import failures
from tickonce.stores.mysql.address import Address
from tickonce.stores.mysql.script import FORMAT, Script, queries, schema_sql
from tickonce.stores.mysql.session import Rows, Session
from tickonce.stores.pool import Pool
from tickonce.stores.urls import scrub

OLD_VIEW: Final = "tickonce_installed"


class Link:
    """Everything that the store sends goes through here."""

    def __init__(self, url: str, create: bool) -> None:
        self.address = Address(url)
        self._create = create
        self._created_at = NEVER
        """When the tables that this process knows were created. It is NEVER until it has seen any."""
        self._pool = Pool(partial(Session, self.address))

    def run(self, script: Script) -> list[Rows]:
        """Return the rows of each statement that has a result."""
        try:
            return self._pool.lend(partial(self._run, script=script))
        except (pymysql.MySQLError, OSError) as error:
            code = failures.code_of(error)
            said = str(error.args[-1] if code else error) or "the connection is closed"
            failure = failures.explain(self.address.name, code, scrub(said, self.address.url))
        if not isinstance(failure, StoreUnavailable):
            self.close()  # after a failover, these lead to a replica and new ones to the primary
        raise failure  # outside the handler, so that the driver's error and its password are not chained

    def rows(self, script: Script) -> Rows:
        """Return all of its statements' rows together."""
        return [row for rows in self.run(script) for row in rows]

    def close(self) -> None:
        self._pool.close()

    def _run(self, session: Session, deadline: float, script: Script) -> list[Rows]:
        statements, may_set_up = session.render(script), self._create
        while True:
            try:
                known = self._created_at if self._created_at < NEVER else _created_at(session, deadline)
                guard = session.render(Script().add("guard", created_at=known))
                results = session.send(f"{guard};\n{statements}".removesuffix(";\n"), deadline)
                break
            except pymysql.MySQLError as error:
                code = failures.code_of(error)
                if code == failures.SECOND_ROW:
                    self._answer_objection(session, deadline, known)
                elif code == failures.NO_TABLE and may_set_up:
                    may_set_up = False
                    self._set_up(session, deadline)
                # InnoDB can find a deadlock among its own index locks, and has then undone the whole transaction.
                elif code != failures.DEADLOCK or time.monotonic() > deadline:
                    raise
        if self._created_at == NEVER:
            self._created_at = known
            if self._create:
                _drop_old_view(session, deadline)
        return results

    def _answer_objection(self, session: Session, deadline: float, known: int) -> None:
        """Raise it, unless it is that someone else has created the tables again."""
        [[(stored, is_read_only)]] = session.send(queries()["objections"], deadline)
        if (stored or FORMAT) > FORMAT:
            raise IncompatibleStore(
                f"Cannot use {self.address.name}: it holds tickonce format {stored}, and this release knows {FORMAT}. "
                "Upgrade tickonce."
            )
        if is_read_only:
            raise pymysql.OperationalError(failures.READ_ONLY, "it is read-only")
        if (created_at := _created_at(session, deadline)) <= known:
            raise pymysql.OperationalError(failures.SECOND_ROW, "it is not our session")
        if self._created_at < NEVER:
            _note_loss(session, deadline)
            self._created_at = created_at

    def _set_up(self, session: Session, deadline: float) -> None:
        # What shows an earlier set-up is made last and looked for first, so another process's is not taken for a loss.
        had_tables = self._created_at < NEVER or any(
            _has_table(session, deadline, name) for name in ("tickonce_format", OLD_VIEW)
        )
        is_lost = had_tables and not _has_table(session, deadline, "tickonce_records")
        session.send(schema_sql().rstrip().removesuffix(";"), deadline)
        if is_lost:
            _note_loss(session, deadline)
        elif not had_tables and _has_table(session, deadline, "alembic_version"):
            # If Alembic dropped every table between two deploys, nothing is left to tell that from a first use.
            logging.getLogger("tickonce").warning(
                "Created the tickonce_* tables in %s, which Alembic manages. If this is not their first use, a "
                "migration has dropped them, with all schedules made at run time, pauses and history. To prevent that, "
                "pass Alembic include_name from tickonce.contrib.alembic.",
                self.address.name,
            )


def _created_at(session: Session, deadline: float) -> int:
    return int(session.send(queries()["created_at"], deadline)[0][0][0])


def _note_loss(session: Session, deadline: float) -> None:
    try:
        session.send(session.render(Script().add("note_loss", loss=LOSS)), deadline)
    except pymysql.MySQLError as error:
        if failures.code_of(error) not in failures.NO_PRIVILEGE:  # a user who may only read goes on reading
            raise


def _drop_old_view(session: Session, deadline: float) -> None:
    with suppress(pymysql.MySQLError, OSError):  # if this user may not, `inspect` reports the view
        if _has_table(session, deadline, OLD_VIEW):
            session.send(queries()["drop_view"], deadline)


def _has_table(session: Session, deadline: float, name: str) -> bool:
    return session.send(session.render(Script().add("has_table", table=name)), deadline) != [[(0,)]]
