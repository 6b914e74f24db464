"""Classes and splits that have lost every row to rejections. No budget of rejected rows allows that."""

import collections
import glob
from collections.abc import Iterator

import numpy as np

from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.rejections import read_rejected
from ..transforms.manifest.manifest import Manifest, SplitRow
from ..transforms.messages import as_typed, some
from ..transforms.sources.rows import Row

_MOST_GLOBS = 5


def describe_losses(info: DatasetInfo, manifest: Manifest) -> str | None:
    """Say which classes and splits of the source the dataset lacks, and how to give them up."""
    present = {name for split in info.splits.values() for name in split.class_counts}
    lacks_a_split = manifest.splits.keys() != info.splits.keys()
    may_lack_a_class = bool(manifest.problems) or any(
        len(each.class_names) > len(present) for each in manifest.targets.values()
    )
    if not info.rejected or not (lacks_a_split or may_lack_a_class):
        return None
    # Integers that hardly repeat are measures, such as ages.
    has_classes = bool(info.classes) or 2 * len(present) <= info.records

    filenames: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for _, split, row in _rejected_rows(info, manifest):
        if split and split not in info.splits:
            filenames["split", split].append(row.filename)
        if has_classes:
            for name in _classes_of(row, manifest) - present:
                filenames["class", name].append(row.filename)
    if not filenames:
        return None

    lost = some(f"the {kind} {name!r}" for kind, name in sorted(filenames))
    globs = sorted({each for (_, name), files in filenames.items() for each in _globs(name, files)})
    options = " ".join(as_typed("--ignore", each) for each in globs[:_MOST_GLOBS])
    if len(globs) > _MOST_GLOBS:
        options = "an --ignore for each of those files, and"
    return f"Every row of {lost} was rejected. To do without, add {options} --overwrite."


def _classes_of(row: Row, manifest: Manifest) -> set[str]:
    cells = [(manifest.targets[name], cell) for name, cell in row.targets.items() if name in manifest.targets]
    return {name for target, cell in cells if not target.is_absent(cell) for name in target.classes_in(cell)}


def _rejected_rows(info: DatasetInfo, manifest: Manifest) -> Iterator[SplitRow]:
    indices = [rejection.row - 1 for rejection in read_rejected(info.path) if rejection.row]
    return manifest.each_row(np.isin(np.arange(len(manifest.is_kept)), indices))


def _globs(name: str, filenames: list[str]) -> list[str]:
    """Return what leaves out the files of the class or split `name`: its folder if it has one, or else each file."""
    if all(name in filename.split("/")[:-1] for filename in filenames):
        return [glob.escape(name)]
    return [glob.escape(filename) for filename in filenames]
