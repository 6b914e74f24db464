"""One record's bytes to the sample that the user gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...tools.records import _checked_values
from ...transforms.errors import UsageError
from ...transforms.format import protos
from ...transforms.format.fields import BARE, Field, RawArray, Stored, Values, features_of, needed_keys
from ...transforms.image.geometry import Size
from ..contents import Contents
from ..fit_options import FitOptions
from .pictures import METHODS, fit_image
from .values import as_numpy, as_users_own, cast


@dataclass(frozen=True)
class SampleOptions:
    """The arguments that `open` and `batches` share, as the user gave them."""

    size: Any = None
    fit: str | None = None
    crop_fraction: float | None = None
    flip: bool = False
    method: str | None = None
    antialias: bool = True
    dtype: Any = None
    as_supervised: bool = False
    mask_fill: int = 0
    transform: Callable[[Any], Any] | None = None


class FieldReader:
    """It parses only the keys that some fields need, as `load` does."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = [field for field in fields if field.gives]
        self._keys = needed_keys(self._fields)
        for field in self._fields:
            if isinstance(field, RawArray):  # It reads its shape, even where that is known.
                self._keys |= field.keys

    def read(self, record: bytes) -> Values:
        """Return what the fields give, with image files undecoded. Raises ValueError if `record` does not suit them."""
        stored = {BARE: [record]} if BARE in self._keys else self._stored(record)
        values: Values = {}
        for field in self._fields:
            values |= field.read(stored)
        return values

    def _stored(self, record: bytes) -> Stored:
        example = protos.parse_example(record, self._keys)
        return {key: _checked_values(key, spec, example.get(key)) for key, spec in self._keys.items()}


class SampleMaker:
    """It holds no state, so threads may share it."""

    def __init__(self, contents: Contents, options: SampleOptions) -> None:
        self.fit = FitOptions.of(
            options.size, options.fit, options.crop_fraction, options.flip, options.method, METHODS
        )
        if not options.antialias:
            raise UsageError('open and batches always antialias. Leave out antialias=, or give method="nearest".')
        if options.transform is not None and not callable(options.transform):
            raise UsageError(f"transform must be a function that takes one sample, not {options.transform!r}.")
        self.transform = options.transform
        self.paddings = contents.paddings(options.mask_fill)
        self._dtype = _parse_dtype(options.dtype)
        if self._dtype is not None:
            contents.check_has_image()
        self._moved = contents.per_pixel_names("size" if self.fit.size else "flip") if self.fit.moves_pixels else []
        self._target = contents.target() if options.as_supervised else None

        fields = contents.fields
        if self._target and not self.transform:
            fields = [field for field in fields if "image" in field.gives or self._target in field.gives]
        self._reader = FieldReader(fields)
        self.features = features_of(fields)
        # Images that a batch may pad need their true shapes beside them.
        self.adds_shape = not self.fit.size and "image" in self.features and not self.features["image"].fixed

    def empty_images(self, count: int) -> np.ndarray | None:
        """Return an array for `values` to put `count` images into, if their shape and type are known beforehand."""
        if not self.fit.size or self.transform:
            return None
        image = self.features["image"]
        channels = image.shape[2:]
        if None in channels or self._dtype not in (None, np.dtype(image.dtype).name):
            return None
        return np.empty((count, *self.fit.size, *filter(None, channels)), image.dtype)

    def values(self, record: bytes, draws: Sequence[float] = (), out: np.ndarray | None = None) -> Values:
        """Return all that `record` holds, with its image in `out` if that is given. Raises ValueError if it cannot."""
        values = self._reader.read(record)
        for name, value in values.items():
            if name not in self._moved:
                values[name] = as_users_own(as_numpy(name, value, self.features[name], self.paddings.get(name)))
        if self._moved:
            self._move(values, draws, out)
        if self._dtype is not None:
            values["image"] = cast(values["image"], np.dtype(self._dtype))
        return values

    def _move(self, values: Values, draws: Sequence[float], out: np.ndarray | None) -> None:
        """Fit the image, and have its targets follow."""
        values["image"], geometry = fit_image(values["image"], self.features["image"], self.fit, draws, out)
        for name in self._moved[1:]:
            if name in values:
                plane = as_numpy(name, values[name], self.features[name])
                if self.fit.size:
                    plane = geometry.for_source(Size.of(plane.shape)).move_nearest(plane, self.paddings.get(name, 0))
                elif geometry.flip:
                    plane = plane[:, ::-1]
                values[name] = as_users_own(plane)

    def transformed(self, values: Values) -> Any:
        """Return what the user's `transform` makes of a sample, if there is one."""
        if not self.transform:
            return values
        sample = self.transform(values)
        if sample is None:
            raise UsageError("The transform returned None. Have it return the sample.")
        return sample

    def paired(self, values: Any) -> Any:
        """Return a sample or a batch as `as_supervised` asks for it."""
        if self._target and isinstance(values, dict):
            return values["image"], values[self._target]
        return values


def _parse_dtype(dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        return np.dtype(getattr(dtype, "name", dtype)).name
    except TypeError:
        raise UsageError(f"dtype must be a numpy type such as uint8 or float32, not {dtype!r}.") from None
