"""The request for one image, at a fifth of the CPU time that boto3 spends on building and parsing it.

boto3 makes the first request to a bucket, and so finds its address and its region. Later reads go to the same place,
signed by botocore, over a plain connection. Whatever is unusual is left to boto3: a proxy, a redirect, a refusal.

This second path pays: without it, a whole run from S3 takes 40% more CPU time (docs/benchmarks.md). obstore is as
quick, but 0.12 hangs in a forked process, and PyTorch's loaders fork whatever our own workers do.
"""

import contextlib
import functools
import http.client
import os
import re
import ssl
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from .client import BLOCK_BYTES, CONNECT_SECONDS, SILENCE_SECONDS, Answer, Location, PassingFault, error_for

_SIGNED_REGION = re.compile(r"AWS4-HMAC-SHA256 Credential=[^,]+/\d+/([^/,]+)/s3/aws4_request")
_PLAIN_FAILURES = {404, 416, 429, 500, 502, 503, 504}  # Their status says all that there is to know.
_CUT_CONNECTION = (OSError, http.client.HTTPException)


class Shortcut:
    """It learns from the requests of the client `boto` how to reach each bucket. Threads may share it."""

    def __init__(self, boto: Any, credentials: Callable[[], Any], verify: bool | str, headers: dict[str, str]) -> None:
        self._credentials, self._verify, self._headers = credentials, verify, headers
        self._routes: dict[str, _Route | None] = {}  # By bucket. It is None for one that only boto3 can reach.
        self._learning = threading.Lock()
        for operation in ("GetObject", "HeadObject"):
            boto.meta.events.register(f"before-parameter-build.s3.{operation}", _note_location)
            boto.meta.events.register(f"request-created.s3.{operation}", _note_request)
            boto.meta.events.register(f"after-call.s3.{operation}", self._learn)

    def _learn(self, http_response: Any, context: dict[str, Any], **_: Any) -> None:
        where, request = context["imgshard_location"], context.get("imgshard_request")
        if request and http_response.status_code in (200, 206, 404):
            with self._learning:
                if where.bucket not in self._routes:
                    self._routes[where.bucket] = self._route_of(request, _quoted(where.key))

    def _route_of(self, request: Any, key: str) -> "_Route | None":
        signature = request.headers.get("Authorization", "")
        region = _SIGNED_REGION.match(signature)
        if (signature and not region) or not request.url.endswith(f"/{key}") or self._verify is False:
            return None
        if urlsplit(request.url).scheme in get_environ_proxies(request.url):
            return None
        return _Route(request.url.removesuffix(key), region[1] if region else None, self._verify)

    def ask(self, method: str, where: Location, headers: dict[str, str]) -> Answer | None:
        """Make a request, or return None if boto3 is to make it."""
        route = self._routes.get(where.bucket)
        if route is None:
            return None
        key = _quoted(where.key)
        request = AWSRequest(method, route.url + key, self._headers | headers)
        if route.region:
            S3SigV4Auth(self._credentials().get_frozen_credentials(), "s3", route.region).add_auth(request)
        try:
            response, close = route.send(method, key, dict(request.headers.items()))
        except _CUT_CONNECTION:
            return None
        if response.status in (200, 206):
            return Answer({name.lower(): value for name, value in response.getheaders()}, _blocks(response), close)

        with contextlib.suppress(*_CUT_CONNECTION):
            response.read(BLOCK_BYTES)
        close()
        if response.status in _PLAIN_FAILURES:
            raise error_for(response.status, response.reason, where)
        return None


class _Route:
    """The way to one bucket, with the connections that are open and not in use. Without `region` it is unsigned."""

    def __init__(self, url: str, region: str | None, verify: bool | str) -> None:
        self.url, self.region = url, region
        parts = urlsplit(url)
        self._path = parts.path
        self._connect: Callable[..., http.client.HTTPConnection]
        if parts.scheme == "https":
            self._connect = functools.partial(http.client.HTTPSConnection, parts.netloc, context=_trusting(verify))
        else:
            self._connect = functools.partial(http.client.HTTPConnection, parts.netloc)
        self._idle: list[http.client.HTTPConnection] = []
        weakref.finalize(self, _close_all, self._idle)

    def send(
        self, method: str, key: str, headers: dict[str, str]
    ) -> tuple[http.client.HTTPResponse, Callable[[], None]]:
        """Return the response, and the function that gives its connection back."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect(timeout=CONNECT_SECONDS)
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(SILENCE_SECONDS)
            connection.request(method, self._path + key, headers=headers)
            response = connection.getresponse()
        except BaseException:
            connection.close()
            _close_all(self._idle)  # A server that has dropped one connection for being idle has dropped the older too.
            raise

        def give_back() -> None:
            if response.length != 0:  # The rest of the body would be taken for the next answer.
                connection.close()
            response.close()
            self._idle.append(connection)

        return response, give_back


def _note_location(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    context["imgshard_location"] = Location("s3", params["Bucket"], params["Key"])


def _note_request(request: Any, **_: Any) -> None:
    """After a redirect this is called again, so the context ends up with the request that was answered."""
    request.context["imgshard_request"] = request


def _quoted(key: str) -> str:
    return quote(key, safe="/~")


def _trusting(verify: bool | str) -> ssl.SSLContext:
    """Return a context that trusts the same certificates as boto3 does."""
    path = get_cert_path(verify)
    if os.path.isdir(path):
        return ssl.create_default_context(capath=path)
    return ssl.create_default_context(cafile=path)


def _blocks(response: http.client.HTTPResponse) -> Iterator[bytes]:
    try:
        while block := response.read(BLOCK_BYTES):
            yield block
    except _CUT_CONNECTION as error:
        raise PassingFault(f"The download was cut ({error})") from error


def _close_all(connections: list[http.client.HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().close()
