"""Putting an annotation on its picture: finding the frame that it was drawn on, and making every box sound."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import BadRow
from ..format.boxes import LARGEST_SHARE, BoxFormat
from ..format.objects import PictureObjects, box_areas
from ..format.tally import Repair
from ..image.geometry import Geometry, Size
from .annotation import Annotation, Drawn

Draw = Callable[[Any, str, np.ndarray, Size], np.ndarray]  # As `draw_outline` does.

CLIPPED = "box clipped"
SORTED = "inverted box sorted"
NO_AREA = "box with no area dropped"
KEYPOINT_OUTSIDE = "keypoint outside dropped"
SCALED = "annotation scaled from its declared size"
TAKEN_AS_UPRIGHT = "annotation taken as upright"

_LOOSELY = 1.02
_ROUNDING = 0.02  # Pixels. Files round their numbers, and clipping so little is not worth a mention.


def place(annotation: Annotation, turning: Geometry, keypoint_count: int, draw: Draw | None) -> PictureObjects:
    """Return the objects on the upright picture. `turning` turns the stored one upright, and `draw` gives masks."""
    fits_upright, fits_stored = is_upright(annotation, turning), _fits(annotation, turning.source)
    if not (fits_upright or fits_stored):
        raise BadRow(
            "annotation of another size",
            f"It was drawn on {annotation.height:g}x{annotation.width:g} (height x width), and the picture is "
            f"{turning.upright}. Mend the size in the annotation, or use the picture that was labelled. "
            "If its sides are only swapped, leave out any --exif ignore.",
        )
    objects = _on_frame(annotation, turning.upright if fits_upright else turning.source, keypoint_count, draw)
    if not fits_upright:
        return objects.follow(turning)
    if fits_stored and turning.turn != 1 and annotation.objects:
        return _noting(objects, TAKEN_AS_UPRIGHT, 1)
    return objects


def is_upright(annotation: Annotation, turning: Geometry) -> bool:
    """Whether it was drawn on the upright picture. If it fits the stored one as well, it was."""
    if not _fits(annotation, turning.upright):
        return False
    if turning.upright == turning.source or not _fits(annotation, turning.source):
        return True
    return _lies_on(annotation, turning.upright) or not _lies_on(annotation, turning.source)  # It declares no size.


def _fits(annotation: Annotation, frame: Size) -> bool:
    return _has_same_aspect(_declared_on(annotation, frame), frame)


def _lies_on(annotation: Annotation, frame: Size) -> bool:
    """Whether no box reaches out of a frame by more than a hand slips."""
    is_relative = BoxFormat.named(annotation.box_format).is_relative
    return is_relative or bool((annotation.corners().reshape(-1, 2) <= np.multiply(frame, _LOOSELY)).all())


def _declared_on(annotation: Annotation, frame: Size) -> tuple[float, float]:
    return annotation.height or frame.height, annotation.width or frame.width


def _has_same_aspect(declared: tuple[float, float], frame: Size) -> bool:
    """Resizing rounds each side, so one may be off by a pixel."""
    height, width = declared
    return abs(height * frame.width - width * frame.height) <= max(height, width, *frame)


def _on_frame(annotation: Annotation, frame: Size, keypoint_count: int, draw: Draw | None) -> PictureObjects:
    is_relative = BoxFormat.named(annotation.box_format).is_relative
    unit = (1, 1) if is_relative else _declared_on(annotation, frame)
    scale = np.divide(frame, unit)
    drawn = annotation.objects
    corners = annotation.corners().reshape(-1, 2, 2) * scale
    boxes = np.sort(corners, axis=1).reshape(-1, 4)
    stated_areas = np.array([each.area for each in drawn], float)
    are_shares = is_relative & (stated_areas <= LARGEST_SHARE)  # A table of shares may still have areas in pixels.
    stated_areas *= np.prod(frame) / np.where(are_shares, 1, np.prod(_declared_on(annotation, frame)))
    objects = PictureObjects(
        frame=frame,
        boxes=boxes,
        labels=np.array([each.name for each in drawn], object),
        areas=np.where(stated_areas > 0, stated_areas, box_areas(boxes)),
        is_crowd=np.array([each.is_crowd for each in drawn], np.int64),
        difficult=np.array([each.difficult for each in drawn], np.int64),
        keypoints=_keypoints(drawn, keypoint_count) * (*scale, 1) if keypoint_count else None,
        source_id=annotation.source_id or 0,
    )
    if draw:
        masks = tuple(functools.partial(draw, each.outline, each.name, scale, frame) for each in drawn)
        objects = dataclasses.replace(objects, masks=masks)
    if drawn and not is_relative and unit != frame:
        objects = _noting(objects, SCALED, 1)
    return _repaired(objects, were_inverted=(corners[:, 0] > corners[:, 1]).any(axis=1))


def _keypoints(drawn: list[Drawn], count: int) -> np.ndarray:
    """Give every object `count` points, with y first. Those that it lacks are not there."""
    points = np.zeros((len(drawn), count, 3))
    for index, each in enumerate(drawn):
        own = np.reshape(each.keypoints or [], (-1, 3))
        points[index, : len(own)] = own[:, [1, 0, 2]]
    return points


def _repaired(objects: PictureObjects, were_inverted: np.ndarray) -> PictureObjects:
    """Clip the boxes, and drop those that have no area. A dropped box counts as no other repair."""
    clipped = objects.clipped((0, 0), objects.frame)
    are_kept = clipped.have_area()
    were_clipped = (np.abs(clipped.boxes - objects.boxes) > _ROUNDING).any(axis=1)
    clipped = _noting(clipped, SORTED, np.count_nonzero(were_inverted & are_kept))
    clipped = _noting(clipped, CLIPPED, np.count_nonzero(were_clipped & are_kept))
    if objects.keypoints is not None and clipped.keypoints is not None:
        were_outside = objects.keypoints[are_kept, :, 2] > clipped.keypoints[are_kept, :, 2]
        clipped = _noting(clipped, KEYPOINT_OUTSIDE, np.count_nonzero(were_outside))
    return clipped.dropping(~are_kept, NO_AREA, objects.describe)


def _noting(objects: PictureObjects, repair: str, count: int | np.intp) -> PictureObjects:
    if not count:
        return objects
    return dataclasses.replace(objects, repairs=objects.repairs + (Repair(repair),) * int(count))
