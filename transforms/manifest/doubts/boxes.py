"""Judging the boxes of a manifest's trial rows. Four numbers in the wrong format are mostly inverted or outside."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...errors import BadRow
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


def box_format_doubts(manifest: Manifest, options: SourceOptions) -> Iterator[str]:
    """Doubt boxes of which most are faulty, or many while another format suits them, or that two formats suit."""
    if Objects.name not in manifest.targets:
        return
    rows = (drawn.row for each in manifest.trial_rows.values() for drawn in each)
    tried = [each for row in rows for each in _try(row, manifest.loader)]
    if not tried:
        return
    source, format = manifest.notation.name, tried[0].annotation.box_format
    faults = _faults(tried, None)
    better = [other for other in BOX_FORMATS if _faults(tried, other).share < faults.share / 4]
    if faults.share > 0.5 or (faults.share > _DOUBTFUL and better and not options.box_format):
        ways_out = ", or ".join(f"add --box-format {other}" for other in better) or "state theirs with --box-format"
        yield (
            f"{source}: read as {format}, {faults}. If they are in another format, {ways_out}. "
            "Otherwise check that the annotations are of these pictures."
        )
        return
    other = None if options.box_format else _as_usual(format, manifest.chosen.get("box", ""))
    if other and _faults(tried, other).share <= faults.share and _differ(tried, other):
        yield (
            f"{source}: the boxes fit their pictures both as {format} and as {other}. "
            f"Say which they are: add --box-format {format}, or add --box-format {other}."
        )


def _as_usual(format: str, columns: str) -> str | None:
    """Return the other format that columns with these names often have."""
    if columns and "," not in columns:
        return format.replace("xyxy", "xywh")
    is_plain_x = columns.partition(",")[0].strip().lower() == "x"
    return "rel_center_xywh" if is_plain_x and format == "rel_xywh" else None


def _differ(tried: list[_Tried], other: str) -> bool:
    return any((each.corners() != each._replace(box_format=other).corners()).any() for each, _ in tried)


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
