"""An HTTP answer for a container's health probe, and for Prometheus."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread

from tickonce import ConfigurationError, Scheduler


@contextmanager
def answering_probes(scheduler: Scheduler, address: str, *, metrics: bool = False) -> Iterator[str]:
    """Answer 200 while the worker is healthy and 503 while it is not, with no call to the store. Returns the URL.

    `/live` answers 200 whenever the process can answer at all, which a frozen one cannot. With `metrics`, `/metrics`
    answers Prometheus.
    """
    if metrics:
        from tickonce.contrib import prometheus

        prometheus.instrument(scheduler)
    host, _, port = address.rpartition(":")
    host = host or "127.0.0.1"

    class Answer(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            if metrics and self.path.partition("?")[0] == "/metrics":
                return self.answer(200, *prometheus.render(scheduler))
            word = "alive" if self.path == "/live" else "healthy" if scheduler.worker.healthy else "unhealthy"
            self.answer(503 if word == "unhealthy" else 200, f"{word}\n".encode(), "text/plain")

        def answer(self, status: int, body: bytes, content_type: str) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes would drown the log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, request: object, client_address: object) -> None:
            """A prober may hang up before it has the answer."""

    try:
        server = Server((host.strip("[]"), int(port)), Answer)
    except (OSError, ValueError, OverflowError) as error:
        raise ConfigurationError(
            f"--health: cannot listen on {address!r}: {error}. Give a free port, such as 8080 or 0.0.0.0:8080."
        ) from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), name="tickonce-probe", daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}/"
        finally:
            server.shutdown()
