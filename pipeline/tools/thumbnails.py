"""Small pictures of records, for a page."""

import base64
import colorsys
import contextlib

import numpy as np
from PIL import Image, ImageDraw

from ..transforms.errors import BadRow
from ..transforms.format.fields import Values
from ..transforms.image import jpeg
from .decoding import small_rgb

_BOX_KEYS = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
# Hues a golden ratio apart, so that neighbouring classes differ most.
_PALETTE = np.array([colorsys.hsv_to_rgb(index * 0.618 % 1, 0.9, 255) for index in range(256)])


def thumbnail(values: Values, box: tuple[int, int]) -> str | None:
    """Return a data URL of the image as TensorFlow sees it, with its mask and boxes. None if it does not decode."""
    try:
        image = small_rgb(values["image"], box)
    except BadRow:
        return None
    mask = values.get("mask")
    if isinstance(mask, np.ndarray) and mask.ndim in (2, 3) and mask.size:
        image = _tinted(image, mask)
    with contextlib.suppress(ValueError, TypeError):  # These keys may hold anything.
        _draw_boxes(image, values)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.encode(np.asarray(image), 75)).decode()


def _tinted(image: Image.Image, mask: np.ndarray) -> Image.Image:
    """Blend each pixel that is not of class 0 with the colour of its class."""
    is_one_hot = mask.ndim == 3 and mask.shape[2] > 1
    plane: np.ndarray = mask.argmax(2) if is_one_hot else mask.reshape(mask.shape[:2])
    rows = np.arange(image.height) * plane.shape[0] // image.height
    columns = np.arange(image.width) * plane.shape[1] // image.width
    indices = np.nan_to_num(plane[rows][:, columns]).astype(np.int64)
    pixels = np.asarray(image)
    blended = (pixels + _PALETTE[indices % 256]) / 2
    return Image.fromarray(np.where(indices[..., None] != 0, blended, pixels).astype(np.uint8))


def _draw_boxes(image: Image.Image, values: Values) -> None:
    for corners in zip(*(values.get(key, ()) for key in _BOX_KEYS), strict=False):
        left, top, right, bottom = np.clip(corners, -1, 2) * (image.size * 2)
        if left <= right and top <= bottom:
            ImageDraw.Draw(image).rectangle((left, top, right, bottom), outline="lime", width=2)
