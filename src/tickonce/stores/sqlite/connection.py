"""One connection to the database file: opening and setting it up, waiting for locks, errors and forks."""

import os
import re
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import compress, takewhile
from operator import methodcaller
from pathlib import Path
from string import Template
from typing import Any, Final, TypeVar, cast
from weakref import WeakSet

import msgspec

from tickonce.errors import IncompatibleStore, StoreError, StoreUnavailable
from tickonce.stores.losses import LOSS
from tickonce.stores.queries import PARAMETER, read_queries
from tickonce.stores.sqlite.checkpoints import LOG_BYTES, Log
from tickonce.stores.support import after_fork, caller, notice_fork

Shape = TypeVar("Shape")

FORMAT: Final = 1
OLDEST_SQLITE: Final = (3, 33)
LOCK_TIMEOUT = 10.0
"""How many seconds a call waits for other threads, and then for other processes."""
SCHEMA_CHECK = 1.0
"""How many seconds pass between looks at whether the app has changed the database's schema."""

_PASSING_ERRORS: Final = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PROTOCOL,
}
_SCRATCH: Final = (
    "CREATE TEMP TABLE IF NOT EXISTS tickonce_call AS SELECT NULL AS now, NULL AS answer;"
    "CREATE TEMP TABLE IF NOT EXISTS tickonce_accepted (place INTEGER PRIMARY KEY, record INTEGER);"
)
_SETTINGS: Final = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "temp_store = MEMORY",
    f"journal_size_limit = {LOG_BYTES}",
)


@cache
def queries() -> dict[str, str]:
    return read_queries(Path(__file__).with_name("queries.sql"), release_format=FORMAT)


_decoder = cache(msgspec.json.Decoder)

_Call = tuple[str, list[str]]
"""The statement that fires a block, and the names of its parameters in order."""


def schema_statements() -> list[str]:
    """What sets up an empty database. Each is safe to repeat, and the last marks the set-up as complete."""
    script = Template(Path(__file__).with_name("schema.sql").read_text("utf-8")).substitute(
        format=FORMAT, loss=LOSS, now=queries()["now"]
    )
    return script.rstrip().split(";\n")


