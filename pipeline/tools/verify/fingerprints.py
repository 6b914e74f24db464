"""A perceptual hash of a picture, and finding the pictures that are near copies among many.

As in pHash, a picture is known by the lowest frequencies of its cosine transform, which resizing and re-encoding
leave alone. pHash keeps only their signs, and those are noise in a smooth picture. Here their sizes are kept too.

The hashes are sorted in several orders and only neighbours are compared, so the time grows as n log n. Among a million
random ones, that found 994 of 1,000 pairs that were half as far apart as copies may be, in 13 s of one core and 0.5 GB.
"""

from collections.abc import Iterator

import numpy as np

from ...reader.decoding import StoredImage
from ..pictures import small_rgb

_SIDE = 32
_BRIGHTNESS_FREQUENCIES = 8  # Along each side.
_COLOUR_FREQUENCIES = 3
_DETAILS = (_BRIGHTNESS_FREQUENCIES**2 - 1) + 2 * (_COLOUR_FREQUENCIES**2 - 1)

# What is kept of each record: 168 bytes. `mean` is the picture's mean colour, as YCbCr.
FINGERPRINT = np.dtype([("mean", "<f2", 3), ("detail", "<f2", _DETAILS), ("record", "<u4")])

_FREQUENCIES = np.arange(_BRIGHTNESS_FREQUENCIES)
_COSINES = np.cos(np.pi * np.outer(_FREQUENCIES, np.arange(_SIDE) + 0.5) / _SIDE) / _SIDE
# Pictures are strongest at the lowest frequencies and along the axes, which say least about what is shown.
_WEIGHTS = np.outer(_FREQUENCIES + 1, _FREQUENCIES + 1)

# Near copies differ by at most this share of their detail. Among ImageNet's photos a re-encoded copy of half the size
# differs by under 0.1, and another photo by over 0.9. Different lines of text come as near as 0.4.
_MOST_DETAIL_CHANGE = 0.3
_LEAST_DETAIL = 5  # A blank picture counts as having this much, so that a trace of noise leaves it blank.
_MOST_COLOUR_CHANGE = 12  # Of 255.

_HASH_BITS = 64
_MOST_BITS_CHANGED = 14  # Details that are just near enough differ in 6 bits on average.
_ROUNDS = 32
_NEIGHBOURS = 4
_ROWS_AT_ONCE = 1 << 15


def fingerprint(image: StoredImage, number: int) -> bytes:
    """Return the `FINGERPRINT` of the record `number`. Raises BadRow if its image does not decode."""
    small = small_rgb(image, (_SIDE, _SIDE), stretch=True).convert("YCbCr")
    planes = np.asarray(small, np.float64).transpose(2, 0, 1)
    spectra = _COSINES @ planes @ _COSINES.T * _WEIGHTS
    brightness = spectra[0].ravel()[1:]
    colour = spectra[1:, :_COLOUR_FREQUENCIES, :_COLOUR_FREQUENCIES].reshape(2, -1)[:, 1:]
    detail = np.concatenate([brightness, colour.ravel()])
    return np.array((spectra[:, 0, 0], detail, number), FINGERPRINT).tobytes()


def near_copies(fingerprints: np.ndarray) -> list[np.ndarray]:
    """Return groups of positions in `fingerprints`. Each picture of a group is a near copy of another in it."""
    groups = _Groups(len(fingerprints))
    for first, second in _candidates(fingerprints):
        apart = groups.are_apart(first, second)
        first, second = first[apart], second[apart]
        near = _are_near(fingerprints[first], fingerprints[second])
        groups.join(first[near], second[near])
    return groups.of_several()


def _candidates(fingerprints: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the positions of pairs whose hashes are close, as two arrays at a time.

    This is Charikar's search. Each round puts the bits of the hashes in another order and sorts them, so that close
    ones are likely to be neighbours. The number of pairs is linear, however much alike the pictures are.
    """
    chance = np.random.default_rng(0)
    by_colour = np.lexsort(fingerprints["mean"].T)  # Blank pictures have one hash, and so stay in this order.
    bits = _hash_bits(fingerprints["detail"], chance)[by_colour]
    for _ in range(_ROUNDS):
        shuffled = bits.take(chance.permutation(_HASH_BITS), axis=1)
        hashes = np.packbits(shuffled).view(">u8").astype(np.uint64)
        order = np.argsort(hashes, kind="stable")
        hashes, positions = hashes[order], by_colour[order]
        for step in range(1, _NEIGHBOURS + 1):
            close = np.flatnonzero(np.bitwise_count(hashes[:-step] ^ hashes[step:]) <= _MOST_BITS_CHANGED)
            for start in range(0, len(close), _ROWS_AT_ONCE):
                some = close[start : start + _ROWS_AT_ONCE]
                yield positions[some], positions[some + step]


def _hash_bits(details: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    """Return on which side of some random planes each detail lies. The nearer two are, the fewer planes part them."""
    planes = chance.standard_normal((_DETAILS, _HASH_BITS), np.float32)
    bits = np.empty((len(details), _HASH_BITS), bool)
    for start in range(0, len(details), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        bits[rows] = details[rows].astype(np.float32) @ planes > 0
    return bits


def _are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Say for each pair of fingerprints whether its pictures are near copies."""
    one, other = first["detail"].astype(np.float32), second["detail"].astype(np.float32)
    detail = np.minimum(np.linalg.norm(one, axis=1), np.linalg.norm(other, axis=1))
    detail_change = np.linalg.norm(one - other, axis=1) / np.maximum(detail, _LEAST_DETAIL)
    colour_change = np.abs(first["mean"] - second["mean"]).max(axis=1)
    return (detail_change <= _MOST_DETAIL_CHANGE) & (colour_change <= _MOST_COLOUR_CHANGE)


class _Groups:
    """Disjoint sets of the numbers below `count`, joined many pairs at a time. A set is known by its lowest number."""

    def __init__(self, count: int) -> None:
        self._parents = np.arange(count)

    def are_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Say for each pair whether its two numbers are in different sets."""
        return self._roots(first) != self._roots(second)

    def join(self, first: np.ndarray, second: np.ndarray) -> None:
        """Put the two numbers of each pair into one set."""
        while len(first):
            one, other = self._roots(first), self._roots(second)
            higher = np.maximum(one, other)
            # Where several pairs give one root a parent only the lowest counts, and the others come round again.
            np.minimum.at(self._parents, higher, np.minimum(one, other))
            self._roots(higher)
            apart = self.are_apart(first, second)
            first, second = first[apart], second[apart]

    def of_several(self) -> list[np.ndarray]:
        """Return the sets that have more than one number."""
        roots = self._roots(np.arange(len(self._parents)))
        members = np.flatnonzero(np.bincount(roots)[roots] > 1)
        if not len(members):
            return []
        members = members[np.argsort(roots[members], kind="stable")]
        return np.split(members, np.flatnonzero(np.diff(roots[members])) + 1)

    def _roots(self, numbers: np.ndarray) -> np.ndarray:
        """Return the root of each number, and make it the number's parent."""
        while True:
            parents = self._parents[numbers]
            grandparents = self._parents[parents]
            if np.array_equal(parents, grandparents):
                return parents
            self._parents[numbers] = grandparents
