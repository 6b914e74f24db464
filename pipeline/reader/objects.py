"""Objects inside a tf.data graph. They follow their picture by the rules of `PictureObjects`."""

from typing import Any

from ..transforms.format.boxes import READERS_FORMAT, BoxFormat
from ..transforms.format.fields import Values
from ..transforms.format.object_fields import AREA, BOX_KEYS
from ..transforms.lazy import tf
from .fitting import Fitting
from .request import FOREIGN_POINT_KEYS, Request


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
        values["keypoints"] = _moved_keypoints(values["keypoints"], fitting, request.contents.flip_order)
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


def _moved_keypoints(keypoints: Any, fitting: Fitting, order: tuple[int, ...] | None) -> Any:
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
        points = fitting.move_points(tf.stack([values[key] for key in FOREIGN_POINT_KEYS], axis=-1))
        values.update(zip(FOREIGN_POINT_KEYS, tf.unstack(points, axis=-1), strict=True))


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
