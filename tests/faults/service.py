"""A server on loopback that counts the calls of limited jobs, as the API behind a limit would."""

import contextlib
import json
import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import NamedTuple

from chaos.journal import true_time
from tests.servers.base import HOST
from tests.support.waiting import wait_until


class Call(NamedTuple):
    """Its run started at some time from `claimed_at`, by the store's clock, to `arrived_at`."""

    job: str
    worker: str
    claimed_at: float
    arrived_at: float


class Service:
    """A call is one line, and is open until it is answered or its caller hangs up. Use it with `with`.

    A handler is under way for longer than its call is open, so no delay can make the count too high.
    """

    def __init__(self):
        self.calls = []
        self.most_open = 0
        self._open = {}
        self._written_off = {}
        self._lock = threading.Lock()
        self._answering = threading.Event()
        service = self

        class Handler(StreamRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError):
                    if line := self.rfile.readline():
                        service._serve(self.connection, **json.loads(line))

        class Server(ThreadingTCPServer):
            daemon_threads, request_queue_size = True, 100

        self._server = Server((HOST, 0), Handler)
        self.address = self._server.server_address

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.answer()
        self._server.shutdown()
        self._server.server_close()

    def hold(self):
        """Keep calls open, as it does at first."""
        self._answering.clear()

    def answer(self):
        self._answering.set()

    def write_off(self, worker):
        """Stop counting what a worker has claimed so far. Nothing can end the calls of a process that is stopped."""
        self._written_off[worker] = true_time()

    def open_calls(self):
        with self._lock:
            return self._still_open()

    def wait_for_open(self, count):
        wait_until(lambda: len(self.open_calls()) == count, f"{count} open calls")
        return self.open_calls()

    def _serve(self, connection, job, worker, token, is_slow):
        call = Call(job, worker, token // 1000, true_time())  # a token is the time of its claim, in microseconds
        with self._lock:
            self.calls.append(call)
            if is_slow:
                self._open[connection] = call
                self.most_open = max(self.most_open, len(self._still_open()))
        if is_slow:
            threading.Event().wait(0.02)  # so that calls overlap, if they may
            self._answering.wait()
            with self._lock:
                del self._open[connection]
        connection.sendall(b"\n")

    def _still_open(self):
        return [
            call
            for connection, call in self._open.items()
            if call.claimed_at > self._written_off.get(call.worker, 0) and not _has_hung_up(connection)
        ]


def _has_hung_up(connection):
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def most_in_a_window(calls, window):
    """Return the most runs that are sure to have started within one window, however long their calls took to come."""
    return max(
        (
            sum(first.claimed_at <= call.claimed_at and call.arrived_at < first.claimed_at + window for call in calls)
            for first in calls
        ),
        default=0,
    )
