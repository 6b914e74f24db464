"""`cache=`: samples that stay in memory with their decoded pixels, so that later epochs decode nothing.

Nothing is ever evicted. Each epoch asks for every sample once, so the first that fit are as good as any.
"""

import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ...machine import free_memory
from ...transforms.checks import parse_amount
from ...transforms.format.fields import Values
from ..decoding import image_files

Decoded = tuple[np.ndarray, int]  # Pixels, and how many times smaller than the picture they are.

_BYTES_OF_AN_ENTRY = 1000  # Roughly what Python's own objects take.
_BYTES_BETWEEN_LOOKS = 1 << 25


class SampleCache:
    """It belongs to one opened dataset and its views. Threads may share it."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, Entry] = {}
        self._lock = threading.Lock()
        self._used = self._limit = 0
        self._left_free: int | None = None  # With cache=True, what the machine must keep.
        self._next_look = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def set_size(self, cache: Any) -> None:
        """Take the argument `cache`. True stands for half of the memory that is free when it is first given."""
        if cache is not True:
            self._limit, self._left_free = parse_amount("cache", cache), None
        elif self._left_free is None:
            self._limit = self._left_free = (free_memory() + self._used) // 2
        if self._used > self._limit:
            self.clear()

    def clear(self) -> None:
        """Give all memory back."""
        with self._lock:
            self._entries, self._used, self._next_look = {}, 0, 0

    def find(self, key: Hashable, names: Mapping[str, object]) -> "Entry | None":
        """Return a sample's entry, if it has a value for each of `names`."""
        entry = self._entries.get(key)
        return entry if entry and names.keys() <= entry.values.keys() else None

    def keep(self, key: Hashable, values: Values) -> "Entry | None":
        """Return the entry that now has `values`, or None if there is no room. Its arrays are read-only."""
        entry = self._entries.get(key) or Entry(self)
        added = {name: _frozen(value) for name, value in values.items() if name not in entry.values}
        if not self.take_room(_BYTES_OF_AN_ENTRY + sum(map(_size_of, added.values()))):
            return None
        entry.values = entry.values | added
        self._entries[key] = entry
        return entry

    def has_room(self, size: int) -> bool:
        """Whether so many more bytes would fit."""
        return self._used + size <= self._limit

    def take_room(self, size: int) -> bool:
        """Count so many more bytes, unless they do not fit."""
        with self._lock:
            if self._left_free is not None and self._used >= self._next_look:
                # Other caches, and other ranks on this machine, may have grown as well.
                self._limit = min(self._limit, self._used + max(0, free_memory() - self._left_free))
                self._next_look = self._used + _BYTES_BETWEEN_LOOKS
            fits = self.has_room(size)
            self._used += size if fits else 0
        return fits


class Entry:
    """One sample. Its image stays as it is stored, since a JPEG is decoded at the scale that suits each crop."""

    def __init__(self, cache: SampleCache) -> None:
        self.values: Values = {}
        self._cache = cache
        self._decoded: dict[int, Decoded] = {}

    def decoded(self, shrink: int, decode: Callable[[], Decoded], likely_size: int = 0) -> Decoded | None:
        """Return the pixels at one scale. That is None if they are not here, and their `likely_size` would not fit."""
        if found := self._decoded.get(shrink):
            return found
        if not self._cache.has_room(likely_size):
            return None
        pixels, shrunk = decode()
        if self._cache.take_room(pixels.nbytes):
            pixels.flags.writeable = False
            self._decoded[shrink] = pixels, shrunk
        return pixels, shrunk


def _frozen(value: Any) -> Any:
    """An array is copied, as a view would keep its whole record."""
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    return value


def _size_of(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes + (sum(map(_size_of, value.flat)) if value.dtype == object else 0)
    if isinstance(value, bytes):
        return len(value)
    return sum(len(file.data) for file in image_files(value))
