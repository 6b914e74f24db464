"""`mean` and `std`, which both readers apply as one product and one sum."""

from typing import Any, NamedTuple

import numpy as np

from ..transforms.errors import UsageError
from ..transforms.format.schema import Feature


class Normalising(NamedTuple):
    """A stored value becomes `value * scale + offset`. Both have one number, or one for each channel."""

    scale: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, mean: Any, std: Any, name: str, feature: Feature) -> "Normalising":
        """Check the values as a user gave them for the picture `name`. They are shares of its type's full scale."""
        means, deviations = _numbers("mean", mean, 0, name, feature), _numbers("std", std, 1, name, feature)
        if (deviations <= 0).any():
            raise UsageError(f"std must be above 0, not {std!r}.")
        full = np.iinfo(feature.dtype).max if feature.dtype in ("uint8", "uint16") else 1
        if full > 1 and means.max() > 1:
            raise UsageError(f"mean and std are shares of {full}, such as 0.485, not {mean!r}. Divide both by {full}.")
        scale, offset = np.broadcast_arrays(1 / (full * deviations), -means / deviations)
        return cls(scale.astype(np.float32), offset.astype(np.float32))


def _numbers(argument: str, value: Any, default: float, name: str, feature: Feature) -> np.ndarray:
    try:
        numbers = np.array(default if value is None else np.asarray(value), np.float64).ravel()
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not numbers.size or not np.isfinite(numbers).all():
        raise UsageError(f"{argument} must be a number, or one for each channel, not {value!r}.")
    channels = feature.shape[-1] if len(feature.shape) > 2 else 1
    if len(numbers) != 1 and channels not in (None, len(numbers)):
        found = f"{argument} has {len(numbers)} numbers, and {name!r} is {feature}."
        raise UsageError(f"{found} Give one for each channel, or one for all.")
    return numbers
