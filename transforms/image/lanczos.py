"""Cropping and scaling pixels with the Lanczos filter."""

import functools

import numpy as np
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer
from PIL import Image

from . import colour, orientation
from .geometry import Geometry

_PIXEL_TYPES = {np.dtype("uint8"): "U8", np.dtype("uint16"): "U16", np.dtype("float32"): "F32"}
_LANCZOS = ResizeAlg.convolution(FilterType.lanczos3)
_UNCROPPED = {alpha: ResizeOptions(_LANCZOS, alpha) for alpha in (False, True)}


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

    options = _UNCROPPED[alpha]
    if shrunk > 1 or geometry.window != geometry.upright:
        options = ResizeOptions(_LANCZOS, alpha, _crop_box(geometry, shrunk, height, width))
    size = geometry.scaled.turned(geometry.turn)
    if channels == 4 and pixels.dtype == np.uint8 and not alpha:
        scaled = np.empty((*size, 4), np.uint8)
        _resizer().resize_pil(_as_pillow_image(np.ascontiguousarray(pixels)), _as_pillow_image(scaled), options)
        return scaled
    pixel_type = PixelType[_PIXEL_TYPES[pixels.dtype] + (f"x{channels}" if channels > 1 else "")]
    result = ImageData(size.width, size.height, pixel_type)
    _resizer().resize(ImageData(width, height, pixel_type, pixels.tobytes()), result, options)
    return np.frombuffer(result.get_buffer(), pixels.dtype).reshape(*size, channels)


def _crop_box(geometry: Geometry, shrunk: int, height: int, width: int) -> CropBox:
    """Find the window in pixels that are not yet turned, and that measure `height` by `width`."""
    window_height, window_width = geometry.window
    if orientation.swaps_sides(geometry.turn):
        window_height, window_width = window_width, window_height
    top = (geometry.source.height - window_height) / 2 / shrunk
    left = (geometry.source.width - window_width) / 2 / shrunk
    return CropBox(left, top, min(window_width / shrunk, width - left), min(window_height / shrunk, height - top))


@functools.cache
def _resizer() -> Resizer:
    return Resizer()


def _as_pillow_image(pixels: np.ndarray) -> Image.Image:
    """Wrap the same memory as a Pillow image, which is all that the resizer takes without copying.

    CMYK is Pillow's name for four channels of which none is alpha.
    """
    image = Image.frombuffer("CMYK", (pixels.shape[1], pixels.shape[0]), pixels, "raw", "CMYK", 0, 1)
    image.readonly = False
    return image
