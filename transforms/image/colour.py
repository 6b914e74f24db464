"""Giving pixels their channels, their sample type and their colour space."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import BadRow
from . import arrays, depth, profiles
from .depth import Range, full_scale, rounded
from .origin import CLIPPED, Origin

WHITE = (255, 255, 255)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601, as in Pillow and TensorFlow.
_NAMES = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}


class Colour(NamedTuple):
    """What a pixel is to hold. With None, a picture gets 3 channels or uint8, and an array stays as it is."""

    channels: int | str | None
    dtype: str | None
    background: tuple[int, ...] | None = None  # What lies under transparency. It is white unless it is stated.
    to_srgb: bool | None = False  # With None, only a profile that is far from sRGB is applied.
    range: Range = None
    uses_full_scale: bool = False  # Whether the source's pictures do, so that a dark one among them is just dark.


def has_alpha(channels: int) -> bool:
    """Whether the last of a picture's channels is its opacity."""
    return channels % 2 == 0


def colours_of(pixels: np.ndarray, origin: Origin) -> np.ndarray:
    """Return the pixels of `origin` without their alpha."""
    return pixels[..., :-1] if origin.has_alpha else pixels


def is_met(origin: Origin, colour: Colour) -> bool:
    """Whether `origin` plainly is what `colour` asks for, as most pictures are."""
    has_the_type = origin.shape[2:] == (colour.channels or 3,) and origin.dtype == (colour.dtype or "uint8")
    return has_the_type and not (_is_windowed(origin, colour) or profiles.is_applied(origin, colour.to_srgb))


def _is_windowed(origin: Origin, colour: Colour) -> bool:
    return isinstance(colour.range, tuple) and origin.dtype != "uint8" and not origin.is_array


def shape_and_dtype(origin: Origin, colour: Colour) -> tuple[tuple[int, ...], str]:
    """Return the shape and dtype that `normalise` will give, without touching a pixel."""
    channels: Any = colour.channels or ("keep" if origin.is_array else 3)
    dtype = colour.dtype or ("keep" if origin.is_array else "uint8")
    if dtype == "keep":
        dtype = origin.dtype
    if "complex" in origin.dtype and dtype != origin.dtype and not origin.is_array:
        raise BadRow("complex values", "A picture has none. Keep them with --dtype keep --layout tensor-example.")
    if channels != "keep":
        if len(origin.shape) not in (2, 3) or origin.shape[2:] > (4,):
            raise BadRow("array has other channels", f"Its shape is {origin.shape}. Leave out --channels.")
        shape = (*origin.shape[:2], channels)
    elif origin.shape[2:] == (2,) and origin.has_alpha:
        shape = (*origin.shape[:2], 4)  # TensorFlow's decoders cannot be asked for two channels.
    else:
        shape = origin.shape
    return shape, dtype


def changes(origin: Origin, colour: Colour, shape: tuple[int, ...], dtype: str) -> set[str]:
    """Name what `normalise` does to reach `shape` and `dtype`, for the summary."""
    found = set()
    if shape[2:] != origin.shape[2:]:
        before, after = (*origin.shape, 1)[2], shape[2]
        if has_alpha(before) and not has_alpha(after):
            found.add("transparency flattened")
        else:
            found.add(f"{_NAMES[before]} to {_NAMES[after]}")
    if dtype != origin.dtype:
        found.add(f"{origin.dtype} to {dtype}")
    if _is_windowed(origin, colour):
        found.add("scaled from the range")
    if profiles.is_applied(origin, colour.to_srgb):
        found.add("colour profile applied")
    return found


def normalise(pixels: np.ndarray, origin: Origin, colour: Colour) -> np.ndarray:
    """Give the pixels of `origin` the profile, dtype and channels that `colour` asks for."""
    shape, dtype = shape_and_dtype(origin, colour)
    if _is_windowed(origin, colour):
        pixels = _windowed(pixels, origin, colour)
    if profiles.is_applied(origin, colour.to_srgb):
        pixels = profiles.to_srgb(pixels, origin)
    if origin.is_array:
        cast = arrays.cast(pixels, dtype)
        if cast is None:
            raise BadRow("array does not fit its type", f"Arrays are never rescaled, and {dtype} cannot hold this one.")
        pixels = cast
    else:
        pixels = depth.rescale(pixels, dtype, colour.range)
    if shape[2:] != pixels.shape[2:]:
        pixels = _with_channels(np.atleast_3d(pixels), shape[2], colour.background or WHITE)
    return pixels


def _windowed(pixels: np.ndarray, origin: Origin, colour: Colour) -> np.ndarray:
    """Return floats that run from 0 to 1 over the stated range, which is in the file's own values."""
    assert isinstance(colour.range, tuple)
    low, high = colour.range
    if origin.stated_white:
        low, high = (value * full_scale(pixels.dtype) / origin.stated_white for value in (low, high))
    colours = colours_of(pixels, origin)
    if not low <= colours.min() <= colours.max() <= high:
        origin.changes.add(CLIPPED)
    shares = depth.window(colours, low, high)
    if origin.has_alpha:
        return np.dstack([shares, depth.window(pixels[..., -1:], 0, full_scale(pixels.dtype))])
    return shares


def fill(background: tuple[int, ...], channels: int, dtype: np.dtype) -> np.ndarray:
    """Return one opaque pixel of the background colour."""
    rgb = np.array(background) * (full_scale(dtype) / 255)
    levels = [rgb @ _LUMA] if channels < 3 else list(rgb)
    if has_alpha(channels):
        levels.append(full_scale(dtype))
    return rounded(np.array(levels), dtype)


def _with_channels(pixels: np.ndarray, channels: int, background: tuple[int, ...]) -> np.ndarray:
    dtype, top = pixels.dtype, full_scale(pixels.dtype)
    colours, alpha = pixels, None
    if has_alpha(pixels.shape[2]):
        colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha is not None and channels != 4:
        opacity = alpha / np.float32(top)
        colours = colours * opacity + fill(background, 3, dtype) * (1 - opacity)
    if channels == 1 and colours.shape[2] == 3:
        colours = sum(colours[..., [band]] * weight for band, weight in enumerate(_LUMA))  # type: ignore[assignment]
    if colours.dtype != dtype:
        colours = rounded(colours, dtype)
    if channels > 1 and colours.shape[2] == 1:
        colours = np.concatenate([colours] * 3, axis=2)
    if channels == 4:
        if alpha is None:
            alpha = np.full(pixels.shape[:2], top, dtype)
        colours = np.dstack([colours, alpha])
    return colours