class Session:
    """An open connection in one thread's hands. It runs the blocks of queries.sql by name."""

    def __init__(self, path: Path, create: bool) -> None:
        self._path = path
        self._create = create
        self._sqlite = self._connect()
        self._name = str(path)
        self._file = _identify(self._name)
        self._log = Log(f"{path.resolve()}-wal")
        self._calls: dict[tuple[str, tuple[str, ...]], _Call] = {}
        self._schema_version = 0
        self._schema_checked = time.monotonic()

    def run(self, name: str, **parameters: object) -> int:
        """Run a write, and return how many rows it changed."""
        return self.execute(queries()[name], parameters).rowcount

    def fetch(self, name: str, shape: Any, /, **parameters: object) -> Any:
        """Run a query that returns one JSON value, and decode it as `shape`."""
        [(value,)] = self.execute(queries()[name], parameters)
        return _decoder(shape).decode(str(value))

    def call(self, name: str, shape: Any, without: tuple[str, ...] = (), /, **parameters: object) -> Any:
        """Run a block of several steps as one statement, and decode its answer as `shape`.

        The steps that use the parameters in `without` are left out.
        """
        statement, columns = self.define(name, without)
        try:
            self.execute(statement, list(map(parameters.__getitem__, columns)))
        except sqlite3.IntegrityError:
            self.check_format(self.fetch("format", int))
            raise
        [(answer,)] = self.execute("SELECT answer FROM tickonce_call")
        return _decoder(shape).decode(answer)

    def define(self, block: str, without: tuple[str, ...] = ()) -> _Call:
        """Make a block the trigger of a temporary view."""
        if (block, without) not in self._calls:
            name, steps = "_".join((block, *without)), queries()[block].removesuffix(";").split(";\n")
            sql = "".join(f"{step};\n" for step in steps if set(re.findall(PARAMETER, step)).isdisjoint(without))
            columns = sorted(set(re.findall(PARAMETER, sql)))
            body = re.sub(PARAMETER, r'NEW."\1"', sql)
            nulls = ", ".join(f'NULL AS "{column}"' for column in columns)
            self._sqlite.executescript(
                f"{_SCRATCH} CREATE TEMP VIEW tickonce_{name}_call AS SELECT {nulls};"
                f"CREATE TEMP TRIGGER tickonce_{name}_steps INSTEAD OF INSERT ON tickonce_{name}_call BEGIN {body} END"
            )
            places = ", ".join("?" * len(columns))
            self._calls[block, without] = f"INSERT INTO tickonce_{name}_call VALUES ({places})", columns
        return self._calls[block, without]

    def execute(self, sql: str, parameters: dict[str, object] | Sequence[object] = ()) -> sqlite3.Cursor:
        """Run one statement, waiting out other processes' locks.

        SQLite's own wait is kept short: it backs off to 100 ms, which lets busy processes starve a patient one, and
        switching to WAL does not wait at all.
        """
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                return self._sqlite.execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.001)

    def begin_checkpoints(self) -> bool:
        """Let the next writes checkpoint, if that is due and no other connection is at it."""
        if is_ours := self._log.take_turn():
            self.execute("PRAGMA wal_autocheckpoint = 1").fetchall()
        return is_ours

    def end_checkpoints(self) -> None:
        self.execute("PRAGMA wal_autocheckpoint = 0").fetchall()
        self._log.close()

    def set_up(self) -> None:
        """Create the tables unless they exist. A file that is refused is left as it was."""
        if self.fetch("has_table", int, table="tickonce_meta"):
            self.check_format(self.fetch("format", int))
            self._drop_statistics()
        elif not self._create:
            raise StoreError(f"{self._path} holds no tickonce tables. Check the path, or start a worker to add them.")
        for setting in _SETTINGS:
            self.execute(f"PRAGMA {setting}").fetchall()
        if not self.fetch("is_set_up", int) and self._create and os.access(self._path, os.W_OK):
            self.execute("BEGIN IMMEDIATE")
            for statement in schema_statements():
                self.execute(statement)
            self.execute("COMMIT")
        self._schema_version = self.fetch("schema_version", int)

    def check_format(self, found: int) -> None:
        """Refuse a database that a newer release has written."""
        if found > FORMAT:
            raise IncompatibleStore(
                f"{self._path} has format {found}, and this release reads format {FORMAT}. Upgrade tickonce."
            )

    def is_stale(self) -> bool:
        """Say whether to connect and set up again: the file was deleted or replaced, or its schema has changed."""
        if _identify(self._name) != self._file:
            return True
        if time.monotonic() < self._schema_checked + SCHEMA_CHECK:
            return False
        self._schema_checked = time.monotonic()
        return bool(self.fetch("schema_version", int) != self._schema_version)

    def close(self) -> None:
        """Close the connection, rolling back an open transaction."""
        self._log.close()  # first, or Windows would not let SQLite delete it
        self._sqlite.close()

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={'rwc' if self._create else 'rw'}"
        # Tracing libraries wrap `sqlite3.connect`, and would export every poll.
        sqlite = sqlite3.Connection(uri, uri=True, timeout=0.008, isolation_level=None, check_same_thread=False)
        sqlite.execute("PRAGMA wal_autocheckpoint = 0").fetchall()  # see checkpoints.py
        return sqlite

    def _drop_statistics(self) -> None:
        # If the app ran ANALYZE while a table was nearly empty, SQLite would go on scanning it, even to find a rowid.
        analysed = self.fetch("has_table", int, table="sqlite_stat1") and self.fetch("has_statistics", int)
        if analysed and os.access(self._path, os.W_OK):
            self.run("drop_statistics")
            self._sqlite.close()
            self._sqlite = self._connect()


