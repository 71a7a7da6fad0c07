"""An HTTP server on loopback that stands in for Slack or a monitoring service."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

SECRET = "s3cr3t-token"


class Request(NamedTuple):
    path: str
    query: dict
    headers: dict
    body: str
    status: int


class Endpoint:
    """Answers with `status`, but only while `answering` is set. `requests` has each one from its arrival.

    `status` may be a function of the request.
    """

    def __init__(self):
        self.requests = []
        self.status = 200
        self.retry_after = ""
        self.answering = threading.Event()
        self.answering.set()
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                url, status = urlsplit(self.path), endpoint.status
                request = Request(url.path, parse_qs(url.query), dict(self.headers), body.decode(), 0)
                status = status(request) if callable(status) else status
                endpoint.requests.append(request._replace(status=status))
                endpoint.answering.wait()
                self.send_response(status)
                self.send_header("Location", "/moved")
                self.send_header("Retry-After", endpoint.retry_after)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that has given up
        self.url = f"http://127.0.0.1:{self._server.server_port}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def messages(self):
        """The JSON bodies that it accepted."""
        return [json.loads(request.body) for request in list(self.requests) if request.status < 300]

    @property
    def events(self):
        return [(each["event"], each["job"], each["kind"]) for message in self.messages for each in message["events"]]

    @property
    def suffixes(self):
        return [request.path.removeprefix(f"/{SECRET}") for request in list(self.requests)]
