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
from ..decoding import StoredImage, as_numpy
from ..fit_options import FitOptions
from ..request import Request

METHODS = ("nearest", *lanczos.METHODS)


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
    image: StoredImage, feature: Feature, options: FitOptions, draws: Sequence[float], out: np.ndarray | None
) -> tuple[np.ndarray, Geometry]:
    """Decode and fit what a field has read. Return the pixels, in `out` if that is given, and what was done."""
    pixels = as_numpy("image", image, feature)
    if not pixels.size:
        raise ValueError(f"its image has the shape {pixels.shape}, and so no pixels to resize")
    geometry = options.geometry(Size.of(pixels.shape), draws)
    return _kept(_moved(pixels, geometry, options.method), out), geometry


def _moved(pixels: np.ndarray, geometry: Geometry, method: str) -> np.ndarray:
    if method == "nearest":
        return geometry.move_nearest(pixels)
    pixels = geometry.pad(lanczos.scale(pixels, geometry, method=method), 0)
    if geometry.flip:
        pixels = pixels.take(range(pixels.shape[1] - 1, -1, -1), axis=1)  # This is twice as fast as a reversed view.
    return pixels


class PlannedJpeg(NamedTuple):
    """An ordinary colour JPEG whose geometry is known from its header, which allows a quicker way than `fit_image`.

    A large one is decoded at a reduced scale. One that is to be flipped is decoded as BGR, since reversing all the
    bytes of a row is many times as fast as reversing its pixels.
    """

    data: bytes
    geometry: Geometry
    method: str
    spare_scale: int
    window: tuple[slice, slice] | None  # If cutting that out, and stretching it, is all that there is to do.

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
        spare_scale = lanczos.spare_scale(geometry)
        window = geometry.source_slices if geometry.corner and spare_scale < 2 else None
        return cls(image.data, geometry, options.method, spare_scale, window)

    def fit(self, out: np.ndarray | None) -> np.ndarray | None:
        """Return the pixels that `fit_image` would, or None if the strict decoder objects, for a milder to judge."""
        geometry = self.geometry
        colours = "BGR" if geometry.flip else "RGB"
        try:
            if self.window:
                pixels = simplejpeg.decode_jpeg(self.data, colours)[self.window]
                if geometry.window != geometry.scaled:
                    pixels = lanczos.stretch(pixels, geometry.scaled, self.method)
            else:
                pixels, shrunk = self._decode_shrunken(colours)
                pixels = geometry.pad(lanczos.scale(pixels, geometry, shrunk, method=self.method), 0)
        except (ValueError, BadRow):
            return None
        return _with_rows_reversed(pixels, out) if geometry.flip else _kept(pixels, out)

    def _decode_shrunken(self, colours: str) -> tuple[np.ndarray, int]:
        """Return the pixels, and how many times smaller than the picture they are."""
        if self.spare_scale >= 2 and (origin := jpeg.open_to_shrink(self.data)):
            return origin.load(self.spare_scale, colours)
        return simplejpeg.decode_jpeg(self.data, colours), 1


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
