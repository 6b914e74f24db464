"""How targets follow a picture that is resized, cropped, padded or flipped.

`load` calls these functions with tensors in a graph, and `open` with numpy's arrays. They use only what both libraries
spell alike, and the few helpers at the end.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..transforms.format.boxes import READERS_FORMAT, BoxFormat
from ..transforms.format.fields import Values
from ..transforms.format.object_fields import AREA, BOX_KEYS, KEYPOINT_KEYS, NO_OBJECT, OBJECTS
from ..transforms.format.schema import Feature
from ..transforms.lazy import tf
from .flip_order import FOREIGN_POINT_KEYS
from .request import Request
from .survey import KEYPOINT_NAMES

Array = Any  # A tensor, or an array of numpy's.

_ROUNDING = 1e-6  # A point that is no farther outside the picture is on its edge.
_LEAST_AREA = 1e-30


class Fitting(Protocol):
    """What has been done to one picture."""

    @property
    def pads(self) -> Any:
        """Whether some of the canvas stays empty."""

    @property
    def area_scale(self) -> Any:
        """The factor by which areas grow."""

    def move_pixels(self, pixels: Array, fill: int = 0) -> Array:
        """Take anything that shows the picture's frame, at any resolution, through every step by nearest neighbour."""

    def move_aligned(self, pixels: Array, feature: Feature, request: Request) -> Array:
        """Take an aligned picture or map through every step. It stays the same multiple of the picture."""

    def move_masks(self, masks: Array) -> Array:
        """Do the same to objects x height x width."""

    def place_points(self, points: Array) -> Array:
        """Take points through every step but the flip. Their last axis is y and x, as shares of the sides."""

    def if_flipped(self, value: Array, flipped: Callable[[], Array]) -> Array:
        """Return what `flipped` gives if this picture is flipped, and otherwise `value`."""


def follow(values: Values, request: Request, fitting: Fitting) -> None:
    """Move the targets among one record's `values`, and drop the objects that a crop leaves out from every list."""
    for name in request.planes:
        values[name] = fitting.move_pixels(values[name], request.paddings.get(name, 0))
    for name, feature in request.aligned.items():
        values[name] = fitting.move_aligned(values[name], feature, request)
    if request.fit.fit == "pad" and "mask" in request.planes:
        values["mask"] = request.mask_fill.checked(values["mask"], fitting.pads)
    lists = request.object_lists
    if not lists:
        return
    _move_boxes(values, request, fitting)
    if "keypoints" in lists:
        values["keypoints"] = _moved_keypoints(values["keypoints"], request, fitting)
    if request.has_foreign_points:
        _move_foreign_points(values, request, fitting)
    if request.fit.crops:
        top, left, bottom, right = _columns(values["boxes"])
        have_area = (top < bottom) & (left < right)
        values.update({name: _kept(values[name], have_area) for name in lists})
    if "masks" in lists:
        values["masks"] = fitting.move_masks(values["masks"])


def _moved_points(points: Array, request: Request, fitting: Fitting) -> Array:
    placed = points if request.fit.fit == "stretch" else fitting.place_points(points)
    return fitting.if_flipped(placed, lambda: _library(placed).stack([placed[..., 0], 1 - placed[..., 1]], -1))


def _move_boxes(values: Values, request: Request, fitting: Fitting) -> None:
    """Areas follow their boxes. Another tool's records give the boxes under the stored keys too."""
    lib = _library(values["boxes"])
    corners = lib.reshape(_moved_points(lib.reshape(values["boxes"], (-1, 2, 2)), request, fitting), (-1, 4))
    boxes = whole = fitting.if_flipped(corners, lambda: _take(corners, [0, 3, 2, 1], axis=1))
    area_scale = fitting.area_scale
    if request.fit.crops:
        boxes = _clipped(whole)
        area_scale = area_scale * _areas(boxes) / lib.maximum(_areas(whole), _LEAST_AREA)
    values["boxes"] = boxes
    if BOX_KEYS[0] in request.object_lists:
        values.update(zip(BOX_KEYS, _columns(boxes), strict=True))
    if "area" in request.float_lists:
        values["area"] = values["area"] * area_scale
    if AREA in request.float_lists and request.fit.fit != "stretch":
        _change_if_as_long(values, AREA, boxes, lambda areas: areas * area_scale)


def _areas(boxes: Array) -> Array:
    top, left, bottom, right = _columns(boxes)
    return (bottom - top) * (right - left)


def _clipped(shares: Array) -> Array:
    lib = _library(shares)
    return lib.minimum(lib.maximum(shares, 0), 1)


