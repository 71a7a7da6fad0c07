"""A TCP proxy on loopback that misbehaves on request."""

import contextlib
import socket
import threading
import time

from tests.servers.base import HOST


class Proxy:
    """Stands between a client and the server on `target_port`. Use it with `with`, and connect to `reroute(url)`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.dropped_replies = self.held_requests = 0
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._links = set()
        self._flowing = threading.Event()
        self._closed = False
        self.heal()
        threading.Thread(target=self._accept, name="proxy", daemon=True).start()

    def reroute(self, url):
        """Give the server's URL with the proxy's port."""
        return url.replace(f":{self.target_port}", f":{self.port}")

    @property
    def connections(self):
        return len(self._links)

    def cut(self, *, refuse=False):
        """Close every connection. With `refuse`, close new ones too until `heal()`."""
        with self._lock:
            self._refusing = refuse
            links = list(self._links)
        for link in links:
            link.sever()

    def drop_next_reply(self, containing=b"", *, then_refuse=False):
        """Forward the next request that holds these bytes, and close its connection, or all, when the reply comes."""
        self._drop_after, self._refuse_after_drop = containing, then_refuse

    def black_hole(self):
        """Keep connections open and accept new ones, but pass nothing on until `heal()`."""
        self._flowing.clear()

    def delay(self, seconds):
        """Hold back each reply for this long."""
        self._delay = seconds

    def heal(self):
        """Behave again. What a black hole held back is delivered, as after a real partition."""
        self._refusing = False
        self._drop_after = None
        self._delay = 0
        self._flowing.set()

    def close(self):
        self._closed = True
        self.cut(refuse=True)
        self._flowing.set()
        with contextlib.suppress(OSError):
            socket.create_connection((HOST, self.port)).close()  # wakes the thread that accepts

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _accept(self):
        with self._listener:
            while not self._closed:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), name="proxy", daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection((HOST, self.target_port)) as server:
            link = _Link(client, server)
            with self._lock:
                if self._refusing:
                    return
                self._links.add(link)
            replies = threading.Thread(target=self._pass_replies, args=(link,), name="proxy", daemon=True)
            replies.start()
            self._pass_requests(link)
            replies.join()
            with self._lock:
                self._links.remove(link)

    def _pass_requests(self, link):
        with link:
            while data := link.client.recv(1 << 16):
                self.held_requests += not self._flowing.is_set()
                self._flowing.wait()
                with self._lock:
                    if self._drop_after is not None and self._drop_after in data:
                        self._drop_after = None
                        link.doomed = True
                link.server.sendall(data)

    def _pass_replies(self, link):
        with link:
            while data := link.server.recv(1 << 16):
                if link.doomed:
                    self.dropped_replies += 1
                    if self._refuse_after_drop:
                        self.cut(refuse=True)
                    return
                if self._delay:
                    time.sleep(self._delay)
                self._flowing.wait()
                link.client.sendall(data)


class _Link:
    """Both ends of one connection. Leaving its `with`, for any socket error too, severs both."""

    def __init__(self, client, server):
        self.client = client
        self.server = server
        self.doomed = False
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def sever(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.sever()
        return isinstance(error, OSError)
