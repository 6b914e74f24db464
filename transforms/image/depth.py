"""Sample types: which values are black and white, and whether 8 bits would crush what lies between them."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ..errors import BadRow
from .doubts import CRUSHED, Doubt

Range = tuple[float, float] | Literal["full"] | None  # As --range gives it.

_DARK = 1 / 4  # Of the full scale. Cameras and scanners put 10, 12 or 14 bits into 16.
_NARROW = 1 / 16  # Of the full scale, which leaves 16 levels in 8 bits. CT and thermal pictures lie in such a band.
_OUTLIERS = 0.02  # Of the values that are not 0.
_USUAL_DEPTHS = (8, 10, 12, 14, 16)


class Span(NamedTuple):
    """The lowest and the highest of some values."""

    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Span":
        """Measure the finite values."""
        if values.dtype.kind == "f":
            values = values[np.isfinite(values)]
        return cls(values.min().item(), values.max().item()) if values.size else cls(0, 0)


class UnknownRange(Doubt):
    """The doubt about values of which the file does not say which are black and white."""

    def __init__(self, span: Span, dtype: str, is_outside: bool) -> None:
        """`is_outside` is for values that lie outside their type's scale. Others use only a little of it."""
        self.span, self.dtype, self.is_outside = span, dtype, is_outside
        found = f"The {dtype} values run from {span.low:g} to {span.high:g}"
        fits_16_bits = "int" in dtype and span.low >= 0 and span.high <= 65535
        keep = "--dtype uint16" if fits_16_bits else "--dtype keep --layout tensor-example"
        ways_out = f"To scale them, add {_range_option(span)}. To keep them, add {keep}."
        if is_outside:
            super().__init__(CRUSHED, f"{found}, and nothing says which are black and white. {ways_out}")
        else:
            super().__init__(
                CRUSHED, f"{found}, which 8 bits would crush. {ways_out} If that is meant, add --range full."
            )

    @property
    def may_be_dark(self) -> bool:
        """Whether it may be a dark picture on the full scale. One that ends just where 10, 12 or 14 bits do is not."""
        fills_a_depth = any(0.99 <= self.span.high / (2**bits - 1) <= 1 for bits in (10, 12, 14))
        return not (self.is_outside or fills_a_depth)

    def joined(self, other: Doubt) -> Doubt:
        assert isinstance(other, UnknownRange)
        span = Span(min(self.span.low, other.span.low), max(self.span.high, other.span.high))
        return UnknownRange(span, np.result_type(self.dtype, other.dtype).name, self.is_outside or other.is_outside)


def _range_option(span: Span) -> str:
    """Offer a whole depth where the values fill much of one, since other pictures may be brighter than these."""
    tops = [2**bits - 1 for bits in _USUAL_DEPTHS if 2**bits > span.high]
    if span.low >= 0 and tops and tops[0] * _NARROW <= span.high - span.low:
        return f"--range 0,{tops[0]}"
    low, high = span
    if high - low > 100:
        low, high = math.floor(low), math.ceil(high)
    elif low == high:
        low, high = min(low, 0), max(high, 1)
    joint = "=" if low < 0 else " "  # A word that starts with a minus would be taken for another option.
    return f"--range{joint}{low:.8g},{high:.8g}"


def full_scale(dtype: np.dtype) -> int:
    """Return the value that stands for white."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the nearest values that `dtype` holds."""
    if dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def white_of(pixels: np.ndarray) -> int | None:
    """Return the value that is white on the usual scale of such pixels, or None if they lie on none."""
    if pixels.dtype in (np.uint8, np.uint16):
        return full_scale(pixels.dtype)
    low, high = pixels.min(), pixels.max()
    if low >= 0 and high <= 1 and pixels.dtype.kind == "f":
        return 1
    if low >= 0 and high <= 255 and (pixels == np.rint(pixels)).all():
        return 255
    return None


def fits_16_bits(pixels: np.ndarray) -> bool:
    """Whether the pixels are integers that uint16 holds as they are."""
    return pixels.dtype.kind in "iu" and pixels.min() >= 0 and pixels.max() <= 65535


def crushed_span(colours: np.ndarray, white: int) -> Span | None:
    """Return the span of values that use only a little of the scale from 0 to `white`, and None for any others."""
    if white == 255:
        return None
    low, high = Span.of(colours)
    if high == white:  # That is also how a hot pixel or a gap in the data is marked.
        low, high = Span.of(colours[colours < white])
    if low == 0 and high >= white * _DARK:  # So is this.
        low, high = Span.of(colours[colours > 0])
    if high >= white * _DARK and _has_few_bright_values(colours, white):
        low, high = Span.of(colours[colours < white * _DARK])
    is_dark = 0 < high < white * _DARK
    is_narrow = 0 < high - low < white * _NARROW
    return Span(low, high) if is_dark or is_narrow else None


def _has_few_bright_values(colours: np.ndarray, white: int) -> bool:
    """Whether all but some hot pixels or glints lie in the dark part of the scale."""
    return bool(np.count_nonzero(colours >= white * _DARK) <= _OUTLIERS * np.count_nonzero(colours))


def rescale(pixels: np.ndarray, dtype: str, range: Range) -> np.ndarray:
    """Scale from the usual scale of one type to that of another. Nothing is clipped."""
    if pixels.dtype == dtype:
        return pixels
    if pixels.dtype not in (np.uint8, np.uint16) and dtype == "float32":
        return pixels.astype(np.float32)
    if pixels.dtype != np.uint8 and dtype == "uint16" and range != "full" and fits_16_bits(pixels):
        return pixels.astype(np.uint16)
    white = white_of(pixels)
    if white is None:
        raise BadRow("values outside the picture range", UnknownRange(Span.of(pixels), pixels.dtype.name, True).detail)
    wanted = np.dtype(dtype)
    return rounded(pixels.astype(np.float32) * full_scale(wanted) / white, wanted)


def window(colours: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return floats that run from 0 at `low` to 1 at `high`. Values beyond are clipped, and NaN is black."""
    exact = np.result_type(colours.dtype, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        shares = (colours.astype(exact) - low) / (high - low)
    return np.nan_to_num(shares.clip(0, 1), copy=False).astype(np.float32, copy=False)
