"""From a sample as a reader has given it, back to the source's picture.

A sample's `geometry` has ten numbers: the eight of a `WayBack`, and the height and width of the frame that was given.
"""

import math
from typing import Any

import numpy as np

from ..transforms.checks import parse_choice
from ..transforms.errors import UsageError
from ..transforms.format.boxes import BOX_FORMATS, READERS_FORMAT, BoxFormat
from ..transforms.format.object_fields import NO_OBJECT
from ..transforms.image.geometry import Size
from ..transforms.image.way_back import WayBack

_WAY = len(WayBack._fields)
_ROUNDING = 0.01  # Pixels.


def boxes_to_source(boxes: Any, geometry: Any, box_format: str = READERS_FORMAT, to: str = "xywh") -> np.ndarray:
    """Return where boxes on a sample's picture lie on the source's picture, by default as COCO writes them.

    `boxes` is objects x 4 in `box_format`, and `geometry` is the sample's. Both may have a batch's axis in front.
    Boxes are clipped to the source's picture, and those that only pad a batch stay -1.
    """
    boxes, geometry = np.asarray(boxes, float), np.asarray(geometry, float)
    if geometry.ndim == 2:
        return np.stack([boxes_to_source(*pair, box_format, to) for pair in zip(boxes, geometry, strict=True)])
    given, wanted = (BoxFormat.named(parse_choice("box_format", name, BOX_FORMATS)) for name in (box_format, to))
    way, frame = _parts(geometry)
    rows = boxes.reshape(-1, 4)
    corners = np.stack(given.to_corners(tuple(rows.T)), -1).reshape(-1, 2, 2) * (frame if given.is_relative else 1)
    moved = np.sort(corners @ way.matrix[:2, :2].T + way.matrix[:2, 2], axis=1).clip(0, (way.height, way.width))
    if wanted.is_relative:
        moved /= (way.height, way.width)
    result = np.stack(wanted.from_corners(tuple(moved.reshape(-1, 4).T)), -1)
    return np.where((rows == NO_OBJECT).all(axis=1, keepdims=True), NO_OBJECT, result).reshape(boxes.shape)


def mask_to_source(mask: Any, geometry: Any, fill: Any = 0, into: np.ndarray | None = None) -> np.ndarray:
    """Return a mask of one sample as it lies on the source's picture, by nearest neighbour.

    `mask` is height x width, with any further axes. It covers the sample's frame, at any resolution. What the sample
    does not show is `fill`. With `into`, an earlier result is written over instead, which joins tiles.
    """
    mask = np.asarray(mask)
    way, frame = _parts(np.asarray(geometry, float))
    if into is None:
        into = np.full((round(way.height), round(way.width), *mask.shape[2:]), fill, mask.dtype)
    steps, starts = way.matrix[:2, :2] * np.divide(frame, mask.shape[:2]), way.matrix[:2, 2]
    if abs(steps[0, 1]) > abs(steps[0, 0]):  # It has had a quarter turn.
        mask, steps = mask.swapaxes(0, 1), steps[:, ::-1]
    (down, rows), (across, columns) = (
        _covered(starts[axis], steps[axis, axis], mask.shape[axis], into.shape[axis]) for axis in (0, 1)
    )
    into[down, across] = mask[rows][:, columns]
    return into


def _covered(start: float, step: float, count: int, length: int) -> tuple[slice, np.ndarray]:
    """Along one side, return the source's pixels whose centres lie on the mask, and the mask's pixel under each."""
    low, high = sorted((start, start + step * count))
    first, end = (min(max(0, math.ceil(edge - 0.5 - _ROUNDING)), length) for edge in (low, high))
    under = np.floor((np.arange(first, end) + 0.5 - start) / step).astype(int)
    return slice(first, end), under.clip(0, count - 1)


def _parts(geometry: np.ndarray) -> tuple[WayBack, Size]:
    if geometry.shape != (_WAY + 2,):
        raise UsageError(f'geometry has the shape {geometry.shape}. Give one sample["geometry"], from geometry=True.')
    if np.isnan(geometry).any():
        raise UsageError(
            "This sample has no way back, as its picture was replaced by one of another size. "
            "Convert it with sample.crop(...), --resize or --size instead."
        )
    return WayBack._make(geometry[:_WAY].tolist()), Size(*geometry[_WAY:].astype(int).tolist())
