"""Sends alerts in order, and decides what a refusal means for those that wait."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.contrib.alerts.alert import Alert
from tickonce.contrib.alerts.endpoint import Endpoint, EndpointError
from tickonce.contrib.alerts.formats import MOST_ALERTS, Format
from tickonce.errors import TickonceError
from tickonce.policy.causes import digest_of
from tickonce.verdicts import Fail

_MAY_BE_ABOUT_THE_BODY: Final = (400, 413, 415, 422)
_NOT_NOW: Final = (408, 425, 429)


class Outcome(NamedTuple):
    """What became of the first few alerts."""

    done: int
    """How many need not wait any longer."""
    dropped: tuple[str, ...] = ()
    """Why each of those that were not delivered was given up."""


class _CannotFormat(TickonceError):
    """The app's formatter has failed."""


def send_some(endpoint: Endpoint, format: Format, alerts: Sequence[Alert]) -> Outcome:
    """Send the first few. After an `EndpointError` or a `Fail` they should all wait.

    A 400 may be meant for one alert, but it is also PagerDuty's answer to a wrong key. So a refused alert is dropped
    only once the endpoint has taken a later one.
    """
    dropped: list[str] = []
    refusal = None
    for place, alert in enumerate(alerts):
        try:
            if sent := _send_first(endpoint, format, alerts[place : place + MOST_ALERTS], alone=place > 0):
                return Outcome(place + sent, tuple(dropped))
        except _CannotFormat as error:
            dropped.append(f"{error} This alert was dropped: {alert.text}")
        except EndpointError as error:
            if error.status not in _MAY_BE_ABOUT_THE_BODY:
                raise
            refusal = error
            dropped.append(f"{error} This alert was dropped: {alert.text}")
        if refusal is None:  # the formatter gave nothing to send
            return Outcome(1, tuple(dropped))
    raise Fail(f"{refusal} It has refused every alert that waits. Check its URL, its format and any routing key.")


def _send_first(endpoint: Endpoint, format: Format, alerts: Sequence[Alert], *, alone: bool) -> int:
    """Return how many the endpoint has taken.

    A refusal may be meant for one alert's text, as a firewall's 403 can be. So the first is then tried alone, and
    after that without its details.
    """
    first = alerts[0]
    plain = replace(first, message="Its details could not be sent. Run `tickonce check`.", key="", run_id=None)
    plain = replace(plain, cause=first.cause and digest_of(first.cause))
    together = tuple(alerts[: 1 if alone else format.room_for(alerts)])
    *earlier, last = dict.fromkeys([together, (first,), (plain if first.event == "raised" or first.cause else first,)])
    for batch in earlier:
        try:
            return _send(endpoint, format, batch)
        except EndpointError as error:
            if error.status not in range(400, 500) or error.status in _NOT_NOW:
                raise
        except _CannotFormat:
            pass
    return _send(endpoint, format, last)


def _send(endpoint: Endpoint, format: Format, batch: Sequence[Alert]) -> int:
    try:
        request = format.encode(batch)
    except Exception as error:  # its text is left out, since a formatter may handle secrets
        raise _CannotFormat(f"The webhook's formatter failed with {type(error).__name__}.") from None
    if request is None:
        return 0
    try:
        endpoint.post(*request, query=format.query)
    finally:
        del request  # as `post` does with its body
    return len(batch)
