"""Cropping and scaling pixels with the Lanczos filter, or with another that a reader asks for.

cykooz.resizer does the work. It has no wheel for Linux aarch64, so there Pillow does it, more slowly.
"""

import functools
import threading
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from . import depth, orientation
from .geometry import Geometry, Size

try:
    import cykooz_resizer as cykooz
except ModuleNotFoundError:
    cykooz = None

_PIXEL_TYPES = {np.dtype("uint8"): "U8", np.dtype("uint16"): "U16", np.dtype("float32"): "F32"}
# Pillow's modes for 8-bit pixels, by their channels and whether the last is alpha. CMYK stands for any four.
_PILLOW_MODES = {(1, False): "L", (2, True): "LA", (3, False): "RGB", (4, False): "CMYK", (4, True): "RGBA"}


class _Filter(NamedTuple):
    """What each of the two libraries calls a filter."""

    cykooz: str
    pillow: Image.Resampling | None = None


# By the names that TensorFlow gives them.
_FILTERS = {
    "bilinear": _Filter("bilinear", Image.Resampling.BILINEAR),
    "bicubic": _Filter("catmull_rom", Image.Resampling.BICUBIC),
    "area": _Filter("box", Image.Resampling.BOX),
    "lanczos3": _Filter("lanczos3", Image.Resampling.LANCZOS),
    "gaussian": _Filter("gaussian"),
    "mitchellcubic": _Filter("mitchell"),
}
METHODS = tuple(name for name, filter in _FILTERS.items() if cykooz or filter.pillow)

_MOST_PIXELS_KEPT = 1 << 19
_of_this_thread = threading.local()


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


def scale(
    pixels: np.ndarray, geometry: Geometry, shrunk: int = 1, *, alpha: bool = False, method: str = "lanczos3"
) -> np.ndarray:
    """Crop and scale the source's `pixels`, which a decoder has already made `shrunk` times smaller.

    The result is still to be turned. In this order there is less to turn, and the ragged edge of a shrunken JPEG
    stays where it is.
    """
    crop = None
    if geometry.corner and shrunk == 1:
        pixels = pixels[geometry.source_slices]
    elif shrunk > 1 or geometry.window != geometry.upright:
        crop = _crop(geometry, shrunk, *pixels.shape[:2])
    size = geometry.scaled.turned(geometry.turn)
    if crop is None and pixels.shape[:2] == size:
        return pixels
    return _resample(pixels, size, crop, alpha, method)


def stretch(pixels: np.ndarray, size: Size, method: str) -> np.ndarray:
    """Scale all of `pixels` to `size`."""
    return _resample(pixels, size, None, False, method)


def _resample(pixels: np.ndarray, size: Size, crop: _Crop | None, alpha: bool, method: str) -> np.ndarray:
    if pixels.ndim == 2:
        return _resample(pixels[..., None], size, crop, False, method)[..., 0]
    channels = pixels.shape[2]
    if channels > 4 or pixels.dtype not in _PIXEL_TYPES:
        bands = [_resample(pixels[..., band].astype(np.float32), size, crop, False, method) for band in range(channels)]
        return depth.rounded(np.stack(bands, -1).astype(np.float64), pixels.dtype)
    if cykooz is None:
        return _scale_with_pillow(pixels, size, crop, alpha, method)
    return _scale_with_cykooz(pixels, size, crop, alpha, method)


def _scale_with_cykooz(pixels: np.ndarray, size: Size, crop: _Crop | None, alpha: bool, method: str) -> np.ndarray:
    height, width, channels = pixels.shape
    options = _cykooz_options(crop, alpha, method)
    if channels == 4 and pixels.dtype == np.uint8 and not alpha:
        scaled = np.empty((*size, 4), np.uint8)
        _resizer().resize_pil(_as_pillow_image(np.ascontiguousarray(pixels)), _as_pillow_image(scaled), options)
        return scaled
    pixel_type = _pixel_type(pixels.dtype, channels)
    result = _room_for(size, pixel_type)
    _resizer().resize(cykooz.ImageData(width, height, pixel_type, pixels.tobytes()), result, options)
    return np.frombuffer(result.get_buffer(), pixels.dtype).reshape(*size, channels)


@functools.cache
def _pixel_type(dtype: np.dtype, channels: int) -> Any:
    return cykooz.PixelType[_PIXEL_TYPES[dtype] + (f"x{channels}" if channels > 1 else "")]


def _room_for(size: Size, pixel_type: Any) -> Any:
    """Return an image to scale into. Each thread keeps its last small one, as a loader asks for one size throughout."""
    if getattr(_of_this_thread, "form", None) == (size, pixel_type):
        return _of_this_thread.room
    room = cykooz.ImageData(size.width, size.height, pixel_type)
    if size.height * size.width <= _MOST_PIXELS_KEPT:
        _of_this_thread.form, _of_this_thread.room = (size, pixel_type), room
    return room


@functools.lru_cache(maxsize=16)
def _cykooz_options(crop: _Crop | None, alpha: bool, method: str) -> Any:
    algorithm = cykooz.ResizeAlg.convolution(cykooz.FilterType[_FILTERS[method].cykooz])
    if crop is None:
        return cykooz.ResizeOptions(algorithm, alpha)
    return cykooz.ResizeOptions(algorithm, alpha, cykooz.CropBox(*crop))


def _scale_with_pillow(pixels: np.ndarray, size: Size, crop: _Crop | None, alpha: bool, method: str) -> np.ndarray:
    """Scale 8-bit pixels in one of Pillow's own modes, and any others as floats, one channel at a time."""
    height, width, channels = pixels.shape
    left, top, crop_width, crop_height = crop or _Crop(0, 0, width, height)
    box = (left, top, left + crop_width, top + crop_height)

    def resized(image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((size.width, size.height), _FILTERS[method].pillow, box))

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
    return depth.rounded(scaled, pixels.dtype)


def _crop(geometry: Geometry, shrunk: int, height: int, width: int) -> _Crop:
    """Find the window in pixels that are not yet turned, and that measure `height` by `width`."""
    window_height, window_width = geometry.window
    if orientation.swaps_sides(geometry.turn):
        window_height, window_width = window_width, window_height
    top, left = geometry.source_corner
    top, left = top / shrunk, left / shrunk
    return _Crop(left, top, min(window_width / shrunk, width - left), min(window_height / shrunk, height - top))


def _resizer() -> Any:
    """Return this thread's resizer. One that is shared would serve a single thread at a time."""
    if not hasattr(_of_this_thread, "resizer"):
        _of_this_thread.resizer = cykooz.Resizer()
    return _of_this_thread.resizer


def _as_pillow_image(pixels: np.ndarray) -> Image.Image:
    """Wrap the same memory as a Pillow image, which is all that the resizer takes without copying.

    CMYK is Pillow's name for four channels of which none is alpha.
    """
    image = Image.frombuffer("CMYK", (pixels.shape[1], pixels.shape[0]), pixels, "raw", "CMYK", 0, 1)
    image.readonly = False
    return image
