"""From an address to the bytes of its file: redirects, robots.txt, the deadline and the limit of size."""

import asyncio
import contextlib
import email.utils
import functools
import re
import string
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urljoin

import aiohttp
from yarl import URL

from ...errors import BadRow
from . import faults, robots
from .addresses import host_of, is_address
from .bodies import Body, BodyWriter
from .connections import Connections, host_name
from .faults import LinkFault
from .hosts import Host

Result = TypeVar("Result")
_Read = Callable[[aiohttp.ClientResponse, float], Awaitable[Result]]  # It also gets the time of the request.

REQUESTS_AT_ONCE = 256

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_HOSTS_KEPT = 20_000
_ORIGIN_AND_REST = re.compile(r"([^/]*//[^/?#]*)([^#]*)")
_PAGE = re.compile(rb'(\xef\xbb\xbf)?\s*(<(?!svg)[!?a-z]|\{\s*")', re.IGNORECASE)  # HTML, XML or JSON.
_OWN_SERVER = "If the server is your own, add --ignore-robots."


@dataclass(frozen=True)
class _Redirect:
    location: str


class Client:
    """It lives on one event loop, where it has hundreds of requests under way."""

    def __init__(self, allowed_hosts: tuple[str, ...], obeys_robots: bool, seconds: float, most_bytes: int) -> None:
        self._obeys_robots, self._seconds, self._most_bytes = obeys_robots, seconds, most_bytes
        self._connections, self._bodies = Connections(allowed_hosts), BodyWriter()
        self._requests = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._host = functools.lru_cache(_MOST_HOSTS_KEPT)(lambda scheme, name, port: Host())

    async def close(self) -> None:
        """Close its connections."""
        await self._connections.close()

    async def download(self, address: str) -> Body:
        """Return the file at `address`. Raises BadRow if there is none that we may have."""
        return await self._follow(_as_written(address), self._read_file, self._obeys_robots)

    async def _follow(self, url: URL, read: _Read[Result], obeys_robots: bool) -> Result:
        """One deadline covers all redirects and tries. Only the time that they wait for their turn is left out."""
        seconds_left = self._seconds

        async def request() -> Result | _Redirect:
            nonlocal seconds_left
            async with self._requests:
                start = time.monotonic()
                try:
                    async with asyncio.timeout(seconds_left), self._connections.get(url) as response:
                        return _redirect_in(response) or await read(response, start)
                except TimeoutError:
                    raise self._timed_out(url) from None
                finally:
                    seconds_left -= time.monotonic() - start

        for _ in range(_MOST_REDIRECTS + 1):
            host = self._host(url.scheme, url.raw_host, url.port)
            if obeys_robots:
                await self._check_rules(host, url)
            answer = await host.with_retries(request)
            if not isinstance(answer, _Redirect):
                return answer
            url = _target_of(answer, url)
        detail = f"{host_name(url)} redirects it over {_MOST_REDIRECTS} times. Mend the address, or remove the row."
        raise LinkFault(faults.BAD_REDIRECT, detail)

    def _timed_out(self, url: URL) -> LinkFault:
        detail = f"{host_name(url)} took over {self._seconds:g} s. For a slow line, raise --request-timeout."
        return LinkFault(faults.TIMED_OUT, f"{detail} {faults.TRY_LATER}")

    async def _check_rules(self, host: Host, url: URL) -> None:
        async with host.reading_rules:
            host.rules = host.rules or await self._fetch_rules(host, url)
        if not host.rules.allow(f"http://host{url.raw_path_qs}"):
            raise LinkFault(faults.KEPT_OUT_BY_FILE, f"{host_name(url)} asks programs to keep out. {_OWN_SERVER}")

    async def _fetch_rules(self, host: Host, url: URL) -> robots.Rules:
        """As RFC 9309 says, a host without the file allows everything, and one that cannot be asked nothing."""
        host.check_is_up()
        try:
            return await self._follow(url.origin().with_path("/robots.txt"), _read_rules, obeys_robots=False)
        except LinkFault as fault:
            is_of_this_host = fault.detail.startswith(f"{host_name(url)} ")
            if fault.reason == faults.BAD_REDIRECT or not (is_of_this_host or fault.may_pass):
                return robots.Rules()
            host.give_up(fault)
            raise

    async def _read_file(self, response: aiohttp.ClientResponse, asked_at: float) -> Body:
        host = host_name(response.url)
        if response.status not in (200, 203):
            raise _refusal_in(response)
        if self._obeys_robots and (word := robots.forbidding_word(response.headers.getall("X-Robots-Tag", ()))):
            raise LinkFault(faults.KEPT_OUT_BY_HEADER, f"{host} marks it as {word}. {_OWN_SERVER}")
        self._check_size(response.content_length or 0)
        body = Body(asked_at)
        async for data in response.content.iter_any():  # aiohttp inflates a compressed body in small steps.
            if not body.size and _PAGE.match(data):
                raise LinkFault(faults.A_PAGE, f"{host} sent a page. Give the address of the picture itself.")
            self._check_size(body.size + len(data))
            self._bodies.add(body, data)
        return body

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise BadRow(
                "file too large", f"It is over the limit of {self._most_bytes:,} bytes. Raise --max-file-bytes."
            )


def _as_written(address: str) -> URL:
    """Quoting an address anew would break its signature. Only what no request may hold is quoted, such as a space."""
    parts = _ORIGIN_AND_REST.match(address)
    with contextlib.suppress(ValueError):
        if parts and (origin := URL(parts[1])).raw_host:
            rest = quote(parts[2], safe=string.punctuation, errors="surrogateescape")
            return URL(str(origin).removesuffix("/") + rest, encoded=True)
    detail = f"{host_of(address) or 'Nothing'} is no host. Mend the address, or remove the row."
    raise LinkFault(faults.BAD_ADDRESS, detail)


def _redirect_in(response: aiohttp.ClientResponse) -> _Redirect | None:
    location = response.headers.get("Location")
    return _Redirect(location) if location and response.status in _REDIRECTS else None


def _target_of(redirect: _Redirect, url: URL) -> URL:
    with contextlib.suppress(ValueError, LinkFault):
        if is_address(target := urljoin(str(url), redirect.location)):
            return _as_written(target)
    detail = f"{host_name(url)} redirects it to what is no http or https address. Remove the row."
    raise LinkFault(faults.BAD_REDIRECT, detail)


async def _read_rules(response: aiohttp.ClientResponse, asked_at: float) -> robots.Rules:
    if response.status == 200:
        try:
            return robots.Rules(await response.content.readexactly(robots.MOST_BYTES))
        except asyncio.IncompleteReadError as ended:
            return robots.Rules(ended.partial)
    refusal = _refusal_in(response)
    if refusal.may_pass:
        raise refusal
    return robots.Rules()


def _refusal_in(response: aiohttp.ClientResponse) -> LinkFault:
    pause = _seconds_to_wait(response.headers.get("Retry-After", "").strip())
    return LinkFault.of_status(host_name(response.url), response.status, pause)


def _seconds_to_wait(retry_after: str) -> float:
    """Retry-After is a number of seconds, or a date."""
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0
