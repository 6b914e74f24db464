"""A record's image as the tools need it: whole, or as a small picture to be looked at or compared."""

from dataclasses import replace

import numpy as np
from PIL import Image

from ..reader.decoding import StoredImage, as_numpy, image_files
from ..reader.records import ShardRecord
from ..transforms.errors import BadRow
from ..transforms.format.schema import Feature
from ..transforms.image.colour import Colour, normalise
from ..transforms.image.decode import open_picture

_SPARE_DETAIL = 2  # A JPEG is decoded at no less than this many times the size that is wanted.


def image_pixels(record: ShardRecord, feature: Feature) -> np.ndarray:
    """Return the array that `load` gives as a record's image. Where records differ in their channels, files are RGB."""
    image = record.values["image"]
    if isinstance(image, np.ndarray):
        return image
    try:
        return as_numpy("image", image, replace(feature, shape=(*feature.shape[:-1], feature.shape[-1] or 3)))
    except ValueError as error:
        raise record.error(error) from error


def small_rgb(image: StoredImage, longest: tuple[int, int], *, stretch: bool = False) -> Image.Image:
    """Return an image in 8-bit RGB that fits the width and height `longest`, or with `stretch` fills them.

    A clip shows its middle frame, and a volume its middle slice. Raises BadRow if it does not decode.
    """
    if isinstance(image, np.ndarray):
        pixels, shrunk = _array_as_rgb(image), 1
        height, width = pixels.shape[:2]
    else:
        files = image_files(image)
        origin = open_picture(files[len(files) // 2].data, upright=False).origin.as_picture()
        if origin.is_array:
            raise BadRow("not an image")
        height, width = origin.shape[:2]
        most_shrink = min(width // longest[0], height // longest[1]) // _SPARE_DETAIL
        pixels, shrunk = origin.load(max(1, most_shrink))
        pixels = normalise(pixels, origin, Colour(3, "uint8"))

    size = longest
    if not stretch:
        scale = min(1, longest[0] / width, longest[1] / height)
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
    # The last row and column of a shrunk JPEG may stand for fewer pixels than the others.
    return Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, (0, 0, width / shrunk, height / shrunk))


def _array_as_rgb(array: np.ndarray) -> np.ndarray:
    if not array.size:
        raise BadRow("empty array")
    while array.ndim > 3:
        array = array[len(array) // 2]
    array = np.atleast_3d(array)
    array = array[..., :3] if array.shape[2] >= 3 else array[..., :1].repeat(3, 2)
    if array.dtype == np.uint8:
        return array
    # Other types have no range of their own, so each picture is stretched over all of it.
    if array.dtype.kind == "c":
        array = np.abs(array)
    numbers = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
    return ((numbers - numbers.min()) * 255 / (np.ptp(numbers) or 1)).astype(np.uint8)
