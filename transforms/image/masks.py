"""A mask's file to the values or colours that it holds, exactly as they are stored."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from ..errors import BadRow
from . import arrays, doubts, orientation, pillow, png, tiff_pages
from .decode import open_picture
from .origin import Bands, decoder_fault

BLACK_AND_WHITE = np.array([[0, 0, 0], [255, 255, 255]], np.uint8)

_INDEX_MODES = ("1", "L", "P", "PA", "I", "I;16", "I;16B", "I;16L")
_PNG_BIT_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # Their offsets in the file.
_GREY, _PALETTE = b"\0", b"\3"  # Two of the colour types.


class MaskFile(NamedTuple):
    """What a mask's file holds. Its pixels have one channel, unless some are in colours: then they have three."""

    pixels: np.ndarray
    palette: np.ndarray | None = None  # The red, green and blue of each index, if the pixels are indices.
    turn: int = 1  # The orientation that its own metadata asks for.
    lossy: bool = False

    @property
    def in_colours(self) -> bool:
        """Whether the pixels are red, green and blue."""
        return self.pixels.shape[2] == 3

    @classmethod
    def of(cls, array: np.ndarray) -> "MaskFile":
        """Take an array that is a plane, or an RGB picture."""
        if array.shape[2:] == (3,) and array.dtype == np.uint8:
            return cls(_grey_if_it_is(array))
        return cls(as_plane(array))


def as_plane(value: np.ndarray | Image.Image) -> np.ndarray:
    """Return class indices as height x width x 1. A user's DoFn may give height x width, or a Pillow image."""
    indices = np.asarray(value)
    if indices.ndim == 2:
        indices = indices[..., None]
    if indices.shape[2:] != (1,):
        raise BadRow("mask is not a plane", f"Its shape is {indices.shape}. Save one class index for each pixel.")
    return indices.astype(np.uint8) if indices.dtype == bool else indices


def open_mask(data: bytes, max_pixels: int, frame: int | None = None) -> MaskFile:
    """Open an image or a .npy array as a mask. `frame` chooses among the pages of a stack."""
    if data.startswith(arrays.MAGIC):
        return MaskFile.of(arrays.open_array(data))

    origin = open_picture(data, max_pixels, upright=False).origin
    if origin.frames == 1:
        frame = 0  # One mask may serve all the pages of its picture.
    elif frame is None:
        raise doubts.stack(origin.frames)
    elif frame:
        origin = open_picture(data, max_pixels, upright=False, frame=frame).origin
    if isinstance(origin, Bands) and (origin.has_extra_data or not origin.picture):
        raise BadRow("too many bands", f"The TIFF has {origin.shape[2]}. Save one class index for each pixel.")
    origin = origin.as_picture()
    origin.check()
    with pillow.opened(data, max_pixels) as image:
        if image.format == "TIFF":
            pillow.seek(image, tiff_pages.picture_pages(data)[frame], max_pixels)
        if image.mode in _INDEX_MODES:
            indices = _indices(image, data, origin.orientation)
            return MaskFile(indices, _palette(image), origin.orientation, origin.lossy)
    pixels, _ = origin.load()
    if pixels.dtype.kind == "f":
        raise BadRow("mask of floats", "Save class indices as an 8-bit or 16-bit image, or as a .npy array.")
    return MaskFile(_grey_if_it_is(_without_alpha(pixels)), None, origin.orientation, origin.lossy)


def png_indices(data: bytes, max_pixels: int) -> np.ndarray | None:
    """Return the pixels that `open_mask` would for a grey or palette PNG, and None for any other file.

    Threads may call this. `open_mask` changes the warning filters and Pillow's limit, which all threads share.
    """
    if not data.startswith(png.MAGIC) or data[_PNG_COLOUR_TYPE : _PNG_COLOUR_TYPE + 1] not in (_GREY, _PALETTE):
        return None
    origin = png.open_png(data, max_pixels)
    if data.startswith(_GREY, _PNG_COLOUR_TYPE) and data[_PNG_BIT_DEPTH] >= 8:
        return origin.load()[0][..., :1]
    try:
        with PngImageFile(io.BytesIO(origin.portable or data)) as image:
            return _indices(image, data, 1)
    except (OSError, SyntaxError, ValueError) as error:
        raise decoder_fault(error) from error


def runs(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value and the length of each run of equal pixels. A mask has far fewer runs than pixels to sort."""
    flat = plane.ravel()
    starts = np.flatnonzero(np.concatenate([[flat.size > 0], flat[1:] != flat[:-1]]))
    return flat[starts], np.diff(starts, append=flat.size)


def count_pixels(plane: np.ndarray) -> dict[int, int]:
    """Return the number of pixels that have each value."""
    values, lengths = runs(plane)
    distinct, positions = np.unique(values, return_inverse=True)
    counts = np.bincount(positions, lengths).astype(np.int64)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _indices(image: Image.Image, data: bytes, turn: int) -> np.ndarray:
    indices = np.asarray(image.getchannel(0) if image.mode == "PA" else image)
    if image.format == "TIFF":  # Pillow has turned it already.
        indices = orientation.undo(indices, turn)
    elif image.format == "PNG" and image.mode == "L":  # Pillow spreads 2 and 4 bits over 0 to 255.
        indices = indices // (255 // (2 ** data[_PNG_BIT_DEPTH] - 1))
    if indices.dtype == bool:
        return as_plane(indices != 0)
    return as_plane(indices.astype(indices.dtype.newbyteorder("="), copy=False))


def _palette(image: Image.Image) -> np.ndarray | None:
    if image.mode == "1":
        return BLACK_AND_WHITE
    if image.mode not in ("P", "PA"):
        return None
    levels = bytes(image.getpalette() or ()).ljust(3 * 256, b"\0")
    return np.frombuffer(levels, np.uint8).reshape(-1, 3)


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    """Drop an alpha channel, unless nothing else tells the pixels apart."""
    if pixels.shape[2] in (1, 3):
        return pixels
    colours, alpha = pixels[..., :-1], pixels[..., -1]
    if alpha.min() != alpha.max() and (colours == colours[0, 0]).all():
        raise BadRow("mask in its alpha channel", "Only its transparency varies. Save that channel as a grey image.")
    return colours


def _grey_if_it_is(pixels: np.ndarray) -> np.ndarray:
    """Return one channel if all are equal, and else 8-bit colours."""
    first = pixels[..., :1]
    if (pixels == first).all():
        return np.ascontiguousarray(first)
    return (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
