"""Small pictures of records, for a page."""

import base64
import colorsys
import contextlib

import numpy as np
from PIL import Image, ImageDraw

from ..transforms.errors import BadRow
from ..transforms.format.fields import Values
from ..transforms.format.image_fields import ImageFile
from ..transforms.image import jpeg
from ..transforms.image.colour import Colour
from ..transforms.image.decode import open_picture

_BOX_KEYS = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
# Hues a golden ratio apart, so that neighbouring classes differ most.
_PALETTE = np.array([colorsys.hsv_to_rgb(index * 0.618 % 1, 0.9, 255) for index in range(256)])


def thumbnail(values: Values, box: tuple[int, int]) -> str | None:
    """A data URL of the image as TensorFlow sees it, with its mask and boxes. None if it does not decode."""
    try:
        image = Image.fromarray(_rgb(values["image"]))
    except BadRow:
        return None
    image.thumbnail(box)
    if isinstance(mask := values.get("mask"), np.ndarray) and mask.ndim in (2, 3):
        mask = mask.argmax(2, keepdims=True) if mask.shape[2:] > (1,) else np.atleast_3d(mask)  # One-hot, or indices.
        rows, columns = (np.arange(new) * old // new for old, new in zip(mask.shape, image.size[::-1], strict=False))
        indices = np.nan_to_num(mask[rows][:, columns]).astype(np.int64)
        pixels = np.asarray(image)
        tinted = np.where(indices != 0, (pixels + _PALETTE[indices[..., 0] % 256]) / 2, pixels)
        image = Image.fromarray(tinted.astype(np.uint8))
    for corners in zip(*(values.get(key, ()) for key in _BOX_KEYS), strict=False):
        with contextlib.suppress(ValueError, TypeError):
            ImageDraw.Draw(image).rectangle(
                [c * s for c, s in zip(corners, image.size * 2, strict=True)], None, "lime", 2
            )
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.encode(np.asarray(image), 75)).decode()


def _rgb(image: ImageFile | np.ndarray) -> np.ndarray:
    if isinstance(image, ImageFile):
        return open_picture(image.data, upright=False).normalised(Colour(3, "uint8")).pixels
    while image.ndim > 3:  # A volume shows its middle slice.
        image = image[len(image) // 2]
    image = np.atleast_3d(image)
    image = image[..., :3] if image.shape[2] >= 3 else image[..., :1].repeat(3, 2)
    if image.dtype == np.uint8:
        return image
    # Other types have no range of their own, so each picture is stretched over all of it.
    numbers = np.nan_to_num(
        (np.abs(image) if image.dtype.kind == "c" else image).astype(np.float64), posinf=0, neginf=0
    )
    return ((numbers - numbers.min()) * 255 / (np.ptp(numbers) or 1)).astype(np.uint8)
