"""A proxy on loopback, which notes each request to a store and lets a test tamper with it."""

import contextlib
import http.client
import http.server
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # The connection is closed after so many bytes of the body.


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: http.client.HTTPMessage
    answered: int = 0  # The bytes of the reply's body.

    @property
    def is_listing(self):
        return "list-type" in self.query or (self.method == "GET" and self.path.endswith("/o"))


def s3_error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())


class Proxy(http.server.ThreadingHTTPServer):
    """`tamper(request, forward)` returns the reply, and `forward()` gives it the store's own."""

    request_queue_size = 256

    def __init__(self, store_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store_port = store_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.tamper = lambda request, forward: forward()

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""

    @contextlib.contextmanager
    def running(self):
        thread = threading.Thread(target=self.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield self
        finally:
            self.shutdown()
            thread.join()
            self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 10

    def log_message(self, *_):
        """An idle connection's end is not worth a line."""

    def setup(self):
        super().setup()
        self.store = http.client.HTTPConnection("127.0.0.1", self.server.store_port, timeout=60)

    def finish(self):
        self.store.close()
        super().finish()

    def answer(self):
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
        request = Request(self.command, unquote(url.path), query, self.headers)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request)
        reply = self.server.tamper(request, lambda: self.forward(body))

        self.send_response_only(reply.status)
        for name, value in {"content-length": len(reply.body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            request.answered = len(reply.body[: reply.cut_at])
            self.wfile.write(reply.body[: reply.cut_at])
        self.close_connection = reply.cut_at is not None

    def forward(self, body):
        self.store.request(self.command, self.path, body or None, dict(self.headers))
        response = self.store.getresponse()
        dropped = ("transfer-encoding", "connection", *(() if self.command == "HEAD" else ("content-length",)))
        headers = {name.lower(): value for name, value in response.getheaders() if name.lower() not in dropped}
        return Reply(response.status, response.read(), headers)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
