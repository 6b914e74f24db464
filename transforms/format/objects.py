"""The objects in one picture, and how they follow it. Writing and reading without TensorFlow share this."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..image.geometry import Geometry, Size
from .boxes import READERS_FORMAT, BoxFormat
from .keypoints import FlipOrder
from .tally import Repair

# A mask is drawn only when it is needed, since those of one crowded photo may not all fit in memory.
Drawing = Callable[[], np.ndarray]

# The names under which readers give lists with an item for each object.
OBJECT_LISTS = ("boxes", "label", "area", "is_crowd", "difficult", "keypoints", "masks")

OUTSIDE_THE_CROP = "box outside the crop dropped"


@dataclass(frozen=True, eq=False)
class PictureObjects:
    """Each list has an item for every object. Coordinates are pixels from the outer corner of `frame`, with y first."""

    frame: Size
    boxes: np.ndarray  # The top, left, bottom and right of each.
    labels: np.ndarray  # Class names while a dataset is written, and ids when it is read.
    areas: np.ndarray  # In square pixels.
    is_crowd: np.ndarray
    difficult: np.ndarray
    keypoints: np.ndarray | None = None  # Objects x points x 3: y, x and visibility. One that is not there is all 0.
    masks: tuple[Drawing, ...] | None = None  # Each returns 0s and 1s in the size of the frame.
    source_id: int = 0
    own_id: int | None = None  # The source's id for the picture, where `source_id` had to be another.
    repairs: tuple[Repair, ...] = ()
    flip_order: FlipOrder | None = None  # How a flip reorders the keypoints, while a dataset is written.

    def __len__(self) -> int:
        return len(self.boxes)

    def follow(self, geometry: Geometry) -> "PictureObjects":
        """Return the objects after `geometry` is applied to their picture. Those that a crop leaves out are dropped."""
        if geometry.turn == 1 and not geometry.resizes:
            return self
        corners = np.sort(geometry.move_points(self.boxes.reshape(-1, 2, 2)), axis=1)
        scale = np.prod(np.divide(geometry.scaled, geometry.window))
        moved = replace(self, frame=geometry.canvas, boxes=corners.reshape(-1, 4), areas=self.areas * scale)
        if self.keypoints is not None:
            points, visibility = geometry.move_points(self.keypoints[..., :2]), self.keypoints[..., 2:]
            moved = replace(moved, keypoints=np.concatenate([points, visibility], axis=-1))
        if self.masks is not None:
            moved = replace(moved, masks=tuple(functools.partial(_moved, mask, geometry) for mask in self.masks))
        clipped = moved.clipped(geometry.picture_corner, geometry.scaled)
        return clipped.dropping(~clipped.have_area(), OUTSIDE_THE_CROP, self.describe)

    def clipped(self, corner: tuple[int, int], size: Size) -> "PictureObjects":
        """Cut the boxes to a rectangle. An area shrinks as its box does, and keypoints outside are no longer there."""
        least, most = np.array(corner), np.add(corner, size)
        boxes = np.clip(self.boxes.reshape(-1, 2, 2), least, most).reshape(-1, 4)
        whole = box_areas(self.boxes)
        share_left = np.divide(box_areas(boxes), whole, out=np.zeros(len(self)), where=whole > 0)
        keypoints = self.keypoints
        if keypoints is not None:
            points, visibility = keypoints[..., :2], keypoints[..., 2:]
            inside = np.clip(points, least, most)
            is_there = np.isclose(points, inside).all(axis=-1, keepdims=True) & (visibility > 0)
            keypoints = np.where(is_there, np.concatenate([inside, visibility], axis=-1), 0)
        return replace(self, boxes=boxes, areas=self.areas * share_left, keypoints=keypoints)

    def have_area(self) -> np.ndarray:
        """Tell for each box whether it has a height and a width once it is stored, as float32."""
        top, left, bottom, right = self._relative_boxes().astype(np.float32).T
        return (top < bottom) & (left < right)

    def dropping(self, unwanted: np.ndarray, reason: str, describe: Callable[[int], str]) -> "PictureObjects":
        """Take the `unwanted` objects out of every list. `describe` names one, by its index, for the report."""
        if not unwanted.any():
            return self
        dropped = (Repair(reason, describe(index)) for index in np.flatnonzero(unwanted).tolist())
        return replace(self.only(np.flatnonzero(~unwanted)), repairs=(*self.repairs, *dropped))

    def only(self, kept: np.ndarray) -> "PictureObjects":
        """Return the objects with these indices."""
        return replace(
            self,
            boxes=self.boxes[kept],
            labels=self.labels[kept],
            areas=self.areas[kept],
            is_crowd=self.is_crowd[kept],
            difficult=self.difficult[kept],
            keypoints=None if self.keypoints is None else self.keypoints[kept],
            masks=None if self.masks is None else tuple(self.masks[index] for index in kept),
        )

    def describe(self, index: int) -> str:
        """Say which object this is, in words that lead a person to it."""
        top, left, bottom, right = self.boxes[index]
        corners = f"x {left:.6g} to {right:.6g} and y {top:.6g} to {bottom:.6g}"
        return f"{str(self.labels[index])!r} at {corners}, in a picture of {self.frame}"

    def with_sides_swapped(self, order: FlipOrder) -> "PictureObjects":
        """Return the objects as a mirror shows them, in which the left eye has become the right one."""
        if self.keypoints is None:
            return self
        return replace(self, keypoints=self.keypoints[:, list(order)])

    def _relative_boxes(self) -> np.ndarray:
        return self.boxes / (*self.frame, *self.frame)

    def to_values(self, box_format: str = READERS_FORMAT) -> dict[str, Any]:
        """Return the lists under the names that readers give them. The masks are left to `drawn_masks`."""
        format = BoxFormat.named(box_format)
        boxes = self._relative_boxes() if format.is_relative else self.boxes
        values = {
            "boxes": np.stack(format.from_corners(tuple(boxes.T)), axis=-1).astype(np.float32),
            "label": self.labels,
            "area": self.areas.astype(np.float32),
            "is_crowd": self.is_crowd,
            "difficult": self.difficult,
        }
        if self.keypoints is not None:
            unit = (*self.frame, 1) if format.is_relative else 1
            y, x, visibility = np.moveaxis(self.keypoints / unit, -1, 0)
            values["keypoints"] = np.stack([*format.point(y, x), visibility], axis=-1).astype(np.float32)
        return values


def box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the area of each box."""
    top, left, bottom, right = boxes.T
    return (bottom - top) * (right - left)


def _moved(draw: Drawing, geometry: Geometry) -> np.ndarray:
    return geometry.move_nearest(draw())
