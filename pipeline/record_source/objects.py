"""From the lists of a detection record, ours or another tool's, to the annotation that a row holds."""

import math
from typing import Any

import numpy as np

from ..reader.objects import RecordObjects
from ..reader.records import ShardRecord
from ..transforms.format.fields import Stored
from ..transforms.format.object_fields import (
    AREA,
    BOX_KEYS,
    DIFFICULT,
    IS_CROWD,
    OBJECT_LABELS,
    OBJECT_MASKS,
    OBJECT_NAMES,
    OWN_ID,
    SOURCE_ID,
)
from ..transforms.targets.annotation import Annotation, Drawn
from ..transforms.targets.outlines import png_outline

TFDS_BOXES, TFDS_LABELS = "objects/bbox", "objects/label"
# What else TFDS has for each object, under the keys that other tools give it.
TFDS_KEYS = {"objects/area": AREA, "objects/is_crowd": IS_CROWD, "objects/is_difficult": DIFFICULT}


def has_boxes(keys: set[str]) -> bool:
    """Whether records with these keys have objects with their classes."""
    has_usual_boxes = keys.issuperset(BOX_KEYS) and not keys.isdisjoint((OBJECT_LABELS, OBJECT_NAMES))
    return has_usual_boxes or keys >= {TFDS_BOXES, TFDS_LABELS}


def _with_usual_keys(stored: Stored) -> Stored:
    """TFDS has the four sides of one box after another. A record without objects may lack the keys."""
    usual: dict[str, Any] = {key: stored.get(TFDS_BOXES, [])[side::4] for side, key in enumerate(BOX_KEYS)}
    return {**usual, **{key: stored[own] for own, key in TFDS_KEYS.items() if own in stored}, **stored}


def annotation_of(
    record: ShardRecord, names: list[str], size: tuple[int, ...], *, in_pixels: bool, with_masks: bool
) -> Annotation:
    """Return the objects of a picture of `size`, given their classes. Raises ValueError if the lists disagree."""
    objects = RecordObjects(record._replace(stored=_with_usual_keys(record.stored)), strict=True)
    count = len(objects.boxes)
    if len(names) != count:
        raise ValueError(f"it has {count} boxes and {len(names)} classes")
    if not np.isfinite(objects.boxes).all():
        raise ValueError("a side of a box is no finite number")
    area_unit = 1 if in_pixels else math.prod(size)  # An annotation has its areas in the unit of its boxes.
    areas = [float(area) / area_unit for area in objects.listed(AREA) or [0] * count]
    crowds = map(int, objects.listed(IS_CROWD) or [0] * count)
    difficult = map(int, objects.listed(DIFFICULT) or [0] * count)
    points = objects.keypoints()
    keypoints = [None] * count if points is None else points[..., [1, 0, 2]].reshape(count, -1).tolist()
    masks = objects.listed(OBJECT_MASKS) if with_masks else []
    outlines = [png_outline(mask) if isinstance(mask, bytes) else None for mask in masks or [None] * count]
    lists = zip(objects.boxes.tolist(), names, areas, crowds, difficult, keypoints, outlines, strict=True)
    box_format = "yxyx" if in_pixels else "rel_yxyx"
    return Annotation(list(map(Drawn._make, lists)), box_format, source_id=_source_id(record.stored))


def _source_id(stored: Stored) -> int | None:
    id = next(iter(stored.get(OWN_ID) or stored.get(SOURCE_ID, ())), None)
    if isinstance(id, bytes) and id.isdigit():
        return int(id)
    return id if isinstance(id, int) else None
