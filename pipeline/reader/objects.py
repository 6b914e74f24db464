"""The objects of a record, from the lists that we and other tools store under the same keys."""

from typing import Any

import numpy as np

from ..transforms.format.image_fields import read_mask
from ..transforms.format.object_fields import KEYPOINT_KEYS, OBJECT_MASKS, Boxes
from .records import ShardRecord

_VISIBLE = 2  # As COCO marks a keypoint.


class RecordObjects:
    """The objects of a record that was read with all its keys.

    A list that does not suit the boxes counts as left out. If the objects are `strict`, it raises ValueError.
    """

    def __init__(self, record: ShardRecord, strict: bool = False) -> None:
        self._record = record
        self._strict = strict
        self.boxes: np.ndarray = Boxes().read(record.stored)["boxes"]  # Top, left, bottom and right, as shares.

    def listed(self, key: str) -> list[Any]:
        """Return the item of each object under `key`, or no items if the list is left out."""
        items = self._record.stored.get(key, [])
        if len(items) in (0, len(self.boxes)):
            return items
        self._refuse(f"it has {len(self.boxes)} boxes and {len(items)} values under {key}")
        return []

    def keypoints(self) -> np.ndarray | None:
        """Return objects x points x 3: y, x and visibility. A point that is not there is all 0.

        The Object Detection API may leave out the visibility, and puts NaN for a point that is not there.
        """
        y, x, visibility = (self._record.stored.get(key, []) for key in KEYPOINT_KEYS)
        if not y or not len(self.boxes):
            return None
        try:
            points = np.array([y, x, visibility or [_VISIBLE] * len(y)], np.float32).T.reshape(len(self.boxes), -1, 3)
        except ValueError:
            self._refuse("its objects do not each have the same number of keypoints")
            return None
        return np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, 0)

    def masks(self) -> list[np.ndarray]:
        """Return for each object an array that is true where it is, or no arrays if there are no sound masks."""
        files, values = self.listed(OBJECT_MASKS), self._record.values
        if not files or not isinstance(files[0], bytes):
            return []
        if "masks" in values and OBJECT_MASKS not in values:  # A field of ours has decoded them.
            return list(values["masks"] != 0)
        try:
            return [read_mask(file)[..., 0] != 0 for file in files]
        except ValueError as error:
            self._refuse(str(error))
            return []

    def _refuse(self, cause: str) -> None:
        if self._strict:
            raise ValueError(cause)
