"""The keys of a dataset's rows or of a source's, gathered some rows at a time. A million take little memory."""

from collections.abc import Sequence

import numpy as np

from ..format.rejections import name_for_others
from ..manifest.identity import NO_ID, RowKeys, basename_keys, hashes, text_keys


class KeyGatherer:
    """It is given the columns of consecutive rows, and then returns all rows as `RowKeys`."""

    def __init__(self) -> None:
        self.rows = 0
        self._splits: dict[str, int] = {}
        self._roots: dict[str, int] = {}
        self._batches: list[list[np.ndarray]] = []
        self.add([], [], [], [], [], [], [])

    def add(
        self,
        splits: Sequence[str],
        filenames: list[str],
        roots: Sequence[str],
        cells: Sequence[int] | np.ndarray,
        versions: Sequence[str],
        faults: Sequence[tuple[str, str] | None],
        source_ids: Sequence[int | None],
    ) -> None:
        """Add some rows. A version is as the loader gives it, with a word for each file and the image's first."""
        if any(mark in "".join(filenames) for mark in ":?"):  # A ledger has a rejected row's name without its secrets.
            filenames = list(map(name_for_others, filenames))
        self.rows += len(filenames)
        self._batches.append(
            [
                _indices(splits, self._splits),
                _indices(roots, self._roots),
                text_keys(filenames),
                basename_keys(filenames),
                np.array(cells, np.uint64),
                hashes([version.partition(" ")[0] for version in versions]),
                hashes(versions),
                hashes([fault or 0 for fault in faults]),
                np.array([NO_ID if id is None else id for id in source_ids], np.int64),
            ]
        )

    def finish(self) -> RowKeys:
        """Return all the rows that were added."""
        columns = map(np.concatenate, zip(*self._batches, strict=True))
        return RowKeys(list(self._splits), list(self._roots), *columns)


def _indices(names: Sequence[str], known: dict[str, int]) -> np.ndarray:
    for name in dict.fromkeys(names):
        known.setdefault(name, len(known))
    return np.fromiter(map(known.__getitem__, names), np.int32, len(names))
