"""Find the primary among a URL's hosts."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from tickonce.stores.postgres.wire import Refusal, Wire

CONNECT_TIMEOUT: Final = 5
"""Seconds for each address, and a name often has two."""

_DEFAULTS: Final = {
    "fallback_application_name": "tickonce",
    "keepalives_idle": 30,  # how the listener, which sends nothing, learns that its server is gone
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


class Hosts:
    """libpq starts from the first host every time, so one that is silent would delay each new connection."""

    def __init__(self, connect: Callable[[dict[str, Any]], Wire], errors: tuple[type[Exception], ...]) -> None:
        self._connect = connect
        self._errors = errors
        self._primary: dict[str, str] = {}
        self.are_several = False

    def connect(self, given: Mapping[str, Any]) -> Wire:
        """Connect to the only host, or to the one that takes writes, asking the last primary first."""
        parameters = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        if int(parameters.get("connect_timeout") or 0) <= 0:  # which would mean no limit
            parameters["connect_timeout"] = CONNECT_TIMEOUT
        hosts = each_host(parameters)
        self.are_several = len(hosts) > 1
        if not self.are_several:
            return self._connect(parameters)
        reasons = []
        for host in sorted(hosts, key=lambda host: host != self._primary):
            try:
                wire = self._connect(parameters | host | {"target_session_attrs": "read-write"})
            except self._errors as error:
                reasons.append(f"{':'.join(filter(None, host.values()))}: {str(error).strip()}")
            else:
                self._primary = host
                return wire
        raise Refusal("08001", f"no host is a primary that answers ({'; '.join(reasons)})")


def each_host(parameters: Mapping[str, Any]) -> list[dict[str, str]]:
    """Split libpq's lists. Returns nothing if they do not pair up."""
    lists = {name: str(parameters[name]).split(",") for name in ("host", "hostaddr", "port") if parameters.get(name)}
    count = max(len(lists.get(name, [""])) for name in ("host", "hostaddr"))
    if len(lists.get("port", ())) == 1:
        lists["port"] *= count
    if any(len(values) != count for values in lists.values()):
        return []
    return [{name: values[index] for name, values in lists.items()} for index in range(count)]
