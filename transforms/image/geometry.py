"""Resizing, cropping and padding, for pictures and their masks alike."""

import functools
from typing import NamedTuple

import numpy as np
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer
from PIL import Image

from . import colour
from .options import Frame

_PIXEL_TYPES = {np.dtype("uint8"): "U8", np.dtype("uint16"): "U16", np.dtype("float32"): "F32"}
_LANCZOS = ResizeAlg.convolution(FilterType.lanczos3)
_WHOLE = {alpha: ResizeOptions(_LANCZOS, alpha) for alpha in (False, True)}  # Making these for each image costs 2%.


class Size(NamedTuple):
    height: int
    width: int


class Fit(NamedTuple):
    """A centred `window` of the source is scaled to `scaled`, then padded to `canvas`."""

    window: tuple[float, float]
    scaled: Size
    canvas: Size

    def transposed(self) -> "Fit":
        return Fit(self.window[::-1], Size(*self.scaled[::-1]), Size(*self.canvas[::-1]))

    def spare_scale(self) -> int:
        """How far a decoder may shrink the source. At twice the target, Lanczos still gives the same picture."""
        return int(min(self.window[0] / self.scaled.height, self.window[1] / self.scaled.width) / 2)


def shorter_side(size: Size, target: int) -> Size:
    """Scale `size` so that its shorter side is `target`."""
    short = min(size)
    # Rounds down. Stored sizes are part of the format, so the rounding must not change.
    return Size(size.height * target // short, size.width * target // short)


def fit(size: Size, frame: Frame) -> Fit:
    if frame.resize:
        scaled = shorter_side(size, frame.resize)
        return Fit(size, scaled, scaled)
    canvas = Size(*frame.size)
    scales = (canvas.height / size.height, canvas.width / size.width)
    if frame.fit == "crop":
        window = (min(size.height, canvas.height / max(scales)), min(size.width, canvas.width / max(scales)))
        return Fit(window, canvas, canvas)
    if frame.fit == "pad":
        return Fit(size, Size(*(max(1, round(side * min(scales))) for side in size)), canvas)
    return Fit(size, canvas, canvas)


@functools.cache
def _resizer() -> Resizer:
    return Resizer()


def lanczos(pixels: np.ndarray, size: Size, how: Fit, shrunk: int = 1, *, alpha: bool = False) -> np.ndarray:
    """Scale a source of `size`, whose `pixels` a decoder has already made `shrunk` times smaller."""
    if how.window == how.scaled == size:
        return pixels
    if pixels.ndim == 2:
        return lanczos(pixels[..., None], size, how)[..., 0]
    height, width, channels = pixels.shape
    if channels > 4 or pixels.dtype not in _PIXEL_TYPES:
        bands = [lanczos(pixels[..., band].astype(np.float32), size, how) for band in range(channels)]
        return colour.rounded(np.stack(bands, -1).astype(np.float64), pixels.dtype)

    options = _WHOLE[alpha]
    if shrunk > 1 or how.window != size:
        top, left = ((side - window) / 2 / shrunk for side, window in zip(size, how.window, strict=True))
        box = CropBox(left, top, min(how.window[1] / shrunk, width - left), min(how.window[0] / shrunk, height - top))
        options = ResizeOptions(_LANCZOS, alpha, box)
    if channels == 4 and pixels.dtype == np.uint8 and not alpha:
        scaled = np.empty((*how.scaled, 4), np.uint8)
        _resizer().resize_pil(_lent(np.ascontiguousarray(pixels)), _lent(scaled), options)
        return scaled
    kind = PixelType[_PIXEL_TYPES[pixels.dtype] + (f"x{channels}" if channels > 1 else "")]
    result = ImageData(how.scaled.width, how.scaled.height, kind)
    _resizer().resize(ImageData(width, height, kind, pixels.tobytes()), result, options)
    return np.frombuffer(result.get_buffer(), pixels.dtype).reshape(*how.scaled, channels)


def _lent(pixels: np.ndarray) -> Image.Image:
    """The same memory as a Pillow image, which is all that the resizer takes without copying.

    CMYK is Pillow's name for four channels of which none is alpha.
    """
    image = Image.frombuffer("CMYK", (pixels.shape[1], pixels.shape[0]), pixels, "raw", "CMYK", 0, 1)
    image.readonly = False
    return image


def pad(pixels: np.ndarray, frame: Frame, canvas: Size, value: np.ndarray | int) -> np.ndarray:
    height, width = pixels.shape[:2]
    if (height, width) == canvas:
        return pixels
    top, left = (canvas.height - height) // 2, 0 if frame.align == "left" else (canvas.width - width) // 2
    padded = np.full((*canvas, *pixels.shape[2:]), value, pixels.dtype)
    padded[top : top + height, left : left + width] = pixels
    return padded


def fit_mask(mask: np.ndarray, frame: Frame) -> np.ndarray:
    """By nearest neighbour, so that no class is invented. Padding is class 0."""
    size = Size(*mask.shape[:2])
    how = fit(size, frame)
    rows, columns = (
        ((side - window) / 2 + (np.arange(count) + 0.5) * window / count).astype(int)
        for side, window, count in zip(size, how.window, how.scaled, strict=True)
    )
    return pad(mask[rows][:, columns], frame, how.canvas, 0)
