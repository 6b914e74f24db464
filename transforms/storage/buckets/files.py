"""Objects as files: reading by range, and writing in pieces. Neither touches the disk."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ..base import Changed, Seekable, Stat, TooLarge
from ..threads import BRIEF_SECONDS, ends_within
from .client import BeyondTheEnd, Client, Download, Location, PassingFault, Upload

_FIRST_READ = 1 << 16
_LARGEST_READ_AHEAD = 1 << 23
_LARGEST_PREFETCH = 1 << 26
_NEAR = 1 << 20  # Reading across a gap of this size takes less time than another request does.
_LINE_BYTES = 1 << 12
_PIECE_BYTES = 1 << 23
_LIKELY_PIECES = 2500  # S3 takes 10,000, so an object may turn out four times as large as it was thought to be.


class Fetched(NamedTuple):
    """Some bytes of an object, and what the store said of it."""

    data: bytes
    stat: Stat | None  # It is None if the range lies beyond the end.
    revision: str = ""


def fetch(client: Client, where: Location, start: int = 0, end: int | None = None, limit: int | None = None) -> Fetched:
    """Read a range with one request. If the download is cut, go on from the byte that it reached.

    Raises TooLarge, and reads nothing, if the object has more than `limit` bytes.
    """
    blocks: list[bytes] = []
    position, stat = start, None

    def get(where: Location) -> Fetched | None:
        """Return None if the download was cut after some new bytes. That starts the count of tries again."""
        nonlocal position, stat
        reached_before = position
        with contextlib.closing(client.get(where, position, end)) as download:
            stat = stat or download.stat
            if not _is_same_object(stat, download.stat):
                raise Changed(str(where))
            if limit is not None and stat.size > limit:
                raise TooLarge(stat)
            stop = stat.size if end is None else min(end, stat.size)
            position, fault = _receive(download, position, stop, blocks)
        if position >= stop:
            return Fetched(b"".join(blocks), stat, download.revision)
        if position == reached_before:
            raise fault
        return None

    try:
        while (fetched := client.retrying(get, where)) is None:
            pass
    except BeyondTheEnd:
        if stat:
            raise Changed(str(where)) from None
        return Fetched(b"", None)
    return fetched


def _receive(download: Download, position: int, stop: int, blocks: list[bytes]) -> tuple[int, PassingFault]:
    """Add the body's bytes from `position` to `stop` to `blocks`. Return how far that got, and why not further."""
    offset = download.start
    if offset > position:
        return position, PassingFault("The store sent another range than was asked for")
    try:
        for block in download.blocks:
            blocks.append(block[position - offset : max(0, stop - offset)])
            offset += len(block)
            position += len(blocks[-1])
            if offset > stop:
                break
    except PassingFault as fault:
        return position, fault
    return position, PassingFault("The download was cut")


def _is_same_object(first: Stat, second: Stat) -> bool:
    """Whether two answers speak of the same bytes, as far as they tell."""
    if first.version and second.version:
        return first == second
    return first.size == second.size


