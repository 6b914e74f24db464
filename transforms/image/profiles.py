"""Colour profiles: how far one is from sRGB, and applying it.

One that is damaged, or made for other channels, is passed over, as viewers do.
"""

import functools
import io
import itertools
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from . import depth, memory, orientation
from .origin import Origin
from .pillow import Cmyk

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# Muted colours, as most of a photo's are. Any wide gamut moves the vivid ones far.
_PROBE = np.array([list(itertools.product((64, 96, 128, 160, 192), repeat=3))], np.uint8)
# A profile is far if it moves those by more levels than this on average. Display P3 and Adobe RGB move them by 10,
# a gamma of 1.8 by 16, Rec. 2020 by 19, ProPhoto by 28, and a linear one by 57. A printer's grey may move them by 30.
_FAR = {"RGB": 23, "L": 35}
_PROFILES_KEPT = 64


def is_applied(origin: Origin, to_srgb: bool | None) -> bool:
    """Whether `origin` has a profile that is to be applied. With None, only one that is far from sRGB is."""
    if to_srgb is False or origin.dtype not in ("uint8", "uint16", "float32"):
        return False
    profile = origin.colour_profile()
    if not profile:
        return False
    if isinstance(origin, Cmyk):
        return _transform(profile, "CMYK") is not None
    mode = "L" if origin.shape[2] < 3 else "RGB"
    shift = _mean_shift(profile, mode)
    return shift is not None and (bool(to_srgb) or shift > _FAR[mode])


def to_srgb(pixels: np.ndarray, origin: Origin) -> np.ndarray:
    """Return the pixels of `origin` in sRGB. It has a profile that `is_applied`."""
    import imagecodecs

    profile = origin.colour_profile()
    assert profile
    if isinstance(origin, Cmyk):
        return _inks_to_srgb(origin, profile)
    bands, space = (1, "gray") if pixels.shape[2] < 3 else (3, "rgb")
    colours = np.ascontiguousarray(pixels[..., 0] if bands == 1 else pixels[..., :3])
    try:
        srgb = imagecodecs.cms_profile("srgb")
        result = imagecodecs.cms_transform(colours, profile, srgb, colorspace=space, outcolorspace="rgb")
    except (RuntimeError, ValueError) as error:
        memory.rule_out_shortage(error, is_vague=True)
        return pixels
    if result.dtype.kind == "f" and depth.white_of(colours) == 1:
        result = result.clip(0, 1)  # Floats can hold colours that sRGB lacks.
    return np.dstack([result[..., :bands], pixels[..., bands:]])


def _inks_to_srgb(origin: Cmyk, profile: bytes) -> np.ndarray:
    transform = _transform(profile, "CMYK")
    assert origin.inks and transform
    pixels = np.asarray(transform.apply(origin.inks))
    if origin.format == "TIFF":  # Pillow has turned the inks already.
        return orientation.undo(pixels, origin.orientation)
    return pixels


@functools.lru_cache(_PROFILES_KEPT)
def _mean_shift(profile: bytes, mode: str) -> float | None:
    """Return the levels by which the profile moves the probe, or None if it cannot be applied to such pixels."""
    transform = _transform(profile, mode)
    if transform is None:
        return None
    probe = _PROBE if mode == "RGB" else _PROBE[..., 0]
    moved = np.asarray(transform.apply(Image.fromarray(probe)), int)
    return float(np.abs(moved - np.atleast_3d(probe)).mean())


@functools.lru_cache(_PROFILES_KEPT)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """Building the transform of a printer's profile takes far longer than applying it."""
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError as error:
        memory.rule_out_shortage(error, is_vague=True)
        return None