def _are_inside(points: Array) -> Array:
    are_near = (points >= -_ROUNDING) & (points <= 1 + _ROUNDING)
    return are_near[..., 0] & are_near[..., 1]


def _moved_keypoints(keypoints: Array, request: Request, fitting: Fitting) -> Array:
    lib = _library(keypoints)
    points, visibility = _moved_points(keypoints[..., :2], request, fitting), keypoints[..., 2:]
    is_there = _are_inside(points)[..., None] & (visibility > 0)
    moved = lib.where(is_there, lib.concat([_clipped(points), visibility], axis=-1), 0)
    if not request.flip_order:
        return moved
    return fitting.if_flipped(moved, lambda: _take(moved, request.flip_order, axis=1))


def _move_foreign_points(values: Values, request: Request, fitting: Fitting) -> None:
    lib, order = _library(values["boxes"]), request.flip_order
    points = _moved_points(lib.stack([values[key] for key in FOREIGN_POINT_KEYS], -1), request, fitting)
    values.update(zip(FOREIGN_POINT_KEYS, _columns(points), strict=True))

    def hidden_outside(visibility: Array) -> Array:
        return lib.where(_are_inside(points), visibility, lib.zeros_like(visibility))

    def swapped(items: Array) -> Array:
        objects = lib.shape(values["boxes"])[0] * lib.sign(lib.size(items))
        by_object = lib.reshape(items, (objects, len(order)))
        return fitting.if_flipped(items, lambda: lib.reshape(_take(by_object, order, axis=1), [-1]))

    if request.fit.crops and KEYPOINT_KEYS[2] in request.object_lists:
        _change_if_as_long(values, KEYPOINT_KEYS[2], points, hidden_outside)
    for name in request.object_lists if request.fit.flip else ():
        if name.startswith(f"{OBJECTS}keypoint/") and name != KEYPOINT_NAMES:  # The names stay in their places.
            _change_if_as_long(values, name, points, swapped)


def _kept(items: Array, are_kept: Array) -> Array:
    """Another tool may leave a list empty, or have several items in a row for each object."""
    lib = _library(items)
    items_each = lib.shape(items)[0] // lib.maximum(1, lib.size(are_kept))
    return _take(items, lib.reshape(lib.where(lib.repeat(are_kept, items_each)), [-1]))


def reformat(values: Values, request: Request) -> None:
    """Write one record's boxes and keypoints in the format that is asked for, on the image that it has now."""
    if request.box_format == READERS_FORMAT or not request.object_lists:
        return
    lib, format = _library(values["boxes"]), BoxFormat.named(request.box_format)
    height, width = (1, 1) if format.is_relative else _sides(values["image"])
    top, left, bottom, right = _columns(values["boxes"])
    values["boxes"] = lib.stack(format.from_corners((top * height, left * width, bottom * height, right * width)), -1)
    if "keypoints" in request.object_lists:
        y, x, visibility = _columns(values["keypoints"])
        values["keypoints"] = lib.stack([*format.point(y * height, x * width), visibility], -1)


def to_padded_frame(batch: Values, request: Request, scales: Array) -> None:
    """Turn shares of each picture's own sides into shares of the padded ones. `scales` is the one over the other."""
    lib = _library(scales)
    down, across = _columns(scales)
    scale_of = {"y": down, "x": across, "-": lib.ones_like(down)}
    for name in request.shares.keys() & batch.keys():
        shares, sides = batch[name], request.shares[name]
        factors = lib.stack([scale_of[side] for side in sides], -1)
        factors = lib.reshape(factors, (-1, *[1] * (len(shares.shape) - 2), len(sides)))
        batch[name] = lib.where(shares == NO_OBJECT, shares, shares * factors)


def _library(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else tf


def _columns(array: Array) -> list[Array]:
    if isinstance(array, np.ndarray):
        return [array[..., column] for column in range(array.shape[-1])]
    return tf.unstack(array, axis=-1)


def _take(array: Array, places: Any, axis: int = 0) -> Array:
    if isinstance(array, np.ndarray):
        return array.take(places, axis)
    return tf.gather(array, places, axis=axis)


def _sides(image: Array) -> Any:
    if isinstance(image, np.ndarray):
        return image.shape[:2]
    return tf.unstack(tf.cast(tf.shape(image)[:2], tf.float32))


def _change_if_as_long(values: Values, name: str, rows: Array, change: Callable[[Array], Array]) -> None:
    """Change the list `name` if it has an item for each of `rows`."""
    items = values[name]
    if not isinstance(items, np.ndarray):
        values[name] = tf.cond(tf.size(items) == tf.shape(rows)[0], lambda: change(items), lambda: items)
    elif items.size == len(rows):
        values[name] = change(items)
