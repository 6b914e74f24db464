"""One request: the way to the host, past the guard or through a proxy, and what its failure is called."""

import asyncio
import contextlib
import errno
import functools
import os
import socket
import ssl
import urllib.request
from collections.abc import AsyncIterator, Collection

import aiohttp
from yarl import URL

from ...errors import ConversionError
from ...messages import as_typed
from . import faults, guard
from .faults import TRY_LATER, LinkFault
from .robots import AGENT

_HEADERS = {
    "User-Agent": f"{AGENT} (a converter of image datasets; obeys robots.txt) aiohttp/{aiohttp.__version__}",
    "Accept": "image/jpeg, image/png, */*;q=0.8",
    "Accept-Encoding": "identity",
}
_SECONDS_TO_CONNECT = 10
_SECONDS_KEPT_OPEN = 3  # With thousands of hosts, idle connections would use up the open files.
_LONGEST_HEADER = 1 << 16
_LIMITS_OF_THIS_MACHINE = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
_NO_SUCH_NAME = {socket.EAI_NONAME, socket.EAI_NODATA}


class Connections:
    """The open connections of one worker. Those to hosts that the user trusts are kept apart from all others."""

    def __init__(self, allowed_hosts: Collection[str]) -> None:
        self._allowed_hosts = allowed_hosts
        # aiohttp's own trust_env would also send the passwords in ~/.netrc to whatever host a table names.
        self._proxies = urllib.request.getproxies_environment()
        self._guarded, self._trusted = _session(guard.public_socket), _session(None)

    async def close(self) -> None:
        """Close them all."""
        await self._guarded.close()
        await self._trusted.close()

    @contextlib.asynccontextmanager
    async def get(self, url: URL) -> AsyncIterator[aiohttp.ClientResponse]:
        """Give the answer to one request. Whatever fails, also while its body is read, is raised as a LinkFault."""
        proxy, is_trusted = self._proxy_for(url), self._is_trusted(url)
        if proxy and not is_trusted:
            await _judge_by_name(url)
        session = self._trusted if is_trusted or proxy else self._guarded
        checks = _certificate_checks(os.getenv("SSL_CERT_FILE")) if url.scheme == "https" else True
        try:
            async with session.get(url, allow_redirects=False, proxy=proxy, ssl=checks) as response:
                yield response
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise _fault_for(error, url, is_behind_proxy=bool(proxy)) from None

    def _is_trusted(self, url: URL) -> bool:
        return guard.is_allowed(url.raw_host or "", url.port or 0, self._allowed_hosts)

    def _proxy_for(self, url: URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass_environment(host_name(url), self._proxies):  # type: ignore[attr-defined]
            return None
        if "://" not in proxy:
            return f"http://{proxy}"
        if not proxy.lower().startswith("http"):
            raise ConversionError(f"The proxy {proxy} is no HTTP proxy. Name one in {url.scheme}_proxy, or unset it.")
        return proxy


def host_name(url: URL) -> str:
    """Return the host as messages name it, with any port that is not the usual one."""
    return url.host_port_subcomponent or ""


def _session(socket_factory: aiohttp.SocketFactoryType | None) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(
        limit=0,
        keepalive_timeout=_SECONDS_KEPT_OPEN,
        resolver=aiohttp.ThreadedResolver(),
        socket_factory=socket_factory,
    )
    return aiohttp.ClientSession(
        connector=connector,
        headers=_HEADERS,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=_SECONDS_TO_CONNECT),
        max_field_size=_LONGEST_HEADER,
        read_bufsize=1 << 17,
    )


@functools.cache
def _certificate_checks(trusted_file: str | None) -> ssl.SSLContext:
    """OpenSSL reads SSL_CERT_FILE itself. Its value is only the key of the cache, as loading certificates is slow."""
    return ssl.create_default_context()


async def _judge_by_name(url: URL) -> None:
    """A proxy connects by itself. So all that can be judged is what the host's name leads to from here."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):  # Behind a proxy, a machine may be unable to look up any name.
        return
    if not all(guard.is_public(str(address)) for *_, (address, *_) in found):
        raise _private(url)


def _private(url: URL) -> LinkFault:
    way_out = as_typed("--allow-host", url.raw_host or "")
    return LinkFault(faults.PRIVATE, f"{host_name(url)} is not on the open internet. If it is yours, add {way_out}.")


def _fault_for(error: Exception, url: URL, is_behind_proxy: bool) -> Exception:
    host = host_name(url)
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        found = getattr(error.certificate_error, "verify_message", "it cannot be checked").rstrip(".")
        advice = "To trust an authority of your own, name its file in SSL_CERT_FILE."
        return LinkFault(faults.BAD_CERTIFICATE, f"{host} has a bad certificate: {found}. {advice}")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return LinkFault.of_status(f"{host} (or the proxy)", error.status)
    if isinstance(error, ValueError):
        return LinkFault(faults.BAD_ADDRESS, f"{host} cannot be asked for it. Mend the address, or remove the row.")

    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    number = getattr(cause, "errno", None)
    if isinstance(error, aiohttp.ClientConnectorError) and guard.NOT_PUBLIC in str(cause):
        return _private(url)
    if isinstance(cause, socket.gaierror) and not is_behind_proxy:
        detail = f"{host} cannot be looked up. Mend the address, or remove the row."
        return LinkFault(faults.UNKNOWN_HOST, detail, may_pass=number not in _NO_SUCH_NAME)
    if number in _LIMITS_OF_THIS_MACHINE and not isinstance(cause, ssl.SSLError):
        return ConversionError(
            f"Cannot connect to {host}: {os.strerror(number)}. Raise the limit on open files (ulimit -n), or lower "
            "--workers. Then run the same command to resume."
        )
    if is_behind_proxy:
        host += " (or the proxy)"
    if isinstance(error, TimeoutError):
        return LinkFault(faults.TIMED_OUT, f"{host} took no connection in {_SECONDS_TO_CONNECT} s. {TRY_LATER}")
    found = "takes no connection" if isinstance(error, aiohttp.ClientConnectorError) else "breaks off its answers"
    return LinkFault(faults.HOST_IS_DOWN, f"{host} {found}. {TRY_LATER}", may_pass=True)
