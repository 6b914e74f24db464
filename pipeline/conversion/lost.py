"""Classes and splits that have lost every row to rejections. No budget of rejected rows allows that."""

import bisect
import collections
import glob
import shlex
from collections.abc import Iterator

from ..transforms.format.dataset_json import DatasetInfo
from ..transforms.format.rejections import read_rejected
from ..transforms.manifest.scan import Scan
from ..transforms.messages import some
from ..transforms.sources.rows import Row

_MOST_GLOBS = 5


def describe_losses(info: DatasetInfo, scan: Scan) -> str | None:
    """Say which classes and splits of the source the dataset lacks, and how to give them up."""
    present = {name for split in info.splits.values() for name in split.class_counts}
    lacks_a_split = scan.splits.keys() != info.splits.keys()
    may_lack_a_class = bool(scan.problems) or any(each.class_count > len(present) for each in scan.targets.values())
    if not info.rejected or not (lacks_a_split or may_lack_a_class):
        return None
    # Integers that hardly repeat are measures, such as ages.
    has_classes = bool(info.classes) or 2 * len(present) <= info.records

    filenames: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
    for split, row in _rejected_rows(info, scan):
        if split and split not in info.splits:
            filenames["split", split].append(row.filename)
        if has_classes:
            for name in _classes_of(row, scan) - present:
                filenames["class", name].append(row.filename)
    if not filenames:
        return None

    lost = some(f"the {kind} {name!r}" for kind, name in sorted(filenames))
    globs = sorted({each for (_, name), files in filenames.items() for each in _globs(name, files)})
    options = " ".join(f"--ignore {shlex.quote(each)}" for each in globs[:_MOST_GLOBS])
    if len(globs) > _MOST_GLOBS:
        options = "an --ignore for each of those files, and"
    return f"Every row of {lost} was rejected. To do without, add {options} --overwrite."


def _classes_of(row: Row, scan: Scan) -> set[str]:
    cells = [(scan.targets[name], cell) for name, cell in row.targets.items() if name in scan.targets]
    return {name for target, cell in cells if not target.is_absent(cell) for name in target.classes_in(cell)}


def _rejected_rows(info: DatasetInfo, scan: Scan) -> Iterator[tuple[str | None, Row]]:
    """Yield each rejected row with its split. Only the slices that have one are read again."""
    numbers = {rejection.row for rejection in read_rejected(info.path) if rejection.row}
    starts = [numbered.first for numbered in scan.slices]
    for index in sorted({bisect.bisect(starts, number) - 1 for number in numbers}):
        yield from ((split, row) for number, split, row in scan.slices[index].rows() if number in numbers)


def _globs(name: str, filenames: list[str]) -> list[str]:
    """Return what leaves out the files of the class or split `name`: its folder if it has one, or else each file."""
    if all(name in filename.split("/")[:-1] for filename in filenames):
        return [glob.escape(name)]
    return [glob.escape(filename) for filename in filenames]
