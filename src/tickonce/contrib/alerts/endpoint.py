"""An HTTP endpoint whose URL is a secret: no error or repr gives any part of it."""

import re
from base64 import b64encode
from contextlib import suppress
from http.client import HTTPException
from time import time_ns
from typing import Any, Final
from urllib.error import HTTPError, URLError
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from tickonce.errors import InvalidValue, TickonceError
from tickonce.values.times import Duration, duration_ms, format_duration
from tickonce.verdicts import Retry
from tickonce.version import VERSION

LONGEST_WAIT: Final = 3600.0
"""A longer `Retry-After` counts as this many seconds, so that one odd answer cannot silence the alerts for days."""


class EndpointError(TickonceError):
    """A webhook or a monitoring service could not be reached, or refused a request."""

    status: int | None = None
    retry_after: float | None = None
    """The seconds that the endpoint's `Retry-After` has asked for."""


class Endpoint:
    """Takes POST requests."""

    def __init__(self, url: str, what: str, timeout: Duration) -> None:
        parts = _split(url, what)
        self.timeout = duration_ms(timeout, "timeout")
        self._what = what
        self._headers = {"User-Agent": f"tickonce/{VERSION}"}
        login, _, host = parts.netloc.rpartition("@")
        if login:
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        self._parts = parts._replace(netloc=host, fragment="")

    def post(self, body: bytes, content_type: str = "text/plain", *, suffix: str = "", query: str = "") -> None:
        """Send one request, with a suffix on the URL's path and more in its query. Raises `EndpointError`."""
        failure = self._request(body, content_type, suffix, query)
        del body  # an error tracker records the variables of each frame, and a body may hold a key
        if failure is not None:
            raise failure

    def _request(self, body: bytes, content_type: str, suffix: str, query: str) -> EndpointError | None:
        """The error is returned, so that it has no chained error and no frame that holds the URL."""
        parts = self._parts
        path = f"{parts.path.rstrip('/')}/{suffix}" if suffix else parts.path
        url = parts._replace(path=path, query="&".join(filter(None, (parts.query, query)))).geturl()
        request = Request(url, body, self._headers | {"Content-Type": f"{content_type}; charset=utf-8"})
        status = wait = None
        try:
            with build_opener(_NoRedirects).open(request, timeout=self.timeout / 1000):
                return None
        except HTTPError as error:
            error.close()
            fault, status = f"answered with status {error.code}", error.code
            wait = _seconds(error.headers.get("Retry-After", "")) if status in (429, 503) else None
        except (OSError, HTTPException, ValueError) as error:
            fault = self._describe(error.reason if isinstance(error, URLError) else error)
        failure = EndpointError(f"The {self._what} {fault}.")
        failure.status, failure.retry_after = status, wait
        return failure

    def _describe(self, cause: object) -> str:
        if isinstance(cause, TimeoutError):
            return f"did not answer within {format_duration(self.timeout)}"
        # A TLS error's text may name the host, and its `reason` does not.
        detail = getattr(cause, "reason", None) or getattr(cause, "strerror", None) or type(cause).__name__
        return f"could not be reached: {detail}"


class _NoRedirects(HTTPRedirectHandler):
    """Following a redirect would turn the POST into a GET, and lose its body without a word."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _seconds(header: str) -> float | None:
    now = time_ns() // 1_000_000
    with suppress(InvalidValue):
        if (due := Retry(header).due_ms(now)) is not None and due > now:
            return min((due - now) / 1000, LONGEST_WAIT)
    return None


def _split(url: str, what: str) -> SplitResult:
    if isinstance(url, str) and re.fullmatch("[!-~]+", url.strip()):
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return parts
    fault = "is not a valid http:// or https:// URL (it is not shown, as it may be a secret)" if url else "is empty"
    raise InvalidValue(f"The URL of the {what} {fault}. Copy it whole from the service, with no spaces or quotes.")
