"""The pixels of a record's image, without TensorFlow. Both functions raise BadRow for one that does not decode."""

from typing import Any

import numpy as np
from PIL import Image

from ..transforms.errors import BadRow
from ..transforms.format.image_fields import ImageFile
from ..transforms.format.schema import Feature
from ..transforms.image.colour import Colour, has_alpha, normalise
from ..transforms.image.decode import open_picture
from ..transforms.image.origin import Origin
from .records import image_files

_SPARE_DETAIL = 2  # A JPEG is decoded at no less than this many times the size that is wanted.


def as_loaded(image: Any, feature: Feature) -> np.ndarray:
    """Return the array that `load` gives for an image. Where the records differ in their channels, files become RGB."""
    files = image_files(image)
    if not files:
        return image
    colour = Colour(feature.shape[-1] or 3, feature.dtype)
    frames = [_converted_as_by_tensorflow(file, colour) for file in files]
    if isinstance(image, ImageFile):
        return frames[0]
    if len({frame.shape for frame in frames}) > 1:
        raise BadRow("frames differ in size")
    return np.stack(frames)


def _converted_as_by_tensorflow(file: ImageFile, colour: Colour) -> np.ndarray:
    """TensorFlow drops an alpha channel that is not wanted, where `convert` would lay the picture on a background."""
    origin = _opened(file)
    pixels, _ = origin.load()
    if has_alpha(pixels.shape[2]) and colour.channels in (1, 3):
        pixels = pixels[..., :-1]
    return normalise(pixels, origin, colour)


def _opened(file: ImageFile) -> Origin:
    origin = open_picture(file.data, upright=False).origin.as_picture()
    if origin.is_array:
        raise BadRow("not an image")
    return origin


def small_rgb(image: Any, longest: tuple[int, int], *, stretch: bool = False) -> Image.Image:
    """Return an image in 8-bit RGB that fits the width and height `longest`, or with `stretch` fills them.

    A clip shows its middle frame, and a volume its middle slice.
    """
    if files := image_files(image):
        origin = _opened(files[len(files) // 2])
        height, width = origin.shape[:2]
        most_shrink = min(width // longest[0], height // longest[1]) // _SPARE_DETAIL
        pixels, shrunk = origin.load(max(1, most_shrink))
        pixels = normalise(pixels, origin, Colour(3, "uint8"))
    else:
        pixels, shrunk = _array_as_rgb(image), 1
        height, width = pixels.shape[:2]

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
