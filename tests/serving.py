"""Web servers on loopback, which answer as a test tells them to."""

import contextlib
import http.server
import re
import socket
import struct
import threading
import time

from helpers import convert, encoded, pixels


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site, path = self.server.site, self.path.partition("?")[0]
        with site.lock:
            site.log.append((self.path, self.headers, time.monotonic()))
            site.open += 1
            site.most_open = max(site.most_open, site.open)
        time.sleep(site.delay if path != "/robots.txt" else 0)
        with site.lock:
            site.open -= 1
        with contextlib.suppress(OSError):
            (site.answers.get(path) or site.answers.get("*") or as_usual)(self)

    def send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


class Site:
    """An address whose first number after the host is N has the picture of seed N, unless `answers` has its path."""

    def __init__(self, host="127.0.0.1", tls=None):
        self.answers, self.log, self.delay = {}, [], 0
        self.lock, self.open, self.most_open = threading.Lock(), 0, 0
        self._server = _Server((host, 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host = f"{host}:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def links(self, numbers, query=""):
        return [f"{self.url}/{number}.png{query}" for number in numbers]

    def asked(self):
        """The requests since the last call, but for those of robots.txt."""
        log, self.log = self.log, []
        return [path for path, _, _ in log if path != "/robots.txt"]


def as_usual(request):
    number = re.search(r"\d+", re.sub(r"^http://[^/]*", "", request.path))
    request.send(200, encoded(pixels(int(number[0])))) if number else request.send(404)


def status(code, body=b"", **headers):
    return lambda request: request.send(code, body, **headers)


def in_turn(*answers):
    """Give each answer once, and then the picture."""
    waiting = list(answers)
    return lambda request: (waiting.pop(0) if waiting else as_usual)(request)


def reset(request):
    """Send half a file, and then break the connection."""
    data = encoded(pixels())
    request.send(200, data[:100], Content_Length=len(data))
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.close_connection = True


def drip(request):
    request.send(200, b"\x89", Content_Length=10**6)
    for _ in range(600):
        request.wfile.write(b"x")
        time.sleep(0.05)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def fetched(links, out="out", **options):
    """Convert a table of addresses, or any other source. Servers on 127.0.0.1 are allowed, and all rows may fail."""
    source = [{"url": link} for link in links] if isinstance(links, list) and isinstance(links[0], str) else links
    return convert(source, out, **{"allow_host": "127.0.0.1", "max_rejected": "100%", **options})