class Connection:
    """A connection that opens on first use and that threads queue for."""

    def __init__(self, path: Path, create: bool, *, writes: bool) -> None:
        self._path = path
        self._create = create
        self._writes = writes
        self._session: Session | None = None
        self._lock, self._queue = threading.Lock(), threading.Lock()
        with _fork_lock:
            _connections.add(self)
        after_fork(self, Connection._drop_inherited)

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Borrow the connection, turning SQLite's errors into the store's."""
        notice_fork()
        # Other callers queue first among themselves, so that the worker waits for one of them at most.
        locks = (self._lock,) if caller.get() == "worker" else (self._queue, self._lock)
        # Ctrl-C can strike between any two steps of a loop and leave a lock held, so these iterators run in one step.
        taken: list[bool] = []
        acquisitions = takewhile(bool, map(methodcaller("acquire", True, LOCK_TIMEOUT), locks))
        releases = map(methodcaller("release"), compress(locks, taken))
        try:
            taken += acquisitions
            if len(taken) < len(locks):
                raise StoreUnavailable(f"SQLite at {self._path} was busy for {LOCK_TIMEOUT:g} s.")
            try:
                session = self._open()
                checkpoints = self._writes and session.begin_checkpoints()
                yield session
                if checkpoints:
                    session.end_checkpoints()
                if _may_fork_unannounced():
                    self._disconnect()
            except BaseException as error:
                self._disconnect()
                if isinstance(error, sqlite3.Error):
                    raise self._explain(error) from error
                raise
        finally:
            list(releases)

    def fetch(self, name: str, shape: type[Shape], **parameters: object) -> Shape:
        with self.session() as session:
            return cast(Shape, session.fetch(name, shape, **parameters))

    def close(self) -> None:
        """Close the connection once it is free. The next use opens it again."""
        notice_fork()
        with self._lock:
            self._disconnect()

    def suspend(self) -> None:
        """Close the connection, and keep it closed until `resume`."""
        self._queue.acquire()
        self._lock.acquire()
        self._disconnect()

    def resume(self) -> None:
        self._lock.release()
        self._queue.release()

    def _drop_inherited(self) -> None:
        """After a fork that ran no hooks, close what they would have closed before it."""
        if self._session is None:
            return
        if self._lock.locked():  # by a thread that is gone, perhaps inside SQLite, where closing would wait for it
            _abandoned.append(self._session)
            self._session, self._lock, self._queue = None, threading.Lock(), threading.Lock()
        self._disconnect()

    def _open(self) -> Session:
        if self._session and self._session.is_stale():
            self._disconnect()
        if not self._session:
            if sqlite3.sqlite_version_info < OLDEST_SQLITE:
                raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}. tickonce needs 3.33 or later.")
            self._session = Session(self._path, self._create)
            self._session.set_up()
        return self._session

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _explain(self, error: sqlite3.Error) -> StoreError:
        message = f"SQLite at {self._path}: {error}."
        if _code(error) in _PASSING_ERRORS:
            return StoreUnavailable(message)
        if _code(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            message += f" Check that {self._path.parent} exists, and that this user may write to it and to the file."
        return StoreError(message)


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # the upper bits hold the extended code


def _identify(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


# A child inherits SQLite's notes on which file locks it holds, but not the locks, and can then lose committed writes
# even through a connection of its own. So every connection is closed before a fork.
_connections: WeakSet[Connection] = WeakSet()
_paused: list[Connection] = []
_abandoned: list[Session] = []
_fork_lock = threading.Lock()


def _may_fork_unannounced() -> bool:
    """Whether this is uWSGI loading the app. It then forks its workers in C, so nothing can be closed just before."""
    uwsgi = sys.modules.get("uwsgi")
    return hasattr(uwsgi, "worker_id") and uwsgi.worker_id() == 0 and uwsgi.mule_id() == 0  # type: ignore[union-attr]


def _pause_connections() -> None:
    _fork_lock.acquire()
    for connection in list(_connections):
        connection.suspend()
        _paused.append(connection)


def _resume_connections() -> None:
    while _paused:
        _paused.pop().resume()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause_connections, after_in_parent=_resume_connections, after_in_child=_resume_connections
    )
