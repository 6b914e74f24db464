"""What giving a picture its channels and its dtype would lose, where no option has said that this is meant."""

import numpy as np

from . import depth, doubts, profiles
from .colour import Colour, colours_of, shape_and_dtype
from .depth import Span, UnknownRange
from .doubts import Doubt
from .origin import Bands, Origin

_FAINT = 1 / 16  # Of the full scale: what differs from its background by less can hardly be seen.
_SPECKS = 0.001  # Of a drawing's pixels. If no more than these show, it is as good as blank.
_QUICK_STEP = 8  # Most pictures show that they are not blank in every eighth row and column.


def doubts_about(origin: Origin, colour: Colour) -> list[Doubt]:
    """List all that `colour` would take from `origin` unasked."""
    if origin.is_array:
        return []
    found = []
    if isinstance(origin, Bands) and origin.has_extra_data and colour.channels is None:
        found.append(doubts.extra_bands(origin.shape[2]))
    chosen = origin.for_channels(colour.channels)
    shape, dtype = shape_and_dtype(chosen, colour)
    if unknown_range := _unknown_range(chosen, colour, dtype):
        found.append(unknown_range)
    if chosen.has_alpha and shape[2] != 4 and colour.background is None and (blank := _blank(chosen)):
        found.append(blank)
    return found


def doubts_about_layout(origin: Origin) -> list[Doubt]:
    """List what a layout that holds only pictures would take from `origin`."""
    if isinstance(origin, Bands) and origin.shape[2] not in (1, 3, 4):
        return [doubts.extra_bands(origin.shape[2])]
    return []


def _unknown_range(origin: Origin, colour: Colour, dtype: str) -> UnknownRange | None:
    may_lose_levels = dtype in ("uint8", "uint16") and origin.dtype not in ("uint8", dtype)
    if not may_lose_levels or colour.range:
        return None
    pixels, _ = origin.load()
    if dtype == "uint16" and depth.fits_16_bits(pixels):
        return None
    colours, white = colours_of(pixels, origin), depth.white_of(pixels)
    if white is None:
        return UnknownRange(Span.of(colours), origin.dtype, is_outside=True)
    states_its_scale = origin.stated_white or profiles.is_applied(origin, colour.to_srgb)
    if dtype != "uint8" or states_its_scale:
        return None
    span = depth.crushed_span(colours, white)
    if span is None:
        return None
    doubt = UnknownRange(span, origin.dtype, is_outside=False)
    return None if colour.uses_full_scale and doubt.may_be_dark else doubt


def fills_its_scale(origin: Origin) -> bool:
    """Whether `origin` has more than 8 bits and spreads its values over them, though its file states no depth."""
    if origin.is_array or origin.stated_white or origin.dtype == "uint8" or "complex" in origin.dtype:
        return False
    pixels, _ = origin.load()
    colours, white = colours_of(pixels, origin), depth.white_of(pixels)
    if white is None or white == 255 or colours.min() == colours.max():
        return False
    return depth.crushed_span(colours, white) is None


def _blank(origin: Origin) -> Doubt | None:
    pixels, _ = origin.load()
    for step in (_QUICK_STEP, 1):
        shares = pixels[::step, ::step] / np.float32(depth.full_scale(pixels.dtype))
        colours, opacity = shares[..., :-1], shares[..., -1:]
        showing = np.count_nonzero(((1 - colours) * opacity).max(axis=2) >= _FAINT)
        drawn = np.count_nonzero(opacity >= _FAINT)
        if showing > min(drawn / 10, max(1, drawn * _SPECKS)):
            return None
    if _varies(colours * opacity):
        return doubts.blank(shows_on_black=True)
    return doubts.blank(shows_on_black=False) if _varies(colours) else None


def _varies(shares: np.ndarray) -> bool:
    return bool(np.ptp(shares, axis=(0, 1)).max() > _FAINT)
