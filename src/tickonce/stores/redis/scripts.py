"""Sending a script to the server."""

from collections import deque
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, Final, NamedTuple

from redis import exceptions
from redis.client import NEVER_DECODE

RAW: Final[dict[str, Any]] = {NEVER_DECODE: True}


class Script(NamedTuple):
    digest: bytes
    source: bytes


@cache
def load(name: str) -> Script:
    folder = files(__package__) / "lua"
    parts = (name,) if name == "now" else ("namespace", "records", name)
    source = b"".join((folder / f"{part}.lua").read_bytes() for part in parts)
    return Script(sha1(source, usedforsecurity=False).hexdigest().encode(), source)


class Sender:
    """Runs scripts through a client, which finds the node and retries as it was set up to."""

    def __init__(self, client: Any) -> None:
        self.client = client

    def evaluate(self, script: Script, arguments: tuple[bytes, ...]) -> Any:
        """Return the script's reply, with all text left as bytes."""
        try:
            return self._send(b"EVALSHA", script.digest, arguments)
        except exceptions.NoScriptError:
            return self._send(b"EVAL", script.source, arguments)

    def _send(self, command: bytes, script: bytes, arguments: tuple[bytes, ...]) -> Any:
        return self.client.execute_command(command.decode(), script, *arguments, **RAW)


class DirectSender(Sender):
    """Keeps the connections that it takes from a plain client. Each trip through its pool adds a fifth to a call."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        # It has no lock, which a signal's exception could leave held. Each step on a deque is atomic.
        self._idle: deque[Any] = deque()

    def _send(self, command: bytes, script: bytes, arguments: tuple[bytes, ...]) -> Any:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._take_from_pool()
        try:
            if _was_closed(connection):
                connection.disconnect()
            connection.send_command(command, script, *arguments)
            reply = connection.read_response(disable_decoding=True)
        except BaseException as error:
            if not isinstance(error, exceptions.ResponseError):
                connection.disconnect()  # or the next call could read this one's reply
            self.client.connection_pool.release(connection)
            raise
        self._idle.append(connection)
        return reply

    def _take_from_pool(self) -> Any:
        holder = self.client.client()  # the pool's own method takes other arguments in each release of redis-py
        connection, holder.connection = holder.connection, None
        return connection


def _was_closed(connection: Any) -> bool:
    try:
        return bool(connection.can_read())
    except exceptions.ConnectionError:
        return True
