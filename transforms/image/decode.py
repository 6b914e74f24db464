"""File bytes to a picture, or to a plane of indices. The bytes say what a file is; its extension never does."""

import numpy as np

from ..errors import BadRow
from . import arrays, deep, jpeg, orientation, pillow, png, tiff
from .geometry import Geometry, Size
from .origin import TENSORFLOW_LIMIT, Origin
from .picture import Picture

_INDEX_MODES = ("1", "L", "P", "PA", "I", "I;16", "I;16B", "I;16L")
_PNG_BIT_DEPTH = 24  # Its offset in the file.


def open_picture(data: bytes, max_pixels: int = TENSORFLOW_LIMIT, *, upright: bool = True) -> Picture:
    """Open an image or a .npy array. With `upright`, the orientation in its metadata is applied."""
    origin = _open_origin(data, max_pixels)
    turn = origin.orientation if upright else 1
    return Picture(origin, Geometry.turning(Size.of(origin.shape), turn), max_pixels=max_pixels)


def _open_origin(data: bytes, max_pixels: int) -> Origin:
    if data.startswith(jpeg.MAGIC):
        return jpeg.open_jpeg(data, max_pixels)
    if data.startswith(png.MAGIC):
        return png.open_png(data, max_pixels)
    if data.startswith(tiff.MAGICS):
        return tiff.open_tiff(data, max_pixels)
    if data.startswith(arrays.MAGIC):
        array = arrays.open_array(data)
        if array.ndim == 0 or array.size == 0:
            raise BadRow("empty array", f"Its shape is {array.shape}. Replace or remove it.")
        return Origin(array.shape, array.dtype.name, "npy", is_array=True, pixels=array)
    if not data:
        raise BadRow("empty file", "It has no bytes. Replace or remove it.")
    return deep.open_deep(data, max_pixels) or pillow.open_image(data, max_pixels)


def open_indices(data: bytes, max_pixels: int) -> tuple[np.ndarray, int]:
    """Return the class indices that a file holds, and the orientation that its own metadata asks for."""
    if data.startswith(arrays.MAGIC):
        return arrays.open_array(data), 1

    origin = _open_origin(data, max_pixels)
    origin.as_picture().check()
    with pillow.opened(data, max_pixels) as image:
        if image.mode not in _INDEX_MODES:
            raise BadRow("mask in colours", f"It is {image.mode}. Save class indices as a grey or palette image.")
        indices = np.asarray(image.getchannel(0) if image.mode == "PA" else image)
        if image.format == "TIFF":  # Pillow has turned it already.
            indices = orientation.undo(indices, origin.orientation)
        elif image.format == "PNG" and image.mode == "L":  # Pillow spreads 2 and 4 bits over 0 to 255.
            indices = indices // (255 // (2 ** data[_PNG_BIT_DEPTH] - 1))
    if indices.dtype == bool:
        return (indices != 0).astype(np.uint8), origin.orientation
    return indices.astype(indices.dtype.newbyteorder("="), copy=False), origin.orientation
