"""Hear the wake times that commits publish."""

from time import monotonic
from typing import Final

from msgspec import DecodeError, json
from redis import exceptions

from tickonce.stores.redis.clients import TIMEOUT, Client
from tickonce.stores.redis.link import Link
from tickonce.stores.support import merge_hints

_MOST_MESSAGES: Final = 1000  # in one wait, which a busy channel would otherwise never end

_decode: Final = json.Decoder(dict[str, int], strict=False).decode  # the times come as text


class Subscription:
    """A pub/sub connection to one namespace's channel."""

    def __init__(self, link: Link, client: Client, channel: str) -> None:
        self._link = link
        self._client = client  # it would close its pool, and this connection, if it were collected
        self._pubsub = client.pubsub()
        try:
            self._pubsub.subscribe(channel)
            # Commits are heard only from the confirmation on.
            if self._pubsub.get_message(timeout=TIMEOUT) is None:
                raise exceptions.TimeoutError("The subscription was not confirmed")
        except BaseException:
            self.close()
            raise

    def wait(self, timeout: float) -> dict[str, int] | None:
        """Wait up to `timeout` seconds, and return the earliest wake time written to each lane."""
        return self._link.use(lambda _: self._collect(monotonic() + timeout))

    def close(self) -> None:
        """Give up the connection."""
        self._pubsub.close()

    def _collect(self, deadline: float) -> dict[str, int] | None:
        hints: dict[str, int] = {}
        for _ in range(_MOST_MESSAGES):
            message = self._pubsub.get_message(timeout=0 if hints else max(deadline - monotonic(), 0))
            if message is None:
                break
            if message["type"] != "message":
                return None  # the driver has reconnected, and anything may have been written meanwhile
            try:
                merge_hints(hints, _decode(message["data"]))
            except DecodeError:
                return None
        return hints
