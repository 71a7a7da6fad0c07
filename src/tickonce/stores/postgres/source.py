"""Connections from a URL, on whichever driver the app has."""

import re
from importlib.util import find_spec
from typing import Any

from tickonce.errors import ConfigurationError
from tickonce.stores.postgres.hosts import Hosts, each_host
from tickonce.stores.postgres.url import respell
from tickonce.stores.postgres.wire import Wire
from tickonce.stores.urls import redact, scrub


def _installed_driver() -> type[Wire]:
    """Django moves to psycopg 3 as soon as that is installed, so an app on psycopg2 must be able to do without it."""
    try:
        from tickonce.stores.postgres.on_psycopg import PsycopgWire
    except ImportError:
        if find_spec("psycopg2") is None:
            raise
        from tickonce.stores.postgres.on_psycopg2 import Psycopg2Wire

        return Psycopg2Wire
    return PsycopgWire


DRIVER = _installed_driver()


class UrlSource:
    """A libpq URL, also as other libraries spell it, with an optional `schema` and `role`."""

    lender = None

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = redact(url)
        self.errors = DRIVER.errors
        self.hosts = Hosts(DRIVER.connect, self.errors)
        for_libpq, own = respell(url)
        self.schema, self.role = own.get("schema"), own.get("role")
        self._parameters = self._parse(for_libpq)

    def _parse(self, url: str) -> dict[str, Any]:
        errors: tuple[type[Exception], ...] = (*self.errors, ValueError)
        try:
            parameters = DRIVER.parse(url)
        except errors as error:
            fault = self.scrub(str(error)).strip()
        else:
            host, port = str(parameters.get("host", "")), str(parameters.get("port", ""))
            if "@" in host[1:] or not re.fullmatch(r"[\d,]*", port):
                fault = "its host or port is malformed"
            elif not each_host(parameters):
                fault = "it has neither one port nor one for each host"
            elif not re.fullmatch(r"-?[0-9]*", timeout := str(parameters.get("connect_timeout", ""))) or timeout == "-":
                fault = self.scrub(f"connect_timeout={timeout} is not a whole number of seconds")
            else:
                return parameters
        raise ConfigurationError(
            f"{self.name!r} is not a PostgreSQL URL: {fault}. Write postgresql://user:password@host:5432/database, "
            "with any of @ / ? % in the password percent-encoded."
        )

    def connect(self) -> Wire:
        """Open a connection."""
        return self.hosts.connect(self._parameters)

    def scrub(self, text: str) -> str:
        """Mask the password in a driver's message."""
        return scrub(text, self.url)
