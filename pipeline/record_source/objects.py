"""From the lists of a detection record, ours or another tool's, to the annotation that a row holds."""

import math
from collections.abc import Sequence
from typing import Any

from ..transforms.format.fields import Stored
from ..transforms.format.object_fields import (
    AREA,
    BOX_KEYS,
    DIFFICULT,
    IS_CROWD,
    KEYPOINT_KEYS,
    OBJECT_LABELS,
    OBJECT_MASKS,
    OBJECT_NAMES,
    SOURCE_ID,
    Boxes,
)
from ..transforms.targets.annotation import Annotation, Drawn
from ..transforms.targets.outlines import png_outline

_VISIBLE = 2  # As COCO numbers it.

OBJECT_KEYS = (
    *BOX_KEYS, *KEYPOINT_KEYS, OBJECT_LABELS, OBJECT_NAMES, OBJECT_MASKS, SOURCE_ID, AREA, IS_CROWD, DIFFICULT,
)  # fmt: skip


def annotation_of(
    stored: Stored, names: list[str], size: tuple[int, ...], *, in_pixels: bool, with_masks: bool
) -> Annotation:
    """Return the objects of a picture of `size`, given their classes. Raises ValueError if the lists disagree."""
    boxes = Boxes().read(stored)["boxes"].tolist()
    count = len(boxes)
    if len(names) != count:
        raise ValueError(f"it has {count} boxes and {len(names)} classes")
    if not all(math.isfinite(side) for box in boxes for side in box):
        raise ValueError("a side of a box is no finite number")
    area_unit = 1 if in_pixels else math.prod(size)  # An annotation has its areas in the unit of its boxes.
    areas = [float(area) / area_unit for area in _one_each(stored, AREA, count, 0)]
    crowds = map(int, _one_each(stored, IS_CROWD, count, 0))
    difficult = map(int, _one_each(stored, DIFFICULT, count, 0))
    masks = _one_each(stored, OBJECT_MASKS, count, None) if with_masks else [None] * count
    outlines = [png_outline(mask) if isinstance(mask, bytes) else None for mask in masks]
    lists = zip(boxes, names, areas, crowds, difficult, _keypoints(stored, count), outlines, strict=True)
    return Annotation(list(map(Drawn._make, lists)), "yxyx" if in_pixels else "rel_yxyx", source_id=_source_id(stored))


def _one_each(stored: Stored, key: str, count: int, default: Any) -> Sequence[Any]:
    """Return the list under `key`, which a tool may have left out or empty."""
    items = stored.get(key) or [default] * count
    if len(items) != count:
        raise ValueError(f"it has {count} boxes and {len(items)} values under {key}")
    return items


def _keypoints(stored: Stored, count: int) -> list[list[float] | None]:
    """Return the x, y and visibility of each object's points. Other tools mark one that is not there by NaN."""
    ys, xs, visibilities = (stored.get(key) or [] for key in KEYPOINT_KEYS)
    if not (count and ys):
        return [None] * count
    visibilities = visibilities or [_VISIBLE] * len(ys)
    if len(ys) % count or not len(ys) == len(xs) == len(visibilities):
        raise ValueError("its objects do not each have the same number of keypoints")
    numbers: list[float] = []
    for x, y, visibility in zip(xs, ys, visibilities, strict=True):
        numbers += (x, y, visibility) if math.isfinite(x + y) else (0, 0, 0)
    each = len(numbers) // count
    return [numbers[start : start + each] for start in range(0, len(numbers), each)]


def _source_id(stored: Stored) -> int | None:
    id = next(iter(stored.get(SOURCE_ID, ())), None)
    if isinstance(id, bytes) and id.isdigit():
        return int(id)
    return id if isinstance(id, int) else None
