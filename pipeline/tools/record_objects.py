"""The objects of a record in one form, whether we or another tool wrote it."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..reader.opened import Dataset
from ..transforms.format.fields import Field, Values
from ..transforms.format.image_fields import read_mask
from ..transforms.format.object_fields import KEYPOINT_KEYS, OBJECT_MASKS, OBJECTS, Boxes, ObjectMasks

_VISIBLE = 2  # As COCO marks a keypoint.


def has_boxes(fields: list[Field]) -> bool:
    """Whether records with these fields give `boxes`, and not just a column of that name."""
    return any(isinstance(field, Boxes) for field in fields)


def splits_with_boxes(dataset: Dataset) -> set[str]:
    """Return the splits whose records give `boxes`. Another tool's test split may have none."""
    return {split for split in dataset.splits if has_boxes(dataset.fields(split))}


def is_detection(dataset: Dataset, split: str) -> bool:
    """Whether the records of `split` have boxes, and their labels are those of the boxes."""
    return dataset.layout(split) == "detection" and has_boxes(dataset.fields(split))


def without_object_masks(fields: list[Field]) -> list[Field]:
    """Return the fields that are quick to read. A picture's masks take longer to decode than the picture."""
    return [field for field in fields if not isinstance(field, ObjectMasks)]


@dataclass(frozen=True)
class RecordObjects:
    """Each list has an item for every box. It is None if the record lacks it, or has it in another length."""

    boxes: np.ndarray  # Top, left, bottom and right, as shares of the sides.
    areas: list[Any] | None
    is_crowd: list[Any] | None
    difficult: list[Any] | None
    keypoints: np.ndarray | None  # Objects x points x 3: y, x and visibility.
    masks: list[np.ndarray] | None  # Each is true where the object is.

    @classmethod
    def of(cls, values: Values, ours: bool) -> "RecordObjects":
        """Take the objects from a record that has boxes. Another tool's lists are still under their stored keys."""
        count = len(values["boxes"])
        prefix = "" if ours else OBJECTS

        def for_each(items: Any) -> Any:
            return items if items is not None and len(items) == count else None

        return cls(
            boxes=values["boxes"],
            areas=for_each(values.get(f"{prefix}area")),
            is_crowd=for_each(values.get(f"{prefix}is_crowd")),
            difficult=for_each(values.get(f"{prefix}difficult")),
            keypoints=for_each(values.get("keypoints") if ours else _foreign_keypoints(values, count)),
            masks=for_each(_own_masks(values) if ours else _foreign_masks(values)),
        )


def _own_masks(values: Values) -> list[np.ndarray] | None:
    return [mask != 0 for mask in values["masks"]] if "masks" in values else None


def _foreign_masks(values: Values) -> list[np.ndarray] | None:
    files = values.get(OBJECT_MASKS, [])
    if not all(isinstance(file, bytes) for file in files):
        return None
    with contextlib.suppress(ValueError):
        return [read_mask(file)[..., 0] != 0 for file in files]
    return None


def _foreign_keypoints(values: Values, count: int) -> np.ndarray | None:
    """The Object Detection API may leave out the visibility, and puts NaN for a point that is not there."""
    y, x, visibility = (values.get(key) for key in KEYPOINT_KEYS)
    if not y or not x:
        return None
    try:
        points = np.array([y, x, visibility or [_VISIBLE] * len(y)], np.float32).T.reshape(count, -1, 3)
    except ValueError:
        return None
    return np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, 0)
