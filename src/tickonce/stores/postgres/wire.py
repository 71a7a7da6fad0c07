"""A connection whose statements have a deadline, whichever driver makes it.

A driver's own cursors would wait without limit for a silent server. Nothing here is prepared or left in the session,
which suits PgBouncer.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from tickonce.stores.pool import is_ready, no_answer


class Refusal(Exception):
    """The server answered with an error."""

    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class Wire(ABC):
    """One connection, in one thread's hands."""

    errors: ClassVar[tuple[type[Exception], ...]]
    """All that its methods raise."""

    @staticmethod
    @abstractmethod
    def parse(url: str) -> dict[str, Any]:
        """Return the parameters that libpq reads in a URL."""

    @classmethod
    @abstractmethod
    def connect(cls, parameters: Mapping[str, Any]) -> Self:
        """Connect, giving each of the host's addresses `connect_timeout`."""

    @abstractmethod
    def execute(self, statement: str, deadline: float, message: bytes | None = None) -> bytes:
        """Run SQL outside any transaction. With a `message` for its `$1`, return the bytes that it answers."""

    @abstractmethod
    def notifications(self) -> list[bytes]:
        """Return the payloads that have been received since the last call."""

    @property
    @abstractmethod
    def backend_pid(self) -> int:
        """What the server said at login. A pooler makes one up."""

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def is_idle(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _consume(self) -> None:
        """Take in what has arrived on the socket."""

    def receive(self, timeout: float) -> bool:
        """Wait for input and take it in. Return False if the time ran out first."""
        if arrived := is_ready(self.fileno(), timeout):
            self._consume()
        return arrived

    def is_open(self) -> bool:
        try:
            while self.receive(0):
                pass
        except self.errors:
            return False
        return True

    def _await(self, deadline: float, *, read: bool = True, write: bool = False) -> None:
        if not is_ready(self.fileno(), deadline - time.monotonic(), read=read, write=write):
            raise no_answer()
