"""A record's image, as pixels that are cropped, scaled, padded and flipped."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import simplejpeg

from ...transforms.errors import BadRow
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.schema import Feature
from ...transforms.image import jpeg, lanczos
from ...transforms.image.geometry import Geometry, Size
from ...transforms.image.origin import TENSORFLOW_LIMIT
from ..fit_options import FitOptions
from .values import as_numpy

METHODS = ("nearest", *lanczos.METHODS)


class Fitted(NamedTuple):
    """An image's pixels, and what was done to them."""

    pixels: np.ndarray
    geometry: Geometry


def fit_image(
    image: Any, feature: Feature, options: FitOptions, draws: Sequence[float], out: np.ndarray | None
) -> Fitted:
    """Decode and fit what a field has read. The pixels are put into `out` if that is given."""
    is_colour_file = isinstance(image, ImageFile) and feature.dtype == "uint8" and feature.shape[-1] == 3
    if is_colour_file and options.method != "nearest" and (fitted := _fit_jpeg(image.data, options, draws, out)):
        return fitted
    pixels = as_numpy("image", image, feature)
    if not pixels.size:
        raise ValueError(f"its image has the shape {pixels.shape}, and so no pixels to resize")
    geometry = options.geometry(Size.of(pixels.shape), draws)
    if options.method == "nearest":
        return Fitted(_kept(geometry.move_nearest(pixels), out), geometry)
    pixels = geometry.pad(lanczos.scale(pixels, geometry, method=options.method), 0)
    if geometry.flip:
        pixels = pixels.take(range(pixels.shape[1] - 1, -1, -1), axis=1)  # This is twice as fast as a reversed view.
    return Fitted(_kept(pixels, out), geometry)


def _fit_jpeg(data: bytes, options: FitOptions, draws: Sequence[float], out: np.ndarray | None) -> Fitted | None:
    """Fit an ordinary JPEG the quick way, and return None for any other file.

    A large one is decoded at a reduced scale. One that is to be flipped is decoded as BGR, since reversing all the
    bytes of a row is many times as fast as reversing its pixels.
    """
    if not data.startswith(jpeg.MAGIC):
        return None
    try:
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(data)
        if colour_space in ("CMYK", "YCCK"):
            return None
        geometry = options.geometry(Size(height, width), draws)
        colours = "BGR" if geometry.flip else "RGB"
        spare_scale = lanczos.spare_scale(geometry)
        if spare_scale < 2:
            pixels, shrunk = simplejpeg.decode_jpeg(data, colours), 1
        else:
            origin = jpeg.open_jpeg(data, TENSORFLOW_LIMIT)
            if not isinstance(origin, jpeg.Jpeg) or origin.shape[2] != 3:
                return None
            pixels, shrunk = origin.load(spare_scale, colours)
    except (ValueError, KeyError, BadRow):
        return None
    pixels = geometry.pad(lanczos.scale(pixels, geometry, shrunk, method=options.method), 0)
    if geometry.flip:
        return Fitted(_with_rows_reversed(pixels, out), geometry)
    return Fitted(_kept(pixels, out), geometry)


def _kept(pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Return `pixels` in `out`, or else in an array of their own, which the user may write to."""
    if out is None:
        return np.require(pixels, requirements=("C_CONTIGUOUS", "WRITEABLE"))
    out[...] = pixels
    return out


def _with_rows_reversed(pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Reverse the bytes of each row, up to eight at a time."""
    if out is None:
        out = np.empty(pixels.shape, np.uint8)
    rows = pixels.reshape(len(pixels), -1)
    word_bytes = math.gcd(rows.shape[1], 8)
    out.reshape(rows.shape).view(f">u{word_bytes}")[...] = rows.view(f"<u{word_bytes}")[:, ::-1]
    return out
