"""A record's image, as pixels that are cropped, scaled, padded and flipped."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import simplejpeg

from ...transforms.errors import BadRow
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.schema import PICTURE, Feature
from ...transforms.image import jpeg, lanczos
from ...transforms.image.geometry import Geometry, Size
from ..decoding import StoredImage
from ..fit_options import FitOptions
from ..request import Request
from .cache import Decoded, Entry

METHODS = ("nearest", *lanczos.METHODS)

_SHRINKS = (1, 1, 2, 2, 4, 4, 4, 4, 8)  # For each scale that could be spared, the one that a decoder has.


class ArrayFitting(NamedTuple):
    """A `Fitting` for numpy's arrays."""

    geometry: Geometry
    has_size: bool  # Without one the picture is only flipped, and its targets keep their own resolution.

    @property
    def pads(self) -> bool:
        return self.geometry.pads

    @property
    def area_scale(self) -> float:
        return float(math.prod(self.geometry.scaled) / math.prod(self.geometry.window))

    def move_pixels(self, pixels: np.ndarray, fill: int = 0) -> np.ndarray:
        if not self.has_size:
            return self.if_flipped(pixels, lambda: pixels[:, ::-1])
        return self.geometry.for_source(Size.of(pixels.shape)).move_nearest(pixels, fill)

    def move_aligned(self, pixels: np.ndarray, feature: Feature, request: Request) -> np.ndarray:
        if not self.has_size:
            return self.move_pixels(pixels)
        geometry = self.geometry.magnified(feature.scale)
        return _moved(pixels, geometry, request.fit.method if feature.aligned == PICTURE else "nearest")

    def move_masks(self, masks: np.ndarray) -> np.ndarray:
        return np.array(list(map(self.move_pixels, masks)), np.uint8).reshape(len(masks), *self.geometry.canvas)

    def place_points(self, points: np.ndarray) -> np.ndarray:
        geometry = self.geometry._replace(flip=False)
        return (geometry.move_points(points * geometry.source) / geometry.canvas).astype(np.float32)

    def if_flipped(self, value: np.ndarray, flipped: Callable[[], np.ndarray]) -> np.ndarray:
        return flipped() if self.geometry.flip else value


def fit_image(
    pixels: np.ndarray, options: FitOptions, draws: Sequence[float], out: np.ndarray | None
) -> tuple[np.ndarray, Geometry]:
    """Fit an image. Return its pixels, in `out` if that is given, and what was done."""
    if not pixels.size:
        raise ValueError(f"its image has the shape {pixels.shape}, and so no pixels to resize")
    geometry = options.geometry(Size.of(pixels.shape), draws)
    return in_own_array(_moved(pixels, geometry, options.method), out), geometry


def _moved(pixels: np.ndarray, geometry: Geometry, method: str) -> np.ndarray:
    if method == "nearest":
        return geometry.move_nearest(pixels)
    pixels = geometry.pad(lanczos.scale(pixels, geometry, method=method), 0)
    return _mirrored(pixels, None) if geometry.flip else pixels


class PlannedJpeg(NamedTuple):
    """An ordinary colour JPEG whose geometry is known from its header, which allows a quicker way than `fit_image`.

    A large one is decoded at a reduced scale, and none further down than its window. One that is to be flipped is
    decoded as BGR, since reversing all the bytes of a row is many times as fast as reversing its pixels.
    """

    data: bytes
    geometry: Geometry
    method: str
    shrink: int  # How many times smaller the decoder may make it: 1, 2, 4 or 8.

    @classmethod
    def of(
        cls, image: StoredImage, feature: Feature, options: FitOptions, draws: Sequence[float]
    ) -> "PlannedJpeg | None":
        """Plan the work on what a field has read. Return None for any other image."""
        if not isinstance(image, ImageFile) or not image.data.startswith(jpeg.MAGIC):
            return None
        if feature.dtype != "uint8" or feature.shape[-1] != 3 or options.method == "nearest":
            return None
        try:
            height, width, colour_space, _ = simplejpeg.decode_jpeg_header(image.data)
        except (ValueError, KeyError):
            return None
        if colour_space in ("CMYK", "YCCK"):
            return None
        geometry = options.geometry(Size(height, width), draws)
        return cls(image.data, geometry, options.method, _SHRINKS[min(8, lanczos.spare_scale(geometry))])

    def fit(self, out: np.ndarray | None, cached: Entry | None) -> np.ndarray | None:
        """Return the pixels that `fit_image` would, or None if the strict decoder objects, for a milder to judge."""
        geometry = self.geometry
        try:
            if cached and (whole := cached.decoded(self.shrink, self._decode, self._decoded_bytes)):
                pixels = self._scaled(*whole)
                return _mirrored(pixels, out) if geometry.flip else in_own_array(pixels, out)
            pixels = self._scaled(*self._decode_enough("BGR" if geometry.flip else "RGB"))
        except (ValueError, BadRow):
            return None
        return _with_rows_reversed(pixels, out) if geometry.flip else in_own_array(pixels, out)

    @property
    def _decoded_bytes(self) -> int:
        return 3 * math.prod(self.geometry.source) // self.shrink**2

    def _decode(self, colours: str = "RGB") -> Decoded:
        if self.shrink > 1 and (origin := jpeg.open_to_shrink(self.data)):
            return origin.load(self.shrink, colours)
        return simplejpeg.decode_jpeg(self.data, colours), 1

    def _decode_enough(self, colours: str) -> Decoded:
        geometry = self.geometry
        if self.shrink > 1 or not geometry.corner:
            return self._decode(colours)
        return jpeg.top_rows(self.data, geometry.source, int(geometry.corner[0] + geometry.window[0]), colours), 1

    def _scaled(self, pixels: np.ndarray, shrunk: int) -> np.ndarray:
        geometry = self.geometry
        if shrunk > 1 or not geometry.corner:
            return geometry.pad(lanczos.scale(pixels, geometry, shrunk, method=self.method), 0)
        top, left, height, width = map(int, (*geometry.corner, *geometry.window))
        window = pixels[top : top + height, left : left + width]
        return window if geometry.window == geometry.scaled else lanczos.stretch(window, geometry.scaled, self.method)


def in_own_array(pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Return `pixels` in `out`, or else in an array of their own, which the user may write to."""
    if out is None:
        return np.require(pixels, requirements=("C_CONTIGUOUS", "WRITEABLE"))
    out[...] = pixels
    return out


def _mirrored(pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Reverse the pixels of each row. One channel at a time is several times as fast as a reversed view."""
    if out is None:
        out = np.empty(pixels.shape, pixels.dtype)
    for channel in np.ndindex(pixels.shape[2:]):
        out[:, :, *channel] = pixels[:, ::-1, *channel]
    return out


def _with_rows_reversed(pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Reverse the bytes of each row, up to eight at a time."""
    if out is None:
        out = np.empty(pixels.shape, np.uint8)
    rows = pixels.reshape(len(pixels), -1)
    word_bytes = math.gcd(rows.shape[1], 8)
    out.reshape(rows.shape).view(f">u{word_bytes}")[...] = rows.view(f"<u{word_bytes}")[:, ::-1]
    return out
