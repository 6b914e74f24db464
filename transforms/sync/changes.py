"""What has happened to each row between the dataset and the source."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import storage
from ..manifest.chunk import FILENAME, PROBLEM, ROOT, Chunk
from ..manifest.identity import UNPAIRED, RowKeys, is_unique, joint_keys, keys_of, pair_up
from ..manifest.loader import PlacedRow, RowLoader
from ..manifest.manifest import Manifest
from ..sample import Part
from ..sources.rows import Row
from .rows import KeyGatherer


class Counts(NamedTuple):
    """How many rows were added, were removed, have other cells or target files, another image, or another split."""

    added: int = 0
    removed: int = 0
    relabelled: int = 0
    changed: int = 0
    moved: int = 0


@dataclass(frozen=True)
class Changes:
    """Each array has an item for every row of the source. What they say of an added row is False."""

    partners: np.ndarray  # The index of the dataset's row that it is, or UNPAIRED.
    has_same_image: np.ndarray
    has_same_cells: np.ndarray  # With the files that they name.
    has_same_split: np.ndarray
    removed: int

    @property
    def is_added(self) -> np.ndarray:
        return self.partners == UNPAIRED

    def counts(self) -> Counts:
        """Count each row once. A new split is a new cell too, so a row that has moved counts as only that."""
        stays = self.has_same_image & self.has_same_split
        return Counts(
            added=int(self.is_added.sum()),
            removed=self.removed,
            relabelled=int((stays & ~self.has_same_cells).sum()),
            changed=int((~self.is_added & ~self.has_same_image).sum()),
            moved=int((self.has_same_image & ~self.has_same_split).sum()),
        )


def source_keys(manifest: Manifest, with_versions: bool) -> RowKeys:
    """Return the keys of the source's rows. Files are looked up for their versions, and are not read."""
    keys = KeyGatherer()
    names = np.array([*manifest.split_names, min(manifest.splits)], object)  # The last is for rows without one.
    for notation, chunk in manifest.chunks():
        splits, nothing = names[manifest.row_splits[chunk.numbers - 1]].tolist(), [None] * len(chunk)
        versions = _versions(manifest.loader, chunk, splits) if with_versions else [""] * len(chunk)
        cells = keys_of(chunk.fingerprints(notation.typed))
        keys.add(splits, chunk.cells(FILENAME), chunk.cells(ROOT), cells, versions, chunk.cells(PROBLEM), nothing)
    return keys.finish()


def _versions(loader: RowLoader, chunk: Chunk, splits: list[str]) -> list[str]:
    parts = {split: Part(split, 0, 0, 0) for split in set(splits)}
    rows = [PlacedRow(row, 0, parts[split], 0) for row, split in zip(chunk.rows(), splits, strict=True)]
    return storage.for_each(loader.version, rows, _is_remote(rows[0].row))


def compare(old: RowKeys, new: RowKeys) -> Changes:
    """Find each of the `new` rows among the `old` ones. Those that are most alike are paired first."""
    before = _Keys(old, old.splits_as_in(new), old.roots_as_in(new))
    now = _Keys(new, new.splits, new.roots)
    partners = pair_up(zip(before.rounds(), now.rounds(), strict=True))

    def is_same(old_values: np.ndarray, new_values: np.ndarray) -> np.ndarray:
        same = partners != UNPAIRED
        same[same] = old_values[partners[same]] == new_values[same]
        return same

    is_same_file = is_same(before.path, now.path) | is_same(before.moved_file, now.moved_file)
    return Changes(
        partners,
        has_same_image=is_same_file & is_same(old.images, new.images),
        has_same_cells=is_same(old.cells, new.cells) & is_same(old.files, new.files),
        has_same_split=is_same(before.splits, now.splits),
        removed=len(old) - int((partners != UNPAIRED).sum()),
    )


class _Keys:
    """The keys by which rows are paired."""

    def __init__(self, rows: RowKeys, splits: np.ndarray, roots: np.ndarray) -> None:
        self._rows, self.splits = rows, splits
        self.path = joint_keys(rows.names, roots)
        # A file that is moved to another class's folder keeps its name, size and time. But so many files may have one
        # size and time, as arrays from a zip do, that these tell nothing. Such a file is known only by its path.
        self.moved_file = np.where(is_unique(rows.images), joint_keys(rows.basenames, rows.images), self.path)

    def rounds(self) -> Iterator[np.ndarray]:
        rows, path, splits = self._rows, self.path, self.splits
        columns = [
            (path, splits, rows.files, rows.cells),
            (path, rows.files, rows.cells),
            (path, splits, rows.images),
            (path, rows.images),
            (self.moved_file, rows.images),
            (path, splits),
            (rows.names,),
        ]
        return itertools.starmap(joint_keys, columns)


def _is_remote(row: Row) -> bool:
    return storage.is_remote(row.root) or (isinstance(row.image, str) and storage.is_remote(row.image))
