"""What fields read, as the numpy values that `load` would give, and batches of those."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...transforms.format.fields import Values
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.schema import Feature
from ..foreign.fields import Clip
from .files import decode_file


def as_numpy(name: str, value: Any, feature: Feature, padding: Any = None) -> Any:
    """Return one value of a record with the type of `feature`. Raises ValueError if it has another shape or type."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, int | float):
        return np.dtype(feature.dtype).type(value)
    if isinstance(value, list):
        return _list_as_array(value, feature, padding)
    if isinstance(value, ImageFile):
        value = decode_file(value.data, feature)
    elif isinstance(value, Clip):
        value = _decode_clip(value, feature)
    elif name == "mask":  # A PNG has the narrowest type that holds its indices.
        value = value.astype(feature.dtype, copy=False)
    sides_fit = all(wanted in (None, side) for side, wanted in zip(value.shape, feature.shape, strict=False))
    if value.dtype != feature.dtype or value.ndim != len(feature.shape) or not sides_fit:
        raise ValueError(f"its {name} is {Feature(value.dtype.name, value.shape)}, and the dataset has {feature}")
    return value


def numpy_type(feature: Feature) -> np.dtype:
    """Return the type of an array that holds `feature`. Texts are bytes objects."""
    return np.dtype(object if feature.dtype == "string" else feature.dtype)


def _list_as_array(items: list[Any], feature: Feature, padding: Any) -> np.ndarray:
    dtype = numpy_type(feature)
    if len(feature.shape) == 1:
        return np.array(items, dtype)
    if not items:
        return np.empty([side or 0 for side in feature.shape], dtype)
    return stack([np.array(step, dtype) for step in items], padding)


def _decode_clip(clip: Clip, feature: Feature) -> np.ndarray:
    frames = [decode_file(frame.data, feature) for frame in clip.frames]
    if len({frame.shape for frame in frames}) > 1:
        raise ValueError("its frames differ in size")
    return np.stack(frames)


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


def stack(values: Sequence[Any], padding: Any = None) -> np.ndarray:
    """Join values along a new first axis. Arrays of mixed shapes are padded at their ends, by default with zeros."""
    first = values[0]
    if isinstance(first, bytes | str):
        return np.array(values, object)  # numpy's own strings would lose any zeros at their ends.
    if isinstance(first, np.generic | int | float):
        return np.array(values)
    arrays = [np.asarray(value) for value in values]
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays)
    if padding is None:
        padding = b"" if arrays[0].dtype == object else 0
    largest = [max(sides) for sides in zip(*shapes, strict=True)]
    padded = np.full((len(arrays), *largest), padding, arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return padded


def collate(samples: Sequence[Any], paddings: Values, padding: Any = None) -> Any:
    """Turn samples into one batch of the same form: a dict, a tuple or an array. `paddings` go by a dict's keys."""
    first = samples[0]
    if isinstance(first, dict):
        return {name: collate([sample[name] for sample in samples], paddings, paddings.get(name)) for name in first}
    if isinstance(first, tuple):
        return tuple(collate(parts, paddings) for parts in zip(*samples, strict=True))
    return stack(samples, padding)
