"""EXIF orientation."""

import warnings
from typing import Any

import numpy as np
from PIL import Image

_TAG = 0x0112


def read(image: Image.Image) -> int:
    """Damaged metadata is no reason to refuse a good picture, so it counts as upright."""
    try:
        with warnings.catch_warnings(action="ignore"):
            found = image.getexif().get(_TAG)
    except Exception:
        return 1
    return int(found) if found is not None and found in range(1, 9) else 1


def read_metadata(metadata: dict[Any, Any]) -> int:
    """The orientation in EXIF or XMP blocks, given under the names that Pillow uses for them."""
    if not metadata:
        return 1
    carrier = Image.Image()
    carrier.info = metadata
    return read(carrier)


def swaps_sides(orientation: int) -> bool:
    return orientation >= 5


def apply(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if swaps_sides(orientation):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def undo(pixels: np.ndarray, orientation: int) -> np.ndarray:
    return apply(pixels, {6: 8, 8: 6}.get(orientation, orientation))
