"""An object's outline, as polygons or run lengths. pycocotools draws it, as COCO's evaluation does."""

import base64
import re
import warnings
from typing import Any

import numpy as np

from ..errors import BadRow
from ..format.image_fields import read_mask
from ..image.geometry import Geometry, Size

# pycocotools checks neither of these, and would read past a text's end or allocate for every pixel of an edge.
_PACKED_RUNS = re.compile(r"(?:[P-o]{0,6}[0-O])*")
_FARTHEST_POINT = 4  # Times the picture's longer side.
_LONGEST_POLYGON = 3_000_000  # Pixels around it. Each takes 80 bytes to draw.
_MOST_PIXELS_IN_RUNS = 2**30  # pycocotools counts them in 32 bits.
_MERGED_AT_ONCE = 16  # It takes time as the square of this.
_PNG = "png"


def draw_outline(outline: Any, name: str, scale: np.ndarray, frame: Size, max_pixels: int) -> np.ndarray:
    """Return the 0s and 1s of the object called `name`. `scale` takes its y and x to pixels of `frame`."""
    if not outline:
        advice = "Give every object a polygon, or leave out --object-masks."
        raise BadRow("object without a mask", f"A {name!r} has only a box. {advice}")
    try:
        if isinstance(outline, dict) and _PNG in outline:
            return _from_png(base64.b64decode(outline[_PNG]), frame)
        if isinstance(outline, dict):
            return _from_runs(outline, frame, max_pixels)
        return _from_polygons(outline, scale, frame)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise BadRow("broken mask", f"The outline of a {name!r} cannot be drawn ({error}). Mend it.") from error


def png_outline(png: bytes) -> dict[str, str]:
    """Return the outline of an object whose mask is drawn already, as records hold it."""
    return {_PNG: base64.b64encode(png).decode()}


def polygons_of(outline: list[Any]) -> list[np.ndarray]:
    """Return each polygon as its points' x and y. One of fewer than three points covers nothing, and is left out."""
    is_one_polygon = not isinstance(outline[0], list)
    polygons = [np.array(numbers, float).reshape(-1, 2) for numbers in ([outline] if is_one_polygon else outline)]
    return [points for points in polygons if len(points) >= 3]


def _from_polygons(outline: list[Any], scale: np.ndarray, frame: Size) -> np.ndarray:
    from pycocotools import mask as coco

    polygons = [points * scale[::-1] for points in polygons_of(outline)]
    if not polygons:
        return np.zeros(frame, np.uint8)
    if not all(np.abs(points).max() <= _FARTHEST_POINT * max(frame) for points in polygons):
        raise ValueError("a point lies far outside the picture")
    length = sum(np.abs(points - np.roll(points, 1, axis=0)).max(axis=1).sum() for points in polygons)
    if length > _LONGEST_POLYGON:
        raise ValueError(f"it is {length:,.0f} pixels long, and the limit is {_LONGEST_POLYGON:,}")
    runs = coco.frPyObjects([points.ravel().tolist() for points in polygons], *frame)
    while len(runs) > 1:
        runs = [coco.merge(runs[start : start + _MERGED_AT_ONCE]) for start in range(0, len(runs), _MERGED_AT_ONCE)]
    return _decoded(runs[0])


def _from_runs(outline: dict[str, Any], frame: Size, max_pixels: int) -> np.ndarray:
    from pycocotools import mask as coco

    size, counts = Size(*map(int, outline["size"])), outline["counts"]
    is_scaled_frame = abs(size.height * frame.width - size.width * frame.height) <= max(*size, *frame)
    if not is_scaled_frame or min(size) < 1 or size.height * size.width > _MOST_PIXELS_IN_RUNS:
        raise ValueError(f"it is {size}, and the picture {frame}")
    if size.height * size.width > max_pixels:
        detail = f"The run lengths of an object are {size}, over the limit of {max_pixels:,}. Raise --max-pixels."
        raise BadRow("too many pixels", detail)
    if isinstance(counts, str):
        if not _PACKED_RUNS.fullmatch(counts):
            raise ValueError("its counts are not COCO's packed run lengths")
        runs = {"size": size, "counts": counts}
    elif min(counts) < 0 or sum(counts) != size.height * size.width:
        raise ValueError(f"its counts do not add up to {size}")
    else:
        runs = coco.frPyObjects({"size": size, "counts": counts}, *size)
    mask = _decoded(runs)
    if np.count_nonzero(mask) != coco.area(runs):
        raise ValueError(f"its counts do not add up to {size}")
    return Geometry.fitting(size, frame).move_nearest(mask)


def _from_png(png: bytes, frame: Size) -> np.ndarray:
    mask = read_mask(png)[..., 0]
    if mask.shape != frame:
        raise ValueError(f"it is {Size.of(mask.shape)}, and the picture {frame}")
    return (mask != 0).astype(np.uint8)


def _decoded(runs: dict[str, Any]) -> np.ndarray:
    from pycocotools import mask as coco

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # It predates numpy 2's copy keyword.
        return coco.decode(runs)
