"""The upright box around a shape that is none: a turned box, a polygon, an ellipse or a patch of pixels."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...errors import BadRow
from ...format.boxes import BoxFormat
from ...image.geometry import Size
from ...targets.annotation import Drawn
from ...targets.outlines import draw_outline, png_outline, polygons_of
from .annotated import BROKEN

MASKS_WERE_LEFT = "Its objects have outlines, and only their boxes are stored. For a mask of each, add --object-masks."

_POINTS_OF_AN_ELLIPSE = 64
MOST_MASK_PIXELS = 1 << 28


def box_around(points: np.ndarray, box_format: str = "xyxy") -> list[float]:
    """Return the box around some points, which are rows of x and y."""
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return list(BoxFormat.named(box_format).from_corners((top, left, bottom, right)))


def corners_of(box: Sequence[float], box_format: str = "xyxy", degrees: float = 0) -> np.ndarray:
    """Return the four corners of a box that is turned clockwise about its centre."""
    top, left, bottom, right = BoxFormat.named(box_format).to_corners(tuple(box))
    return _turned(np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float), degrees)


def upright(box: list[float], box_format: str, degrees: float) -> list[float]:
    """Return the box around a turned one. Raises BadRow for shares, which turn only on a square picture."""
    if not degrees:
        return box
    if BoxFormat.named(box_format).is_relative:
        raise BadRow(BROKEN, "a turned box is in shares of the sides. Give it in pixels, or as four corners.")
    return box_around(corners_of(box, box_format, degrees), box_format)


def ellipse(x: float, y: float, x_radius: float, y_radius: float, degrees: float = 0) -> np.ndarray:
    """Return points on an ellipse."""
    angles = np.linspace(0, 2 * math.pi, _POINTS_OF_AN_ELLIPSE, endpoint=False)
    return _turned(np.column_stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)]), degrees)


def _turned(points: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin, centre = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), points.mean(axis=0)
    return (points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre if degrees else points


def of_polygons(name: str, polygons: list[np.ndarray], with_outline: bool) -> Drawn:
    """Return the object that some polygons make up, with its box as xyxy."""
    area = sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in (points.T for points in polygons))
    outline = [points.ravel().tolist() for points in polygons] if with_outline else None
    return Drawn(box_around(np.concatenate(polygons)), name, float(area), outline=outline)


def of_patch(name: str, patch: np.ndarray, left: int, top: int, size: Size, with_outline: bool) -> Drawn:
    """Return the object whose pixels are those that are set in a window of its picture."""
    box = [float(side) for side in (left, top, left + patch.shape[1], top + patch.shape[0])]
    drawn = Drawn(box, name, float(np.count_nonzero(patch)))
    if not with_outline:
        return drawn
    if not 0 < math.prod(size) <= MOST_MASK_PIXELS:
        raise BadRow(BROKEN, f"its picture is declared as {size}. Mend that.")
    mask, file = Image.new("L", size[::-1]), io.BytesIO()
    mask.paste(Image.fromarray((patch != 0).astype(np.uint8)), (left, top))
    mask.save(file, "PNG")
    return drawn._replace(outline=png_outline(file.getvalue()))


def box_of_outline(outline: Any, name: str, box_format: str) -> list[float]:
    """Return the box around COCO's polygons or run lengths."""
    try:
        if isinstance(outline, list):
            return box_around(np.concatenate(polygons_of(outline)), box_format)
        mask = draw_outline(outline, name, np.ones(2), Size(*map(int, outline["size"])), MOST_MASK_PIXELS)
        y, x = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        return box_around(np.array([(x.min(), y.min()), (x.max() + 1, y.max() + 1)], float), box_format)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise BadRow(BROKEN, f"a {name!r} has no bbox, and its outline gives none ({error}). Mend it.") from error
