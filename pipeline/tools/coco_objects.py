"""A record's objects in COCO's terms: pixels, x before y, and masks as run lengths."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..reader.objects import RecordObjects
from ..transforms.format.object_fields import AREA, DIFFICULT, IS_CROWD
from .json_values import as_json

_DECIMALS_TRIED = (2, 4, 6)


def describe_objects(
    objects: RecordObjects, height: int, width: int, with_masks: bool = True
) -> Iterator[dict[str, Any]]:
    """Yield what COCO says of each object, but for its ids."""
    sides = np.array([width, height], float)
    areas, is_crowd, difficult = map(objects.listed, (AREA, IS_CROWD, DIFFICULT))
    keypoints, masks = objects.keypoints(), objects.masks() if with_masks else []
    for index, box in enumerate(_boxes_in_pixels(objects.boxes, sides).tolist()):
        description = {
            "bbox": as_json(box),
            "area": as_json(_shortest(areas[index] if areas else box[2] * box[3])),
            "iscrowd": as_json(is_crowd[index]) if is_crowd else 0,
        }
        if difficult and difficult[index]:
            description["difficult"] = as_json(difficult[index])
        if keypoints is not None:
            description["keypoints"] = as_json(_keypoints_in_pixels(keypoints[index], sides))
            description["num_keypoints"] = int(np.count_nonzero(keypoints[index, :, 2]))
        if masks:
            description["segmentation"] = _run_lengths(masks[index])
        yield description


def _shortest(number: Any) -> Any:
    """Return the number with the fewest digits that is stored as the same float32."""
    return float(str(np.float32(number))) if isinstance(number, float) else number


@np.errstate(all="ignore")  # Another tool's corners may be no numbers.
def _boxes_in_pixels(boxes: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return x, y, width and height."""
    starts, ends = boxes[:, [1, 0]] * sides, boxes[:, [3, 2]] * sides

    def as_stored(xywh: np.ndarray) -> np.ndarray:
        return np.hstack([xywh[:, :2] / sides, (xywh[:, :2] + xywh[:, 2:]) / sides])

    return _rounded(np.hstack([starts, ends - starts]), as_stored, boxes[:, [1, 0, 3, 2]])


@np.errstate(all="ignore")
def _keypoints_in_pixels(points: np.ndarray, sides: np.ndarray) -> list[float]:
    """Return the x, y and visibility of one point after another."""
    places = _rounded(points[:, [1, 0]] * sides, lambda pixels: pixels / sides, points[:, [1, 0]]).tolist()
    visibilities = points[:, 2].astype(int).tolist()
    return [number for place, seen in zip(places, visibilities, strict=True) for number in (*place, seen)]


def _rounded(exact: np.ndarray, as_stored: Callable[[np.ndarray], np.ndarray], stored: np.ndarray) -> np.ndarray:
    """Give each row the fewest decimals from which convert gets the same `stored` numbers."""
    chosen = exact.copy()
    for decimals in reversed(_DECIMALS_TRIED):
        rounded = exact.round(decimals)
        are_same = (as_stored(rounded).astype(np.float32) == stored).all(axis=1)
        chosen[are_same] = rounded[are_same]
    return chosen


def _run_lengths(mask: np.ndarray) -> dict[str, Any]:
    from pycocotools import mask as coco

    runs = coco.encode(np.asfortranarray(mask, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}
