"""Reaching the server: the client, the time limit, first-time setup, and the driver's errors."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Final
from urllib.parse import parse_qsl

import pymongo
from bson.errors import BSONError
from pymongo import errors
from pymongo.common import URI_OPTIONS_VALIDATOR_MAP
from pymongo.database import Database

from tickonce.errors import ConfigurationError, StoreError, StoreUnavailable, TickonceError
from tickonce.stores.mongodb.layout import Collections
from tickonce.stores.support import after_fork, notice_fork
from tickonce.stores.urls import redact, scrub

TIMEOUT: Final = 10.0
"""The seconds that a call may take, unless the URL or the app's client sets `timeoutMS`."""

FAREWELL: Final = 1.0
"""The seconds for which closing tries to tell the server, which cleans up by itself otherwise."""

_DEFAULT_DATABASE: Final = "tickonce"
_WIRE_VERSION_OF_4_4: Final = 9
_UNAUTHORIZED: Final = 13
_AUTHENTICATION_FAILED: Final = 18
_PASSING_CODES: Final = frozenset(
    {6, 7, 89, 133, 9001}  # one server cannot reach another
    | {91, 189, 10107, 11600, 11602, 13435, 13436}  # a shutdown or an election
    | {24, 46, 50, 64, 112, 134, 262}  # a lock, a conflict or a wait for the majority
    | {26, 43, 175, 237, 276, 286, 11601, 12586, 12587}  # a cursor, an operation or an index build was cut short
)


