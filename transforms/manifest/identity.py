"""Telling which rows of a source are those of an earlier conversion, by keys that are small enough for millions."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..format.schema import Schema
from ..sources.rows import Row

UNPAIRED = -1


@dataclass(frozen=True)
class Earlier:
    """What a scan must keep to, because the source's dataset exists already. The arrays have an item for each row."""

    schema: Schema
    splits_with_serial_ids: frozenset[str]
    split_names: list[str]
    splits: np.ndarray  # Indices into `split_names`.
    names: np.ndarray  # The keys of the filenames.
    basenames: np.ndarray  # The same without their folders.
    cells: np.ndarray  # The keys of the fingerprints.


def named(row: Row, number: int) -> Row:
    """Return the row with a filename. An image that the source holds without a name is called by its row's number."""
    if row.filename or row.image is None:
        return row
    return row._replace(filename=str(number))


def key_of(data: bytes) -> int:
    """Return 64 bits that stand for `data`. Datasets store such keys, so this must not change."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def text_key(text: str) -> int:
    """Return the key of a text."""
    return key_of(text.encode(errors="backslashreplace"))


def basename_key(filename: str) -> int:
    """Return the key of a filename without its folders, which a file keeps when it is moved to another class."""
    return text_key(filename.rpartition("/")[2])


def joint_keys(*columns: np.ndarray) -> np.ndarray:
    """Return one well-mixed key for each row of several columns of whole numbers."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:  # This is SplitMix64's finaliser.
        keys = (keys ^ column.astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        keys ^= keys >> np.uint64(31)
    return keys


def is_unique(keys: np.ndarray) -> np.ndarray:
    """Tell for each key whether no other is equal to it."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse] == 1


def seeded_keys(keys: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """Return new keys, by which rows sort into a random order that owes nothing to the order that they came in."""
    return joint_keys(keys, np.full(len(keys), text_key(f"{seed}/{purpose}"), np.uint64))


def pair_up(rounds: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return for each new row the index of its old one, or `UNPAIRED`.

    Each round has a key for every old row and for every new one, and pairs those that earlier rounds left over. No
    row is paired twice, so a path that is listed three times and then twice has lost one row.
    """
    partners = is_taken = np.empty(0, np.int64)
    for number, (old_keys, new_keys) in enumerate(rounds):
        if number == 0:
            partners = np.full(len(new_keys), UNPAIRED, np.int64)
            is_taken = np.zeros(len(old_keys), bool)
        old_rows = _sorted_by(old_keys, np.flatnonzero(~is_taken))
        new_rows = _sorted_by(new_keys, np.flatnonzero(partners == UNPAIRED))
        offered, wanted = old_keys[old_rows], new_keys[new_rows]
        repeats_before = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
        places = np.searchsorted(offered, wanted) + repeats_before
        is_found = places < np.searchsorted(offered, wanted, side="right")
        found = old_rows[places[is_found]]
        partners[new_rows[is_found]] = found
        is_taken[found] = True
    return partners


def _sorted_by(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(keys[rows], kind="stable")]
