"""Channels, sample types and colour profiles."""

import io
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadRow
from . import arrays, memory, orientation
from .origin import NEARLY_BLACK, Bands, Origin
from .pillow import Cmyk

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601, as in Pillow and TensorFlow.
_NAMES = {1: "grey", 2: "grey with alpha", 3: "RGB", 4: "RGBA"}
_DARK_LIMIT = 2**14  # Cameras and scanners put 10, 12 or 14 bits into 16.


class Colour(NamedTuple):
    """What a pixel is to hold. With None, a picture gets 3 channels or uint8, and an array stays as it is."""

    channels: int | str | None
    dtype: str | None
    background: tuple[int, ...] = (255, 255, 255)  # What lies under transparency.
    to_srgb: bool = False


def has_alpha(channels: int) -> bool:
    """Whether the last of a picture's channels is its opacity."""
    return channels % 2 == 0


def is_met(shape: tuple[int, ...], dtype: str, colour: Colour) -> bool:
    """Whether pixels plainly are what `colour` asks for, as those of most pictures are."""
    return shape[2:] == (colour.channels or 3,) and dtype == (colour.dtype or "uint8") and not colour.to_srgb


def shape_and_dtype(origin: Origin, colour: Colour) -> tuple[tuple[int, ...], str]:
    """Return the shape and dtype that `normalise` will give, without touching a pixel."""
    channels: Any = colour.channels or ("keep" if origin.is_array else 3)
    dtype = colour.dtype or ("keep" if origin.is_array else "uint8")
    if dtype == "keep":
        dtype = origin.dtype
    if channels != "keep":
        if len(origin.shape) not in (2, 3) or origin.shape[2:] > (4,):
            raise BadRow("array has other channels", f"Its shape is {origin.shape}. Leave out --channels.")
        shape = (*origin.shape[:2], channels)
    elif origin.shape[2:] == (2,) and not (origin.is_array or isinstance(origin, Bands)):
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
        if dtype == "uint8" and _has_only_low_bits(origin):
            found.add(NEARLY_BLACK)
    if colour.to_srgb and origin.colour_profile():
        found.add("colour profile applied")
    return found


def loss_warnings(counts: Mapping[str, int]) -> Iterator[str]:
    """Yield a warning for each counted change that the user may not have meant."""
    dark = counts.get(NEARLY_BLACK, 0)
    if 10 * dark > counts.get("uint16 to uint8", 0):  # A few among many are just dark.
        yield (
            f"{dark:,} of the pictures came out nearly black: they use only the low bits of their 16, "
            "as 12-bit cameras do. To keep their values, add --dtype uint16."
        )


def _has_only_low_bits(origin: Origin) -> bool:
    """Whether a 16-bit picture leaves its highest bits unused, and so loses most of its levels in 8."""
    if origin.is_array or origin.dtype != "uint16":
        return False
    pixels, _ = origin.load()
    if has_alpha(pixels.shape[2]) and not isinstance(origin, Bands):
        pixels = pixels[..., :-1]
    return bool(0 < pixels.max() < _DARK_LIMIT)


def normalise(pixels: np.ndarray, origin: Origin, colour: Colour) -> np.ndarray:
    """Give the pixels of `origin` the profile, dtype and channels that `colour` asks for."""
    shape, dtype = shape_and_dtype(origin, colour)
    if colour.to_srgb and origin.colour_profile():
        pixels = _to_srgb(pixels, origin)
    if origin.is_array:
        cast = arrays.cast(pixels, dtype)
        if cast is None:
            raise BadRow("array does not fit its type", f"Arrays are never rescaled, and {dtype} cannot hold this one.")
        pixels = cast
    else:
        pixels = _rescale(pixels, dtype)
    if shape[2:] != pixels.shape[2:]:
        pixels = _with_channels(np.atleast_3d(pixels), shape[2], colour.background)
    return pixels


def full_scale(dtype: np.dtype) -> int:
    """Return the value that stands for white."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def fill(background: tuple[int, ...], channels: int, dtype: np.dtype) -> np.ndarray:
    """Return one opaque pixel of the background colour."""
    rgb = np.array(background) * (full_scale(dtype) / 255)
    levels = [rgb @ _LUMA] if channels < 3 else list(rgb)
    if has_alpha(channels):
        levels.append(full_scale(dtype))
    return rounded(np.array(levels), dtype)


def rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the nearest values that `dtype` holds."""
    if dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _rescale(pixels: np.ndarray, dtype: str) -> np.ndarray:
    """Scale from the full range of one type to that of another. Nothing is clipped."""
    if pixels.dtype == dtype:
        return pixels
    if pixels.dtype.kind == "c":
        raise BadRow("complex values", "A picture has none. Keep them with --dtype keep --layout tensor-example.")
    if pixels.dtype in (np.uint8, np.uint16):
        top = full_scale(pixels.dtype)
    elif dtype == "float32":
        return pixels.astype(np.float32)
    else:
        low, high = pixels.min(), pixels.max()
        if low >= 0 and high <= 1 and pixels.dtype.kind == "f":
            top = 1
        elif low >= 0 and high <= 255 and (pixels == np.rint(pixels)).all():
            top = 255
        else:
            way_out = "Keep them with --dtype float32, in a layout such as tensor-example."
            raise BadRow("values outside the picture range", f"They run from {low:g} to {high:g}. {way_out}")
    wanted = np.dtype(dtype)
    return rounded(pixels.astype(np.float32) * full_scale(wanted) / top, wanted)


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


def _to_srgb(pixels: np.ndarray, origin: Origin) -> np.ndarray:
    """Apply the colour profile. One that is damaged, or made for other channels, is passed over, as viewers do."""
    import imagecodecs
    from PIL import ImageCms

    profile = origin.colour_profile()
    assert profile
    try:
        if isinstance(origin, Cmyk):
            return _inks_to_srgb(origin, profile)
        bands, space = (1, "gray") if pixels.shape[2] < 3 else (3, "rgb")
        colours = np.ascontiguousarray(pixels[..., 0] if bands == 1 else pixels[..., :3])
        srgb = imagecodecs.cms_profile("srgb")
        result = imagecodecs.cms_transform(colours, profile, srgb, colorspace=space, outcolorspace="rgb")
    except (RuntimeError, ValueError, ImageCms.PyCMSError) as error:
        memory.rule_out_shortage(error, is_vague=True)
        return pixels
    return np.dstack([result[..., :bands], pixels[..., bands:]])


def _inks_to_srgb(origin: Cmyk, profile: bytes) -> np.ndarray:
    from PIL import ImageCms

    assert origin.inks
    srgb = ImageCms.createProfile("sRGB")
    pixels = np.asarray(ImageCms.profileToProfile(origin.inks, io.BytesIO(profile), srgb, outputMode="RGB"))
    if origin.format == "TIFF":  # Pillow has turned the inks already.
        return orientation.undo(pixels, origin.orientation)
    return pixels
