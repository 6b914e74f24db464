"""A sample's boxes, keypoints and object masks, which follow its picture as `PictureObjects`."""

import dataclasses

import numpy as np

from ...transforms.format.boxes import READERS_FORMAT, BoxFormat
from ...transforms.format.fields import Values
from ...transforms.format.object_fields import AREA, BOX_KEYS, KEYPOINT_KEYS, NO_OBJECT
from ...transforms.format.objects import PictureObjects
from ...transforms.image.geometry import Geometry
from ...transforms.image.orientation import MIRRORED
from ..following import FOREIGN_POINT_KEYS
from ..request import Request


def follow(values: Values, request: Request, geometry: Geometry) -> None:
    """Move the objects among one record's `values`, and drop those that a crop leaves out from every list."""
    lists = request.object_lists
    count = len(values["boxes"])
    area_names = ["area"] if request.fit.fit == "stretch" else ["area", AREA]  # As in `load`.
    area_name = next((name for name in area_names if name in lists and _is_area(values[name], count)), None)
    objects = _numbered_objects({name: values[name] for name in lists}, area_name, geometry)
    objects = objects.follow(geometry._replace(flip=False))
    if geometry.flip:
        objects = objects.follow(Geometry.turning(objects.frame, MIRRORED))
        objects = objects.with_sides_swapped(request.flip_order)
    if request.has_foreign_points:
        _move_foreign_points(values, request, geometry)

    moved = objects.to_values()
    replaced: Values = {name: moved[name] for name in ("boxes", "keypoints") if name in moved}
    replaced |= dict(zip(BOX_KEYS, moved["boxes"].T.copy(), strict=True))  # Another tool's records give those too.
    if area_name:
        replaced[area_name] = moved["area"]
    if "masks" in lists:
        replaced["masks"] = objects.drawn_masks()
    for name in lists:
        values[name] = replaced[name] if name in replaced else _kept(values[name], objects.labels, count)


def _is_area(items: np.ndarray, count: int) -> bool:
    return items.dtype == np.float32 and len(items) == count


def _numbered_objects(lists: Values, area_name: str | None, geometry: Geometry) -> PictureObjects:
    """Return the objects with their own numbers as their labels, which later tell those that are left."""
    numbers = np.arange(len(lists["boxes"]))
    for name in ("keypoints", "masks"):
        if name in lists and len(lists[name]) != len(numbers):
            raise ValueError(f"it has {len(numbers)} boxes, and {name} for {len(lists[name])} objects")
    stand_ins = dict.fromkeys(("label", "area", "is_crowd", "difficult"), numbers)
    objects = PictureObjects.from_values(lists | stand_ins, geometry.source)
    return dataclasses.replace(objects, areas=lists[area_name]) if area_name else objects


def _move_foreign_points(values: Values, request: Request, geometry: Geometry) -> None:
    points = np.stack([values[key] for key in FOREIGN_POINT_KEYS], axis=-1)
    moved = geometry.move_points(points * geometry.source) / geometry.canvas
    values.update(zip(FOREIGN_POINT_KEYS, moved.T.astype(np.float32, order="C"), strict=True))
    visibility = KEYPOINT_KEYS[2]
    if request.fit.crops and len(values.get(visibility, ())) == len(points) > 0:
        values[visibility] = values[visibility] * ((moved >= 0) & (moved <= 1)).all(axis=-1)
    if not geometry.flip:
        return
    order = list(request.flip_order)
    if len(points) not in (0, len(order) * len(values["boxes"])):
        raise ValueError(f"its {len(points)} keypoints are not {len(order)} for each object")
    for name in request.foreign_point_lists:
        if len(values[name]) == len(points):
            values[name] = values[name].reshape(-1, len(order))[:, order].ravel()


def _kept(items: np.ndarray, numbers: np.ndarray, count: int) -> np.ndarray:
    """Another tool may leave a list empty, or have several items in a row for each of the `count` objects."""
    if len(numbers) == count:
        return items
    items_each = len(items) // count
    return items[(numbers[:, None] * items_each + np.arange(items_each)).ravel()]


def reformat(values: Values, request: Request) -> None:
    """Write one record's boxes and keypoints in the format that is asked for, on the image that it has now."""
    if request.box_format == READERS_FORMAT:
        return
    format = BoxFormat.named(request.box_format)
    height, width = (1, 1) if format.is_relative else values["image"].shape[:2]
    top, left, bottom, right = values["boxes"].T
    values["boxes"] = np.stack(format.from_corners((top * height, left * width, bottom * height, right * width)), -1)
    if "keypoints" in request.object_lists:
        y, x, visibility = np.moveaxis(values["keypoints"], -1, 0)
        values["keypoints"] = np.stack([*format.point(y * height, x * width), visibility], axis=-1)


def to_padded_frame(batch: Values, request: Request, sizes: np.ndarray) -> None:
    """Turn a batch's shares of each picture's own sides, which `sizes` has, into shares of the padded ones."""
    scales = np.column_stack([sizes / sizes.max(axis=0), np.ones(len(sizes))]).astype(np.float32)
    for name in request.shares.keys() & batch.keys():
        shares = batch[name]
        factors = scales[:, ["yx-".index(side) for side in request.shares[name]]]
        factors = factors.reshape(len(sizes), *[1] * (shares.ndim - 2), -1)
        batch[name] = np.where(shares == NO_OBJECT, shares, shares * factors)
