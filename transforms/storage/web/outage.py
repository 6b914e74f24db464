"""Telling a dead link from an outage. A failure counts against its row only once another link has worked after it."""

import asyncio
import collections
import time
from collections.abc import Awaitable, Callable, Sequence

from ...errors import BadRow
from . import faults
from .addresses import host_of
from .bodies import Body
from .faults import LinkFault

_PATIENCE = 3  # For so many seconds, downloads that are under way get the chance to show that the web works.
_SECONDS_BETWEEN_LOOKS = 0.05
_HOSTS_REMEMBERED = 4
# Fewer links than these may all be dead by chance. The second is for those that their hosts say are gone.
_FEWEST_FAILING, _FEWEST_GONE = 4, 20


class OutageWatch:
    """All downloads of one worker pass through it. `witnesses` are addresses that were drawn from the whole source."""

    def __init__(self, download: Callable[[str], Awaitable[Body]], witnesses: Sequence[str]) -> None:
        self._download, self._witnesses = download, witnesses
        self._worked_at = 0.0  # The start of the newest download that has worked.
        self._working: dict[str, str] = {}  # By host, the last address that has worked, with the newest at the end.
        self._under_way = 0
        self._probing: asyncio.Task[None] | None = None
        self._outage: str | None = None

    async def download(self, address: str) -> Body:
        """Return a file. Raises BadRow for a fault of that link, and ConversionError if all links fail."""
        self._check_no_outage()
        try:
            return await self._noting_success(address)
        except LinkFault as fault:
            if faults.is_failure(fault.reason):
                await self._confirm(fault)
            raise

    async def _noting_success(self, address: str) -> Body:
        self._under_way += 1
        try:
            body = await self._download(address)
        finally:
            self._under_way -= 1
        self._worked_at = max(self._worked_at, body.asked_at)
        self._working.pop(host := host_of(address), None)
        self._working[host] = address
        if len(self._working) > _HOSTS_REMEMBERED:
            del self._working[next(iter(self._working))]
        return body

    async def _confirm(self, fault: LinkFault) -> None:
        """Wait until a link has worked after `fault`. A probe queues behind all other downloads, so those count too."""
        while self._worked_at < fault.time:
            self._check_no_outage()
            is_due = not self._under_way or time.monotonic() > fault.time + _PATIENCE
            if is_due and not self._probing:
                self._probing = asyncio.create_task(self._probe())
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if self._probing and self._probing.done():
                finished, self._probing = self._probing, None
                finished.result()

    async def _probe(self) -> None:
        """Fetch the last link that has worked again, and if that fails too, all the witnesses."""
        start, working = time.monotonic(), list(self._working.values())
        others = list(dict.fromkeys([*working, *self._witnesses]))
        if len(others) < _FEWEST_FAILING:
            self._worked_at = start
            return
        if working and await self._failures_of(working[-1:]) is None:
            return
        failures = await self._failures_of(others) or []
        not_gone = [fault for fault in failures if faults.may_be_an_outage(fault.reason)]
        if len(not_gone) < _FEWEST_FAILING and len(failures) < _FEWEST_GONE:
            self._worked_at = max(self._worked_at, start)
            return
        ((reason, count),) = collections.Counter(fault.reason for fault in failures).most_common(1)
        host = next(fault.detail.split()[0] for fault in failures if fault.reason == reason)
        self._outage = f"none of {len(others)} that were tried works, and {count} end in '{reason}', as at {host}."

    async def _failures_of(self, addresses: list[str]) -> list[BadRow] | None:
        """Return None as soon as one of the addresses works."""
        downloads = [asyncio.ensure_future(self._noting_success(address)) for address in addresses]
        failures = []
        try:
            for download in asyncio.as_completed(downloads):
                try:
                    await download
                    return None
                except BadRow as fault:
                    failures.append(fault)
        finally:
            for each in downloads:
                each.cancel()
            await asyncio.gather(*downloads, return_exceptions=True)
        return [fault for fault in failures if faults.is_failure(fault.reason)]

    def _check_no_outage(self) -> None:
        if self._outage:
            raise faults.outage(self._outage)
