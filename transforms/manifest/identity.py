"""Telling which rows of a source are those of an earlier conversion, by keys that are small enough for millions."""

import hashlib
import posixpath
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..format.schema import Schema

UNPAIRED = -1
NO_ID = -1


@dataclass(frozen=True)
class RowKeys:
    """The rows of a dataset or of a source, as an update joins them. Each array has an item for every row."""

    split_names: list[str]
    root_names: list[str]
    splits: np.ndarray  # These two are indices into the lists above.
    roots: np.ndarray
    names: np.ndarray  # The key of the filename.
    basenames: np.ndarray  # The same without its folders.
    cells: np.ndarray  # The key of the fingerprint.
    images: np.ndarray  # The hash of the image's version.
    files: np.ndarray  # The same for all the row's files.
    faults: np.ndarray  # The hash of why the row gives no record, or 0.
    source_ids: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def splits_as_in(self, other: "RowKeys") -> np.ndarray:
        """Return each row's split as an index into the names that `other` has, or a negative number."""
        known = {name: index for index, name in enumerate(other.split_names)}
        indices = [known.get(name, -1 - index) for index, name in enumerate(self.split_names)]
        return np.array(indices, np.int64)[self.splits]

    def roots_as_in(self, other: "RowKeys") -> np.ndarray:
        """Do the same for the roots. Where the source has been moved as a whole, its folders are found again."""
        known = {name: index for index, name in enumerate(other.root_names)}
        moved_from = _relative([name for name in self.root_names if name not in known])
        unknown = set(known) - set(self.root_names)
        moved_to = {below: known[name] for name, below in _relative(sorted(unknown)).items()}
        indices = [known[name] if name in known else moved_to.get(moved_from[name], -1) for name in self.root_names]
        return np.array(indices, np.int64)[self.roots]

    def without_versions(self) -> "RowKeys":
        """Return the rows with nothing but their names and splits to tell them apart."""
        nothing = np.zeros(len(self), np.int64)
        return replace(self, root_names=[""], roots=nothing, cells=nothing, images=nothing, files=nothing)


def _relative(folders: list[str]) -> dict[str, str]:
    """Return the path of each folder from the deepest one that holds them all."""
    steps = [folder.split("/") for folder in folders if folder]
    shared = len(posixpath.commonprefix(steps)) if steps else 0
    return {folder: "/".join(folder.split("/")[shared:]) if folder else "/" for folder in folders}


@dataclass(frozen=True)
class Earlier:
    """What a manifest must keep to, because the source's dataset exists already."""

    schema: Schema
    splits_with_serial_ids: frozenset[str]
    rows: RowKeys
    has_former_defaults: bool


def keys_of(texts: Iterable[bytes]) -> np.ndarray:
    """Return 64 bits that stand for each text. Datasets store such keys, so this must not change."""
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """Do the same for texts that are not encoded yet."""
    return keys_of([text.encode("utf-8", "backslashreplace") for text in texts])


def hashes(values: Sequence[Hashable]) -> np.ndarray:
    """Return keys that are quicker to make, but good only for comparing within one process."""
    return np.fromiter(map(hash, values), np.int64, len(values)).view(np.uint64)


def basename_keys(filenames: list[str]) -> np.ndarray:
    """Return a hash of each filename without its folders, which a file keeps when it is moved to another class."""
    return hashes([filename.rpartition("/")[2] for filename in filenames])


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


def match_one_to_one(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each of two columns of keys tells the other."""
    return len(np.unique(first)) == len(np.unique(second)) == len(np.unique(joint_keys(first, second)))


def seeded_keys(keys: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """Return new keys, by which rows sort into a random order that owes nothing to the order that they came in."""
    return joint_keys(keys, text_keys([f"{seed}/{purpose}"]).repeat(len(keys)))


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
