"""Objects inside a tf.data graph. They follow their picture by the rules of `PictureObjects`."""

from collections.abc import Callable
from typing import Any

from ...transforms.format.boxes import READERS_FORMAT, BoxFormat
from ...transforms.format.fields import Values
from ...transforms.format.keypoints import FlipOrder
from ...transforms.format.object_fields import AREA, BOX_KEYS, KEYPOINT_KEYS, NO_OBJECT
from ...transforms.lazy import tf
from ..following import FOREIGN_POINT_KEYS
from ..request import Request
from .fitting import Fitting


def follow(values: Values, request: Request, fitting: Fitting) -> None:
    """Move the objects among one record's `values`, and drop those that a crop leaves out from every list."""
    lists, crops = request.object_lists, request.fit.crops
    corners = tf.reshape(fitting.move_points(tf.reshape(values["boxes"], (-1, 2, 2))), (-1, 4))
    moved = fitting.if_flipped(corners, lambda: tf.gather(corners, [0, 3, 2, 1], axis=1))
    values["boxes"] = tf.clip_by_value(moved, 0, 1) if crops else moved
    area_scale = fitting.area_scale
    if crops:
        area_scale *= tf.math.divide_no_nan(_areas(values["boxes"]), _areas(moved))
    if "area" in lists:
        values["area"] *= area_scale
    if "keypoints" in lists:
        values["keypoints"] = _moved_keypoints(values["keypoints"], fitting, request.flip_order)
    if "masks" in lists:
        values["masks"] = _moved_masks(values["masks"], fitting)
    _update_foreign_corners(values, request, fitting)
    if request.fit.fit != "stretch":
        _scale_foreign_areas(values, lists, area_scale)
    if crops:
        top, left, bottom, right = tf.unstack(values["boxes"], axis=-1)
        for name in lists:
            values[name] = _kept(values[name], (top < bottom) & (left < right))


def _areas(boxes: Any) -> Any:
    top, left, bottom, right = tf.unstack(boxes, axis=-1)
    return (bottom - top) * (right - left)


def _moved_keypoints(keypoints: Any, fitting: Fitting, order: FlipOrder) -> Any:
    points, visibility = fitting.move_points(keypoints[..., :2]), keypoints[..., 2:]
    is_there = tf.reduce_all((points >= 0) & (points <= 1), axis=-1, keepdims=True) & (visibility > 0)
    moved = tf.where(is_there, tf.concat([points, visibility], axis=-1), 0)
    if not order:
        return moved
    return fitting.if_flipped(moved, lambda: tf.gather(moved, order, axis=1))


def _moved_masks(masks: Any, fitting: Fitting) -> Any:
    """They are moved as the channels of one picture, with a spare one, since TensorFlow cannot resize none."""
    channels = tf.transpose(tf.pad(masks, [[0, 1], [0, 0], [0, 0]]), (1, 2, 0))
    return tf.transpose(fitting.move_pixels(channels), (2, 0, 1))[:-1]


def _update_foreign_corners(values: Values, request: Request, fitting: Fitting) -> None:
    """Another tool's records give their boxes under the stored keys too, and their keypoints only there."""
    for key, side in zip(BOX_KEYS, tf.unstack(values["boxes"], axis=-1), strict=True):
        if key in request.object_lists:
            values[key] = side
    if request.has_foreign_points and (request.fit.flip or request.fit.fit != "stretch"):
        _move_foreign_points(values, request, fitting)


def _move_foreign_points(values: Values, request: Request, fitting: Fitting) -> None:
    points = fitting.move_points(tf.stack([values[key] for key in FOREIGN_POINT_KEYS], axis=-1))
    values.update(zip(FOREIGN_POINT_KEYS, tf.unstack(points, axis=-1), strict=True))

    def change_if_for_each_point(name: str, change: Callable[[Any], Any]) -> None:
        items = values[name]
        values[name] = tf.cond(tf.size(items) == tf.shape(points)[0], lambda: change(items), lambda: items)

    def hidden_outside(visibility: Any) -> Any:
        is_inside = tf.reduce_all((points >= 0) & (points <= 1), axis=-1)
        return tf.where(is_inside, visibility, tf.zeros_like(visibility))

    def swapped(items: Any) -> Any:
        objects = tf.shape(values["boxes"])[0] * tf.sign(tf.size(items))
        by_object = tf.reshape(items, (objects, len(request.flip_order)))
        return fitting.if_flipped(items, lambda: tf.reshape(tf.gather(by_object, request.flip_order, axis=1), [-1]))

    if request.fit.crops and KEYPOINT_KEYS[2] in request.object_lists:
        change_if_for_each_point(KEYPOINT_KEYS[2], hidden_outside)
    if request.fit.flip:
        for name in request.foreign_point_lists:
            change_if_for_each_point(name, swapped)


def _scale_foreign_areas(values: Values, lists: list[str], area_scale: Any) -> None:
    if AREA in lists and values[AREA].dtype == tf.float32:
        areas = values[AREA]
        has_one_each = tf.size(areas) == tf.shape(values["boxes"])[0]
        values[AREA] = tf.cond(has_one_each, lambda: areas * area_scale, lambda: areas)


def _kept(items: Any, are_kept: Any) -> Any:
    """Another tool may leave a list empty, or have several items in a row for each object."""
    items_each = tf.shape(items)[0] // tf.maximum(1, tf.size(are_kept))
    return tf.gather(items, tf.where(tf.repeat(are_kept, items_each))[:, 0])


def reformat(values: Values, lists: list[str], box_format: str) -> None:
    """Write one record's boxes and keypoints in `box_format`, on the image that it has now."""
    if box_format == READERS_FORMAT:
        return
    format = BoxFormat.named(box_format)
    height, width = (1.0, 1.0) if format.is_relative else tf.unstack(tf.cast(tf.shape(values["image"])[:2], tf.float32))
    top, left, bottom, right = tf.unstack(values["boxes"], axis=-1)
    values["boxes"] = tf.stack(format.from_corners((top * height, left * width, bottom * height, right * width)), -1)
    if "keypoints" in lists:
        y, x, visibility = tf.unstack(values["keypoints"], axis=-1)
        values["keypoints"] = tf.stack([*format.point(y * height, x * width), visibility], axis=-1)


def to_padded_frame(batch: Values, request: Request, sizes: Any) -> None:
    """Turn a batch's shares of each picture's own sides, which `sizes` has, into shares of the padded ones."""
    scales = tf.pad(tf.cast(sizes / tf.reduce_max(sizes, axis=0), tf.float32), [[0, 0], [0, 1]], constant_values=1)
    for name, sides in request.shares.items():
        shares = batch[name]
        factors = tf.gather(scales, ["yx-".index(side) for side in sides], axis=1)
        factors = tf.reshape(factors, (-1, *[1] * (shares.shape.rank - 2), len(sides)))
        batch[name] = tf.where(shares == NO_OBJECT, shares, shares * factors)
