"""EXIF orientation."""

import numbers
import warnings
from typing import Any

import numpy as np
from PIL import Image

MIRRORED = 2  # The orientation that exchanges left and right.

_TAG = 0x0112


def read(image: Image.Image) -> int:
    """Return an image's orientation. Damaged metadata is no reason to refuse a picture, so it counts as upright."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return from_tag(image.getexif().get(_TAG))
    except MemoryError:
        raise
    except Exception:
        return 1


def from_tag(value: Any) -> int:
    """Return the orientation that a tag's value names, or 1 if it names none."""
    if isinstance(value, numbers.Number) and value in range(1, 9):
        return int(value)  # type: ignore[call-overload]
    return 1


def read_metadata(metadata: dict[Any, Any]) -> int:
    """Return the orientation in EXIF or XMP blocks, given under the names that Pillow uses for them."""
    if not metadata:
        return 1
    carrier = Image.Image()
    carrier.info = metadata
    return read(carrier)


def swaps_sides(orientation: int) -> bool:
    """Whether the orientation exchanges height and width."""
    return orientation >= 5


def apply(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of stored pixels that is upright."""
    if swaps_sides(orientation):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def undo(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of upright pixels as they were stored."""
    return apply(pixels, opposite(orientation))


def opposite(orientation: int) -> int:
    """Return the orientation that undoes `orientation`."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def apply_to_points(points: np.ndarray, orientation: int, stored_size: tuple[int, int]) -> np.ndarray:
    """Return where `apply` takes points of the stored picture. Their last axis is y and x."""
    height, width = stored_size
    y, x = points[..., 0], points[..., 1]
    if swaps_sides(orientation):
        y, x, height, width = x, y, width, height
    if orientation in (2, 3, 6, 7):
        x = width - x
    if orientation in (3, 4, 7, 8):
        y = height - y
    return np.stack([y, x], axis=-1)
