"""A reverse proxy on loopback that does TLS, and shows a plain HTTP server under a prefix."""

import ssl
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread

from tests.servers.base import HOST
from tests.servers.redis import make_certificate


@contextmanager
def tls_proxy(target_ports, prefix, directory, *, strips=True, headers=()):
    """Give its URL, prefix included. Like nginx by default, it sends the target's own address as `Host`.

    The targets take turns, and a test may change their list.
    """
    turns = count()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            sent = {name: value for name, value in self.headers.items() if name != "Host"} | dict(headers)
            port = target_ports[next(turns) % len(target_ports)]
            with closing(HTTPConnection(HOST, port, timeout=120)) as target:
                target.request(self.command, self.path.removeprefix(prefix * strips) or "/", body, sent)
                answer = target.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())
            return None

        do_GET = do_POST = forward

        def log_message(self, *args):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(directory))
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.handle_error = lambda *args: None  # a browser hangs up on requests that it no longer needs
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        Thread(target=server.serve_forever, args=(0.05,), name="tls-proxy", daemon=True).start()
        try:
            yield f"https://{HOST}:{server.server_port}{prefix}"
        finally:
            server.shutdown()
