"""Finding the paths that a source lists twice, in memory that does not grow with the rows."""

import array
import io
import math
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from ..sources.rows import Row
from .identity import text_key

MOST_PATHS_COMPARED = 20_000_000  # Each takes 8 bytes of a temporary file.

_KEYS_HELD = 500_000
_MOST_EXAMPLES = 1000


class Repeats(NamedTuple):
    """How many rows repeat the path of an earlier one, and which is one such path."""

    rows: int
    key: int
    position: int  # Of the first row that has it, among those that were compared.


def path_key(row: Row) -> int:
    """Return a key of the row's path that is the same in every process."""
    return text_key(f"{row.root}\0{row.filename}")


class PathKeys:
    """The keys of the first rows' paths, in order. When they become many they go to a temporary file."""

    def __init__(self) -> None:
        self.count = 0
        self._held = array.array("Q")
        self._file: IO[bytes] | None = None

    @property
    def is_full(self) -> bool:
        """Whether no more paths are compared."""
        return self.count >= MOST_PATHS_COMPARED

    def add(self, row: Row) -> None:
        """Take note of the next row's path."""
        if self.count < MOST_PATHS_COMPARED:
            self.count += 1
            self._held.append(path_key(row))
            if len(self._held) >= _KEYS_HELD:
                self._spill()

    def to_bytes(self) -> bytes:
        """Return all the keys, as `merge` takes them."""
        return b"".join(block.astype("<u8").tobytes() for block in self._blocks())

    def merge(self, keys: bytes) -> None:
        """Add the keys of the rows that follow."""
        wanted = np.frombuffer(keys, "<u8")[: MOST_PATHS_COMPARED - self.count]
        self.count += len(wanted)
        self._held.frombytes(wanted.astype(np.uint64).tobytes())
        if len(self._held) >= _KEYS_HELD:
            self._spill()

    def _spill(self) -> None:
        if not self._file:
            self._file = tempfile.TemporaryFile(prefix="imgshard-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(0, io.SEEK_END)
        self._file.write(self._held)
        self._held = array.array("Q")

    def _blocks(self) -> Iterator[np.ndarray]:
        if self._file:
            self._file.seek(0)
            while block := self._file.read(8 * _KEYS_HELD):
                yield np.frombuffer(block, np.uint64)
        yield np.array(self._held, np.uint64)

    def repeats(self) -> Repeats | None:
        """Compare the keys, one range of their values at a time. Return None if all differ."""
        ranges = math.ceil(self.count / _KEYS_HELD)
        rows = 0
        examples: list[int] = []
        for number in range(ranges):
            lowest, highest = np.uint64(2**64 * number // ranges), np.uint64(2**64 * (number + 1) // ranges - 1)
            keys = np.concatenate([block[(block >= lowest) & (block <= highest)] for block in self._blocks()])
            keys.sort()
            repeated = keys[1:][keys[1:] == keys[:-1]]
            rows += len(repeated)
            examples += repeated[: _MOST_EXAMPLES - len(examples)].tolist()

        start = 0
        for block in self._blocks() if rows else ():
            places = np.flatnonzero(np.isin(block, np.array(examples, np.uint64)))
            if places.size:
                return Repeats(rows, int(block[places[0]]), start + int(places[0]))
            start += len(block)
        return None
