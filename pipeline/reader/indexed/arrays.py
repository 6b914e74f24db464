"""The arrays that a user gets: their types, and batches of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...transforms.format.fields import Values
from ..decoding import stack
from ..normalising import Normalising


def as_users_own(value: Any) -> Any:
    """Return a value that the user may write to, as PyTorch expects. An array of no axes becomes a number."""
    if not isinstance(value, np.ndarray):
        return value
    if not value.ndim:
        return value[()]
    return np.require(value, requirements=("C_CONTIGUOUS", "WRITEABLE", "ALIGNED"))


def cast(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the same values, never rescaled. Those that an integer type cannot hold are clipped, not wrapped."""
    if dtype.kind in "iu" and not np.can_cast(pixels.dtype, dtype):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        with np.errstate(invalid="ignore"):
            wrapped = pixels.astype(dtype)
        return np.where(pixels >= most, dtype.type(most), np.where(pixels <= least, dtype.type(least), wrapped))
    return pixels.astype(dtype, copy=False)


def channels_to_front(pixels: np.ndarray) -> np.ndarray:
    """Return a view of channels x height x width. A plane gets one channel."""
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def normalised(pixels: np.ndarray, how: Normalising, has_channels_first: bool, out: np.ndarray | None) -> np.ndarray:
    """Return float32 values, in `out` if that is given."""
    if has_channels_first:
        scale, offset = (each[:, None, None] for each in how)
    elif len(how.scale) > 1:  # numpy is six times as fast along a whole row as along three channels.
        scale, offset = (each[None].repeat(pixels.shape[-2], 0) for each in how)
    else:
        scale, offset = how
    out = np.multiply(pixels, scale, out, dtype=np.float32, order="C")
    return np.add(out, offset, out)


def collate(samples: Sequence[Any], paddings: Values, padding: Any = None) -> Any:
    """Turn samples into one batch of the same form: a dict, a tuple or an array. `paddings` go by a dict's keys."""
    first = samples[0]
    if isinstance(first, dict):
        return {name: collate([sample[name] for sample in samples], paddings, paddings.get(name)) for name in first}
    if isinstance(first, tuple):
        return tuple(collate(parts, paddings) for parts in zip(*samples, strict=True))
    return stack(samples, padding)
