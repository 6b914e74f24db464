"""The web as a store. It has only whole files, which are known by their addresses and are never looked up."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..base import Stat
from .addresses import name_of
from .bodies import Body

if TYPE_CHECKING:
    from .downloads import Downloads

_BYTES_AHEAD = 1 << 30
_FEWEST_AHEAD, _MOST_AHEAD = 16, 8192
_ASSUMED_BYTES = 1 << 20  # Of a file, until some have come.


@dataclass
class WebStore:
    """A worker calls `begin` long before `read`, and `close` at its end. The launcher keeps the few that it reads."""

    allowed_hosts: tuple[str, ...] = ()
    obeys_robots: bool = True
    seconds: float = 30  # The deadline of one request.
    most_bytes: int = 10**9
    witnesses: list[str] = field(default_factory=list, repr=False)  # If none of these works, there is an outage.

    def __post_init__(self) -> None:
        self._downloads: Downloads | None = None
        self._kept: dict[str, Future[Body]] = {}
        self._files, self._bytes = 1, _ASSUMED_BYTES

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_downloads": None, "_kept": {}}

    def stat(self, address: str) -> Stat:
        """Return a version without a request. What lies at an address is taken to stay the same."""
        return Stat(0, hashlib.sha256(ascii(name_of(address)).encode()).hexdigest()[:16])

    def begin(self, address: str) -> Future[Body]:
        """Start a download. It fails with BadRow for a dead link, and with ConversionError in an outage."""
        if self._downloads is None:
            from .client import Client
            from .downloads import Downloads

            settings = self.allowed_hosts, self.obeys_robots, self.seconds, self.most_bytes
            self._downloads = Downloads(lambda: Client(*settings), self.witnesses)
        return self._downloads.begin(address)

    def close(self) -> None:
        """Drop the downloads that are under way. A later `begin` starts afresh."""
        if self._downloads:
            self._downloads.stop()
            self._downloads = None

    def keep(self, addresses: Iterable[str]) -> None:
        """Download some files at once, and keep them for `read`. The trial looks at its rows several times."""
        was_closed = self._downloads is None
        try:
            begun = {each: self.begin(each) for each in dict.fromkeys(addresses) if each not in self._kept}
            wait(begun.values())
            self._kept |= begun
        finally:
            if was_closed:
                self.close()

    def read(self, address: str, download: Future[Body] | None = None) -> bytes:
        """Return a file, from its `download` if that has been begun."""
        if download is None:
            self.keep([address])
        body = (download or self._kept[address]).result()
        self._files, self._bytes = self._files + 1, self._bytes + body.size
        return body.read()

    @property
    def lead(self) -> int:
        """How many rows to begin ahead of the one that is due. The larger files turn out to be, the fewer."""
        return max(_FEWEST_AHEAD, min(_MOST_AHEAD, _BYTES_AHEAD * self._files // self._bytes))
