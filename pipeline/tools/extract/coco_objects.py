"""A record's objects in COCO's terms: pixels, x before y, and masks as run lengths."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..record_objects import RecordObjects
from ..records import as_json

_DECIMALS_TRIED = (2, 4, 6)


def describe_objects(objects: RecordObjects, height: int, width: int) -> Iterator[dict[str, Any]]:
    """Yield what COCO says of each object, but for its ids."""
    boxes = _boxes_in_pixels(objects.boxes, height, width).tolist()
    for index, box in enumerate(boxes):
        area = objects.areas[index] if objects.areas else box[2] * box[3]
        description = {
            "bbox": as_json(box),
            "area": as_json(_shortest(area)),
            "iscrowd": as_json(objects.is_crowd[index]) if objects.is_crowd else 0,
        }
        if objects.difficult and objects.difficult[index]:
            description["difficult"] = as_json(objects.difficult[index])
        if objects.keypoints is not None:
            description["keypoints"] = as_json(_keypoints_in_pixels(objects.keypoints[index], height, width))
            description["num_keypoints"] = int(np.count_nonzero(objects.keypoints[index, :, 2]))
        if objects.masks is not None:
            description["segmentation"] = _run_lengths(objects.masks[index])
        yield description


def _shortest(number: Any) -> Any:
    """Return the number with the fewest digits that is stored as the same float32."""
    return float(str(np.float32(number))) if isinstance(number, float) else number


def _boxes_in_pixels(boxes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return x, y, width and height. Each box has the fewest decimals from which convert gets the same corners."""
    sides = np.array([width, height], float)
    starts, ends = boxes[:, [1, 0]], boxes[:, [3, 2]]
    with np.errstate(all="ignore"):  # Another tool's corners may be no numbers.
        exact = np.hstack([starts * sides, ends * sides - starts * sides])
        chosen = exact.copy()
        for decimals in reversed(_DECIMALS_TRIED):
            rounded = exact.round(decimals)
            same_starts = _is_stored_as(rounded[:, :2] / sides, starts)
            same_ends = _is_stored_as((rounded[:, :2] + rounded[:, 2:]) / sides, ends)
            chosen[same_starts & same_ends] = rounded[same_starts & same_ends]
    return chosen


def _keypoints_in_pixels(points: np.ndarray, height: int, width: int) -> list[float]:
    """Return the x, y and visibility of one point after another, with as few decimals as a box has."""
    sides, shares = np.array([width, height], float), points[:, [1, 0]]
    with np.errstate(all="ignore"):
        exact = shares * sides
        chosen = exact.copy()
        for decimals in reversed(_DECIMALS_TRIED):
            same = _is_stored_as(exact.round(decimals) / sides, shares)
            chosen[same] = exact.round(decimals)[same]
    visibilities = points[:, 2].astype(int).tolist()
    return [number for point, seen in zip(chosen.tolist(), visibilities, strict=True) for number in (*point, seen)]


def _is_stored_as(shares: np.ndarray, stored: np.ndarray) -> np.ndarray:
    return (shares.astype(np.float32) == stored).all(axis=1)


def _run_lengths(mask: np.ndarray) -> dict[str, Any]:
    from pycocotools import mask as coco

    runs = coco.encode(np.asfortranarray(mask, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}
