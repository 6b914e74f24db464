"""Cropping and scaling pixels with the Lanczos filter.

cykooz.resizer does the work. Where it is not installed, as on Linux aarch64, Pillow does it more slowly.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from . import colour, orientation
from .geometry import Geometry, Size

try:
    import cykooz_resizer as cykooz
except ModuleNotFoundError:
    cykooz = None

_PIXEL_TYPES = {np.dtype("uint8"): "U8", np.dtype("uint16"): "U16", np.dtype("float32"): "F32"}
# Pillow's modes for 8-bit pixels, by their channels and whether the last is alpha. CMYK stands for any four.
_PILLOW_MODES = {(1, False): "L", (2, True): "LA", (3, False): "RGB", (4, False): "CMYK", (4, True): "RGBA"}


class _Crop(NamedTuple):
    """The part of an image that is scaled, in pixels and fractions of them."""

    left: float
    top: float
    width: float
    height: float


def spare_scale(geometry: Geometry) -> int:
    """Return how far a decoder may shrink the source. At twice the target, Lanczos still gives the same picture."""
    window_height, window_width = geometry.window
    return int(min(window_height / geometry.scaled.height, window_width / geometry.scaled.width) / 2)


def scale(pixels: np.ndarray, geometry: Geometry, shrunk: int = 1, *, alpha: bool = False) -> np.ndarray:
    """Crop and scale the source's `pixels`, which a decoder has already made `shrunk` times smaller.

    The result is still to be turned. In this order there is less to turn, and the ragged edge of a shrunken JPEG
    stays where it is.
    """
    if geometry.upright == geometry.window == geometry.scaled:
        return pixels
    if pixels.ndim == 2:
        return scale(pixels[..., None], geometry)[..., 0]
    height, width, channels = pixels.shape
    if channels > 4 or pixels.dtype not in _PIXEL_TYPES:
        bands = [scale(pixels[..., band].astype(np.float32), geometry) for band in range(channels)]
        return colour.rounded(np.stack(bands, -1).astype(np.float64), pixels.dtype)

    crop = None
    if shrunk > 1 or geometry.window != geometry.upright:
        crop = _crop(geometry, shrunk, height, width)
    size = geometry.scaled.turned(geometry.turn)
    if cykooz is None:
        return _scale_with_pillow(pixels, size, crop, alpha)
    return _scale_with_cykooz(pixels, size, crop, alpha)


def _scale_with_cykooz(pixels: np.ndarray, size: Size, crop: _Crop | None, alpha: bool) -> np.ndarray:
    height, width, channels = pixels.shape
    options = _cykooz_options(crop, alpha)
    if channels == 4 and pixels.dtype == np.uint8 and not alpha:
        scaled = np.empty((*size, 4), np.uint8)
        _resizer().resize_pil(_as_pillow_image(np.ascontiguousarray(pixels)), _as_pillow_image(scaled), options)
        return scaled
    type_name = _PIXEL_TYPES[pixels.dtype]
    if channels > 1:
        type_name += f"x{channels}"
    pixel_type = cykooz.PixelType[type_name]
    result = cykooz.ImageData(size.width, size.height, pixel_type)
    _resizer().resize(cykooz.ImageData(width, height, pixel_type, pixels.tobytes()), result, options)
    return np.frombuffer(result.get_buffer(), pixels.dtype).reshape(*size, channels)


@functools.lru_cache(maxsize=16)
def _cykooz_options(crop: _Crop | None, alpha: bool) -> Any:
    lanczos = cykooz.ResizeAlg.convolution(cykooz.FilterType.lanczos3)
    if crop is None:
        return cykooz.ResizeOptions(lanczos, alpha)
    return cykooz.ResizeOptions(lanczos, alpha, cykooz.CropBox(*crop))


def _scale_with_pillow(pixels: np.ndarray, size: Size, crop: _Crop | None, alpha: bool) -> np.ndarray:
    """Scale 8-bit pixels in one of Pillow's own modes, and any others as floats, one channel at a time."""
    height, width, channels = pixels.shape
    left, top, crop_width, crop_height = crop or _Crop(0, 0, width, height)
    box = (left, top, left + crop_width, top + crop_height)

    def resized(image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((size.width, size.height), Image.Resampling.LANCZOS, box))

    mode = _PILLOW_MODES.get((channels, alpha))
    if mode and pixels.dtype == np.uint8:
        return resized(Image.frombytes(mode, (width, height), pixels.tobytes())).reshape(*size, channels)

    values = pixels.astype(np.float32)
    if alpha:  # Colours are weighted by their opacity, so that those which cannot be seen do not bleed.
        values[..., :-1] *= values[..., -1:]
    scaled = np.stack([resized(Image.fromarray(values[..., band])) for band in range(channels)], -1)
    if alpha:
        weighted, opacity = scaled[..., :-1], scaled[..., -1:]
        scaled[..., :-1] = np.divide(weighted, opacity, out=np.zeros_like(weighted), where=opacity > 0)
    return colour.rounded(scaled, pixels.dtype)


def _crop(geometry: Geometry, shrunk: int, height: int, width: int) -> _Crop:
    """Find the window in pixels that are not yet turned, and that measure `height` by `width`."""
    window_height, window_width = geometry.window
    if orientation.swaps_sides(geometry.turn):
        window_height, window_width = window_width, window_height
    top = (geometry.source.height - window_height) / 2 / shrunk
    left = (geometry.source.width - window_width) / 2 / shrunk
    return _Crop(left, top, min(window_width / shrunk, width - left), min(window_height / shrunk, height - top))


@functools.cache
def _resizer() -> Any:
    return cykooz.Resizer()


def _as_pillow_image(pixels: np.ndarray) -> Image.Image:
    """Wrap the same memory as a Pillow image, which is all that the resizer takes without copying.

    CMYK is Pillow's name for four channels of which none is alpha.
    """
    image = Image.frombuffer("CMYK", (pixels.shape[1], pixels.shape[0]), pixels, "raw", "CMYK", 0, 1)
    image.readonly = False
    return image
