"""What a worker and its child say to each other. The worker speaks first, and the child ends with `Ended`."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Final

from msgspec import Struct, json

from tickonce.errors import ConfigurationError, ProcessFailed
from tickonce.policy.formats import Attempt, StoredProgress
from tickonce.registry.children import Script
from tickonce.stores.contract import Store
from tickonce.values.tracebacks import ChildTraceback, describe, headline


class Setup(Struct):
    """The first message. It has no answer."""

    script: Script
    argv: list[str]
    crash_file: int
    """The descriptor to which a fatal signal's traceback goes."""


class Load(Struct):
    """Import a job."""

    job: str
    first: list[Callable[[], object]]
    functions: list[bytes]
    """Its handler, and its `when` if it has one."""
    parameter_names: list[str]
    picks_args: bool
    arounds: list[bytes]
    log_levels: dict[str, int]
    open_store: Callable[[], Store] | None
    """Set where importing the app may not give its scheduler the worker's store."""


class Start(Struct):
    """Run an attempt of a job that is loaded."""

    job: str
    record_key: str
    body: str
    token: int
    attempt: Attempt


class Thrown(Struct):
    """An exception, which may not survive pickling."""

    text: str
    pickled: bytes | None

    @staticmethod
    def of(error: BaseException) -> "Thrown":
        text = describe(error)
        with suppress(Exception):
            return Thrown(text, pickle.dumps(error))
        return Thrown(text, None)

    def rebuilt(self) -> BaseException:
        error: BaseException = ProcessFailed(headline(self.text))
        with suppress(Exception):
            error = pickle.loads(self.pickled or b"")
        return error

    def with_traceback(self) -> BaseException:
        error = self.rebuilt()
        error.__cause__ = ChildTraceback(self.text)
        return error


class Ask(Struct):
    """A call to the other side: one of the run's controls, or SQL for the connection that `complete_in` was given."""

    method: str
    args: tuple[Any, ...]


class Answer(Struct):
    value: Any = None
    thrown: Thrown | None = None


class Logged(Struct):
    """The attributes of a log record."""

    fields: dict[str, Any]


class Reported(Struct):
    """It has no answer."""

    progress: StoredProgress


class Ended(Struct):
    ran: bool = True
    thrown: Thrown | None = None
    has_leftovers: bool = False
    """The run has left threads or processes, which another job must not be blamed for."""


_PLAIN_END: Final = Ended()
_decode_start: Final = json.Decoder(Start).decode


def send(connection: Connection, message: object) -> None:
    """Pickling would be a third of a short run's cost, so a start goes as JSON, and a plain end as nothing."""
    if isinstance(message, Start):
        connection.send_bytes(json.encode(message))
    else:
        connection.send_bytes(b"" if message == _PLAIN_END else pickle.dumps(message))


def receive(connection: Connection) -> Any:
    if not (data := connection.recv_bytes()):
        return _PLAIN_END
    return _decode_start(data) if data.startswith(b"{") else pickle.loads(data)


def refuse_memory_store() -> Store:
    raise ConfigurationError("A child process cannot reach its worker's memory:// store. Use SQLite or a server.")
