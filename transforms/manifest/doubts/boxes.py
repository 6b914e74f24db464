"""Judging the boxes of a manifest's trial rows. Four numbers in the wrong format are mostly inverted or outside."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...errors import BadRow, UsageError
from ...format.boxes import BOX_FORMATS, LARGEST_SHARE, BoxFormat
from ...image.decode import open_picture
from ...image.origin import TENSORFLOW_LIMIT
from ...options import SourceOptions
from ...sources.fetch import fetch
from ...sources.rows import Row
from ...targets.annotation import Annotation
from ...targets.objects import Objects
from ..loader import RowLoader
from ..manifest import Manifest

_MARGIN = 0.02  # Of a side. A box that reaches no farther out is only drawn loosely.
_DOUBTFUL = 0.2  # Of the boxes.


class _Tried(NamedTuple):
    """A trial row's annotation, with the height and width that its pixels are counted in."""

    annotation: Annotation
    size: tuple[float, float]


class _Faults(NamedTuple):
    """Counts of boxes. Each has one fault at most."""

    boxes: int
    inverted: int
    outside: int
    tiny: int

    @property
    def share(self) -> float:
        return (self.inverted + self.outside + self.tiny) / max(1, self.boxes)

    def __str__(self) -> str:
        counts = {"inverted": self.inverted, "outside their picture": self.outside, "within one pixel": self.tiny}
        found = " and ".join(f"{count:,} {fault}" for fault, count in counts.items() if count)
        return f"of {self.boxes:,} boxes that were tried, there are {found}"


def check_box_format(manifest: Manifest, options: SourceOptions) -> Iterator[str]:
    """Refuse a source if most of its boxes are faulty, and warn if many are and another format would suit them."""
    if Objects.name not in manifest.targets:
        return
    tried = [
        each for rows in manifest.trial_rows.values() for drawn in rows for each in _try(drawn.row, manifest.loader)
    ]
    if not tried:
        return
    format = tried[0].annotation.box_format
    faults = _faults(tried, None)
    if faults.share <= _DOUBTFUL:
        return
    found = f"{manifest.notation.name}: read as {format}, {faults}."
    better = [other for other in BOX_FORMATS if _faults(tried, other).share < faults.share / 4]
    advice = f"Add --box-format {' or '.join(better)}" if better else "State their format with --box-format"
    if faults.share > 0.5:
        raise UsageError(f"{found} {advice}, or check that the annotations are of these pictures.")
    if better and not options.box_format:
        yield f"{found} They are repaired. If the format is another, {advice[0].lower()}{advice[1:]}."


def _try(row: Row, loader: RowLoader) -> Iterator[_Tried]:
    """A picture is opened only if its size is not declared. If EXIF swaps its sides, the longer counts for both."""
    annotation = Annotation.from_cell(row.targets[Objects.name])
    if not annotation.objects:
        return
    if annotation.height and annotation.width:
        yield _Tried(annotation, (annotation.height, annotation.width))
        return
    try:
        data, _ = fetch(loader.stores, row.root, row.image, loader.max_file_bytes)
        geometry = open_picture(data, TENSORFLOW_LIMIT, upright=True).geometry
    except BadRow:
        return
    longer = max(geometry.source)
    yield _Tried(annotation, geometry.source if geometry.upright == geometry.source else (longer, longer))


def _faults(tried: list[_Tried], box_format: str | None) -> _Faults:
    """Count the faults that the boxes would have in `box_format`, or else in their own."""
    shares, pixels = [], []
    for annotation, size in tried:
        format = box_format or annotation.box_format
        corners = annotation._replace(box_format=format).corners().reshape(-1, 2, 2)
        is_relative = BoxFormat.named(format).is_relative
        shares.append(corners if is_relative else corners / size)
        pixels.append(corners * size if is_relative else corners)
    corners = np.concatenate(shares)
    inverted = (corners[:, 0] > corners[:, 1]).any(axis=1)
    outside = ((corners < -_MARGIN) | (corners > 1 + _MARGIN)).any(axis=(1, 2)) & ~inverted
    reach = np.abs(np.concatenate(pixels)).max(axis=(1, 2))
    tiny = (reach > 0) & (reach <= LARGEST_SHARE) & ~inverted & ~outside
    return _Faults(len(corners), *(int(np.count_nonzero(each)) for each in (inverted, outside, tiny)))