class ObjectReader(Seekable):
    """An object as a file that can seek. Nothing is asked of the store before the first read.

    A read after a seek asks for exactly its bytes. The longer reading goes on in order, the further it reads ahead.
    """

    def __init__(self, fetch_range: Callable[[int, int], Fetched], path: str, expected: Stat | None = None) -> None:
        self._fetch_range, self._path = fetch_range, path
        self._stat = expected  # Every answer must agree with it. If it is None, the first answer sets it.
        self._held = b""
        self._held_from = 0
        self._read_in_order = 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            size = max(0, self._size() - self._position)
        data = self._look(size)
        self._position += len(data)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(_FIRST_READ if size < 0 else size)

    def peek(self, size: int = 0) -> bytes:
        return self._look(max(size, _LINE_BYTES))

    def prefetch(self, start: int, length: int) -> None:
        """Ask for a range with one request, so that the reads within it need none."""
        length = max(1, min(length, _LARGEST_PREFETCH))
        if self._stat is None or start < self._stat.size:
            self._held, self._held_from = self._request(start, start + length), start

    def _size(self) -> int:
        if self._stat is None:
            self._request(0, 1)
        return self._stat.size if self._stat else 0

    def _look(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer where the object ends."""
        start, end = self._position, self._position + size
        if self._stat:
            end = min(end, self._stat.size)
        if end <= start:
            return b""
        if start < self._held_from or end > self._held_from + len(self._held):
            self._hold(start, end)
        return self._held[start - self._held_from : end - self._held_from]

    def _hold(self, start: int, end: int) -> None:
        held_to = self._held_from + len(self._held)
        goes_on = self._held_from <= start <= held_to + _NEAR
        if goes_on:
            kept = self._held[start - self._held_from :]
        else:
            kept, self._read_in_order = b"", 0
        first = start + len(kept)
        ahead = min(self._read_in_order, _LARGEST_READ_AHEAD)
        data = self._request(first, max(end, first + ahead, _FIRST_READ if start == 0 else 0))
        self._held, self._held_from = kept + data, start
        self._read_in_order += len(data)

    def _request(self, start: int, end: int) -> bytes:
        data, stat, _ = self._fetch_range(start, end)
        if self._stat and not (stat and _is_same_object(self._stat, stat)):
            raise Changed(self._path)
        self._stat = self._stat or stat
        return data


class ObjectWriter:
    """An object that is being written. A small one takes one request, and a large one is sent as it comes.

    One piece is under way while the next is written, so a failure to send it is raised by a later call.
    """

    closed = False  # Arrow asks for this before it writes.

    def __init__(self, client: Client, where: Location, likely_size: int) -> None:
        self._client, self._where = client, where
        # Some stores want all pieces but the last to have one size.
        self._piece_bytes = _PIECE_BYTES * (1 + likely_size // (_LIKELY_PIECES * _PIECE_BYTES))
        self._waiting = bytearray()
        self._upload: Upload | None = None
        self._sender = ThreadPoolExecutor(1, "imgshard")
        self._under_way: Future[None] | None = None
        self._pieces_sent = 0
        self._bytes_sent = 0

    def tell(self) -> int:
        """Return the number of bytes so far."""
        return self._bytes_sent + len(self._waiting)

    def write(self, data: bytes) -> int:
        """Add bytes to the end."""
        self._waiting += data
        while len(self._waiting) > self._piece_bytes:  # Some are always left, as the last piece must not be empty.
            self._send(self._piece_bytes, is_last=False)
        return len(data)

    def finish(self) -> None:
        """Make the object appear."""
        if self._upload:
            self._send(len(self._waiting), is_last=True)
            self._wait()
            self._sender.shutdown()
        else:
            self._client.retrying(self._client.put, self._where, bytes(self._waiting))

    def abort(self) -> None:
        """Have the store drop what was sent, if it answers soon. Otherwise the next run does that."""
        ends_within(BRIEF_SECONDS, self._abort)

    def _abort(self) -> None:
        self._sender.shutdown()
        if upload := self._upload:
            with contextlib.suppress(OSError):
                self._client.retrying(lambda _: upload.abort(), self._where)

    def _wait(self) -> None:
        if self._under_way:
            self._under_way.result()

    def _send(self, size: int, is_last: bool) -> None:
        if self._upload is None:
            self._upload = self._client.retrying(self._client.start_upload, self._where)
        upload, piece = self._upload, bytes(memoryview(self._waiting)[:size])
        number, offset = self._pieces_sent + 1, self._bytes_sent
        self._wait()
        self._under_way = self._sender.submit(
            self._client.retrying, lambda _: upload.send(number, offset, piece, is_last), self._where
        )
        del self._waiting[:size]
        self._pieces_sent += 1
        self._bytes_sent += size
