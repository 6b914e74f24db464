"""File bytes to a picture or a mask. The bytes say what a file is; its extension never does."""

import numpy as np

from ..errors import BadRow
from . import arrays, jpeg, orientation, pillow, png
from .options import Decoding
from .origin import Origin
from .picture import Picture

_INDEX_MODES = ("1", "L", "P", "PA", "I", "I;16", "I;16B", "I;16L")


def open_picture(data: bytes, options: Decoding) -> Picture:
    if data.startswith(jpeg.MAGIC):
        origin = jpeg.open_jpeg(data, options.max_pixels)
    elif data.startswith(png.MAGIC):
        origin = png.open_png(data, options.max_pixels)
    elif data.startswith(arrays.MAGIC):
        array = arrays.open_array(data)
        if array.ndim == 0 or array.size == 0:
            raise BadRow("empty array", f"Its shape is {array.shape}. Replace or remove it.")
        origin = Origin(array.shape, array.dtype.name, "npy", is_array=True, pixels=array)
    elif not data:
        raise BadRow("empty file", "It has no bytes. Replace or remove it.")
    else:
        origin = pillow.open_any(data, options.max_pixels)
    return Picture(origin, origin.orientation if options.exif == "apply" else 1)


def mask_indices(data: bytes, max_pixels: int) -> tuple[np.ndarray, int]:
    """A mask's class indices as height x width, and the orientation that its own file asks for."""
    if data.startswith(arrays.MAGIC):
        indices = arrays.open_array(data)
        indices = indices[..., 0] if indices.ndim == 3 and indices.shape[2] == 1 else indices
        if indices.ndim != 2:
            raise BadRow("mask is not a plane", f"Its shape is {indices.shape}. Save one class index for each pixel.")
        return indices, 1

    checked = open_picture(data, Decoding(max_pixels=max_pixels)).origin
    checked.check()
    with pillow.opened(data, max_pixels) as image:
        if image.mode not in _INDEX_MODES:
            raise BadRow("mask in colours", f"It is {image.mode}. Save class indices as a grey or palette image.")
        indices = np.asarray(image.getchannel(0) if image.mode == "PA" else image)
        if image.format == "TIFF":
            indices = orientation.undo(indices, checked.orientation)
        elif image.format == "PNG" and image.mode == "L":
            indices = indices // (255 // (2 ** data[24] - 1))  # Pillow spreads 2 and 4 bits over 0 to 255.
    if indices.dtype == bool:
        return (indices != 0).astype(np.uint8), checked.orientation
    return indices.astype(indices.dtype.newbyteorder("="), copy=False), checked.orientation


def open_mask(data: bytes, picture: Picture, options: Decoding) -> np.ndarray:
    """The mask of `picture`, turned as it is, as height x width x 1."""
    try:
        indices, turn = mask_indices(data, options.max_pixels)
    except BadRow as fault:
        raise (fault if "mask" in fault.reason else BadRow(f"{fault.reason} as mask", fault.detail)) from None
    if turn != 1 and options.exif == "apply":
        indices = orientation.apply(indices, turn)
    elif indices.shape == picture.origin.shape[:2]:  # Otherwise it may have been drawn on the upright picture.
        indices = orientation.apply(indices, picture.orientation)
    if indices.shape != picture.shape[:2]:
        sizes = ["x".join(map(str, shape[:2])) for shape in (indices.shape, picture.shape)]
        raise BadRow("mask of another size", f"The mask is {sizes[0]} and its image {sizes[1]}. Make them the same.")
    fitted = arrays.cast(indices, options.mask_dtype or indices.dtype.name)
    if fitted is None:
        raise BadRow("mask does not fit its type", f"Its values exceed {options.mask_dtype}. Set a wider --mask-dtype.")
    return fitted[..., None]
