"""File bytes to a picture. The bytes say what a file is; its extension never does."""

import functools

from ..errors import BadRow
from . import arrays, deep, jpeg, pillow, png, tiff
from .doubts import no_such_frame
from .geometry import Geometry, Size
from .origin import FIRST_FRAME, TENSORFLOW_LIMIT, Origin, check_size, from_pixels
from .picture import Picture


def open_picture(data: bytes, max_pixels: int = TENSORFLOW_LIMIT, *, upright: bool = True, frame: int = 0) -> Picture:
    """Open an image or a .npy array. With `upright`, the orientation in its metadata is applied."""
    origin = _open_origin(data, max_pixels, frame)
    turn = origin.orientation if upright else 1
    return Picture(origin, _turning(origin.shape, turn), max_pixels=max_pixels)


@functools.lru_cache(256)  # Small pictures mostly have one size.
def _turning(shape: tuple[int, ...], turn: int) -> Geometry:
    return Geometry.turning(Size.of(shape), turn)


def _open_origin(data: bytes, max_pixels: int, frame: int) -> Origin:
    if data.startswith(tiff.MAGICS):
        return tiff.open_tiff(data, max_pixels, frame)
    first = _open_first_frame(data, max_pixels)
    if frame == 0:
        return first
    if FIRST_FRAME not in first.changes:
        raise no_such_frame(frame, 1)
    return pillow.open_image(data, max_pixels, frame)


def _open_first_frame(data: bytes, max_pixels: int) -> Origin:
    if data.startswith(jpeg.MAGIC):
        return jpeg.open_jpeg(data, max_pixels)
    if data.startswith(png.MAGIC):
        return png.open_png(data, max_pixels)
    if data.startswith(arrays.MAGIC):
        array = arrays.open_array(data)
        if array.ndim == 0 or array.size == 0:
            raise BadRow("empty array", f"Its shape is {array.shape}. Replace or remove it.")
        return Origin(array.shape, array.dtype.name, "npy", is_array=True, pixels=array)
    if data.startswith(arrays.PICTURE_MAGIC):
        pixels = arrays.open_array(data.removeprefix(arrays.PICTURE_MAGIC))
        check_size(*Size.of(pixels.shape), max_pixels)
        return from_pixels(pixels, "")
    if not data:
        raise BadRow("empty file", "It has no bytes. Replace or remove it.")
    return deep.open_deep(data, max_pixels) or pillow.open_image(data, max_pixels)
