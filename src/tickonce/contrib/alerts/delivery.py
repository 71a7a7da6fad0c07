"""Sends alerts in order, and decides what a refusal means for those that wait."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from tickonce.contrib.alerts.alert import Alert
from tickonce.contrib.alerts.endpoint import Endpoint, EndpointError
from tickonce.contrib.alerts.formats import Format
from tickonce.errors import TickonceError

_ABOUT_THE_BODY: Final = (400, 413, 415, 422)
_NOT_NOW: Final = (408, 425, 429)


class Undeliverable(TickonceError):
    """The first alert would be refused however often it was sent."""


def send_some(endpoint: Endpoint, format: Format, alerts: Sequence[Alert]) -> int:
    """Send the first few, and return how many. After an `EndpointError` they should all wait.

    A refusal may be meant for one alert's text, as a firewall's 403 can be. So the first is then tried alone, and
    after that without its details.
    """
    first = alerts[0]
    plain = replace(first, message="Its details could not be sent. Run `tickonce check`.", key="", run_id=None)
    tries = [tuple(alerts[: format.room_for(alerts)]), (first,), (plain if first.event == "raised" else first,)]
    *earlier, last = dict.fromkeys(tries)
    for batch in earlier:
        try:
            return _send(endpoint, format, batch)
        except EndpointError as error:
            if error.status not in range(400, 500) or error.status in _NOT_NOW:
                raise
        except Undeliverable:
            pass
    return _send(endpoint, format, last)


def _send(endpoint: Endpoint, format: Format, batch: Sequence[Alert]) -> int:
    try:
        request = format.encode(batch)
    except Exception as error:  # its text is left out, since a formatter may handle secrets
        raise Undeliverable(f"The webhook's formatter failed with {type(error).__name__}.") from None
    try:
        if request is not None:
            endpoint.post(*request, query=format.query)
    except EndpointError as error:
        del request  # as `post` does with its body
        if error.status in _ABOUT_THE_BODY:
            raise Undeliverable(str(error)) from None
        raise
    return len(batch)
