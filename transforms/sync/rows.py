"""The rows of a dataset or of a source, as a few numbers for each, so that a million take little memory."""

import array
import dataclasses
import posixpath
from dataclasses import dataclass

import numpy as np

from ..manifest.identity import basename_key, text_key
from ..messages import without_secrets

NO_ID = -1


@dataclass(frozen=True)
class Rows:
    """Each array has an item for every row. Those that stand for a text are only good for comparing, in one process."""

    split_names: list[str]
    root_names: list[str]
    splits: np.ndarray  # These two are indices into the lists above.
    roots: np.ndarray
    names: np.ndarray
    basenames: np.ndarray
    cells: np.ndarray
    images: np.ndarray  # The version of the image.
    files: np.ndarray  # The version of all the row's files.
    faults: np.ndarray  # Why the row gives no record, or 0.
    source_ids: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def splits_as_in(self, other: "Rows") -> np.ndarray:
        """Return each row's split as an index into the names that `other` has, or a negative number."""
        known = {name: index for index, name in enumerate(other.split_names)}
        indices = [known.get(name, -1 - index) for index, name in enumerate(self.split_names)]
        return np.array(indices, np.int64)[self.splits]

    def roots_as_in(self, other: "Rows") -> np.ndarray:
        """Do the same for the roots. Where the source has been moved as a whole, its folders are found again."""
        known = {name: index for index, name in enumerate(other.root_names)}
        moved_from = _relative([name for name in self.root_names if name not in known])
        unknown = set(known) - set(self.root_names)
        moved_to = {below: known[name] for name, below in _relative(sorted(unknown)).items()}
        indices = [known[name] if name in known else moved_to.get(moved_from[name], -1) for name in self.root_names]
        return np.array(indices, np.int64)[self.roots]


class RowsBuilder:
    """It takes one row after another, and then gives them as `Rows`."""

    def __init__(self) -> None:
        self._splits: dict[str, int] = {}
        self._roots: dict[str, int] = {}
        self._numbers = array.array("q")
        self._keys = array.array("Q")

    def add(
        self,
        split: str,
        filename: str,
        *,
        root: str = "",
        cells: int = 0,
        version: str = "",
        fault: tuple[str, str] | None = None,
        source_id: int | None = None,
    ) -> None:
        """Add a row. `version` is as the loader gives it, with a word for each file and the image's first."""
        filename = without_secrets(filename)  # As a ledger has that of a rejected row.
        self._keys.extend((text_key(filename), basename_key(filename), cells))
        self._numbers.extend(
            (
                self._splits.setdefault(split, len(self._splits)),
                self._roots.setdefault(root, len(self._roots)),
                hash(version.partition(" ")[0]),
                hash(version),
                hash(fault) if fault else 0,
                NO_ID if source_id is None else source_id,
            )
        )

    def __len__(self) -> int:
        return len(self._keys) // 3

    def finish(self) -> Rows:
        """Return all the rows that were added."""
        names, basenames, cells = np.asarray(self._keys).reshape(-1, 3).T
        splits, roots, images, files, faults, source_ids = np.asarray(self._numbers).reshape(-1, 6).T
        columns = (splits, roots, names, basenames, cells, images, files, faults, source_ids)
        return Rows(list(self._splits), list(self._roots), *columns)


def without_versions(rows: Rows) -> Rows:
    """Return the rows with nothing but their names and splits to tell them apart."""
    nothing = np.zeros(len(rows), np.int64)
    return dataclasses.replace(rows, root_names=[""], roots=nothing, cells=nothing, images=nothing, files=nothing)


def _relative(folders: list[str]) -> dict[str, str]:
    """Return the path of each folder from the deepest one that holds them all."""
    steps = [folder.split("/") for folder in folders if folder]
    shared = len(posixpath.commonprefix(steps)) if steps else 0
    return {folder: "/".join(folder.split("/")[shared:]) if folder else "/" for folder in folders}