class Connection:
    """The way to one database, through the app's client or through one of our own."""

    def __init__(self, target: "str | Database[Any]", create: bool = True, *, twin: bool = False) -> None:
        """With `twin`, the app's client is copied and not used."""
        self._create = create
        self._url = ""
        self._app_database: Database[Any] | None = None
        if isinstance(target, Database):
            self._app_database = target
            # pymongo has no public way to read back what a client was made with.
            self.open_own = partial(_open_database, target.client._init_kwargs, target.name)  # noqa: SLF001
        elif not isinstance(target, str):
            raise ConfigurationError(_explain_wrong_client(target))
        elif target.startswith(("mongodb://", "mongodb+srv://")):
            self._url = _check_options(target)
            self.open_own = partial(_open_database, {"host": target}, None)
        else:
            raise ConfigurationError(f"{redact(target)!r} is not a MongoDB URL. Use one like mongodb://host/db.")
        self._borrowed = None if twin else self._app_database
        self._forget()
        after_fork(self, Connection._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._database = self._borrowed
        self._collections: Collections | None = None

    def close(self) -> None:
        """Close the client, if it is our own."""
        notice_fork()
        with self._lock:
            database, self._database, self._collections = self._database, self._borrowed, None
        if database is not None and database is not self._borrowed:
            with pymongo.timeout(FAREWELL):
                database.client.close()

    @contextmanager
    def call(self) -> Iterator[Collections]:
        """Return the collections, set up, for commands that share one time limit and raise only tickonce's errors."""
        notice_fork()
        with self._own_errors(None):
            database = self._open()
        with self.guard(database):
            collections = self._collections or self._set_up(database)
            try:
                yield collections
            except errors.OperationFailure as error:
                if "hint provided does not correspond to an existing index" not in str(error.details):
                    raise
                collections.create_indexes()
                raise errors.AutoReconnect("an index had been dropped, and has been created again") from None

    @contextmanager
    def guard(self, database: Database[Any], extra: float = 0) -> Iterator[None]:
        """Put the time limit, and `extra` seconds, on the commands inside, and turn their errors into tickonce's."""
        with self._own_errors(database), pymongo.timeout((database.client.options.timeout or TIMEOUT) + extra):
            yield

    @contextmanager
    def _own_errors(self, database: Database[Any] | None) -> Iterator[None]:
        try:
            yield
        except (errors.PyMongoError, BSONError) as error:
            closed = database is not None and (self._database is None or self._database.client is not database.client)
            failure = self._translate(errors.AutoReconnect("the store was closed during the call") if closed else error)
            try:
                raise failure from None
            finally:
                failure.__context__ = None  # the driver's own message may quote a mistyped URL's password

    def _open(self) -> Database[Any]:
        with self._lock:
            if self._database is None:
                try:
                    self._database = self.open_own()
                except (ValueError, TypeError, OSError, errors.InvalidName) as error:
                    raise errors.InvalidURI(str(error)) from None
            return self._database

    def _set_up(self, database: Database[Any]) -> Collections:
        collections = Collections(database)
        hello = collections.hello()
        if hello["maxWireVersion"] < _WIRE_VERSION_OF_4_4:
            raise StoreError(f"{self._name} is older than version 4.4. Upgrade the server.")
        if hello.get("secondary"):
            raise StoreError(
                f"{self._name} is a read-only secondary. Leave out directConnection and give "
                f"replicaSet={hello['setName']}, so that the primary is found."
            )
        collections.is_sharded = hello.get("msg") == "isdbgrid"  # or it may be, at any time
        collections.has_change_streams = "setName" in hello or collections.is_sharded
        stamp = collections.format.find_one()
        if stamp is None and not self._create:
            raise StoreError(f"{self._name} has no tickonce collections. Check the URL, or start a worker to add them.")
        collections.require_format(stamp)
        with self._lock:
            if self._database is database:
                self._collections = collections
        return collections

    @property
    def _name(self) -> str:
        if self._app_database is not None:
            return f"The server of the MongoDB database {self._app_database.name!r}"
        return f"MongoDB at {redact(self._url)}"

    def _translate(self, error: Exception) -> TickonceError:
        code, reason = _code_and_reason(error)
        reason = scrub(reason, self._url).rstrip(".")
        lookup_failed = type(error.__context__).__module__.startswith("dns.")
        timed_out = isinstance(error, errors.PyMongoError) and error.timeout
        if isinstance(error, errors.ConnectionFailure) or code in _PASSING_CODES or timed_out or lookup_failed:
            return StoreUnavailable(f"{self._name} is unavailable: {reason}.")
        if isinstance(error, errors.ConfigurationError):
            return ConfigurationError(f"{self._name} cannot be used: {reason}. Check the URL.")
        if code == _AUTHENTICATION_FAILED:
            return StoreError(f"{self._name} refused the login: {reason}. Check the user, password and authSource.")
        if code == _UNAUTHORIZED:
            return StoreError(f"{self._name} refused access: {reason}. Log in as a user with the readWrite role.")
        return StoreError(f"{self._name} refused an operation: {reason}.")


def _check_options(url: str) -> str:
    """pymongo only warns of a bad value, and goes on without the option, even if that is `tls`."""
    for name, value in parse_qsl(url.partition("?")[2]):
        try:
            if validate := URI_OPTIONS_VALIDATOR_MAP.get(name.lower()):
                validate(name, value)
        except (ValueError, TypeError, OSError, errors.ConfigurationError) as error:
            reason = scrub(str(error), url).rstrip(".")
        else:
            continue
        raise ConfigurationError(f"{redact(url)!r} has a bad value for {name}: {reason}. Correct or remove it.")
    return url


def _open_database(settings: dict[str, Any], name: str | None) -> Database[Any]:
    client: pymongo.MongoClient[Any] = pymongo.MongoClient(**{**settings, "connect": False})
    return client.get_default_database(_DEFAULT_DATABASE) if name is None else client[name]


def _code_and_reason(error: Exception) -> tuple[int | None, str]:
    """Pick the server's or the driver's own sentence, without the command or the topology that follows it."""
    details = getattr(error, "details", None)
    if isinstance(error, errors.BulkWriteError):
        details = [*error.details["writeConcernErrors"], *error.details["writeErrors"][::-1]][0]
    if isinstance(details, dict) and "errmsg" in details:
        return details.get("code"), details["errmsg"].partition(" to execute command")[0]
    return None, str(error).partition(", Topology Description")[0].partition(" (configured timeouts")[0]


def _explain_wrong_client(client: object) -> str:
    kind = type(client)  # only the type is shown: a client's repr may hold a password
    if kind.__module__.startswith(("motor", "pymongo.asynchronous")):
        return (
            f"{kind.__name__} is asynchronous, and tickonce reaches MongoDB from threads of its own. Pass the URL "
            "or a database of a pymongo.MongoClient; async code then uses the .aio form of each call."
        )
    return f"A {kind.__name__} is not a MongoDB database. Pass a mongodb:// URL, or a database such as client['app']."
