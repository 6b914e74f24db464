"""The index files of DALI and the tfrecord package."""

from typing import IO

import numpy as np

FRAMING = 16  # A record's length, and two checksums.


class IndexWriter:
    """It writes a line `offset length` for each record, from a shard's bytes as they pass."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._next = self._seen = 0
        self._held = b""  # The start of a length field that a block has cut.

    def feed(self, block: bytes) -> None:
        """Take the shard's next bytes."""
        data, start = self._held + block, self._seen - len(self._held)
        self._seen += len(block)
        lines = []
        while self._next + 8 <= self._seen:
            length = int.from_bytes(data[self._next - start : self._next - start + 8], "little") + FRAMING
            lines.append(f"{self._next} {length}\n")
            self._next += length
        self._held = data[self._next - start :]
        self._file.write("".join(lines).encode())


def read_index(index: bytes, records: int, size: int) -> np.ndarray | None:
    """Return where each record starts, and then `size`. Return None unless it lists this many `records`, end to end."""
    if index.translate(None, b"0123456789 \r\n"):
        return None
    numbers = np.fromstring(index, np.int64, sep=" ")
    if len(numbers) != 2 * records:
        return None
    bounds, lengths = np.append(numbers[::2], size), numbers[1::2]
    is_whole = bounds[0] == 0 and np.array_equal(np.diff(bounds), lengths) and (lengths >= FRAMING).all()
    return bounds if is_whole else None


def is_whole_index(index: bytes, records: int, size: int) -> bool:
    """Whether `index` is whole, and lists this many `records` up to the last of the shard's `size` bytes."""
    return index.count(b"\n") == records and read_index(index, records, size) is not None
