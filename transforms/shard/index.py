"""The index files of DALI and the tfrecord package."""

from typing import IO

FRAMING = 16  # A record's length, and two checksums.


class Index:
    """Writes a line `offset length` for each record, from a shard's bytes as they pass."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._next = self._seen = 0
        self._held = b""  # The start of a length field that a block has cut.

    def feed(self, block: bytes) -> None:
        data, start = self._held + block, self._seen - len(self._held)
        self._seen += len(block)
        lines = []
        while self._next + 8 <= self._seen:
            length = int.from_bytes(data[self._next - start : self._next - start + 8], "little") + FRAMING
            lines.append(f"{self._next} {length}\n")
            self._next += length
        self._held = data[self._next - start :]
        self._file.write("".join(lines).encode())
