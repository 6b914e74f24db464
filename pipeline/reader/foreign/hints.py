"""What a user states about another tool's records, where they do not tell it themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...transforms.checks import flag, parse_dimensions
from ...transforms.errors import UsageError


@dataclass(frozen=True)
class Hints:
    """What is stated here is never doubted, but it must fit the records."""

    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    # The dtype that is wanted. Where pixels have its size and nothing else tells, it is theirs.
    cast: str | None = None
    label_key: str | None = None
    image_key: str | None = None  # Several keys, with commas between them, hold one band each.

    def updated(self, shape: Any, dtype: Any, cast: Any, label_key: Any, image_key: Any) -> "Hints":
        """Check the values as a user gave them, and put them in place of these. None keeps the present one."""
        if isinstance(image_key, list | tuple):
            image_key = ",".join(map(str, image_key))
        return Hints(
            shape=_parse_shape(shape) or self.shape,
            dtype=parse_dtype(dtype) or self.dtype,
            cast=parse_dtype(cast) or self.cast,
            label_key=_parse_key("label_key", label_key) or self.label_key,
            image_key=_parse_key("image_key", image_key) or self.image_key,
        )


def _parse_shape(shape: Any) -> tuple[int, ...] | None:
    sides = shape.lower().split("x") if isinstance(shape, str) else shape
    is_plane = hasattr(sides, "__len__") and len(sides) == 2
    return parse_dimensions("shape", shape, "HxW" if is_plane else "HxWxC")


def parse_dtype(dtype: Any) -> str | None:
    """Return numpy's name for a type that is given as text, or as numpy's or TensorFlow's own. None stays None."""
    if dtype is None:
        return None
    try:
        return np.dtype(getattr(dtype, "name", dtype)).name
    except TypeError:
        raise UsageError(f"--dtype must be a type such as uint8, uint16 or float32, not {dtype!r}.") from None


def _parse_key(name: str, key: Any) -> str | None:
    if key is None or (isinstance(key, str) and key):
        return key
    raise UsageError(f"{flag(name)} must be a key of the records, not {key!r}. imgshard inspect lists them.")
